//! What one run printed and wrote, in the form in which runs are compared.

use std::collections::BTreeMap;

use vali_exec::WrittenFile;

use super::machine_text::mask_words;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    /// Each rank's standard output.
    pub outputs: Vec<String>,
    /// The files that the run wrote, by their paths from the working folder.
    pub files: BTreeMap<String, Contents>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Text(String),
    Binary(Vec<u8>),
    /// Only the length is known, since the file is too long to keep.
    Unread(u64),
}

/// Output as text, with the given `paths` masked. Bytes that are not UTF-8 are spelled as in `\xe9`.
pub fn text(bytes: &[u8], paths: &[String]) -> String {
    let escaped =
        |chunk: std::str::Utf8Chunk| chunk.valid().to_owned() + &chunk.invalid().escape_ascii().to_string();
    mask_words(bytes.utf8_chunks().map(escaped).collect(), paths)
}

impl Contents {
    /// The contents of a file, unless it has more than `max_length` bytes. `paths` are masked in a text.
    pub fn of(file: &WrittenFile, paths: &[String], max_length: u64) -> Contents {
        let is_binary = |byte: &u8| byte.is_ascii_control() && !b"\t\n\x0c\r\x1b".contains(byte);
        match file.contents.as_ref().filter(|_| file.length <= max_length) {
            None => Contents::Unread(file.length),
            Some(bytes) if bytes.iter().any(is_binary) => Contents::Binary(bytes.clone()),
            Some(bytes) => Contents::Text(text(bytes, paths)),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Contents::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl Results {
    /// Each rank's output, and then each text file.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(String::as_str).chain(self.files.values().filter_map(Contents::as_text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_masked_and_other_bytes_are_spelled_out() {
        assert_eq!(text(b"in /a/b/c, not /a/bc \xe9", &["/a/b".into()]), "in [..]/c, not /a/bc \\xe9");
    }
}
