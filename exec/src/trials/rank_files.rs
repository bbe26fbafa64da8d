//! The files through which vali communicates with the ranks of a trial. At the other end is each rank's
//! *wrapper* ([`super::rank_process`]): the vali process that confines and starts the user's program.
//!
//! The files are in a scratch folder that every host sees, so this needs no connection. The wrappers use this
//! module too, so nothing here logs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::confinement::enforcement::Mechanism;
use crate::confinement::policy::Policy;
use crate::confinement::violation::Violation;
use crate::system::files::{FileAccess, write_atomically};

/// What every rank's wrapper needs to know.
#[derive(Serialize, Deserialize)]
pub(crate) struct RankSetup {
    /// Each wrapper adds to the policy the folders that the launcher has made on its host.
    pub policy: Policy,
    /// What enforces the policy. `None` leaves the choice to each host.
    pub mechanism: Option<Mechanism>,
    /// The folders in which Slurm may make a temporary folder for the job.
    pub slurm_folders: Vec<String>,
    /// The most bytes that the program can allocate on one rank.
    pub data_limit: Option<u64>,
    /// Whether the job is one rank without a launcher.
    pub is_singleton: bool,
    /// The variables that speed up the program's start if the job turns out to be on one host.
    pub one_host_settings: Vec<(String, String)>,
    /// See [`crate::Invocation::environment`].
    pub environment: BTreeMap<String, String>,
    /// See [`crate::JobSpec::observes`].
    pub observes: bool,
}

/// The paths in the folder through which vali and a trial's ranks exchange files.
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

    /// Holds how many bytes of its input rank 0 had read when the program ended. It is missing if the input
    /// is empty, or if the launcher killed the wrapper.
    pub fn input_position(&self) -> PathBuf {
        self.folder.join("stdin-position")
    }

    /// A rank's standard output. It does not go through the launcher, which would mix the ranks' lines.
    pub fn output(&self, rank: u32) -> PathBuf {
        self.folder.join(format!("{rank}.out"))
    }

    /// The standard error of all ranks, and whatever the launcher itself prints.
    pub fn stderr(&self) -> PathBuf {
        self.folder.join("messages")
    }

    /// The job's [`crate::ResultFile`].
    pub fn result(&self) -> PathBuf {
        self.folder.join("result.json")
    }

    /// Where the runtime of rank 0 logs what the program does with its input.
    pub fn observation_log(&self) -> PathBuf {
        self.folder.join("observations")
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

    /// Exists if a rank has run without the [monitor](crate::confinement::monitor), the wrapper's thread that
    /// learns which system calls are refused. Such a rank's violations go unreported.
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
