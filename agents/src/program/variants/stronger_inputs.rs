//! Finds the inputs that would make a suite kill more mutants, although they cover nothing new.
//!
//! Showing that a suite misses a mutant takes a run of every case that covers its line, and most mutants that
//! survive a few cases survive all. So a mutant meets a few cases first, then a few *spares*, which are the
//! inputs on offer, and the rest of the suite only if a spare kills it. Held-out mutants are never looked at.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use vali_eval::Schedule;
use vali_exec::{Campaign, Executable, Invocation};
use vali_instrument::variants::ProgramBuild;
use vali_model::{Function, Unit, UnitHash};
use vali_mutate::Mutant;

use super::line_coverage::{CountedLines, Lines};
use super::mutant_runs::{self, Baseline, mutant_jobs, run_unmutated, unmutated_jobs};
use super::mutated_program::{MutantBuilder, MutatedProgram};
use super::sample::{Sample, Sampler};
use super::variant::check_not_interrupted;
use crate::engine::budget::{Budget, Spent};
use crate::program::behaviour::ProgramBehaviour;
use crate::program::case_file::Case;
use crate::program::delivery;
use crate::program::runner::Runner;

/// How many mutants are built.
const MAX_MUTANTS: usize = 300;
/// How many cases of the suite a mutant meets before any spare.
const FIRST_CASES: usize = 2;
/// How many spares one mutant meets.
const MAX_SPARES_PER_MUTANT: usize = 6;
/// The share of what is left of the budget that goes to learning which lines the spares cover.
const SPARES_SHARE: f64 = 0.2;
/// The share of the time that is left after that, in which source files may start to be parsed. Compiling them
/// takes about as long again.
const READING_SHARE: f64 = 0.15;
/// How often a spare runs without a disguise while its expected results are learnt.
const REPEATS: usize = 2;

/// Of `spares` (passing inputs that the suite does not need for coverage), those that kill mutants which the
/// cases of `suite` miss, best first, each with descriptions of those mutants ("hydro.c:41 `<` becomes `<=`").
/// No mutant is listed twice.
///
/// It builds what it needs within `budget`, and with a budget of runs alone its result is deterministic. It gives
/// nothing, with a debug line, if no variant can be built in time. A compile or a run that has begun is not cut
/// short. The process must have prepared libclang's environment.
pub fn stronger_inputs(
    runner: &Runner,
    executable: &Executable,
    suite: &[Case],
    spares: &[Invocation],
    budget: Budget,
    seed: u64,
) -> Result<Vec<(usize, Vec<String>)>> {
    if spares.is_empty() {
        return Ok(Vec::new());
    }
    let Some(build) = unless_it_fails(ProgramBuild::of(&executable.path, &executable.libraries))? else {
        return Ok(Vec::new());
    };
    let meter = Meter::start(&runner.trials.campaign, budget);
    let units = executable.units()?;
    let lines = CountedLines::of(&units);
    let inputs = Inputs { runner, meter: &meter, lines: &lines };
    let Some(mut candidates) = inputs.of_suite(suite)? else { return Ok(Vec::new()) };
    candidates.extend(inputs.of_spares(spares, &executable.path, suite.first(), seed)?);

    let sample = draw_sample(&build, &units, &lines, &candidates, &meter, seed)?;
    let Some(mutated) = unless_it_fails(build_mutants(runner, &build, &sample, &candidates, &meter))? else {
        return Ok(Vec::new());
    };
    let variant = Runner { trials: runner.trials.for_variant(&mutated.variant.executable)?, ..*runner };
    let mut trials = MutantTrials {
        original: runner,
        variant: &variant,
        meter: &meter,
        candidates,
        baselines: HashMap::new(),
    };
    Ok(best_first(trials.missed_mutants(&sample, &mutated, &lines)?))
}

/// A variant that can't be built only costs the search some cases, so that is no error.
fn unless_it_fails<T>(result: Result<T>) -> Result<Option<T>> {
    check_not_interrupted()?;
    Ok(result.inspect_err(|error| tracing::debug!("no input is chosen by its mutants: {error:#}")).ok())
}

/// Counts what has been spent of a budget.
struct Meter<'a> {
    campaign: &'a Campaign,
    budget: Budget,
    start: Instant,
    runs: Cell<usize>,
}

