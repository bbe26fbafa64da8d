//! The life of a run's folder while its job runs. vali makes the folder and its manifest, the ranks write
//! their traces there, and vali *seals* each trace with a checksum once the job has ended.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use vali_eval::{Ending, Run};
use vali_runtime_shim::{format, trace};

use super::layout::{INPUT, STALLED, Store, stalled_jobs, trace_files};
use super::manifest::{FORMAT, Manifest, RunSetting};
use super::{crashes, ctest, run_folder};
use crate::system::files::{
    FileAccess, files_with_extension, has_file_with_extension, log_failed_removal, log_failure,
    write_atomically,
};

/// A run that is being recorded.
pub struct Recording {
    /// The time in seconds and a random number, in hexadecimal. It names the run's folder.
    pub id: String,
    /// The path of the store.
    pub(crate) store: PathBuf,
    pub(crate) folder: PathBuf,
    manifest: Manifest,
    /// The store could not be written when the run began.
    pub(crate) has_failed: bool,
}

impl Store {
    /// Makes the folder of a new run. `ranks` is `None` for a command that starts its own jobs.
    pub fn begin(
        &self,
        name: Option<String>,
        command: Vec<String>,
        ranks: Option<u32>,
        setting: RunSetting,
    ) -> Result<Recording> {
        let (recording, begun) = self.begin_anyway(name, command, ranks, setting);
        begun.map(|()| recording)
    }

    /// Like [`Store::begin`], for the user's own job, which runs whether or not the store can be written.
    pub fn begin_anyway(
        &self,
        name: Option<String>,
        command: Vec<String>,
        ranks: Option<u32>,
        setting: RunSetting,
    ) -> (Recording, Result<()>) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let id = format!("{:x}{:06x}", now.as_secs(), fastrand::u32(..1 << 24));
        let folder = self.runs().join(&id);
        let manifest = Manifest {
            format: FORMAT,
            name,
            command,
            ranks,
            setting,
            started: now.as_nanos() as u64,
            ..Manifest::default()
        };
        let begun = fs::create_dir_all(self.runs())
            .and_then(|()| fs::create_dir(&folder))
            .with_context(|| format!("cannot write to the store {}", self.path.display()))
            .and_then(|()| manifest.write(&folder));
        (Recording { id, store: self.path.clone(), folder, manifest, has_failed: begun.is_err() }, begun)
    }
}

impl Recording {
    /// Seals the traces, finds the lines of crashes, names ctest's jobs, and stores the `ending`. Call it once
    /// every process of the run has ended.
    pub fn finish(&mut self, ending: Ending) -> Result<()> {
        for path in trace_files(&self.folder) {
            // A trace that can't be sealed is still as readable as it was.
            log_failure(seal(&path), format_args!("{} stays unsealed", path.display()));
        }
        for path in files_with_extension(&self.folder, format::STACK) {
            crashes::resolve(&path);
        }
        for path in files_with_extension(&self.folder, format::UNREAD) {
            log_failed_removal(fs::remove_file(&path), &path);
        }
        ctest::name_jobs(&self.folder, self.manifest.name.is_some());
        self.manifest.ending = Some(ending);
        self.manifest.write(&self.folder)
    }

    /// Whether the user has been told that the recording stopped.
    pub fn has_warned(&self) -> bool {
        self.has_failed || has_file_with_extension(&self.folder, format::WARNED)
    }

    /// Keeps what the program has read of its standard input. In a store that can't take it, there is no
    /// copy.
    pub(crate) fn keep_input(&self, bytes: &[u8]) {
        // A replay must not get a part of the input. And a link that the job has left in the file's place is
        // replaced, and not followed.
        let kept = write_atomically(&self.folder.join(INPUT), FileAccess::Usual, &[bytes]);
        log_failure(kept, format_args!("the input of run {} is not kept", self.id));
    }

    /// Records that vali has ended the job with this [short id](crate::launching::watch::StalledJob::id) for
    /// a deadlock.
    pub(crate) fn mark_stalled(&self, job: u32) {
        let mark = File::create(self.folder.join(format!("{job}.{STALLED}")));
        log_failure(mark, format_args!("run {} won't show that a job was ended for a deadlock", self.id));
    }

    pub(crate) fn has_stalled_job(&self) -> bool {
        !stalled_jobs(&self.folder).is_empty()
    }

    /// Reads what was recorded: one run if ranks were asked for, and otherwise one for each job. Of a run
    /// that is too long to hold in memory, only the [outlines](trace::outline) of its traces are read.
    pub fn read(&self, warnings: &mut Vec<String>) -> Vec<Run> {
        let outlines = run_folder::read_outlines(&self.folder, warnings);
        outlines.into_iter().map(|run| run.read_whole(warnings).unwrap_or(run)).collect()
    }

    /// Removes the run's folder.
    pub fn discard(self) {
        log_failed_removal(fs::remove_dir_all(&self.folder), &self.folder);
    }
}

/// Gives a finished trace its checksum, and cuts off the room that its process had reserved and not used.
fn seal(path: &Path) -> Result<()> {
    let (header, length) = trace::seal(&fs::read(path)?)?;
    let file = File::options().write(true).open(path)?;
    file.write_all_at(&header, 0)?;
    Ok(file.set_len(length)?)
}
