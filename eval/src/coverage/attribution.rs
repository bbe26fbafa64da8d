//! Which runs covered each element, for `vali runs` and the HTML report's filter by test.
//!
//! Most elements are covered by the same few sets of runs, so each set is stored once, as a linked list:
//! set 3 may be "set 1, and run 7".

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;
use vali_elem::Pcfg;

use super::covered_set::Coverage;
use crate::{ElementAt, Events, Run};

/// How many runs' coverage is in memory at once.
const RUNS_AT_ONCE: usize = 16;

/// The number of a set of runs in an [`Attribution`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunSet(pub u32);

impl RunSet {
    pub const EMPTY: RunSet = RunSet(0);
}

/// For each covered element, the set of runs that covered it.
pub struct Attribution {
    covered_by: HashMap<ElementAt, RunSet>,
    /// Set `n` is at `n - 1`, as an earlier set and the position of one more run.
    pub sets: Vec<(RunSet, usize)>,
}

impl Attribution {
    /// `jobs` are those of `runs`, in order.
    pub fn new(pcfg: &Pcfg, runs: &[Run], jobs: &[Events]) -> Attribution {
        let mut attribution = Attribution { covered_by: HashMap::new(), sets: Vec::new() };
        let by_run: Vec<_> = Events::by_run(runs, jobs).enumerate().collect();
        for batch in by_run.chunks(RUNS_AT_ONCE) {
            let covered = batch.par_iter().map(|(run, jobs)| (*run, Coverage::of_all(pcfg, jobs)));
            for (run, coverage) in covered.collect::<Vec<_>>() {
                attribution.add(run, &coverage);
            }
        }
        attribution
    }

    fn add(&mut self, run: usize, coverage: &Coverage) {
        // Each set that holds one of the run's elements grows into a new set. The map is ordered, so that the
        // numbers of the new sets don't depend on the order of a hash table.
        let mut grown: BTreeMap<RunSet, RunSet> =
            coverage.all().map(|covered| (self.set(&covered), RunSet::EMPTY)).collect();
        for (old, new) in &mut grown {
            self.sets.push((*old, run));
            *new = RunSet(self.sets.len() as u32);
        }
        for covered in coverage.all() {
            let set = self.covered_by.entry(covered).or_default();
            *set = grown[set];
        }
    }

    /// The runs that covered an element at these iterations, or at all if they are 0.
    pub fn set(&self, covered: &ElementAt) -> RunSet {
        self.covered_by.get(covered).copied().unwrap_or_default()
    }

    /// The positions of a set's runs, latest first.
    pub fn runs(&self, set: RunSet) -> impl Iterator<Item = usize> {
        let link = |set: RunSet| self.sets.get((set.0 as usize).checked_sub(1)?);
        std::iter::successors(link(set), move |(rest, _)| link(*rest)).map(|(_, run)| *run)
    }
}
