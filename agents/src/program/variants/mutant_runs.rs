//! Runs a case on a program with mutants. No such run enters the user's store.

use std::time::Duration;

use anyhow::Result;
use vali_eval::{Ending, Schedule};
use vali_exec::{JobSpec, Limits};
use vali_mutate::schemata;
use vali_mutate::verdict::{TestEnding, hang_limit};

use crate::program::case_file::Case;
use crate::program::replay::failure;
use crate::program::runner::{Execution, Runner, Verdict, generous_limits};

/// A mutant may allocate without end. It is stopped at this many bytes more than [`MEMORY_FACTOR`] times what
/// the case takes without a mutant.
const MEMORY_GRACE: u64 = 1 << 30;
const MEMORY_FACTOR: u64 = 4;

/// What a run of a case takes when no mutant is picked.
#[derive(Clone, Copy, Default)]
pub struct Baseline {
    pub time: Duration,
    peak_memory: u64,
}

fn schedules(case: &Case) -> impl Iterator<Item = &Schedule> {
    std::iter::once(&case.schedule).chain(&case.other_schedule)
}

/// How many runs it takes to see that a case passes.
pub fn runs_of(case: &Case) -> usize {
    schedules(case).count()
}

fn usual_limits(case: &Case) -> Limits {
    generous_limits(Duration::from_secs(case.timeout))
}

/// Runs a case without a mutant, and shows each run to `inspect`. The inner error says why the case fails.
pub fn run_unmutated(
    runner: &Runner,
    case: &Case,
    mut inspect: impl FnMut(&Execution),
) -> Result<Result<Baseline, String>> {
    let mut baseline = Baseline::default();
    for job in unmutated_jobs(runner, case) {
        let execution = runner.perform(&job, None)?;
        if let Some(reason) = failure(case, &execution) {
            return Ok(Err(reason));
        }
        inspect(&execution);
        baseline.time = baseline.time.max(execution.elapsed);
        baseline.peak_memory = baseline.peak_memory.max(execution.peak_memory);
    }
    Ok(Ok(baseline))
}

fn job(runner: &Runner, case: &Case, schedule: &Schedule, limits: Limits, mutant: usize) -> JobSpec {
    let mut job = runner.trials.job_spec(&case.invocation, schedule, limits);
    job.environment.push((schemata::VARIABLE, mutant.to_string()));
    job
}

/// The jobs that run a case without a mutant.
pub fn unmutated_jobs(runner: &Runner, case: &Case) -> Vec<JobSpec> {
    schedules(case).map(|schedule| job(runner, case, schedule, usual_limits(case), 0)).collect()
}

/// The jobs that run a case on the mutant with this number.
pub fn mutant_jobs(runner: &Runner, case: &Case, baseline: Baseline, mutant: usize) -> Vec<JobSpec> {
    let limits = Limits {
        time: Some(hang_limit(baseline.time)),
        memory: Some(MEMORY_GRACE + MEMORY_FACTOR * baseline.peak_memory),
        ..usual_limits(case)
    };
    schedules(case).map(|schedule| job(runner, case, schedule, limits, mutant)).collect()
}

/// Whether the case kills the mutant with this number.
pub fn kills(runner: &Runner, case: &Case, baseline: Baseline, mutant: usize) -> Result<bool> {
    for job in mutant_jobs(runner, case, baseline, mutant) {
        if ending(case, &runner.perform(&job, None)?).kills() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn ending(case: &Case, execution: &Execution) -> TestEnding {
    let Some(reason) = failure(case, execution) else { return TestEnding::Passed };
    tracing::debug!("a case fails on a mutant: {reason}");
    match (&execution.verdict, execution.run.ending) {
        (_, Some(Ending::TimedOut | Ending::Stalled)) => TestEnding::Hung,
        (Verdict::Faulty(_), _) => TestEnding::Crashed,
        _ => TestEnding::Failed,
    }
}
