//! Runs one invocation once under each of its schedules.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use vali_elem::View;
use vali_eval::{Alternative, Choices, Covered, Events, Finding, Layouts, Schedule};
use vali_exec::{Campaign, Executable, Invocation, JobSpec, Launcher, Limits, Sandbox, Store, Suppressions};

use crate::engine::execution::{Execution, Runner, Verdict};
use crate::engine::races::{self, Behaviour, KnownRaces};

/// Of the schedules that wait their turn.
const MAX_WAITING: usize = 200_000;
/// For each job, how many of them are looked at for one that can start early.
const LOOKS: usize = 16;

pub struct Exploration<'a> {
    pub campaign: &'a Campaign,
    pub executable: &'a Executable,
    pub launcher: Launcher,
    /// The folder whose files the program may read.
    pub folder: PathBuf,
    pub invocation: Invocation,
    pub max_runs: usize,
    /// For each run.
    pub timeout: Duration,
    pub name: String,
    pub store: &'a Store,
    pub suppressions: &'a Suppressions,
}

#[derive(Default)]
pub struct Explored {
    /// The distinct schedules that ran, all of which are recorded.
    pub runs: usize,
    /// Those of them that did not exit with 0.
    pub failed: usize,
    /// Forced choices that turned out not to be possible.
    pub impossible: usize,
    /// Those that wait.
    pub left: usize,
    /// Why schedules may have been missed, if they may.
    pub gaps: BTreeSet<&'static str>,
    /// How the first failing run ended, such as "exits with status 1".
    pub first_failure: Option<String>,
    pub findings: Vec<Finding>,
}

/// A schedule that is worked out only when its turn comes.
enum Plan {
    Other(Rc<Choices>, Alternative),
    Given(Schedule),
}

impl Plan {
    fn schedule(&self) -> Schedule {
        match self {
            Plan::Other(choices, alternative) => choices.schedule_for(alternative),
            Plan::Given(schedule) => schedule.clone(),
        }
    }
}

struct Explorer<'a> {
    request: &'a Exploration<'a>,
    runner: Runner<'a>,
    /// Those whose match was not covered when they were found, and the others.
    promising: VecDeque<Plan>,
    waiting: VecDeque<Plan>,
    covered: HashSet<Covered>,
    tried: HashSet<Schedule>,
    /// The whole schedules that ran. Forcing a part of one would run it again.
    taken: Vec<Schedule>,
    /// The first run of each different behaviour that may be compared, with its id.
    firsts: Vec<(Rc<Choices>, Behaviour, String)>,
    races: KnownRaces,
    explored: Explored,
}

pub fn explore(
    request: &Exploration,
    layouts: &Layouts,
    report: &mut dyn FnMut(&Explored),
) -> Result<Explored> {
    let Exploration { campaign, executable, launcher, folder, invocation, .. } = request;
    let sandbox =
        Sandbox::within(campaign, executable, launcher.clone(), folder, invocation, &request.store.path)?;
    let view = &View { ranks: Some(invocation.ranks), ..View::default() };
    let mut explorer = Explorer {
        request,
        runner: Runner {
            sandbox,
            layouts,
            view,
            limits: Runner::patient(request.timeout),
            suppressions: request.suppressions,
        },
        promising: [Plan::Given(Schedule::default())].into(),
        waiting: VecDeque::new(),
        covered: HashSet::new(),
        tried: HashSet::new(),
        taken: Vec::new(),
        firsts: Vec::new(),
        races: KnownRaces::default(),
        explored: Explored::default(),
    };
    while let Some(schedule) = explorer.next() {
        if explorer.explored.runs == request.max_runs {
            explorer.explored.gaps.insert("it stopped at --max-runs");
            break;
        }
        campaign.prefetch(|| explorer.forecast(&schedule));
        explorer.run(&schedule)?;
        explorer.explored.left = explorer.promising.len() + explorer.waiting.len();
        report(&explorer.explored);
    }
    if explorer.explored.failed == explorer.explored.runs {
        explorer.explored.gaps.insert("no run exited with 0");
    }
    Ok(explorer.explored)
}

