//! Runs a function's cases through the driver: with probes, plainly, on a mutant, or under ThreadSanitizer.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use vali_eval::{Choices, Coverage, Finding, FindingKind};
use vali_exec::Trial;
use vali_mutate::Mutant;

use super::arrival_order::{order_of, schedule_of};
use super::case::Case;
use super::coverage_goals::{CoverageGoals, Hits, Target, hits};
use super::driver_output::{Ending, Reading, readings};
use super::fault::CallFault;
use super::jobs::{Job, JobRunner};
use super::options::RunOptions;
use crate::engine::budget::Spent;
use crate::engine::execution::Observations;
use crate::unit::build::compile_plans::CompiledPlans;
use crate::unit::build::compiler::Variant;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::build::harness::Main;
use crate::unit::plan::Plan;

/// A call that is fit for a test ends well within this, so a slower call is not waited for. The limit grows
/// by this much for every four ranks.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// A run of one case with probes.
#[derive(Clone, Default)]
pub struct CaseResult {
    /// The case, with the arrival order that the run had.
    pub case: Case,
    /// What the driver saw on each rank.
    pub readings: Vec<Reading>,
    pub coverage: Rc<Coverage>,
    /// The function's targets that are part of that coverage.
    pub hits: Hits,
    pub findings: Vec<Finding>,
    /// What each wildcard took, and what else it could have taken. [`Case::choices`] is about inputs instead.
    pub choices: Rc<Choices>,
    /// Why the call can't become a passing test. It is `None` if the call passed.
    pub fault: Option<CallFault>,
}

/// Cases of one rank count that run one after the other in one job, without probes.
#[derive(Clone, Default)]
pub struct Batch {
    pub cases: Vec<Case>,
    /// See [`Job::mutant`].
    pub mutant: usize,
    /// See [`Job::timeout`].
    pub timeout: Option<Duration>,
    /// See [`Job::filler`].
    pub filler: u8,
}

impl Batch {
    /// A batch on the original code.
    pub fn of(cases: impl IntoIterator<Item = Case>, filler: u8) -> Batch {
        Batch { cases: cases.into_iter().collect(), filler, ..Batch::default() }
    }
}

/// What is known about observing the results of one plan.
#[derive(Clone, Copy, Default)]
struct Observing {
    /// A bit for each observation that has crashed, and so is left out.
    skipped: u64,
    /// Whether any case of the plan has passed. A crash while observing is then the case's own fault.
    has_passed: bool,
}

/// The builds of the driver.
struct Drivers<'a> {
    source: PathBuf,
    measured: JobRunner<'a>,
    /// It has no probes, and holds the mutants.
    plain: JobRunner<'a>,
    /// It is built on first use. The inner `None` means that ThreadSanitizer doesn't work here.
    thread_sanitized: Option<Option<JobRunner<'a>>>,
}

pub struct CaseRunner<'a> {
    pub(super) tested_file: &'a FileUnderTest<'a>,
    pub options: RunOptions<'a>,
    pub goals: &'a CoverageGoals<'a>,
    pub targets: &'a [Target],
    pub plans: Vec<Plan>,
    /// The mutants that the generator may see and that compile, each with the number that switches it on.
    pub mutants: Vec<(usize, &'a Mutant)>,
    /// All the mutants that the generator may see.
    shown_mutants: &'a [Mutant],
    drivers: Drivers<'a>,
    /// One entry for each plan.
    observing: Vec<Observing>,
    started: Instant,
    /// How many jobs have run, apart from those under ThreadSanitizer.
    pub runs: usize,
    /// What the user should be told about the builds.
    pub warnings: Vec<String>,
}

/// For each case that a job began, each rank's reading. `ranks` is 0 for a job without MPI.
fn readings_by_case(trial: &Trial, ranks: u32) -> Vec<Vec<Reading>> {
    // Under a launcher, the job's status need not be the one that the function passed to `exit`.
    let status = (ranks == 0).then(|| trial.ending.status());
    let by_rank: Vec<Vec<Reading>> = trial.outputs.iter().map(|output| readings(output, status)).collect();
    let begun = by_rank.iter().map(Vec::len).max().unwrap_or(0);
    let of_case =
        |case: usize| by_rank.iter().map(|rank| rank.get(case).cloned().unwrap_or_default()).collect();
    (0..begun).map(of_case).collect()
}

/// The driver without probes, and the mutants in it.
struct PlainDriver<'a> {
    jobs: JobRunner<'a>,
    mutants: Vec<(usize, &'a Mutant)>,
    warning: Option<String>,
}

