//! Finds the other input files that a project ships, such as the decks beside the one that the user named.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::program::search::inputs::{InputSpace, Number, Setting, Source};

/// A larger file is data, and is not read as a deck.
const MAX_DECK_BYTES: u64 = 256 << 10;
/// How many entries of the folders around a deck are looked at.
const MAX_ENTRIES: usize = 5_000;
const MAX_SAMPLES: usize = 40;
/// The mode bit of a folder that everybody shares, such as /tmp.
const STICKY: u32 = 0o1000;

/// The contents of a small text file.
pub fn read_deck(path: &Path) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_DECK_BYTES)?;
    let read =
        fs::read(path).inspect_err(|error| tracing::debug!("{} is not searched: {error}", path.display()));
    read.ok().filter(|bytes| !bytes.contains(&0))
}

/// The files below `folder`, in sorted order. Hidden entries and those in `skip` are left out.
fn files_below(folder: &Path, depth: usize, skip: &Path) -> Vec<PathBuf> {
    let entries =
        WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter().filter_entry(|entry| {
            entry.depth() == 0
                || !(entry.file_name().as_encoded_bytes().starts_with(b".") || entry.path() == skip)
        });
    let files = entries.flatten().take(MAX_ENTRIES).filter(|entry| entry.file_type().is_file());
    files.map(|entry| entry.into_path()).collect()
}

/// Whether two decks have many keys in common or, where they have no keys, numbers in the same places.
fn is_alike(deck: &[Setting], other: &[Setting]) -> bool {
    let named = |settings: &[Setting]| -> BTreeSet<String> {
        settings
            .iter()
            .filter(|setting| !setting.key.is_positional())
            .map(|setting| setting.key.name.clone())
            .collect()
    };
    let keys = named(deck);
    if !keys.is_empty() {
        return 3 * keys.intersection(&named(other)).count() >= keys.len().max(other.len() / 2).max(3);
    }
    let is_number =
        |setting: &Setting| setting.values.first().is_some_and(|value| Number::parse(value).is_some());
    let agreeing =
        deck.iter().zip(other).filter(|(ours, theirs)| is_number(ours) == is_number(theirs)).count();
    deck.len() >= 3 && 10 * agreeing >= 9 * deck.len().max(other.len())
}

/// The contents of the decks that are like the one at `path`, which has `contents`. They are in its folder or
/// below it. With the same extension, they may also be in the folders beside that. `skip` is left out.
pub fn sample_decks(path: &Path, contents: &[u8], source: &Source, skip: &Path) -> Vec<Vec<u8>> {
    let Some(folder) = path.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned())) else {
        return Vec::new();
    };
    let mut paths = files_below(&folder, 2, skip);
    let is_shared =
        |folder: &Path| folder.metadata().is_ok_and(|folder| folder.permissions().mode() & STICKY != 0);
    if let Some(parent) = folder.parent().filter(|parent| !is_shared(parent) && parent.parent().is_some()) {
        let has_same_extension =
            |other: &PathBuf| path.extension().is_some() && other.extension() == path.extension();
        paths.extend(files_below(parent, 3, skip).into_iter().filter(has_same_extension));
    }
    let settings = InputSpace::settings_of_text(contents, source);
    let mut samples: Vec<Vec<u8>> = Vec::new();
    for sample in paths.iter().filter_map(|path| read_deck(path)) {
        let is_new = sample != contents && !samples.contains(&sample);
        if is_new && is_alike(&settings, &InputSpace::settings_of_text(&sample, source)) {
            samples.push(sample);
        }
        if samples.len() == MAX_SAMPLES {
            break;
        }
    }
    samples
}

/// Whether a file may be data for a program, as far as its name tells.
fn may_be_data(path: &Path) -> bool {
    const OTHER_NAMES: [&str; 6] = ["makefile", "readme", "license", "copying", "cmake", "config"];
    const OTHER_EXTENSIONS: [&str; 10] = ["h", "hh", "hpp", "md", "sh", "bat", "py", "d", "log", "am"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_data_extension =
        path.extension().is_some_and(|extension| OTHER_EXTENSIONS.iter().all(|other| extension != *other));
    has_data_extension
        && !vali_front::compile_db::is_source(path)
        && !OTHER_NAMES.iter().any(|other| name.starts_with(other))
}

/// The files that could take the place of `path`, which is relative to the working `folder`: those beside it
/// with its extension. If `path` has none, they are the files that may be data.
pub fn files_like(folder: &Path, path: &str, skip: &Path) -> Vec<String> {
    const MAX_FILES: usize = 5;
    let path = Path::new(path);
    let beside = path.parent().unwrap_or(Path::new(""));
    let is_like = |other: &PathBuf| match path.extension() {
        Some(extension) => other.extension() == Some(extension),
        None => may_be_data(other) && read_deck(other).is_some(),
    };
    let others = files_below(&folder.join(beside), 1, skip).into_iter().filter(is_like);
    let named = others.filter_map(|other| Some(beside.join(other.file_name()?).to_str()?.to_owned()));
    named.filter(|other| Path::new(other) != path).take(MAX_FILES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_the_decks_nearby_that_share_keys() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("small/small.in", "steps 2\nmesh rect\ncells 4\n");
        write("small/notes.txt", "some notes\nabout decks\n");
        write("large/large.in", "steps 9\nmesh hex\nplot 1\n");
        write("large/large.log", "steps 9\nmesh hex\n");
        let path = root.path().join("small/small.in");
        let samples = sample_decks(&path, &fs::read(&path).unwrap(), &Source::Stdin, Path::new(""));
        assert_eq!(samples, [b"steps 9\nmesh hex\nplot 1\n"]);
    }
}
