//! The rounds in which a model writes one test's statements, and the critic judges them.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::aim::{Scale, aim};
use super::prompt;
use super::statements::{salvage, statements};
use crate::engine::revision::MAX_ROUNDS;
use crate::unit::build::compiler::Variant;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::build::harness::Main;
use crate::unit::critic;
use crate::unit::emit::code::{self, Test, Writer};
use crate::unit::emit::critique::{Critique, CritiqueCode};
use crate::unit::emit::emitter::TestEmitter;
use crate::unit::emit::recipe::{Note, Oracle};
use crate::unit::emit::review::Review;
use crate::unit::llm_options::{Model, Prompting, Silence};
use crate::unit::outcome::Outcome;
use crate::unit::request::Request;
use crate::unit::run::coverage_goals::Target;
use crate::unit::run::jobs::Job;
use crate::unit::run::options::RunOptions;
use vali_llm::{Question, Role, Section, json_in};
use vali_mutate::Mutant;

const MUTANT_TIMEOUT: Duration = Duration::from_millis(1_500);
/// A model's objection sends a test back only if it is this sure.
const SURE: f32 = 0.8;

fn question(role: Role, sections: Vec<Section>, properties: serde_json::Value) -> Question {
    let required = Vec::from_iter(properties.as_object().into_iter().flat_map(|own| own.keys().cloned()));
    let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    Question {
        role,
        system: prompt::PLANNER.into(),
        sections,
        schema: Some(schema),
        sample: 0,
        reply_tokens: Some(400),
    }
}

/// The analyzer's recipe, which a model completes with ranks, threads and a scenario.
fn plan(
    request: &Request,
    model: &Model,
    tested_file: &FileUnderTest,
    emitter: &TestEmitter,
    targets: &[&Target],
    scale: Scale,
    number: usize,
) -> Result<Test> {
    let mut test = emitter.empty_test(&format!("ByModel{number}"), targets, Writer::Body);
    let recipe = &mut test.recipe;
    recipe.oracles =
        [Oracle::ModelValues].into_iter().chain((scale.ranks > 0).then_some(Oracle::Termination)).collect();
    recipe.expected_behavior_under_test = "A call that covers the uncovered elements.".into();
    recipe.suggested_assertion_method = "Compare every result with its expected value, on every rank.".into();
    let (mut ranks, mut threads) = (scale.ranks, scale.threads);
    if model.prompting == Prompting::Recipe {
        let mut sections = prompt::about(tested_file, emitter, targets, model.prompting);
        sections.push(Section::required("Plan one test that covers them: its ranks, its threads, its inputs in one sentence, and what to check in one sentence."));
        let (sentence, counts) = (
            json!({ "type": "string", "maxLength": 240 }),
            |low: u32, high: u32| json!({ "type": "integer", "minimum": low, "maximum": high }),
        );
        let properties = json!({ "num_processes": counts(*request.ranks.start(), *request.ranks.end()), "num_threads": counts(2, 4), "scenario": sentence, "what_to_check": sentence });
        if let Some(reply) =
            model.ask(&question(Role::Recipe, sections, properties))?.ok().as_deref().and_then(json_in)
        {
            let count = |name: &str| reply[name].as_u64().and_then(|own| u32::try_from(own).ok());
            ranks = count("num_processes")
                .filter(|own| ranks > 0 && request.ranks.contains(own))
                .unwrap_or(ranks);
            threads = count("num_threads")
                .filter(|own| threads > 0 && request.threads.is_none() && (2..=4).contains(own))
                .unwrap_or(threads);
            for (name, field) in [
                ("scenario", &mut recipe.expected_behavior_under_test),
                ("what_to_check", &mut recipe.suggested_assertion_method),
            ] {
                reply[name]
                    .as_str()
                    .filter(|own| !own.trim().is_empty())
                    .into_iter()
                    .for_each(|own| *field = own.chars().take(400).collect());
            }
            recipe.justification_notes.push(Note::new(
                "Model",
                Some(model.client.model(Role::Recipe)),
                "It chose the ranks, the threads and the scenario.",
            ));
        }
    }
    recipe.conditions.num_processes.extend((ranks > 0).then_some(ranks));
    recipe.conditions.num_threads.extend((threads > 0).then_some(threads));
    Ok(test)
}

