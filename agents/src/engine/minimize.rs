//! Makes results small: a suite keeps only the tests that it needs, and an input only the changes that matter.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use anyhow::Result;

/// The positions of the fewest tests that together have every merit of any test. If the search for them runs
/// out of budget, a smaller set may exist, but no test of this set can be spared.
///
/// A merit is whatever must not be lost, such as a covered element or a killed mutant. Each item of
/// `tests` is a test's position with its merits.
pub fn fewest_tests<Merit: Hash + Eq>(
    tests: impl IntoIterator<Item = (usize, impl IntoIterator<Item = Merit>)>,
) -> BTreeSet<usize> {
    let mut tests_with_merit = HashMap::<Merit, BTreeSet<usize>>::new();
    for (position, merits) in tests {
        for merit in merits {
            tests_with_merit.entry(merit).or_default().insert(position);
        }
    }
    vali_eval::minimal_runs(tests_with_merit.into_values().map(Vec::from_iter).collect()).runs
}

/// Undoes each change to `input` that its purpose does not need, the latest first.
///
/// `undo` gives the input without one of the `changes`. `still_serves` runs such a simpler input, and says
/// whether it does what the original did, such as covering a branch or showing a crash. A lone change is
/// left, since the input without it is the one that the search started from.
pub fn simplify<Input, Change>(
    mut input: Input,
    changes: &[Change],
    undo: impl Fn(&Input, &Change) -> Input,
    mut still_serves: impl FnMut(&Input) -> Result<bool>,
) -> Result<Input> {
    if changes.len() < 2 {
        return Ok(input);
    }
    for change in changes.iter().rev() {
        let simpler = undo(&input, change);
        if still_serves(&simpler)? {
            input = simpler;
        }
    }
    Ok(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_test_goes_if_two_others_cover_it() {
        let tests = ["abcd", "abe", "cdf", ""].map(str::chars);
        assert_eq!(fewest_tests(tests.into_iter().enumerate()), [1, 2].into());
    }

    #[test]
    fn of_two_equal_tests_the_earlier_stays() {
        assert_eq!(fewest_tests([(3, ["line"]), (7, ["line"])]), [3].into());
    }

    #[test]
    fn only_the_changes_that_matter_remain() {
        let undo = |input: &[i32; 4], position: &usize| {
            let mut simpler = *input;
            simpler[*position] = 0;
            simpler
        };
        let crashes = |input: &[i32; 4]| Ok(input[1] == 9 && input[3] > 0);
        assert_eq!(simplify([5, 9, 7, 2], &[0, 1, 2, 3], undo, crashes).unwrap(), [0, 9, 0, 2]);
    }
}
