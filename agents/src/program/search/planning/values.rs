//! Makes up values for a setting, within the bounds past which its runs have been too long.

use std::collections::HashMap;

use fastrand::Rng;

use crate::program::search::inputs::{Field, Key, Number};
use crate::program::search::vocabulary::Term;

/// One of `items`, each as likely as its weight says.
pub fn pick_weighted<T>(random: &mut Rng, items: impl IntoIterator<Item = (T, f64)>) -> Option<T> {
    let mut total = 0.0;
    let mut picked = None;
    for (item, weight) in items.into_iter().filter(|(_, weight)| *weight > 0.0) {
        total += weight;
        if random.f64() * total < weight {
            picked = Some(item);
        }
    }
    picked
}

/// For each value, the numbers at which a run was too long. Smaller time steps and tolerances cost time, and so
/// do larger sizes and counts.
#[derive(Default)]
pub struct CostBounds(HashMap<Field, (f64, f64)>);

impl CostBounds {
    /// Notes that a run became too long when this value went from `old` to `new`.
    pub fn blame(&mut self, field: Field, old: f64, new: f64) {
        let (floor, ceiling) = self.0.entry(field).or_insert((f64::NEG_INFINITY, f64::INFINITY));
        // The bound goes halfway, since the values just before it would be slow too.
        let halfway = if old > 0.0 && new > 0.0 { (old * new).sqrt() } else { new };
        if new > old {
            *ceiling = ceiling.min(halfway);
        } else {
            *floor = floor.max(halfway);
        }
    }

    /// Drops the bounds that a value lies beyond, since a run with it was short after all.
    pub fn acquit(&mut self, key: &Key, position: usize, value: &str) {
        if !self.allow(key, position, value) {
            self.0.remove(&(key.clone(), position));
        }
    }

    pub fn allow(&self, key: &Key, position: usize, value: &str) -> bool {
        let Some((floor, ceiling)) = self.0.get(&(key.clone(), position)) else { return true };
        Number::all_in(value).iter().all(|(_, number)| *floor < number.value() && number.value() < *ceiling)
    }
}

/// `number`, or a number next to it, as a value in the place of `old`.
pub fn near(random: &mut Rng, number: Number, old: Option<Number>) -> Number {
    let step = [0, 0, 0, 1, 1, -1][random.usize(..6)];
    match (number, old) {
        (Number::Integer(value), Some(Number::Decimal(_))) => {
            Number::Decimal(value as f64 + step as f64 / 2.0)
        }
        (Number::Integer(value), _) => Number::Integer(value.saturating_add(step)),
        (Number::Decimal(value), Some(Number::Integer(_))) if value.abs() >= 1.0 => {
            Number::Integer((value as i64).saturating_add(step))
        }
        (Number::Decimal(value), _) => number.with_value(value + value.abs().max(0.01) * step as f64 / 10.0),
    }
}

/// Another number in the place of `old`. `others` are numbers of the input and of the code that may matter.
fn changed_number(random: &mut Rng, old: Number, others: &[Number]) -> Number {
    if let Some(other) = random.choice(others).filter(|_| random.u8(..6) == 0) {
        let multiple = other.with_value(other.value() * f64::from(random.u8(2..4)));
        return if random.u8(..3) == 0 {
            old.with_value(multiple.value())
        } else {
            near(random, *other, Some(old))
        };
    }
    let value = old.value();
    let new = match (old, random.u8(..24)) {
        (_, 0..=2) => value * 2.0,
        (_, 3..=4) => value / 2.0,
        (_, 5) => value * 3.0,
        (_, 6) => value.abs().max(1.0) * 10.0,
        (_, 7..=8) => 0.0,
        (_, 9..=10) => 1.0,
        (Number::Integer(_), 11..=13) => value + 1.0,
        (Number::Integer(_), 14..=15) => value - 1.0,
        (Number::Integer(_), 16) => -1.0,
        (Number::Integer(_), 17..=19) => f64::from(random.u8(2..5)),
        (Number::Integer(_), 20) => f64::from(1u32 << random.u8(3..13)),
        (Number::Integer(_), _) => f64::from(random.u8(1..17)),
        (Number::Decimal(_), 11) => -value,
        (Number::Decimal(_), 12..=13) => value / 10.0,
        (Number::Decimal(_), 14..=15) => value * 10.0,
        (Number::Decimal(_), 16..=19) => f64::from(random.u8(1..20)) / 20.0,
        (Number::Decimal(_), _) => value * f64::from(random.u8(5..25)) / 10.0,
    };
    old.with_value(new)
}

