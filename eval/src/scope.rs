//! The elements that a report is about: all, or those on changed lines.

use std::collections::{BTreeSet, HashMap};

use vali_elem::{CallRef, Criterion, Element, Rounds, Site};

use crate::{Changes, Evidence, Names, Row, Status, Tally};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub evidence: &'a Evidence<'a>,
    pub names: &'a Names<'a>,
    pub changes: Option<&'a Changes>,
}

impl Scope<'_> {
    /// With changes, an element is in scope if any of its ends, or any caller of one, is on a changed line.
    pub fn has(&self, element: &Element) -> bool {
        let Some(changes) = self.changes else { return true };
        if let Element::Node { function, node, .. } = *element {
            let lines = &self.names.program.functions[function].nodes[node].lines;
            return lines.iter().any(|place| changes.has(&self.names.file(function, *place), place.line));
        }
        let ends = self.names.ends(element, Default::default());
        let mut points = ends.points().flat_map(|point| [point].into_iter().chain(&point.via));
        points.any(|point| changes.has(&point.file, point.line))
    }

    /// Tells whether a site's call has other sites too, so that its callers are worth naming.
    pub fn shared_sites(&self) -> impl Fn(&Site) -> bool + use<> {
        let mut sites = HashMap::<CallRef, BTreeSet<Site>>::new();
        self.evidence
            .pcfg
            .ends
            .keys()
            .for_each(|(_, end)| _ = sites.entry(end.site.call).or_default().insert(end.site));
        move |site| sites.get(&site.call).is_none_or(|all| all.len() > 1)
    }

    pub fn rows(&self, criterion: &Criterion, mut visit: impl FnMut(Row)) {
        self.evidence.coverage.rows(self.evidence.pcfg, criterion, |row| {
            if self.has(&row.element) {
                visit(row);
            }
        });
    }

    /// Why a row is infeasible or waived at these iterations, if it is.
    pub fn reason(&self, row: &Row, rounds: Rounds) -> Option<String> {
        let (pcfg, spell) = (self.evidence.pcfg, |function, place| self.names.at(function, place));
        match row.status(rounds) {
            Status::Infeasible => Some(pcfg.why_infeasible(&row.element, rounds, &spell)),
            Status::Waived => row.waived.by(rounds).map(|waiver| pcfg.waivers.all[waiver].reason.clone()),
            Status::Covered | Status::Uncovered => None,
        }
    }

    pub fn tally(&self, criterion: &Criterion) -> Tally {
        let mut tally = Tally::default();
        self.rows(criterion, |row| tally.add(&row));
        tally
    }
}