/// Runs a passing test on the mutants that no kept test kills.
fn try_mutants(
    tested_file: &FileUnderTest,
    options: RunOptions,
    test: &mut Test,
    shown: &[Mutant],
    killed: &BTreeSet<&String>,
) -> Result<()> {
    let file = tested_file.write_source(critic::FILE, &code::file_text(tested_file.preamble, &[test]).0)?;
    let Ok(program) = tested_file.build(&file, Main::Tests, Variant::Mutated(shown))? else { return Ok(()) };
    let jobs = options.jobs(&program)?;
    let is_alive =
        |(number, own): &(usize, &Mutant)| !program.stillborn.contains(number) && !killed.contains(&own.id);
    let alive = Vec::from_iter((1..).zip(shown).filter(is_alive));
    for (turn, &(mutant, own)) in alive.iter().enumerate() {
        let job = |mutant| Job {
            mutant,
            timeout: Some(MUTANT_TIMEOUT),
            ..critic::job(test, test.rank_counts()[0])
        };
        jobs.expect(|| alive[turn..].iter().map(|(mutant, _)| job(*mutant)));
        let trial = jobs.run(job(mutant))?;
        if !critic::has_passed(&trial) {
            test.has_killing_assertion |= critic::failure(&trial).contains(": Failure");
            test.kills.insert(own.id.clone());
        }
    }
    Ok(())
}

/// What execution says against a test.
fn judge(
    tested_file: &FileUnderTest,
    options: RunOptions,
    emitter: &TestEmitter,
    test: &mut Test,
    shown: &[Mutant],
    outcome: &Outcome,
) -> Result<Option<Critique>> {
    let critique = critic::examine(tested_file, options, &mut [test], None)?.pop().flatten();
    let adds = test.hits.iter().any(|id| !emitter.covered.contains(id));
    match critique {
        // Some targets can't be reached by any test, so it is enough to get nearer.
        Some(own)
            if matches!(own.code, CritiqueCode::ErrTargetMissed | CritiqueCode::ErrRecipeThreads) && adds =>
        {
            test.recipe.targets.retain(|aimed| test.hits.contains(&aimed.id))
        }
        Some(own) => return Ok(Some(own)),
        None => {}
    }
    try_mutants(
        tested_file,
        options,
        test,
        shown,
        &outcome.tests.iter().flat_map(|own| &own.kills).collect(),
    )?;
    let has_value =
        !test.kills.is_empty() && test.has_assertion() || adds && test.has_assertion() && shown.is_empty();
    Ok((!has_value).then(|| {
        Critique::new(
            CritiqueCode::ErrNoValue,
            "it passes even when the function is broken; check the function's results",
        )
    }))
}

/// What the critic's model says against a test that execution has accepted.
fn review(
    model: &Model,
    tested_file: &FileUnderTest,
    emitter: &TestEmitter,
    test: &Test,
) -> Result<Option<Critique>> {
    let mut sections = prompt::about(tested_file, emitter, &[], Prompting::FullCode);
    let recipe = &test.recipe;
    sections.push(Section::required(format!(
        "The recipe: {} {}\nThe test, which passes:\n```\n{}\n```\nDoes it follow the recipe, and does it exercise the function? Give your confidence in percent, and advice in one sentence.",
        recipe.expected_behavior_under_test, recipe.suggested_assertion_method, test.statements.join("\n")
    )));
    let yes = json!({ "type": "boolean" });
    let properties = json!({ "adheres": yes, "is_relevant": yes, "percent_confidence": { "type": "integer", "minimum": 0, "maximum": 100 }, "remedy": { "type": "string", "maxLength": 240 } });
    let Some(reply) =
        model.ask(&question(Role::Critic, sections, properties))?.ok().as_deref().and_then(json_in)
    else {
        return Ok(None);
    };
    let confidence = (reply["percent_confidence"].as_f64().unwrap_or(0.0) as f32 / 100.0).clamp(0.0, 1.0);
    let critique = Critique {
        confidence,
        ..Critique::new(
            CritiqueCode::WarnModelReview,
            String::from_iter(reply["remedy"].as_str().unwrap_or_default().chars().take(400)),
        )
    };
    Ok((reply["adheres"] == false || reply["is_relevant"] == false).then_some(critique))
}

