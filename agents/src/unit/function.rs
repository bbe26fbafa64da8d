//! The loop for one function: from its uncovered elements and mutants to candidate tests.

use std::collections::BTreeSet;

use anyhow::Result;

use super::bugs::{self, Bug, Races};
use super::build::harness::Main;
use super::compile_plans::{self, Attempts};
use super::critique::{Code, Critique, Review};
use super::emit::code::{Test, Writer};
use super::emit_test::TestEmitter;
use super::file_context::{FileUnderTest, Function};
use super::kill_mutants::{self, Choice};
use super::oracle::{self, RecordedCase};
use super::recipe::Recipe;
use super::run::case_runner::{self, CaseResult, CaseRunner};
use super::run::coverage_goals::{CoverageGoals, Hits, Models, Target};
use super::search::{self, Found};
use super::{is_named, llm, stress};
use ::vali_mutate;
use vali_analyze::PatternMatch;

#[derive(Default)]
pub struct Outcome {
    pub tests: Vec<Test>,
    pub reviews: Vec<Review>,
    pub targets: Vec<Target>,
    pub attempts: Attempts,
    /// Why there are no tests.
    pub reason: Option<String>,
    pub warnings: Vec<String>,
    /// How many mutants the generator saw.
    pub mutants: usize,
    pub held_out: usize,
    pub runs: usize,
}

pub fn generate(
    tested_file: &mut FileUnderTest,
    function: Function,
    areas: &[PatternMatch],
) -> Result<Outcome> {
    let (request, name, mut outcome) = (tested_file.request, &function.definition.name, Outcome::default());
    (request.progress)(&format!("{name}: compiling"));
    let drafted = match compile_plans::draft(tested_file, function, &mut outcome.attempts)? {
        Ok(drafted) => Some(drafted),
        Err(reason) => outcome.reason.replace(reason).and(None),
    };
    let mut shown = vali_mutate::mutants(tested_file.parsed(), function.definition);
    outcome.held_out = shown.extract_if(.., |mutant| mutant.is_held_out).count();
    let Some(drafted) = drafted else {
        llm::write_unplanned(tested_file, function, areas, &shown, &mut outcome)?;
        return Ok(outcome);
    };
    let measured = case_runner::measured(tested_file, &drafted.file, Main::Driver)?;
    let models = Models::of(&measured.executable)?;
    let goals = CoverageGoals::new(&models, &request.aim, request.suppressions)?.with_waivers()?;
    let targets = goals.targets(tested_file.file(), &function.lines(tested_file.parsed()));
    let mut runner = CaseRunner::new(tested_file, drafted, measured, &goals, &targets, &shown)?;
    let mut emitter = TestEmitter::new(tested_file, function, areas, &targets);
    if targets.is_empty() && !goals.measures(tested_file.file(), &function.lines(tested_file.parsed())) {
        outcome.warnings.push(format!("`{name}` can't take probes, so its coverage is not measured"));
    }

    if request.recipes.is_empty() {
        let mut found = Found::default();
        llm::write(&mut runner, &mut emitter, &shown, &mut found, &mut outcome)?;
        by_search(&mut runner, &mut emitter, found, &mut outcome)?;
    }
    for recipe in request.recipes.iter().filter(|own| is_named(name, &own.function)) {
        match by_recipe(&mut runner, &mut emitter, recipe)? {
            Ok(test) => outcome.tests.push(test),
            Err(reason) => {
                outcome.warnings.push(format!("the recipe `{}` gives no test: {reason}", recipe.test_id));
                outcome.reviews.push(Review::of(
                    &Test {
                        recipe: recipe.clone(),
                        history: vec![Critique::new(Code::ErrFails, reason)],
                        ..Test::default()
                    },
                    false,
                ));
            }
        }
    }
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
    let sketch = match (&finding, &tried.fault) {
        (Some(_), _) => Some(RecordedCase::unrecorded(&tried)),
        (None, Some(fault)) => return Ok(Err(format!("the call {fault}"))),
        (None, None) => oracle::record(runner, &tried)?,
    };
    let Some(mut sketch) = sketch else { return Ok(Err("the call fails without probes".into())) };
    sketch.ranks.extend(conditions.num_processes.iter().skip(1).filter(|_| tried.case.ranks > 0));
    sketch.threads.extend(conditions.num_threads.iter().skip(1).filter(|_| tried.case.threads > 0));
    sketch.orders.extend(conditions.schedules.iter().skip(1).cloned());
    sketch.rounds = conditions.rounds.unwrap_or(1);
    for order in conditions.schedules.iter().skip(1) {
        sketch.expected.narrow(
            &runner.measure(&super::driver::Case { order: order.clone(), ..tried.case.clone() })?.readings,
        );
    }
    let mut test = emitter.test(&runner.plans, &sketch.into(), Writer::Recipe, finding);
    let words = Vec::from_iter(
        recipe
            .test_id
            .split('.')
            .map(super::emit::naming::camel_case)
            .filter(|word| word.starts_with(char::is_alphabetic)),
    );
    if let Some(name) = words.last() {
        test.recipe.test_id = format!("{}.{name}", super::emit::naming::suite(&test.recipe.function));
    }
    test.recipe.targets =
        if recipe.targets.is_empty() { test.recipe.targets } else { recipe.targets.clone() };
    test.recipe.justification_notes.clone_from(&recipe.justification_notes);
    Ok(Ok(test))
}