impl<'a> Meter<'a> {
    fn start(campaign: &'a Campaign, budget: Budget) -> Meter<'a> {
        Meter { campaign, budget, start: campaign.now(), runs: Cell::new(0) }
    }

    fn spent(&self) -> Spent {
        Spent { time: self.campaign.now().saturating_duration_since(self.start), runs: self.runs.get() }
    }

    /// Takes `runs` from the budget, or says that they don't fit.
    fn take(&self, runs: usize) -> bool {
        let before_last = Spent { runs: self.runs.get() + runs.saturating_sub(1), ..self.spent() };
        let fits = !self.budget.is_used_up(before_last);
        self.runs.set(self.runs.get() + runs);
        fits
    }

    /// A test of whether less than `share` of the time that is left now has passed. Any thread may call it.
    fn time_limit(&self, share: f64) -> impl Fn() -> bool + Sync + use<'a> {
        let campaign = self.campaign;
        let allowed = self.budget.time.map(|time| time.saturating_sub(self.spent().time).mul_f64(share));
        let start = campaign.now();
        move || allowed.is_none_or(|allowed| campaign.now().saturating_duration_since(start) < allowed)
    }
}

/// A case of the suite or a spare, which has passed on the original.
struct Candidate<'a> {
    case: Case,
    covered: Lines<'a>,
    /// For a spare, its index and how it behaved. Its case expects nothing until it is first needed.
    spare: Option<(usize, ProgramBehaviour)>,
}

/// Runs inputs on the original, to learn which lines they cover.
struct Inputs<'a, 'units> {
    runner: &'a Runner<'a>,
    meter: &'a Meter<'a>,
    lines: &'a CountedLines<'units>,
}

impl<'units> Inputs<'_, 'units> {
    /// The cases that pass, those with the fewest ranks and threads first. It is `None` if the budget ends first.
    fn of_suite(&self, suite: &[Case]) -> Result<Option<Vec<Candidate<'units>>>> {
        let mut cases = Vec::from_iter(suite);
        // Measured times would make the order, and so the result, differ from one search to the next.
        cases.sort_by_key(|case| case.invocation.ranks * case.invocation.threads.unwrap_or(1));
        let mut candidates = Vec::new();
        for (position, case) in cases.iter().enumerate() {
            self.meter
                .campaign
                .prefetch(|| cases[position..].iter().flat_map(|case| unmutated_jobs(self.runner, case)));
            if !self.meter.take(mutant_runs::runs_of(case)) {
                tracing::debug!("no input is chosen by its mutants: the budget does not last for the suite");
                return Ok(None);
            }
            let mut covered = Lines::default();
            match run_unmutated(self.runner, case, |execution| {
                self.lines.add_covered(&execution.run, &mut covered)
            })? {
                Ok(_) => candidates.push(Candidate { case: (*case).clone(), covered, spare: None }),
                Err(reason) => {
                    tracing::debug!("a case meets no mutant, since it fails without one: {reason}")
                }
            }
        }
        Ok(Some(candidates))
    }

    /// As many spares as [`SPARES_SHARE`] allows, in a random order. They get the folder and the time limit of
    /// the case `typical`.
    fn of_spares(
        &self,
        spares: &[Invocation],
        program: &Path,
        typical: Option<&Case>,
        seed: u64,
    ) -> Result<Vec<Candidate<'units>>> {
        let folder = typical.map_or_else(std::env::current_dir, |case| Ok(case.folder.clone()))?;
        let timeout = typical.map_or(Case::DEFAULT_TIMEOUT, |case| case.timeout);
        let mut order = Vec::from_iter(0..spares.len());
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        if let Some(runs) = self.meter.budget.runs {
            order
                .truncate((runs.saturating_sub(self.meter.runs.get()) as f64 * SPARES_SHARE).ceil() as usize);
        }
        let has_time = self.meter.time_limit(SPARES_SHARE);
        let job = |index: &usize| self.runner.job(&spares[*index], &Schedule::default());
        let mut candidates = Vec::new();
        for (position, index) in order.iter().enumerate().take_while(|_| has_time() && self.meter.take(1)) {
            self.meter.campaign.prefetch(|| order[position..].iter().map(job));
            let execution = self.runner.perform(&job(index), None)?;
            if !execution.has_passed() {
                tracing::debug!("a spare input does not pass again: {:?}", execution.verdict);
                continue;
            }
            let mut covered = Lines::default();
            self.lines.add_covered(&execution.run, &mut covered);
            let invocation = spares[*index].clone();
            let case = Case::new(
                String::new(),
                program.into(),
                folder.clone(),
                invocation,
                Schedule::default(),
                timeout,
            );
            candidates.push(Candidate {
                case,
                covered,
                spare: Some((*index, ProgramBehaviour::of(&execution))),
            });
        }
        Ok(candidates)
    }
}

