//! Chooses the part of the user's working folder that a [mirror](crate::mirror) holds as real folders and copies.
//!
//! A program can tell a link from a file, as when it lists a folder, so the small files nearby are copies.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

/// Entries are taken nearest first, within these limits.
const MAX_ENTRIES: usize = 4_000;
const MAX_BYTES: u64 = 16 << 20;
const MAX_DEPTH: usize = 3;
/// Of a folder that the invocation names, so many entries are watched for changes.
const MAX_WATCHED: usize = 20_000;
/// Only so many words, and files of this size, are looked through for paths.
const MAX_WORDS: usize = 10_000;
const MAX_DECK_BYTES: u64 = 1 << 20;

pub struct Workspace {
    pub folder: PathBuf,
    /// The absolute paths of the real folders and the copies, each with whether it is a folder.
    entries: BTreeMap<PathBuf, bool>,
    /// The canonical paths of the files and folders that the arguments or the input name by relative paths.
    pub named: Vec<PathBuf>,
    /// The files that jobs are likely to read, copied or not.
    pub inputs: BTreeSet<PathBuf>,
}

/// Compiled code, which a program doesn't open as data.
fn is_code(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"\x7fELF" | b"!<ar")
}

/// The words, and their values where they are like `--deck=FILE`, without quotes.
fn path_candidates<'a>(words: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let value = |word: &'a str| word.rsplit('=').next().unwrap_or(word).trim_matches(['"', '\'', ',']);
    words.take(MAX_WORDS).flat_map(|word| [word, value(word)]).filter(|name| !name.is_empty()).collect()
}

impl Workspace {
    /// `words` may be relative paths. The folders in `skip` stay links.
    pub fn survey<'a>(
        folder: &Path,
        words: impl Iterator<Item = &'a str>,
        skip: &[PathBuf],
    ) -> Result<Workspace> {
        let folder = folder
            .canonicalize()
            .with_context(|| format!("cannot find the working folder {}", folder.display()))?;
        let skip = Vec::from_iter(skip.iter().filter_map(|path| path.canonicalize().ok()));
        let is_wanted = |entry: &DirEntry| {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            entry.depth() == 0 || !(is_hidden || skip.iter().any(|skipped| skipped == entry.path()))
        };
        let walk = |root: &Path, depth| {
            WalkDir::new(root)
                .max_depth(depth)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(is_wanted)
                .flatten()
        };

        let mut entries = BTreeMap::from_iter(folder.ancestors().map(|path| (path.into(), true)));
        let most_entries = entries.len() + MAX_ENTRIES;
        let mut inputs = BTreeSet::new();
        let mut bytes = 0;
        for depth in 1..=MAX_DEPTH {
            for entry in walk(&folder, depth).filter(|entry| entry.depth() == depth).take(2 * MAX_ENTRIES) {
                let is_folder = entry.file_type().is_dir();
                let is_data = entry.path().is_file() && !is_code(entry.path());
                if is_data {
                    inputs.insert(entry.path().into());
                }
                let size = if is_folder { 0 } else { entry.metadata().map_or(0, |file| file.len()) };
                let is_copyable = is_folder || (is_data && !entry.path_is_symlink());
                if is_copyable && entries.len() < most_entries && bytes + size <= MAX_BYTES {
                    bytes += size;
                    entries.insert(entry.into_path(), is_folder);
                }
            }
        }

        let names = path_candidates(words);
        let existing =
            |name: &&str| folder.join(name).canonicalize().ok().filter(|path| !folder.starts_with(path));
        let relative = names.iter().filter(|name| Path::new(name).is_relative());
        let named = BTreeSet::from_iter(relative.filter_map(existing));

        // A deck may name further files, such as a mesh.
        let given = BTreeSet::from_iter(names.iter().filter_map(existing));
        let is_deck = |path: &&PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_DECK_BYTES)
        };
        let decks = Vec::from_iter(given.iter().filter(is_deck).filter_map(|path| fs::read(path).ok()));
        let decks = Vec::from_iter(decks.iter().map(|bytes| String::from_utf8_lossy(bytes)));
        let in_decks = path_candidates(decks.iter().flat_map(|deck| deck.split_whitespace()));
        let further = in_decks.iter().filter_map(existing).filter(|path| path.is_file());
        let below_given = given.iter().flat_map(|path| walk(path, usize::MAX).take(MAX_WATCHED));
        inputs.extend(below_given.map(DirEntry::into_path).chain(further));
        Ok(Workspace { folder, entries, named: named.into_iter().collect(), inputs })
    }

    /// Whether the mirror has a real folder or a copy for this path.
    pub fn lists(&self, path: &Path) -> bool {
        self.entries.contains_key(path)
    }

    pub fn lists_folder(&self, path: &Path) -> bool {
        self.entries.get(path) == Some(&true)
    }

    /// The names that it lists directly in `folder`. The user may not be allowed to list a folder above theirs.
    pub fn names_in(&self, folder: &Path) -> impl Iterator<Item = OsString> {
        let children = self.entries.keys().filter(move |path| path.parent() == Some(folder));
        children.filter_map(|path| path.file_name().map(OsString::from))
    }
}
