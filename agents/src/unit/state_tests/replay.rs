//! Runs a draft, and asserts the results that always come out as they did in the real run. That leaves out
//! whatever follows from a part of the state that a test can't bring back. A call with changed values has had no real run,
//! so its first replay stands for that.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Result;
use vali_eval::{Finding, FindingKind};
use vali_exec::Trial;

use super::draft::Draft;
use super::output;
use crate::unit::emit::recipe::Oracle;
use crate::unit::oracle::FILLERS;
use crate::unit::run::coverage_goals::{CoverageGoals, Target, hits};
use crate::unit::run::gtest::{self, Results};
use crate::unit::run::jobs::{Job, JobRunner};
use crate::unit::state::{CapturedCall, RecordedCall, RecordedResult};

/// The thread counts of a test whose results don't depend on them. The real run had one thread.
const THREAD_COUNTS: [u32; 3] = [1, 2, 4];
/// The thread counts that a draft is tried with, each so many times. Threads often come in one order by chance, so a single
/// run would pass a result that depends on their order. The next trial follows only if the last took less than [`QUICK`].
const THREAD_TRIALS: [(u32, u32); 3] = [(4, 1), (4, 10), (2, 10)];
/// A job that ends within this time is cheap enough to run again with repeats.
const QUICK: Duration = Duration::from_secs(1);
/// A replay may take this long. A slower test is not worth merging, and one that hangs should not be waited for.
const TIME_LIMIT: Duration = Duration::from_secs(4);

/// What one run of a draft has printed on one rank.
#[derive(Default)]
struct Report {
    /// By the numbers of the results.
    results: HashMap<usize, Vec<f64>>,
    output: String,
}

/// The reports in a rank's output, one for each time that the test has run.
fn reports_in(printed: &[u8]) -> Vec<Report> {
    let mut reports = Vec::new();
    let mut report = Report::default();
    for line in String::from_utf8_lossy(printed).lines() {
        let mut words = line.split(' ');
        match (words.next(), words.next()) {
            (Some("vali-result"), Some(number)) => {
                let values = words.map(|word| word.parse().unwrap_or(f64::NAN)).collect();
                report.results.extend(number.parse().ok().map(|number| (number, values)));
            }
            (Some("vali-output"), Some(digits)) => {
                let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
                report.output =
                    String::from_utf8_lossy(&Vec::from_iter(digits.as_bytes().chunks(2).filter_map(byte)))
                        .into();
                reports.push(std::mem::take(&mut report));
            }
            _ => {}
        }
    }
    reports
}

/// The two builds of a file of drafts.
pub struct Replayer<'a> {
    pub plain: JobRunner<'a>,
    pub measured: &'a JobRunner<'a>,
    pub goals: &'a CoverageGoals<'a>,
    /// The thread count that the user has fixed, or else 1. It is `None` without OpenMP.
    pub threads: Option<u32>,
    pub may_vary_threads: bool,
}

fn job(draft: &Draft, threads: u32, filler: u8) -> Job<'static> {
    let job = gtest::job(&[&draft.test.recipe.test_id], draft.captured.call.ranks, false);
    Job {
        threads: Some(threads),
        filler,
        reports_results: true,
        buffers_sends: true,
        timeout: Some(TIME_LIMIT),
        ..job
    }
}

fn repeated(mut job: Job, times: u32) -> Job {
    job.arguments.push(format!("--gtest_repeat={times}"));
    job
}

/// Whether two findings are of one kind and at the same lines.
fn is_same_fault(first: &Finding, second: &Finding) -> bool {
    let lines = |finding: &Finding| {
        BTreeSet::from_iter(finding.sites.iter().map(|site| (site.file.clone(), site.line)))
    };
    first.kind == second.kind && lines(first) == lines(second)
}

/// Why a run shows that the draft is of no use.
fn failure(trial: &Trial) -> Option<String> {
    let results = Results::of(trial);
    let account = || results.account().lines().next().unwrap_or_default().to_owned();
    let violation = trial.violation.as_ref().map(|violation| format!("it {violation}"));
    violation.or_else(|| (!results.has_passed()).then(account))
}

