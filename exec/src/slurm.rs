//! Makes `srun` start and end jobs as `mpiexec` does. What the user or the site has chosen stays.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::{Launcher, Mpi};

const EXPORTS: &str = "SLURM_EXPORT_ENV";

/// Whether vali runs in an allocation that has other nodes than this host. A shell from `salloc` is on none.
pub fn has_other_nodes() -> bool {
    env::var("SLURM_JOB_NUM_NODES")
        .is_ok_and(|count| count != "1" || env::var_os("SLURMD_NODENAME").is_none())
}

/// Whether vali runs in an allocation, where `mpiexec` may start its ranks through `srun`.
pub fn is_in_allocation() -> bool {
    env::var_os("SLURM_JOB_ID").is_some()
}

fn said(program: &OsStr, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    output.map(|own| String::from_utf8_lossy(&[own.stdout, own.stderr].concat()).into()).unwrap_or_default()
}

/// What `scontrol show config` prints, for the Slurm that `srun` belongs to.
fn config(srun: &OsStr) -> &'static str {
    static CONFIG: OnceLock<String> = OnceLock::new();
    CONFIG.get_or_init(|| said(Path::new(srun).with_file_name("scontrol").as_os_str(), &["show", "config"]))
}

fn setting<'a>(config: &'a str, name: &str) -> Option<&'a str> {
    let (_, value) = config.lines().find_map(|line| line.strip_prefix(name)?.split_once('='))?;
    Some(value.trim()).filter(|value| !["none", "(null)", ""].contains(value))
}

/// Whether the configuration names an MPI plugin.
fn has_default(config: &str) -> bool {
    setting(config, "MpiDefault").is_some()
}

/// The folders in which Slurm's PMIx plugin may make one for a step. `%n` and `%h` stand for a node's names.
pub fn temporary_folders(launcher: &Launcher) -> Vec<String> {
    let Some(srun) = launcher.srun() else { return Vec::new() };
    let configured = ["PMIxCliTmpDirBase", "TmpFS"].map(|name| setting(config(&launcher.words[srun]), name));
    configured.into_iter().flatten().map(String::from).chain(env::var("SLURM_PMIX_TMPDIR")).collect()
}

/// For a rank: the folder that the PMIx plugin has made for its step, in one of `temporary_folders`.
pub fn step_folders(temporary_folders: &[String]) -> Vec<PathBuf> {
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let step = format!("{}.{}", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID"));
    let user = rustix::process::getuid().as_raw();
    let names = [format!("spmix_appdir_{user}_{step}"), format!("spmix_appdir_{step}")];
    let parents = temporary_folders.iter().map(|folder| {
        folder
            .replace("%n", &variable("SLURMD_NODENAME"))
            .replace("%h", host.split('.').next().unwrap_or_default())
    });
    parents.flat_map(|parent| names.each_ref().map(|name| Path::new(&parent).join(name))).collect()
}

/// The best for `mpi` of those in `srun --mpi=list`.
fn plugin(mpi: Mpi, list: &str) -> Option<&'static str> {
    let fitting: &[&str] = if mpi == Mpi::Mpich { &["pmi2"] } else { &["pmix", "pmi2"] };
    fitting.iter().copied().find(|name| list.split_whitespace().any(|word| word == *name))
}

/// With no MPI plugin, `srun` starts each rank as a job of its own.
pub fn choose_plugin(launcher: &mut Launcher, mpi: Mpi) {
    static CHOICES: OnceLock<String> = OnceLock::new();
    let is_chosen = env::var_os("SLURM_MPI_TYPE").is_some()
        || launcher.words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--mpi"));
    let Some(at) = launcher.srun().filter(|_| !is_chosen) else { return };
    let srun = &launcher.words[at];
    let list = CHOICES
        .get_or_init(|| if has_default(config(srun)) { String::new() } else { said(srun, &["--mpi=list"]) });
    launcher.words.splice(at + 1..at + 1, plugin(mpi, list).map(|name| format!("--mpi={name}").into()));
}

/// The ranks get the variables with these `names`, and when one fails, the others don't wait for it for ever.
pub fn prepare(command: &mut Command, names: BTreeSet<String>) {
    set_default(command, "SLURM_KILL_BAD_EXIT");
    // `sbatch --export` leaves its list for the steps.
    if let Ok(list) = env::var(EXPORTS)
        && !list.to_uppercase().split(',').any(|own| own == "ALL")
    {
        let own = Some(list).filter(|list| !["NONE", "NIL", ""].contains(&&*list.to_uppercase()));
        command.env(EXPORTS, Vec::from_iter(own.into_iter().chain(names)).join(","));
    }
}

/// A step takes only the processors that it asks for, and leaves the rest of the allocation to others.
pub fn share_allocation(command: &mut Command) {
    set_default(command, "SLURM_EXACT");
}

fn set_default(command: &mut Command, name: &str) {
    command.envs(env::var_os(name).is_none().then_some((name, "1")));
}

/// The line in which Slurm says that it ended a step for reasons of its own, such as a failed node.
pub fn cancellation(messages: &str) -> Option<&str> {
    messages.lines().find(|line| line.contains(" CANCELLED AT ") && line.contains(" DUE TO ")).filter(
        |line| {
            !line.to_uppercase().contains("DUE TO TASK FAILURE")
                && !line.to_uppercase().contains("DUE TO SIGNAL")
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_is_chosen_only_where_the_site_has_none() {
        assert!(has_default("MinJobAge = 300 sec\nMpiDefault              = cray_shasta\n"));
        assert!(!has_default("MpiDefault              = none\nMpiParams = ports=1-2"));
        assert!(!has_default("MpiDefault = (null)"));
        let list = "MPI plugin types are...\n\tpmix\n\tnone\n\tpmi2\n";
        assert_eq!((plugin(Mpi::Mpich, list), plugin(Mpi::OpenMpi, list)), (Some("pmi2"), Some("pmix")));
        assert_eq!(plugin(Mpi::OpenMpi, "srun: none\nsrun: pmi2"), Some("pmi2"));
        assert_eq!(plugin(Mpi::Mpich, "srun: none"), None);
    }
}
