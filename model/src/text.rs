//! Text that users wrote: decoding it, and quoting it in messages.

use std::borrow::Cow;

/// Decodes UTF-8, or UTF-16 where a byte order mark says so. The mark is dropped, and invalid bytes become
/// U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The start of a line of the program's source or output, short enough to quote in a message.
pub fn excerpt(line: &str) -> String {
    const LONGEST: usize = 120;
    line.char_indices().nth(LONGEST).map_or_else(|| line.into(), |(end, _)| format!("{}…", &line[..end]))
}