/// The reports of each rank that makes the call.
fn reports_by_rank(draft: &Draft, trials: &[Trial]) -> Vec<Vec<Report>> {
    let call = &draft.captured.call;
    let of_rank = |rank: u32| {
        trials
            .iter()
            .filter_map(move |trial| trial.outputs.get(rank as usize))
            .flat_map(|printed| reports_in(printed))
    };
    call.lone_rank
        .map_or(0..call.ranks.max(1), |rank| rank..rank + 1)
        .map(|rank| of_rank(rank).collect())
        .collect()
}

fn is_steady(result: &RecordedResult, by_rank: &[Vec<Report>]) -> bool {
    result.by_rank.iter().zip(by_rank).all(|(real, reports)| {
        let agrees =
            |report: &Report| real.agrees_with(report.results.get(&result.number).map_or(&[], Vec::as_slice));
        !reports.is_empty() && reports.iter().all(agrees)
    })
}

/// The results of `call`, with the values that each rank has reported first.
fn replayed_results(call: &RecordedCall, by_rank: &[Vec<Report>]) -> Vec<RecordedResult> {
    let replayed = |result: &RecordedResult| {
        let numbers = result.by_rank.iter().zip(by_rank).map(|(real, reports)| {
            real.with_values(reports.first()?.results.get(&result.number).map_or(&[], Vec::as_slice))
        });
        Some(RecordedResult { by_rank: numbers.collect::<Option<_>>()?, ..result.clone() })
    };
    call.results.iter().filter_map(replayed).collect()
}

/// Whether the function is to blame for a finding in the replay of `captured`, which has given `steady_count` of the real
/// results. These kinds concern only the arguments and the order of its MPI calls. Others, such as a leak, may come from what the test
/// leaves undone.
fn is_fault_of_function(captured: &CapturedCall, steady_count: usize, finding: &Finding) -> bool {
    let call = &captured.call;
    let lacks_nothing_that_matters = call.lacks.is_empty() || steady_count == call.results.len().max(1);
    let is_as_run =
        call.variation.is_none() && call.set_up.is_none() && captured.run.changed_defaults.is_empty();
    let is_faithful = is_as_run && call.lone_rank.is_none() && lacks_nothing_that_matters;
    is_faithful
        && matches!(
            finding.kind,
            FindingKind::PotentialDeadlock
                | FindingKind::BufferInFlight
                | FindingKind::TypeMismatch
                | FindingKind::UnportableTag
        )
}

/// The pattern of each rank's output. The list is empty if there is nothing to assert.
fn output_patterns(draft: &Draft, trials: &[Trial]) -> Vec<String> {
    let call = &draft.captured.call;
    let accidents = Vec::from_iter(trials.iter().flat_map(|trial| trial.volatile_strings.clone()));
    let of_rank = |reports: &Vec<Report>| {
        output::pattern(
            &Vec::from_iter(reports.iter().map(|report| &*report.output)),
            call.services.clock,
            &accidents,
        )
    };
    let patterns = reports_by_rank(draft, trials).iter().map(of_rank).collect::<Option<Vec<String>>>();
    let says_something =
        |patterns: &Vec<String>| patterns.iter().any(|pattern| pattern.contains(char::is_alphanumeric));
    let of_peers = vec![String::new(); call.lone_rank.unwrap_or(0) as usize];
    patterns.filter(says_something).map(|patterns| [of_peers, patterns].concat()).unwrap_or_default()
}

