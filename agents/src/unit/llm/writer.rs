//! Decides what to ask the model for, and how often.

use anyhow::Result;
use vali_analyze::PatternMatch;
use vali_mutate::Mutant;

use super::aim::{MAX_TESTS, Scale};
use super::body::BodyWriter;
use super::inputs;
use crate::unit::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use crate::unit::emit::emitter::TestEmitter;
use crate::unit::llm_options::{Model, WriterMode};
use crate::unit::outcome::Outcome;
use crate::unit::request::Request;
use crate::unit::run::case_runner::CaseRunner;
use crate::unit::run::case_space::first_case;
use crate::unit::search::Found;

/// Has a model write tests for one function.
pub struct ModelWriter<'a> {
    request: &'a Request<'a>,
    model: &'a Model<'a>,
    tested_file: &'a FileUnderTest<'a>,
    /// The function's mutants that the generator may see.
    mutants: &'a [Mutant],
}

impl<'a> ModelWriter<'a> {
    /// It is `None` if the request has no model, or if its recipes say which tests to write.
    pub fn new(request: &'a Request, tested_file: &'a FileUnderTest, mutants: &'a [Mutant]) -> Option<Self> {
        let model = request.model.as_ref().filter(|_| request.recipes.is_empty())?;
        Some(ModelWriter { request, model, tested_file, mutants })
    }

    /// Adds the tests that the model writes to `outcome`, or the cases whose inputs it chooses to `found`.
    pub fn write(
        &self,
        runner: &mut CaseRunner,
        emitter: &mut TestEmitter,
        found: &mut Found,
        outcome: &mut Outcome,
    ) -> Result<()> {
        (self.request.progress)(&format!("{}: asking the model", emitter.function_name()));
        let typical = first_case(runner, 0);
        self.write_bodies(emitter, Scale { ranks: typical.ranks, threads: typical.threads }, outcome)?;
        if outcome.tests.is_empty() && self.model.mode != WriterMode::Body {
            inputs::choose(self.request, self.model, self.tested_file, runner, emitter, found, outcome)?;
        }
        Ok(())
    }

    /// Adds the model's tests to `outcome`, for a function whose arguments vali can't make.
    pub fn write_without_plan(
        &self,
        function: FunctionUnderTest,
        pattern_matches: &[PatternMatch],
        outcome: &mut Outcome,
    ) -> Result<()> {
        let ModelWriter { request, tested_file, .. } = self;
        let targets = request.run_options().targets(tested_file, &[function])?.pop().unwrap_or_default();
        let scale = Scale {
            ranks: if tested_file.links_mpi() {
                2.clamp(*request.ranks.start(), *request.ranks.end())
            } else {
                0
            },
            threads: if tested_file.links_openmp() { request.threads.unwrap_or(2) } else { 0 },
        };
        self.write_bodies(
            &mut TestEmitter::new(tested_file, function, pattern_matches, &targets),
            scale,
            outcome,
        )?;
        outcome.targets = targets;
        outcome.shown_mutants = self.mutants.len();
        Ok(())
    }

    /// Asks for up to [`MAX_TESTS`] tests, until one is not kept or no line or branch is left uncovered.
    fn write_bodies(&self, emitter: &mut TestEmitter, scale: Scale, outcome: &mut Outcome) -> Result<()> {
        let ModelWriter { request, model, tested_file, mutants } = *self;
        if model.mode == WriterMode::Schema {
            return Ok(());
        }
        if !request.rules.trusts_model
            && let Err(error) = vali_exec::check_untrusted_isolation()
        {
            outcome.warnings.push(format!("{error}; the model only chose inputs"));
            return Ok(());
        }
        // From here on the summary counts the model's drafts, and not vali's plans.
        outcome.compile_stats = Default::default();
        let writer = BodyWriter { request, model, tested_file, mutants, scale };
        for _ in 0..MAX_TESTS {
            let is_kept = writer.write(emitter, outcome)?;
            if !is_kept || !emitter.open_targets().any(|target| target.is_line_or_branch()) {
                break;
            }
        }
        Ok(())
    }
}
