//! A variant that logs the operands of its integer comparisons, so that a search can learn which numbers a
//! condition waits for. The compiler inserts the calls, and vali's runtime defines what they call.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use vali_eval::Schedule;
use vali_exec::{Campaign, Executable, Invocation, Limits, TrialRunner};
use vali_front::compiler::failure_line;
use vali_instrument::variants::{ProgramBuild, UnitBuild};
use vali_model::{Unit, UnitHash};
use vali_runtime_shim::observations::{self, Observation};

use super::variant::{Optimisation, Variant, VariantFolder, check_not_interrupted};
use crate::program::runner::Runner;

const GCC_OPTION: &str = "-fsanitize-coverage=trace-cmp";
/// clang traces comparisons only together with some kind of coverage. This kind costs one call a function.
const CLANG_OPTION: &str = "-fsanitize-coverage=func,trace-pc,trace-cmp";

/// A variant in which some source files are compiled with `-fsanitize-coverage=trace-cmp`. They have no probes,
/// so every comparison that is logged is the user's own.
pub struct ComparisonVariant {
    /// It is dropped first, which stops the trials before their program is removed.
    trials: TrialRunner,
    limits: Limits,
    _variant: Variant,
}

impl ComparisonVariant {
    /// `sources` are absolute paths, as the program's model has them. A header stands for every unit that has one
    /// of its functions. Files that can't be compiled again are left out, and it fails if that leaves none.
    pub fn build(runner: &Runner, executable: &Executable, sources: &[&str]) -> Result<ComparisonVariant> {
        let build = ProgramBuild::of(&executable.path, &executable.libraries)?;
        let is_wanted = |unit: &Unit| {
            let mut files = unit.functions.iter().map(|function| &function.files[0]).chain([&unit.source]);
            files.any(|file| sources.contains(&file.as_str()))
        };
        let mut units = Vec::new();
        for (hash, unit) in executable.units()?.into_iter().filter(|(_, unit)| is_wanted(unit)) {
            match build.unit(hash) {
                Ok(unit_build) => units.push((hash, unit_build)),
                Err(error) => tracing::debug!("the comparisons of {} are not logged: {error:#}", unit.source),
            }
        }
        let campaign = &runner.trials.campaign;
        let variant = build_variant(campaign, &build, &units, Optimisation::Off).or_else(|error| {
            check_not_interrupted()?;
            tracing::debug!("the variant is built again, with the program's own optimisation: {error:#}");
            build_variant(campaign, &build, &units, Optimisation::Original)
        })?;
        let trials = runner.trials.for_variant(&variant.executable)?;
        Ok(ComparisonVariant { trials, limits: runner.limits, _variant: variant })
    }

    /// The operands that rank 0 compares in one confined run, in the order of their first occurrence. A run that
    /// fails gives those that came before its end.
    pub fn compared_numbers(&self, invocation: &Invocation) -> Result<Vec<(i64, i64)>> {
        let mut job = self.trials.job_spec(invocation, &Schedule::default(), self.limits);
        job.observes = true;
        let trial = self.trials.run_spec(&job, None)?;
        check_not_interrupted()?;
        let operands = |observation| match observation {
            Observation::ComparedNumbers { left, right } => Some((left, right)),
            _ => None,
        };
        Ok(observations::parse(&trial.observation_log).into_iter().filter_map(operands).collect())
    }
}

fn build_variant(
    campaign: &Campaign,
    build: &ProgramBuild,
    units: &[(UnitHash, UnitBuild)],
    optimisation: Optimisation,
) -> Result<Variant> {
    let (_, first_unit) = units.first().context("none of the files can be compiled again")?;
    let hashes = Vec::from_iter(units.iter().map(|(hash, _)| hash));
    let mut folder = VariantFolder::new(campaign, ("comparisons", hashes, optimisation))?;
    let compile = |(hash, unit): &(UnitHash, UnitBuild)| -> Result<(UnitHash, PathBuf)> {
        let source = unit.compilation().preprocess()?;
        let tracing_option = if source.dialect.is_clang { CLANG_OPTION } else { GCC_OPTION };
        // The compiler would turn a short `strcmp` into comparisons of its characters.
        let options = [optimisation.options(), &[tracing_option, "-fno-builtin"]].concat();
        let object = folder.object_of(*hash);
        let output = unit.compile_text(&source.compilable, &options, &object)?;
        ensure!(output.status.success(), "{}", failure_line(&output));
        Ok((*hash, object))
    };
    folder.replacements = units.par_iter().map(compile).collect::<Result<_>>()?;
    first_unit.compile_support(observations::COMPARISON_CALLBACKS, &[], &folder.support_object())?;
    folder.link(build)
}