impl Replayer<'_> {
    /// The runs of a draft with several threads. There are none if one fails, or if one has results that don't `agree`.
    fn with_threads(&self, draft: &Draft, agree: &dyn Fn(&Trial) -> bool) -> Result<Vec<Trial>> {
        let mut trials = Vec::<Trial>::new();
        for (threads, repeats) in THREAD_TRIALS {
            if trials.last().is_some_and(|last| last.elapsed >= QUICK) {
                break;
            }
            let trial = self.plain.run(repeated(job(draft, threads, 0), repeats))?;
            if failure(&trial).is_some() || !agree(&trial) {
                return Ok(Vec::new());
            }
            trials.push(trial);
        }
        Ok(trials)
    }

    /// Gives a draft its assertions, its thread counts and its hits. The inner error says why it is of no use.
    /// `is_checker` says that the function's only result is that its own checks pass. `known` has the findings of the
    /// file's other tests.
    pub fn replay(
        &self,
        draft: &mut Draft,
        targets: &[Target],
        is_checker: bool,
        known: &[&Finding],
    ) -> Result<Result<(), String>> {
        let threads = self.threads.unwrap_or(1);
        // A test must pass after any other, and its own second run is the likeliest to meet what it has left behind.
        // Until the run with probes has shown whether the call relies on buffering, its sends stay as in the real run.
        let mut trials = vec![self.plain.run(repeated(job(draft, threads, FILLERS[0]), 2))?];
        if let Some(failure) = failure(&trials[0]) {
            return Ok(Err(failure));
        }
        let call = &draft.captured.call;
        let expected = match call.variation {
            None => call.results.clone(),
            Some(_) => replayed_results(call, &reports_by_rank(draft, &trials)),
        };
        let steady = |trials: &[Trial]| {
            let reports = reports_by_rank(draft, trials);
            Vec::from_iter(expected.iter().filter(|result| is_steady(result, &reports)))
        };
        let mut counts = Vec::from_iter(self.threads);
        // A peer plays its messages once, and then leaves the test.
        if self.may_vary_threads && call.lone_rank.is_none() && targets.iter().any(Target::is_thread_team) {
            let count = steady(&trials).len();
            let with_threads =
                self.with_threads(draft, &|trial| steady(std::slice::from_ref(trial)).len() >= count)?;
            let kept = trials.len();
            trials.extend(with_threads);
            if trials.len() > kept && steady(&trials).len() == count {
                counts = THREAD_COUNTS.into();
            } else {
                trials.truncate(kept);
            }
        }

        let measured =
            self.measured.run(Job { timeout: None, ..job(draft, *counts.get(1).unwrap_or(&threads), 0) })?;
        let reader = self.goals.reader();
        let findings = reader.observe(&measured.run).findings;
        let is_sure = |finding: &Finding| {
            call.set_up.is_none() && known.iter().any(|other| is_same_fault(other, finding))
                || is_fault_of_function(draft.captured, steady(&trials).len(), finding)
        };
        let doubtful = findings.iter().find(|finding| !is_sure(finding));
        let doubtful = doubtful.map(|finding| format!("{}: {}", finding.kind, finding.message));
        if let Some(failure) = doubtful.or_else(|| failure(&measured)) {
            return Ok(Err(failure));
        }
        let covered = hits(targets, &reader.coverage(&self.goals.pcfg, &measured.run));
        trials.push(measured);
        if call.ranks > 1 && findings.iter().all(|finding| finding.kind != FindingKind::PotentialDeadlock) {
            // Without buffering, messages come in other orders, which shows the results that depend on those.
            let job = Job { buffers_sends: false, ..job(draft, threads, FILLERS[1]) };
            let unbuffered = self.plain.run(repeated(job, if trials[0].elapsed < QUICK { 4 } else { 1 }))?;
            if let Some(failure) = failure(&unbuffered) {
                return Ok(Err(failure));
            }
            trials.push(unbuffered);
        }

        let (results, outputs) = (steady(&trials), output_patterns(draft, &trials));
        // A few results may agree by chance, though the set-up lacks a statement that matters.
        if call.set_up.is_some() && 2 * results.len() < call.results.len() {
            return Ok(Err("its set-up gives other results than the real run".into()));
        }
        let sends_to_peer = call.lone_rank.is_some();
        if results.is_empty() && outputs.is_empty() && !sends_to_peer && !is_checker {
            return Ok(Err(if call.results.is_empty() {
                "it writes nothing that outlives it"
            } else {
                "its results differ from the real ones"
            }
            .into()));
        }
        tracing::debug!(
            "{} has {} steady results of {}",
            draft.test.recipe.test_id,
            results.len(),
            call.results.len()
        );
        draft.assert(&results, &outputs);
        if draft.test.checks.is_empty() && is_checker {
            draft.assert_return();
        }
        draft.test.hits = covered;
        draft.test.finding = findings.into_iter().next();
        if counts.len() > 1 {
            draft.test.recipe.oracles.insert(1, Oracle::ThreadAgreement);
        }
        draft.test.recipe.conditions.num_threads = counts;
        Ok(Ok(()))
    }
}
