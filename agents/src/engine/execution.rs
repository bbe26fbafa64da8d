//! Runs one program's cases, and reads each run: how it ended, what it printed and what it chose.

use std::time::Duration;

use anyhow::{Result, bail};
use vali_elem::View;
use vali_eval::{Choices, Ending, Events, Finding, FindingKind, Layouts, Run, Schedule, findings};
use vali_exec::{Invocation, JobSpec, Limits, Sandbox, Store, Suppressions, Violation};
use vali_model::excerpt;

use super::expected_output;

pub const DISK_LIMIT: u64 = 256 << 20;

/// What a run amounts to.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It ran to its end with this status. Any but 0 means that the program refused the input.
    Ended(u8),
    /// A crash, or all ranks waiting for each other.
    Faulty(Finding),
    /// A forced choice could not happen.
    Impossible,
    /// It reached a limit while a rank still computed, or left no traces to judge it by.
    Discarded(String),
    /// It hit the confinement, so whatever followed says nothing about the program.
    Confined(Violation),
}

pub struct Execution {
    pub run: Run,
    pub verdict: Verdict,
    /// All that it shows and that the user has not accepted.
    pub findings: Vec<Finding>,
    /// Each rank's standard output.
    pub outputs: Vec<String>,
    pub messages: String,
    pub elapsed: Duration,
    pub peak_memory: u64,
    pub choices: Choices,
    /// How many bytes of its standard input the program read.
    pub input_read: usize,
}

pub struct Runner<'a> {
    pub sandbox: Sandbox,
    pub layouts: &'a Layouts<'a>,
    pub view: &'a View,
    pub limits: Limits,
    pub suppressions: &'a Suppressions,
}

impl Runner<'_> {
    /// Limits that only stop what has surely gone wrong.
    pub fn patient(timeout: Duration) -> Limits {
        Limits {
            time: Some(timeout),
            stall: Some(Limits::STALL),
            disk: Some(DISK_LIMIT),
            ..Limits::default()
        }
    }

    pub fn run(&self, invocation: &Invocation, schedule: &Schedule) -> Result<Execution> {
        self.run_with(invocation, schedule, self.limits, None)
    }

    pub fn run_with(
        &self,
        invocation: &Invocation,
        schedule: &Schedule,
        limits: Limits,
        record: Option<(&Store, &str)>,
    ) -> Result<Execution> {
        self.perform(&self.sandbox.order(invocation, schedule, limits), record)
    }

    pub fn perform(&self, order: &JobSpec, record: Option<(&Store, &str)>) -> Result<Execution> {
        let trial = self.sandbox.perform(order, record)?;
        let (run, ranks) = (trial.run, trial.outputs.len() as u32);
        let fault = findings::of(&run, self.layouts).filter(|finding| finding.kind != FindingKind::Timeout);
        let verdict = match (trial.ending, fault) {
            (Ending::Interrupted(_), _) => bail!("interrupted"),
            (_, Some(finding)) if self.suppressions.reason(&finding).is_some() => {
                Verdict::Discarded(format!("it ends in a suppressed {}", finding.kind))
            }
            (_, Some(finding)) => Verdict::Faulty(finding),
            _ if findings::is_impossible_schedule(&run) => Verdict::Impossible,
            (Ending::Exited(0), _) if run.ranks_reported() < ranks => {
                Verdict::Discarded(format!("only {} of {ranks} ranks reported", run.ranks_reported()))
            }
            // `MPI_Abort` with a code of 0 is a refusal all the same.
            (Ending::Exited(0), _) if run.traces().any(|trace| trace.header.aborted()) => Verdict::Ended(1),
            (Ending::Exited(status), _) => Verdict::Ended(status),
            (Ending::OverLimit, _) => Verdict::Discarded("it went over the limit on memory or output".into()),
            (Ending::TimedOut | Ending::Stalled, _) => Verdict::Discarded("it did not end in time".into()),
        };
        let verdict = trial.violation.map_or(verdict, Verdict::Confined);
        let events = Vec::from_iter(run.job().map(|job| Events::new(job, self.layouts, self.view)));
        let choices = events.first().map(Choices::new).unwrap_or_default();
        let mut findings = if matches!(verdict, Verdict::Impossible | Verdict::Confined(_)) {
            Vec::new()
        } else {
            findings::all(&run, self.layouts, &events)
        };
        findings.retain(|finding| self.suppressions.reason(finding).is_none());
        let outputs =
            trial.outputs.iter().map(|bytes| expected_output::text(bytes, &trial.volatile_strings)).collect();
        Ok(Execution {
            run,
            verdict,
            findings,
            outputs,
            messages: trial.messages,
            elapsed: trial.elapsed,
            peak_memory: trial.peak_memory,
            choices,
            input_read: trial.input_read,
        })
    }
}

impl Execution {
    /// Whether it was stopped while a rank kept testing or probing.
    pub fn has_polled_in_vain(&self) -> bool {
        self.run.ending == Some(Ending::Stalled) && !findings::is_stuck(&self.run)
    }

    /// The first thing that it said on standard error, to follow a sentence.
    pub fn complaint(&self) -> String {
        let line = self.messages.lines().map(str::trim).find(|line| line.contains(char::is_alphabetic));
        line.map(|line| format!(": {}", excerpt(line))).unwrap_or_default()
    }
}
