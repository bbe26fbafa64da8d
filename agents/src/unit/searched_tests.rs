//! Writes a function's tests without asking a model: searches for cases, looks for bugs, records the results,
//! adds cases that kill mutants, and keeps the fewest tests that lose nothing.

use std::collections::BTreeSet;

use anyhow::Result;
use vali_analyze::PatternMatch;
use vali_mutate::verdict::FEWEST_TELLING_MUTANTS;

use super::bugs::{self, Bug, DataRaces};
use super::build::skip_reason::SkipReason;
use super::emit::code::Writer;
use super::emit::emitter::TestEmitter;
use super::emit::review::Review;
use super::kill_mutants::kill_mutants;
use super::oracle::{self, SelectedCase, stress};
use super::outcome::Outcome;
use super::plan::Plan;
use super::request::Request;
use super::run::case::Case;
use super::run::case_runner::{CaseResult, CaseRunner};
use super::run::coverage_goals::Hits;
use super::search::{self, Found};
use crate::engine::budget::Budget;
use crate::engine::critique::{Critique, CritiqueCode};
use crate::engine::minimize::fewest_tests;

/// Adds tests to `outcome`, which may hold some already. `found` holds the cases whose inputs a model has chosen.
/// Without `searches`, only those become tests.
pub fn write(
    request: &Request,
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    mut found: Found,
    searches: bool,
    outcome: &mut Outcome,
) -> Result<()> {
    let name = emitter.function_name();
    let chosen_by_model: Vec<Case> = found.passing().map(|result| result.case.clone()).collect();
    let already_covered: Hits = outcome.hits();
    let already_killed: BTreeSet<String> =
        outcome.tests.iter().flat_map(|test| test.kills.iter().cloned()).collect();
    let half_time = request.budget.time.map(|time| time / 2);
    if searches {
        (request.progress)(&format!("{name}: searching"));
        found.hits.extend(already_covered.iter().cloned());
        search::search(runner, &mut found, request.seed, Budget { time: half_time, ..request.budget })?;
    }
    (request.progress)(&format!("{name}: recording"));
    let (mut selected, bugs) = record_cases(searches, runner, &mut found, emitter.pattern_matches, outcome)?;
    (request.progress)(&format!("{name}: trying mutants"));
    let searched = searches.then_some(&found);
    let budget = Budget { time: half_time, runs: None };
    kill_mutants(runner, &mut selected, &already_killed, searched, request.seed, budget)?;

    let mut selected = without_redundant(selected, &runner.plans, &already_covered);
    selected.sort_by_key(|test| test.recorded.is_agreement());
    let is_blind = is_blind(&selected, runner);
    if is_blind {
        selected.clear();
    }
    for selected in &selected {
        let writer =
            if chosen_by_model.contains(&selected.recorded.case) { Writer::Schema } else { Writer::Search };
        let mut test = emitter.test(&runner.plans, selected, writer, None);
        if test.has_assertion() || !test.kills.is_empty() {
            outcome.tests.push(test);
        } else {
            let message = "nothing that the call changes can be seen from a test, and it kills no mutant";
            test.history.push(Critique::new(CritiqueCode::ErrNoValue, message));
            outcome.reviews.push(Review::of(&test, false));
        }
    }
    for bug in bugs {
        outcome.tests.push(emitter.test(
            &runner.plans,
            &bug.recorded.into(),
            Writer::Search,
            Some(bug.finding),
        ));
    }
    if outcome.tests.is_empty() && searches {
        outcome.skip_reason = Some(if is_blind { SkipReason::KillsNoMutant } else { skip_reason(&found) });
    }
    Ok(())
}

/// Whether tests record values, and yet none of those has ever differed on a mutant, or whether they kill no mutant at all.
/// Such tests look like a check of the result, and are none. A few mutants may all be harmless, and one that hangs or
/// crashes shows nothing about the values.
fn is_blind(tests: &[SelectedCase], runner: &CaseRunner) -> bool {
    let survives = |id: &String| tests.iter().all(|test| !test.kills.contains(id));
    let telling =
        runner.mutants.iter().filter(|(_, mutant)| !mutant.misdirects_messages() && survives(&mutant.id));
    let kills_nothing = !tests.is_empty() && tests.iter().all(|test| test.kills.is_empty());
    telling.count() >= FEWEST_TELLING_MUTANTS
        && (tests.iter().any(|test| !test.recorded.expected.values.is_empty()) || kills_nothing)
        && !tests.iter().any(|test| test.has_killing_assertion)
}

