//! Finds the fewest runs that keep all coverage. That is a minimum hitting set, found by branch and bound.
//!
//! A *requirement* is the sorted list of the runs that cover one element, and one of them must be kept.
//! For the requirements `[0, 1]`, `[1, 2]` and `[3]`, the answer is runs 1 and 3.

use std::collections::{BTreeMap, BTreeSet};

/// How many entries of requirements the search may look at. It is about a second's work.
const BUDGET: usize = 30_000_000;

#[derive(Debug)]
pub struct MinimalRuns {
    pub runs: BTreeSet<usize>,
    /// No smaller set exists. Otherwise the search ran out of budget, but no run of this set can be spared.
    pub is_proved: bool,
}

struct Search {
    best: Vec<usize>,
    budget: usize,
}

/// The smallest set that has one run of each requirement. Empty requirements are ignored.
pub fn minimal_runs(mut requirements: Vec<Vec<usize>>) -> MinimalRuns {
    requirements.retain(|requirement| !requirement.is_empty());
    // Both searches branch on the first requirement, so the ones with the fewest runs go first.
    requirements.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    requirements.dedup();
    let requirements: Vec<&[usize]> = requirements.iter().map(Vec::as_slice).collect();
    let mut search = Search { best: greedy(&requirements), budget: BUDGET };
    search.extend(&requirements, &mut Vec::new(), &BTreeSet::new());

    // A search that was cut short may have kept a run that the others make needless.
    let mut runs: BTreeSet<usize> = search.best.iter().copied().collect();
    for run in search.best {
        runs.remove(&run);
        let is_met = |requirement: &&[usize]| requirement.iter().any(|kept| runs.contains(kept));
        if !requirements.iter().all(is_met) {
            runs.insert(run);
        }
    }
    MinimalRuns { runs, is_proved: search.budget > 0 }
}

/// The requirements that `run` does not meet.
fn unmet<'a>(requirements: &[&'a [usize]], run: usize) -> Vec<&'a [usize]> {
    requirements.iter().copied().filter(|requirement| requirement.binary_search(&run).is_err()).collect()
}

/// A first answer to improve on. For the rarest requirement left, it takes the run that meets the most others.
fn greedy(requirements: &[&[usize]]) -> Vec<usize> {
    let mut left = requirements.to_vec();
    let mut chosen = Vec::new();
    while let Some(rarest) = left.first() {
        let mut gains: BTreeMap<usize, usize> = rarest.iter().map(|run| (*run, 0)).collect();
        for run in left.iter().copied().flatten() {
            if let Some(gain) = gains.get_mut(run) {
                *gain += 1;
            }
        }
        let Some((run, _)) = gains.into_iter().rev().max_by_key(|(_, gain)| *gain) else { break };
        chosen.push(run);
        left = unmet(&left, run);
    }
    chosen
}

impl Search {
    /// Tries each way to add runs to `chosen` that meets `requirements`. Runs in `tried` are left out, since
    /// every set with one of them has been looked at.
    fn extend(&mut self, requirements: &[&[usize]], chosen: &mut Vec<usize>, tried: &BTreeSet<usize>) {
        // Requirements that share no run take one run each, which gives a lower bound.
        let mut taken = BTreeSet::new();
        let mut lower_bound = chosen.len();
        for requirement in requirements {
            self.budget = self.budget.saturating_sub(requirement.len());
            if !requirement.iter().any(|run| taken.contains(run)) {
                taken.extend(requirement.iter().copied().filter(|run| !tried.contains(run)));
                lower_bound += 1;
            }
        }
        if lower_bound >= self.best.len() {
            return;
        }
        let Some(rarest) = requirements.first() else {
            self.best.clone_from(chosen);
            return;
        };
        let mut tried = tried.clone();
        for run in rarest.iter().copied() {
            if self.budget > 0 && !tried.contains(&run) {
                chosen.push(run);
                self.extend(&unmet(requirements, run), chosen, &tried);
                chosen.pop();
                tried.insert(run);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_as_small_as_the_best_of_all_subsets() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let masks =
                Vec::from_iter((0..random.usize(..30)).map(|_| random.u32(..1 << 10) & random.u32(..)));
            let meets = |set: u32| masks.iter().all(|mask| *mask == 0 || mask & set != 0);
            let requirements = masks.iter().map(|mask| (0..10).filter(|run| mask >> run & 1 == 1).collect());
            let found = minimal_runs(requirements.collect());
            assert!(found.is_proved && meets(found.runs.iter().map(|run| 1 << run).sum()));
            assert_eq!(
                Some(found.runs.len() as u32),
                (0..1 << 10).filter(|set| meets(*set)).map(u32::count_ones).min()
            );
        }
    }
}
