//! What runs have exercised, and how that stands against a criterion.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use vali_elem::{Criterion, Element, Pcfg, Rounds};

use crate::{Row, Status, Tally};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Hit {
    /// Those within the element's last iterations, and whether the current build was seen at each.
    rounds: BTreeMap<Rounds, bool>,
    /// It was seen in the current build, so the analysis should have predicted it.
    current: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    hits: HashMap<Element, Hit>,
}

/// An element at the iterations at which a criterion counts it.
pub type Covered = (Element, Rounds);

fn row(pcfg: &Pcfg, element: Element, last: Rounds, hit: Option<&Hit>) -> Row {
    let (open, waived) = (pcfg.open(&element), pcfg.waived(&element, last));
    let seen = match hit {
        Some(hit) if last == Rounds::default() => vec![(last, hit.current)],
        Some(hit) => hit.rounds.iter().map(|(rounds, current)| (*rounds, *current)).collect(),
        None => Vec::new(),
    };
    let disproving = seen.iter().filter(|(rounds, current)| *current && !open.contains(*rounds));
    let disproving = BTreeSet::from_iter(disproving.map(|(rounds, _)| *rounds));
    let covered = seen.into_iter().map(|(rounds, _)| rounds).collect();
    Row { element, last, covered, unexpected: false, disproving, open, waived }
}

impl Coverage {
    /// Notes `element`, and with it the defs that it covers.
    pub(crate) fn insert(
        &mut self,
        pcfg: &Pcfg,
        element: Element,
        rounds: impl IntoIterator<Item = Rounds>,
        current: bool,
    ) {
        let hit = self.hits.entry(element).or_default();
        hit.current |= current;
        if let Some(last) = pcfg.last_rounds(&element) {
            for rounds in rounds.into_iter().filter(|rounds| rounds.is_within(last)) {
                *hit.rounds.entry(rounds).or_default() |= current;
            }
        }
        let def = match element {
            Element::Pair { function, def: Some(def), rank, .. } => {
                Element::Def { function, def, rank, across: false }
            }
            Element::Message { send, def: Some(def), used, .. } => Element::Def {
                function: send.site.call.function,
                def,
                rank: send.rank,
                across: used.is_some(),
            },
            _ => return,
        };
        self.hits.entry(def).or_default().current |= current;
    }

    pub fn merge(&mut self, other: Coverage) {
        for (element, new) in other.hits {
            let hit = self.hits.entry(element).or_default();
            hit.current |= new.current;
            new.rounds
                .into_iter()
                .for_each(|(rounds, current)| *hit.rounds.entry(rounds).or_default() |= current);
        }
    }

    /// The criterion's required elements in order, then any unexpected ones.
    pub fn rows(&self, pcfg: &Pcfg, criterion: &Criterion, mut visit: impl FnMut(Row)) {
        let mut predicted = HashSet::<&Element>::new();
        for (element, last) in criterion.required(pcfg) {
            let hit = self.hits.get_key_value(&element);
            predicted.extend(hit.map(|(key, _)| key));
            visit(row(pcfg, element, last, hit.map(|(_, hit)| hit)));
        }
        let is_unexpected = |(element, hit): &(&Element, &Hit)| {
            hit.current && criterion.concerns(pcfg, element) && !predicted.contains(element)
        };
        let mut unexpected = Vec::from_iter(self.hits.iter().filter(is_unexpected));
        unexpected.sort_unstable_by_key(|(element, _)| *element);
        for (&element, hit) in unexpected {
            if let Some(last) = criterion.last_rounds(pcfg, &element) {
                visit(Row { unexpected: true, ..row(pcfg, element, last, Some(hit)) });
            }
        }
    }

    /// A required element up to its `last` iterations, or by itself if those are 0.
    pub fn row(&self, pcfg: &Pcfg, element: Element, last: Rounds) -> Row {
        row(pcfg, element, last, self.hits.get(&element))
    }

    /// Of a required element at these iterations, or by itself if they are 0.
    pub fn status(&self, pcfg: &Pcfg, covered @ (element, rounds): &Covered) -> Status {
        if self.has(covered) { Status::Covered } else { row(pcfg, *element, *rounds, None).status(*rounds) }
    }

    pub fn tally(&self, pcfg: &Pcfg, criterion: &Criterion) -> Tally {
        let mut tally = Tally::default();
        self.rows(pcfg, criterion, |row| tally.add(&row));
        tally
    }

    /// All that it holds which counts for one of `criteria`. Unlike [`Coverage::rows`], this takes no
    /// longer for there being many uncovered elements.
    pub fn covered(&self, pcfg: &Pcfg, criteria: &[&Criterion]) -> HashSet<Covered> {
        use vali_elem::Family::{Defs, FarthestDefs};
        let mut covered = HashSet::new();
        for (element, hit) in &self.hits {
            let is_def = |criterion: &Criterion| {
                matches!((element, criterion.families), (Element::Def { .. }, [Defs | FarthestDefs]))
            };
            for criterion in
                criteria.iter().filter(|criterion| criterion.concerns(pcfg, element) || is_def(criterion))
            {
                match criterion.by_iteration {
                    true => covered.extend(hit.rounds.keys().map(|rounds| (*element, *rounds))),
                    false => _ = covered.insert((*element, Rounds::default())),
                }
            }
        }
        covered
    }

    /// Each element by itself, and again at each of its iterations.
    pub(crate) fn all(&self) -> impl Iterator<Item = Covered> {
        self.hits.iter().flat_map(|(element, hit)| {
            [Rounds::default()].into_iter().chain(hit.rounds.keys().copied()).map(|rounds| (*element, rounds))
        })
    }

    pub fn elements(&self) -> impl Iterator<Item = &Element> {
        self.hits.keys()
    }

    /// Whether it has `element` at these iterations, or at all if they are 0.
    pub fn has(&self, (element, rounds): &Covered) -> bool {
        self.hits
            .get(element)
            .is_some_and(|hit| *rounds == Rounds::default() || hit.rounds.contains_key(rounds))
    }
}
