//! A model fills in the inputs of a planned call. They are numbers or listed choices, so none of its text is run.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::aim::{MAX_TESTS, aim};
use super::prompt;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::emit::code::{Test, Writer};
use crate::unit::emit::critique::{Critique, CritiqueCode};
use crate::unit::emit::emitter::TestEmitter;
use crate::unit::emit::recipe::Conditions;
use crate::unit::emit::review::Review;
use crate::unit::llm_options::{Model, Silence};
use crate::unit::outcome::Outcome;
use crate::unit::plan::{InputParameter, Plan, Purpose};
use crate::unit::request::Request;
use crate::unit::run::case_runner::CaseRunner;
use crate::unit::run::case_space::rank_counts;
use crate::unit::run::coverage_goals::CORE;
use crate::unit::search::Found;
use vali_llm::{Question, Role, Section, json_in};

const MAX_INPUTS: usize = 12;
const MAX_LENGTH: i64 = 1_000;
const MAX_NUMBER: i64 = 1_000_000;

/// The largest magnitude of a input that takes any number, and whether it must be whole.
fn range(input: &InputParameter) -> Option<(i64, bool)> {
    let is_real = ["double", "float"].iter().any(|name| input.ty.ends_with(name));
    let is_whole = ["int", "long", "short"].iter().any(|name| input.ty.ends_with(name));
    let is_free = matches!(input.purpose, Purpose::Length | Purpose::Other)
        && !input.name.contains('[')
        && input.candidates.iter().any(|own| own.parse::<f64>().is_ok());
    (is_free && (is_real || is_whole))
        .then_some((if input.purpose == Purpose::Length { MAX_LENGTH } else { MAX_NUMBER }, is_whole))
}

fn inputs(plan: &Plan) -> impl Iterator<Item = &InputParameter> {
    plan.inputs
        .iter()
        .filter(|input| input.searched_count > 1 && input.purpose != Purpose::UnknownCapacity)
        .take(MAX_INPUTS)
}

fn schema(plan: &Plan, ranks: &[u32]) -> Value {
    let property = |input: &InputParameter| match range(input) {
        Some((most, true)) => json!({ "type": "integer", "minimum": -most, "maximum": most }),
        Some(_) => json!({ "type": "number" }),
        None => json!({ "enum": input.candidates[..input.searched_count] }),
    };
    let mut properties = Map::from_iter(inputs(plan).map(|input| (input.name.clone(), property(input))));
    properties.extend((ranks != [0]).then(|| ("MPI ranks".into(), json!({ "enum": ranks }))));
    json!({ "type": "object", "required": Vec::from_iter(properties.keys()), "properties": properties, "additionalProperties": false })
}

/// Values that the schema doesn't allow are left out.
fn conditions(plan: &Plan, ranks: &[u32], reply: &Value) -> Conditions {
    let is_allowed = |input: &&InputParameter| match (range(input), &reply[&input.name]) {
        (Some((most, is_whole)), Value::Number(own)) => {
            own.as_f64().is_some_and(|own| own.abs() <= most as f64) && (own.is_i64() || !is_whole)
        }
        (_, Value::String(own)) => input.candidates.contains(own),
        _ => false,
    };
    Conditions {
        num_processes: ranks
            .iter()
            .copied()
            .filter(|count| *count > 0 && reply["MPI ranks"] == *count)
            .collect(),
        inputs: inputs(plan)
            .filter(is_allowed)
            .map(|input| (input.name.clone(), reply[&input.name].clone()))
            .collect(),
        ..Conditions::default()
    }
}

pub fn write(
    request: &Request,
    model: &Model,
    tested_file: &FileUnderTest,
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    found: &mut Found,
    outcome: &mut Outcome,
) -> Result<()> {
    let (plan, covered) = (runner.plans[0].clone(), emitter.covered.clone());
    let ranks = rank_counts(runner, &plan);
    let (schema, mut history, mut feedback) = (schema(&plan, &ranks), Vec::<Critique>::new(), None);
    let (mut round, mut sample) = (1, request.seed as u16 as u32);
    while round <= request.rounds && found.gains.len() < MAX_TESTS && schema["required"] != json!([]) {
        let targets = aim(emitter);
        if !found.gains.is_empty() && !targets.iter().any(|own| CORE.contains(&own.criterion)) {
            break;
        }
        let mut sections = prompt::about(tested_file, emitter, &targets, model.prompting);
        sections.push(Section::required(format!(
            "Choose valid inputs for one call that covers what is uncovered, as JSON with this schema:\n{}",
            schema["properties"]
        )));
        sections.extend(feedback.take());
        let before = found.gains.len();
        for _ in 0..model.candidates {
            sample += 1;
            let question = Question {
                role: Role::Writer,
                system: prompt::PLANNER.into(),
                sections: sections.clone(),
                schema: Some(schema.clone()),
                sample,
                reply_tokens: Some(400),
            };
            let reply = match model.ask(&question)? {
                Err(Silence::Final(reason)) => {
                    outcome.warnings.push(reason.into());
                    emitter.covered = covered;
                    return Ok(());
                }
                reply => reply.ok().as_deref().and_then(json_in).filter(Value::is_object),
            };
            let case =
                reply.as_ref().map(|reply| conditions(&plan, &ranks, reply).case(runner)).transpose()?;
            let critique = match case {
                None => Critique::new(CritiqueCode::ErrNoTest, "the reply holds no JSON object"),
                Some(Err(error)) => Critique::new(CritiqueCode::ErrCompile, error),
                Some(Ok(case)) => match runner.measure(&case)? {
                    tried if tried.fault.is_some() => Critique::new(
                        CritiqueCode::ErrFails,
                        format!("the call {}", tried.fault.unwrap_or_default()),
                    ),
                    tried if tried.hits.is_subset(&emitter.covered) => {
                        Critique::new(CritiqueCode::ErrTargetMissed, "it covers nothing new")
                    }
                    tried => {
                        emitter.covered.extend(tried.hits.iter().cloned());
                        found.hits.extend(tried.hits.iter().cloned());
                        found.gains.push(found.tried.len());
                        found.tried.push(tried);
                        continue;
                    }
                },
            };
            feedback = Some(prompt::feedback(&reply.unwrap_or_default().to_string(), &critique.message));
            history.push(Critique { round, ..critique });
        }
        if found.gains.len() > before {
            (round, feedback, history) = (1, None, Vec::new());
        } else {
            round += 1;
        }
    }
    outcome.reviews.extend((!history.is_empty()).then(|| {
        Review::of(&Test { history, ..emitter.empty_test("ByModel", &aim(emitter), Writer::Schema) }, false)
    }));
    // The tests are written later, and each then claims what it covers.
    emitter.covered = covered;
    Ok(())
}
