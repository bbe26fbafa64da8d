//! Warns of what runs have covered although the analysis had ruled it out.

use std::collections::BTreeSet;

use vali_elem::criteria;

use crate::{Counts, Scope};

/// How many disproved proofs are spelled out.
const SHOWN: usize = 3;

pub(crate) fn warnings(scope: &Scope, all: &[(&'static str, Counts)]) -> Vec<String> {
    let (pcfg, names) = (scope.evidence.pcfg, scope.names);
    let affected = criteria::ALL.iter().zip(all).filter(|(_, (_, counts))| counts.unexpected > 0);
    let (mut disproved, mut named) = (BTreeSet::new(), Vec::new());
    for (criterion, (name, _)) in affected {
        named.push(*name);
        scope.rows(criterion, |row| {
            let first = row.disproving.first().filter(|_| !row.unexpected && disproved.len() < SHOWN);
            disproved.extend(first.map(|rounds| (row.element, *rounds)));
        });
    }
    if named.is_empty() {
        return Vec::new();
    }
    let cause = if pcfg.view.roles.is_empty() { "vali's analysis" } else { "the roles" };
    let summary = format!("runs covered elements that {cause} had ruled out, in {}", named.join(", "));
    let is_shared = scope.shared_sites();
    let wrong = disproved.iter().map(|(element, rounds)| {
        format!(
            "A PROOF IS WRONG: {}, but was called infeasible ({}). It counts as covered. Unless the roles are wrong or \
             the program's behaviour is undefined, this is a bug in vali; --proof-budget 0 does without proofs",
            names.sentence(element, *rounds, true, &is_shared),
            pcfg.why_infeasible(element, *rounds, &|function, place| names.at(function, place)),
        )
    });
    wrong.chain([summary]).collect()
}
