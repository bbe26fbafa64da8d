//! Changes the floating-point values of a recorded state. Real data are often all zeros or all ones, and on those a wrong
//! index or operator gives the right result. They may also be too many for a test. Integers stay, since they hold the
//! structure.

use std::collections::HashMap;
use std::hash::Hash;

use xxhash_rust::xxh3::Xxh3;

use super::value::{Key, Value, rounded_word};

/// A value changes by up to this part of itself, and a zero becomes at most this.
const SPREAD: f64 = 1.0 / 32.0;
/// A changed value keeps so many digits, which makes its file shorter than the real one.
const DIGITS: usize = 5;
/// Values are made up only where one field or array has so many. Fewer are likely to be parameters.
const FEWEST_MADE_UP: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variation {
    /// Only the values in arrays change, and in another way on each rank.
    Arrays,
    /// Single values change too. All ranks get the same changes, so that they still agree on a shared parameter.
    AllValues,
    /// The values of large arrays give way to their range, from which the test makes up others. Rows that differed only
    /// in those values are then equal, and are written once.
    MadeUpArrays,
}

impl Variation {
    pub const ALL: [Variation; 3] = [Variation::Arrays, Variation::AllValues, Variation::MadeUpArrays];

    /// The changed value of the entry `name` on `rank`.
    pub fn of(self, value: &Value, name: &str, rank: u32) -> Value {
        let mut varied = value.clone();
        match self {
            Variation::Arrays => vary(&mut varied, hash_of((name, rank)), false),
            Variation::AllValues => vary(&mut varied, hash_of(name), true),
            Variation::MadeUpArrays => replace_by_ranges(&mut varied),
        }
        varied
    }
}

/// The floating-point number that `value` is. A subnormal one is left out, since it mostly holds packed integers.
fn real_of(value: &Value) -> Option<f64> {
    value.word.parse().ok().filter(|number: &f64| value.is_real && (number.is_normal() || *number == 0.0))
}

/// Calls `visit` with each floating-point number in `value`, its word, and a hash of the fields that lead to it.
fn for_each_real(value: &mut Value, fields: u64, visit: &mut impl FnMut(f64, &mut String, u64)) {
    if let Some(number) = real_of(value) {
        visit(number, &mut value.word, fields);
    }
    for (key, item) in &mut value.items {
        let inner = if let Key::Field(name) = key { hash_of((fields, name)) } else { fields };
        for_each_real(item, inner, visit);
    }
}

fn replace_by_ranges(value: &mut Value) {
    // The count, the least and the greatest of the values behind each chain of fields.
    let mut ranges = HashMap::<u64, (usize, f64, f64)>::new();
    for_each_real(value, 0, &mut |number, _, fields| {
        let (count, least, greatest) = ranges.entry(fields).or_insert((0, number, number));
        (*count, *least, *greatest) = (*count + 1, least.min(number), greatest.max(number));
    });
    let large = ranges.into_iter().filter(|(_, (count, ..))| *count >= FEWEST_MADE_UP);
    let words: HashMap<u64, String> = HashMap::from_iter(large.map(|(fields, (_, least, greatest))| {
        let other_end = if least == greatest { changed(least, SPREAD) } else { greatest };
        (fields, format!("~{}:{}", rounded_word(least, DIGITS), rounded_word(other_end, DIGITS)))
    }));
    for_each_real(value, 0, &mut |_, word, fields| {
        if let Some(range) = words.get(&fields) {
            word.clone_from(range);
        }
    });
}

/// Zeros become positive and other values shrink, so that a value keeps its sign and stays in its type's range.
fn changed(number: f64, change: f64) -> f64 {
    if number == 0.0 { change } else { number * (1.0 - change) }
}

fn hash_of(key: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    key.hash(&mut hasher);
    hasher.digest()
}

/// `place` is a hash of where the value lies, and decides how much it changes. `changes` says whether it does, if it
/// is a number.
fn vary(value: &mut Value, place: u64, changes: bool) {
    if let Some(number) = real_of(value).filter(|_| changes) {
        let change = SPREAD * (0.1 + 0.9 * (place % 1000) as f64 / 1000.0);
        value.word = rounded_word(changed(number, change), DIGITS);
    }
    let is_array = value.items.len() > 1 && matches!(value.items[0].0, Key::Index(_));
    for (key, item) in &mut value.items {
        vary(item, hash_of((place, &*key)), changes || is_array);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(value: &Value) -> Vec<f64> {
        let inside = value.items.iter().flat_map(|(_, item)| numbers(item));
        value.word.parse().into_iter().chain(inside).collect()
    }

    /// A record with a count, a time step, and an array of two ones and a zero.
    fn record() -> Value {
        let cells = (0..).map(Key::Index).zip(["1", "1", "0"].map(Value::real)).collect();
        let fields =
            [("count", Value::word("3")), ("step", Value::real("0.5")), ("cells", Value::list("[", cells))];
        Value::list("{", fields.map(|(name, value)| (Key::Field(name.into()), value)).into())
    }

    #[test]
    fn the_equal_values_of_an_array_come_apart_and_differ_between_ranks() {
        let [first, second] = [0, 1].map(|rank| numbers(&Variation::Arrays.of(&record(), "grid", rank)));
        assert_eq!(first[..2], [3.0, 0.5]);
        assert!(first[2] != first[3] && first[2..4].iter().all(|one| (0.96..1.0).contains(one)));
        assert!(first[4] > 0.0 && first[4] < 0.04);
        assert_ne!(first, second);
    }

    #[test]
    fn the_rows_of_a_large_array_become_one_range() {
        let row = |first: i64| {
            (0..4).map(|index| (Key::Index(index), Value::real((first + index).to_string()))).collect()
        };
        let rows = (0..100).map(|index| (Key::Index(index), Value::list("[", row(4 * index)))).collect();
        let mut grid = record();
        grid.items.push((Key::Field("rows".into()), Value::list("[", rows)));
        assert_eq!(
            Variation::MadeUpArrays.of(&grid, "grid", 0).entry("global grid"),
            "global grid { count 3 step 0.5 cells [ 2x 1 0 ] rows [ 100x [ 4x ~0:399 ] ] }\n"
        );
    }

    #[test]
    fn a_single_value_changes_alike_on_all_ranks_and_an_integer_never() {
        let [first, second] = [0, 1].map(|rank| numbers(&Variation::AllValues.of(&record(), "grid", rank)));
        assert!(first[0] == 3.0 && first[1] < 0.5);
        assert_eq!(first, second);
    }
}
