//! Has the kernel refuse a rank's writes: by Landlock, or else by bubblewrap's read-only mounts. This is what
//! keeps the user's files safe. It also runs in each rank's wrapper process, so nothing here logs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use serde::{Deserialize, Serialize};

use crate::system::files::unsorted_entries;
use crate::system::host;

/// The first version of Landlock that refuses truncation, from Linux 6.2.
const COMPLETE_ABI: ABI = ABI::V3;
/// The entries of `/dev` that programs, MPI libraries and accelerators open for writing, by the starts of
/// their names.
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

/// The way in which the kernel is made to refuse writes.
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

/// Whether the kernel can refuse all kinds of write that this version of Landlock knows.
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
    available_with_reason().map(|(mechanism, _)| mechanism)
}

/// The best mechanism that this host has, and why it is the best, for the log.
pub(crate) fn available_with_reason() -> Result<(Mechanism, String)> {
    static CHOICE: LazyLock<Result<(Mechanism, String), String>> = LazyLock::new(|| {
        if has_landlock(COMPLETE_ABI) {
            return Ok((Mechanism::Landlock, "the kernel's Landlock refuses every kind of write".into()));
        }
        match try_bubblewrap(bubblewrap(&[])) {
            Ok(()) => Ok((
                Mechanism::Bubblewrap,
                "Landlock is missing or incomplete, and a test of `bwrap` passed".into(),
            )),
            Err(reason) if has_landlock(ABI::V1) => Ok((
                Mechanism::Landlock,
                format!("{reason}, though this kernel's Landlock can't refuse truncation"),
            )),
            Err(reason) => Err(reason),
        }
    });
    CHOICE.clone().map_err(|reason| {
        let host = host::name();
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

/// From now on, this thread and the processes that it starts can create and remove entries only below
/// `writable`. Elsewhere they can write only to `/proc` and to the devices in [`DEVICES`]. Where the kernel
/// supports it, they also can't signal other processes.
pub(crate) fn restrict_this_thread(writable: &[&Path]) -> Result<()> {
    let devices = unsorted_entries("/dev".as_ref()).map(|entry| entry.path());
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
