//! Which iterations of an element are infeasible or waived, and why, as the page holds that.
//! Many elements are excluded alike, so each exclusion and each reason is stored once, and known by its number.

use std::collections::HashMap;
use std::hash::Hash;

use vali_elem::IterationPair;
use vali_eval::{ElementStatuses, Scope, Status, Tally};

/// The page draws an element's iterations as a *grid* of the send's by the receive's, with at most so many
/// along each side. `page/parts.js` has the same number.
const GRID: u32 = 32;
/// How many proofs are put in words for each criterion.
const MAX_REASONS: usize = 2_000;
const NO_ROOM: &str = "the page has no room for the reason; `vali elem --criterion` lists it";

/// How many iterations are infeasible and how many waived. Then, for each square of the grid, row by row, the
/// number of its reason, or 0 if it is not excluded. A single number stands for all squares.
type Exclusion = ([u64; 2], Vec<u32>);

#[derive(Default)]
pub struct Exclusions {
    pub all: Vec<Exclusion>,
    pub reasons: Vec<(Status, String)>,
    numbers: HashMap<Exclusion, u32>,
    reason_numbers: HashMap<(Status, String), u32>,
    /// How many more proofs the current criterion may put in words.
    reasons_left: usize,
}

/// The number of `value`, which is one more than its position in `values`. A new value is added.
fn intern<T: Clone + Eq + Hash>(values: &mut Vec<T>, numbers: &mut HashMap<T, u32>, value: T) -> u32 {
    *numbers.entry(value).or_insert_with_key(|value| {
        values.push(value.clone());
        values.len() as u32
    })
}

impl Exclusions {
    pub fn start_criterion(&mut self) {
        self.reasons_left = MAX_REASONS;
    }

    /// The number of an element's exclusion, or 0 if none of its iterations is infeasible or waived.
    pub fn number_of(&mut self, scope: &Scope, statuses: &ElementStatuses, tally: &Tally) -> u32 {
        if tally.infeasible == 0 && tally.waived == 0 {
            return 0;
        }
        let is_wholly_infeasible =
            !statuses.feasible.contains(IterationPair::default()) && tally.covered == 0;
        let mut cells: Vec<u32> = if is_wholly_infeasible {
            vec![self.reason_number(scope, statuses, IterationPair::default())]
        } else {
            let drawn = IterationPair::new(statuses.last.send.0.min(GRID), statuses.last.receive.0.min(GRID));
            drawn.all().map(|iterations| self.reason_number(scope, statuses, iterations)).collect()
        };
        if cells.iter().all(|cell| *cell == cells[0]) {
            cells.truncate(1);
        }
        intern(&mut self.all, &mut self.numbers, ([tally.infeasible, tally.waived], cells))
    }

    fn reason_number(&mut self, scope: &Scope, statuses: &ElementStatuses, iterations: IterationPair) -> u32 {
        let status = statuses.status(iterations);
        let text = match status {
            Status::Infeasible if self.reasons_left == 0 => Some(NO_ROOM.into()),
            _ => scope.reason(statuses, iterations),
        };
        if status == Status::Infeasible {
            self.reasons_left = self.reasons_left.saturating_sub(1);
        }
        text.map_or(0, |text| intern(&mut self.reasons, &mut self.reason_numbers, (status, text)))
    }
}
