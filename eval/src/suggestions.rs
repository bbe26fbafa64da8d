//! Picks the few uncovered elements that are most worth a test, for a report's "Next to cover".
//!
//! Each criterion gives a list, which starts with the elements that another arrival order of a recorded job would
//! cover, since those are sure to be feasible. The suggestions are then taken from the lists in turn.

use std::collections::HashSet;

use vali_elem::{Criterion, Element, IterationPair, criteria};

use crate::{ElementAt, Evidence, Scope, Status};

/// If the user has chosen no criteria, suggestions come from these.
const DEFAULT_CRITERIA: [&Criterion; 7] = [
    criteria::ALL_SYNC_EVENTS_LOOP,
    criteria::ALL_EVENTS_S_LOOP,
    criteria::ALL_EVENTS_R_LOOP,
    criteria::LINES,
    criteria::ALL_OMP_CONSTRUCTS,
    criteria::BRANCHES,
    criteria::ALL_EDGES_S,
];
/// How many of the latest jobs are searched for other arrival orders.
const RECENT_JOBS: usize = 8;

/// At most `limit` uncovered elements of the `chosen` criteria, the most promising first.
pub fn next(scope: &Scope, chosen: &[&Criterion], limit: usize) -> Vec<ElementAt> {
    let reachable = reachable_by_other_orders(scope);
    let is_chosen = !chosen.is_empty();
    let mut lists: Vec<_> = (if is_chosen { chosen } else { &DEFAULT_CRITERIA }.iter())
        .map(|criterion| candidates(scope, criterion, &reachable, is_chosen, limit).into_iter())
        .collect();
    let mut suggestions = Vec::new();
    for _ in 0..limit {
        // The first list gives two at a time, so that both halves of a swapped order appear.
        for list in [0].into_iter().chain(0..lists.len()) {
            if let Some(suggestion) = lists[list].next()
                && !suggestions.contains(&suggestion)
            {
                suggestions.push(suggestion);
            }
        }
    }
    suggestions.truncate(limit);
    if suggestions.is_empty() && !is_chosen && limit > 0 {
        // Only pairs of iterations can be left, which are suggested only when their criterion is chosen.
        return next(scope, &[criteria::ALL_SYNC_EVENTS_LOOP], limit);
    }
    suggestions
}

/// The sync edges that other arrival orders of the latest jobs would cover, with the earliest receives first.
fn reachable_by_other_orders(scope: &Scope) -> Vec<ElementAt> {
    let Evidence { pcfg, jobs, .. } = *scope.evidence;
    let recent = jobs.iter().rev().filter(|events| pcfg.view.counts(events.job.size)).take(RECENT_JOBS);
    let mut edges: Vec<ElementAt> = recent.flat_map(|events| events.alternative_edges()).copied().collect();
    edges.retain(|(element, _)| scope.has(element));
    edges.sort_unstable_by_key(|(element, iterations)| (iterations.receive, *element, *iterations));
    edges
}

/// One criterion's uncovered elements: up to `limit` of those in `reachable`, and then up to `limit` others.
/// `is_chosen` says that the user asked for the criterion.
fn candidates(
    scope: &Scope,
    criterion: &Criterion,
    reachable: &[ElementAt],
    is_chosen: bool,
    limit: usize,
) -> Vec<ElementAt> {
    let Evidence { pcfg, coverage, .. } = *scope.evidence;
    let as_required = |&(element, iterations): &ElementAt| {
        let iterations = if criterion.by_iteration { iterations } else { IterationPair::default() };
        iterations.is_within(criterion.last_iterations(pcfg, &element)?).then_some((element, iterations))
    };
    let mut seen = HashSet::new();
    let certain: Vec<ElementAt> = (reachable.iter())
        .filter(|(element, _)| criterion.concerns(pcfg, element))
        .filter_map(as_required)
        .filter(|candidate| coverage.status(pcfg, candidate) == Status::Uncovered && seen.insert(*candidate))
        .take(limit)
        .collect();

    let mut others = Vec::new();
    scope.for_each_element(criterion, |statuses| {
        let room = limit.saturating_sub(others.len());
        // Many pairs of iterations that no proof rules out can't happen either, so they are suggested only if
        // their criterion is chosen. If it is not, any other element is named only at its first uncovered
        // iteration.
        let is_pair = matches!(statuses.element, Element::Message { .. }) && criterion.by_iteration;
        let wanted = if is_chosen { room } else { room.min(usize::from(!is_pair)) };
        let uncovered = statuses.uncovered().map(|iterations| (statuses.element, iterations));
        others.extend(uncovered.filter(|candidate| !seen.contains(candidate)).take(wanted));
    });
    [certain, others].concat()
}
