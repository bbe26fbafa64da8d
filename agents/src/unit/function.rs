//! The loop for one function: from its uncovered elements and mutants to candidate tests.

use std::collections::BTreeSet;

use crate::engine::budget::Budget;
use anyhow::Result;

use super::bugs::{self, Bug, Races};
use super::build::compile_plans;
use super::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use super::build::harness::Main;
use super::build::skip_reason::SkipReason;
use super::emit::code::{Test, Writer};
use super::emit::critique::{Critique, CritiqueCode};
use super::emit::emitter::TestEmitter;
use super::emit::recipe::Recipe;
use super::emit::review::Review;
use super::kill_mutants;
use super::llm;
use super::oracle::stress;
use super::oracle::{self, RecordedCase, SelectedCase};
use super::outcome::Outcome;
use super::request::{Request, is_named};
use super::run::case_runner::{CaseResult, CaseRunner};
use super::run::coverage_goals::{Hits, Models};
use super::search::{self, Found};
use vali_analyze::PatternMatch;

pub fn generate(
    request: &Request,
    tested_file: &mut FileUnderTest,
    function: FunctionUnderTest,
    pattern_matches: &[PatternMatch],
) -> Result<Outcome> {
    let (name, mut outcome) = (&function.definition.name, Outcome::default());
    let options = request.run_options();
    (request.progress)(&format!("{name}: compiling"));
    let compiled = match compile_plans::plan_and_compile(tested_file, function, &mut outcome.compile_stats)? {
        Ok(compiled) => Some(compiled),
        Err(reason) => {
            outcome.skip_reason = Some(reason);
            None
        }
    };
    let mut shown = vali_mutate::mutants(tested_file.parsed(), function.definition);
    outcome.held_out = shown.extract_if(.., |mutant| mutant.is_held_out).count();
    let Some(compiled) = compiled else {
        llm::write_unplanned(request, tested_file, function, pattern_matches, &shown, &mut outcome)?;
        return Ok(outcome);
    };
    let measured = options.measured(tested_file, &compiled.file, Main::Driver)?;
    let models = Models::of(&measured.executable)?;
    let goals = options.goals(&models)?;
    let targets = goals.targets(tested_file.file(), &function.lines(tested_file.parsed()));
    let mut runner = CaseRunner::new(tested_file, options, compiled, measured, &goals, &targets, &shown)?;
    let mut emitter = TestEmitter::new(tested_file, function, pattern_matches, &targets);
    if targets.is_empty() && !goals.measures(tested_file.file(), &function.lines(tested_file.parsed())) {
        outcome.warnings.push(format!("`{name}` can't take probes, so its coverage is not measured"));
    }

    if request.recipes.is_empty() {
        let mut found = Found::default();
        llm::write(request, tested_file, &mut runner, &mut emitter, &shown, &mut found, &mut outcome)?;
        by_search(request, &mut runner, &mut emitter, found, &mut outcome)?;
    }
    for recipe in request.recipes.iter().filter(|own| is_named(name, &own.function)) {
        match by_recipe(&mut runner, &mut emitter, recipe)? {
            Ok(test) => outcome.tests.push(test),
            Err(reason) => {
                outcome.warnings.push(format!("the recipe `{}` gives no test: {reason}", recipe.test_id));
                outcome.reviews.push(Review::of(
                    &Test {
                        recipe: recipe.clone(),
                        history: vec![Critique::new(CritiqueCode::ErrFails, reason)],
                        ..Test::default()
                    },
                    false,
                ));
            }
        }
    }
    outcome.warnings.append(&mut runner.warnings);
    (outcome.mutants, outcome.runs) = (runner.mutants.len(), runner.runs);
    Ok(Outcome { targets: targets.clone(), ..outcome })
}

/// The inner error says why it gives no test.
fn by_recipe(
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    recipe: &Recipe,
) -> Result<Result<Test, String>> {
    let conditions = &recipe.conditions;
    let tried = match conditions.case(runner)? {
        Ok(case) => runner.measure(&case)?,
        Err(reason) => return Ok(Err(reason)),
    };
    // The user vouches for the inputs, so what they show is the function's fault.
    let finding = tried.findings.first().cloned();
    let recorded = match (&finding, &tried.fault) {
        (Some(_), _) => Some(RecordedCase::unrecorded(&tried)),
        (None, Some(fault)) => return Ok(Err(format!("the call {fault}"))),
        (None, None) => oracle::record(runner, &tried)?,
    };
    let Some(mut recorded) = recorded else { return Ok(Err("the call fails without probes".into())) };
    recorded.ranks.extend(conditions.num_processes.iter().skip(1).filter(|_| tried.case.ranks > 0));
    recorded.threads.extend(conditions.num_threads.iter().skip(1).filter(|_| tried.case.threads > 0));
    recorded.orders.extend(conditions.schedules.iter().skip(1).cloned());
    recorded.rounds = conditions.rounds.unwrap_or(1);
    for order in conditions.schedules.iter().skip(1) {
        recorded.expected.narrow(
            &runner.measure(&super::run::case::Case { order: order.clone(), ..tried.case.clone() })?.readings,
        );
    }
    let mut test = emitter.test(&runner.plans, &recorded.into(), Writer::Recipe, finding);
    let words = Vec::from_iter(
        recipe
            .test_id
            .split('.')
            .map(super::emit::naming::camel_case)
            .filter(|word| word.starts_with(char::is_alphabetic)),
    );
    if let Some(name) = words.last() {
        test.recipe.test_id = format!("{}.{name}", super::emit::naming::suite_name(&test.recipe.function));
    }
    test.recipe.targets =
        if recipe.targets.is_empty() { test.recipe.targets } else { recipe.targets.clone() };
    test.recipe.justification_notes.clone_from(&recipe.justification_notes);
    Ok(Ok(test))
}

