//! The loop of the search for cases: pick a run, perform it, judge it, and update what is aimed at.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use vali_elem::Pcfg;
use vali_eval::{Layouts, Names, Run, Schedule, findings, text};
use vali_exec::{Invocation, JobSpec, Limits, TrialRunner};

use super::analyzer::{Analyzer, Needs};
use super::corpus::{Corpus, Origin, Worth};
use super::input_mutator::InputMutator;
use super::llm::Proposer;
use super::request::{Generated, Progress, Request};
use super::selection;
use super::strategy::{PLATEAU, Step, Strategy};
use super::suite::SuiteWriter;
use crate::engine::budget::Spent;
use crate::engine::execution::RunReader;
use crate::engine::goals::Goals;
use crate::engine::schedules::AimedQueue;
use crate::program::case_file::{Case, cases_in};
use crate::program::runner::{Execution, Runner, Verdict, generous_limits};

/// The default memory limit of a run, in bytes.
const MEMORY_LIMIT: u64 = 2 << 30;
/// The user's invocation may take as long as the whole budget, but it is given at least this long.
const SHORTEST_FIRST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the user's invocation may take if the budget has no limit on time.
const FIRST_TIMEOUT: Duration = Duration::from_secs(300);
/// How long to sleep between looks for a model's reply.
const POLL: Duration = Duration::from_millis(20);

struct Search<'a> {
    request: &'a Request<'a>,
    runner: Runner<'a>,
    analyzer: Analyzer<'a>,
    needs: Needs,
    schedules: AimedQueue,
    mutator: InputMutator,
    corpus: Corpus,
    /// The inputs that are worth changing, by their positions in the corpus.
    parents: Vec<usize>,
    /// How long an ordinary run takes, as a moving average.
    usual_time: Duration,
    runs_since_gain: usize,
    /// Whether some wildcard has had more than one message to choose from.
    has_competing_messages: bool,
    /// The time to leave for checking and recording the cases that are kept.
    reserve: Duration,
    started: Instant,
    progress: Progress,
}

/// Searches, and writes the cases. `report` is called after each run.
pub fn generate(
    request: &Request,
    pcfg: &Pcfg,
    layouts: &Layouts,
    report: &mut dyn FnMut(Progress),
) -> Result<Generated> {
    // The proofs run first, so that their time does not count against the budget.
    pcfg.prove_messages();
    let mut search = Search::new(request, pcfg, layouts)?;
    let mut runs = search.run_existing_cases()?;
    let refusal = search.run_given_invocation()?;
    let model_warnings = std::thread::scope(|scope| search.run_rest(Proposer::new(scope, request), report))?;
    let corpus = &search.corpus;
    if let Some(refusal) = &refusal
        && corpus.candidates.is_empty()
        && corpus.faults.is_empty()
    {
        bail!("{refusal}; no change to it passed either, so start from one that works");
    }

    let timeout = request.timeout.unwrap_or(20 * search.usual_time).as_secs().max(Case::DEFAULT_TIMEOUT);
    let writer = SuiteWriter { request, runner: &search.runner, corpus, timeout };
    let suite = writer.write(|| report(search.progress()))?;
    runs.extend(suite.runs);
    let mut warnings = Vec::from_iter(refusal);
    if let Some(violation) = &corpus.first_violation {
        let inputs =
            text::count(corpus.inputs.iter().filter(|input| input.hits_confinement).count(), "input");
        warnings.push(format!("the confinement stopped {inputs}, which got no case; the first {violation}"));
    }
    // Proofs about def-use pairs run on demand, so it is known only now which of them ran out of budget.
    let names = Names::relative_to(pcfg.program, &request.folder);
    let proof_warnings = pcfg.budget_warnings_so_far(&|function, place| names.at(function, place));
    warnings.extend([proof_warnings, model_warnings, suite.warnings].concat());
    Ok(Generated {
        cases: suite.cases,
        findings: suite.findings,
        runs,
        progress: search.progress(),
        warnings,
    })
}

