//! The files through which vali and the ranks of a trial communicate. They are in a scratch folder that every
//! host sees, so this needs no connection. The ranks' processes use it too, so nothing here logs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::confinement::enforcement::Mechanism;
use crate::confinement::policy::Policy;
use crate::confinement::violation::Violation;
use crate::system::files::{FileAccess, write_atomically};

/// What every rank of a trial needs to know.
#[derive(Serialize, Deserialize)]
pub(crate) struct RankSetup {
    /// Each rank adds to it the folders that its launcher has made on its host.
    pub policy: Policy,
    /// What enforces the policy. `None` leaves the choice to each host.
    pub mechanism: Option<Mechanism>,
    /// The folders in which Slurm may make one for the job.
    pub slurm_folders: Vec<String>,
    /// The most bytes that the rank can allocate.
    pub data_limit: Option<u64>,
}

/// The paths in the folder through which a trial and its ranks exchange files.
#[derive(Clone)]
pub(crate) struct RankFiles {
    pub folder: PathBuf,
}

/// The contents of a file that a job may have written. It is `None` unless that is a regular file, since
/// untrusted code may have put a link or a pipe in its place.
pub(crate) fn read_job_file(path: &Path) -> Option<Vec<u8>> {
    if path.symlink_metadata().ok()?.is_file() { fs::read(path).ok() } else { None }
}

impl RankFiles {
    /// Holds the [`RankSetup`].
    pub fn setup(&self) -> PathBuf {
        self.folder.join("setup.json")
    }

    /// Holds the matches that the runtime is to force.
    pub fn schedule(&self) -> PathBuf {
        self.folder.join("schedule")
    }

    /// Rank 0's standard input. It does not go through the launcher, since MPICH's fails if such input is
    /// left unread.
    pub fn input(&self) -> PathBuf {
        self.folder.join("stdin")
    }

    /// Holds rank 0's position in its input at its end, unless the launcher killed it.
    pub fn input_position(&self) -> PathBuf {
        self.folder.join("stdin-position")
    }

    /// A rank's standard output. It does not go through the launcher, which would mix the ranks' lines.
    pub fn output(&self, rank: u32) -> PathBuf {
        self.folder.join(format!("{rank}.out"))
    }

    /// The standard error of all ranks, and the launcher's own messages.
    pub fn messages(&self) -> PathBuf {
        self.folder.join("messages")
    }

    /// The job's [`crate::ResultFile`].
    pub fn result(&self) -> PathBuf {
        self.folder.join("result.json")
    }

    /// Holds the job's first [`Violation`].
    pub fn violation(&self) -> PathBuf {
        self.folder.join("violation.json")
    }

    pub fn write_violation(&self, violation: &Violation) -> Result<()> {
        Ok(write_atomically(&self.violation(), FileAccess::Private, &[&serde_json::to_vec(violation)?])?)
    }

    /// Holds the reason why a rank could not be confined.
    pub fn failure(&self) -> PathBuf {
        self.folder.join("failure")
    }

    /// Exists if a rank has run without the monitor.
    pub fn unmonitored(&self) -> PathBuf {
        self.folder.join("unmonitored")
    }

    /// Holds an empty file for each host that has started a rank, named after it.
    pub fn hosts(&self) -> PathBuf {
        self.folder.join("hosts")
    }

    /// See [`Policy::shared_entries`].
    pub fn shared_entries(&self) -> PathBuf {
        self.folder.join("shared")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_the_place_of_a_jobs_file_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let files = RankFiles { folder: folder.path().into() };
        fs::write(files.output(0), "text").unwrap();
        std::os::unix::fs::symlink(files.output(0), files.output(1)).unwrap();
        assert_eq!(
            [0, 1, 2].map(|rank| read_job_file(&files.output(rank))),
            [Some(b"text".into()), None, None]
        );
    }
}