/// The sketches of the cases that gained, and the bugs that they show.
fn sketches(
    runner: &mut CaseRunner,
    found: &mut Found,
    areas: &[PatternMatch],
    outcome: &mut Outcome,
) -> Result<(Vec<Choice>, Vec<Bug>)> {
    let mut bugs = bugs::in_messages(runner, found, areas)?;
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
    let (mut chosen, mut has_race) = (Vec::<Choice>::new(), false);
    for tried in &cases {
        if !has_race && let Some(bug) = bugs::in_arrivals(runner, tried)? {
            bugs.push(bug);
            has_race = true;
        }
        if let Some(sketch) = oracle::record(runner, tried)? {
            let mut sketch = oracle::widen(runner, tried, sketch)?;
            if chosen.is_empty() {
                oracle::widen_ranks(runner, &mut sketch)?;
            }
            chosen.push(sketch.into());
        }
    }
    let widest = cases.iter().rev().filter(|own| own.case.threads > 0).max_by_key(|own| own.hits.len());
    if let Some(base) = widest.filter(|_| runner.tested_file.request.searches()) {
        chosen.extend(stress::sketch(runner, base, false)?.map(Choice::from));
    }
    Ok((chosen, bugs))
}

/// Drops the tests that kill no mutant and cover nothing that the others don't.
fn prune(runner: &CaseRunner, chosen: &mut Vec<Choice>, known: &Hits) {
    for index in (0..chosen.len()).rev() {
        let (own, instance) =
            (&chosen[index], |choice: &Choice| &runner.plans[choice.sketch.case.plan].instance);
        // Agreement and recorded values catch different faults, so neither stands in for the other.
        let is_peer = |(position, other): &(usize, &Choice)| {
            *position != index && (other.sketch.rounds > 1) == (own.sketch.rounds > 1)
        };
        let others = Vec::from_iter(chosen.iter().enumerate().filter(is_peer).map(|(_, other)| other));
        let adds = own
            .sketch
            .hits
            .iter()
            .any(|id| !known.contains(id) && !others.iter().any(|other| other.sketch.hits.contains(id)));
        let is_only = !others.iter().any(|other| instance(other) == instance(own))
            && (known.is_empty() || own.sketch.rounds > 1 || instance(own).is_some());
        if own.kills.is_empty() && !adds && !is_only {
            chosen.remove(index);
        }
    }
}

/// `found` holds the cases that a model has chosen.
fn by_search(
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    mut found: Found,
    outcome: &mut Outcome,
) -> Result<()> {
    let (request, name, proposed) = (
        runner.tested_file.request,
        emitter.name(),
        Vec::from_iter(found.valid().map(|own| own.case.clone())),
    );
    let known = Hits::from_iter(outcome.tests.iter().flat_map(|test| test.hits.iter().cloned()));
    if request.searches() {
        (request.progress)(&format!("{name}: searching"));
        found.hits.extend(known.iter().cloned());
        search::search(runner, &mut found, runner.now() + request.budget / 2)?;
    }
    (request.progress)(&format!("{name}: recording"));
    let (mut chosen, bugs) = sketches(runner, &mut found, emitter.areas, outcome)?;
    (request.progress)(&format!("{name}: trying mutants"));
    let killed = BTreeSet::from_iter(outcome.tests.iter().flat_map(|test| test.kills.iter().cloned()));
    kill_mutants::select(
        runner,
        &mut chosen,
        &killed,
        Some(&found).filter(|_| request.searches()),
        runner.now() + request.budget / 2,
    )?;
    prune(runner, &mut chosen, &known);
    chosen.sort_by_key(|own| own.sketch.rounds > 1);

    for choice in &chosen {
        let writer = if proposed.contains(&choice.sketch.case) { Writer::Schema } else { Writer::Search };
        let mut test = emitter.test(&runner.plans, choice, writer, None);
        if test.has_assertion() || !test.kills.is_empty() {
            outcome.tests.push(test);
        } else {
            test.history.push(Critique::new(
                Code::ErrNoValue,
                "nothing that the call changes can be seen from a test, and it kills no mutant",
            ));
            outcome.reviews.push(Review::of(&test, false));
        }
    }
    outcome.tests.extend(
        bugs.into_iter()
            .map(|bug| emitter.test(&runner.plans, &bug.sketch.into(), Writer::Search, Some(bug.finding))),
    );
    if outcome.tests.is_empty() && request.searches() {
        let fault = found
            .tried
            .first()
            .and_then(|first| first.fault.as_ref())
            .filter(|_| found.valid().next().is_none());
        outcome.reason = Some(match fault {
            Some(fault) => {
                format!("none of the {} calls that were tried works; the first {fault}", found.tried.len())
            }
            None => "a test can see nothing steady of what it does".into(),
        });
    }
    Ok(())
}
