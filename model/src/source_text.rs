//! Splits a C or C++ file into tokens as it is written, with its comments and directives. That is enough to
//! find comments, and to tell whether an edit has moved any code. `vali_front::lexer` reads preprocessed text.

use xxhash_rust::xxh3::Xxh3;

/// Whether the byte can be a part of an identifier.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The length of `text` up to and including the first `end` that starts at or after `from`.
fn length_through(text: &[u8], from: usize, end: &[u8]) -> usize {
    let found = text[from..].windows(end.len()).position(|window| window == end);
    found.map_or(text.len(), |at| from + at + end.len())
}

/// The length of the word, literal, comment, escaped line break or other byte that `text` starts with.
pub fn token_length(text: &[u8]) -> usize {
    match text {
        [b'/', b'*', ..] => length_through(text, 2, b"*/"),
        [b'/', b'/', ..] => text.iter().take_while(|byte| **byte != b'\n').count(),
        [b'\\', b'\n', ..] => 2,
        [b'\\', b'\r', b'\n', ..] => 3,
        [quote @ (b'"' | b'\''), ..] => {
            let mut length = 1;
            while text.get(length).is_some_and(|byte| byte != quote && *byte != b'\n') {
                length += if text[length] == b'\\' { token_length(&text[length..]).max(2) } else { 1 };
            }
            (length + usize::from(text.get(length) == Some(quote))).min(text.len())
        }
        [b'0'..=b'9', ..] => text.iter().take_while(|byte| is_word(**byte) || **byte == b'\'').count(),
        // A word, or a raw string such as `R"x(…)x"`, whose delimiter has at most 16 characters.
        [first, ..] if is_word(*first) => {
            let length = text.iter().take_while(|byte| is_word(**byte)).count();
            let is_raw = matches!(&text[..length], b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
            let rest = text[length..].strip_prefix(b"\"").filter(|_| is_raw).unwrap_or_default();
            match rest.iter().take(17).position(|byte| *byte == b'(') {
                Some(open) => length_through(text, length + 1, &[b")", &rest[..open], b"\""].concat()),
                None => length,
            }
        }
        _ => 1,
    }
}

/// A hash of which code is on which line. Comments and spaces that move no code leave it as it is.
pub fn layout(mut text: &[u8]) -> u64 {
    let mut hasher = Xxh3::new();
    let mut line = 1u64;
    while !text.is_empty() {
        let token;
        (token, text) = text.split_at(token_length(text));
        let is_comment = matches!(token, [b'/', _, ..]);
        if !is_comment && !token[0].is_ascii_whitespace() {
            hasher.update(&line.to_le_bytes());
            hasher.update(token);
        }
        line += token.iter().filter(|byte| **byte == b'\n').count() as u64;
    }
    hasher.digest()
}

#[cfg(test)]
mod tests {
    use super::layout;

    #[test]
    fn only_a_comment_that_moves_code_changes_the_layout() {
        let before = layout(b"a = \"//\";\nb();\n");
        assert_eq!(layout(b"a = \"//\"; // note\n  b(); /* and\nmore */\n"), before);
        assert_ne!(layout(b"a = \"//\";\n// note\nb();\n"), before);
        assert_ne!(layout(b"a = \"//x\";\nb();\n"), before);
    }
}
