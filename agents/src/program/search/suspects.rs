//! Finds *suspects*: what is often a bug, but may be meant. The search notes leads as it goes, and they are
//! followed up once it is over.

use std::time::{Duration, Instant};

use anyhow::Result;
use vali_eval::text::count;
use vali_eval::{Ending, Schedule};
use vali_exec::{Invocation, Limits};

use super::inputs::{Edit, InputSpace, Number};
use super::planning::{Planned, Purpose};
use super::request::{Count, Request, Suspect, SuspectKind};
use crate::program::agreement::{self, Disagreement};
use crate::program::runner::{Execution, Runner, Verdict};

/// How many inputs that did not end get a second, long run.
const MAX_LONG_RUNS: usize = 2;
/// That run may take this many times as long as the input's neighbour, and at least the time below.
const SLOWDOWN: u32 = 100;
const SHORTEST_LONG_RUN: Duration = Duration::from_secs(3);
/// Standard input up to this length is spelled out in a command.
const LONGEST_SHOWN_INPUT: usize = 200;

/// An input that did not end, though it differs little from one that ends at once.
struct Overrun {
    invocation: Invocation,
    edit: Edit,
    neighbour: Invocation,
    neighbour_time: Duration,
    /// The smaller it is, the less the edit can explain a long run.
    distance: f64,
}

#[derive(Default)]
pub struct Leads {
    /// The user's invocation at the rank and thread counts at which it has passed.
    passing: Vec<Invocation>,
    /// The same where it has failed, with its status and what it last printed.
    failing: Vec<(Invocation, String)>,
    overruns: Vec<Overrun>,
}

/// Two invocations whose results the user has said must be the same, and are not.
pub struct DifferingResults {
    pub invocations: [Invocation; 2],
    pub disagreement: Disagreement,
}

/// How far an edit goes, if it gives no reason for a longer run. A larger count or a smaller step does.
fn distance_of(edit: &Edit, undo: &Edit) -> Option<f64> {
    let (Edit::Set { values, .. }, Edit::Set { values: old_values, .. }) = (edit, undo) else { return None };
    let mut changed = values.iter().zip(old_values).filter(|(new, old)| new != old);
    let (new, old) = changed.next().filter(|_| changed.next().is_none())?;
    match (Number::parse(new), Number::parse(old)) {
        (Some(Number::Integer(new)), Some(Number::Integer(old))) if new <= old.saturating_mul(2) => {
            Some(new.abs_diff(old) as f64 / old.max(1) as f64)
        }
        (None, None) => Some(1.0),
        _ => None,
    }
}

