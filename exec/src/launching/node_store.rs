//! `vali run --node-dir`: ranks record on their own nodes' disks, and a second job gathers their traces
//! afterwards.
//!
//! Both jobs use a *staging* folder inside the run's folder in the shared store. Under Slurm, each rank of
//! the first job leaves its node's name there, so that the second can ask for the same nodes. The second
//! copies through it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vali_runtime_shim::format::{env, store};

use super::launcher::Launcher;
use super::mpi_environment::{allow_oversubscription, endless_empty_input};
use crate::store::layout::NODE_STAGING;
use crate::store::recording::Recording;
use crate::system::commands::KEY_VARIABLE;
use crate::system::files::{entries, log_failed_removal, log_failure};
use crate::system::job_processes::JobProcesses;
use crate::system::signals::interrupted;

/// Starts a rank, after making a file with its node's name in the folder that is the script's first argument.
const NAME_NODE_SCRIPT: &str = r#"true 2>/dev/null >>"$1/${SLURMD_NODENAME:-unknown}"; shift; exec "$@""#;
/// One rank on each node moves its store to the shared one. A file arrives whole or not at all, and leaves
/// the node only once all have arrived. A failure must not end the other nodes' ranks.
const GATHER_SCRIPT: &str = r#"from=$1 staging=$2 models=$3 run=$4
[ -d "$staging" ] && mkdir "$from/taken" 2>/dev/null || exit 0
copy=$(mktemp -d "$staging/XXXXXX") && cp -R "$from/models" "$from/runs" "$copy" &&
  find "$copy/models" -type f -exec sh -c 'mv -f "$@" "$0"' "$models" {} + &&
  find "$copy/runs" -type f -exec sh -c 'mv -f "$@" "$0"' "$run" {} + &&
  rm -rf "$from"
exit 0"#;
const GATHER_TIMEOUT: Duration = Duration::from_secs(600);
/// How long gathering may go on after a signal. Slurm kills a batch script 30 seconds after it asks it to
/// stop.
const GATHER_TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_secs(20);

/// The store that a run has on each node. `vali merge` reads it like any other.
pub struct NodeStore<'a> {
    pub path: PathBuf,
    launcher: &'a Launcher,
    ranks: u32,
    recording: &'a Recording,
}

impl<'a> NodeStore<'a> {
    /// `folder` is where each node has a disk of its own. `job` is the launcher and the rank count.
    pub fn new(folder: &Path, job: (&'a Launcher, u32), recording: &'a Recording) -> Result<Self> {
        let path = std::path::absolute(folder)?.join(format!("vali-{}", recording.id));
        let staging = fs::create_dir_all(recording.store.join(store::MODELS))
            .and_then(|()| fs::create_dir(recording.folder.join(NODE_STAGING)));
        log_failure(staging, "the store can't be written, so the job's traces will stay on the nodes");
        let (launcher, ranks) = job;
        Ok(NodeStore { path, launcher, ranks, recording })
    }

    fn staging(&self) -> PathBuf {
        self.recording.folder.join(NODE_STAGING)
    }

    /// The words that go before the program.
    pub fn prefix(&self) -> Vec<OsString> {
        if !self.launcher.is_slurm() {
            return Vec::new();
        }
        vec!["/bin/sh".into(), "-c".into(), NAME_NODE_SCRIPT.into(), "sh".into(), self.staging().into()]
    }

    /// Has the job that `command` starts record here.
    pub fn attach(&self, command: &mut Command) {
        command.env(env::STORE, &self.path);
        command.env(env::RUN, self.path.join(store::RUNS).join(&self.recording.id));
    }

    /// Brings the traces to the shared store. It starts the launcher again as it was, so that it reaches the
    /// same nodes. What it can't bring stays there.
    pub fn gather(&self) -> Result<()> {
        let gathered = self.run(self.gather_command());
        log_failed_removal(fs::remove_dir_all(self.staging()), &self.staging());
        gathered.context("cannot gather the nodes' traces")
    }

    fn gather_command(&self) -> Command {
        let mut words = self.launcher.prefix(self.ranks);
        let node_files = entries(&self.staging());
        let nodes = Vec::from_iter(node_files.iter().filter_map(|file| file.file_name()?.to_str()));
        if !nodes.is_empty() {
            words.push(format!("--nodelist={}", nodes.join(",")).into());
            words.push(format!("--nodes={}", nodes.len()).into());
        }
        words.extend(["/bin/sh", "-c", GATHER_SCRIPT, "sh"].map(OsString::from));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args([&self.path, &self.staging()]);
        command.args([&self.recording.store.join(store::MODELS), &self.recording.folder]);
        command.env_remove(KEY_VARIABLE).stdout(Stdio::null());
        allow_oversubscription(&mut command, true);
        command
    }

    fn run(&self, mut command: Command) -> Result<()> {
        let (empty, _kept_open) = endless_empty_input()?;
        command.stdin(empty);
        let (processes, mut child) = JobProcesses::start(&mut command, &self.recording.folder, false)?;
        let mut deadline = Instant::now() + GATHER_TIMEOUT;
        let mut status = None;
        while status.is_none() && Instant::now() < deadline {
            if interrupted().is_some() {
                deadline = deadline.min(Instant::now() + GATHER_TIMEOUT_AFTER_SIGNAL);
            }
            std::thread::sleep(Duration::from_millis(10));
            status = child.try_wait().ok().flatten();
        }
        processes.end(&mut child, true);
        tracing::debug!("the job that gathers the traces ended: {status:?}");
        let status = status.context("it takes too long")?;
        anyhow::ensure!(status.success(), "{} ended with {status}", command.get_program().display());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::layout::Store;
    use crate::store::manifest::RunSetting;

    #[test]
    fn slurm_is_asked_for_the_nodes_that_the_job_ran_on() {
        let folder = tempfile::tempdir().unwrap();
        let recording = Store { path: folder.path().into() }
            .begin(None, Vec::new(), Some(4), RunSetting::default())
            .unwrap();
        let launcher = Launcher::named("srun -p debug").unwrap();
        let nodes = NodeStore::new(&folder.path().join("disk"), (&launcher, 4), &recording).unwrap();
        for node in ["n2", "n1"] {
            fs::write(nodes.staging().join(node), "").unwrap();
        }
        let command = nodes.gather_command();
        let arguments: Vec<_> = command.get_args().take(7).collect();
        assert_eq!(arguments, ["-p", "debug", "-n", "4", "--nodelist=n1,n2", "--nodes=2", "/bin/sh"]);
    }
}
