//! `vali mutate` for cases: runs them on a sample of their program's mutants.
//!
//! Each case runs once on the original, which shows the lines that it covers, and once on the variant without a
//! mutant. A mutant then runs against the cases that cover its line, the fastest first, until one kills it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use vali_elem::View;
use vali_eval::Layouts;
use vali_exec::{Campaign, Executable, Launcher, Suppressions, TrialRunner};
use vali_instrument::variants::ProgramBuild;
use vali_model::{Function, Program, Unit, UnitHash};
use vali_mutate::Mutant;
use vali_mutate::verdict::{Fate, JudgedMutant};

use super::equivalents::equivalent_among;
use super::line_coverage::{CountedLines, Lines};
use super::mutant_runs::{Baseline, kills, run_unmutated};
use super::mutated_program::{MutantBuilder, MutatedProgram};
use super::sample::{Sample, SampledMutant, Sampler, UnmutatedFile};
use crate::engine::execution::RunReader;
use crate::engine::function_names::is_named;
use crate::program::case_file::Case;
use crate::program::runner::{Runner, generous_limits};

pub struct ScoreRequest<'a> {
    /// The names of the functions to mutate. If it is empty, all measured functions are mutated.
    pub functions: &'a [String],
    pub only_held_out: bool,
    /// The size of the sample, for each program.
    pub max_mutants: usize,
    pub seed: u64,
    pub campaign: &'a Campaign,
    /// The launcher that the user named, if any.
    pub launcher: Option<Launcher>,
    /// It is called with a few words on what is being worked on.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

/// A program whose variants can be built, with its cases.
pub struct ScoredProgram {
    executable: Executable,
    units: Vec<(UnitHash, Unit)>,
    build: ProgramBuild,
    /// Each case with the path of its file.
    cases: Vec<(Case, PathBuf)>,
}

/// What a program's cases have made of its mutants.
#[derive(Serialize)]
pub struct ProgramScore {
    pub program: String,
    /// The sample.
    pub mutants: Vec<JudgedMutant>,
    /// How many mutants are on lines that a case covers. The sample is drawn from these.
    pub reached: usize,
    pub not_reached: usize,
    /// The cases that fail without a mutant, and so were left out, each with the reason.
    pub failing: BTreeMap<String, String>,
    pub not_mutated: Vec<UnmutatedFile>,
}

/// A case that passes on the original.
struct PassingCase<'a> {
    case: &'a Case,
    name: String,
    runner: Runner<'a>,
    covered: Lines<'a>,
}

/// A case that passes on the variant too.
struct ReadyCase<'a> {
    original: &'a PassingCase<'a>,
    runner: Runner<'a>,
    baseline: Baseline,
}

impl ScoredProgram {
    /// The program of `cases`, which all name the same one. It fails if no variant of it can be built.
    pub fn open(cases: Vec<(Case, PathBuf)>) -> Result<ScoredProgram> {
        let Some((case, _)) = cases.first() else { bail!("there are no cases") };
        let executable = Executable::open_in(case.program.as_os_str(), &case.folder)?;
        let build = ProgramBuild::of(&executable.path, &executable.libraries)?;
        Ok(ScoredProgram { units: executable.units()?, executable, build, cases })
    }

    /// Whether it has a measured function that `--function NAME` would pick.
    pub fn defines(&self, name: &str) -> bool {
        self.units.iter().flat_map(|(_, unit)| &unit.functions).any(|function| is_named(&function.name, name))
    }

