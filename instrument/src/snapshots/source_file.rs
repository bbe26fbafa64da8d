//! Puts the source text of a test into a temporary file, and translates it.

use crate::in_process::with_translation;
use crate::translate::Translation;

/// Gives what `dump` prints for the translation of `source`. The extension of `name` sets the language.
pub fn dump_of(
    name: &str,
    flags: &[&str],
    source: &str,
    dump: impl FnOnce(&mut Translation) -> String + Send,
) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, source).unwrap();
    with_translation(&path, flags, |translation| Ok(dump(translation))).unwrap()
}
