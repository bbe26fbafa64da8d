//! Judges each run: what it adds, and whether it shows a fault.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use vali_eval::{Choices, Coverage, Covered, Events, Finding, FindingKind, Schedule};
use vali_exec::{Invocation, Violation};

use super::analyzer::Analyzer;
use crate::engine::execution::{Execution, Runner, Verdict};
use crate::engine::races::{self, Behaviour, KnownRaces};

/// An input that has been run.
pub struct Input {
    pub invocation: Invocation,
    /// Its first run, against which other schedules are held.
    first: Option<(Choices, Behaviour)>,
    /// Its result depends on the schedule, so no result of its may be written down as the right one.
    pub racy: bool,
    /// How many elements its first run covered.
    pub weight: usize,
    /// The most bytes of its standard input that any of its runs has read.
    read: usize,
}

impl Input {
    /// The invocation for a case, without the lines of input that the program never read.
    pub fn as_read(&self) -> Invocation {
        let mut invocation = self.invocation.clone();
        let lines = invocation.stdin.split_inclusive(|byte| *byte == b'\n');
        let kept =
            lines.fold(0, |length, line| if length < self.read { length + line.len() } else { length });
        invocation.stdin.truncate(kept);
        invocation
    }
}

/// A run that passed, and so may become a test.
pub struct Candidate {
    pub input: usize,
    pub schedule: Schedule,
    /// Its elements, by their numbers in [`Critic::elements`].
    pub covered: Vec<usize>,
    pub behaviour: Behaviour,
    pub made: Instant,
    pub took: Duration,
    /// It is a case in the output folder already.
    pub existing: bool,
}

/// A finding, and how to show it again.
pub struct Fault {
    pub finding: Finding,
    pub input: usize,
    pub schedule: Schedule,
    pub other_schedule: Option<Schedule>,
}

#[derive(Default)]
pub struct Critic {
    pub inputs: Vec<Input>,
    pub candidates: Vec<Candidate>,
    /// Candidates that are one input in two orders, at a choice between different messages.
    pub orders: Vec<[usize; 2]>,
    pub faults: Vec<Fault>,
    /// Inputs on which some run crashed. Their other runs make no reliable tests.
    pub crashing_inputs: HashSet<usize>,
    /// Inputs on which some run hit the confinement. They become no case, since a case also runs without vali.
    pub confined_inputs: HashSet<usize>,
    pub first_violation: Option<Violation>,
    pub rejected: usize,
    pub discarded: usize,
    /// Every element that a passing run has covered, numbered.
    elements: HashMap<Covered, usize>,
    first_candidates: HashMap<usize, usize>,
    races: KnownRaces,
}

/// What a run was worth.
#[derive(Default)]
pub struct Worth {
    pub passed: bool,
    pub gained: bool,
    /// It took a branch that no run had, even if it was then refused.
    pub informative: bool,
}

impl Critic {
    pub fn add_input(&mut self, invocation: Invocation) -> usize {
        self.inputs.iter().position(|input| input.invocation == invocation).unwrap_or_else(|| {
            self.inputs.push(Input { invocation, first: None, racy: false, weight: 0, read: 0 });
            self.inputs.len() - 1
        })
    }

