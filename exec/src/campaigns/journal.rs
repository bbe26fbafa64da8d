//! Keeps the finished trials of a campaign on disk, one file each. `docs/formats.md` describes the folder.
//!
//! A campaign resumes by starting again from the beginning and being handed these results, so no search has a
//! state to save. The journal also lists the files that the trials depend on, and forgets all trials if one
//! of those has changed.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tracing::debug;
use vali_runtime_shim::format::store;

use crate::store::layout::{copy_models, ensure_format};
use crate::system::files::{
    FileAccess, files_with_extension, log_failed_removal, log_failure, write_atomically,
};
use crate::system::locks::locked;
use crate::trials::job_files::WrittenFile;
use crate::trials::result::{TrialFacts, TrialResult};

const FORMAT: u32 = 1;
const EXTENSION: &str = "trial";
const INPUTS: &str = "inputs.json";
/// Once the files of the trials that a search has used take this much room, each further trial is kept only
/// until it has been used.
const MAX_BYTES: u64 = 1 << 30;

/// Names one trial of a campaign. A search may run the same trial several times, to see whether its result
/// varies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TrialKey {
    /// The hash of all that decides the trial.
    pub hash: u128,
    /// How many trials with that hash came before it.
    pub repetition: u32,
}

/// The first line of a trial's file, as JSON. The bytes that it gives the lengths of follow, in the order of
/// its fields.
#[derive(Serialize, Deserialize)]
struct TrialHeader {
    format: u32,
    #[serde(rename = "note")]
    facts: TrialFacts,
    /// The part of the campaign's time that went to this trial.
    cost: Duration,
    outputs: Vec<u64>,
    files: Vec<(String, u64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    result_file: Option<u64>,
    #[serde(default)]
    written: Vec<WrittenHeader>,
    #[serde(default)]
    observation_log: u64,
}

/// Describes a [`WrittenFile`].
#[derive(Serialize, Deserialize)]
struct WrittenHeader {
    path: String,
    length: u64,
    /// How many bytes of contents follow. It is `None` if the contents were not read.
    contents: Option<u64>,
}

/// A file's length, and the second and nanosecond at which it was last changed.
type Stamp = (u64, i64, i64);

/// The files that the trials depend on.
#[derive(Default, Serialize, Deserialize)]
struct Inputs {
    format: u32,
    /// Each file's stamp, by its path.
    stamps: HashMap<String, Stamp>,
}

struct State {
    inputs: Inputs,
    /// The files of the trials from before an interruption that have not been used yet.
    inherited: HashSet<PathBuf>,
    /// The time that the inherited trials had taken, for those that have been used.
    time_saved: Duration,
    /// When a trial was last added.
    last_addition: Instant,
    /// The size of the files of the trials that have been used.
    used_bytes: u64,
}

pub struct Journal {
    folder: PathBuf,
    state: Mutex<State>,
}

fn stamp(file: &fs::Metadata) -> Stamp {
    (file.len(), file.mtime(), file.mtime_nsec())
}

impl Inputs {
    fn read(path: &Path) -> Result<Inputs> {
        let inputs: Inputs = serde_json::from_slice(&fs::read(path)?)?;
        ensure_format(inputs.format, FORMAT)?;
        Ok(inputs)
    }

    /// The first file, by its path, that has changed or gone.
    fn first_changed(&self) -> Option<String> {
        let has_changed = |path: &str, old: Stamp| !fs::metadata(path).is_ok_and(|now| stamp(&now) == old);
        self.stamps.iter().filter(|(path, old)| has_changed(path, **old)).map(|(path, _)| path.clone()).min()
    }
}

impl Journal {
    /// Opens the journal in `folder`. The trials there are deleted if it is to be `fresh`, or if a file that
    /// they depend on has changed. In the second case, that file's path is returned too.
    pub fn open(folder: &Path, fresh: bool) -> (Journal, Option<String>) {
        let inputs_path = folder.join(INPUTS);
        let known = if fresh || !inputs_path.exists() {
            None
        } else {
            log_failure(Inputs::read(&inputs_path), "the campaign's earlier trials are dropped")
        };
        let changed = known.as_ref().and_then(Inputs::first_changed);
        let inputs = known.filter(|_| changed.is_none());
        let mut inherited = HashSet::from_iter(files_with_extension(folder, EXTENSION));
        if inputs.is_none() {
            for path in inherited.drain().chain([inputs_path]) {
                log_failed_removal(fs::remove_file(&path), &path);
            }
        }
        let inputs = inputs.unwrap_or(Inputs { format: FORMAT, ..Inputs::default() });
        let state = State {
            inputs,
            inherited,
            time_saved: Duration::ZERO,
            last_addition: Instant::now(),
            used_bytes: 0,
        };
        (Journal { folder: folder.into(), state: Mutex::new(state) }, changed)
    }

