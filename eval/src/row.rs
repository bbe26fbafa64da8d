//! The statuses of one element at all of its iterations, counted without listing them.

use std::collections::BTreeSet;

use serde::Serialize;
use vali_elem::{Element, Open, Rounds, Waived};

/// Where several apply, what has run is covered, and a proof comes before a waiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Covered,
    Uncovered,
    Infeasible,
    Waived,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["covered", "uncovered", "infeasible", "waived"][self as usize]
    }

    /// Whether it is a part of the percentage.
    pub fn counts(self) -> bool {
        matches!(self, Status::Covered | Status::Uncovered)
    }
}

/// One element of a criterion, at all of its iterations.
pub struct Row {
    pub element: Element,
    pub last: Rounds,
    pub covered: BTreeSet<Rounds>,
    /// It was observed, though the analysis had ruled it out. Only its covered iterations count.
    pub unexpected: bool,
    /// The covered iterations that a proof about the same build had ruled out.
    pub disproving: BTreeSet<Rounds>,
    /// The iterations that no proof rules out.
    pub open: Open,
    pub waived: Waived,
}

impl Row {
    /// All of its iterations that have a status.
    pub fn all(&self) -> impl Iterator<Item = Rounds> {
        let required = (!self.unexpected).then(|| self.last.all());
        required.into_iter().flatten().chain(self.covered.iter().copied().filter(|_| self.unexpected))
    }

    pub fn uncovered(&self) -> impl Iterator<Item = Rounds> {
        let open = (!self.unexpected && self.waived.whole.is_none()).then(|| self.open.within(self.last));
        let is_left = |rounds: &Rounds| !self.covered.contains(rounds) && self.waived.by(*rounds).is_none();
        open.into_iter().flatten().filter(is_left)
    }

    pub fn status(&self, rounds: Rounds) -> Status {
        if self.covered.contains(&rounds) {
            Status::Covered
        } else if !self.open.contains(rounds) {
            Status::Infeasible
        } else if self.waived.by(rounds).is_some() {
            Status::Waived
        } else {
            Status::Uncovered
        }
    }

    pub fn is_unexpected(&self, rounds: Rounds) -> bool {
        self.unexpected || self.disproving.contains(&rounds)
    }

    pub fn tally(&self) -> Tally {
        let covered = self.covered.len() as u64;
        if self.unexpected {
            return Tally { covered, unexpected: covered, ..Tally::default() };
        }
        let done = self.covered.iter().filter(|rounds| self.open.contains(**rounds)).count() as u64;
        let left = self.open.count(self.last) - done;
        let single = self.waived.single.keys().filter(|rounds| self.status(**rounds) == Status::Waived);
        let waived = if self.waived.whole.is_some() { left } else { single.count() as u64 };
        Tally {
            covered,
            uncovered: left - waived,
            infeasible: self.last.count() - covered - left,
            waived,
            unexpected: self.disproving.len() as u64,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub covered: u64,
    pub uncovered: u64,
    pub infeasible: u64,
    pub waived: u64,
    /// These are among the covered.
    pub unexpected: u64,
}

impl Tally {
    pub fn add(&mut self, row: &Row) {
        let own = row.tally();
        self.covered += own.covered;
        self.unexpected += own.unexpected;
        self.uncovered = self.uncovered.saturating_add(own.uncovered);
        self.infeasible = self.infeasible.saturating_add(own.infeasible);
        self.waived = self.waived.saturating_add(own.waived);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A grid of 1,000,000 by 3, of which (1, 2) is covered.
    fn row(open: Open, waived: Waived) -> Row {
        let covered = BTreeSet::from([Rounds::new(1, 2)]);
        Row {
            element: Element::Line { file: Default::default(), line: 1, rank: None },
            last: Rounds::new(1_000_000, 3),
            disproving: covered.iter().copied().filter(|rounds| !open.contains(*rounds)).collect(),
            covered,
            unexpected: false,
            open,
            waived,
        }
    }

    #[test]
    fn what_has_run_is_covered_and_a_proof_comes_before_a_waiver() {
        let whole = || Waived { whole: Some(0), ..Waived::default() };
        let covered = Tally { covered: 1, ..Tally::default() };
        let proved = row(Open::none(), whole());
        assert_eq!(proved.tally(), Tally { infeasible: 2_999_999, unexpected: 1, ..covered });
        assert_eq!(row(Open::all(), whole()).tally(), Tally { waived: 2_999_999, ..covered });

        let single = [(Rounds::new(1, 1), 0), (Rounds::new(1, 2), 0)].into();
        let some = row(Open::all(), Waived { whole: None, single });
        assert_eq!(some.tally(), Tally { waived: 1, uncovered: 2_999_998, ..covered });
        assert_eq!([some.uncovered().next(), proved.uncovered().next()], [Some(Rounds::new(1, 3)), None]);
    }
}
