//! Tells a result that depends on the schedule from one that varies anyway, and finds the choice that it depends on.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use vali_elem::CallRef;
use vali_eval::{Choices, Difference, Finding, Run, Schedule, findings};
use vali_exec::{Invocation, Limits};
use vali_model::Program;

use super::execution::{Execution, Runner, Verdict};
use super::expected_output;
use vali_model::excerpt;

/// How often each schedule is run again before a difference is believed.
const REPEATS: usize = 3;
/// How many runs may go to finding the choice that matters.
const MAX_NARROWING_RUNS: usize = 12;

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
        let patterns = execution.outputs.iter().map(|output| expected_output::pattern(output)).collect();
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
            .for_each(|(pattern, output)| *pattern = expected_output::widen(pattern, output));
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
            !expected_output::matches(&self.patterns[*rank], &other.latest[*rank])
                && !expected_output::matches(&other.patterns[*rank], &self.latest[*rank])
        };
        let rank = (0..self.patterns.len()).filter(|_| self.always_passes()).find(differs)?;
        Some(expected_output::first_difference(&self.patterns[rank], &other.latest[rank]).map(|line| {
            match line {
                Some(line) => format!("rank {rank} prints {:?}", excerpt(line)),
                None => format!("rank {rank} prints no more"),
            }
        }))
    }
}

/// A result that depends on which message a wildcard takes.
pub struct Race {
    /// The choice that decides it.
    pub difference: Difference,
    /// Two schedules that part ways there, and what the program does under each, in words.
    pub schedules: [Schedule; 2],
    pub results: [String; 2],
}

/// For two runs of one invocation that behave differently: the race, if their choices are the cause.
pub fn establish(
    runner: &Runner,
    invocation: &Invocation,
    runs: [(&Choices, Behaviour); 2],
) -> Result<Option<Race>> {
    let differences = runs[0].0.differences(runs[1].0);
    let Some(first) = differences.first().copied() else { return Ok(None) };
    let mut sides = runs.map(|(choices, behaviour)| (choices.schedule(), behaviour));
    let Some(results) = confirm(runner, invocation, &mut sides)? else { return Ok(None) };
    let whole = Race { difference: first, schedules: sides.clone().map(|(schedule, _)| schedule), results };

    // Bisection. Each run takes the second's choices before some point, and the first's from there on. The
    // deciding choice is among `differences[suspects]`, and `sides` differ in just those.
    let mut suspects = 0..differences.len();
    let mut points = split_points(&differences);
    for _ in 0..MAX_NARROWING_RUNS {
        points.retain(|point| suspects.start < *point && *point < suspects.end);
        if points.is_empty() {
            break;
        }
        let point = points.remove(points.len() / 2);
        let mut mixed = whole.schedules[0].clone();
        for difference in &differences[..point] {
            mixed.force(difference.rank, difference.index, difference.sources[1]);
        }
        let limits = Limits { polling_waits: true, ..runner.limits };
        let behaviour = Behaviour::of(&runner.run_with(invocation, &mixed, limits, None)?);
        if behaviour.status.is_none() {
            continue;
        }
        if sides[0].1.contrast(&behaviour).is_some() {
            suspects.end = point;
            sides[1] = (mixed, behaviour);
        } else {
            suspects.start = point;
            sides[0] = (mixed, behaviour);
        }
    }
    if suspects.len() == differences.len() {
        return Ok(Some(whole));
    }
    let results = confirm(runner, invocation, &mut sides)?;
    let schedules = sides.map(|(schedule, _)| schedule);
    Ok(Some(results.map_or(whole, |results| Race {
        difference: differences[suspects.start],
        schedules,
        results,
    })))
}

/// The positions in `differences` at which one schedule may give way to the other. Choices of one call stay
/// together, since it is the call that is blamed.
///
/// Where both schedules take the same messages in another order, a mix can run only if they have also taken
/// the same ones by that point.
fn split_points(differences: &[Difference]) -> Vec<usize> {
    let mut surplus = HashMap::<_, i64>::new();
    let mut is_level_before = Vec::new();
    for Difference { rank, sources, .. } in differences {
        is_level_before.push(surplus.is_empty());
        for (source, change) in sources.iter().zip([1, -1]) {
            *surplus.entry((*rank, *source)).or_default() += change;
        }
        surplus.retain(|_, count| *count != 0);
    }
    let is_reordering = surplus.is_empty();
    let is_between_calls = |point: &usize| differences[point - 1].call != differences[*point].call;
    (1..differences.len())
        .filter(is_between_calls)
        .filter(|point| is_level_before[*point] || !is_reordering)
        .collect()
}

/// Runs the two schedules in turn until they agree, or their difference has held every time.
fn confirm(
    runner: &Runner,
    invocation: &Invocation,
    sides: &mut [(Schedule, Behaviour); 2],
) -> Result<Option<[String; 2]>> {
    let turns = [0, 1].repeat(REPEATS);
    for (turn, &side) in turns.iter().enumerate() {
        if sides[0].1.contrast(&sides[1].1).is_none() {
            return Ok(None);
        }
        let order = |side: &usize| runner.sandbox.order(invocation, &sides[*side].0, runner.limits);
        runner.sandbox.campaign.prefetch(|| turns[turn..].iter().map(order));
        let (schedule, behaviour) = &mut sides[side];
        behaviour.add(&runner.run(invocation, schedule)?);
    }
    Ok(sides[0].1.contrast(&sides[1].1))
}

impl Race {
    /// `run` is the one that shows it.
    pub fn finding(&self, program: &Program, run: &Run) -> Finding {
        findings::message_race(program, run, &self.difference, [&self.results[0], &self.results[1]])
    }
}

/// The races that have been established, suppressed ones included.
#[derive(Default)]
pub struct KnownRaces(HashSet<Option<CallRef>>);

impl KnownRaces {
    pub fn add(&mut self, race: &Race) {
        self.0.insert(race.difference.call);
    }

    /// Whether two runs differ at the call of one, which may then be why they behave differently.
    pub fn explain(&self, one: &Choices, other: &Choices) -> bool {
        one.differences(other).iter().any(|difference| self.0.contains(&difference.call))
    }
}
