//! What a program does on one input: how it ends, and what each rank prints.
//!
//! Runs under one schedule are merged, so that only what repeats is expected by a case or is taken as a
//! sign of a message race.

use anyhow::Result;
use vali_eval::{FindingKind, Schedule};
use vali_exec::Invocation;
use vali_model::excerpt;

use super::expected_output;
use super::runner::{Execution, Runner, Verdict};
use crate::engine::races::{Behaviour, Observed, Rerun};

#[derive(Clone)]
pub struct ProgramBehaviour {
    /// It is `None` if some runs passed and others did not, or if a run did not end by itself.
    end: Option<End>,
    /// For each rank, a pattern that the output of every run fits. [`expected_output`] describes patterns.
    pub patterns: Vec<String>,
    /// Each rank's output in the latest run.
    latest_outputs: Vec<String>,
    /// The id of the first run.
    pub first_run: String,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Exit(u8),
    Crash,
    Deadlock,
}

impl ProgramBehaviour {
    pub fn of(execution: &Execution) -> ProgramBehaviour {
        let end = match &execution.verdict {
            Verdict::Ended(status) => Some(End::Exit(*status)),
            Verdict::Faulty(finding) if finding.kind == FindingKind::Crash => Some(End::Crash),
            Verdict::Faulty(_) => Some(End::Deadlock),
            _ => None,
        };
        ProgramBehaviour {
            end,
            patterns: execution.outputs.iter().map(|output| expected_output::pattern(output)).collect(),
            latest_outputs: execution.outputs.clone(),
            first_run: execution.run.id.clone(),
        }
    }

    pub fn always_passes(&self) -> bool {
        self.end == Some(End::Exit(0))
    }
}

impl Behaviour for ProgramBehaviour {
    fn merge(&mut self, again: ProgramBehaviour) {
        // Ways of failing are not told apart, since a launcher reports whichever rank it saw fail first.
        if again.end.is_none() || self.always_passes() != again.always_passes() {
            self.end = None;
        }
        for (pattern, output) in self.patterns.iter_mut().zip(&again.latest_outputs) {
            *pattern = expected_output::widen(pattern, output);
        }
        self.latest_outputs = again.latest_outputs;
    }

    fn contrast(&self, other: &ProgramBehaviour) -> Option<[String; 2]> {
        let ends = [self.end?, other.end?];
        if self.always_passes() != other.always_passes() {
            return Some(ends.map(|end| match end {
                End::Exit(status) => format!("the program exits with status {status}"),
                End::Crash => "the program crashes".into(),
                End::Deadlock => "the program deadlocks".into(),
            }));
        }
        // The output of a failed job is cut off wherever its ranks were stopped.
        if !self.always_passes() {
            return None;
        }
        let rank = (0..self.patterns.len()).find(|rank| {
            !expected_output::matches(&self.patterns[*rank], &other.latest_outputs[*rank])
                && !expected_output::matches(&other.patterns[*rank], &self.latest_outputs[*rank])
        })?;
        let lines = expected_output::first_difference(&self.patterns[rank], &other.latest_outputs[rank]);
        Some(lines.map(|line| match line {
            Some(line) => format!("rank {rank} prints {:?}", excerpt(line)),
            None => format!("rank {rank} prints no more"),
        }))
    }

    fn is_conclusive(&self) -> bool {
        self.end.is_some()
    }
}

impl From<&Execution> for Observed<ProgramBehaviour> {
    fn from(execution: &Execution) -> Self {
        Observed { choices: execution.choices.clone(), behaviour: ProgramBehaviour::of(execution) }
    }
}

/// An invocation that the engine may run again under other schedules. Those runs are not recorded.
pub struct Reruns<'a> {
    pub runner: &'a Runner<'a>,
    pub invocation: &'a Invocation,
}

impl Rerun for Reruns<'_> {
    type Behaviour = ProgramBehaviour;

    fn run(&mut self, schedule: &Schedule, is_guess: bool) -> Result<ProgramBehaviour> {
        let job = if is_guess {
            self.runner.job_for_guess(self.invocation, schedule)
        } else {
            self.runner.job(self.invocation, schedule)
        };
        Ok(ProgramBehaviour::of(&self.runner.perform(&job, None)?))
    }

    fn prefetch(&self, schedules: &[&Schedule]) {
        let jobs = || schedules.iter().map(|schedule| self.runner.job(self.invocation, schedule));
        self.runner.trials.campaign.prefetch(jobs);
    }
}