impl Explorer<'_> {
    fn is_promising(&self, plan: &Plan) -> bool {
        match plan {
            Plan::Other(_, alternative) => {
                alternative.covers().is_some_and(|element| !self.covered.contains(&element))
            }
            Plan::Given(_) => true,
        }
    }

    fn is_new(&self, schedule: &Schedule) -> bool {
        !self.tried.contains(schedule) && !self.taken.iter().any(|taken| schedule.is_part_of(taken))
    }

    fn order(&self, schedule: &Schedule) -> JobSpec {
        // A forced probe that can't succeed is polled for ever, which only shows as nothing happening.
        let limits = Limits { polling_waits: !schedule.is_empty(), ..self.runner.limits };
        self.runner.sandbox.order(&self.request.invocation, schedule, limits)
    }

    /// `first`, and the schedules that follow it unless it changes the plans.
    fn forecast(&self, first: &Schedule) -> impl Iterator<Item = JobSpec> {
        let (looks, mut seen) = (LOOKS * self.request.campaign.jobs(), HashSet::new());
        let promising = self.promising.iter().take(looks).filter(|plan| self.is_promising(plan));
        let others = promising.chain(self.waiting.iter().take(looks)).map(Plan::schedule);
        [first.clone()]
            .into_iter()
            .chain(others.filter(move |own| self.is_new(own) && seen.insert(own.clone())))
            .take(self.request.max_runs - self.explored.runs)
            .map(|schedule| self.order(&schedule))
    }

    fn next(&mut self) -> Option<Schedule> {
        loop {
            let plan = match self.promising.pop_front() {
                Some(plan) if !self.is_promising(&plan) => {
                    self.waiting.push_back(plan);
                    continue;
                }
                plan => plan.or_else(|| self.waiting.pop_front())?,
            };
            let schedule = plan.schedule();
            if self.is_new(&schedule) {
                self.tried.insert(schedule.clone());
                return Some(schedule);
            }
        }
    }

    fn run(&mut self, schedule: &Schedule) -> Result<()> {
        let Exploration { store, name, .. } = self.request;
        let mut execution = self.runner.perform(&self.order(schedule), Some((store, name)))?;
        if let Verdict::Confined(violation) = &execution.verdict {
            bail!("the given invocation {}", violation.with_remedy());
        }
        if execution.run.traces().all(|trace| trace.units.is_empty()) {
            store.remove(&execution.run.id);
            bail!("the program did not start{}", execution.complaint());
        }
        if execution.verdict == Verdict::Impossible || execution.has_polled_in_vain() {
            store.remove(&execution.run.id);
            self.explored.impossible += 1;
            return Ok(());
        }
        let (explored, choices) = (&mut self.explored, Rc::new(std::mem::take(&mut execution.choices)));
        explored.runs += 1;
        explored.failed += usize::from(execution.verdict != Verdict::Ended(0));
        explored.findings.append(&mut execution.findings);
        if let Verdict::Ended(status @ 1..) = execution.verdict {
            explored
                .first_failure
                .get_or_insert_with(|| format!("exits with status {status}{}", execution.complaint()));
        }
        let run = &execution.run;
        let has_passed = execution.verdict == Verdict::Ended(0);
        let gaps = [
            (
                run.traces().any(|trace| trace.header.partial() || trace.header.has_unseen_calls()),
                "vali did not see all of the program's MPI calls",
            ),
            (
                run.traces().any(|trace| trace.header.joined_late()),
                "MPI was started before vali's runtime was loaded",
            ),
            (
                has_passed
                    && run.ranks > 1
                    && run.job().is_some_and(|job| job.traces.iter().any(|trace| !trace.initialized)),
                "vali did not see every rank start MPI",
            ),
            (
                run.jobs.iter().filter(|job| job.traces.iter().any(|trace| trace.initialized)).count() > 1,
                "the program starts other jobs, whose choices were left to MPI",
            ),
            (
                vali_eval::poll_outcomes_may_matter(run, self.runner.layouts),
                "the outcomes of tests, probes that don't block and waits for any request were left to MPI",
            ),
            (
                matches!(execution.verdict, Verdict::Discarded(_)),
                "a run did not reach its end, or not on all ranks",
            ),
            (choices.is_partial, "some wildcards are persistent, or too far into the run"),
            (
                execution.run.traces().any(|trace| trace.header.has_mpi_threads())
                    && !choices.alternatives.is_empty(),
                "threads may post wildcards in any order",
            ),
            (
                !schedule.is_part_of(&choices.schedule()) && execution.verdict == Verdict::Ended(0),
                "the program does not repeat itself under one schedule",
            ),
            (self.waiting.len() + self.promising.len() > MAX_WAITING, "there are too many schedules to keep"),
        ];
        explored.gaps.extend(gaps.iter().filter(|(holds, _)| *holds).map(|(_, gap)| gap));

        self.taken.push(choices.schedule());
        self.cover(&execution);
        let others =
            choices.alternatives.iter().map(|alternative| Plan::Other(Rc::clone(&choices), *alternative));
        for plan in others.chain(choices.open_schedules().map(Plan::Given)) {
            if self.waiting.len() + self.promising.len() <= MAX_WAITING {
                if self.is_promising(&plan) { &mut self.promising } else { &mut self.waiting }
                    .push_back(plan);
            }
        }
        self.compare(&execution, choices)
    }

    fn cover(&mut self, execution: &Execution) {
        let Some(job) = execution.run.job() else { return };
        let events = Events::new(job, self.runner.layouts, self.runner.view);
        self.covered.extend(
            events
                .pairing
                .messages(job)
                .filter_map(|(send, receive)| Some(events.of(send)?.taken_by(events.of(receive)?))),
        );
    }

    /// Holds a run against the earlier ones, for a `message-race`. The runs that confirm one are not recorded.
    fn compare(&mut self, execution: &Execution, choices: Rc<Choices>) -> Result<()> {
        /// A program that prints its arrival order behaves in as many ways as it has schedules.
        const KEPT: usize = 4;
        let (behaviour, program) = (Behaviour::of(execution), self.runner.layouts.program);
        let differing =
            Vec::from_iter(self.firsts.iter().filter(|(_, first, _)| first.contrast(&behaviour).is_some()));
        let is_new =
            self.firsts.len() < KEPT && (differing.len() == self.firsts.len() || self.firsts.len() < 2);
        let is_unexplained = |first: &Choices| {
            first.first_difference(&choices).is_some() && !self.races.explain(first, &choices)
        };
        if let Some((first, earlier, id)) = differing.iter().find(|(first, ..)| is_unexplained(first)) {
            let runs = [(&**first, earlier.clone()), (&*choices, behaviour.clone())];
            if let Some(race) = races::establish(&self.runner, &self.request.invocation, runs)? {
                self.races.add(&race);
                let mut finding = race.finding(program, &execution.run);
                // The run to replay is the one that fails, if only one does.
                if behaviour.always_passes() && !earlier.always_passes() {
                    finding.run.clone_from(id);
                }
                let is_known =
                    self.explored.findings.iter().any(|known| known.identity() == finding.identity());
                if !is_known && self.request.suppressions.reason(&finding).is_none() {
                    self.request.store.add_finding(&finding)?;
                    self.explored.findings.push(finding);
                }
            }
        }
        self.firsts.extend(is_new.then(|| (choices, behaviour, execution.run.id.clone())));
        Ok(())
    }
}
