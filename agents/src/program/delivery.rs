//! Learns what a case can expect by running it again, and has it pass that expectation before it is written.
//!
//! Two of the runs are *disguised*: the runtime gives the program other clocks and another machine. Whatever
//! changes in them would also change tomorrow or on another host, and is masked.

use std::time::Duration;

use anyhow::Result;
use vali_exec::{JobSpec, Limits, Store};
use vali_model::Rank;
use vali_runtime_shim::observations::Observation;

use super::behaviour::ProgramBehaviour;
use super::case_file::Case;
use super::expected::environment::InheritedVariables;
use super::expected::expectation::{Expectation, Samples};
use super::expected::machine_text::MachineText;
use super::expected::pattern::{ANY_LINES, ANY_ORDER};
use super::expected::tokens::{ANY_TEXT, Number, numbers, shape};
use super::expected::tolerance::Tolerance;
use super::replay::failure;
use super::runner::{DISGUISE_COUNT, Execution, Runner, SLOW_DISGUISE, generous_limits};

/// How many runs may be the last. Each one that does not fit the expectation widens it for the next.
const MAX_LAST_RUNS: usize = 3;
/// A run under slow clocks may take this long, plus five times as long as a plain one.
const SLOW_RUN_TIME: Duration = Duration::from_secs(2);

/// The limits that `vali test` will give the case.
fn limits(case: &Case) -> Limits {
    generous_limits(Duration::from_secs(case.timeout))
}

fn plain_job(runner: &Runner, case: &Case) -> JobSpec {
    runner.trials.job_spec(&case.invocation, &case.schedule, limits(case))
}

/// The plain runs before the last. The first shows which environment variables the program reads.
fn early_jobs(runner: &Runner, case: &Case, repeats: usize) -> Vec<JobSpec> {
    let mut jobs = Vec::from_iter((1..repeats.max(2)).map(|_| plain_job(runner, case)));
    jobs[0].observes = true;
    jobs
}

fn disguised_jobs(runner: &Runner, case: &Case) -> Vec<JobSpec> {
    let job = |disguise| runner.disguised_job(&case.invocation, &case.schedule, limits(case), disguise);
    (0..DISGUISE_COUNT).map(job).collect()
}

/// The jobs that [`verify`] will ask for, in order, so that the caller can prefetch them. A few cases need
/// more.
pub fn jobs(runner: &Runner, case: &Case, repeats: usize) -> Vec<JobSpec> {
    let mut jobs = early_jobs(runner, case, repeats);
    jobs.extend(disguised_jobs(runner, case));
    jobs.push(plain_job(runner, case));
    jobs
}

/// Runs the case `repeats` times and in each disguise, and fills in its exit status, and with `checks_output` its
/// output, files and tolerance. `earlier` is what the search saw of this input. Returns the last run, which has
/// passed that expectation and is recorded under `record`. If the case does not pass reliably, this returns
/// `None` and leaves nothing in the store.
pub fn verify(
    runner: &Runner,
    case: &mut Case,
    earlier: &ProgramBehaviour,
    repeats: usize,
    checks_output: bool,
    record: (&Store, &str),
) -> Result<Option<Execution>> {
    expect(runner, case, earlier, repeats, checks_output, Some(record))
}

/// Like [`verify`], but the last run need not be recorded.
pub fn expect(
    runner: &Runner,
    case: &mut Case,
    earlier: &ProgramBehaviour,
    repeats: usize,
    checks_output: bool,
    record: Option<(&Store, &str)>,
) -> Result<Option<Execution>> {
    let mut plain = Vec::new();
    for job in early_jobs(runner, case, repeats) {
        let execution = runner.perform(&job, None)?;
        if !execution.has_passed() {
            tracing::debug!("a case is dropped, since a rerun ended with {:?}", execution.verdict);
            return Ok(None);
        }
        plain.push(execution);
    }
    let mut samples = Samples::of(plain[0].results());
    samples.plain.extend(plain[1..].iter().map(|execution| execution.results().into()));
    if earlier.always_passes() {
        samples.add(earlier.samples.clone());
    }
    let mut machine_text = MachineText::default();
    if checks_output {
        for job in disguised_jobs(runner, case) {
            let execution = runner.perform(&job, None)?;
            samples.disguised.push((execution.results().into(), execution.has_passed()));
        }
        machine_text = machine_text_of(case, &plain[0], samples.has_complete_disguise());
        fill_in(case, &samples, &machine_text);
        let outputs = case.stdout.iter().flat_map(|patterns| patterns.values());
        if outputs.chain(case.files.iter().flat_map(|file| &file.text)).any(|text| may_have_zero_rate(text)) {
            // A program that works for a fixed time would take very long under slow clocks.
            let limits = Limits { time: Some(SLOW_RUN_TIME + 5 * plain[0].elapsed), ..limits(case) };
            let job = runner.disguised_job(&case.invocation, &case.schedule, limits, SLOW_DISGUISE);
            let execution = runner.perform(&job, None)?;
            if execution.has_passed() {
                samples.plain.push(execution.results().into());
                fill_in(case, &samples, &machine_text);
            }
        }
    }
    case.exit = Some(0);
    for _ in 0..MAX_LAST_RUNS {
        let last = runner.perform(&plain_job(runner, case), record)?;
        let Some(reason) = failure(case, &last) else { return Ok(Some(last)) };
        tracing::debug!("a case fails its own expectation: {reason}");
        if let Some((store, _)) = record {
            store.remove(&last.run.id);
        }
        if !last.has_passed() {
            break;
        }
        if checks_output {
            samples.plain.push(last.results().into());
            fill_in(case, &samples, &machine_text);
        }
    }
    Ok(None)
}