impl<'a> Search<'a> {
    fn new(request: &'a Request, pcfg: &'a Pcfg, layouts: &'a Layouts) -> Result<Search<'a>> {
        let Request { campaign, executable, launcher, folder, start, out, .. } = request;
        let trials = TrialRunner::new(campaign, executable, launcher.clone(), folder, start, out)?;
        let first_timeout =
            request.budget.time.map_or(FIRST_TIMEOUT, |time| time.max(SHORTEST_FIRST_TIMEOUT));
        let limits =
            Limits { memory: request.memory, ..generous_limits(request.timeout.unwrap_or(first_timeout)) };
        let reader = RunReader { layouts, view: &pcfg.view, suppressions: request.suppressions };
        Ok(Search {
            request,
            runner: Runner { trials, reader, limits },
            analyzer: Analyzer::new(Goals::new(pcfg, request.criteria)),
            needs: Needs::default(),
            schedules: AimedQueue::new(request.seed),
            mutator: InputMutator::new(start, request.ranks.clone(), request.seed),
            corpus: Corpus::default(),
            parents: Vec::new(),
            usual_time: Duration::ZERO,
            runs_since_gain: 0,
            has_competing_messages: false,
            reserve: Duration::ZERO,
            started: campaign.now(),
            progress: Progress::default(),
        })
    }

    fn progress(&self) -> Progress {
        Progress {
            rejected: self.corpus.rejected,
            discarded: self.corpus.discarded,
            findings: self.corpus.faults.len(),
            spent: Spent { time: self.request.campaign.now() - self.started, ..self.progress.spent },
            ..self.progress
        }
    }

    fn is_out_of_budget(&self) -> bool {
        let spent = self.progress().spent;
        self.request.budget.is_used_up(Spent { time: spent.time + self.reserve, ..spent })
    }

    /// The cases in the output folder that expect this program to exit with 0, on a rank count that is
    /// allowed.
    fn existing_cases(&self) -> Vec<Case> {
        let program = self.request.executable.path.canonicalize().ok();
        let mut cases = Vec::new();
        // The folder need not exist yet.
        for path in cases_in(&self.request.out).unwrap_or_default() {
            match Case::read(&path) {
                Ok(case) => cases.push(case),
                Err(error) => tracing::debug!("this case does not count as covering: {error:#}"),
            }
        }
        cases.retain(|case| {
            case.exit == Some(0)
                && case.program.canonicalize().ok() == program
                && self.request.ranks.contains(&case.invocation.ranks)
        });
        cases
    }

    /// Counts what the existing cases cover, so that only the missing ones are written. Returns the runs
    /// of those that still pass.
    fn run_existing_cases(&mut self) -> Result<Vec<Run>> {
        let cases = self.existing_cases();
        let mut runs = Vec::new();
        for (position, case) in cases.iter().enumerate() {
            let job = |case: &Case| self.runner.job(&case.invocation, &case.schedule);
            self.request.campaign.prefetch(|| cases[position..].iter().map(job));
            let execution = self.runner.run(&case.invocation, &case.schedule)?;
            self.mutator.remember(&case.invocation);
            let input = self.corpus.add_input(case.invocation.clone());
            self.judge(input, &execution, Origin::ExistingCase)?;
            if execution.has_passed() {
                runs.push(execution.run);
            }
        }
        Ok(runs)
    }

    /// Runs the user's invocation, and sets the limits of later runs by it. If the program refuses it, this
    /// returns a sentence that says so.
    fn run_given_invocation(&mut self) -> Result<Option<String>> {
        let request = self.request;
        let execution = self.runner.run(&request.start, &Schedule::default())?;
        let error = execution.first_error();
        let refusal = match &execution.verdict {
            Verdict::Ended(0) | Verdict::Faulty(_) | Verdict::Impossible => None,
            Verdict::Ended(_) if execution.run.jobs.is_empty() => bail!("the program did not start{error}"),
            Verdict::Ended(status) => Some(format!("the given invocation exits with status {status}{error}")),
            Verdict::Confined(violation) => bail!("the given invocation {}", violation.with_remedy()),
            Verdict::Discarded(reason) => bail!("the given invocation can't be used: {reason}{error}"),
        };
        // A job that hung was watched for a while before it was stopped.
        let watched = self.runner.limits.stall.filter(|_| findings::is_stuck(&execution.run));
        self.usual_time = execution.elapsed.saturating_sub(watched.unwrap_or_default());
        self.runner.limits = Limits {
            time: Some(request.timeout.unwrap_or(Duration::from_secs(2) + 5 * self.usual_time)),
            stall: Some(Duration::from_millis(400) + self.usual_time),
            memory: Some(request.memory.unwrap_or(MEMORY_LIMIT.max(4 * execution.peak_memory))),
            ..self.runner.limits
        };
        let input = self.corpus.add_input(request.start.clone());
        self.judge(input, &execution, Origin::GivenInvocation)?;
        // Where the user's input fails, another order of its messages may still pass.
        if !execution.has_passed() {
            self.schedules.add(input, &execution.choices, false, &self.analyzer.goals);
        }
        Ok(refusal)
    }

    /// Searches until the budget or the things to try run out. Returns what went wrong with the model.
    fn run_rest(&mut self, mut proposer: Proposer, report: &mut dyn FnMut(Progress)) -> Result<Vec<String>> {
        let mut has_steps = true;
        while !self.is_out_of_budget() {
            // With no limit on time, the result must not depend on how soon the model replies.
            let waits_for_model = !has_steps || self.request.budget.time.is_none();
            if let Some(invocation) = proposer.take() {
                has_steps |= self.try_proposal(invocation, &mut proposer)?;
            } else if proposer.is_busy() && waits_for_model {
                ensure!(vali_exec::interrupted().is_none(), "interrupted");
                std::thread::sleep(POLL);
            } else {
                has_steps = has_steps && self.take_step()?;
                if (!has_steps || self.runs_since_gain >= PLATEAU) && !self.needs.is_all_covered {
                    proposer.ask(&self.analyzer, &self.corpus.inputs);
                }
                if !has_steps && !proposer.is_busy() {
                    break;
                }
            }
            report(self.progress());
        }
        Ok(proposer.finish())
    }

    /// Runs an input that a model proposed, and tells the proposer how it went. Returns whether it gained coverage.
    fn try_proposal(&mut self, invocation: Invocation, proposer: &mut Proposer) -> Result<bool> {
        if self.corpus.inputs.iter().any(|input| input.invocation == invocation) {
            proposer.learn(&invocation, None, false);
            return Ok(false);
        }
        self.mutator.remember(&invocation);
        let execution = self.runner.run(&invocation, &Schedule::default())?;
        let input = self.corpus.add_input(invocation.clone());
        let has_gained = self.judge(input, &execution, Origin::NewInput)?;
        self.progress.proposed += 1;
        self.progress.proposed_gains += usize::from(has_gained);
        proposer.learn(&invocation, Some(&execution), has_gained);
        Ok(has_gained)
    }

    /// Tries one more input or schedule. Returns false if none is worth trying.
    fn take_step(&mut self) -> Result<bool> {
        let strategy = Strategy {
            goals: &self.analyzer.goals,
            inputs: &self.corpus.inputs,
            parents: &self.parents,
            needs: &self.needs,
            runs: self.progress.runs,
            runs_since_gain: self.runs_since_gain,
            has_competing_messages: self.has_competing_messages,
        };
        let Some(step) = strategy.choose(&mut self.mutator, &mut self.schedules) else { return Ok(false) };
        let campaign = self.request.campaign;
        // No more guesses start than there are free slots, so that the next real step need not wait for one.
        campaign.prefetch(|| {
            let guesses = strategy.forecast(&step, self.mutator.clone(), self.schedules.clone());
            std::iter::once(self.job(&step))
                .chain(guesses.take(campaign.jobs() - 1).map(|guess| self.job(&guess)))
        });
        let execution = self.runner.perform(&self.job(&step), None)?;
        match step {
            Step::NewInput(invocation) => {
                let input = self.corpus.add_input(invocation);
                let has_gained = self.judge(input, &execution, Origin::NewInput)?;
                self.mutator.learn(has_gained);
            }
            Step::OtherSchedule(forced) => {
                let origin = Origin::ForcedSchedule { messages_differ: forced.messages_differ };
                self.judge(forced.input, &execution, origin)?;
            }
        }
        Ok(true)
    }

    fn job(&self, step: &Step) -> JobSpec {
        match step {
            Step::NewInput(invocation) => self.runner.job(invocation, &Schedule::default()),
            Step::OtherSchedule(forced) => {
                // Many forced schedules are impossible, and only a stall shows that.
                let stall = Some(Duration::from_millis(150) + self.usual_time / 2);
                let limits = Limits { stall, polling_waits: true, ..self.runner.limits };
                self.runner.trials.job_spec(
                    &self.corpus.inputs[forced.input].invocation,
                    &forced.schedule,
                    limits,
                )
            }
        }
    }

    /// Takes in a run of the input at position `input` in the corpus. Returns whether it gained coverage.
    fn judge(&mut self, input: usize, execution: &Execution, origin: Origin) -> Result<bool> {
        let Worth { has_passed, has_gained, took_new_branch, is_kept } =
            self.corpus.judge(&self.runner, &mut self.analyzer, input, execution, origin)?;
        self.progress.runs += 1;
        self.progress.spent.runs += usize::from(origin != Origin::ExistingCase);
        self.progress.gains += usize::from(has_gained);
        self.runs_since_gain = if has_gained { 0 } else { self.runs_since_gain + 1 };
        self.has_competing_messages |= !execution.choices.alternatives.is_empty();
        if has_passed {
            // Once coverage has stopped growing, inputs that may show a race are worth changing too.
            let may_race = execution.has_differing_alternative() && self.runs_since_gain >= PLATEAU;
            if (has_gained || may_race) && !self.parents.contains(&input) {
                self.parents.push(input);
            }
            self.schedules.add(input, &execution.choices, has_gained, &self.analyzer.goals);
            self.usual_time = (7 * self.usual_time + execution.elapsed.min(2 * self.usual_time)) / 8;
        }
        if has_gained || took_new_branch {
            self.needs = self.analyzer.needs();
        }
        if is_kept {
            self.update_reserve();
        }
        Ok(has_gained)
    }

    /// Estimates how long it will take to check and record the cases that would be written now.
    fn update_reserve(&mut self) {
        let Some(budget) = self.request.budget.time else { return };
        let chosen = selection::choose(&self.corpus, &selection::Attempted::default());
        let one_run_of_each: Duration = chosen
            .iter()
            .map(|choice| self.corpus.candidates[choice.candidate].time.max(self.usual_time))
            .sum();
        let for_passing_cases = self.corpus.repeats_before_delivery() as u32 * one_run_of_each;
        let for_faults = (2 * self.corpus.faults.len() + 2) as u32 * self.usual_time;
        self.reserve = (for_passing_cases + for_faults + budget / 25).min(budget / 2);
    }
}
