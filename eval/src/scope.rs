//! The elements that a report is about: all of them or, with `--changed-since`, those on changed lines.
//! Every format asks a [`Scope`] for statuses, so that they all count alike.

use std::collections::{BTreeSet, HashMap};

use vali_elem::{CallRef, Criterion, Element, IterationPair, Site};

use crate::{Changes, ElementStatuses, Evidence, Names, Status, Tally};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub evidence: &'a Evidence<'a>,
    pub names: &'a Names<'a>,
    /// With `Some`, only the elements on the changed lines are in scope, even if no line has changed.
    pub changes: Option<&'a Changes>,
}

impl Scope<'_> {
    /// With changes, an element is in scope if any of its [`crate::Ends`], or a caller of an end, is on a
    /// changed line. For a node, any of its lines will do.
    pub(crate) fn has(&self, element: &Element) -> bool {
        let Some(changes) = self.changes else { return true };
        if let Element::Node { function, node, .. } = *element {
            let lines = &self.names.program.functions[function].nodes[node].lines;
            return lines.iter().any(|place| changes.has(&self.names.file(function, *place), place.line));
        }
        let ends = self.names.ends(element, IterationPair::default());
        let mut points = ends.points().flat_map(|point| [point].into_iter().chain(&point.via));
        points.any(|point| changes.has(&point.file, point.line))
    }

    /// Gives a test for whether a site must be named with its callers. It must if its call is reached through
    /// other callers too, as an `MPI_Send` inside a helper function may be.
    pub fn sites_needing_callers(&self) -> impl Fn(&Site) -> bool + use<> {
        let mut sites_of_call = HashMap::<CallRef, BTreeSet<Site>>::new();
        for (_, end) in self.evidence.pcfg.ends.keys() {
            sites_of_call.entry(end.site.call).or_default().insert(end.site);
        }
        move |site| sites_of_call.get(&site.call).is_none_or(|sites| sites.len() > 1)
    }

    /// Visits the statuses of each of a criterion's elements that is in scope.
    pub fn for_each_element(&self, criterion: &Criterion, mut visit: impl FnMut(ElementStatuses)) {
        self.evidence.coverage.for_each_element(self.evidence.pcfg, criterion, |statuses| {
            if self.has(&statuses.element) {
                visit(statuses);
            }
        });
    }

    /// Why an element is infeasible or waived at these iterations, if it is.
    pub fn reason(&self, statuses: &ElementStatuses, iterations: IterationPair) -> Option<String> {
        let pcfg = self.evidence.pcfg;
        let name_place = |function, place| self.names.at(function, place);
        match statuses.status(iterations) {
            Status::Infeasible => Some(pcfg.why_infeasible(&statuses.element, iterations, &name_place)),
            Status::Waived => {
                statuses.waived.by(iterations).map(|waiver| pcfg.waivers.all[waiver].reason.clone())
            }
            Status::Covered | Status::Uncovered => None,
        }
    }

    pub fn tally(&self, criterion: &Criterion) -> Tally {
        let mut tally = Tally::default();
        self.for_each_element(criterion, |statuses| tally.add(&statuses));
        tally
    }
}
