//! The loop for one function: from its uncovered elements and mutants to candidate tests.

use std::collections::BTreeSet;

use anyhow::Result;

use super::bugs::{self, Bug, Races};
use super::code::{Test, Writer};
use super::critique::{Code, Critique, Review};
use super::drafting::{self, Attempts};
use super::gauge::{Gauge, Hits, Models, Target};
use super::harness::Main;
use super::lab::{self, Lab, Tried};
use super::oracle::{self, Sketch};
use super::recipe::Recipe;
use super::search::{self, Found};
use super::select::{self, Choice};
use super::station::{Function, Station};
use super::writing::Author;
use super::{is_named, model, stress};
use crate::analysis::Area;
use crate::mutate;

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

pub fn generate(station: &mut Station, function: Function, areas: &[Area]) -> Result<Outcome> {
    let (request, name, mut outcome) = (station.request, &function.definition.name, Outcome::default());
    (request.progress)(&format!("{name}: compiling"));
    let drafted = match drafting::draft(station, function, &mut outcome.attempts)? {
        Ok(drafted) => Some(drafted),
        Err(reason) => outcome.reason.replace(reason).and(None),
    };
    let mut shown = mutate::mutants(station.parsed(), function.definition);
    outcome.held_out = shown.extract_if(.., |mutant| mutant.is_held_out).count();
    let Some(drafted) = drafted else {
        model::write_unplanned(station, function, areas, &shown, &mut outcome)?;
        return Ok(outcome);
    };
    let measured = lab::measured(station, &drafted.file, Main::Driver)?;
    let models = Models::of(&measured.executable)?;
    let gauge = Gauge::new(&models, &request.aim, request.suppressions)?.with_waivers()?;
    let targets = gauge.targets(station.file(), &function.lines(station.parsed()));
    let mut lab = Lab::new(station, drafted, measured, &gauge, &targets, &shown)?;
    let mut author = Author::new(station, function, areas, &targets);
    if targets.is_empty() && !gauge.measures(station.file(), &function.lines(station.parsed())) {
        outcome.warnings.push(format!("`{name}` can't take probes, so its coverage is not measured"));
    }

    if request.recipes.is_empty() {
        let mut found = Found::default();
        model::write(&mut lab, &mut author, &shown, &mut found, &mut outcome)?;
        by_search(&mut lab, &mut author, found, &mut outcome)?;
    }
    for recipe in request.recipes.iter().filter(|own| is_named(name, &own.function)) {
        match by_recipe(&mut lab, &mut author, recipe)? {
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
    (outcome.mutants, outcome.runs) = (lab.mutants.len(), lab.runs);
    Ok(Outcome { targets: targets.clone(), ..outcome })
}

/// The inner error says why it gives no test.
fn by_recipe(lab: &mut Lab, author: &mut Author, recipe: &Recipe) -> Result<Result<Test, String>> {
    let conditions = &recipe.conditions;
    let tried = match conditions.case(lab)? {
        Ok(case) => lab.measure(&case)?,
        Err(reason) => return Ok(Err(reason)),
    };
    // The user vouches for the inputs, so what they show is the function's fault.
    let finding = tried.findings.first().cloned();
    let sketch = match (&finding, &tried.fault) {
        (Some(_), _) => Some(Sketch::unrecorded(&tried)),
        (None, Some(fault)) => return Ok(Err(format!("the call {fault}"))),
        (None, None) => oracle::record(lab, &tried)?,
    };
    let Some(mut sketch) = sketch else { return Ok(Err("the call fails without probes".into())) };
    sketch.ranks.extend(conditions.num_processes.iter().skip(1).filter(|_| tried.case.ranks > 0));
    sketch.threads.extend(conditions.num_threads.iter().skip(1).filter(|_| tried.case.threads > 0));
    sketch.orders.extend(conditions.schedules.iter().skip(1).cloned());
    sketch.rounds = conditions.rounds.unwrap_or(1);
    for order in conditions.schedules.iter().skip(1) {
        sketch.expected.narrow(
            &lab.measure(&super::driver::Case { order: order.clone(), ..tried.case.clone() })?.readings,
        );
    }
    let mut test = author.test(&lab.plans, &sketch.into(), Writer::Recipe, finding);
    let words = Vec::from_iter(
        recipe
            .test_id
            .split('.')
            .map(super::naming::camel_case)
            .filter(|word| word.starts_with(char::is_alphabetic)),
    );
    if let Some(name) = words.last() {
        test.recipe.test_id = format!("{}.{name}", super::naming::suite(&test.recipe.function));
    }
    test.recipe.targets =
        if recipe.targets.is_empty() { test.recipe.targets } else { recipe.targets.clone() };
    test.recipe.justification_notes.clone_from(&recipe.justification_notes);
    Ok(Ok(test))
}

/// The sketches of the cases that gained, and the bugs that they show.
fn sketches(
    lab: &mut Lab,
    found: &mut Found,
    areas: &[Area],
    outcome: &mut Outcome,
) -> Result<(Vec<Choice>, Vec<Bug>)> {
    let mut bugs = bugs::in_messages(lab, found, areas)?;
    let mut cases = Vec::<Tried>::from_iter(found.gains.iter().map(|index| found.tried[*index].clone()));
    match bugs::in_threads(lab, &mut cases)? {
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
        if !has_race && let Some(bug) = bugs::in_arrivals(lab, tried)? {
            bugs.push(bug);
            has_race = true;
        }
        if let Some(sketch) = oracle::record(lab, tried)? {
            let mut sketch = oracle::widen(lab, tried, sketch)?;
            if chosen.is_empty() {
                oracle::widen_ranks(lab, &mut sketch)?;
            }
            chosen.push(sketch.into());
        }
    }
    let widest = cases.iter().rev().filter(|own| own.case.threads > 0).max_by_key(|own| own.hits.len());
    if let Some(base) = widest.filter(|_| lab.station.request.searches()) {
        chosen.extend(stress::sketch(lab, base, false)?.map(Choice::from));
    }
    Ok((chosen, bugs))
}

/// Drops the tests that kill no mutant and cover nothing that the others don't.
fn prune(lab: &Lab, chosen: &mut Vec<Choice>, known: &Hits) {
    for index in (0..chosen.len()).rev() {
        let (own, instance) =
            (&chosen[index], |choice: &Choice| &lab.plans[choice.sketch.case.plan].instance);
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
fn by_search(lab: &mut Lab, author: &mut Author, mut found: Found, outcome: &mut Outcome) -> Result<()> {
    let (request, name, proposed) =
        (lab.station.request, author.name(), Vec::from_iter(found.valid().map(|own| own.case.clone())));
    let known = Hits::from_iter(outcome.tests.iter().flat_map(|test| test.hits.iter().cloned()));
    if request.searches() {
        (request.progress)(&format!("{name}: searching"));
        found.hits.extend(known.iter().cloned());
        search::search(lab, &mut found, lab.now() + request.budget / 2)?;
    }
    (request.progress)(&format!("{name}: recording"));
    let (mut chosen, bugs) = sketches(lab, &mut found, author.areas, outcome)?;
    (request.progress)(&format!("{name}: trying mutants"));
    let killed = BTreeSet::from_iter(outcome.tests.iter().flat_map(|test| test.kills.iter().cloned()));
    select::select(
        lab,
        &mut chosen,
        &killed,
        Some(&found).filter(|_| request.searches()),
        lab.now() + request.budget / 2,
    )?;
    prune(lab, &mut chosen, &known);
    chosen.sort_by_key(|own| own.sketch.rounds > 1);

    for choice in &chosen {
        let writer = if proposed.contains(&choice.sketch.case) { Writer::Schema } else { Writer::Search };
        let mut test = author.test(&lab.plans, choice, writer, None);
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
            .map(|bug| author.test(&lab.plans, &bug.sketch.into(), Writer::Search, Some(bug.finding))),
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
