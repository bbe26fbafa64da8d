//! Small helpers for the C++ text that the generator writes and reads: words, identifiers and string literals.

/// The words that C++ has taken and C code may use.
const KEYWORDS: [&str; 37] = [
    "and",
    "bitand",
    "bitor",
    "catch",
    "class",
    "compl",
    "concept",
    "const_cast",
    "consteval",
    "constexpr",
    "decltype",
    "delete",
    "dynamic_cast",
    "explicit",
    "export",
    "friend",
    "mutable",
    "namespace",
    "new",
    "noexcept",
    "not",
    "operator",
    "or",
    "private",
    "protected",
    "public",
    "requires",
    "static_cast",
    "template",
    "this",
    "throw",
    "try",
    "typeid",
    "typename",
    "using",
    "virtual",
    "xor",
];

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

pub fn mentions(text: &str, name: &str) -> bool {
    words(text).any(|word| word == name)
}

pub fn is_keyword(name: &str) -> bool {
    KEYWORDS.contains(&name) || ["int", "double", "float", "char", "default", "auto"].contains(&name)
}

/// A name of C's, as C++ can spell it.
pub fn identifier(name: &str) -> String {
    if KEYWORDS.contains(&name) { format!("{name}_") } else { name.into() }
}

pub fn as_cxx(text: &str) -> String {
    let word = |word: &str| match word {
        "restrict" => "__restrict".into(),
        "_Bool" => "bool".into(),
        "_Atomic" | "register" => String::new(),
        _ => identifier(word),
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let piece = |piece: &str| {
        let own = piece.trim_end_matches(|c| !is_word(c));
        word(own) + &piece[own.len()..]
    };
    text.split_inclusive(|c| !is_word(c)).map(piece).collect()
}

/// A string literal. Octal escapes end by themselves, unlike hexadecimal ones.
pub fn quoted(text: &[u8]) -> String {
    let spelled = |(at, byte): (usize, &u8)| match byte {
        b'"' | b'\\' => format!("\\{}", *byte as char),
        b'?' if at > 0 && text[at - 1] == b'?' => "\\?".into(),
        b'\n' => "\\n".into(),
        b'\t' => "\\t".into(),
        b' '..=b'~' => (*byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(text.iter().enumerate().map(spelled)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn c_is_respelled_only_where_cxx_differs() {
        assert_eq!(
            as_cxx("struct s { _Bool new; int *restrict newer, class; }"),
            "struct s { bool new_; int *__restrict newer, class_; }"
        );
    }

    #[test]
    fn any_bytes_stay_one_string() {
        assert_eq!(quoted(b"a\"); ??/\n\xe91"), r#""a\"); ?\?/\n\3511""#);
    }
}
