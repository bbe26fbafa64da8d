//! Searches for the invocations that cover most of some chosen functions. Unit tests take their state from those.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use vali_elem::{Element, Pcfg};
use vali_eval::Layouts;
use vali_exec::Invocation;
use vali_model::FunctionId;

use super::analyzer::Analyzer;
use super::corpus::Corpus;
use super::downsizing::downsized;
use super::generation::{existing_cases, planner, runner};
use super::llm::Proposer;
use super::request::{Progress, Request};
use super::search_loop::Search;
use crate::engine::goals::Goals;

const MAX_INVOCATIONS: usize = 24;
/// The search ends after so many runs in a row that gained nothing.
const PATIENCE: usize = 600;

fn is_in(element: &Element, functions: &HashSet<FunctionId>) -> bool {
    matches!(element, Element::Edge { function, .. } | Element::Function { function, .. } if functions.contains(function))
}

/// A few invocations that pass, and that together take all the branches of `functions` that any run has taken. The
/// criteria of `request` must be those of functions and branches. `report` is called after each run.
pub fn invocations_covering(
    mut request: Request,
    pcfg: &Pcfg,
    layouts: &Layouts,
    functions: HashSet<FunctionId>,
    report: &mut dyn FnMut(Progress),
) -> Result<Vec<Invocation>> {
    request.start = downsized(&request, &runner(&request, pcfg, layouts)?, pcfg)?;
    let request = &request;
    let cases = existing_cases(request);
    let planner = planner(request, pcfg.program, cases.len())?;
    let required = request.criteria.iter().flat_map(|criterion| criterion.required(pcfg));
    let goals = required.map(|(element, _)| element).filter(|element| is_in(element, &functions));
    let mut analyzer = Analyzer::new(Goals::new(pcfg, request.criteria).restricted_to(goals));
    analyzer.focus.clone_from(&functions);
    let mut search = Search::new(request, runner(request, pcfg, layouts)?, analyzer, planner);
    search.patience = PATIENCE;
    search.writes_cases = false;
    let runs_of_cases = search.run_existing_cases(&cases)?;
    search.run_given_invocation()?;
    search.build_on(runs_of_cases);
    std::thread::scope(|scope| search.run_rest(Proposer::new(scope, request, String::new()), report))?;
    Ok(choose(&search.corpus, &functions, &request.start))
}

/// The invocation that the search has started from comes first. Then comes the one that adds most, again and again, and then the best for each
/// rank count that is still missing, since many faults show only at some counts. If none covers anything, the first is the only one.
fn choose(corpus: &Corpus, functions: &HashSet<FunctionId>, given: &Invocation) -> Vec<Invocation> {
    let is_wanted = |number: &usize| is_in(&corpus.elements[*number].0, functions);
    let reliable = corpus.candidates.iter().filter(|candidate| {
        let input = &corpus.inputs[candidate.input];
        !input.has_crashed && !input.hits_confinement
    });
    let mut candidates = Vec::from_iter(reliable.map(|candidate| {
        (
            &corpus.inputs[candidate.input].invocation,
            BTreeSet::from_iter(candidate.covered.iter().copied().filter(is_wanted)),
        )
    }));
    candidates.retain(|(_, covered)| !covered.is_empty());

    let mut chosen = Vec::<Invocation>::new();
    let mut covered = BTreeSet::new();
    while chosen.len() < MAX_INVOCATIONS {
        let worth = |(invocation, elements): &&(&Invocation, BTreeSet<usize>)| {
            let gain = elements.difference(&covered).count();
            let has_new_rank_count = chosen.iter().all(|earlier| earlier.ranks != invocation.ranks);
            let is_first = *invocation == given && chosen.is_empty();
            (gain > 0 || has_new_rank_count).then_some((
                is_first,
                gain,
                elements.len(),
                Reverse(invocation.ranks),
            ))
        };
        // Of equals, the earliest differs least from the user's invocation.
        let best = candidates.iter().rev().filter(|candidate| worth(candidate).is_some()).max_by_key(worth);
        let Some((invocation, elements)) = best else { break };
        covered.extend(elements);
        if !chosen.contains(invocation) {
            chosen.push((*invocation).clone());
        }
    }
    if chosen.is_empty() { vec![given.clone()] } else { chosen }
}
