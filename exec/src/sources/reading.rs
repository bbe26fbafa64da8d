//! Reads a source file by the path that a model has for it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::system::files::{entries, log_failure};

/// The contents of the file, if it is there. A model holds paths as text, in which bytes that are not UTF-8
/// have been replaced. So where a part of the path does not exist, its folder is searched for a name that
/// reads the same.
pub fn read_source(path: &str) -> Option<Vec<u8>> {
    let mut real = PathBuf::new();
    for part in Path::new(path) {
        let next = real.join(part);
        let reads_the_same = |entry: &PathBuf| {
            entry.file_name().is_some_and(|name| name.to_string_lossy() == part.to_string_lossy())
        };
        real = if next.exists() { next } else { entries(&real).into_iter().find(reads_the_same)? };
    }
    if !real.is_file() {
        return None;
    }
    log_failure(fs::read(real), format_args!("cannot read the source file {path}"))
}
