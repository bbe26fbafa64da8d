//! Splits a source file into the lines that the page shows, numbered as a compiler numbers them.

use vali_model::decode_text;

/// A line ends at `\n`, `\r\n` or a lone `\r`.
pub fn lines(contents: &[u8]) -> Vec<String> {
    let repaired = latin1_to_utf8(contents);
    let text = decode_text(repaired.as_bytes()).replace("\r\n", "\n");
    text.split_terminator(['\n', '\r']).map(String::from).collect()
}

/// Reads each byte that is not UTF-8 as Latin-1, so that the comments in older sources stay legible.
fn latin1_to_utf8(contents: &[u8]) -> String {
    let mut text = String::new();
    for chunk in contents.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(char::from));
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_line_end_and_any_byte_is_read() {
        assert_eq!(super::lines(b"\xef\xbb\xbfa\r\n\r\ncaf\xe9\rcaf\xc3\xa9\n"), ["a", "", "café", "café"]);
    }
}
