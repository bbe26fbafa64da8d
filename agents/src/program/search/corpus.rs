//! The search's critic and its memory: judges each run, and keeps the inputs, passing runs and faults.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use vali_eval::{ElementAt, Finding, FindingKind, Schedule};
use vali_exec::{Invocation, Violation};

use super::analyzer::Analyzer;
use crate::engine::races::{Comparison, RaceDetector};
use crate::program::behaviour::{ProgramBehaviour, Reruns};
use crate::program::runner::{Execution, Runner, Verdict};

/// An invocation that has been run, with what its runs have shown.
#[derive(Default)]
pub struct Input {
    pub invocation: Invocation,
    /// Whether it is the invocation that the user gave.
    is_given: bool,
    /// Its result depends on the schedule, so no output of it may be written down as the right one.
    pub is_racy: bool,
    /// Some run of it crashed, so its other runs make no reliable tests.
    pub has_crashed: bool,
    /// Some run of it hit the confinement. It becomes no case, since a case can also be run without vali.
    pub hits_confinement: bool,
    /// Its first passing run, by position in [`Corpus::candidates`].
    pub first_candidate: Option<usize>,
    /// The position in [`Corpus::candidates`] of a passing run in which a wildcard took a message with other
    /// contents than in the first passing run.
    pub other_order: Option<usize>,
    /// How many elements its first passing run covered.
    pub covered_count: usize,
    /// The most bytes of its standard input that any of its runs has read.
    bytes_read: usize,
}

impl Input {
    /// The invocation for a case, without the lines of input that the program never read.
    pub fn as_read(&self) -> Invocation {
        let mut invocation = self.invocation.clone();
        let mut length = 0;
        for line in invocation.stdin.split_inclusive(|byte| *byte == b'\n') {
            if length < self.bytes_read {
                length += line.len();
            }
        }
        invocation.stdin.truncate(length);
        invocation
    }
}

/// A *candidate* for a case: a run that passed, and was worth keeping.
pub struct Candidate {
    /// A position in [`Corpus::inputs`].
    pub input: usize,
    pub schedule: Schedule,
    /// The elements that it covers, by their numbers in [`Corpus::element_numbers`].
    pub covered: Vec<usize>,
    pub behaviour: ProgramBehaviour,
    pub time: Duration,
    /// Whether it is a case in the output folder already.
    pub is_existing: bool,
}

/// A finding, and how to show it again.
pub struct Fault {
    pub finding: Finding,
    /// A position in [`Corpus::inputs`].
    pub input: usize,
    pub schedule: Schedule,
    /// For a message race, the schedule under which the result is different.
    pub other_schedule: Option<Schedule>,
}

/// Why a run was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    ExistingCase,
    GivenInvocation,
    NewInput,
    /// `messages_differ` says that the forced wildcard chose between messages with different contents.
    ForcedSchedule {
        messages_differ: bool,
    },
}

/// What a run was worth.
#[derive(Default)]
pub struct Worth {
    pub has_passed: bool,
    /// It passed, and covered an element that no passing run had.
    pub has_gained: bool,
    /// It took a branch that no run had, even if the program then refused the input.
    pub took_new_branch: bool,
    /// It changes which cases would be written now.
    pub is_kept: bool,
}

#[derive(Default)]
pub struct Corpus {
    pub inputs: Vec<Input>,
    pub candidates: Vec<Candidate>,
    pub faults: Vec<Fault>,
    pub first_violation: Option<Violation>,
    /// How many runs ended with the program refusing its input.
    pub rejected: usize,
    /// How many runs say nothing about the program.
    pub discarded: usize,
    /// A number for each element that a passing run has covered.
    element_numbers: HashMap<ElementAt, usize>,
    races: RaceDetector<ProgramBehaviour>,
}

impl Corpus {
    /// Returns the invocation's position in [`Corpus::inputs`], where it may have been already.
    pub fn add_input(&mut self, invocation: Invocation) -> usize {
        self.inputs.iter().position(|input| input.invocation == invocation).unwrap_or_else(|| {
            self.inputs.push(Input { invocation, ..Input::default() });
            self.inputs.len() - 1
        })
    }

    /// How often a case must pass again before it is written. A program that is known to crash may be
    /// corrupting memory on other inputs too, and passing only by luck.
    pub fn repeats_before_delivery(&self) -> usize {
        if self.faults.iter().any(|fault| fault.finding.kind == FindingKind::Crash) { 4 } else { 2 }
    }

