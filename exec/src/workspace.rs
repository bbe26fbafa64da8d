//! The copy of the user's working folder that a candidate runs in, so that it finds its input files and
//! can't spoil them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

/// Files that nothing names are copied, nearest first, within these limits.
const AMBIENT_ENTRIES: usize = 400;
const AMBIENT_BYTES: u64 = 16 << 20;
const AMBIENT_DEPTH: usize = 3;
/// Files and folders that the arguments or the input name are copied whole, or refused.
const NAMED_ENTRIES: usize = 20_000;
const NAMED_BYTES: u64 = 4 << 30;

pub struct Workspace {
    pub folder: PathBuf,
    /// Absolute paths, each with whether it is a folder. Parents sort first.
    entries: BTreeSet<(PathBuf, bool)>,
    /// Those of them that the words name.
    pub named: BTreeSet<PathBuf>,
}

/// Compiled code, which a program doesn't open as data.
fn is_code(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"\x7fELF" | b"!<ar")
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    plain
}

impl Workspace {
    /// `words` may be relative paths. `skip` are folders to leave out.
    pub fn survey<'a>(
        folder: &Path,
        words: impl Iterator<Item = &'a str>,
        skip: &[PathBuf],
    ) -> Result<Workspace> {
        let folder = folder
            .canonicalize()
            .with_context(|| format!("cannot find the working folder {}", folder.display()))?;
        let skip = Vec::from_iter(skip.iter().filter_map(|path| path.canonicalize().ok()));
        let wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0
                || (skip.iter().all(|own| own != entry.path())
                    && !entry.file_name().as_encoded_bytes().starts_with(b"."))
        };
        let walk = |root: &Path, depth| {
            let entries = WalkDir::new(root)
                .follow_links(true)
                .max_depth(depth)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(wanted)
                .flatten();
            entries.filter_map(|entry| {
                Some((
                    entry.depth(),
                    entry.metadata().ok().filter(|m| m.is_dir() || m.is_file())?,
                    entry.into_path(),
                ))
            })
        };

        let (mut entries, mut bytes) = (BTreeSet::new(), 0);
        for depth in 1..=AMBIENT_DEPTH {
            for (_, metadata, path) in
                walk(&folder, depth).filter(|(own, ..)| *own == depth).take(2 * AMBIENT_ENTRIES)
            {
                let size = if metadata.is_file() { metadata.len() } else { 0 };
                if entries.len() < AMBIENT_ENTRIES && bytes + size <= AMBIENT_BYTES && !is_code(&path) {
                    bytes += size;
                    entries.insert((path, metadata.is_dir()));
                }
            }
        }

        let mut named = BTreeSet::new();
        let names: BTreeSet<&str> =
            words.flat_map(|word| [word, word.rsplit('=').next().unwrap_or(word)]).collect();
        for name in names.into_iter().filter(|name| !name.is_empty() && Path::new(name).is_relative()) {
            let path = without_dots(&folder.join(name));
            // A file that is yet to be written needs its folder.
            entries.extend(
                path.parent()
                    .filter(|parent| name.contains('/') && parent.is_dir())
                    .map(|parent| (parent.into(), true)),
            );
            for (_, metadata, path) in walk(&path, usize::MAX).take_while(|_| !folder.starts_with(&path)) {
                bytes += metadata.len();
                named.insert(path.clone());
                entries.insert((path, metadata.is_dir()));
                ensure!(
                    entries.len() <= NAMED_ENTRIES && bytes <= NAMED_BYTES,
                    "{name} is too large to copy for each candidate; name it by its absolute path"
                );
            }
        }
        Ok(Workspace { folder, entries, named })
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter(|(_, is_folder)| !is_folder).map(|(path, _)| path.as_path())
    }

    /// Makes the copy under `root`, at its own absolute path so that `../data` is found too. Gives its folder.
    pub fn copy_to(&self, root: &Path) -> Result<PathBuf> {
        let moved = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        fs::create_dir_all(moved(&self.folder))
            .with_context(|| format!("cannot write to {}", root.display()))?;
        for (path, is_folder) in &self.entries {
            // One that has gone or can't be read is missing for the candidate, as it would be for the user.
            let _ = if *is_folder {
                fs::create_dir_all(moved(path))
            } else {
                fs::copy(path, moved(path)).map(drop)
            };
        }
        Ok(moved(&self.folder))
    }
}
