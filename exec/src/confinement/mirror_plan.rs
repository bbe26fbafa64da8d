//! Chooses the part of the user's working folder that a [mirror](super::mirror) holds as real folders and
//! copies. A program can tell a link from a file, as when it lists a folder, so the small files nearby are
//! copies.
//!
//! The same look at the folder finds the files that jobs are likely to read. An interrupted campaign starts
//! afresh if one of those files has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use crate::system::files::log_failure;

/// Entries are taken nearest first, within these limits.
const MAX_ENTRIES: usize = 4_000;
const MAX_BYTES: u64 = 16 << 20;
const MAX_DEPTH: usize = 3;
/// Of a folder that the invocation names, at most this many entries count as inputs.
const MAX_WATCHED: usize = 20_000;
/// At most this many words are tried as paths.
const MAX_WORDS: usize = 10_000;
/// A *deck* is a small input file that the invocation names. One up to this size is looked through for
/// further paths.
const MAX_DECK_BYTES: u64 = 1 << 20;

pub struct MirrorPlan {
    /// The canonical path of the working folder.
    pub folder: PathBuf,
    /// The absolute paths of the real folders and the copies, each with whether it is a folder.
    entries: BTreeMap<PathBuf, bool>,
    /// The names of those entries, by the folder that holds them.
    names_by_folder: HashMap<PathBuf, Vec<OsString>>,
    /// The canonical paths of the files and folders that the arguments or the input name by relative paths.
    /// The policy lets a job change these even outside the working folder. They need not be among `entries`.
    pub named: Vec<PathBuf>,
    /// The files that jobs are likely to read, copied or not.
    pub inputs: BTreeSet<PathBuf>,
}

/// Whether a file is compiled code, which a program doesn't open as data.
fn is_code(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"\x7fELF" | b"!<ar")
}

/// The words, and also their values where they are like `--deck=FILE`, without quotes.
fn path_candidates<'a>(words: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let value = |word: &'a str| word.rsplit('=').next().unwrap_or(word).trim_matches(['"', '\'', ',']);
    words.take(MAX_WORDS).flat_map(|word| [word, value(word)]).filter(|name| !name.is_empty()).collect()
}

/// Walks `root` in sorted order, down to `depth`. Hidden entries, those in `skip` and what can't be read are
/// left out.
fn walk<'a>(root: &Path, depth: usize, skip: &'a [PathBuf]) -> impl Iterator<Item = DirEntry> + use<'a> {
    let is_wanted = move |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !(is_hidden || skip.iter().any(|skipped| skipped == entry.path()))
    };
    WalkDir::new(root).max_depth(depth).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten()
}

impl MirrorPlan {
    /// Looks at the working `folder`. `words` are the invocation's arguments and input, which may be paths.
    /// The folders in `skip` stay links.
    pub fn survey<'a>(
        folder: &Path,
        words: impl Iterator<Item = &'a str>,
        skip: &[PathBuf],
    ) -> Result<MirrorPlan> {
        let folder = folder
            .canonicalize()
            .with_context(|| format!("cannot find the working folder {}", folder.display()))?;
        let skip = Vec::from_iter(skip.iter().filter_map(|path| path.canonicalize().ok()));
        let mut plan = MirrorPlan {
            entries: folder.ancestors().map(|path| (path.into(), true)).collect(),
            names_by_folder: HashMap::new(),
            named: Vec::new(),
            inputs: BTreeSet::new(),
            folder,
        };
        plan.add_nearby_files(&skip);
        plan.add_named_files(&path_candidates(words), &skip);
        for path in plan.entries.keys() {
            if let Some((parent, name)) = path.parent().zip(path.file_name()) {
                plan.names_by_folder.entry(parent.into()).or_default().push(name.into());
            }
        }
        Ok(plan)
    }

    /// Lists the folders and data files near the top of the working folder, level by level, as far as the
    /// limits allow.
    fn add_nearby_files(&mut self, skip: &[PathBuf]) {
        let MirrorPlan { folder, entries, inputs, .. } = self;
        let most_entries = entries.len() + MAX_ENTRIES;
        let mut bytes = 0;
        for depth in 1..=MAX_DEPTH {
            for entry in
                walk(folder, depth, skip).filter(|entry| entry.depth() == depth).take(2 * MAX_ENTRIES)
            {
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
    }

    /// Notes those of `names` that are paths of files or folders, other than the working folder and those
    /// above it.
    fn add_named_files(&mut self, names: &BTreeSet<&str>, skip: &[PathBuf]) {
        let folder = &self.folder;
        let existing =
            |name: &&str| folder.join(name).canonicalize().ok().filter(|path| !folder.starts_with(path));
        let relative = names.iter().filter(|name| Path::new(name).is_relative());
        let named = BTreeSet::from_iter(relative.filter_map(existing));
        self.named = named.into_iter().collect();

        // A deck may name further files, such as a mesh.
        let given = BTreeSet::from_iter(names.iter().filter_map(existing));
        let is_deck = |path: &&PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_DECK_BYTES)
        };
        let read = |path: &PathBuf| {
            log_failure(fs::read(path), format_args!("{} is not searched for paths", path.display()))
        };
        let decks: Vec<_> = given.iter().filter(is_deck).filter_map(read).collect();
        let decks: Vec<_> = decks.iter().map(|bytes| vali_model::decode_text(bytes)).collect();
        let in_decks = path_candidates(decks.iter().flat_map(|deck| deck.split_whitespace()));
        let further = in_decks.iter().filter_map(existing).filter(|path| path.is_file());
        let below_given = given.iter().flat_map(|path| walk(path, usize::MAX, skip).take(MAX_WATCHED));
        self.inputs.extend(below_given.map(DirEntry::into_path).chain(further));
    }

    /// Whether the mirror has a real folder or a copy for this path.
    pub fn lists(&self, path: &Path) -> bool {
        self.entries.contains_key(path)
    }

    pub fn lists_folder(&self, path: &Path) -> bool {
        self.entries.get(path) == Some(&true)
    }

    /// The originals of the mirror's real folders.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter(|(_, is_folder)| **is_folder).map(|(path, _)| path.as_path())
    }

    /// The names that the plan lists directly in `folder`. The mirror needs them where the user may not list
    /// a folder above their own.
    pub fn names_in(&self, folder: &Path) -> impl Iterator<Item = OsString> {
        self.names_by_folder.get(folder).into_iter().flatten().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_copied_and_a_deck_leads_to_further_inputs() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        let files = [
            ("app/deck", "mesh='../mesh'"),
            ("app/solve", "\x7fELF"),
            ("app/.hidden", ""),
            ("app/out/log", ""),
            ("mesh", ""),
        ];
        fs::create_dir_all(top.join("app/out")).unwrap();
        for (name, text) in files {
            fs::write(top.join(name), text).unwrap();
        }
        let words = ["--input=deck", "..", "absent"].into_iter();
        let plan = MirrorPlan::survey(&top.join("app"), words, &[top.join("app/out")]).unwrap();
        assert_eq!(plan.names_in(&top).collect::<Vec<_>>(), ["app"]);
        assert_eq!(plan.names_in(&top.join("app")).collect::<Vec<_>>(), ["deck"]);
        assert_eq!(plan.named, [top.join("app/deck")]);
        assert_eq!(plan.inputs, [top.join("app/deck"), top.join("mesh")].into());
    }
}
