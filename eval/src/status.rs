//! The four statuses of an element, and how to count them over all of an element's iterations.
//!
//! A send and a receive in loops are required at each pair of their iterations, which may be millions.
//! So statuses are counted from sets and ranges, without listing the pairs.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use vali_elem::{Element, IterationPair, IterationSet, Waived};

/// An element at the iterations at which a criterion counts it, whatever its status. Iterations of 0 mean the
/// element as a whole.
pub type ElementAt = (Element, IterationPair);

/// How an element stands. Where several statuses apply, covered comes before infeasible, and that before waived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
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

    /// Whether an element with this status is a part of the percentage.
    pub fn counts(self) -> bool {
        matches!(self, Status::Covered | Status::Uncovered)
    }
}

/// The statuses of one element of a criterion, at all of its iterations.
pub struct ElementStatuses {
    pub element: Element,
    /// The last required iterations of its send and its receive. Both are 0 if the criterion doesn't count iterations.
    pub last: IterationPair,
    pub covered: BTreeSet<IterationPair>,
    /// A run covered the element, though the analysis had not listed it. Only its covered iterations count.
    pub unexpected: bool,
    /// The covered iterations that a proof about the same build had ruled out.
    pub disproving: BTreeSet<IterationPair>,
    /// The iterations that no proof rules out.
    pub feasible: IterationSet,
    pub waived: Waived,
}

impl ElementStatuses {
    /// All of the element's iterations that have a status.
    pub fn all(&self) -> impl Iterator<Item = IterationPair> {
        let required = (!self.unexpected).then(|| self.last.all());
        required.into_iter().flatten().chain(self.covered.iter().copied().filter(|_| self.unexpected))
    }

    /// The uncovered iterations, in order and lazily.
    pub fn uncovered(&self) -> impl Iterator<Item = IterationPair> {
        let feasible =
            (!self.unexpected && self.waived.whole.is_none()).then(|| self.feasible.within(self.last));
        let is_left = |iterations: &IterationPair| {
            !self.covered.contains(iterations) && self.waived.by(*iterations).is_none()
        };
        feasible.into_iter().flatten().filter(is_left)
    }

    pub fn status(&self, iterations: IterationPair) -> Status {
        if self.covered.contains(&iterations) {
            Status::Covered
        } else if !self.feasible.contains(iterations) {
            Status::Infeasible
        } else if self.waived.by(iterations).is_some() {
            Status::Waived
        } else {
            Status::Uncovered
        }
    }

    /// Whether a run covered these iterations although the analysis or a proof had ruled them out.
    pub fn is_unexpected(&self, iterations: IterationPair) -> bool {
        self.unexpected || self.disproving.contains(&iterations)
    }

    pub fn tally(&self) -> Tally {
        let covered = self.covered.len() as u64;
        if self.unexpected {
            return Tally { covered, unexpected: covered, ..Tally::default() };
        }
        let feasible_and_covered =
            self.covered.iter().filter(|iterations| self.feasible.contains(**iterations)).count() as u64;
        let feasible_and_not_covered = self.feasible.count(self.last) - feasible_and_covered;
        let waived_one_by_one =
            self.waived.single.keys().filter(|iterations| self.status(**iterations) == Status::Waived);
        let waived = if self.waived.whole.is_some() {
            feasible_and_not_covered
        } else {
            waived_one_by_one.count() as u64
        };
        Tally {
            covered,
            uncovered: feasible_and_not_covered - waived,
            infeasible: self.last.count() - covered - feasible_and_not_covered,
            waived,
            unexpected: self.disproving.len() as u64,
        }
    }
}

/// How many elements have each status. Each iteration of an element counts as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Tally {
    pub covered: u64,
    pub uncovered: u64,
    pub infeasible: u64,
    pub waived: u64,
    /// How many of the covered elements the analysis or a proof had ruled out.
    pub unexpected: u64,
}

impl Tally {
    pub fn add(&mut self, statuses: &ElementStatuses) {
        let added = statuses.tally();
        self.covered += added.covered;
        self.unexpected += added.unexpected;
        self.uncovered = self.uncovered.saturating_add(added.uncovered);
        self.infeasible = self.infeasible.saturating_add(added.infeasible);
        self.waived = self.waived.saturating_add(added.waived);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A grid of 1,000,000 by 3, of which (1, 2) is covered.
    fn statuses(feasible: IterationSet, waived: Waived) -> ElementStatuses {
        let covered = BTreeSet::from([IterationPair::new(1, 2)]);
        ElementStatuses {
            element: Element::Line { file: Default::default(), line: 1, rank: None },
            last: IterationPair::new(1_000_000, 3),
            disproving: covered
                .iter()
                .copied()
                .filter(|iterations| !feasible.contains(*iterations))
                .collect(),
            covered,
            unexpected: false,
            feasible,
            waived,
        }
    }

    #[test]
    fn what_has_run_is_covered_and_a_proof_comes_before_a_waiver() {
        let whole = || Waived { whole: Some(0), ..Waived::default() };
        let covered = Tally { covered: 1, ..Tally::default() };
        let proved = statuses(IterationSet::none(), whole());
        assert_eq!(proved.tally(), Tally { infeasible: 2_999_999, unexpected: 1, ..covered });
        assert_eq!(statuses(IterationSet::all(), whole()).tally(), Tally { waived: 2_999_999, ..covered });

        let single = [(IterationPair::new(1, 1), 0), (IterationPair::new(1, 2), 0)].into();
        let some = statuses(IterationSet::all(), Waived { whole: None, single });
        assert_eq!(some.tally(), Tally { waived: 1, uncovered: 2_999_998, ..covered });
        assert_eq!(
            [some.uncovered().next(), proved.uncovered().next()],
            [Some(IterationPair::new(1, 3)), None]
        );
    }
}
