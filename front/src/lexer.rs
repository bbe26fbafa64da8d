//! Splits preprocessed C or C++ into tokens. A word or a literal is one token, and so is each other character:
//! `a->b` is `a`, `-`, `>` and `b`. That is enough to find what libclang doesn't show.

use std::ops::Range;

/// A range of byte offsets, or where a function says so, of token indices.
pub type Span = Range<usize>;

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// Appends the tokens of the line that starts at `at`, and returns where it ends. A raw string may
/// carry the line on over several.
pub fn line(text: &[u8], mut at: usize, tokens: &mut Vec<Span>) -> usize {
    while let Some(&byte) = text.get(at).filter(|byte| **byte != b'\n') {
        let start = at;
        at = match byte {
            b'"' | b'\'' => quoted(text, at),
            b'0'..=b'9' => number(text, at),
            _ if is_word_byte(byte) => {
                let end = at + text[at..].iter().take_while(|byte| is_word_byte(**byte)).count();
                let is_raw = matches!(&text[at..end], b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
                if is_raw { raw_string(text, end).unwrap_or(end) } else { end }
            }
            _ => at + 1,
        };
        if !byte.is_ascii_whitespace() {
            tokens.push(start..at);
        }
    }
    at
}

/// The end of the string or character literal that starts at `start`.
fn quoted(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(&byte) = text.get(at).filter(|byte| **byte != b'\n') {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == text[start] {
            break;
        }
    }
    at.min(text.len())
}

/// The end of the number that starts at `at`. A quote between digits is a separator, as in `1'000`.
fn number(text: &[u8], mut at: usize) -> usize {
    let alphanumeric = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    while alphanumeric(at)
        || text.get(at) == Some(&b'.')
        || (text.get(at) == Some(&b'\'') && alphanumeric(at + 1))
    {
        at += 1;
    }
    at
}

/// The end of the raw string whose opening quote is at `quote`, if there is one.
fn raw_string(text: &[u8], quote: usize) -> Option<usize> {
    let rest = text[quote..].strip_prefix(b"\"")?;
    let delimiter = &rest[..rest.iter().take(17).position(|byte| *byte == b'(')?];
    let end = [b")", delimiter, b"\""].concat();
    Some(quote + 1 + rest.windows(end.len()).position(|window| window == end)? + end.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<&str> {
        let mut tokens = Vec::new();
        line(text.as_bytes(), 0, &mut tokens);
        tokens.into_iter().map(|span| &text[span]).collect()
    }

    #[test]
    fn keywords_inside_literals_are_not_tokens() {
        assert_eq!(
            words(r#"f("if \" for", '"', 1'000);"#),
            ["f", "(", r#""if \" for""#, ",", "'\"'", ",", "1'000", ")", ";"]
        );
    }

    #[test]
    fn a_raw_string_spans_lines() {
        assert_eq!(words("s = R\"x(\n#define )\" )x\";\nnext"), ["s", "=", "R\"x(\n#define )\" )x\"", ";"]);
    }
}