    /// How many trials from before an interruption are waiting to be used.
    pub fn inherited(&self) -> usize {
        locked(&self.state).inherited.len()
    }

    /// The time that the inherited trials which have been used had taken.
    pub fn time_saved(&self) -> Duration {
        locked(&self.state).time_saved
    }

    /// Records files that trials depend on. A file that vali's own output goes to is skipped, and so is an
    /// empty file, which is likely to be filled meanwhile. A file that is listed already keeps its first
    /// stamp.
    pub fn depend_on<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
        let identity = |file: &fs::Metadata| (file.dev(), file.ino());
        let logs = ["/dev/stdout", "/dev/stderr"].map(|log| fs::metadata(log).ok().as_ref().map(identity));
        let inputs = &mut locked(&self.state).inputs;
        let before = inputs.stamps.len();
        for (path, file) in paths.filter_map(|path| Some((path.to_str()?, fs::metadata(path).ok()?))) {
            if file.is_file() && file.len() > 0 && !logs.contains(&Some(identity(&file))) {
                inputs.stamps.entry(path.into()).or_insert(stamp(&file));
            }
        }
        if inputs.stamps.len() > before || before == 0 {
            write_atomically(
                &self.folder.join(INPUTS),
                FileAccess::Private,
                &[&serde_json::to_vec(inputs)?],
            )?;
        }
        Ok(())
    }

    fn path(&self, TrialKey { hash, repetition }: TrialKey) -> PathBuf {
        self.folder.join(format!("{hash:032x}-{repetition}.{EXTENSION}"))
    }

    pub fn has(&self, key: TrialKey) -> bool {
        self.path(key).exists()
    }

    /// Gives `key` to the first unused trial from before an interruption that has the hash `former_hash`.
    pub fn inherit_as(&self, key: TrialKey, former_hash: impl FnOnce() -> u128) {
        let inherited = &mut locked(&self.state).inherited;
        if inherited.is_empty() || self.has(key) {
            return;
        }
        let hash = former_hash();
        let mut paths = (0..=key.repetition).map(|repetition| self.path(TrialKey { hash, repetition }));
        if let Some(path) = paths.find(|path| inherited.contains(path))
            && log_failure(fs::rename(&path, self.path(key)), "an earlier trial runs again").is_some()
        {
            inherited.remove(&path);
            inherited.insert(self.path(key));
        }
    }

    pub fn add(&self, key: TrialKey, result: &TrialResult) -> io::Result<()> {
        let TrialResult { facts, outputs, result_file, written, observation_log, files, models } = result;
        copy_models(models, &self.folder.join(store::MODELS))?;
        // Trials overlap, so a trial costs at most the time since the previous trial was added. It also costs
        // no more than it ran, since the search's own time between trials is spent again on resuming.
        let since = std::mem::replace(&mut locked(&self.state).last_addition, Instant::now());
        let header = TrialHeader {
            format: FORMAT,
            facts: facts.clone(),
            cost: since.elapsed().min(facts.elapsed),
            outputs: outputs.iter().map(|bytes| bytes.len() as u64).collect(),
            files: files.iter().map(|(name, bytes)| (name.clone(), bytes.len() as u64)).collect(),
            result_file: result_file.as_ref().map(|bytes| bytes.len() as u64),
            written: Vec::from_iter(written.iter().map(|file| WrittenHeader {
                path: file.path.clone(),
                length: file.length,
                contents: file.contents.as_ref().map(|bytes| bytes.len() as u64),
            })),
            observation_log: observation_log.len() as u64,
        };
        let header = serde_json::to_string(&header)? + "\n";
        let mut parts = vec![header.as_bytes()];
        parts.extend(
            outputs.iter().chain(files.iter().map(|(_, bytes)| bytes)).chain(result_file).map(Vec::as_slice),
        );
        parts.extend(written.iter().filter_map(|file| file.contents.as_deref()));
        parts.push(observation_log);
        write_atomically(&self.path(key), FileAccess::Private, &parts)
    }

