//! A *result* is the list of numbers that a call has written at one path, such as `blocks[].cells[][]`.

use super::value::rounded_word;

/// A longer list is asserted by its checksum.
const MAX_LISTED: usize = 16;
/// The harness allows these parts of the largest value as errors, for `double` and for `float`.
const TOLERANCES: [f64; 2] = [1e-9, 1e-4];
/// The harness takes the largest value to be at least this.
const LEAST_SCALE: f64 = 1e-3;
/// A result is steady only if it uses less than this part of its tolerance, since other compilers round differently.
const MARGIN: f64 = 0.1;

/// An `f64` holds every integer below this.
const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// One result on one rank.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Numbers {
    values: Vec<f64>,
    /// The literals for the first of them.
    literals: Vec<String>,
    tolerance: f64,
}

impl Numbers {
    pub fn add_whole(&mut self, number: i128) {
        let literal = match i64::try_from(number) {
            Ok(number) if number > i64::MIN => number.to_string(),
            _ => format!("{number}.0L"),
        };
        self.add(number as f64, literal);
    }

    pub fn add_real(&mut self, number: f64, is_float: bool) {
        self.tolerance = self.tolerance.max(TOLERANCES[usize::from(is_float)]);
        self.add(number, rounded_word(number, if is_float { 7 } else { 12 }));
    }

    fn add(&mut self, number: f64, literal: String) {
        self.values.push(number);
        if self.literals.len() < MAX_LISTED {
            self.literals.push(literal);
        }
    }

    /// A result of the same type with other values, unless a test could not assert them exactly.
    pub fn with_values(&self, values: &[f64]) -> Option<Numbers> {
        let mut numbers = Numbers::default();
        for &value in values {
            match self.tolerance > 0.0 {
                true if value.is_finite() => numbers.add_real(value, self.tolerance == TOLERANCES[1]),
                false if value.abs() < LARGEST_EXACT && value.fract() == 0.0 => {
                    numbers.add_whole(value as i128)
                }
                _ => return None,
            }
        }
        Some(numbers)
    }

    pub fn is_long(&self) -> bool {
        self.values.len() > MAX_LISTED
    }

    /// Whether a test that has got `replayed` would pass, with room to spare.
    pub fn agrees_with(&self, replayed: &[f64]) -> bool {
        let scale = self.values.iter().fold(LEAST_SCALE, |largest, value| largest.max(value.abs()));
        let is_near =
            |(real, replayed): (&f64, &f64)| (real - replayed).abs() <= MARGIN * self.tolerance * scale;
        self.values.len() == replayed.len() && self.values.iter().zip(replayed).all(is_near)
    }

    /// The list in braces.
    pub fn literal(&self) -> String {
        format!("{{{}}}", self.literals.join(", "))
    }

    /// The length and the harness's checksum, in braces.
    pub fn checksum_literal(&self) -> String {
        let checksum: f64 =
            self.values.iter().zip((1..=13).cycle()).map(|(value, weight)| value * f64::from(weight)).sum();
        format!(
            "{{{}, {}}}",
            self.values.len(),
            rounded_word(checksum, if self.tolerance > 0.0 { 13 } else { 17 })
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reals_may_differ_by_rounding_but_integers_may_not() {
        let (mut reals, mut wholes) = (Numbers::default(), Numbers::default());
        [1000.0, 1.0 / 3.0].into_iter().for_each(|value| reals.add_real(value, false));
        [7, -2].into_iter().for_each(|value| wholes.add_whole(value));
        assert!(reals.agrees_with(&[1000.0, 0.333_333_34]) && !reals.agrees_with(&[1000.0, 0.3334]));
        assert!(
            wholes.agrees_with(&[7.0, -2.0])
                && !wholes.agrees_with(&[7.0, -2.000_001])
                && !wholes.agrees_with(&[7.0])
        );
        assert_eq!([reals.literal(), wholes.checksum_literal()], ["{1000, 0.333333333333}", "{2, 3}"]);
    }
}
