//! Runs a function's cases: measured, plainly, on its mutants, or under ThreadSanitizer.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::engine::budget::Spent;
use anyhow::{Result, anyhow, ensure};
use vali_eval::{Choices, Finding, Schedule};
use vali_exec::Trial;
use vali_model::Rank;

use super::case::Case;
use super::coverage_goals::{CoverageGoals, Hits, Target};
use super::driver_output::{Ending, Reading, readings};
use super::jobs::{Job, Jobs};
use super::options::RunOptions;
use crate::unit::build::compile_plans::CompiledPlans;
use crate::unit::build::compiler::Variant;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::build::harness::Main;
use crate::unit::plan::Plan;
use vali_mutate::Mutant;

/// A test's call ends well within this, so a candidate that doesn't is not waited for.
const PATIENCE: Duration = Duration::from_secs(3);

/// A measured run of a case.
#[derive(Clone)]
pub struct CaseResult {
    /// With the arrival order that it had.
    pub case: Case,
    /// For each rank.
    pub readings: Vec<Reading>,
    pub hits: Hits,
    pub findings: Vec<Finding>,
    pub choices: std::rc::Rc<Choices>,
    /// Why it can't be a passing test.
    pub fault: Option<String>,
}

pub struct CaseRunner<'a> {
    tested_file: &'a FileUnderTest<'a>,
    options: RunOptions<'a>,
    pub goals: &'a CoverageGoals<'a>,
    pub targets: &'a [Target],
    pub plans: Vec<Plan>,
    /// Those that the generator may see, each with its number.
    pub mutants: Vec<(usize, &'a Mutant)>,
    shown: &'a [Mutant],
    file: PathBuf,
    measured: Jobs<'a>,
    plain: Jobs<'a>,
    /// `Some(None)` if the sanitizer doesn't work.
    racing: Option<Option<Jobs<'a>>>,
    /// For each plan, the observations that crash, as bits, and whether any of its cases has passed.
    skipped: Vec<(u64, bool)>,
    started: Instant,
    pub runs: usize,
    /// What the user should be told about the builds.
    pub warnings: Vec<String>,
}

/// As `vali::Arrivals` takes it.
pub fn order_of(schedule: &Schedule) -> String {
    let sender = |choice: &Option<Rank>| choice.map_or(" *".into(), |source| format!(" {source}"));
    Vec::from_iter(
        schedule.ranks().map(|(rank, own)| format!("{rank}:{}", String::from_iter(own.iter().map(sender)))),
    )
    .join("; ")
}

/// `None` if it is no such order.
pub fn schedule_of(order: &str) -> Option<Schedule> {
    let mut schedule = Schedule::default();
    for part in order.split(';').filter(|part| !part.trim().is_empty()) {
        let (rank, senders) = part.split_once(':')?;
        for (index, sender) in senders.split_whitespace().enumerate().filter(|(_, own)| *own != "*") {
            schedule.force(
                Rank(rank.trim().parse::<u16>().ok()?.into()),
                index,
                Rank(sender.parse::<u16>().ok()?.into()),
            );
        }
    }
    Some(schedule)
}

/// For each case that was begun, each rank's reading.
fn by_case(trial: &Trial, ranks: u32) -> Vec<Vec<Reading>> {
    let status = Some(trial.ending.status()).filter(|_| ranks == 0);
    let all = Vec::from_iter(trial.outputs.iter().map(|output| readings(output, status)));
    let begun = all.iter().map(Vec::len).max().unwrap_or(0);
    (0..begun)
        .map(|case| all.iter().map(|rank| rank.get(case).cloned().unwrap_or_default()).collect())
        .collect()
}

/// Why these readings can't be those of a passing test.
pub fn fault(plan: &Plan, readings: &[Reading]) -> Option<String> {
    let Some(first) = readings.first() else { return Some("does not start".into()) };
    Some(match &first.ending {
        _ if readings.iter().any(|own| own.ending == Ending::Stuck) => "does not end in time".into(),
        _ if readings.iter().any(|own| !own.was_called) => "fails while its arguments are made".into(),
        _ if readings.iter().any(|own| own.ending == Ending::Unfinished) => "crashes or aborts".into(),
        _ if readings.iter().any(|own| own.ending != first.ending) => "ends differently on each rank".into(),
        _ if readings.iter().any(|own| own.open_requests > 0) => "leaves requests open".into(),
        Ending::Threw(name) if !plan.usage.throws => format!("throws {name}"),
        Ending::Exited(None) => "ends the job".into(),
        _ => return None,
    })
}

