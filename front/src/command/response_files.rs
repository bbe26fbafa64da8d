//! Replaces each `@FILE` among a compiler's arguments by the words in that file. If the file can't be read,
//! or is past the limits below, the argument stays as it is, for the compiler to read or to refuse.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const MAX_FILES: usize = 2000;
const MAX_DEPTH: usize = 16;
/// The most bytes of all files together.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Expansion {
    words: Vec<OsString>,
    /// The words whose files are being read, outermost first.
    open: Vec<OsString>,
    files: usize,
    bytes: u64,
}

impl Expansion {
    /// The words with their response files replaced.
    pub fn of(words: &[OsString]) -> Vec<OsString> {
        let mut expansion = Expansion::default();
        for word in words {
            expansion.add(word.clone());
        }
        expansion.words
    }

    fn add(&mut self, word: OsString) {
        let Some(words) = self.read(&word) else { return self.words.push(word) };
        self.open.push(word);
        for word in words {
            self.add(OsString::from_vec(word));
        }
        self.open.pop();
    }

    /// The words in the file, if `word` names a response file that may be read.
    fn read(&mut self, word: &OsString) -> Option<Vec<Vec<u8>>> {
        let path = OsStr::from_bytes(word.as_bytes().strip_prefix(b"@")?);
        if self.files == MAX_FILES || self.open.len() == MAX_DEPTH || self.open.contains(word) {
            return None;
        }
        self.files += 1;
        // A pipe can be read only once, and a device may never end.
        let file =
            fs::metadata(path).ok().filter(|file| file.is_file() && self.bytes + file.len() <= MAX_BYTES)?;
        self.bytes += file.len();
        let mut text = fs::read(path).ok()?;
        text.retain(|byte| *byte != b'\r');
        shlex::bytes::split(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_name_themselves_or_multiply_come_to_an_end() {
        let folder = tempfile::tempdir().unwrap();
        let word = |name: usize| format!("@{}/{name}", folder.path().display());
        let write = |name: usize, text: String| fs::write(&word(name)[1..], text).unwrap();
        write(0, format!("-c '{0}' '{0}'", word(0)));
        assert_eq!(Expansion::of(&[word(0).into()]), ["-c", &word(0), &word(0)]);
        for name in 0..15 {
            write(name, format!("'{}' ", word(name + 1)).repeat(10));
        }
        assert!(Expansion::of(&[word(0).into()]).len() <= 10 * MAX_FILES);
    }

    #[test]
    fn a_device_is_left_unread() {
        assert_eq!(Expansion::of(&["@/dev/zero".into()]), ["@/dev/zero"]);
    }
}