/// The records of the cases that gained, and the bugs that they show.
fn record_cases(
    request: &Request,
    runner: &mut CaseRunner,
    found: &mut Found,
    pattern_matches: &[PatternMatch],
    outcome: &mut Outcome,
) -> Result<(Vec<SelectedCase>, Vec<Bug>)> {
    let mut bugs = bugs::in_messages(runner, found, pattern_matches)?;
    let mut cases = Vec::<CaseResult>::from_iter(found.gains.iter().map(|index| found.tried[*index].clone()));
    match bugs::in_threads(runner, &mut cases)? {
        // No value of a racy function is worth recording.
        Races::Found(bug) => return Ok((Vec::new(), bugs.into_iter().chain([*bug]).collect())),
        Races::Unknown => outcome.warnings.push(
            "data races were not looked for, since ThreadSanitizer doesn't work here; see `vali doctor`"
                .into(),
        ),
        Races::None => {}
    }
    let (mut chosen, mut has_race) = (Vec::<SelectedCase>::new(), false);
    for tried in &cases {
        if !has_race && let Some(bug) = bugs::in_arrivals(runner, tried)? {
            bugs.push(bug);
            has_race = true;
        }
        if let Some(recorded) = oracle::record(runner, tried)? {
            let mut recorded = oracle::widen(runner, tried, recorded)?;
            if chosen.is_empty() {
                oracle::widen_ranks(runner, &mut recorded)?;
            }
            chosen.push(recorded.into());
        }
    }
    let widest = cases.iter().rev().filter(|own| own.case.threads > 0).max_by_key(|own| own.hits.len());
    if let Some(base) = widest.filter(|_| request.searches()) {
        chosen.extend(stress::record(runner, base, false)?.map(SelectedCase::from));
    }
    Ok((chosen, bugs))
}

/// Drops the tests that kill no mutant and cover nothing that the others don't.
fn prune(runner: &CaseRunner, chosen: &mut Vec<SelectedCase>, known: &Hits) {
    for index in (0..chosen.len()).rev() {
        let (own, instance) = (&chosen[index], |choice: &SelectedCase| {
            &runner.plans[choice.recorded.case.plan].template_argument
        });
        // Agreement and recorded values catch different faults, so neither stands in for the other.
        let is_peer = |(position, other): &(usize, &SelectedCase)| {
            *position != index && (other.recorded.rounds > 1) == (own.recorded.rounds > 1)
        };
        let others = Vec::from_iter(chosen.iter().enumerate().filter(is_peer).map(|(_, other)| other));
        let adds =
            own.recorded.hits.iter().any(|id| {
                !known.contains(id) && !others.iter().any(|other| other.recorded.hits.contains(id))
            });
        let is_only = !others.iter().any(|other| instance(other) == instance(own))
            && (known.is_empty() || own.recorded.rounds > 1 || instance(own).is_some());
        if own.kills.is_empty() && !adds && !is_only {
            chosen.remove(index);
        }
    }
}

/// `found` holds the cases that a model has chosen.
fn by_search(
    request: &Request,
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    mut found: Found,
    outcome: &mut Outcome,
) -> Result<()> {
    let name = emitter.function_name();
    let proposed = Vec::from_iter(found.valid().map(|own| own.case.clone()));
    let known = Hits::from_iter(outcome.tests.iter().flat_map(|test| test.hits.iter().cloned()));
    let half_time = Budget { time: request.budget.time.map(|time| time / 2), ..request.budget };
    if request.searches() {
        (request.progress)(&format!("{name}: searching"));
        found.hits.extend(known.iter().cloned());
        search::search(runner, &mut found, request.seed, half_time)?;
    }
    (request.progress)(&format!("{name}: recording"));
    let (mut chosen, bugs) = record_cases(request, runner, &mut found, emitter.pattern_matches, outcome)?;
    (request.progress)(&format!("{name}: trying mutants"));
    let killed = BTreeSet::from_iter(outcome.tests.iter().flat_map(|test| test.kills.iter().cloned()));
    kill_mutants::select(
        runner,
        &mut chosen,
        &killed,
        Some(&found).filter(|_| request.searches()),
        request.seed,
        Budget { runs: None, ..half_time },
    )?;
    prune(runner, &mut chosen, &known);
    chosen.sort_by_key(|own| own.recorded.rounds > 1);

    for choice in &chosen {
        let writer = if proposed.contains(&choice.recorded.case) { Writer::Schema } else { Writer::Search };
        let mut test = emitter.test(&runner.plans, choice, writer, None);
        if test.has_assertion() || !test.kills.is_empty() {
            outcome.tests.push(test);
        } else {
            test.history.push(Critique::new(
                CritiqueCode::ErrNoValue,
                "nothing that the call changes can be seen from a test, and it kills no mutant",
            ));
            outcome.reviews.push(Review::of(&test, false));
        }
    }
    outcome.tests.extend(
        bugs.into_iter()
            .map(|bug| emitter.test(&runner.plans, &bug.recorded.into(), Writer::Search, Some(bug.finding))),
    );
    if outcome.tests.is_empty() && request.searches() {
        let fault = found
            .tried
            .first()
            .and_then(|first| first.fault.as_ref())
            .filter(|_| found.valid().next().is_none());
        outcome.skip_reason = Some(match fault {
            Some(fault) => SkipReason::NoCallWorks { tried: found.tried.len(), first_fault: fault.clone() },
            None => SkipReason::NothingToAssert,
        });
    }
    Ok(())
}