/// The kind of fault that a sanitizer has reported.
fn complaint(messages: &str) -> Option<String> {
    let memory =
        messages.split_once("AddressSanitizer: ").and_then(|(_, rest)| rest.split_whitespace().next());
    let arithmetic =
        || messages.split_once("runtime error: ").and_then(|(_, rest)| rest.split([':', '\n']).next());
    memory.or_else(arithmetic).map(|kind| format!("crashes ({kind})"))
}

impl<'a> CaseRunner<'a> {
    /// `measured` is the driver's.
    pub fn new(
        tested_file: &'a FileUnderTest<'a>,
        options: RunOptions<'a>,
        compiled: CompiledPlans,
        measured: Jobs<'a>,
        goals: &'a CoverageGoals,
        targets: &'a [Target],
        shown: &'a [Mutant],
    ) -> Result<CaseRunner<'a>> {
        let mut warnings = Vec::new();
        let (plain, mutants) = Self::mutated(tested_file, options, &compiled.file, shown, &mut warnings)?;
        Ok(CaseRunner {
            tested_file,
            options,
            warnings,
            goals,
            targets,
            skipped: vec![(0, false); compiled.plans.len()],
            plans: compiled.plans,
            mutants,
            shown,
            file: compiled.file,
            measured,
            plain,
            racing: None,
            started: options.rules.campaign.now(),
            runs: 0,
        })
    }

    fn mutated(
        tested_file: &FileUnderTest<'a>,
        options: RunOptions<'a>,
        file: &Path,
        shown: &'a [Mutant],
        warnings: &mut Vec<String>,
    ) -> Result<(Jobs<'a>, Vec<(usize, &'a Mutant)>)> {
        let (program, shown) = match tested_file.build(file, Main::Driver, Variant::Mutated(shown))? {
            Ok(program) => (program, shown),
            Err(error) => {
                let plain = tested_file.build(file, Main::Driver, Variant::Plain)?;
                let plain = plain.map_err(|error| anyhow!(error.summary()))?;
                if let Some(mutant) = shown.first() {
                    warnings.push(format!(
                        "the mutants of `{}` don't build, so its tests are not tried on any: {}",
                        mutant.function,
                        error.summary()
                    ));
                }
                (plain, &[][..])
            }
        };
        Ok((
            options.jobs(&program)?,
            (1..).zip(shown).filter(|(number, _)| !program.stillborn.contains(number)).collect(),
        ))
    }

    /// Takes plans whose inputs have gained values. The inner error is the compiler's.
    pub fn replace(&mut self, plans: Vec<Plan>) -> Result<Result<(), String>> {
        let file = self.tested_file.write_driver(&plans)?;
        if file != self.file {
            if let Err(error) = self.tested_file.build(&file, Main::Driver, Variant::Plain)? {
                return Ok(Err(error.summary()));
            }
            (self.plain, self.mutants) =
                Self::mutated(self.tested_file, self.options, &file, self.shown, &mut self.warnings)?;
            (self.measured, self.racing, self.plans, self.file) =
                (self.options.measured(self.tested_file, &file, Main::Driver)?, None, plans, file);
        }
        Ok(Ok(()))
    }

    fn job(&self, case: &Case) -> Job<'static> {
        let timeout = Some(self.options.rules.timeout.min(PATIENCE * (1 + case.ranks / 4)));
        Job {
            ranks: case.ranks,
            arguments: vec![case.driver_argument(self.skipped[case.plan].0, false)],
            schedule: schedule_of(&case.order).unwrap_or_default(),
            timeout,
            steps: 5,
            ..Job::default()
        }
    }

    /// The time and the runs that have gone to this function so far.
    pub fn spent(&self) -> Spent {
        Spent { time: self.options.rules.campaign.now() - self.started, runs: self.runs }
    }

    /// How many jobs may run at once.
    pub fn parallel_jobs(&self) -> usize {
        self.options.rules.campaign.jobs()
    }

    pub fn allowed_ranks(&self) -> &'a RangeInclusive<u32> {
        self.options.ranks
    }

    /// The thread count of every case, if the user has fixed one.
    pub fn fixed_threads(&self) -> Option<u32> {
        self.options.threads
    }

    pub fn links_mpi(&self) -> bool {
        self.tested_file.links_mpi()
    }

    pub fn links_openmp(&self) -> bool {
        self.tested_file.links_openmp()
    }

    /// Says which cases are likely to be measured next.
    pub fn expect<I: IntoIterator<Item = Case>>(&self, cases: impl FnOnce() -> I) {
        self.measured.expect(|| cases().into_iter().map(|case| self.job(&case)));
    }

    /// Says which batches are likely to be run next, each with its mutant and its time-out.
    pub fn expect_batches<I>(&self, batches: impl FnOnce() -> I)
    where
        I: IntoIterator<Item = (Vec<Case>, usize, Option<Duration>)>,
    {
        let job = |(cases, mutant, timeout): (Vec<Case>, _, _)| self.batch_job(&cases, mutant, timeout, 0);
        self.plain.expect(|| batches().into_iter().filter_map(job));
    }

    fn batch_job(
        &self,
        cases: &[Case],
        mutant: usize,
        timeout: Option<Duration>,
        filler: u8,
    ) -> Option<Job<'static>> {
        let arguments =
            cases.iter().map(|case| case.driver_argument(self.skipped[case.plan].0, true)).collect();
        let (ranks, steps) = (cases.first()?.ranks, cases.len() as u32 + 4);
        Some(Job { ranks, arguments, mutant, timeout, steps, filler, ..Job::default() })
    }

    pub fn measure(&mut self, case: &Case) -> Result<CaseResult> {
        self.runs += 1;
        let trial = self.measured.run(self.job(case))?;
        ensure!(
            !trial.outputs[0].starts_with(b"alone"),
            "the launcher started separate jobs, not one of {} ranks; is it another MPI's?",
            case.ranks
        );
        let (measurement, readings) =
            (self.goals.read(&trial.run), by_case(&trial, case.ranks).pop().unwrap_or_default());
        if let Some(violation) = &trial.violation {
            return Ok(CaseResult {
                case: case.clone(),
                readings,
                hits: Hits::default(),
                findings: Vec::new(),
                choices: Default::default(),
                fault: Some(violation.to_string()),
            });
        }
        // How long a buffer is that the function hands back is a guess too, and the call is not to blame for it.
        let (skipped, has_passed) = &mut self.skipped[case.plan];
        if let Some(index) = readings.iter().filter_map(|own| own.looking).min().filter(|_| !*has_passed) {
            *skipped |= 1 << index;
            return self.measure(case);
        }
        let has_exited = readings.iter().any(|own| matches!(own.ending, Ending::Exited(_)));
        let found = || {
            measurement
                .findings
                .first()
                .map(|finding| format!("ends in a finding ({}: {})", finding.kind, finding.message))
        };
        let failed = || {
            (trial.ending != vali_eval::Ending::Exited(0) && !has_exited)
                .then(|| "fails after the call".into())
        };
        let fault = complaint(&trial.messages)
            .or_else(found)
            .or_else(|| fault(&self.plans[case.plan], &readings))
            .or_else(failed);
        self.skipped[case.plan].1 |= fault.is_none();
        let case = Case { order: order_of(&measurement.choices.schedule()), ..case.clone() };
        Ok(CaseResult {
            case,
            readings,
            hits: measurement.hits(self.targets),
            findings: measurement.findings,
            choices: measurement.choices.into(),
            fault,
        })
    }

    /// Runs cases of one rank count in one job, with no probes. A case that fails to end is the last.
    pub fn batch(
        &mut self,
        cases: &[Case],
        mutant: usize,
        timeout: Option<Duration>,
        filler: u8,
    ) -> Result<Vec<Vec<Reading>>> {
        let Some(job) = self.batch_job(cases, mutant, timeout, filler) else { return Ok(Vec::new()) };
        self.runs += 1;
        Ok(by_case(&self.plain.run(job)?, cases[0].ranks))
    }

    /// The data races in a case; `None` if ThreadSanitizer doesn't work here.
    pub fn races(&mut self, case: &Case) -> Result<Option<Vec<Finding>>> {
        if self.racing.is_none() {
            let program = self.tested_file.build(&self.file, Main::Driver, Variant::Tsan)?;
            self.racing = Some(program.ok().map(|program| self.options.jobs(&program)).transpose()?);
        }
        let job = Job { timeout: None, ..self.job(case) };
        let Some(Some(jobs)) = &self.racing else { return Ok(None) };
        let trial = jobs.run(job)?;
        let findings =
            if trial.violation.is_some() { Vec::new() } else { self.goals.read(&trial.run).findings };
        Ok(Some(
            findings.into_iter().filter(|finding| finding.kind == vali_eval::FindingKind::DataRace).collect(),
        ))
    }
}
