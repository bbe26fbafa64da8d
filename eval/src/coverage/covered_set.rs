//! The set of elements that runs have covered, and the statuses that this gives to a criterion's elements.
//! `measure.rs` fills the set from traces.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use vali_elem::{Criterion, Element, IterationPair, Pcfg};

use crate::{ElementAt, ElementStatuses, Status, Tally};

/// What is known of one covered element.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Hit {
    /// The required iterations at which it was covered, each with whether that was in the current build.
    iterations: BTreeMap<IterationPair, bool>,
    /// It was covered in the [current build](crate::Events::is_current), so the analysis should have
    /// predicted it.
    in_current_build: bool,
}

/// The elements that some runs have covered, whichever criteria require them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    hits: HashMap<Element, Hit>,
}

fn statuses(pcfg: &Pcfg, element: Element, last: IterationPair, hit: Option<&Hit>) -> ElementStatuses {
    let feasible = pcfg.feasible_iterations(&element);
    let seen = match hit {
        Some(hit) if last == IterationPair::default() => vec![(last, hit.in_current_build)],
        Some(hit) => hit.iterations.iter().map(|(pair, is_current)| (*pair, *is_current)).collect(),
        None => Vec::new(),
    };
    let disproving: BTreeSet<IterationPair> = seen
        .iter()
        .filter(|(iterations, is_current)| *is_current && !feasible.contains(*iterations))
        .map(|(iterations, _)| *iterations)
        .collect();
    let covered = seen.into_iter().map(|(iterations, _)| iterations).collect();
    let waived = pcfg.waived(&element, last);
    ElementStatuses { element, last, covered, unexpected: false, disproving, feasible, waived }
}

impl Coverage {
    /// Marks `element` as covered as a whole, and at those of `iterations` that are required. A def-use pair
    /// or a message also covers its def.
    pub(crate) fn insert(
        &mut self,
        pcfg: &Pcfg,
        element: Element,
        iterations: impl IntoIterator<Item = IterationPair>,
        in_current_build: bool,
    ) {
        let hit = self.hits.entry(element).or_default();
        hit.in_current_build |= in_current_build;
        if let Some(last) = pcfg.last_iterations(&element) {
            for pair in iterations.into_iter().filter(|pair| pair.is_within(last)) {
                *hit.iterations.entry(pair).or_default() |= in_current_build;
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
        self.hits.entry(def).or_default().in_current_build |= in_current_build;
    }

    pub fn merge(&mut self, other: Coverage) {
        for (element, added) in other.hits {
            let hit = self.hits.entry(element).or_default();
            hit.in_current_build |= added.in_current_build;
            for (pair, is_current) in added.iterations {
                *hit.iterations.entry(pair).or_default() |= is_current;
            }
        }
    }

    /// Visits the statuses of the criterion's required elements in order. Then it visits the *unexpected*
    /// elements, which a run of the current build covered although the analysis had not listed them.
    pub fn for_each_element(
        &self,
        pcfg: &Pcfg,
        criterion: &Criterion,
        mut visit: impl FnMut(ElementStatuses),
    ) {
        let mut predicted = HashSet::<&Element>::new();
        for (element, last) in criterion.required(pcfg) {
            let (key, hit) = self.hits.get_key_value(&element).unzip();
            predicted.extend(key);
            visit(statuses(pcfg, element, last, hit));
        }
        let is_unexpected = |(element, hit): &(&Element, &Hit)| {
            hit.in_current_build && criterion.concerns(pcfg, element) && !predicted.contains(element)
        };
        let mut unexpected: Vec<_> = self.hits.iter().filter(is_unexpected).collect();
        unexpected.sort_unstable_by_key(|(element, _)| *element);
        for (&element, hit) in unexpected {
            if let Some(last) = criterion.last_iterations(pcfg, &element) {
                visit(ElementStatuses { unexpected: true, ..statuses(pcfg, element, last, Some(hit)) });
            }
        }
    }

    /// The statuses of a required element up to its `last` iterations, or as a whole if those are 0.
    pub fn statuses(&self, pcfg: &Pcfg, element: Element, last: IterationPair) -> ElementStatuses {
        statuses(pcfg, element, last, self.hits.get(&element))
    }

    /// The status of a required element at these iterations, or as a whole if they are 0.
    pub fn status(&self, pcfg: &Pcfg, covered @ (element, iterations): &ElementAt) -> Status {
        if self.has(covered) {
            Status::Covered
        } else {
            statuses(pcfg, *element, *iterations, None).status(*iterations)
        }
    }

    pub fn tally(&self, pcfg: &Pcfg, criterion: &Criterion) -> Tally {
        let mut tally = Tally::default();
        self.for_each_element(pcfg, criterion, |statuses| tally.add(&statuses));
        tally
    }

    /// The covered elements that count for one of `criteria`. Unlike [`Coverage::for_each_element`], this takes no
    /// longer when many elements are uncovered.
    pub fn covered(&self, pcfg: &Pcfg, criteria: &[&Criterion]) -> HashSet<ElementAt> {
        use vali_elem::ElementKind::{Defs, FarthestDefs};
        let mut covered = HashSet::new();
        for (element, hit) in &self.hits {
            let is_def = |criterion: &Criterion| {
                matches!((element, criterion.kinds), (Element::Def { .. }, [Defs | FarthestDefs]))
            };
            for criterion in
                criteria.iter().filter(|criterion| criterion.concerns(pcfg, element) || is_def(criterion))
            {
                if criterion.by_iteration {
                    covered.extend(hit.iterations.keys().map(|pair| (*element, *pair)));
                } else {
                    covered.insert((*element, IterationPair::default()));
                }
            }
        }
        covered
    }

    /// Each covered element as a whole, and again at each of its covered iterations.
    pub(crate) fn all(&self) -> impl Iterator<Item = ElementAt> {
        self.hits.iter().flat_map(|(element, hit)| {
            let iterations = hit.iterations.keys().copied();
            [IterationPair::default()].into_iter().chain(iterations).map(|pair| (*element, pair))
        })
    }

    pub fn elements(&self) -> impl Iterator<Item = &Element> {
        self.hits.keys()
    }

    /// Whether the element is covered at these iterations, or at all if they are 0.
    pub fn has(&self, (element, iterations): &ElementAt) -> bool {
        self.hits.get(element).is_some_and(|hit| {
            *iterations == IterationPair::default() || hit.iterations.contains_key(iterations)
        })
    }
}
