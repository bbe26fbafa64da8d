//! The cells that a search's runs have set. A run that sets no other cell covers no new line, branch or def-use
//! pair, and this tells so without listing its elements.

use std::collections::HashMap;

use vali_elem::View;
use vali_eval::Run;
use vali_model::{Rank, UnitHash};

#[derive(Default)]
pub struct SeenCells {
    /// The rank is `None` where the view folds ranks.
    by_unit: HashMap<(UnitHash, Option<Rank>), Vec<bool>>,
}

impl SeenCells {
    /// Adds the cells of a run. Returns whether one of them is new.
    pub fn add(&mut self, run: &Run, view: &View) -> bool {
        let mut has_new_cell = false;
        for trace in run.traces() {
            for unit in &trace.units {
                let key = (unit.hash, view.owner(trace.rank));
                let seen = self.by_unit.entry(key).or_insert_with(|| vec![false; unit.cells.len()]);
                // Equal slices are compared much faster than cell by cell.
                if **seen == *unit.cells || !unit.cells.contains(&true) {
                    continue;
                }
                for (seen, is_set) in seen.iter_mut().zip(unit.cells.iter()) {
                    has_new_cell |= *is_set && !*seen;
                    *seen |= *is_set;
                }
            }
        }
        has_new_cell
    }
}

/// How many cells the first rank of a run has set.
pub fn count_in_first_rank(run: &Run) -> usize {
    let units = run.traces().take(1).flat_map(|trace| &trace.units);
    units.map(|unit| unit.cells.iter().filter(|is_set| **is_set).count()).sum()
}