/// Draws mutants that a spare reaches, from as many units as there is time to parse.
fn draw_sample(
    build: &ProgramBuild,
    units: &[(UnitHash, Unit)],
    lines: &CountedLines,
    candidates: &[Candidate],
    meter: &Meter,
    seed: u64,
) -> Result<Sample> {
    let spares = candidates.iter().filter(|candidate| candidate.spare.is_some());
    let covered = Lines::union(spares.map(|spare| &spare.covered));
    let has_time = meter.time_limit(READING_SHARE);
    let sampler = Sampler {
        wants_function: &|function: &Function| covered.has_line_of(function),
        wants_mutant: &|mutant: &Mutant| !mutant.is_held_out,
        is_reached: &|mutant: &Mutant| lines.is_reached(&covered, &mutant.file, mutant.line),
        max_mutants: MAX_MUTANTS,
        seed,
        may_read: &|_| has_time(),
    };
    let mut units = Vec::from_iter(units);
    fastrand::Rng::with_seed(seed).shuffle(&mut units);
    sampler.draw(build, units)
}

/// The first case of the suite decides whether the variant may go without optimisation. Every other case is
/// tried on the variant when it is first needed.
fn build_mutants(
    runner: &Runner,
    build: &ProgramBuild,
    sample: &Sample,
    candidates: &[Candidate],
    meter: &Meter,
) -> Result<MutatedProgram> {
    let has_time = meter.time_limit(1.0);
    let builder = MutantBuilder { campaign: meter.campaign, build, sample, may_compile: &|_| has_time() };
    let first_case =
        candidates.first().filter(|candidate| candidate.spare.is_none()).map(|first| &first.case);
    let (mutated, ()) = builder.build(|mutated| {
        let Some(case) = first_case.filter(|case| meter.take(mutant_runs::runs_of(case))) else {
            return Ok(((), true));
        };
        let variant = Runner { trials: runner.trials.for_variant(&mutated.variant.executable)?, ..*runner };
        Ok(((), run_unmutated(&variant, case, |_| ())?.is_ok()))
    })?;
    Ok(mutated)
}

/// Runs candidates, which it knows by their positions, on mutants.
struct MutantTrials<'a> {
    original: &'a Runner<'a>,
    variant: &'a Runner<'a>,
    meter: &'a Meter<'a>,
    candidates: Vec<Candidate<'a>>,
    /// Of each candidate that has run on the variant without a mutant. It is `None` if it did not pass.
    baselines: HashMap<usize, Option<Baseline>>,
}

