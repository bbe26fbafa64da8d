//! Has the kernel refuse a rank's writes: by Landlock, or else by bubblewrap's read-only mounts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use serde::{Deserialize, Serialize};

/// The first version of Landlock that refuses truncation, from Linux 6.2.
const COMPLETE_ABI: ABI = ABI::V3;
/// How the names of the entries of `/dev` start that programs, MPI libraries and accelerators open for writing.
const DEVICES: [&str; 20] = [
    "null",
    "zero",
    "full",
    "random",
    "urandom",
    "tty",
    "ptmx",
    "pts",
    "infiniband",
    "xpmem",
    "knem",
    "hfi1",
    "cxi",
    "kgni",
    "kdreg",
    "nvidia",
    "gdrdrv",
    "kfd",
    "dri",
    "accel",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mechanism {
    Landlock,
    Bubblewrap,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Mechanism::Landlock => "Landlock",
            Mechanism::Bubblewrap => "bubblewrap",
        }
    }
}

fn has_landlock(abi: ABI) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_write(abi)).and_then(Ruleset::create).is_ok()
}

/// Runs a bubblewrap command around `true`. The error says why bubblewrap can't be used.
pub(crate) fn try_bubblewrap(mut command: Command) -> Result<(), String> {
    let output = command.arg("true").stdin(Stdio::null()).output();
    let output = output.map_err(|_| "bubblewrap is not installed")?;
    if output.status.success() {
        return Ok(());
    }
    Err(format!("bubblewrap does not work here ({})", String::from_utf8_lossy(&output.stderr).trim()))
}

/// The best mechanism that this host has.
pub(crate) fn available() -> Result<Mechanism> {
    static CHOICE: LazyLock<Result<Mechanism, String>> = LazyLock::new(|| {
        if has_landlock(COMPLETE_ABI) {
            return Ok(Mechanism::Landlock);
        }
        match try_bubblewrap(bubblewrap(&[])) {
            Ok(()) => Ok(Mechanism::Bubblewrap),
            Err(_) if has_landlock(ABI::V1) => Ok(Mechanism::Landlock),
            Err(reason) => Err(reason),
        }
    });
    CHOICE.clone().map_err(|reason| {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        anyhow!(
            "jobs can't be confined on {host}: the kernel has no Landlock, and {reason}; \
             --unconfined runs them anyway, free to change your files"
        )
    })
}

/// The start of a command that sees everything but `writable`, devices and `/proc` read-only.
pub(crate) fn bubblewrap(writable: &[&Path]) -> Command {
    let mut command = Command::new("bwrap");
    command.args(["--die-with-parent", "--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev"]);
    command.args(["--bind", "/proc", "/proc"]);
    for folder in writable.iter().filter(|folder| !folder.starts_with("/dev")) {
        command.arg("--bind").arg(folder).arg(folder);
    }
    command
}

/// Whether `path` is one of the devices that a rank may open for writing.
pub(crate) fn is_usable_device(path: &Path) -> bool {
    let name = path.strip_prefix("/dev").ok().and_then(|rest| rest.iter().next()?.to_str());
    name.is_some_and(|name| DEVICES.iter().any(|prefix| name.starts_with(prefix)))
}

/// From now on, this thread and the processes that it starts can change only what is below `writable`.
pub(crate) fn restrict_this_thread(writable: &[&Path]) -> Result<()> {
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.path());
    let written_in_place = devices.filter(|path| is_usable_device(path)).chain([PathBuf::from("/proc")]);
    let status = Ruleset::default()
        .handle_access(AccessFs::from_write(COMPLETE_ABI))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(writable, AccessFs::from_write(COMPLETE_ABI)))?
        .add_rules(path_beneath_rules(written_in_place, AccessFs::WriteFile | AccessFs::Truncate))?
        .restrict_self()?;
    ensure!(status.ruleset != RulesetStatus::NotEnforced, "the kernel does not enforce Landlock");
    Ok(())
}

/// As the launcher tells a rank: MPICH's, Open MPI's, or else Slurm.
fn is_job_on_one_host() -> bool {
    let value = |name: &str| std::env::var_os(name);
    let counts = [("MPI_LOCALNRANKS", "PMI_SIZE"), ("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE")];
    match counts.iter().find_map(|(local, all)| value(local).zip(value(all))) {
        Some((local, all)) => local == all,
        None => value("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes == "1"),
    }
}

/// A confined rank may not read another's memory or open its descriptors, so MPI must move data through
/// shared memory. What the user has set stays.
pub(crate) fn avoid_cross_memory_attach(command: &mut Command) {
    let settings = [
        ("UCX_MODULES", "^cma"),
        // System V segments leave nothing behind when a job is killed. In the place of cross-memory attach UCX
        // would take TCP, over which MPICH 4.0 often hangs in MPI_Finalize.
        ("UCX_TLS", if is_job_on_one_host() { "^posix,tcp" } else { "^posix" }),
        ("UCX_POSIX_USE_PROC_LINK", "n"),
        ("UCX_WARN_UNUSED_ENV_VARS", "n"),
        ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
        ("OMPI_MCA_smsc", "^cma"),
        ("MPIR_CVAR_CH4_CMA_ENABLE", "0"),
        ("MPICH_SMP_SINGLE_COPY_MODE", "NONE"),
        ("MV2_SMP_USE_CMA", "0"),
        ("FI_SHM_DISABLE_CMA", "1"),
        ("PSM2_KASSIST_MODE", "none"),
        ("PSM3_KASSIST_MODE", "none"),
    ];
    command.envs(settings.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
}
