//! The recipe for a test that a model is to write. vali drafts it from the test's targets, and a model may
//! complete it with a rank count, a thread count and a scenario.

use anyhow::Result;
use serde_json::json;
use vali_llm::{ModelRole, Section};

use super::aim::Scale;
use super::prompt;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::emit::code::{Test, Writer};
use crate::unit::emit::emitter::TestEmitter;
use crate::unit::emit::recipe::{Note, Oracle};
use crate::unit::llm_options::{Model, Prompting};
use crate::unit::request::Request;
use crate::unit::run::coverage_goals::Target;

const TASK: &str = "Plan one test that covers them: its ranks, its threads, its inputs in one sentence, and what to check in one sentence.";

/// A test that has its recipe and no statements yet. `number` counts the function's tests from 1.
pub fn plan_test(
    request: &Request,
    model: &Model,
    tested_file: &FileUnderTest,
    emitter: &TestEmitter,
    targets: &[&Target],
    mut scale: Scale,
    number: usize,
) -> Result<Test> {
    let mut test = emitter.empty_test(&format!("ByModel{number}"), targets, Writer::Body);
    let recipe = &mut test.recipe;
    recipe.oracles = vec![Oracle::ModelValues];
    recipe.expected_behavior_under_test = "A call that covers the uncovered elements.".into();
    recipe.suggested_assertion_method = "Compare every result with its expected value, on every rank.".into();
    let reply = if model.prompting == Prompting::Recipe {
        let mut sections = prompt::about(tested_file, emitter, targets, model.prompting);
        sections.push(Section::required(TASK));
        let sentence = json!({ "type": "string", "maxLength": 240 });
        let properties = json!({
            "num_processes": { "type": "integer", "minimum": request.ranks.start(), "maximum": request.ranks.end() },
            "num_threads": { "type": "integer", "minimum": 2, "maximum": 4 },
            "scenario": sentence,
            "what_to_check": sentence,
        });
        model.ask_for_json(&prompt::json_question(ModelRole::Recipe, sections, properties))?
    } else {
        None
    };
    if let Some(reply) = reply {
        // Whatever is missing from the reply, or is not allowed, stays as vali drafted it.
        let count = |name: &str| reply[name].as_u64().and_then(|count| u32::try_from(count).ok());
        if let Some(ranks) =
            count("num_processes").filter(|ranks| scale.ranks > 0 && request.ranks.contains(ranks))
        {
            scale.ranks = ranks;
        }
        let may_choose_threads = scale.threads > 0 && request.threads.is_none();
        if let Some(threads) =
            count("num_threads").filter(|threads| may_choose_threads && (2..=4).contains(threads))
        {
            scale.threads = threads;
        }
        let sentence =
            |name: &str| reply[name].as_str().filter(|text| !text.trim().is_empty()).map(prompt::shortened);
        if let Some(scenario) = sentence("scenario") {
            recipe.expected_behavior_under_test = scenario;
        }
        if let Some(what_to_check) = sentence("what_to_check") {
            recipe.suggested_assertion_method = what_to_check;
        }
        let note = "It chose the ranks, the threads and the scenario.";
        recipe.justification_notes.push(Note::new(
            "Model",
            Some(model.client.model(ModelRole::Recipe)),
            note,
        ));
    }
    if scale.ranks > 0 {
        recipe.oracles.push(Oracle::Termination);
        recipe.conditions.num_processes.push(scale.ranks);
    }
    if scale.threads > 0 {
        recipe.conditions.num_threads.push(scale.threads);
    }
    Ok(test)
}