    pub fn score(&self, request: &ScoreRequest) -> Result<ProgramScore> {
        let program = Program::of(&self.units);
        let layouts = &Layouts::new(&program, self.units.iter().map(|(hash, unit)| (*hash, unit)));
        let reader = RunReader { layouts, view: &View::default(), suppressions: &Suppressions::locate()? };
        let lines = CountedLines::of(&self.units);
        let mut failing = BTreeMap::new();
        let passing = self.passing_cases(request, reader, &lines, &mut failing)?;
        let sample = self.draw_sample(request, &lines, &passing)?;

        let mut mutants = Vec::new();
        if !sample.mutants.is_empty() {
            let may_compile = |file: &Path| {
                (request.progress)(&format!("compiling the mutants of {}", file.display()));
                true
            };
            let builder = MutantBuilder {
                campaign: request.campaign,
                build: &self.build,
                sample: &sample,
                may_compile: &may_compile,
            };
            let (mutated, (ready, failing_on_variant)) = builder.build(|mutated| {
                let (ready, failing) = ready_cases(request, mutated, &passing)?;
                let passes_all = failing.is_empty();
                Ok(((ready, failing), passes_all))
            })?;
            failing.extend(failing_on_variant);
            ensure_some_pass(ready.len(), &failing)?;
            mutants = judge(request, &sample, &mutated, &lines, &ready)?;
            self.excuse_equivalents(request, &sample, &mut mutants)?;
        }
        Ok(ProgramScore {
            program: vali_front::canonical(&self.executable.path).to_string_lossy().into(),
            mutants,
            reached: sample.reached,
            not_reached: sample.not_reached,
            failing,
            not_mutated: sample.unmutated.into_iter().collect(),
        })
    }

    /// Runs each case on the original. Those that fail go to `failing`.
    fn passing_cases<'a>(
        &'a self,
        request: &ScoreRequest,
        reader: RunReader<'a>,
        lines: &CountedLines<'a>,
        failing: &mut BTreeMap<String, String>,
    ) -> Result<Vec<PassingCase<'a>>> {
        let run = |&(case, path): &&'a (Case, PathBuf)| {
            (request.progress)(&format!("running {}", path.display()));
            let Case { folder, invocation, .. } = case;
            let launcher =
                Launcher::named_or_found(request.launcher.clone(), &self.executable, invocation.ranks)?;
            let cases_folder = path.parent().unwrap_or(path);
            let mut trials = TrialRunner::new(
                request.campaign,
                &self.executable,
                launcher,
                folder,
                invocation,
                cases_folder,
            )?;
            let name = path.to_string_lossy().into_owned();
            trials.label = name.clone();
            let runner = Runner {
                trials,
                reader,
                limits: generous_limits(std::time::Duration::from_secs(case.timeout)),
            };
            let mut covered = Lines::default();
            let outcome =
                run_unmutated(&runner, case, |execution| lines.add_covered(&execution.run, &mut covered))?;
            Ok(outcome.map(|_| PassingCase { case, name, runner, covered }))
        };
        let mut passing = Vec::new();
        request.campaign.for_each_in_order(&Vec::from_iter(&self.cases), run, |(_, path), outcome| {
            match outcome {
                Ok(case) => passing.push(case),
                Err(reason) => _ = failing.insert(path.to_string_lossy().into(), reason),
            }
            Ok(())
        })?;
        ensure_some_pass(passing.len(), failing)?;
        Ok(passing)
    }

    /// It fails if no file with a wanted function can be compiled again.
    fn draw_sample(
        &self,
        request: &ScoreRequest,
        lines: &CountedLines,
        cases: &[PassingCase],
    ) -> Result<Sample> {
        let wants_function = |function: &Function| {
            request.functions.is_empty()
                || request.functions.iter().any(|name| is_named(&function.name, name))
        };
        let is_reached = |mutant: &Mutant| {
            cases.iter().any(|case| lines.is_reached(&case.covered, &mutant.file, mutant.line))
        };
        let may_read = |source: &str| {
            (request.progress)(&format!("reading {source}"));
            true
        };
        let sampler = Sampler {
            wants_function: &wants_function,
            wants_mutant: &|mutant| mutant.is_held_out || !request.only_held_out,
            is_reached: &is_reached,
            max_mutants: request.max_mutants,
            seed: request.seed,
            may_read: &may_read,
        };
        let sample = sampler.draw(&self.build, &self.units)?;
        if let Some(UnmutatedFile { file, reason }) = sample.unmutated.first() {
            ensure!(sample.reached + sample.not_reached > 0, "cannot mutate {file}: {reason}");
        }
        Ok(sample)
    }

    fn excuse_equivalents(
        &self,
        request: &ScoreRequest,
        sample: &Sample,
        judged: &mut [JudgedMutant],
    ) -> Result<()> {
        (request.progress)("comparing the survivors' object code");
        let survivors =
            (1..).zip(&sample.mutants).filter(|(number, _)| judged[number - 1].fate == Fate::Survived);
        let equivalent: BTreeSet<usize> =
            equivalent_among(request.campaign, &self.build, survivors.collect())?;
        for number in equivalent {
            judged[number - 1].fate = Fate::Equivalent;
        }
        Ok(())
    }
}