impl<'a> PlainDriver<'a> {
    fn build(
        tested_file: &FileUnderTest,
        options: RunOptions<'a>,
        source: &Path,
        mutants: &'a [Mutant],
    ) -> Result<Self> {
        match tested_file.build(source, Main::Driver, Variant::Mutated(mutants))? {
            Ok(program) => {
                let numbered = (1..).zip(mutants).filter(|(number, _)| !program.stillborn.contains(number));
                Ok(PlainDriver { jobs: options.jobs(&program)?, mutants: numbered.collect(), warning: None })
            }
            Err(error) => {
                let program = tested_file.build(source, Main::Driver, Variant::Plain)?;
                let program = program.map_err(|error| anyhow!(error.summary()))?;
                let warning = mutants.first().map(|mutant| {
                    format!(
                        "the mutants of `{}` don't build, so its tests are not tried on any: {}",
                        mutant.function,
                        error.summary()
                    )
                });
                Ok(PlainDriver { jobs: options.jobs(&program)?, mutants: Vec::new(), warning })
            }
        }
    }
}

impl<'a> CaseRunner<'a> {
    /// `measured` runs the driver with probes. `goals` and `targets` must come from that same build.
    pub fn new(
        tested_file: &'a FileUnderTest<'a>,
        options: RunOptions<'a>,
        compiled: CompiledPlans,
        measured: JobRunner<'a>,
        goals: &'a CoverageGoals,
        targets: &'a [Target],
        shown_mutants: &'a [Mutant],
    ) -> Result<CaseRunner<'a>> {
        let plain = PlainDriver::build(tested_file, options, &compiled.file, shown_mutants)?;
        Ok(CaseRunner {
            tested_file,
            options,
            goals,
            targets,
            observing: vec![Observing::default(); compiled.plans.len()],
            plans: compiled.plans,
            mutants: plain.mutants,
            shown_mutants,
            drivers: Drivers { source: compiled.file, measured, plain: plain.jobs, thread_sanitized: None },
            started: options.rules.campaign.now(),
            runs: 0,
            warnings: plain.warning.into_iter().collect(),
        })
    }

    /// Builds the drivers again for the same plans, after their inputs have gained candidate values. The
    /// inner error is the compiler's, and the old plans then stay.
    pub fn replace_plans(&mut self, plans: Vec<Plan>) -> Result<Result<(), String>> {
        let source = self.tested_file.write_driver(&plans)?;
        if source == self.drivers.source {
            return Ok(Ok(()));
        }
        if let Err(error) = self.tested_file.build(&source, Main::Driver, Variant::Plain)? {
            return Ok(Err(error.summary()));
        }
        let plain = PlainDriver::build(self.tested_file, self.options, &source, self.shown_mutants)?;
        let measured = self.options.measured(self.tested_file, &source, Main::Driver)?;
        self.drivers = Drivers { source, measured, plain: plain.jobs, thread_sanitized: None };
        self.mutants = plain.mutants;
        self.warnings.extend(plain.warning);
        self.plans = plans;
        Ok(Ok(()))
    }

    /// The time and the runs that have gone to this function so far.
    pub fn spent(&self) -> Spent {
        Spent { time: self.options.rules.campaign.now() - self.started, runs: self.runs }
    }

    /// How many jobs may run at once.
    pub fn parallel_jobs(&self) -> usize {
        self.options.rules.campaign.jobs()
    }

    /// The job for one case in a driver with probes.
    fn job(&self, case: &Case) -> Job<'static> {
        Job {
            ranks: case.ranks,
            arguments: vec![case.driver_argument(self.observing[case.plan].skipped, false)],
            schedule: schedule_of(&case.order).unwrap_or_default(),
            timeout: Some(self.options.rules.timeout.min(CALL_TIMEOUT * (1 + case.ranks / 4))),
            steps: 5,
            ..Job::default()
        }
    }

    /// The job for a batch, unless that is empty.
    fn batch_job(&self, batch: &Batch) -> Option<Job<'static>> {
        let Batch { cases, mutant, timeout, filler } = batch;
        Some(Job {
            ranks: cases.first()?.ranks,
            arguments: cases
                .iter()
                .map(|case| case.driver_argument(self.observing[case.plan].skipped, true))
                .collect(),
            mutant: *mutant,
            timeout: *timeout,
            steps: cases.len() as u32 + 4,
            filler: *filler,
            ..Job::default()
        })
    }

    /// Announces the cases that are likely to be measured next, so that they can start early.
    pub fn prefetch<I: IntoIterator<Item = Case>>(&self, cases: impl FnOnce() -> I) {
        self.drivers.measured.prefetch(|| cases().into_iter().map(|case| self.job(&case)));
    }

    /// Announces the batches that are likely to be run next.
    pub fn prefetch_batches<I: IntoIterator<Item = Batch>>(&self, batches: impl FnOnce() -> I) {
        self.drivers.plain.prefetch(|| batches().into_iter().filter_map(|batch| self.batch_job(&batch)));
    }

    /// Runs a case with probes.
    pub fn measure(&mut self, case: &Case) -> Result<CaseResult> {
        self.runs += 1;
        let trial = self.drivers.measured.run(self.job(case))?;
        ensure!(
            !trial.outputs[0].starts_with(b"alone"),
            "the launcher started separate jobs, not one of {} ranks; is it another MPI's?",
            case.ranks
        );
        let readings = readings_by_case(&trial, case.ranks).pop().unwrap_or_default();
        if let Some(violation) = trial.violation {
            let fault = Some(CallFault::Confined(violation));
            return Ok(CaseResult { case: case.clone(), readings, fault, ..CaseResult::default() });
        }
        // The length of a buffer that the function hands back is vali's guess, so a crash while reading
        // that buffer is no fault of the call.
        let observing = &mut self.observing[case.plan];
        if let Some(crashed) = readings.iter().filter_map(|reading| reading.unfinished_observation).min()
            && !observing.has_passed
        {
            observing.skipped |= 1 << crashed;
            return self.measure(case);
        }

        let reader = self.goals.reader();
        let Observations { findings, choices } = reader.observe(&trial.run);
        let has_exited = readings.iter().any(|reading| matches!(reading.ending, Ending::Exited(_)));
        let has_job_failed = trial.ending != vali_eval::Ending::Exited(0) && !has_exited;
        let fault = CallFault::in_stderr(&trial.stderr)
            .or_else(|| findings.first().map(|finding| CallFault::Finding(finding.clone().into())))
            .or_else(|| CallFault::in_readings(&self.plans[case.plan], &readings))
            .or(has_job_failed.then_some(CallFault::FailsAfterwards));
        match &fault {
            Some(fault) => tracing::debug!("the call {fault}: {case:?}"),
            None => observing.has_passed = true,
        }
        let coverage = reader.coverage(&self.goals.pcfg, &trial.run);
        Ok(CaseResult {
            case: case.with_order(order_of(&choices.schedule())),
            readings,
            hits: hits(self.targets, &coverage),
            coverage: coverage.into(),
            findings,
            choices: choices.into(),
            fault,
        })
    }

    /// For each case of the batch that was begun, each rank's reading. A case that fails to end is the last.
    pub fn run_batch(&mut self, batch: &Batch) -> Result<Vec<Vec<Reading>>> {
        let Some(job) = self.batch_job(batch) else { return Ok(Vec::new()) };
        self.runs += 1;
        let ranks = job.ranks;
        Ok(readings_by_case(&self.drivers.plain.run(job)?, ranks))
    }

    /// Each rank's reading of a batch that has one case. There are none if the case did not begin.
    pub fn run_single(&mut self, batch: &Batch) -> Result<Vec<Reading>> {
        Ok(self.run_batch(batch)?.pop().unwrap_or_default())
    }

    /// The data races of a case on four threads, or `None` if ThreadSanitizer doesn't work here.
    pub fn data_races(&mut self, case: &Case) -> Result<Option<Vec<Finding>>> {
        if self.drivers.thread_sanitized.is_none() {
            let jobs = match self.tested_file.build(&self.drivers.source, Main::Driver, Variant::Tsan)? {
                Ok(program) => Some(self.options.jobs(&program)?),
                Err(error) => {
                    tracing::debug!("the driver doesn't build with ThreadSanitizer: {}", error.summary());
                    None
                }
            };
            self.drivers.thread_sanitized = Some(jobs);
        }
        let Some(Some(jobs)) = &self.drivers.thread_sanitized else { return Ok(None) };
        let trial = jobs.run(Job { timeout: None, ..self.job(&case.with_threads(4)) })?;
        let mut findings = self.goals.reader().observe(&trial.run).findings;
        findings.retain(|finding| finding.kind == FindingKind::DataRace && trial.violation.is_none());
        Ok(Some(findings))
    }
}