/// Why a search has led to no test.
fn skip_reason(found: &Found) -> SkipReason {
    match found.results.first().and_then(|first| first.fault.as_ref()) {
        Some(fault) if found.passing().next().is_none() => {
            SkipReason::NoCallWorks { tried: found.results.len(), first_fault: fault.to_string() }
        }
        _ => SkipReason::NothingToAssert,
    }
}

/// Records the results of the cases that gained coverage, and finds the bugs that the runs show.
fn record_cases(
    searches: bool,
    runner: &mut CaseRunner,
    found: &mut Found,
    pattern_matches: &[PatternMatch],
    outcome: &mut Outcome,
) -> Result<(Vec<SelectedCase>, Vec<Bug>)> {
    let mut bugs = bugs::in_messages(runner, found, pattern_matches)?;
    let mut results: Vec<CaseResult> =
        found.gains.iter().map(|position| found.results[*position].clone()).collect();
    match bugs::in_threads(runner, &mut results)? {
        // No value of a function with a data race is worth recording.
        DataRaces::Found(bug) => {
            bugs.push(*bug);
            return Ok((Vec::new(), bugs));
        }
        DataRaces::Unknown => {
            let warning =
                "data races were not looked for, since ThreadSanitizer doesn't work here; see `vali doctor`";
            outcome.warnings.push(warning.into());
        }
        DataRaces::None => {}
    }
    let mut selected = Vec::<SelectedCase>::new();
    let mut has_message_race = false;
    for result in &results {
        if !has_message_race && let Some(bug) = bugs::in_arrivals(runner, result)? {
            bugs.push(bug);
            has_message_race = true;
        }
        if let Some(recorded) = oracle::record(runner, result)? {
            let mut recorded = oracle::widen(runner, result, recorded)?;
            // One test on several rank counts is enough.
            if selected.is_empty() {
                oracle::widen_ranks(runner, &mut recorded)?;
            }
            selected.push(recorded.into());
        }
    }
    let threaded = results.iter().rev().filter(|result| result.case.threads > 0);
    if let Some(widest) = threaded.max_by_key(|result| result.hits.len()).filter(|_| searches) {
        selected.extend(stress::record(runner, widest, false)?.map(SelectedCase::from));
    }
    Ok((selected, bugs))
}

/// A reason to keep a test. Agreement and recorded values catch different faults, so a test of one kind does
/// not stand in for a test of the other.
#[derive(PartialEq, Eq, Hash)]
enum Merit<'a> {
    Kills(&'a str),
    Covers {
        target: &'a str,
        by_agreement: bool,
    },
    /// It calls the function at all or, for a template, with this type.
    Calls {
        template_argument: Option<&'a str>,
        by_agreement: bool,
    },
}

/// Drops the tests that kill no mutant and cover nothing that the others don't.
fn without_redundant(tests: Vec<SelectedCase>, plans: &[Plan], already_covered: &Hits) -> Vec<SelectedCase> {
    let kept =
        fewest_tests(tests.iter().enumerate().map(|(position, SelectedCase { recorded, kills, .. })| {
            let by_agreement = recorded.is_agreement();
            let mut merits: Vec<Merit> = kills.iter().map(|mutant| Merit::Kills(mutant)).collect();
            merits.extend(
                recorded
                    .hits
                    .difference(already_covered)
                    .map(|target| Merit::Covers { target, by_agreement }),
            );
            let template_argument = plans[recorded.case.plan].template_argument.as_deref();
            // An earlier test has called the function already.
            if already_covered.is_empty() || by_agreement || template_argument.is_some() {
                merits.push(Merit::Calls { template_argument, by_agreement });
            }
            (position, merits)
        }));
    tests
        .into_iter()
        .enumerate()
        .filter(|(position, _)| kept.contains(position))
        .map(|(_, test)| test)
        .collect()
}