fn ensure_some_pass(passing: usize, failing: &BTreeMap<String, String>) -> Result<()> {
    match failing.first_key_value() {
        Some((case, reason)) if passing == 0 => {
            bail!("no case passes without a mutant; {case} fails: {reason}")
        }
        _ => Ok(()),
    }
}

/// Runs each case on the variant without a mutant. It gives those that pass, the fastest first, and the reasons
/// why the others fail.
fn ready_cases<'a>(
    request: &ScoreRequest,
    mutated: &MutatedProgram,
    cases: &'a [PassingCase<'a>],
) -> Result<(Vec<ReadyCase<'a>>, BTreeMap<String, String>)> {
    let run = |&original: &&'a PassingCase<'a>| {
        (request.progress)(&format!("running {} on the variant", original.name));
        let trials = original.runner.trials.for_variant(&mutated.variant.executable)?;
        let runner = Runner { trials, ..original.runner };
        let outcome = run_unmutated(&runner, original.case, |_| ())?;
        Ok(outcome.map(|baseline| ReadyCase { original, runner, baseline }))
    };
    let mut ready = Vec::new();
    let mut failing = BTreeMap::new();
    request.campaign.for_each_in_order(&Vec::from_iter(cases), run, |original, outcome| {
        match outcome {
            Ok(case) => ready.push(case),
            Err(reason) => {
                _ = failing.insert(original.name.clone(), format!("once it is compiled again, {reason}"))
            }
        }
        Ok(())
    })?;
    ready.sort_by_key(|case| case.baseline.time);
    Ok((ready, failing))
}

/// The fate of each mutant of the sample, in order. None is found equivalent yet.
fn judge(
    request: &ScoreRequest,
    sample: &Sample,
    mutated: &MutatedProgram,
    lines: &CountedLines,
    cases: &[ReadyCase],
) -> Result<Vec<JudgedMutant>> {
    let fate_and_killer = |&(number, sampled): &(usize, &SampledMutant)| {
        if mutated.stillborn.contains(&number) {
            return Ok((Fate::Stillborn, None));
        }
        let Mutant { file, line, .. } = sampled.mutant();
        for ReadyCase { original, runner, baseline } in cases {
            if lines.is_reached(&original.covered, file, *line)
                && kills(runner, original.case, *baseline, number)?
            {
                return Ok((Fate::Killed, Some(original.name.clone())));
            }
        }
        Ok((Fate::Survived, None))
    };
    let numbered = Vec::from_iter((1..).zip(&sample.mutants));
    let mut judged = Vec::new();
    request.campaign.for_each_in_order(
        &numbered,
        fate_and_killer,
        |(number, sampled), (fate, killed_by)| {
            (request.progress)(&format!("mutant {number} of {}", numbered.len()));
            judged.push(JudgedMutant { mutant: sampled.mutant().clone(), fate, killed_by });
            Ok(())
        },
    )?;
    Ok(judged)
}
