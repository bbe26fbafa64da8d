//! Chooses the uncovered elements that `vali waive` writes waivers for, and makes those waivers.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use vali_elem::{Criterion, Element, IterationPair, Selector, Waiver, Waivers, criteria};

use super::apply::shape;
use crate::naming::lookup::{FoundElement, Lookup};
use crate::text::printable;
use crate::{ElementAt, Scope, Status};

/// The most elements that are waived by id at once.
const MAX_IDS: u64 = 10_000;

/// The uncovered elements among those that the user has chosen.
pub struct ElementsToWaive {
    /// How many there are. An element of several criteria counts once.
    pub count: u64,
    /// The elements, each with a criterion that has it. The list may be cut short if `count` exceeds
    /// [`MAX_IDS`].
    elements: Vec<(ElementAt, &'static Criterion)>,
}

/// The elements that `ids` name, each with the iterations that are named. An id that is unknown, or whose
/// element is covered, is an error.
fn elements_with_ids(
    scope: &Scope,
    ids: &[u64],
    is_candidate: &dyn Fn(&Element, bool) -> bool,
) -> Result<HashMap<Element, Vec<IterationPair>>> {
    let wanted = &ids.iter().copied().collect();
    let found =
        Lookup { pcfg: scope.evidence.pcfg, names: scope.names, wanted, is_candidate, unfolds: false }.run();
    if let Some(id) = ids.iter().find(|id| !found.iter().any(|found| found.id == **id)) {
        bail!(
            "no chosen element has the id {id:016x} in this view; give the -n, -k and --context that listed it"
        );
    }
    let mut elements = HashMap::<Element, Vec<IterationPair>>::new();
    for FoundElement { element, iterations, id } in found {
        ensure!(
            !scope.evidence.coverage.has(&(element, iterations)),
            "{id:016x} is covered, so it needs no waiver"
        );
        elements.entry(element).or_default().push(iterations);
    }
    Ok(elements)
}

impl ElementsToWaive {
    /// The uncovered elements that `selector` has, and that have one of `ids` if there are any.
    pub fn new(scope: &Scope, selector: &Selector, ids: &[u64]) -> Result<ElementsToWaive> {
        let pcfg = scope.evidence.pcfg;
        let matcher =
            Waivers::new(pcfg.program, vec![Waiver { selector: selector.clone(), ..Waiver::default() }]);
        let is_selected =
            &|element: &Element, by_iteration| !matcher.selecting(pcfg, element, by_iteration).is_empty();
        let with_ids = if ids.is_empty() { None } else { Some(elements_with_ids(scope, ids, is_selected)?) };

        // An element of several criteria is written under the narrowest one.
        let mut asked: Vec<&Criterion> = criteria::ALL.iter().collect();
        asked.retain(|criterion| selector.criteria.is_empty() || selector.criteria.contains(criterion));
        asked.sort_by_key(|criterion| criterion.kinds.len());

        let mut chosen = ElementsToWaive { count: 0, elements: Vec::new() };
        let mut seen = HashSet::new();
        for criterion in asked {
            scope.for_each_element(criterion, |statuses| {
                let element = statuses.element;
                if !is_selected(&element, criterion.by_iteration) || !seen.insert((element, statuses.last)) {
                    return;
                }
                let (iterations, count) = match &with_ids {
                    None => {
                        let room = MAX_IDS.saturating_sub(chosen.count) as usize;
                        (statuses.uncovered().take(room).collect(), statuses.tally().uncovered)
                    }
                    Some(with_ids) => {
                        let mut iterations = with_ids.get(&element).cloned().unwrap_or_default();
                        iterations
                            .retain(|pair| (*pair != IterationPair::default()) == criterion.by_iteration);
                        iterations.retain(|pair| statuses.status(*pair) == Status::Uncovered);
                        let count = iterations.len() as u64;
                        (iterations, count)
                    }
                };
                chosen.count = chosen.count.saturating_add(count);
                chosen.elements.extend(iterations.into_iter().map(|pair| ((element, pair), criterion)));
            });
        }
        ensure!(!seen.is_empty(), "no element of this view is among those chosen");
        Ok(chosen)
    }

    /// Waivers by id, one for each file and `shape`. Also gives each id's element in words, for a comment
    /// beside the id. It is an error if more than `MAX_IDS` elements are chosen.
    pub fn waivers(&self, scope: &Scope, reason: &str) -> Result<(Vec<Waiver>, HashMap<u64, String>)> {
        ensure!(
            self.count <= MAX_IDS,
            "{} uncovered elements are chosen, and at most {MAX_IDS} can be written by id; choose fewer, or use --rule",
            self.count
        );
        let names = scope.names;
        let needs_callers = scope.sites_needing_callers();
        let mut waivers = BTreeMap::<_, Waiver>::new();
        let mut sentences = HashMap::new();
        for ((element, iterations), criterion) in &self.elements {
            let file =
                names.ends(element, *iterations).points().next().map(|point| names.base().join(&point.file));
            let waiver =
                waivers.entry((file, shape(names, element))).or_insert_with_key(|(file, shape)| Waiver {
                    reason: reason.into(),
                    selector: Selector { file: file.clone(), ..Selector::default() },
                    view: Some(scope.evidence.pcfg.view.clone()),
                    shape: Some(shape.clone()),
                    ..Waiver::default()
                });
            if !waiver.selector.criteria.contains(criterion) {
                waiver.selector.criteria.push(criterion);
            }
            let id = names.id_key(element).id_at(*iterations);
            waiver.ids.insert(id);
            sentences.insert(id, printable(&names.sentence(element, *iterations, false, &needs_callers)));
        }
        Ok((waivers.into_values().collect(), sentences))
    }
}