/// Asks for one more test. Returns whether one was kept.
pub fn write(
    request: &Request,
    model: &Model,
    tested_file: &FileUnderTest,
    emitter: &mut TestEmitter,
    scale: Scale,
    shown: &[Mutant],
    outcome: &mut Outcome,
) -> Result<bool> {
    let (targets, rounds) = (aim(emitter), request.rounds);
    let planned = plan(request, model, tested_file, emitter, &targets, scale, outcome.tests.len() + 1)?;
    let sections = [
        prompt::about(tested_file, emitter, &targets, model.prompting),
        prompt::task(&planned.recipe, model.prompting),
    ]
    .concat();
    let (mut history, mut feedback, mut latest, mut passing) = (Vec::new(), None, planned.clone(), None);
    'rounds: for round in 1..=rounds {
        let sections = Vec::from_iter(sections.iter().cloned().chain(feedback.take()));
        for candidate in 0..model.candidates {
            let sample = ((outcome.tests.len() as u32 * MAX_ROUNDS + round - 1) * model.candidates
                + candidate)
                + request.seed as u16 as u32;
            let question = Question {
                role: Role::Writer,
                system: prompt::WRITER.into(),
                sections: sections.clone(),
                schema: None,
                sample,
                reply_tokens: None,
            };
            let written = match model.ask(&question)? {
                Ok(reply) => statements(&reply),
                Err(Silence::CutOff(start)) => salvage(&start),
                Err(Silence::Final(reason)) => {
                    outcome.warnings.push(reason.into());
                    break 'rounds;
                }
            };
            latest = Test { statements: written.clone().unwrap_or_default(), ..planned.clone() };
            let mut critique = match written {
                Ok(_) => judge(tested_file, request.run_options(), emitter, &mut latest, shown, outcome)?,
                Err(critique) => Some(critique),
            };
            let compiles = critique.as_ref().is_none_or(|own| {
                ![CritiqueCode::ErrNoTest, CritiqueCode::ErrForbidden, CritiqueCode::ErrCompile]
                    .contains(&own.code)
            });
            outcome.compile_stats.candidates += usize::from(round == 1);
            outcome.compile_stats.compiled += usize::from(round == 1 && compiles);
            let error = |own: &Critique| {
                own.message
                    .lines()
                    .find_map(|line| line.split_once("error: "))
                    .map_or(own.message.as_str(), |(_, rest)| rest)
                    .to_owned()
            };
            outcome.compile_stats.errors.extend(critique.as_ref().filter(|_| !compiles).map(error));
            if critique.is_none() {
                passing = Some(latest.clone());
                critique = if rounds > 1 { review(model, tested_file, emitter, &latest)? } else { None };
            }
            let Some(critique) = critique else { break 'rounds };
            let is_final = critique.code == CritiqueCode::WarnModelReview && critique.confidence < SURE;
            feedback = Some(prompt::feedback(
                &latest.statements.join("\n"),
                &format!("{}: {}", critique.code, critique.message),
            ));
            history.push(Critique {
                round,
                revision: (round < rounds && !is_final)
                    .then(|| "the model was asked again, with this critique".into()),
                ..critique
            });
            if is_final {
                break 'rounds;
            }
        }
    }
    let has_doubts = history
        .last()
        .is_some_and(|last| last.code == CritiqueCode::WarnModelReview && last.revision.is_none());
    let Some(test) = passing else {
        outcome.reviews.extend((!history.is_empty()).then(|| Review::of(&Test { history, ..latest }, false)));
        return Ok(false);
    };
    let test = Test { history, ..test };
    outcome.reviews.extend(has_doubts.then(|| Review::of(&test, true)));
    emitter.covered.extend(test.hits.iter().cloned());
    outcome.tests.push(test);
    Ok(true)
}
