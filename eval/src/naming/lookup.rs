//! From ids back to elements. An id is a hash, so this tries elements in turn, and grids from their corner.

use std::collections::{BTreeSet, HashSet};

use vali_elem::{Criterion, Element, End, Pcfg, Rounds, criteria};

use super::ends::id_at;
use super::names::Names;
use crate::Covered;

/// The most elements of one criterion that a report lists one by one.
pub const MAX_LISTED: u64 = 2_000_000;

/// The required element with this id.
pub fn find_element(pcfg: &Pcfg, names: &Names, id: u64) -> Option<Covered> {
    let found =
        Lookup { pcfg, names, wanted: &HashSet::from([id]), may_be: &|_, _| true, unfolds: false }.run();
    found.elements.first().map(|(element, rounds, _)| (*element, *rounds))
}

pub(crate) struct Lookup<'a> {
    pub pcfg: &'a Pcfg<'a>,
    pub names: &'a Names<'a>,
    pub wanted: &'a HashSet<u64>,
    /// Whether an element, by itself or by iteration, is worth trying.
    pub may_be: &'a dyn Fn(&Element, bool) -> bool,
    /// An id of the folded view finds that element on each rank.
    pub unfolds: bool,
}

#[derive(Default)]
pub(crate) struct Found {
    pub elements: BTreeSet<(Element, Rounds, u64)>,
    ids: HashSet<u64>,
}

/// An element's last iterations under another `k`.
fn last_under(pcfg: &Pcfg, element: &Element, last: Rounds, k: u32) -> Rounds {
    let side = |end: &End, last: u32| if last == 0 { 0 } else { k.saturating_pow(pcfg.depth(&end.site)) };
    match element {
        Element::Message { send, receive, .. } => {
            Rounds::new(side(send, last.send.0), side(receive, last.receive.0))
        }
        Element::Event { end, .. } | Element::Fill { end } => {
            Rounds::new(side(end, last.send.0), side(end, last.receive.0))
        }
        _ => last,
    }
}

impl Lookup<'_> {
    /// It finds whatever a listing under this or a lower `k` can hold, and as many open iterations again.
    pub fn run(&self) -> Found {
        let mut found = Found::default();
        let plain = criteria::ALL.iter().filter(|criterion| !criterion.by_iteration);
        for family in BTreeSet::from_iter(plain.flat_map(|criterion| criterion.families)) {
            for element in family.list(self.pcfg).filter(|element| (self.may_be)(element, false)) {
                self.test(element, &mut self.keys(&element), [Rounds::default()].into_iter(), &mut found);
            }
        }
        criteria::ALL
            .iter()
            .filter(|own| own.by_iteration)
            .for_each(|own| self.search_grids(own, &mut found));
        found
    }

    fn keys(&self, element: &Element) -> Vec<String> {
        let folded = Some(element.without_ranks().0).filter(|folded| self.unfolds && folded != element);
        [*element].iter().chain(&folded).map(|own| self.names.id_key(own)).collect()
    }

    fn test(
        &self,
        element: Element,
        keys: &mut [String],
        all: impl Iterator<Item = Rounds>,
        found: &mut Found,
    ) {
        for rounds in all {
            for id in keys.iter_mut().map(|key| id_at(key, rounds)).filter(|id| self.wanted.contains(id)) {
                found.elements.insert((element, rounds, id));
                found.ids.insert(id);
            }
        }
    }

    fn search_grids(&self, criterion: &Criterion, found: &mut Found) {
        let (pcfg, is_done) = (self.pcfg, |found: &Found| found.ids.len() == self.wanted.len());
        if is_done(found) {
            return;
        }
        let rows = criterion.required(pcfg).filter(|(element, _)| (self.may_be)(element, true));
        let mut rows =
            Vec::from_iter(rows.take(MAX_LISTED as usize).map(|(own, last)| (own, last, self.keys(&own))));
        for k in 1..=pcfg.view.k {
            let sizes = rows.iter().map(|(element, last, _)| last_under(pcfg, element, *last, k).count());
            if sizes.fold(0, u64::saturating_add) > MAX_LISTED {
                let mut room = MAX_LISTED as usize;
                for (element, last, keys) in &mut rows {
                    let open = pcfg.open(element);
                    self.test(*element, keys, open.within(*last).take(room), found);
                    room = room.saturating_sub(open.count(*last) as usize);
                }
                return;
            }
            for (element, last, keys) in &mut rows {
                let [before, now] = [k - 1, k].map(|k| last_under(pcfg, element, *last, k));
                let shell = (now.send.0.min(1)..=now.send.0).flat_map(|send| {
                    let is_new = k == 1 || send > before.send.0;
                    let first = if is_new { now.receive.0.min(1) } else { before.receive.0 + 1 };
                    (first..=now.receive.0).map(move |receive| Rounds::new(send, receive))
                });
                self.test(*element, keys, shell, found);
            }
            if is_done(found) {
                return;
            }
        }
    }
}
