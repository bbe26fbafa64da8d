//! Tells a result that depends on the schedule from one that varies anyway.

use anyhow::Result;
use vali_eval::Schedule;
use vali_exec::Invocation;

use crate::expected;
use crate::runner::{Execution, Runner, Verdict, excerpt};

/// How often each schedule is run again before a difference is believed.
const REPEATS: usize = 3;

/// What one input does under one schedule, with holes for what has been seen to vary.
#[derive(Clone)]
pub struct Behaviour {
    /// `None` if it varied, or the run did not end by itself.
    status: Option<Status>,
    pub patterns: Vec<String>,
    latest: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Exit(u8),
    Crash,
    Deadlock,
}

fn status(execution: &Execution) -> Option<Status> {
    match &execution.verdict {
        Verdict::Ended(status) => Some(Status::Exit(*status)),
        Verdict::Faulty(finding) if finding.kind == vali_eval::FindingKind::Crash => Some(Status::Crash),
        Verdict::Faulty(_) => Some(Status::Deadlock),
        _ => None,
    }
}

impl Behaviour {
    pub fn of(execution: &Execution) -> Behaviour {
        let patterns = execution.outputs.iter().map(|output| expected::pattern(output)).collect();
        Behaviour { status: status(execution), patterns, latest: execution.outputs.clone() }
    }

    /// Takes in another run under the same schedule.
    pub fn add(&mut self, execution: &Execution) {
        // A launcher that ends a failed job reports whichever rank it saw first.
        let passes = |status: Option<Status>| status.map(|status| status == Status::Exit(0));
        self.status = self.status.filter(|_| passes(self.status) == passes(status(execution)));
        self.patterns
            .iter_mut()
            .zip(&execution.outputs)
            .for_each(|(pattern, output)| *pattern = expected::widen(pattern, output));
        self.latest.clone_from(&execution.outputs);
    }

    pub fn always_passes(&self) -> bool {
        self.status == Some(Status::Exit(0))
    }

    /// What each of the two does, in words, if they differ.
    pub fn contrast(&self, other: &Behaviour) -> Option<[String; 2]> {
        let statuses = [self.status?, other.status?];
        if self.always_passes() != other.always_passes() {
            return Some(statuses.map(|status| match status {
                Status::Exit(status) => format!("the program exits with status {status}"),
                Status::Crash => "the program crashes".into(),
                Status::Deadlock => "the program deadlocks".into(),
            }));
        }
        // The output of a failed job is cut off wherever its ranks were stopped.
        let differs = |rank: &usize| {
            !expected::matches(&self.patterns[*rank], &other.latest[*rank])
                && !expected::matches(&other.patterns[*rank], &self.latest[*rank])
        };
        let rank = (0..self.patterns.len()).filter(|_| self.always_passes()).find(differs)?;
        Some(expected::first_difference(&self.patterns[rank], &other.latest[rank]).map(|line| match line {
            Some(line) => format!("rank {rank} prints {:?}", excerpt(line)),
            None => format!("rank {rank} prints no more"),
        }))
    }
}

/// Runs the two schedules in turn until they agree, or their difference has held every time.
pub fn confirm(
    runner: &Runner,
    invocation: &Invocation,
    mut sides: [(&Schedule, Behaviour); 2],
) -> Result<Option<[String; 2]>> {
    let turns = [0, 1].repeat(REPEATS);
    for (turn, &side) in turns.iter().enumerate() {
        if sides[0].1.contrast(&sides[1].1).is_none() {
            return Ok(None);
        }
        let order = |side: &usize| runner.sandbox.order(invocation, sides[*side].0, runner.limits);
        runner.sandbox.campaign.expect(|| turns[turn..].iter().map(order));
        let (schedule, behaviour) = &mut sides[side];
        behaviour.add(&runner.run(invocation, schedule)?);
    }
    Ok(sides[0].1.contrast(&sides[1].1))
}
