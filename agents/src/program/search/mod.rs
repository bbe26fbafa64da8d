//! The search for whole-program tests.

mod analyzer;
mod critic;
mod input;
mod input_mutator;
mod llm_inputs;
mod llm_targets;
mod prompt;
mod proposal;
mod schedule_queue;
mod strategy;
mod suite;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use vali_elem::{Criterion, Pcfg};
use vali_eval::{Finding, Layouts, Run, Schedule};
use vali_exec::{Campaign, Executable, Invocation, JobSpec, Launcher, Limits, Sandbox, Store, Suppressions};
use vali_report::{Names, text};

use super::{Case, cases_in};
use crate::engine::execution::{Execution, Runner, Verdict};
use analyzer::{Analyzer, Needs};
use critic::Critic;
use input_mutator::Writer;
use llm_inputs::Proposer;
use schedule_queue::ScheduleQueue;
use strategy::{Move, PLATEAU, Turn};
use vali_llm::Client;

const MEMORY_LIMIT: u64 = 2 << 30;
/// Between looks for a model's reply, when there is nothing else to do.
const POLL: Duration = Duration::from_millis(20);

pub struct Request<'a> {
    pub campaign: &'a Campaign,
    pub executable: &'a Executable,
    pub launcher: Launcher,
    /// The folder whose files the program may read.
    pub folder: PathBuf,
    /// The user's own invocation, at the lowest rank count.
    pub start: Invocation,
    pub ranks: RangeInclusive<u32>,
    pub criteria: &'a [&'static Criterion],
    pub budget: Duration,
    /// For each run. By default it follows from how long the first one took.
    pub timeout: Option<Duration>,
    /// In bytes, for each run.
    pub memory: Option<u64>,
    pub seed: u64,
    pub out: PathBuf,
    /// What the names of the cases start with. By default it is the program's.
    pub name: Option<String>,
    pub store: &'a Store,
    pub suppressions: &'a Suppressions,
    /// It proposes inputs when the search stalls.
    pub model: Option<&'a Client>,
    /// How many replies the model gives to each question.
    pub candidates: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub runs: usize,
    /// Runs that covered something new.
    pub gains: usize,
    pub rejected: usize,
    pub discarded: usize,
    pub findings: usize,
    /// Runs of a model's proposals, and those among them that covered something new.
    pub proposed: usize,
    pub proposed_gains: usize,
    pub elapsed: Duration,
}

pub struct Generated {
    /// The new case files.
    pub cases: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    /// A run of each passing case in the output folder, old or new.
    pub runs: Vec<Run>,
    pub progress: Progress,
    pub warnings: Vec<String>,
}

struct Search<'a> {
    request: &'a Request<'a>,
    runner: Runner<'a>,
    analyzer: Analyzer<'a>,
    agenda: ScheduleQueue,
    writer: Writer,
    critic: Critic,
    needs: Needs,
    /// The inputs that are worth changing.
    parents: Vec<usize>,
    /// How long an ordinary run takes.
    usual: Duration,
    since_gain: usize,
    has_competition: bool,
    /// The time to leave for checking and recording the cases that are kept.
    reserve: Duration,
    started: Instant,
    progress: Progress,
}

pub fn generate(
    request: &Request,
    pcfg: &Pcfg,
    layouts: &Layouts,
    report: &mut dyn FnMut(Progress),
) -> Result<Generated> {
    // The search's time starts after this.
    pcfg.prove();
    let names = Names::new(pcfg.program, &request.folder);
    let unproved = pcfg.proof_limits(&|function, place| names.at(function, place));
    let sandbox = Sandbox::within(
        request.campaign,
        request.executable,
        request.launcher.clone(),
        &request.folder,
        &request.start,
        &request.out,
    )?;
    let limits = Limits {
        memory: request.memory,
        ..Runner::patient(request.timeout.unwrap_or(request.budget.max(Duration::from_secs(10))))
    };
    let mut search = Search {
        request,
        runner: Runner { sandbox, layouts, view: &pcfg.view, limits, suppressions: request.suppressions },
        analyzer: Analyzer::new(pcfg, request.criteria),
        agenda: ScheduleQueue::new(request.seed),
        writer: Writer::new(&request.start, request.ranks.clone(), request.seed),
        critic: Critic::default(),
        needs: Needs::default(),
        parents: Vec::new(),
        usual: Duration::ZERO,
        since_gain: 0,
        has_competition: false,
        reserve: Duration::ZERO,
        started: request.campaign.now(),
        progress: Progress::default(),
    };
    let mut runs = search.run_existing()?;
    let refusal = search.run_start()?;
    let troubles = std::thread::scope(|scope| search.run_rest(Proposer::new(scope, request), report))?;
    if let (Some(refusal), true) =
        (&refusal, search.critic.candidates.is_empty() && search.critic.faults.is_empty())
    {
        bail!("{refusal}; no change to it passed either, so start from one that works");
    }

    let timeout = request.timeout.unwrap_or(20 * search.usual).as_secs().max(Case::DEFAULT_TIMEOUT);
    let emitter = suite::TestEmitter { request, runner: &search.runner, critic: &search.critic, timeout };
    let suite = emitter.write(|| report(search.progress()))?;
    runs.extend(suite.runs);
    let confined = search.critic.first_violation.as_ref().map(|violation| {
        let inputs = text::count(search.critic.confined_inputs.len(), "input");
        format!("the confinement stopped {inputs}, which got no case; the first {violation}")
    });
    let warnings =
        refusal.into_iter().chain(confined).chain(unproved).chain(troubles).chain(suite.warnings).collect();
    Ok(Generated {
        cases: suite.cases,
        findings: suite.findings,
        runs,
        progress: search.progress(),
        warnings,
    })
}

