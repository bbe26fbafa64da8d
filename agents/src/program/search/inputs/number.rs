//! The numbers in an input, which keep their kind when they change.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Decimal(f64),
}

impl Number {
    /// The number that all of `word` spells. Fortran's `1.0d-3` counts, and `inf` does not.
    pub fn parse(word: &str) -> Option<Number> {
        if !word.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        if let Ok(value) = word.parse() {
            return Some(Number::Integer(value));
        }
        let value: f64 = word.replace(['d', 'D'], "e").parse().ok()?;
        (value.is_finite() && word.contains(['.', 'e', 'E', 'd', 'D'])).then_some(Number::Decimal(value))
    }

    /// The numbers in a value, each with its place. That is the whole value, or the numbers of a value such as
    /// `4k`, `8x8x4` or `1,2`. A name with digits, such as `run2`, has none.
    pub fn all_in(value: &str) -> Vec<(Range<usize>, Number)> {
        if let Some(number) = Number::parse(value) {
            return vec![(0..value.len(), number)];
        }
        let is_digit = |c: char| c.is_ascii_digit() || c == '.';
        let has_short_separators = value.split(is_digit).all(|separator| separator.len() <= 3);
        if !value.starts_with(|c: char| c.is_ascii_digit()) || value.contains('/') || !has_short_separators {
            return Vec::new();
        }
        let mut numbers = Vec::new();
        for digits in value.split(|c: char| !is_digit(c)) {
            let start = digits.as_ptr().addr() - value.as_ptr().addr();
            numbers.extend(Number::parse(digits).map(|number| (start..start + digits.len(), number)));
        }
        numbers
    }

    pub fn value(self) -> f64 {
        match self {
            Number::Integer(value) => value as f64,
            Number::Decimal(value) => value,
        }
    }

    /// `value` as a number of the same kind, so that an integer stays one.
    pub fn with_value(self, value: f64) -> Number {
        match self {
            Number::Integer(_) => Number::Integer(value as i64),
            Number::Decimal(_) => Number::Decimal(format!("{value:.5e}").parse().unwrap_or(value)),
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Number::Integer(value) => write!(f, "{value}"),
            Number::Decimal(value) => write!(f, "{value:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(value: &str) -> Vec<String> {
        Number::all_in(value).iter().map(|(_, number)| number.to_string()).collect()
    }

    #[test]
    fn sizes_with_units_and_grids_hold_numbers_but_names_do_not() {
        assert_eq!(numbers("-2"), ["-2"]);
        assert_eq!(numbers("1.0d-3"), ["0.001"]);
        assert_eq!(numbers("9007199254740993"), ["9007199254740993"]);
        assert_eq!(numbers("4k"), ["4"]);
        assert_eq!(numbers("8x16x4"), ["8", "16", "4"]);
        for name in ["run2", "inf", "1/mesh", "2dmesh.txt", "1.2.3"] {
            assert_eq!(numbers(name), [""; 0], "{name}");
        }
    }
}
