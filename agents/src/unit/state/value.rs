//! A value in a file of state, and its text. `docs/state.md` has the grammar.

use std::fmt::Write;

/// A line is broken before it gets longer than this.
const WIDTH: usize = 118;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    /// The number by which pointers refer to it.
    pub label: Option<usize>,
    /// Its text, or for a record or a list the word that opens it, such as `{` or `malloc:8:0[`.
    pub word: String,
    pub items: Vec<(Key, Value)>,
    /// It is a floating-point number.
    pub is_real: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Key {
    Field(String),
    /// The index of an element, or in a list of bytes the offset of a run or of a pointer.
    Index(i64),
}

/// A word for any bytes: text after a quote with escapes such as `%20`, or else hexadecimal digits after a `#`.
pub fn bytes_word(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"%[]{}".contains(byte);
    let is_text = 2 * bytes.iter().filter(|byte| is_plain(byte)).count() >= bytes.len();
    let mut word = String::from(if is_text { '"' } else { '#' });
    for byte in bytes {
        let _ = match (is_text, is_plain(byte)) {
            (true, true) => write!(word, "{}", char::from(*byte)),
            (true, false) => write!(word, "%{byte:02x}"),
            (false, _) => write!(word, "{byte:02x}"),
        };
    }
    word
}

/// The shortest text that gives this number again.
pub fn real_word(number: impl std::fmt::Display + std::fmt::LowerExp) -> String {
    let (plain, scientific) = (format!("{number}"), format!("{number:e}"));
    if plain.len() <= scientific.len() + 2 { plain } else { scientific }
}

/// The shortest text for `number` after it has been rounded to so many significant digits.
pub fn rounded_word(number: f64, digits: usize) -> String {
    real_word(format!("{number:.*e}", digits - 1).parse().unwrap_or(number))
}

impl Value {
    pub fn word(word: impl Into<String>) -> Value {
        Value { word: word.into(), ..Value::default() }
    }

    pub fn real(word: impl Into<String>) -> Value {
        Value { is_real: true, ..Value::word(word) }
    }

    pub fn list(word: impl Into<String>, items: Vec<(Key, Value)>) -> Value {
        Value { items, ..Value::word(word) }
    }

    fn add_words(&self, words: &mut Vec<String>) {
        words.extend(self.label.map(|label| format!("@{label}")));
        words.push(self.word.clone());
        let mut next_index = 0;
        let mut items = &self.items[..];
        while let [(key, value), rest @ ..] = items {
            let mut repeats = 0;
            match key {
                Key::Field(name) => words.push(name.clone()),
                Key::Index(index) => {
                    let is_repeat = |(other, next): &(&(Key, Value), i64)| {
                        other.0 == Key::Index(*next) && other.1 == *value
                    };
                    repeats = rest.iter().zip(index + 1..).take_while(is_repeat).count();
                    words.extend((*index != next_index).then(|| format!("{index}:")));
                    words.extend((repeats > 0).then(|| format!("{}x", repeats + 1)));
                    next_index = index + 1 + repeats as i64;
                }
            }
            value.add_words(words);
            items = &rest[repeats..];
        }
        if self.word == "{" {
            words.push("}".into());
        } else if self.word.ends_with('[') {
            words.push("]".into());
        }
    }

    /// The lines of an entry that starts with `head` and has this value.
    pub fn entry(&self, head: &str) -> String {
        let mut words = Vec::new();
        self.add_words(&mut words);
        let mut text = String::from(head);
        let mut width = head.len();
        for word in words {
            if width + word.len() >= WIDTH && width > head.len() {
                text += "\n ";
                width = 1;
            }
            width += 1 + word.len();
            text += " ";
            text += &word;
        }
        text + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_neighbours_are_counted_and_gaps_have_an_index() {
        let elements = [(0, "1"), (1, "1"), (2, "5"), (7, "5")]
            .map(|(index, word)| (Key::Index(index), Value::word(word)));
        let row = Value { label: Some(2), ..Value::list("malloc:9:0[", elements.into()) };
        let record = Value::list("{", vec![(Key::Field("row".into()), row)]);
        assert_eq!(record.entry("global grid"), "global grid { row @2 malloc:9:0[ 2x 1 5 7: 5 ] }\n");
    }

    #[test]
    fn bytes_and_numbers_become_single_words() {
        assert_eq!([bytes_word(b"a deck[\n"), bytes_word(&[0, 255, b'a'])], ["\"a%20deck%5b%0a", "#00ff61"]);
        assert_eq!(
            [real_word(0.25), real_word(1e99), real_word(0.1f32), real_word(100.0)],
            ["0.25", "1e99", "0.1", "100"]
        );
    }
}
