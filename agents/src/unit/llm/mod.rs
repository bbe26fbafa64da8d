//! A language model as the writer: of whole test bodies, or of the inputs to a planned call.

mod aim;
mod body;
mod prompt;
mod schema;
mod statements;

use anyhow::Result;

use super::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use super::build::skip_reason::SkipReason;
use super::emit::emitter::TestEmitter;
use super::llm_options::{Model, WriterMode};
use super::outcome::Outcome;
use super::request::Request;
use super::run::case_runner::CaseRunner;
use super::run::case_space::first_case;
use super::run::coverage_goals::CORE;
use super::search::Found;
use aim::{MAX_TESTS, Scale};
use vali_analyze::PatternMatch;
use vali_mutate::Mutant;

/// Returns whether any test was kept.
fn bodies(
    request: &Request,
    model: &Model,
    tested_file: &FileUnderTest,
    emitter: &mut TestEmitter,
    scale: Scale,
    shown: &[Mutant],
    outcome: &mut Outcome,
) -> Result<bool> {
    if model.mode == WriterMode::Schema {
        return Ok(false);
    }
    if let Some(fault) = vali_exec::check_jail().err().filter(|_| !request.rules.trusts_model) {
        outcome.warnings.push(format!("{fault}; the model only chose inputs"));
        return Ok(false);
    }
    outcome.compile_stats = Default::default();
    for number in 1..=MAX_TESTS {
        let has_open_code = emitter
            .targets
            .iter()
            .any(|own| CORE.contains(&own.criterion) && !emitter.covered.contains(&own.id));
        if number > 1 && !has_open_code
            || !body::write(request, model, tested_file, emitter, scale, shown, outcome)?
        {
            return Ok(number > 1);
        }
    }
    Ok(true)
}

/// Adds the model's tests to `outcome`, and the cases that it has chosen to `found`.
pub fn write(
    request: &Request,
    tested_file: &FileUnderTest,
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    shown: &[Mutant],
    found: &mut Found,
    outcome: &mut Outcome,
) -> Result<()> {
    let Some(model) = &request.model else { return Ok(()) };
    (request.progress)(&format!("{}: asking the model", emitter.function_name()));
    let first = first_case(runner, 0);
    let has_bodies = bodies(
        request,
        model,
        tested_file,
        emitter,
        Scale { ranks: first.ranks, threads: first.threads },
        shown,
        outcome,
    )?;
    if !has_bodies && model.mode != WriterMode::Body {
        schema::write(request, model, tested_file, runner, emitter, found, outcome)?;
    }
    Ok(())
}

/// For a function whose arguments vali can't make.
pub fn write_unplanned(
    request: &Request,
    tested_file: &FileUnderTest,
    function: FunctionUnderTest,
    pattern_matches: &[PatternMatch],
    shown: &[Mutant],
    outcome: &mut Outcome,
) -> Result<()> {
    let is_callable = outcome.skip_reason.as_ref().is_some_and(SkipReason::is_about_arguments);
    let Some(model) = request.model.as_ref().filter(|_| is_callable && request.recipes.is_empty()) else {
        return Ok(());
    };
    let targets = request.run_options().targets(tested_file, &[function])?.pop().unwrap_or_default();
    let ranks = 2.clamp(*request.ranks.start(), *request.ranks.end()) * u32::from(tested_file.links_mpi());
    let scale =
        Scale { ranks, threads: request.threads.unwrap_or(2) * u32::from(tested_file.links_openmp()) };
    bodies(
        request,
        model,
        tested_file,
        &mut TestEmitter::new(tested_file, function, pattern_matches, &targets),
        scale,
        shown,
        outcome,
    )?;
    (outcome.targets, outcome.mutants) = (targets, shown.len());
    Ok(())
}