impl MutantTrials<'_> {
    /// The descriptions of the mutants that the suite misses, by the index of a spare that kills them.
    fn missed_mutants(
        &mut self,
        sample: &Sample,
        mutated: &MutatedProgram,
        lines: &CountedLines,
    ) -> Result<BTreeMap<usize, Vec<String>>> {
        let mut queue = Vec::new();
        for (number, sampled) in
            (1..).zip(&sample.mutants).filter(|(number, _)| !mutated.stillborn.contains(number))
        {
            let mutant = sampled.mutant();
            let (spares, cases): (Vec<usize>, Vec<usize>) = (0..self.candidates.len())
                .filter(|position| {
                    lines.is_reached(&self.candidates[*position].covered, &mutant.file, mutant.line)
                })
                .partition(|position| self.candidates[*position].spare.is_some());
            queue.push((number, mutant, cases, spares));
        }
        // A mutant that few cases reach is the likeliest to be missed, and the cheapest to be shown so. The id is
        // a hash, which spreads the others over the program.
        queue.sort_by_key(|(_, mutant, cases, _)| (cases.len(), &mutant.id));

        let mut missed = BTreeMap::<usize, Vec<String>>::new();
        for (turn, (number, mutant, cases, mut spares)) in queue.into_iter().enumerate() {
            if self.meter.budget.is_used_up(self.meter.spent()) {
                tracing::debug!("the budget has lasted for {turn} of {} mutants", sample.mutants.len());
                break;
            }
            // The spares take turns, but those that are chosen already come first, which keeps the suite small.
            let first = turn % spares.len().max(1);
            spares.rotate_left(first);
            spares.sort_by_key(|position| !missed.contains_key(position));
            spares.truncate(MAX_SPARES_PER_MUTANT);
            if let Some(spare) = self.only_killer(number, &cases, &spares)? {
                missed.entry(spare).or_default().push(describe(mutant));
            }
        }
        let by_index =
            |(position, mutants): (usize, _)| Some((self.candidates[position].spare.as_ref()?.0, mutants));
        Ok(missed.into_iter().filter_map(by_index).collect())
    }

    /// One of `spares` that kills the mutant, if all of `cases` are seen to miss it.
    fn only_killer(&mut self, mutant: usize, cases: &[usize], spares: &[usize]) -> Result<Option<usize>> {
        let (first_cases, other_cases) = cases.split_at(FIRST_CASES.min(cases.len()));
        for case in first_cases {
            if self.kills(*case, mutant)? != Some(false) {
                return Ok(None);
            }
        }
        for (tried, spare) in spares.iter().enumerate() {
            self.prefetch(&spares[tried..], mutant);
            // A second run tells a kill from a time-out on a busy machine.
            if self.kills(*spare, mutant)? == Some(true) && self.kills(*spare, mutant)? == Some(true) {
                return Ok(self.all_miss(other_cases, mutant)?.then_some(*spare));
            }
        }
        Ok(None)
    }

    fn all_miss(&mut self, cases: &[usize], mutant: usize) -> Result<bool> {
        for (tried, case) in cases.iter().enumerate() {
            self.prefetch(&cases[tried..], mutant);
            if self.kills(*case, mutant)? != Some(false) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn prefetch(&self, positions: &[usize], mutant: usize) {
        let jobs = |position: &usize| {
            let baseline = (*self.baselines.get(position)?)?;
            Some(mutant_jobs(self.variant, &self.candidates[*position].case, baseline, mutant))
        };
        self.meter.campaign.prefetch(|| positions.iter().filter_map(jobs).flatten());
    }

    /// It is `None` if the budget has ended, or if the candidate does not pass without a mutant.
    fn kills(&mut self, position: usize, mutant: usize) -> Result<Option<bool>> {
        if !self.baselines.contains_key(&position) {
            let baseline = self.baseline(position)?;
            self.baselines.insert(position, baseline);
        }
        let case = &self.candidates[position].case;
        match self.baselines[&position] {
            Some(baseline) if self.meter.take(mutant_runs::runs_of(case)) => {
                mutant_runs::kills(self.variant, case, baseline, mutant).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Runs a candidate on the variant without a mutant. A spare first learns what it would expect as a case.
    fn baseline(&mut self, position: usize) -> Result<Option<Baseline>> {
        let Candidate { case, spare, .. } = &mut self.candidates[position];
        if let Some((_, behaviour)) = spare {
            let is_reliable = self.meter.take(delivery::jobs(self.original, case, REPEATS).len())
                && delivery::expect(self.original, case, behaviour, REPEATS, true, None)?.is_some();
            if !is_reliable {
                return Ok(None);
            }
        }
        if !self.meter.take(mutant_runs::runs_of(case)) {
            return Ok(None);
        }
        let outcome = run_unmutated(self.variant, case, |_| ())?;
        Ok(outcome.inspect_err(|reason| tracing::debug!("a case fails on the variant: {reason}")).ok())
    }
}

fn describe(mutant: &Mutant) -> String {
    let file_name = Path::new(&mutant.file).file_name().unwrap_or_default();
    format!("{}:{} {}", file_name.display(), mutant.line, mutant.description)
}

fn best_first(mutants_by_spare: BTreeMap<usize, Vec<String>>) -> Vec<(usize, Vec<String>)> {
    let mut spares = Vec::from_iter(mutants_by_spare);
    spares.sort_by_key(|(_, mutants)| std::cmp::Reverse(mutants.len()));
    spares
}