    /// Reads a trial back. It is `None` for one that is missing or damaged, or that may end otherwise under
    /// `time_limit`.
    pub fn get(&self, key: TrialKey, time_limit: Option<Duration>) -> Option<TrialResult> {
        let path = self.path(key);
        let (result, cost) =
            log_failure(self.read(&path), format_args!("the trial in {} runs again", path.display()))?;
        let mut state = locked(&self.state);
        let is_inherited = state.inherited.remove(&path);
        if !result.facts.holds_under(time_limit) {
            debug!("the trial in {} runs again under another time limit", path.display());
            return None;
        }
        if is_inherited {
            state.time_saved += cost;
        }
        Some(result)
    }

    /// The result in a trial's file, and its cost.
    fn read(&self, path: &Path) -> Result<(TrialResult, Duration)> {
        let mut file = BufReader::new(File::open(path)?);
        let mut line = String::new();
        file.read_line(&mut line)?;
        let header: TrialHeader = serde_json::from_str(&line)?;
        ensure_format(header.format, FORMAT)?;
        // These names become paths in the store, and must not lead out of it.
        let is_plain = |name: &str| Path::new(name).file_name().is_some_and(|last| last == name);
        ensure!(
            is_plain(&header.facts.run) && header.files.iter().all(|(name, _)| is_plain(name)),
            "a name in it is a path"
        );
        let mut read_part = |length: u64| {
            let mut bytes = Vec::new();
            ensure!(file.by_ref().take(length).read_to_end(&mut bytes)? as u64 == length, "it is cut short");
            Ok(bytes)
        };
        let outputs = header.outputs.into_iter().map(&mut read_part).collect::<Result<_>>()?;
        let files = header
            .files
            .into_iter()
            .map(|(name, length)| Ok((name, read_part(length)?)))
            .collect::<Result<_>>()?;
        let result_file = header.result_file.map(&mut read_part).transpose()?;
        let mut written = Vec::new();
        for WrittenHeader { path, length, contents } in header.written {
            written.push(WrittenFile { path, length, contents: contents.map(&mut read_part).transpose()? });
        }
        let observation_log = read_part(header.observation_log)?;
        let models = self.folder.join(store::MODELS);
        let facts = header.facts;
        Ok((
            TrialResult { facts, outputs, result_file, written, observation_log, files, models },
            header.cost,
        ))
    }

    /// Call it once a trial has been used. Its file is removed if the journal is full.
    pub fn mark_used(&self, key: TrialKey) {
        let path = self.path(key);
        let mut state = locked(&self.state);
        let total = state.used_bytes + fs::metadata(&path).map_or(0, |file| file.len());
        if total > MAX_BYTES {
            debug!("the journal is full, so the trial in {} would run again on resuming", path.display());
            log_failed_removal(fs::remove_file(&path), &path);
        } else {
            state.used_bytes = total;
        }
    }
}

#[cfg(test)]
mod tests {
    use vali_eval::Ending;

    use super::*;

    const KEY: TrialKey = TrialKey { hash: 7, repetition: 0 };

    fn written_files() -> Vec<WrittenFile> {
        vec![
            WrittenFile { path: "../huge".into(), length: 1 << 40, contents: None },
            WrittenFile { path: "out".into(), length: 2, contents: Some(b"42".into()) },
        ]
    }