impl Search<'_> {
    fn elapsed(&self) -> Duration {
        self.request.campaign.now() - self.started
    }

    fn progress(&self) -> Progress {
        let Critic { rejected, discarded, faults, .. } = &self.critic;
        Progress {
            rejected: *rejected,
            discarded: *discarded,
            findings: faults.len(),
            elapsed: self.elapsed(),
            ..self.progress
        }
    }

    /// The program's cases in the output folder count as covering, so that only the missing ones are written.
    fn run_existing(&mut self) -> Result<Vec<Run>> {
        let own = self.request.executable.path.canonicalize().ok();
        let is_own = |case: &Case| {
            case.exit == Some(0)
                && case.program.canonicalize().ok() == own
                && self.request.ranks.contains(&case.invocation.ranks)
        };
        let paths = cases_in(&self.request.out).unwrap_or_default();
        let mut runs = Vec::new();
        let cases = Vec::from_iter(paths.iter().filter_map(|path| Case::read(path).ok()).filter(is_own));
        for (index, case) in cases.iter().enumerate() {
            let Runner { sandbox, limits, .. } = &self.runner;
            let order = |case: &Case| sandbox.order(&case.invocation, &case.schedule, *limits);
            sandbox.campaign.prefetch(|| cases[index..].iter().map(order));
            let execution = self.runner.run(&case.invocation, &case.schedule)?;
            let (input, known) =
                (self.critic.add_input(case.invocation.clone()), self.critic.candidates.len());
            self.writer.remember(&case.invocation);
            self.judge(
                input,
                &execution,
                execution.choices.alternatives.iter().any(|alternative| alternative.differs),
            )?;
            self.critic.candidates[known..].iter_mut().for_each(|candidate| candidate.existing = true);
            runs.extend((execution.verdict == Verdict::Ended(0)).then_some(execution.run));
        }
        Ok(runs)
    }

    /// Runs the user's invocation, and sets the limits by it. Gives the reason if it doesn't pass.
    fn run_start(&mut self) -> Result<Option<String>> {
        let request = self.request;
        let execution = self.runner.run(&request.start, &Schedule::default())?;
        let refusal = match &execution.verdict {
            Verdict::Ended(0) | Verdict::Faulty(_) | Verdict::Impossible => None,
            Verdict::Ended(status) => {
                Some(format!("the given invocation exits with status {status}{}", execution.complaint()))
            }
            Verdict::Confined(violation) => bail!("the given invocation {}", violation.with_remedy()),
            Verdict::Discarded(reason) => {
                bail!("the given invocation can't be used: {reason}{}", execution.complaint())
            }
        };
        if refusal.is_some() && execution.run.jobs.is_empty() {
            bail!("the program did not start{}", execution.complaint());
        }
        // A job that hung was watched for a while before it was stopped.
        let waited = if vali_eval::findings::is_stuck(&execution.run) {
            self.runner.limits.stall.unwrap_or_default()
        } else {
            Duration::ZERO
        };
        self.usual = execution.elapsed.saturating_sub(waited);
        self.runner.limits = Limits {
            time: Some(request.timeout.unwrap_or(Duration::from_secs(2) + 5 * self.usual)),
            stall: Some(Duration::from_millis(400) + self.usual),
            memory: Some(request.memory.unwrap_or(MEMORY_LIMIT.max(4 * execution.peak_memory))),
            ..self.runner.limits
        };
        let input = self.critic.add_input(request.start.clone());
        self.judge(input, &execution, false)?;
        // Where the user's own input fails, another order of its messages may still pass.
        if execution.verdict != Verdict::Ended(0) {
            self.agenda.add(input, execution.choices, false, &self.analyzer);
        }
        Ok(refusal)
    }

    /// Searches until the time or the ideas run out. Gives what went wrong with the model.
    fn run_rest(&mut self, mut proposer: Proposer, report: &mut dyn FnMut(Progress)) -> Result<Vec<String>> {
        let mut has_ideas = true;
        while self.elapsed() + self.reserve < self.request.budget {
            if let Some(invocation) = proposer.take() {
                let gained = self.try_proposal(invocation)?;
                proposer.learn(gained);
                has_ideas |= gained;
            } else {
                has_ideas = has_ideas && self.step()?;
                if (!has_ideas || self.since_gain >= PLATEAU) && !self.needs.nothing {
                    proposer.ask(&self.analyzer, &self.critic.inputs);
                }
                if !has_ideas {
                    ensure!(vali_exec::interrupted().is_none(), "interrupted");
                    if !proposer.is_busy() {
                        break;
                    }
                    std::thread::sleep(POLL);
                }
            }
            report(self.progress());
        }
        Ok(proposer.finish())
    }

    /// Returns whether it gained coverage.
    fn try_proposal(&mut self, invocation: Invocation) -> Result<bool> {
        if self.critic.inputs.iter().any(|input| input.invocation == invocation) {
            return Ok(false);
        }
        self.writer.remember(&invocation);
        let execution = self.runner.run(&invocation, &Schedule::default())?;
        let input = self.critic.add_input(invocation);
        let gained = self.judge(input, &execution, false)?;
        self.progress.proposed += 1;
        self.progress.proposed_gains += usize::from(gained);
        Ok(gained)
    }

    /// Tries one more candidate. Returns false if there is none worth trying.
    fn step(&mut self) -> Result<bool> {
        let turn = Turn {
            analyzer: &self.analyzer,
            inputs: &self.critic.inputs,
            parents: &self.parents,
            needs: &self.needs,
            runs: self.progress.runs,
            since_gain: self.since_gain,
            has_competition: self.has_competition,
        };
        let Some(chosen) = turn.choose(&mut self.writer, &mut self.agenda) else { return Ok(false) };
        let campaign = self.request.campaign;
        // Guesses that waited in line would keep the next real move from its slot.
        campaign.prefetch(|| {
            let guesses = turn.forecast(&chosen, self.writer.clone(), self.agenda.clone());
            let orders = guesses.take(campaign.jobs() - 1).map(|own| self.order(&own));
            [self.order(&chosen)].into_iter().chain(orders)
        });
        let execution = self.runner.perform(&self.order(&chosen), None)?;
        match chosen {
            Move::Input(invocation) => {
                let input = self.critic.add_input(invocation);
                let gained = self.judge(input, &execution, false)?;
                self.writer.learn(gained);
            }
            Move::Schedule(recipe) => _ = self.judge(recipe.input, &execution, recipe.differs)?,
        }
        Ok(true)
    }

    fn order(&self, chosen: &Move) -> JobSpec {
        let Runner { sandbox, limits, .. } = &self.runner;
        match chosen {
            Move::Input(invocation) => sandbox.order(invocation, &Schedule::default(), *limits),
            Move::Schedule(recipe) => {
                let stall = Some(Duration::from_millis(150) + self.usual / 2);
                let quick = Limits { stall, polling_waits: true, ..*limits };
                sandbox.order(&self.critic.inputs[recipe.input].invocation, &recipe.schedule, quick)
            }
        }
    }

    /// Returns whether the run gained coverage.
    fn judge(&mut self, input: usize, execution: &Execution, differs: bool) -> Result<bool> {
        let worth = self.critic.judge(&self.runner, &mut self.analyzer, input, execution, differs)?;
        self.progress.runs += 1;
        self.progress.gains += usize::from(worth.gained);
        self.since_gain = if worth.gained { 0 } else { self.since_gain + 1 };
        self.has_competition |= !execution.choices.alternatives.is_empty();
        if worth.passed {
            let competes = execution.choices.alternatives.iter().any(|alternative| alternative.differs);
            if !self.parents.contains(&input) && (worth.gained || (competes && self.since_gain >= PLATEAU)) {
                self.parents.push(input);
            }
            self.agenda.add(input, execution.choices.clone(), worth.gained, &self.analyzer);
            self.usual = if self.usual.is_zero() {
                self.usual
            } else {
                (7 * self.usual + execution.elapsed.min(2 * self.usual)) / 8
            };
        }
        if worth.gained || worth.informative {
            self.needs = self.analyzer.needs();
        }
        if worth.gained || differs || !worth.passed {
            let kept = suite::choose(&self.critic, &Default::default(), &self.critic.crashing_inputs);
            let once: Duration =
                kept.iter().map(|(index, _)| self.critic.candidates[*index].took.max(self.usual)).sum();
            let others = (2 * self.critic.faults.len() + 2) as u32 * self.usual + self.request.budget / 25;
            self.reserve = (suite::repeats(&self.critic) as u32 * once + others).min(self.request.budget / 2);
        }
        Ok(worth.gained)
    }
}