    /// Takes in a run of the input at position `input`, and passes its coverage on to the analyzer.
    pub fn judge(
        &mut self,
        runner: &Runner,
        analyzer: &mut Analyzer,
        input: usize,
        execution: &Execution,
        origin: Origin,
    ) -> Result<Worth> {
        self.inputs[input].is_given |= origin == Origin::GivenInvocation;
        self.inputs[input].bytes_read = self.inputs[input].bytes_read.max(execution.input_read);
        if let Verdict::Confined(violation) = &execution.verdict {
            self.inputs[input].hits_confinement = true;
            self.first_violation.get_or_insert_with(|| violation.clone());
            self.faults.retain(|fault| fault.input != input);
        }
        if self.inputs[input].hits_confinement
            || matches!(execution.verdict, Verdict::Impossible | Verdict::Discarded(_))
        {
            tracing::debug!("discarded a run: {:?}", execution.verdict);
            self.discarded += 1;
            return Ok(Worth::default());
        }
        self.rejected += usize::from(matches!(execution.verdict, Verdict::Ended(1..)));

        let known_faults = self.faults.len();
        self.note_faults(input, execution);
        self.look_for_race(runner, input, execution)?;
        let mut worth = Worth {
            has_passed: execution.has_passed(),
            is_kept: self.faults.len() > known_faults,
            ..Worth::default()
        };
        let goals = &analyzer.goals;
        let coverage = runner.reader.coverage(goals.pcfg, &execution.run);
        if worth.has_passed {
            let known_elements = self.element_numbers.len();
            let covered = self.number_elements(coverage.covered(goals.pcfg, goals.criteria));
            worth.has_gained = self.element_numbers.len() > known_elements;
            worth.is_kept |= self.keep_if_useful(input, execution, covered, worth.has_gained, origin);
        }
        worth.took_new_branch = analyzer.observe(coverage, worth.has_passed.then_some(input));
        Ok(worth)
    }

    fn number_elements(&mut self, elements: impl IntoIterator<Item = ElementAt>) -> Vec<usize> {
        let mut elements = Vec::from_iter(elements);
        elements.sort_unstable();
        let number = |element| {
            let next = self.element_numbers.len();
            *self.element_numbers.entry(element).or_insert(next)
        };
        elements.into_iter().map(number).collect()
    }

    /// Makes a passing run a candidate if it has gained coverage, or is the first of its input in either
    /// arrival order. `position` is that of its input. Returns whether the run is likely to become a case.
    fn keep_if_useful(
        &mut self,
        position: usize,
        execution: &Execution,
        covered: Vec<usize>,
        has_gained: bool,
        origin: Origin,
    ) -> bool {
        let messages_differ = match origin {
            Origin::ForcedSchedule { messages_differ } => messages_differ,
            Origin::ExistingCase => execution.has_differing_alternative(),
            Origin::GivenInvocation | Origin::NewInput => false,
        };
        let input = &mut self.inputs[position];
        let is_first = input.first_candidate.is_none();
        let is_other_order = !is_first && messages_differ && input.other_order.is_none();
        if is_first {
            input.first_candidate = Some(self.candidates.len());
            input.covered_count = covered.len();
        } else if is_other_order {
            input.other_order = Some(self.candidates.len());
        } else if !has_gained {
            return false;
        }
        self.candidates.push(Candidate {
            input: position,
            schedule: execution.choices.schedule(),
            covered,
            behaviour: ProgramBehaviour::of(execution),
            time: execution.elapsed,
            is_existing: origin == Origin::ExistingCase,
        });
        has_gained || is_other_order
    }

    fn is_known(&self, finding: &Finding) -> bool {
        self.faults.iter().any(|fault| fault.finding.identity() == finding.identity())
    }

    fn note_faults(&mut self, input: usize, execution: &Execution) {
        let mut findings = Vec::new();
        if let Verdict::Faulty(finding) = &execution.verdict {
            findings.push(finding);
        }
        // What a program leaves undone when it refuses an input is no fault, unless the user gave that input.
        if execution.has_passed() || self.inputs[input].is_given {
            findings.extend(execution.findings.iter().filter(|finding| finding.kind != FindingKind::Timeout));
        }
        for finding in findings {
            self.inputs[input].has_crashed |= finding.kind == FindingKind::Crash;
            if !self.is_known(finding) {
                let schedule = execution.choices.schedule();
                self.faults.push(Fault { finding: finding.clone(), input, schedule, other_schedule: None });
            }
        }
    }

    fn look_for_race(&mut self, runner: &Runner, input: usize, execution: &Execution) -> Result<()> {
        let mut reruns = Reruns { runner, invocation: &self.inputs[input].invocation };
        match self.races.compare(input, &mut reruns, execution.into())? {
            Comparison::Consistent => return Ok(()),
            Comparison::KnownRace => {}
            Comparison::NewRace { race, .. } => {
                let finding = race.finding(runner.reader.layouts.program, &execution.run);
                if !runner.reader.is_suppressed(&finding) && !self.is_known(&finding) {
                    let [schedule, other] = race.sides.map(|side| side.schedule);
                    self.faults.push(Fault { finding, input, schedule, other_schedule: Some(other) });
                }
            }
        }
        self.inputs[input].is_racy = true;
        Ok(())
    }
}
