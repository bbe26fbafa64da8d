//! Splits a line of output. A *token* is a number, a word, a mask or a punctuation mark, and is the unit of
//! matching. A *field* is a value as a reader sees it, such as `08:36:27` or `6.1.0-amd64`, and is masked whole.

use std::ops::Range;

/// In a pattern, this mask stands for any text within a line.
pub const ANY_TEXT: &str = "[..]";
/// What stands for a number in a line's [`shape`].
const ANY_NUMBER: &str = "#";
/// These characters end a field, and are fields themselves.
const SEPARATORS: &str = ",;:=()[]{}<>|'\"";

/// A number as it was printed.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub value: f64,
    /// Whether it has a point or an exponent.
    pub is_decimal: bool,
    /// How many digits it has after any leading zeros. `0.0250` has three.
    pub digits: usize,
    /// The same without trailing zeros. `0.0250` has two.
    pub significant_digits: usize,
    /// What a 1 in its last digit is worth.
    pub unit: f64,
}

impl Number {
    pub fn parse(token: &str) -> Option<Number> {
        if number_length(token.as_bytes()) != token.len() {
            return None;
        }
        let (mantissa, exponent) = token.split_once(['e', 'E']).unwrap_or((token, "0"));
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let digits = mantissa.trim_start_matches(['-', '+', '0', '.']);
        let count = |text: &str| text.bytes().filter(u8::is_ascii_digit).count();
        Some(Number {
            value: token.parse().ok().filter(|value: &f64| value.is_finite())?,
            is_decimal: token.contains(['.', 'e', 'E']),
            digits: count(digits),
            significant_digits: count(digits.trim_end_matches(['0', '.'])),
            unit: 10f64.powf(exponent.parse::<f64>().ok()? - places as f64),
        })
    }

    /// Whether it is a decimal with so many digits that two measurements would not give it by chance.
    pub fn is_precise(&self) -> bool {
        self.is_decimal && self.significant_digits >= 5
    }
}

/// The length of the number that `text` starts with, or 0.
fn number_length(text: &[u8]) -> usize {
    let digits = |from: usize| {
        from + text[from.min(text.len())..].iter().take_while(|byte| byte.is_ascii_digit()).count()
    };
    let sign = |at: usize| at + usize::from(matches!(text.get(at), Some(b'-' | b'+')));
    let mut end = digits(sign(0));
    if end == sign(0) {
        return 0;
    }
    if text.get(end) == Some(&b'.') && digits(end + 1) > end + 1 {
        end = digits(end + 1);
    }
    if matches!(text.get(end), Some(b'e' | b'E')) && digits(sign(end + 1)) > sign(end + 1) {
        end = digits(sign(end + 1));
    }
    end
}

pub fn tokens(line: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = line.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = if rest.starts_with(ANY_TEXT) {
            ANY_TEXT.len()
        } else {
            let word_length = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len());
            number_length(rest.as_bytes()).max(word_length).max(first.len_utf8())
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

/// The numbers among the tokens of `text`.
pub fn numbers(text: &str) -> impl Iterator<Item = Number> {
    text.lines().flat_map(tokens).filter_map(Number::parse)
}

/// A line without its numbers and its spacing. Lines of one shape are likely to come from one statement.
pub fn shape(line: &str) -> String {
    let blank = |token| if number_length(str::as_bytes(token)) == token.len() { ANY_NUMBER } else { token };
    Vec::from_iter(tokens(line).into_iter().map(blank)).join(" ")
}

/// Where the fields of a line are.
pub fn fields(line: &str) -> Vec<Range<usize>> {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut fields = Vec::<Range<usize>>::new();
    let mut is_in_field = false;
    for (offset, character) in line.char_indices() {
        let end = offset + character.len_utf8();
        if fields.last().is_some_and(|field| offset < field.end) {
            continue;
        }
        let is_in_time = character == ':'
            && line[..offset].ends_with(is_digit)
            && line[end..].chars().take_while(|c| is_digit(*c)).count() == 2;
        if character.is_whitespace() {
            is_in_field = false;
        } else if SEPARATORS.contains(character) && !is_in_time {
            let is_mask = line[offset..].starts_with(ANY_TEXT);
            fields.push(offset..if is_mask { offset + ANY_TEXT.len() } else { end });
            is_in_field = false;
        } else if let Some(field) = fields.last_mut().filter(|_| is_in_field) {
            field.end = end;
        } else {
            fields.push(offset..end);
            is_in_field = true;
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_a_whole_value() {
        let line = "at 08:36:27: wall:1.5e-3s, os='6.1.0-amd64' [..]/é";
        let texts = Vec::from_iter(fields(line).into_iter().map(|field| &line[field]));
        assert_eq!(texts.join(" "), "at 08:36:27 : wall : 1.5e-3s , os = ' 6.1.0-amd64 ' [..] /é");
    }

    #[test]
    fn a_number_knows_its_digits() {
        let number = Number::parse("-0.0250e+02").unwrap();
        assert_eq!((number.value, number.digits, number.significant_digits), (-2.5, 3, 2));
        assert!((number.unit - 0.01).abs() < 1e-15);
        assert!(["inf", "1e999", "0x1f", "-", ""].iter().all(|token| Number::parse(token).is_none()));
    }
}