/// What the case's output may hold of this machine and build. `observed` is a run with observations.
fn machine_text_of(case: &Case, observed: &Execution, has_complete_disguise: bool) -> MachineText {
    let inherited_value = |observation: &Observation| match observation {
        Observation::Variable { name } if !case.invocation.environment.contains_key(name) => {
            std::env::var(name).ok()
        }
        _ => None,
    };
    let mut known = MachineText::of_program(&case.program);
    known.variables = InheritedVariables::except(|name| case.invocation.environment.contains_key(name));
    known.words.push(case.folder.to_string_lossy().into());
    known
        .words
        .extend(observed.observations.iter().filter_map(inherited_value).filter(|value| value.len() > 1));
    if !has_complete_disguise {
        tracing::debug!("no disguised run came to its end, so times and hosts are masked by their looks");
        known.guesses_clocks = true;
    }
    known.add_hosts(&observed.hosts);
    // A path goes before the user's name that it holds.
    known.words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    known
}

fn fill_in(case: &mut Case, samples: &Samples, machine_text: &MachineText) {
    // A few runs on an idle machine don't show all the orders in which threads may add up or print.
    let has_threads = case.invocation.threads.is_some_and(|threads| threads > 1);
    let least = if has_threads { Tolerance::LOOSE } else { Tolerance::default() };
    let Expectation { outputs, mut files, tolerance } = samples.expectation(least);
    let finished = |pattern: &String| {
        let pattern = machine_text.mask(pattern);
        let frees_order = has_threads && has_repeated_statement(&pattern) && !pattern.starts_with(ANY_ORDER);
        if frees_order { format!("{ANY_ORDER}\n{pattern}") } else { pattern }
    };
    let patterns = (0..).map(Rank).zip(outputs.iter().map(finished));
    case.stdout = Some(patterns.filter(|(_, pattern)| !pattern.is_empty()).collect());
    for file in &mut files {
        file.text = file.text.as_deref().map(|pattern| machine_text.mask(pattern));
    }
    case.files = files;
    case.tolerance = tolerance;
}

/// Whether a pattern has a decimal like `0.00` near a mask, and with no result on its line. On a loaded machine
/// that may be a rate, which faster clocks can't make any lower.
fn may_have_zero_rate(pattern: &str) -> bool {
    if !pattern.contains(ANY_TEXT) {
        return false;
    }
    let has_value = |line: &&str| line.contains(ANY_TEXT) || line.contains(|c: char| c.is_ascii_digit());
    let lines = Vec::from_iter(pattern.lines().filter(has_value));
    let is_zero = |number: Number| number.is_decimal && number.value == 0.0;
    lines.iter().enumerate().any(|(position, line)| {
        let nearby = &lines[position.saturating_sub(2)..lines.len().min(position + 3)];
        nearby.iter().any(|line| line.contains(ANY_TEXT))
            && numbers(line).any(is_zero)
            && !numbers(line).any(|number| number.is_precise())
    })
}

/// Whether two adjacent lines differ only in their numbers, as those of a team's threads do.
fn has_repeated_statement(pattern: &str) -> bool {
    let lines = Vec::from_iter(pattern.lines().filter(|line| *line != ANY_LINES));
    lines.windows(2).any(|pair| pair[0] != pair[1] && shape(pair[0]) == shape(pair[1]))
}
