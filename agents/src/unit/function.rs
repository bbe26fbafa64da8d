//! Takes one function from its source to tests, which the critic then examines with the rest of the file's.
//!
//! It compiles the function's plans into a driver, and lists the function's targets. The tests then come from
//! the user's recipes if there are any, and otherwise from a model and from the search.

use anyhow::Result;
use vali_analyze::PatternMatch;

use super::build::compile_plans;
use super::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use super::build::harness::Main;
use super::emit::emitter::TestEmitter;
use super::outcome::Outcome;
use super::request::Request;
use super::run::case_runner::CaseRunner;
use super::run::coverage_goals::Models;
use super::search::Found;
use super::{llm, recipe_tests, searched_tests};
use crate::engine::function_names::is_named;

/// `pattern_matches` are the likely bugs that `vali analyze` sees in this function.
pub fn generate(
    request: &Request,
    tested_file: &mut FileUnderTest,
    function: FunctionUnderTest,
    pattern_matches: &[PatternMatch],
) -> Result<Outcome> {
    let name = &function.definition.name;
    let mut outcome = Outcome::default();
    (request.progress)(&format!("{name}: compiling"));
    let mut shown_mutants = vali_mutate::mutants(tested_file.parsed(), function.definition);
    outcome.held_out_mutants = shown_mutants.extract_if(.., |mutant| mutant.is_held_out).count();
    let compiled = compile_plans::plan_and_compile(tested_file, function, &mut outcome.compile_stats)?;
    let model_writer = llm::ModelWriter::new(request, tested_file, &shown_mutants);
    let compiled = match compiled {
        Ok(compiled) => compiled,
        Err(reason) => {
            tracing::debug!("vali can't call `{name}`: {reason}");
            if let Some(writer) = model_writer.filter(|_| reason.is_about_arguments()) {
                writer.write_without_plan(function, pattern_matches, &mut outcome)?;
            }
            outcome.skip_reason = Some(reason);
            return Ok(outcome);
        }
    };

    let options = request.run_options();
    let measured = options.measured(tested_file, &compiled.file, Main::Driver)?;
    let models = Models::of(&measured.executable)?;
    let goals = options.goals(&models)?;
    let lines = function.lines(tested_file.parsed());
    let targets = goals.targets(tested_file.file(), &lines);
    if targets.is_empty() && !goals.measures(tested_file.file(), &lines) {
        outcome.warnings.push(format!("`{name}` can't take probes, so its coverage is not measured"));
    }
    let mut runner =
        CaseRunner::new(tested_file, options, compiled, measured, &goals, &targets, &shown_mutants)?;
    let mut emitter = TestEmitter::new(tested_file, function, pattern_matches, &targets);
    if request.recipes.is_empty() {
        let mut found = Found::default();
        if let Some(writer) = model_writer {
            writer.write(&mut runner, &mut emitter, &mut found, &mut outcome)?;
        }
        searched_tests::write(request, &mut runner, &mut emitter, found, &mut outcome)?;
    }
    for recipe in request.recipes.iter().filter(|recipe| is_named(name, &recipe.function)) {
        recipe_tests::write(&mut runner, &mut emitter, recipe, &mut outcome)?;
    }
    outcome.warnings.append(&mut runner.warnings);
    outcome.shown_mutants = runner.mutants.len();
    outcome.runs = runner.runs;
    outcome.targets = targets.clone();
    Ok(outcome)
}
