//! Chooses which *candidates*, the passing runs that the corpus has kept, become cases.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use super::corpus::{Corpus, Input};
use crate::engine::minimize::fewest_tests;

/// How many inputs are kept in two arrival orders for the sake of the orders alone.
const INPUTS_IN_TWO_ORDERS: usize = 3;

/// A candidate that is worth a case file.
#[derive(Clone, Copy)]
pub struct Choice {
    /// A position in [`Corpus::candidates`].
    pub candidate: usize,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// It is the user's invocation.
    Given,
    /// It is one of two arrival orders of messages that differ.
    Order,
    Coverage,
}

/// What has come of the candidates that were chosen earlier.
#[derive(Default)]
pub struct Attempted {
    /// The candidates that have been written as cases.
    pub written: HashSet<usize>,
    /// The inputs that did not pass when they were run again, by position in [`Corpus::inputs`].
    pub unstable_inputs: HashSet<usize>,
    /// How many chosen candidates were left out for lack of time.
    pub unchecked: usize,
}

/// The candidates that are still to be written, so that the cases cover all that any reliable run has.
/// `given` is the position of the user's invocation, which gets a case unless the folder has cases already.
pub fn choose(corpus: &Corpus, given: Option<usize>, attempted: &Attempted) -> Vec<Choice> {
    let candidates = &corpus.candidates;
    let is_case =
        |candidate: usize| candidates[candidate].is_existing || attempted.written.contains(&candidate);
    let is_reliable = |candidate: usize| {
        let position = candidates[candidate].input;
        let Input { has_crashed, hits_confinement, .. } = corpus.inputs[position];
        !has_crashed && !hits_confinement && !attempted.unstable_inputs.contains(&position)
    };
    let is_racy = |candidate: usize| corpus.inputs[candidates[candidate].input].is_racy;

    let mut chosen = Vec::new();
    let has_cases = candidates.iter().any(|candidate| candidate.is_existing);
    let given = given.and_then(|input| corpus.inputs[input].first_candidate);
    if let Some(candidate) = given.filter(|given| !has_cases && is_reliable(*given) && !is_racy(*given)) {
        chosen.push(Choice { candidate, reason: Reason::Given });
    }
    let pairs = pairs_of_orders(corpus, &is_case, &|candidate| is_reliable(candidate) && !is_racy(candidate));
    for candidate in pairs.into_iter().flatten() {
        if chosen.iter().all(|choice| choice.candidate != candidate) {
            chosen.push(Choice { candidate, reason: Reason::Order });
        }
    }

    let cases = (0..candidates.len()).filter(|candidate| is_case(*candidate));
    let settled = cases.chain(chosen.iter().map(|choice| choice.candidate));
    let mut covered: HashSet<usize> =
        settled.flat_map(|candidate| &candidates[candidate].covered).copied().collect();
    // A racy input's case can't check its output, so such inputs serve only for what no other input covers.
    for takes_racy in [false, true] {
        let eligible = (0..candidates.len())
            .filter(|candidate| is_reliable(*candidate) && is_racy(*candidate) == takes_racy);
        let new_elements = |candidate: usize| {
            (candidate, candidates[candidate].covered.iter().filter(|element| !covered.contains(element)))
        };
        for candidate in fewest_tests(eligible.map(new_elements)) {
            covered.extend(&candidates[candidate].covered);
            chosen.push(Choice { candidate, reason: Reason::Coverage });
        }
    }
    chosen.retain(|choice| !is_case(choice.candidate));
    chosen
}

/// A few pairs of candidates that each run one input in two arrival orders.
///
/// Pairs that are cases already come first. Then come inputs that take different paths, the longest
/// first, since they have the best chance to show a fault that is made later.
fn pairs_of_orders(
    corpus: &Corpus,
    is_case: &dyn Fn(usize) -> bool,
    is_eligible: &dyn Fn(usize) -> bool,
) -> Vec<[usize; 2]> {
    let pairs = corpus.inputs.iter().filter_map(|input| Some([input.first_candidate?, input.other_order?]));
    let mut pairs: Vec<[usize; 2]> = pairs.filter(|[first, _]| is_eligible(*first)).collect();
    pairs.sort_by_key(|&[first, second]| {
        (!(is_case(first) && is_case(second)), Reverse(corpus.candidates[first].covered.len()), second)
    });
    let mut paths = HashSet::new();
    pairs.retain(|pair| {
        let path: BTreeSet<&usize> =
            pair.iter().flat_map(|candidate| &corpus.candidates[*candidate].covered).collect();
        paths.len() < INPUTS_IN_TWO_ORDERS && paths.insert(path)
    });
    pairs
}
