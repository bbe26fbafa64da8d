//! Chooses the uncovered elements to ask a model about.

use std::collections::{HashMap, HashSet};

use vali_elem::{Element, IterationPair, criteria};
use vali_eval::ElementAt;

use crate::program::search::analyzer::Analyzer;

/// How many elements one question is about.
const MAX_TARGETS: usize = 5;

/// An uncovered element to ask about.
pub struct Target {
    pub element: ElementAt,
    /// For a branch outcome, the position in the corpus of an input that reaches its condition.
    pub reached_by: Option<usize>,
    /// How many questions have been about it before.
    pub times_asked: u32,
}

/// Remembers what has been asked, so that every element gets its turn.
#[derive(Default)]
pub struct TargetPicker {
    times_asked: HashMap<ElementAt, u32>,
}

impl TargetPicker {
    /// A few of the elements that have been asked about least. Untaken outcomes of conditions that runs reach
    /// go first, in a question by themselves, since most other elements lie behind such an outcome or can't
    /// happen.
    pub fn next(&mut self, analyzer: &Analyzer) -> Vec<Target> {
        let goals = &analyzer.goals;
        let frontier = analyzer.frontier();
        let mut candidates = Vec::new();
        for row in goals.rows(criteria::BRANCHES) {
            if let Element::Edge { function, edge, .. } = row.element
                && row.status(row.last).counts()
                && let Some(input) = frontier.get(&(function, edge))
            {
                let on_any_rank = Element::Edge { function, edge, rank: None };
                candidates.push(((on_any_rank, IterationPair::default()), Some(*input)));
            }
        }
        let is_control_flow =
            |element| matches!(element, Element::Line { .. } | Element::Node { .. } | Element::Edge { .. });
        for criterion in goals.criteria {
            let first = goals.uncovered(criterion).find(|(element, _)| !is_control_flow(*element));
            candidates.extend(first.map(|element| (element, None)));
        }

        let mut seen = HashSet::new();
        candidates.retain(|(element, _)| seen.insert(*element));
        let target = |(element, reached_by)| Target {
            element,
            reached_by,
            times_asked: self.times_asked.get(&element).copied().unwrap_or(0),
        };
        let mut targets: Vec<Target> = candidates.into_iter().map(target).collect();
        let turn = |target: &Target| (target.times_asked, target.reached_by.is_none());
        let earliest_turn = targets.iter().map(turn).min();
        targets.retain(|target| Some(turn(target)) == earliest_turn);
        targets.truncate(MAX_TARGETS);
        self.times_asked.extend(targets.iter().map(|target| (target.element, target.times_asked + 1)));
        targets
    }
}