/// A shell command that runs an invocation. The changes to its files can only be described.
fn command(request: &Request, space: &InputSpace, invocation: &Invocation) -> String {
    let quote = |word: &str| shlex::try_quote(word).map_or_else(|_| word.into(), String::from);
    let program = pathdiff::diff_paths(&request.executable.path, &request.folder).unwrap_or_default();
    let mut words = Vec::new();
    let short_input =
        str::from_utf8(&invocation.stdin).ok().filter(|input| input.len() <= LONGEST_SHOWN_INPUT);
    if let Some(input) = short_input.filter(|input| !input.is_empty()) {
        words.push(format!(
            "printf %b {} |",
            quote(&input.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r"))
        ));
    }
    words.extend(invocation.environment.iter().map(|(name, value)| format!("{name}={}", quote(value))));
    words.push(format!("vali run -n {}", invocation.ranks));
    words.extend(
        invocation
            .threads
            .filter(|_| request.threads.end() > &1)
            .map(|threads| format!("--threads {threads}")),
    );
    words.extend(short_input.is_none().then(|| "--stdin INPUT".into()));
    words.push(format!("-- {}", quote(&std::path::Path::new(".").join(program).to_string_lossy())));
    words.extend(invocation.arguments.iter().map(|word| quote(word)));
    let mut in_files = space.differences(&space.start, invocation);
    in_files.retain(|edit| {
        edit.key().is_some_and(|key| {
            key.source.is_deck() && (short_input.is_none() || key.source != super::inputs::Source::Stdin)
        })
    });
    if !in_files.is_empty() {
        let changes: Vec<String> = in_files.iter().map(InputSpace::describe).collect();
        words.push(format!("# with {} in its input", changes.join(", ")));
    }
    words.join(" ")
}

impl Leads {
    /// Whether the user's invocation has passed at some rank count.
    pub fn has_passing_form(&self) -> bool {
        !self.passing.is_empty()
    }

    pub fn note(&mut self, planned: &Planned, execution: &Execution, space: &InputSpace) {
        // A grid that comes with larger sizes solves another problem.
        let is_same_problem = matches!(&planned.purpose, Purpose::Grid(fields) if fields.len() + 1 == planned.edits.len() && !fields.is_empty());
        match (&planned.purpose, &execution.verdict) {
            (purpose, Verdict::Ended(0)) if *purpose == Purpose::Given || is_same_problem => {
                self.passing.push(planned.invocation.clone());
            }
            (Purpose::Given, Verdict::Ended(status)) => {
                let last_line = execution
                    .outputs
                    .first()
                    .and_then(|output| output.lines().rfind(|line| !line.trim().is_empty()));
                let printed = last_line.map_or_else(
                    || execution.first_error(),
                    |line| format!(": {}", vali_model::excerpt(line.trim())),
                );
                self.failing
                    .push((planned.invocation.clone(), format!("exits with status {status}{printed}")));
            }
            (purpose, Verdict::Discarded(_))
                if execution.run.ending == Some(Ending::TimedOut) && !purpose.is_probe() =>
            {
                let undos = space.differences(&planned.invocation, &planned.parent.invocation);
                let edits = space.differences(&planned.parent.invocation, &planned.invocation);
                if let ([edit], [undo]) = (&edits[..], &undos[..])
                    && let Some(distance) = distance_of(edit, undo)
                    && planned.parent.has_passed
                {
                    self.overruns.push(Overrun {
                        invocation: planned.invocation.clone(),
                        edit: edit.clone(),
                        neighbour: planned.parent.invocation.clone(),
                        neighbour_time: planned.parent.elapsed,
                        distance,
                    });
                }
            }
            _ => {}
        }
    }

    /// Makes the runs that confirm the leads. `has_grid` says that a process grid explains why the user's
    /// invocation fails at some rank counts. No results are compared after `deadline`,
    /// unless the user has asked for that.
    pub fn follow(
        &self,
        request: &Request,
        runner: &Runner,
        space: &InputSpace,
        has_grid: bool,
        deadline: Option<Instant>,
    ) -> Result<(Vec<Suspect>, Vec<DifferingResults>)> {
        let mut suspects = Vec::new();
        let mut differing = Vec::new();
        let commands =
            |invocations: [&Invocation; 2]| invocations.map(|invocation| command(request, space, invocation));
        for across in [Count::Ranks, Count::Threads] {
            let deadline = deadline.filter(|_| !request.same_across.contains(&across));
            let Some(results) = self.first_disagreement(runner, across, deadline)? else { continue };
            if request.same_across.contains(&across) {
                differing.push(results);
                continue;
            }
            let [first, second] = results.invocations.each_ref().map(|invocation| match across {
                Count::Ranks => count(invocation.ranks as usize, "rank"),
                Count::Threads => count(invocation.threads.unwrap_or(1) as usize, "thread"),
            });
            suspects.push(Suspect {
                kind: SuspectKind::ResultDiffers,
                message: format!("{} differs between {first} and {second}", results.disagreement.place),
                commands: commands(results.invocations.each_ref()),
                values: results.disagreement.values,
            });
        }
        for (invocation, failure) in self.failing.iter().filter(|_| !has_grid) {
            let with_other_ranks = |other: &&Invocation| {
                Invocation { ranks: invocation.ranks, ..(*other).clone() } == *invocation
            };
            let Some(passing) = self.passing.iter().find(with_other_ranks) else { continue };
            let [passes, fails] =
                [passing, invocation].map(|invocation| count(invocation.ranks as usize, "rank"));
            suspects.push(Suspect {
                kind: SuspectKind::FailsAtRankCount,
                message: format!("the given invocation passes with {passes}, but fails with {fails}"),
                values: ["exits with status 0".into(), failure.clone()],
                commands: commands([passing, invocation]),
            });
        }
        for (overrun, waited) in self.endless_runs(request, runner)? {
            suspects.push(Suspect {
                kind: SuspectKind::EndlessRun,
                message: format!("with {}, the program did not end", InputSpace::describe(&overrun.edit)),
                values: [
                    format!("ends in {:.2} s", overrun.neighbour_time.as_secs_f64()),
                    format!("is still running after {:.0} s", waited.as_secs_f64()),
                ],
                commands: commands([&overrun.neighbour, &overrun.invocation]),
            });
        }
        Ok((suspects, differing))
    }

    /// The first two passing forms of the user's invocation that differ in this count and in their results.
    fn first_disagreement(
        &self,
        runner: &Runner,
        across: Count,
        deadline: Option<Instant>,
    ) -> Result<Option<DifferingResults>> {
        let counts = |invocation: &Invocation| match across {
            Count::Ranks => (invocation.ranks, invocation.threads.unwrap_or(1)),
            Count::Threads => (invocation.threads.unwrap_or(1), invocation.ranks),
        };
        let mut forms: Vec<&Invocation> = self.passing.iter().collect();
        forms.sort_by_key(|form| counts(form));
        forms.dedup_by_key(|form| counts(form));
        for (position, second) in forms.iter().enumerate() {
            let Some(first) = forms[..position].iter().find(|first| counts(first).1 == counts(second).1)
            else {
                continue;
            };
            if deadline.is_some_and(|deadline| runner.trials.campaign.now() > deadline) {
                break;
            }
            if let Some(disagreement) = agreement::compare(runner, first, second)? {
                return Ok(Some(DifferingResults {
                    invocations: [(*first).clone(), (*second).clone()],
                    disagreement,
                }));
            }
        }
        Ok(None)
    }

    /// The overruns that don't end in a long run either, each with the time that it was given.
    fn endless_runs(&self, request: &Request, runner: &Runner) -> Result<Vec<(&Overrun, Duration)>> {
        let mut overruns: Vec<&Overrun> = self.overruns.iter().collect();
        overruns.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        let mut keys = std::collections::HashSet::new();
        overruns.retain(|overrun| keys.insert(overrun.edit.key()));
        let longest =
            request.budget.time.map_or(Duration::MAX, |budget| (budget / 40).max(SHORTEST_LONG_RUN));
        let time = |overrun: &Overrun| (SLOWDOWN * overrun.neighbour_time).clamp(SHORTEST_LONG_RUN, longest);
        // A run that is cut off after a few times its neighbour's length shows nothing.
        overruns.retain(|overrun| time(overrun) >= SLOWDOWN / 5 * overrun.neighbour_time);
        overruns.truncate(MAX_LONG_RUNS);
        let job = |overrun: &Overrun| {
            let limits = Limits { time: Some(time(overrun)), ..runner.limits };
            runner.trials.job_spec(&overrun.invocation, &Schedule::default(), limits)
        };
        request.campaign.prefetch(|| overruns.iter().map(|overrun| job(overrun)));
        let mut endless = Vec::new();
        for overrun in overruns {
            let execution = runner.perform(&job(overrun), None)?;
            if execution.run.ending == Some(Ending::TimedOut) {
                endless.push((overrun, execution.elapsed));
            }
        }
        Ok(endless)
    }
}
