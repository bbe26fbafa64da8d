//! Picks the calls of one function that are worth a test: the cheapest that together run all the code that any call has run.

use std::cmp::Reverse;
use std::collections::BTreeSet;

/// How many calls are picked for their code.
const MAX_FOR_COVERAGE: usize = 12;
/// A call's worth is what it adds, over its cost to this power. So a call that adds twice as much may cost about four
/// times as much. Cheap calls have little state.
const COST_EXPONENT: f64 = 0.5;
/// A new line is worth so many new basic blocks, since the blocks of another instance of a template are all new.
const LINE_WORTH: usize = 8;
/// Of equal calls, the one nearest to this number is picked. The first calls often see only zeros.
const PREFERRED_NUMBER: u64 = 2;

/// A call that a survey has seen, on all the ranks that its test needs.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// The positions of its run and of its instance.
    pub run: usize,
    pub instance: usize,
    pub number: u64,
    /// The one rank that it is taken from. `None` means all.
    pub rank: Option<u32>,
    /// How many ranks its test needs.
    pub ranks: u32,
    /// How often it reads or writes memory.
    pub cost: u64,
    /// About how many different floating-point values it reads, apart from zero.
    pub distinct_values: u64,
    /// Whether its run has changed the default of an option.
    pub has_changed_defaults: bool,
    /// The function's own lines and basic blocks that it runs.
    pub lines: BTreeSet<u32>,
    pub blocks: BTreeSet<u64>,
}

impl Candidate {
    /// A call on zeros or on one value hides wrong indices and operators. The measure is coarse, so that a measured
    /// time among the values seldom changes it.
    fn diversity(&self) -> u64 {
        (self.distinct_values + 1).ilog2().into()
    }
}

/// The positions of the candidates to capture, besides those that are `taken` already.
pub fn choose(candidates: &[Candidate], taken: &[&Candidate]) -> Vec<usize> {
    let mut lines = BTreeSet::from_iter(taken.iter().flat_map(|call| &call.lines));
    let mut blocks = BTreeSet::from_iter(taken.iter().flat_map(|call| &call.blocks));
    let mut chosen = Vec::new();
    while taken.len() + chosen.len() < MAX_FOR_COVERAGE {
        let worth = |call: &Candidate| {
            let new_lines = call.lines.iter().filter(|line| !lines.contains(line)).count();
            let gain =
                LINE_WORTH * new_lines + call.blocks.iter().filter(|block| !blocks.contains(block)).count();
            gain as f64 / (100.0 + call.cost as f64).powf(COST_EXPONENT)
        };
        let distance = |call: &Candidate| {
            (
                call.has_changed_defaults,
                Reverse(call.diversity()),
                call.run,
                call.number.abs_diff(PREFERRED_NUMBER),
            )
        };
        let rated = candidates.iter().enumerate().map(|(position, call)| (worth(call), call, position));
        let best = rated.max_by(|a, b| a.0.total_cmp(&b.0).then_with(|| distance(b.1).cmp(&distance(a.1))));
        let Some((_, call, position)) = best.filter(|(worth, ..)| *worth > 0.0) else { break };
        lines.extend(&call.lines);
        blocks.extend(&call.blocks);
        chosen.push(position);
    }
    chosen
}

/// A few more candidates, which add no code but may take other branches and kill more mutants: the ones that run most and
/// least of the function, the one with the most diverse data, the one with the most ranks, a late one, and one from the
/// user's own invocation. None costs more than `max_cost`.
pub fn for_variety(candidates: &[Candidate], max_cost: u64) -> BTreeSet<usize> {
    let best_by = |merit: &dyn Fn(&Candidate) -> u64| {
        let affordable = candidates.iter().enumerate().filter(|(_, call)| call.cost <= max_cost);
        let order = |(_, call): &(usize, &Candidate)| {
            (merit(call), call.blocks.len(), call.diversity(), Reverse(call.cost))
        };
        affordable.max_by_key(order).map(|(position, _)| position)
    };
    let merits: [&dyn Fn(&Candidate) -> u64; 6] = [
        &|_| 0,
        &|call| u64::MAX - call.blocks.len() as u64,
        &Candidate::diversity,
        &|call| call.ranks.into(),
        &|call| call.number,
        &|call| (call.run == 0).into(),
    ];
    merits.into_iter().filter_map(best_by).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_cheap_calls_are_preferred_to_a_costly_one_that_runs_the_same_lines() {
        let call = |number, cost, lines: &[u32]| Candidate {
            number,
            cost,
            lines: lines.iter().copied().collect(),
            ..Candidate::default()
        };
        let calls = [
            call(0, 90_000, &[1, 2, 3]),
            call(1, 300, &[1, 2]),
            call(2, 300, &[1, 2]),
            call(3, 300, &[1, 3]),
        ];
        assert_eq!(choose(&calls, &[]), [2, 3]);
        assert_eq!(choose(&calls, &[&calls[1]]), [3]);
    }

    #[test]
    fn a_call_on_diverse_data_is_preferred_to_an_equal_one_on_zeros() {
        let call = |number, distinct_values| Candidate {
            number,
            distinct_values,
            lines: [1].into(),
            ..Candidate::default()
        };
        let calls = [call(2, 0), call(7, 40), call(9, 0)];
        assert_eq!(choose(&calls, &[]), [1]);
        assert_eq!(for_variety(&calls, 100), [1, 2].into());
    }
}
