//! Chooses the uncovered elements to ask a model about.

use std::collections::{HashMap, HashSet};

use vali_elem::{Element, Rounds, criteria};
use vali_eval::Covered;

use super::analyzer::Analyzer;

/// In one question.
const MOST: usize = 5;

pub struct Gap {
    pub element: Covered,
    /// For a branch outcome, an input that gets to its condition.
    pub reached_by: Option<usize>,
    /// How many questions have been about it before.
    pub asked: u32,
}

#[derive(Default)]
pub struct Gaps {
    asked: HashMap<Covered, u32>,
}

impl Gaps {
    /// Those that have been asked about least. Untaken outcomes of conditions that runs get to go first,
    /// and on their own: most other elements lie behind one, or can't happen.
    pub fn next(&mut self, analyzer: &Analyzer) -> Vec<Gap> {
        let (pcfg, frontier) = (analyzer.pcfg, analyzer.frontier());
        let (mut gaps, mut seen) = (Vec::new(), HashSet::new());
        let mut add = |element: Covered, reached_by| {
            let asked = self.asked.get(&element).copied().unwrap_or_default();
            gaps.extend(seen.insert(element).then_some(Gap { element, reached_by, asked }));
        };
        for branches in criteria::ALL.iter().filter(|criterion| criterion.name == "branches") {
            analyzer.passing.rows(pcfg, branches, |row| {
                if let Element::Edge { function, edge, .. } = row.element
                    && row.status(row.last).counts()
                    && let Some(input) = frontier.get(&(function, edge))
                {
                    add((Element::Edge { function, edge, rank: None }, Rounds::default()), Some(*input));
                }
            });
        }
        for criterion in analyzer.criteria {
            let mut first = None;
            analyzer.passing.rows(pcfg, criterion, |row| {
                let is_control_flow =
                    matches!(row.element, Element::Line { .. } | Element::Node { .. } | Element::Edge { .. });
                if first.is_none() && !is_control_flow {
                    first = row.uncovered().next().map(|rounds| (row.element, rounds));
                }
            });
            first.into_iter().for_each(|element| add(element, None));
        }

        let turn = |gap: &Gap| (gap.asked, gap.reached_by.is_none());
        let earliest = gaps.iter().map(turn).min();
        gaps.retain(|gap| Some(turn(gap)) == earliest);
        gaps.truncate(MOST);
        self.asked.extend(gaps.iter().map(|gap| (gap.element, gap.asked + 1)));
        gaps
    }
}
