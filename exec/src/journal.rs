//! The finished trials of a campaign, on disk. `docs/formats.md` describes the folder.
//!
//! A campaign resumes by starting again and being handed these, so no search has a state to save.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use vali_runtime_shim::format::store;

use crate::store::entries;
use crate::trial::{Finished, Note};
use crate::{locked, trial};

const FORMAT: u32 = 1;
const EXTENSION: &str = "trial";
const INPUTS: &str = "inputs.json";
/// Past this, a trial is kept only until it has been used.
const MAX_BYTES: u64 = 1 << 30;

/// A hash of all that decides a trial, and how many with that hash came before it.
pub type Key = (u128, u32);

/// The first line of a trial's file. The bytes that it gives the lengths of follow.
#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    note: Note,
    /// The part of the campaign's time that went to this trial.
    cost: Duration,
    outputs: Vec<u64>,
    files: Vec<(String, u64)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Inputs {
    format: u32,
    /// Each file's length, and when it was changed.
    stamps: HashMap<String, (u64, i64, i64)>,
}

struct State {
    inputs: Inputs,
    /// The files that were there at the start, and have not been used yet.
    inherited: HashSet<PathBuf>,
    /// What the others had cost.
    saved: Duration,
    latest: Instant,
    bytes: u64,
}

pub struct Journal {
    folder: PathBuf,
    state: Mutex<State>,
}

fn stamp(file: &fs::Metadata) -> (u64, i64, i64) {
    (file.len(), file.mtime(), file.mtime_nsec())
}

/// A reader finds the whole file or none.
fn write(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    Ok(file.persist(path).map(drop)?)
}