    /// `differs` says that the run was forced at a choice between different messages.
    pub fn judge(
        &mut self,
        runner: &Runner,
        analyzer: &mut Analyzer,
        input: usize,
        execution: &Execution,
        differs: bool,
    ) -> Result<Worth> {
        let mut worth = Worth { passed: execution.verdict == Verdict::Ended(0), ..Worth::default() };
        self.inputs[input].read = self.inputs[input].read.max(execution.input_read);
        match &execution.verdict {
            Verdict::Confined(violation) => {
                self.confined_inputs.insert(input);
                self.first_violation.get_or_insert_with(|| violation.clone());
                self.faults.retain(|fault| fault.input != input);
                self.discarded += 1;
                return Ok(worth);
            }
            _ if self.confined_inputs.contains(&input) => {
                self.discarded += 1;
                return Ok(Worth::default());
            }
            Verdict::Impossible | Verdict::Discarded(_) => {
                self.discarded += 1;
                return Ok(worth);
            }
            Verdict::Faulty(finding) => self.note_fault(input, execution, finding),
            Verdict::Ended(status) => self.rejected += usize::from(*status != 0),
        }
        // What a refused input leaves undone is no fault, but the user's own input is never refused.
        for finding in execution
            .findings
            .iter()
            .filter(|finding| finding.kind != FindingKind::Timeout && (worth.passed || input == 0))
        {
            self.note_fault(input, execution, finding);
        }
        self.compare_orders(runner, input, execution)?;
        let Some(job) = execution.run.job() else { return Ok(worth) };
        let coverage = Coverage::of(analyzer.pcfg, &Events::new(job, runner.layouts, runner.view));
        if worth.passed {
            let known = self.elements.len();
            let mut covered = Vec::from_iter(coverage.covered(analyzer.pcfg, analyzer.criteria));
            covered.sort_unstable();
            let number = |element| {
                let next = self.elements.len();
                *self.elements.entry(element).or_insert(next)
            };
            let covered = Vec::from_iter(covered.into_iter().map(number));
            worth.gained = self.elements.len() > known;
            self.keep(input, execution, covered, worth.gained, differs);
        }
        worth.informative = analyzer.observe(coverage, worth.passed.then_some(input));
        Ok(worth)
    }

    fn keep(
        &mut self,
        input: usize,
        execution: &Execution,
        covered: Vec<usize>,
        gained: bool,
        differs: bool,
    ) {
        let (own, first) = (self.candidates.len(), self.first_candidates.get(&input).copied());
        let is_other_order =
            differs && first.is_some_and(|first| self.orders.iter().all(|[known, _]| *known != first));
        if first.is_none() {
            self.first_candidates.insert(input, own);
            self.inputs[input].weight = covered.len();
        }
        self.orders.extend(first.filter(|_| is_other_order).map(|first| [first, own]));
        if gained || first.is_none() || is_other_order {
            let (schedule, behaviour) = (execution.choices.schedule(), Behaviour::of(execution));
            self.candidates.push(Candidate {
                input,
                schedule,
                covered,
                behaviour,
                made: Instant::now(),
                took: execution.elapsed,
                existing: false,
            });
        }
    }

    fn is_known(&self, finding: &Finding) -> bool {
        self.faults.iter().any(|fault| fault.finding.identity() == finding.identity())
    }

    fn note_fault(&mut self, input: usize, execution: &Execution, finding: &Finding) {
        self.crashing_inputs.extend((finding.kind == FindingKind::Crash).then_some(input));
        if !self.is_known(finding) {
            let schedule = execution.choices.schedule();
            self.faults.push(Fault { finding: finding.clone(), input, schedule, other_schedule: None });
        }
    }

    fn compare_orders(&mut self, runner: &Runner, input: usize, execution: &Execution) -> Result<()> {
        let behaviour = Behaviour::of(execution);
        let Some((choices, first)) = &self.inputs[input].first else {
            self.inputs[input].first = Some((execution.choices.clone(), behaviour));
            return Ok(());
        };
        if first.contrast(&behaviour).is_none() {
            return Ok(());
        }
        if !self.races.explain(choices, &execution.choices) {
            let runs = [(choices, first.clone()), (&execution.choices, behaviour)];
            let Some(race) = races::establish(runner, &self.inputs[input].invocation, runs)? else {
                return Ok(());
            };
            self.races.add(&race);
            let finding = race.finding(runner.layouts.program, &execution.run);
            if runner.suppressions.reason(&finding).is_none() && !self.is_known(&finding) {
                let [schedule, other] = race.schedules;
                self.faults.push(Fault { finding, input, schedule, other_schedule: Some(other) });
            }
        }
        self.inputs[input].racy = true;
        Ok(())
    }
}
