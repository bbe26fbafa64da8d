//! Has ranks record on their own nodes' disks, and brings their traces to the store afterwards.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vali_runtime_shim::format::{env, store};

use crate::processes::Family;
use crate::store::entries;
use crate::{KEY_VARIABLE, Launcher, Recording, interrupted, launcher};

/// In the run's folder: a note of each node that Slurm chose, and copies that are under way.
pub(crate) const FOLDER: &str = "gathering";
/// Starts a rank, after leaving a note in the folder that is its first argument.
const NOTE_SCRIPT: &str = r#"true 2>/dev/null >>"$1/${SLURMD_NODENAME:-unknown}"; shift; exec "$@""#;
/// One rank on each node moves its store to the shared one. A file arrives whole or not at all, and leaves
/// the node only once all have arrived. A failure must not end the other nodes' ranks.
const GATHER_SCRIPT: &str = r#"from=$1 staging=$2 models=$3 run=$4
[ -d "$staging" ] && mkdir "$from/taken" 2>/dev/null || exit 0
copy=$(mktemp -d "$staging/XXXXXX") && cp -R "$from/models" "$from/runs" "$copy" &&
  find "$copy/models" -type f -exec sh -c 'mv -f "$@" "$0"' "$models" {} + &&
  find "$copy/runs" -type f -exec sh -c 'mv -f "$@" "$0"' "$run" {} + &&
  rm -rf "$from"
exit 0"#;
const PATIENCE: Duration = Duration::from_secs(600);
/// After a signal. Slurm kills a batch script 30 seconds after it asks it to stop.
const HASTY: Duration = Duration::from_secs(20);

/// The store that a run has on each node. `vali merge` reads it like any other.
pub struct NodeStore<'a> {
    pub path: PathBuf,
    launcher: &'a Launcher,
    ranks: u32,
    recording: &'a Recording,
}

impl<'a> NodeStore<'a> {
    /// `folder` is where each node has a disk of its own.
    pub fn new(folder: &Path, job: (&'a Launcher, u32), recording: &'a Recording) -> Result<Self> {
        let path = std::path::absolute(folder)?.join(format!("vali-{}", recording.id));
        // If the store can't be written, the job runs all the same, and its traces stay on the nodes.
        let _ = fs::create_dir_all(recording.store.join(store::MODELS))
            .and_then(|()| fs::create_dir(recording.folder.join(FOLDER)));
        Ok(NodeStore { path, launcher: job.0, ranks: job.1, recording })
    }

    fn staging(&self) -> PathBuf {
        self.recording.folder.join(FOLDER)
    }

    /// What goes before the program.
    pub fn prefix(&self) -> Vec<OsString> {
        let words = ["/bin/sh".into(), "-c".into(), NOTE_SCRIPT.into(), "sh".into(), self.staging().into()];
        self.launcher.srun().map(|_| words.into()).unwrap_or_default()
    }

    /// Has the job that `command` starts record here.
    pub fn attach(&self, command: &mut Command) {
        command.env(env::STORE, &self.path);
        command.env(env::RUN, self.path.join(store::RUNS).join(&self.recording.id));
    }

    /// Starts the launcher again, as it was, so that it reaches the same nodes. What it can't bring stays there.
    pub fn gather(&self) -> Result<()> {
        let gathered = self.run(self.command());
        let _ = fs::remove_dir_all(self.staging());
        gathered.context("cannot gather the nodes' traces")
    }

    fn command(&self) -> Command {
        let mut words = self.launcher.prefix(self.ranks);
        let notes = entries(&self.staging());
        let nodes = Vec::from_iter(notes.iter().filter_map(|note| note.file_name()?.to_str()));
        if !nodes.is_empty() {
            words.push(format!("--nodelist={}", nodes.join(",")).into());
            words.push(format!("--nodes={}", nodes.len()).into());
        }
        words.extend(["/bin/sh", "-c", GATHER_SCRIPT, "sh"].map(OsString::from));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args([&self.path, &self.staging()]);
        command.args([&self.recording.store.join(store::MODELS), &self.recording.folder]);
        command.env_remove(KEY_VARIABLE).stdout(Stdio::null());
        launcher::prepare(&mut command, true);
        command
    }

    fn run(&self, mut command: Command) -> Result<()> {
        let (silence, _open) = launcher::silence()?;
        command.stdin(silence);
        let (family, mut child) = Family::start(&mut command, &self.recording.folder, false)?;
        let (mut deadline, mut status) = (Instant::now() + PATIENCE, None);
        while status.is_none() && Instant::now() < deadline {
            if interrupted().is_some() {
                deadline = deadline.min(Instant::now() + HASTY);
            }
            std::thread::sleep(Duration::from_millis(10));
            status = child.try_wait().ok().flatten();
        }
        family.end(&mut child, true);
        let status = status.context("it takes too long")?;
        anyhow::ensure!(status.success(), "{} ended with {status}", command.get_program().display());
        Ok(())
    }
}
