//! A model fills in the inputs of a planned call. They are numbers or listed choices, so none of its text is run.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{MAX_TESTS, Model, Silence, aim, prompt};
use crate::unit::critique::{Code, Critique, Review};
use crate::unit::emit::code::{Test, Writer};
use crate::unit::emit_test::TestEmitter;
use crate::unit::function::Outcome;
use crate::unit::plan::{InputParameter, Plan, Purpose};
use crate::unit::recipe::Conditions;
use crate::unit::run::case_runner::CaseRunner;
use crate::unit::run::coverage_goals::CORE;
use crate::unit::search::{Found, rank_counts};
use vali_llm::{Question, Role, Section, json_in};

const MAX_INPUTS: usize = 12;
const MAX_LENGTH: i64 = 1_000;
const MAX_NUMBER: i64 = 1_000_000;

/// The largest magnitude of a knob that takes any number, and whether it must be whole.
fn range(knob: &InputParameter) -> Option<(i64, bool)> {
    let is_real = ["double", "float"].iter().any(|name| knob.ty.ends_with(name));
    let is_whole = ["int", "long", "short"].iter().any(|name| knob.ty.ends_with(name));
    let is_free = matches!(knob.purpose, Purpose::Length | Purpose::Other)
        && !knob.name.contains('[')
        && knob.choices.iter().any(|own| own.parse::<f64>().is_ok());
    (is_free && (is_real || is_whole))
        .then_some((if knob.purpose == Purpose::Length { MAX_LENGTH } else { MAX_NUMBER }, is_whole))
}

fn knobs(plan: &Plan) -> impl Iterator<Item = &InputParameter> {
    plan.knobs
        .iter()
        .filter(|knob| knob.searched > 1 && knob.purpose != Purpose::UnknownCapacity)
        .take(MAX_INPUTS)
}

fn schema(plan: &Plan, ranks: &[u32]) -> Value {
    let property = |knob: &InputParameter| match range(knob) {
        Some((most, true)) => json!({ "type": "integer", "minimum": -most, "maximum": most }),
        Some(_) => json!({ "type": "number" }),
        None => json!({ "enum": knob.choices[..knob.searched] }),
    };
    let mut properties = Map::from_iter(knobs(plan).map(|knob| (knob.name.clone(), property(knob))));
    properties.extend((ranks != [0]).then(|| ("MPI ranks".into(), json!({ "enum": ranks }))));
    json!({ "type": "object", "required": Vec::from_iter(properties.keys()), "properties": properties, "additionalProperties": false })
}

/// Values that the schema doesn't allow are left out.
fn conditions(plan: &Plan, ranks: &[u32], reply: &Value) -> Conditions {
    let is_allowed = |knob: &&InputParameter| match (range(knob), &reply[&knob.name]) {
        (Some((most, is_whole)), Value::Number(own)) => {
            own.as_f64().is_some_and(|own| own.abs() <= most as f64) && (own.is_i64() || !is_whole)
        }
        (_, Value::String(own)) => knob.choices.contains(own),
        _ => false,
    };
    Conditions {
        num_processes: ranks
            .iter()
            .copied()
            .filter(|count| *count > 0 && reply["MPI ranks"] == *count)
            .collect(),
        inputs: knobs(plan)
            .filter(is_allowed)
            .map(|knob| (knob.name.clone(), reply[&knob.name].clone()))
            .collect(),
        ..Conditions::default()
    }
}

pub fn write(
    model: &Model,
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    found: &mut Found,
    outcome: &mut Outcome,
) -> Result<()> {
    let (tested_file, plan, covered) = (runner.tested_file, runner.plans[0].clone(), emitter.covered.clone());
    let ranks = rank_counts(runner, &plan);
    let (schema, mut history, mut feedback) = (schema(&plan, &ranks), Vec::<Critique>::new(), None);
    let (mut round, mut sample) = (1, tested_file.request.seed as u16 as u32);
    while round <= tested_file.request.rounds
        && found.gains.len() < MAX_TESTS
        && schema["required"] != json!([])
    {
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
                None => Critique::new(Code::ErrNoTest, "the reply holds no JSON object"),
                Some(Err(error)) => Critique::new(Code::ErrCompile, error),
                Some(Ok(case)) => match runner.measure(&case)? {
                    tried if tried.fault.is_some() => {
                        Critique::new(Code::ErrFails, format!("the call {}", tried.fault.unwrap_or_default()))
                    }
                    tried if tried.hits.is_subset(&emitter.covered) => {
                        Critique::new(Code::ErrTargetMissed, "it covers nothing new")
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
        Review::of(&Test { history, ..emitter.begin("ByModel", &aim(emitter), Writer::Schema) }, false)
    }));
    // The tests are written later, and each then claims what it covers.
    emitter.covered = covered;
    Ok(())
}
