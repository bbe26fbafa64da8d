//! A search's *goals* are the required elements that it aims at. This tracks which of them its passing runs
//! have covered.

use std::collections::HashSet;

use vali_elem::{Criterion, Element, IterationPair, Pcfg};
use vali_eval::{Coverage, ElementAt, ElementStatuses, Status};

pub struct Goals<'a> {
    pub pcfg: &'a Pcfg<'a>,
    pub criteria: &'a [&'static Criterion],
    /// The coverage of the runs that passed. Other runs don't count, since they can't become tests.
    pub covered: Coverage,
    /// The only elements that may be goals, such as those inside one function. `None` means all.
    scope: Option<HashSet<Element>>,
}

impl<'a> Goals<'a> {
    /// Every element that `criteria` require is a goal, and none is covered yet.
    pub fn new(pcfg: &'a Pcfg<'a>, criteria: &'a [&'static Criterion]) -> Self {
        Goals { pcfg, criteria, covered: Coverage::default(), scope: None }
    }

    /// Keeps only the goals that are among `elements`.
    pub fn restricted_to(self, elements: impl IntoIterator<Item = Element>) -> Self {
        Goals { scope: Some(elements.into_iter().collect()), ..self }
    }

    fn is_in_scope(&self, element: &Element) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.contains(element))
    }

    /// The goals of `criterion`, each with its status at every required iteration.
    pub fn rows(&self, criterion: &'static Criterion) -> impl Iterator<Item = ElementStatuses> {
        criterion
            .required(self.pcfg)
            .filter(|(element, _)| self.is_in_scope(element))
            .map(|(element, last)| self.covered.statuses(self.pcfg, element, last))
    }

    /// The uncovered goals of `criterion`, each with its earliest uncovered iterations. [`Covered`] is just
    /// an element with iterations, whether or not a run has covered it.
    pub fn uncovered(&self, criterion: &'static Criterion) -> impl Iterator<Item = ElementAt> {
        self.rows(criterion).filter_map(|row| Some((row.element, row.uncovered().next()?)))
    }

    /// Whether a message from this send to this receive, at these iterations, would reach a new goal.
    pub fn wants_message(&self, &(edge, iterations): &ElementAt) -> bool {
        let Element::Message { send, receive, .. } = edge else { return false };
        let are_required = self.pcfg.last_iterations(&edge).is_some_and(|last| iterations.is_within(last));
        let has_open_goal = |criterion: &&Criterion| {
            if criterion.by_iteration && !are_required {
                return false;
            }
            let iterations = if criterion.by_iteration { iterations } else { IterationPair::default() };
            let is_open = |element: Element| {
                criterion.concerns(self.pcfg, &element)
                    && self.is_in_scope(&element)
                    && self.covered.status(self.pcfg, &(element, iterations)) == Status::Uncovered
            };
            !self.covered.has(&(edge, iterations)) && self.pcfg.elements_on(send, receive).any(is_open)
        };
        self.criteria.iter().any(has_open_goal)
    }
}
