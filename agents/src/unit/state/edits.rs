//! Changes to a text, which are given by their places in the unchanged text.

use std::ops::Range;

pub struct Edit {
    /// The bytes that `text` replaces.
    pub bytes: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn insertion(offset: usize, text: String) -> Edit {
        Edit { bytes: offset..offset, text }
    }
}

/// `original` with `edits`. Where two of them overlap, the later one replaces only what is left.
pub fn apply(original: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by_key(|edit| (edit.bytes.start, edit.bytes.end));
    let mut text = Vec::new();
    let mut copied = 0;
    for edit in edits {
        text.extend(&original[copied..edit.bytes.start.max(copied)]);
        text.extend(edit.text.bytes());
        copied = copied.max(edit.bytes.end);
    }
    text.extend(&original[copied..]);
    text
}
