//! How far a decimal may be from the expected one, and how that is learnt from the spread between runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tokens::{Number, numbers};

/// A learnt tolerance is at least this many times the largest difference that was seen.
const SAFETY_MARGIN: f64 = 100.0;
/// The largest relative difference that counts as rounding. It leaves room for single precision.
const MAX_RELATIVE_ROUNDING: f64 = 1e-5;
/// The largest difference that counts as rounding noise around zero, among numbers of about 1.
pub const MAX_NOISE: f64 = 1e-10;
/// Rounding may tip the last printed digit, which matters little in a number with this many digits.
const DIGITS_THAT_MAY_TIP: usize = 5;

/// Two decimals are equal if they are within either limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tolerance {
    /// The difference that is allowed, as a share of the larger number.
    #[schemars(range(min = 0))]
    pub relative: f64,
    /// The difference that is allowed whatever the numbers' size.
    #[schemars(range(min = 0))]
    pub absolute: f64,
}

impl Default for Tolerance {
    /// Room for the rounding of another optimisation level, in double precision.
    fn default() -> Tolerance {
        Tolerance { relative: 1e-9, absolute: 1e-12 }
    }
}

/// The least power of ten that is not below `value`.
fn rounded_up(value: f64) -> f64 {
    // Unlike `powf`, parsing gives the very number that prints as `1e-7`.
    format!("1e{}", (value.log10() - 1e-6).ceil()).parse().unwrap_or(value)
}

/// The size of the larger decimals in `texts`, and at most 1. What is noise around zero depends on it, since
/// all the results of a program that counts in joules per atom are tiny.
pub fn scale<'a>(texts: impl Iterator<Item = &'a str>) -> f64 {
    /// So many decimals of each text are enough to tell.
    const SAMPLE: usize = 2_000;
    let is_measure = |number: &Number| number.is_decimal && number.value != 0.0;
    let decimals = texts.flat_map(|text| numbers(text).filter(is_measure).take(SAMPLE));
    let mut sizes = Vec::from_iter(decimals.map(|number| number.value.abs()));
    sizes.sort_by(f64::total_cmp);
    // One or two tiny numbers alone, such as the error of an exact method, are more likely to be noise.
    let upper_quartile = sizes.get(sizes.len() * 3 / 4).filter(|_| sizes.len() > 2);
    upper_quartile.map_or(1.0, |size| rounded_up(*size).min(1.0))
}

impl Tolerance {
    /// Room for the rounding of single precision. Every case of format 1 has this tolerance.
    pub const LOOSE: Tolerance = Tolerance { relative: 1e-6, absolute: 1e-12 };

    /// This tolerance, for results of the given [`scale`].
    pub fn at_scale(self, scale: f64) -> Tolerance {
        Tolerance { absolute: rounded_up(self.absolute * scale), ..self }
    }

    pub fn max(self, other: Tolerance) -> Tolerance {
        Tolerance { relative: self.relative.max(other.relative), absolute: self.absolute.max(other.absolute) }
    }

    /// Whether two tokens are equal, or are decimals that are close enough.
    pub fn accepts_token(&self, expected: &str, found: &str) -> bool {
        expected == found
            || Number::parse(expected).zip(Number::parse(found)).is_some_and(|(expected, found)| {
                (expected.is_decimal || found.is_decimal) && self.accepts(expected, found)
            })
    }

    pub fn accepts(&self, expected: Number, found: Number) -> bool {
        let last_digit = if expected.digits >= DIGITS_THAT_MAY_TIP { 1.5 * expected.unit } else { 0.0 };
        let relative = self.relative * expected.value.abs().max(found.value.abs());
        (expected.value - found.value).abs() <= relative.max(self.absolute).max(last_digit)
    }

    /// The tolerance that covers the difference between two numbers with a safe margin. It is `None` if they
    /// differ by more than rounding.
    pub fn for_rounding(one: Number, other: Number, scale: f64) -> Option<Tolerance> {
        if !one.is_decimal && !other.is_decimal {
            return None;
        }
        let size = one.value.abs().max(other.value.abs());
        let difference = (one.value - other.value).abs();
        let unit = one.unit.min(other.unit);
        // Most of a difference of one in the last digit comes from printing, and not from the computation.
        let spread = (difference - 0.9 * unit).max(0.0);
        let margin = SAFETY_MARGIN * spread;
        let has_tipped = one.digits >= DIGITS_THAT_MAY_TIP && difference <= 1.5 * unit;
        if spread == 0.0 {
            Some(Tolerance { relative: 0.0, absolute: 0.0 })
        } else if spread > MAX_NOISE * size && difference <= MAX_NOISE * scale {
            Some(Tolerance { relative: 0.0, absolute: rounded_up(margin) })
        } else if has_tipped || difference <= MAX_RELATIVE_ROUNDING * size {
            Some(Tolerance { relative: rounded_up(margin / size), absolute: 0.0 })
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learnt(one: &str, other: &str) -> Option<(f64, f64)> {
        let tolerance = Tolerance::for_rounding(Number::parse(one)?, Number::parse(other)?, 1.0)?;
        Some((tolerance.relative, tolerance.absolute))
    }

    #[test]
    fn rounding_gives_a_tolerance_and_a_measurement_gives_none() {
        assert_eq!(learnt("2.00000000", "2.00000050"), Some((1e-4, 0.0)));
        assert_eq!(learnt("3.1e-13", "-2.2e-13"), Some((0.0, 1e-10)));
        assert_eq!(learnt("0.001", "0.002"), None);
        assert_eq!(learnt("10.52", "10.53"), None);
        assert_eq!(learnt("10000000", "10000001"), None);
    }

    #[test]
    fn tiny_results_are_not_taken_for_zero() {
        let joules = Tolerance::default().at_scale(scale(["1.6e-19 3.2e-19 4.8e-19"].into_iter()));
        assert!(!joules.accepts_token("1.6e-19", "1.7e-19"));
        let ordinary = Tolerance::default().at_scale(scale(["2.5 7.5 1.6e-19"].into_iter()));
        assert!(ordinary.accepts_token("1.6e-19", "0.0"));
        assert!(!ordinary.accepts_token("2.5", "inf"));
    }
}
