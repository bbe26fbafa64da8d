//! Chooses the uncovered elements that new waivers are written for.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use vali_elem::{Criterion, Element, Rounds, Selector, Waiver, Waivers, criteria};

use super::apply::shape;
use crate::naming::id_at;
use crate::naming::lookup::Lookup;
use crate::text::printable;
use crate::{Covered, Scope, Status};

/// The most that are written by id at once.
const MAX_IDS: u64 = 10_000;

/// The uncovered elements among those that the user has chosen.
pub struct Chosen {
    /// One of several criteria counts once.
    pub count: u64,
    /// The first of them, each with a criterion that has it.
    first: Vec<(Covered, &'static Criterion)>,
}

impl Chosen {
    /// Those that `selector` has, and that have one of `ids` if there are any.
    pub fn new(scope: &Scope, selector: &Selector, ids: &[u64]) -> Result<Chosen> {
        let (pcfg, names) = (scope.evidence.pcfg, scope.names);
        let probe =
            Waivers::new(pcfg.program, vec![Waiver { selector: selector.clone(), ..Waiver::default() }]);
        let may_be =
            &|element: &Element, by_iteration| !probe.selecting(pcfg, element, by_iteration).is_empty();
        let mut named = HashMap::<Element, Vec<Rounds>>::new();
        if !ids.is_empty() {
            let wanted = &HashSet::from_iter(ids.iter().copied());
            let found = Lookup { pcfg, names, wanted, may_be, unfolds: false }.run().elements;
            if let Some(id) = ids.iter().find(|id| !found.iter().any(|own| own.2 == **id)) {
                bail!(
                    "no chosen element has the id {id:016x} in this view; give the -n, -k and --context that listed it"
                );
            }
            for (element, rounds, id) in found {
                let is_covered = scope.evidence.coverage.has(&(element, rounds));
                ensure!(!is_covered, "{id:016x} is covered, so it needs no waiver");
                named.entry(element).or_default().push(rounds);
            }
        }

        let (mut chosen, mut seen) = (Chosen { count: 0, first: Vec::new() }, HashSet::new());
        let mut asked = Vec::from_iter(criteria::ALL);
        asked.retain(|own| selector.criteria.is_empty() || selector.criteria.contains(own));
        asked.sort_by_key(|criterion| criterion.families.len());
        for criterion in asked {
            scope.rows(criterion, |row| {
                if !may_be(&row.element, criterion.by_iteration) || !seen.insert((row.element, row.last)) {
                    return;
                }
                let room = MAX_IDS.saturating_sub(chosen.count) as usize;
                let (own, count) = if ids.is_empty() {
                    (Vec::from_iter(row.uncovered().take(room)), row.tally().uncovered)
                } else {
                    let mut own = named.get(&row.element).cloned().unwrap_or_default();
                    own.retain(|own| (*own != Rounds::default()) == criterion.by_iteration);
                    own.retain(|own| row.status(*own) == Status::Uncovered);
                    let count = own.len() as u64;
                    (own, count)
                };
                chosen.count = chosen.count.saturating_add(count);
                chosen.first.extend(own.into_iter().map(|rounds| ((row.element, rounds), criterion)));
            });
        }
        ensure!(!seen.is_empty(), "no element of this view is among those chosen");
        Ok(chosen)
    }

    /// Waivers by id, one for each file and shape, and each id's element in words.
    pub fn waivers(&self, scope: &Scope, reason: &str) -> Result<(Vec<Waiver>, HashMap<u64, String>)> {
        ensure!(
            self.count <= MAX_IDS,
            "{} uncovered elements are chosen, and at most {MAX_IDS} can be written by id; choose fewer, or use --rule",
            self.count
        );
        let (names, is_shared) = (scope.names, scope.shared_sites());
        let (mut groups, mut words) = (BTreeMap::<_, Waiver>::new(), HashMap::new());
        for ((element, rounds), criterion) in &self.first {
            let file =
                names.ends(element, *rounds).points().next().map(|point| names.base().join(&point.file));
            let waiver =
                groups.entry((file, shape(names, element))).or_insert_with_key(|(file, shape)| Waiver {
                    reason: reason.into(),
                    selector: Selector { file: file.clone(), ..Selector::default() },
                    view: Some(scope.evidence.pcfg.view.clone()),
                    shape: Some(shape.clone()),
                    ..Waiver::default()
                });
            if !waiver.selector.criteria.contains(criterion) {
                waiver.selector.criteria.push(criterion);
            }
            let id = id_at(&mut names.id_key(element), *rounds);
            waiver.ids.insert(id);
            words.insert(id, printable(&names.sentence(element, *rounds, false, &is_shared)));
        }
        Ok((groups.into_values().collect(), words))
    }
}
