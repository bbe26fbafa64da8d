//! Picks the uncovered elements that are most worth a test.

use std::collections::HashSet;

use vali_elem::{Criterion, Element, Rounds, criteria};

use crate::{Covered, Evidence, Scope, Status};

/// Without a choice of criteria, suggestions come from these in turn.
const TELLING: [&str; 7] = [
    "all-sync-events-loop",
    "all-events-s-loop",
    "all-events-r-loop",
    "lines",
    "all-omp-constructs",
    "branches",
    "all-edges-s",
];
/// How many of the latest jobs are searched for other arrival orders.
const RECENT: usize = 8;

/// Elements that another arrival order of a recorded job would cover come first, since they can happen.
pub fn next(scope: &Scope, chosen: &[&Criterion], most: usize) -> Vec<Covered> {
    let Evidence { pcfg, coverage, jobs, .. } = *scope.evidence;
    let recent = jobs.iter().rev().filter(|events| pcfg.view.counts(events.job.size)).take(RECENT);
    let mut possible = Vec::from_iter(recent.flat_map(|events| events.rivals()).copied());
    possible.retain(|(element, _)| scope.has(element));
    possible.sort_unstable_by_key(|(element, rounds)| (rounds.receive, *element, *rounds));

    let telling = Vec::from_iter(TELLING.iter().filter_map(|name| criteria::named(name).ok()));
    let pick = |criterion: &&Criterion| {
        let own = possible.iter().filter(|(element, _)| criterion.concerns(pcfg, element)).filter_map(
            |&(element, rounds)| {
                let rounds = if criterion.by_iteration { rounds } else { Rounds::default() };
                rounds.is_within(criterion.last_rounds(pcfg, &element)?).then_some((element, rounds))
            },
        );
        let mut seen = HashSet::new();
        let is_gap = |covered: &Covered| coverage.status(pcfg, covered) == Status::Uncovered;
        let mut picked = Vec::from_iter(own.filter(|own| is_gap(own) && seen.insert(*own)).take(most));
        let mut others = Vec::new();
        scope.rows(criterion, |row| {
            let room = most.saturating_sub(others.len());
            // Many pairs of iterations that no proof rules out can't happen either, so they wait to be asked
            // for. Unasked, only the first gap in a row is worth naming.
            let is_pair = matches!(row.element, Element::Message { .. }) && criterion.by_iteration;
            let from_row = if !chosen.is_empty() { room } else { room.min(usize::from(!is_pair)) };
            others.extend(
                row.uncovered()
                    .map(|rounds| (row.element, rounds))
                    .filter(|c| !seen.contains(c))
                    .take(from_row),
            );
        });
        picked.extend(others);
        picked.into_iter()
    };
    let mut lists = Vec::from_iter(if chosen.is_empty() { &telling } else { chosen }.iter().map(pick));
    let mut suggestions = Vec::new();
    // The first list may give two at a time, so that both halves of a swapped order appear.
    for index in (0..most).flat_map(|_| [0].into_iter().chain(0..lists.len())).collect::<Vec<_>>() {
        suggestions.extend(lists[index].next().filter(|next| !suggestions.contains(next)));
    }
    suggestions.truncate(most);
    if suggestions.is_empty() && chosen.is_empty() && most > 0 {
        return next(scope, &telling[..1], most);
    }
    suggestions
}