/// Another value in the place of `old`, which is at `position` among the values of `term`.
pub fn changed_value(
    random: &mut Rng,
    term: &Term,
    position: usize,
    old: &str,
    others: &[Number],
) -> Option<String> {
    let words = term.words.iter().filter(|(at, _)| *at == position).map(|(_, word)| word);
    let examples = term.examples.iter().filter_map(|example| example.get(position));
    let known: Vec<&String> = words.chain(examples).filter(|word| *word != old).collect();
    let numbers = Number::all_in(old);
    let is_word = |word: &&String| Number::all_in(word).is_empty();
    let odds_of_known = if known.iter().any(is_word) { 6 } else { 1 };
    if !known.is_empty() && (numbers.is_empty() || random.u8(..10) < odds_of_known) {
        return random.choice(known).cloned();
    }
    if let Some((_, other)) =
        [("true", "false"), ("yes", "no"), ("on", "off"), (".true.", ".false."), ("y", "n")]
            .iter()
            .flat_map(|(yes, no)| [(yes, no), (no, yes)])
            .find(|(word, _)| word.eq_ignore_ascii_case(old))
    {
        return Some(if old.contains(char::is_lowercase) { other.to_string() } else { other.to_uppercase() });
    }
    let (span, number) = random.choice(numbers)?;
    let number = if term.decimals.contains(&position) { Number::Decimal(number.value()) } else { number };
    let others = if term.numbers.is_empty() || random.bool() { others } else { &term.numbers };
    Some(format!("{}{}{}", &old[..span.start], changed_number(random, number, others), &old[span.end..]))
}

/// Plain values for a term that no example shows: its first word or the number `number` in each position.
pub fn plain_values(term: &Term, count: usize, number: u8) -> Vec<String> {
    let value = |position: usize| match term.words.iter().find(|(at, _)| *at == position) {
        Some((_, word)) => word.clone(),
        None if term.decimals.contains(&position) => Number::Decimal(f64::from(number) / 4.0).to_string(),
        None => number.to_string(),
    };
    (0..count).map(value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::search::inputs::Source;

    #[test]
    fn a_number_that_made_a_run_too_long_is_kept_small() {
        let key = Key::new(&Source::Arguments, "-n");
        let mut bounds = CostBounds::default();
        bounds.blame((key.clone(), 0), 10.0, 1000.0);
        assert_eq!(
            ["0", "99", "100", "2000"].map(|value| bounds.allow(&key, 0, value)),
            [true, true, false, false]
        );
        assert!(bounds.allow(&key, 1, "2000"));
        bounds.acquit(&key, 0, "500");
        assert!(bounds.allow(&key, 0, "2000"));
    }

    #[test]
    fn a_decimal_beyond_all_integers_gives_the_nearest_one() {
        let mut random = Rng::with_seed(0);
        for (decimal, limit) in [(1e99, i64::MAX), (-1e99, i64::MIN)] {
            for _ in 0..20 {
                let number = near(&mut random, Number::Decimal(decimal), Some(Number::Integer(1)));
                assert!(matches!(number, Number::Integer(value) if value.abs_diff(limit) <= 1));
            }
        }
    }

    #[test]
    fn a_compared_number_keeps_all_64_bits() {
        let wanted = Number::Integer(0x1234_5678_9abc_def1);
        let mut random = Rng::with_seed(0);
        assert!((0..20).any(|_| near(&mut random, wanted, Some(Number::Integer(1))) == wanted));
    }
}