    /// The folder of an interrupted campaign with one trial, which depends on the file `input`.
    fn interrupted() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let (journal, _) = Journal::open(folder.path(), false);
        fs::write(folder.path().join("input"), "1").unwrap();
        journal.depend_on([folder.path().join("input").as_path()].into_iter()).unwrap();
        let facts = TrialFacts {
            run: "6b2e61f3a90c41".into(),
            ending: Ending::Exited(3),
            volatile_strings: Vec::new(),
            stderr: "two\nlines".into(),
            elapsed: Duration::from_secs(1),
            peak_memory: 0,
            violation: None,
            input_read: None,
            time_limit: Some(Duration::from_secs(30)),
        };
        let result = TrialResult {
            facts,
            outputs: vec![b"\xff\n".into(), Vec::new()],
            result_file: Some(b"{}".into()),
            written: written_files(),
            observation_log: b"log".into(),
            files: vec![("stdin".into(), b"8 3".into())],
            models: folder.path().join("none"),
        };
        journal.add(KEY, &result).unwrap();
        folder
    }

    #[test]
    fn a_trial_comes_back_whole_or_not_at_all() {
        let folder = interrupted();
        let (journal, _) = Journal::open(folder.path(), false);
        let TrialResult { facts, outputs, result_file, written, observation_log, files, .. } =
            journal.get(KEY, None).unwrap();
        assert_eq!(written, written_files());
        assert_eq!(observation_log, b"log");
        assert_eq!(result_file.unwrap(), b"{}");
        assert_eq!((facts.ending, &*facts.stderr), (Ending::Exited(3), "two\nlines"));
        assert_eq!((outputs, &*files[0].1), (vec![b"\xff\n".into(), Vec::new()], &b"8 3"[..]));
        let whole = fs::read(journal.path(KEY)).unwrap();
        for length in 0..whole.len() {
            fs::write(journal.path(KEY), &whole[..length]).unwrap();
            assert!(journal.get(KEY, None).is_none(), "cut at {length}");
        }
    }

    #[test]
    fn a_trial_is_used_under_any_time_limit_that_would_not_change_its_ending() {
        let folder = interrupted();
        let (journal, _) = Journal::open(folder.path(), false);
        let is_used = |seconds| journal.get(KEY, Some(Duration::from_secs(seconds))).is_some();
        assert_eq!([0, 2, 30, 300].map(is_used), [false, true, true, true]);
        let mut timed_out = journal.get(KEY, None).unwrap();
        timed_out.facts.ending = Ending::TimedOut;
        journal.add(KEY, &timed_out).unwrap();
        assert_eq!([0, 2, 30, 300].map(is_used), [true, true, true, false]);
    }

    #[test]
    fn a_trial_is_found_once_under_its_former_hash() {
        let folder = interrupted();
        let (journal, _) = Journal::open(folder.path(), false);
        let keys = [0, 1].map(|repetition| TrialKey { hash: 8, repetition });
        keys.iter().for_each(|key| journal.inherit_as(*key, || KEY.hash));
        assert_eq!(keys.map(|key| journal.get(key, None).is_some()), [true, false]);
    }

    #[test]
    fn trials_are_forgotten_when_an_input_changes() {
        let folder = interrupted();
        fs::write(folder.path().join("input"), "12").unwrap();
        let (journal, changed) = Journal::open(folder.path(), false);
        assert!(changed.unwrap().ends_with("/input") && journal.get(KEY, None).is_none());
    }

    #[test]
    fn a_fresh_start_forgets_the_trials() {
        let folder = interrupted();
        assert_eq!(Journal::open(folder.path(), false).0.inherited(), 1);
        let (journal, changed) = Journal::open(folder.path(), true);
        assert_eq!((journal.inherited(), changed, journal.has(KEY)), (0, None, false));
    }

    /// Leaves a trial of the stored format, whose one file has this name, and opens the journal.
    fn journal_with_stored_trial(folder: &Path, file_name: &str) -> Journal {
        let header = serde_json::json!({
            "format": 1, "cost": { "secs": 2, "nanos": 0 }, "outputs": [3], "files": [[file_name, 1]],
            "note": {
                "run": "6b2e61f3a90c41", "ending": "stalled", "accidents": ["host"], "messages": "",
                "elapsed": { "secs": 5, "nanos": 0 }, "peak_memory": 0,
            },
        });
        fs::write(folder.join("00000000000000000000000000000007-0.trial"), format!("{header}\nout8"))
            .unwrap();
        Journal::open(folder, false).0
    }

    #[test]
    fn the_stored_format_is_read_and_a_trials_cost_counts_once() {
        let folder = interrupted();
        let journal = journal_with_stored_trial(folder.path(), "stdin");
        for _ in 0..2 {
            let result = journal.get(KEY, None).unwrap();
            assert_eq!(result.facts.volatile_strings, ["host"]);
            assert_eq!(result.outputs, [b"out"]);
            assert_eq!(journal.time_saved(), Duration::from_secs(2));
        }
    }

    #[test]
    fn a_trial_whose_file_would_leave_the_runs_folder_is_damaged() {
        let folder = interrupted();
        assert!(journal_with_stored_trial(folder.path(), "../stdin").get(KEY, None).is_none());
    }
}