impl Journal {
    /// Keeps the trials in `folder`, unless it is to be `fresh` or a file that they depend on has changed.
    /// Gives that file.
    pub fn open(folder: &Path, fresh: bool) -> (Journal, Option<String>) {
        let known = fs::read(folder.join(INPUTS))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Inputs>(&bytes).ok())
            .filter(|inputs| inputs.format == FORMAT && !fresh);
        let stamps = known.iter().flat_map(|inputs| &inputs.stamps);
        let has_changed = |(path, old): &(&String, &(u64, i64, i64))| {
            !fs::metadata(path).is_ok_and(|now| stamp(&now) == **old)
        };
        let changed = stamps.filter(has_changed).map(|(path, _)| path.clone()).min();
        let inputs = known.filter(|_| changed.is_none());
        let mut inherited = HashSet::from_iter(entries(folder));
        inherited.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        if inputs.is_none() {
            inherited.drain().for_each(|path| _ = fs::remove_file(path));
            let _ = fs::remove_file(folder.join(INPUTS));
        }
        let inputs = inputs.unwrap_or(Inputs { format: FORMAT, ..Inputs::default() });
        let state = State { inputs, inherited, saved: Duration::ZERO, latest: Instant::now(), bytes: 0 };
        (Journal { folder: folder.into(), state: Mutex::new(state) }, changed)
    }

    /// How many trials from before are waiting to be used.
    pub fn inherited(&self) -> usize {
        locked(&self.state).inherited.len()
    }

    /// The time that the trials from before had taken, of those that have been used.
    pub fn saved(&self) -> Duration {
        locked(&self.state).saved
    }

    /// Notes files that trials depend on. A log of vali's own is none, and nor is a file that is yet to be filled.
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
            write(&self.folder.join(INPUTS), &[&serde_json::to_vec(inputs)?])?;
        }
        Ok(())
    }

    fn path(&self, (hash, ordinal): Key) -> PathBuf {
        self.folder.join(format!("{hash:032x}-{ordinal}.{EXTENSION}"))
    }

    pub fn has(&self, key: Key) -> bool {
        self.path(key).exists()
    }

    pub fn add(&self, key: Key, finished: &Finished) -> io::Result<()> {
        let Finished { note, outputs, files, models } = finished;
        trial::copy_models(models, &self.folder.join(store::MODELS))?;
        // Trials overlap, and the time between them is spent again on resuming.
        let since = std::mem::replace(&mut locked(&self.state).latest, Instant::now());
        let head = Head {
            format: FORMAT,
            note: note.clone(),
            cost: since.elapsed().min(note.elapsed),
            outputs: outputs.iter().map(|bytes| bytes.len() as u64).collect(),
            files: files.iter().map(|(name, bytes)| (name.clone(), bytes.len() as u64)).collect(),
        };
        let head = serde_json::to_string(&head)? + "\n";
        let contents = outputs.iter().chain(files.iter().map(|(_, bytes)| bytes)).map(Vec::as_slice);
        write(&self.path(key), &Vec::from_iter([head.as_bytes()].into_iter().chain(contents)))
    }

    /// `None` for one that is missing or damaged.
    pub fn get(&self, key: Key) -> Option<Finished> {
        let path = self.path(key);
        let (mut file, mut line) = (BufReader::new(File::open(&path).ok()?), String::new());
        file.read_line(&mut line).ok()?;
        let head = serde_json::from_str::<Head>(&line).ok().filter(|head| head.format == FORMAT)?;
        let mut part = |length: u64| {
            let mut bytes = Vec::new();
            (file.by_ref().take(length).read_to_end(&mut bytes).ok()? as u64 == length).then_some(bytes)
        };
        let is_plain = |name: &str| Path::new(name).file_name().is_some_and(|own| own == name);
        if !is_plain(&head.note.run) || !head.files.iter().all(|(name, _)| is_plain(name)) {
            return None;
        }
        let outputs = head.outputs.into_iter().map(&mut part).collect::<Option<_>>()?;
        let files = head
            .files
            .into_iter()
            .map(|(name, length)| Some((name, part(length)?)))
            .collect::<Option<_>>()?;
        let mut state = locked(&self.state);
        if state.inherited.remove(&path) {
            state.saved += head.cost;
        }
        Some(Finished { note: head.note, outputs, files, models: self.folder.join(store::MODELS) })
    }

    /// Call it once a trial has been used.
    pub fn settle(&self, key: Key) {
        let (path, mut state) = (self.path(key), locked(&self.state));
        match state.bytes + fs::metadata(&path).map_or(0, |file| file.len()) {
            bytes if bytes > MAX_BYTES => _ = fs::remove_file(path),
            bytes => state.bytes = bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use vali_eval::Ending;

    use super::*;

    const KEY: Key = (7, 0);

    /// With one trial, which depends on the file `input`.
    fn interrupted() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let (journal, _) = Journal::open(folder.path(), false);
        fs::write(folder.path().join("input"), "1").unwrap();
        journal.depend_on([folder.path().join("input").as_path()].into_iter()).unwrap();
        let note = Note {
            run: "6b2e61f3a90c41".into(),
            ending: Ending::Exited(3),
            volatile_strings: Vec::new(),
            messages: "two\nlines".into(),
            elapsed: Duration::from_secs(1),
            peak_memory: 0,
            violation: None,
            input_read: None,
        };
        let (outputs, files) = (vec![b"\xff\n".into(), Vec::new()], vec![("stdin".into(), b"8 3".into())]);
        journal.add(KEY, &Finished { note, outputs, files, models: folder.path().join("none") }).unwrap();
        folder
    }

    #[test]
    fn a_trial_comes_back_whole_or_not_at_all() {
        let folder = interrupted();
        let (journal, _) = Journal::open(folder.path(), false);
        let Finished { note, outputs, files, .. } = journal.get(KEY).unwrap();
        assert_eq!((note.ending, &*note.messages), (Ending::Exited(3), "two\nlines"));
        assert_eq!((outputs, &*files[0].1), (vec![b"\xff\n".into(), Vec::new()], &b"8 3"[..]));
        let whole = fs::read(journal.path(KEY)).unwrap();
        for length in 0..whole.len() {
            fs::write(journal.path(KEY), &whole[..length]).unwrap();
            assert!(journal.get(KEY).is_none(), "cut at {length}");
        }
    }

    #[test]
    fn trials_are_forgotten_when_an_input_changes() {
        let folder = interrupted();
        fs::write(folder.path().join("input"), "12").unwrap();
        let (journal, changed) = Journal::open(folder.path(), false);
        assert!(changed.unwrap().ends_with("/input") && journal.get(KEY).is_none());
    }
}
