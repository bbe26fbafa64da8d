//! What is infeasible or waived, as the page holds it. Many elements are excused alike, so each way is there once.

use std::collections::HashMap;
use std::hash::Hash;

use vali_elem::Rounds;
use vali_eval::{Row, Status, Tally};

use crate::Scope;

/// How many iterations the page draws along each side of a grid.
const GRID: u32 = 32;
/// How many proofs are put in words for each criterion.
const MAX_REASONS: usize = 2_000;
const UNSAID: &str = "the page has no room for the reason; `vali elem --criterion` lists it";

/// How many iterations are infeasible and how many waived, and for each cell of the grid, row by row,
/// one more than the position of its reason, or 0. A single reason stands for all cells.
type Excuse = ([u64; 2], Vec<u32>);

#[derive(Default)]
pub struct Excuses {
    pub all: Vec<Excuse>,
    pub reasons: Vec<(Status, String)>,
    numbers: HashMap<Excuse, u32>,
    reason_numbers: HashMap<(Status, String), u32>,
    room: usize,
}

/// One more than the position of `item`, which is added if it is new.
fn number<T: Clone + Eq + Hash>(all: &mut Vec<T>, numbers: &mut HashMap<T, u32>, item: T) -> u32 {
    *numbers.entry(item).or_insert_with_key(|item| {
        all.push(item.clone());
        all.len() as u32
    })
}

impl Excuses {
    /// Makes room for the reasons of the next criterion.
    pub fn renew(&mut self) {
        self.room = MAX_REASONS;
    }

    /// One more than the position of a row's excuse, or 0 if it has none.
    pub fn of(&mut self, scope: &Scope, row: &Row, tally: &Tally) -> u32 {
        if tally.infeasible == 0 && tally.waived == 0 {
            return 0;
        }
        let mut reason = |rounds: Rounds| {
            let status = row.status(rounds);
            let text = match status {
                Status::Infeasible if self.room == 0 => Some(UNSAID.into()),
                _ => scope.reason(row, rounds),
            };
            self.room = self.room.saturating_sub((status == Status::Infeasible).into());
            text.map_or(0, |text| number(&mut self.reasons, &mut self.reason_numbers, (status, text)))
        };
        let drawn = Rounds::new(row.last.send.0.min(GRID), row.last.receive.0.min(GRID));
        let mut cells = match row.open.contains(Rounds::default()) || tally.covered > 0 {
            true => Vec::from_iter(drawn.all().map(reason)),
            false => vec![reason(Rounds::default())],
        };
        if cells.iter().all(|cell| *cell == cells[0]) {
            cells.truncate(1);
        }
        number(&mut self.all, &mut self.numbers, ([tally.infeasible, tally.waived], cells))
    }
}
