//! Writes the cases: one for each fault, and the chosen passing runs once they are shrunk and have passed again.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vali_elem::Element;
use vali_eval::{Finding, FindingKind, Run, Schedule};
use vali_exec::{Invocation, Limits};

use super::corpus::{Corpus, Fault, Input};
use super::inputs::{Field, InputSpace};
use super::naming;
use super::request::Request;
use super::selection::{self, Attempted, Choice, Reason};
use super::shrinking::Shrinker;
use super::suspects::DifferingResults;
use crate::engine::budget::Budget;
use crate::engine::goals::Goals;
use crate::program::behaviour::ProgramBehaviour;
use crate::program::case_file::{Case, cases_in};
use crate::program::runner::{DISGUISE_COUNT, Execution, Runner, Verdict, generous_limits};
use crate::program::variants::stronger_inputs;
use crate::program::{agreement, ctest, delivery};

/// How many passing inputs that have no case are tried on the mutants.
const MAX_SPARES: usize = 24;
/// Mutants take a compiler and many runs, so they are left out with less of the budget than this.
const LEAST_FOR_MUTANTS: Budget = Budget { time: Some(Duration::from_secs(8)), runs: Some(60) };
const MOST_TIME_FOR_MUTANTS: Duration = Duration::from_secs(120);
/// So long after the end of the budget, only the cases that add lines or branches are still checked.
const LONGEST_OVERRUN: Duration = Duration::from_secs(10);
/// How many cases ahead the runs are prefetched.
const CASES_AHEAD: usize = 4;

/// What has been written.
#[derive(Default)]
pub struct Suite {
    pub cases: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    /// The recorded runs of the cases that pass.
    pub runs: Vec<Run>,
    pub warnings: Vec<String>,
}

pub struct SuiteWriter<'a> {
    pub request: &'a Request<'a>,
    pub runner: &'a Runner<'a>,
    pub goals: &'a Goals<'a>,
    pub corpus: &'a mut Corpus,
    pub space: &'a InputSpace,
    /// The passing cases that the folder had already.
    pub existing_cases: &'a [Case],
    /// The user's invocation, in a form that passes if there is one.
    pub reference: &'a Invocation,
    /// The values that make up the process grid.
    pub grid: &'a [Field],
    /// How many runs are under way at a time, on average.
    pub overlap: f64,
    /// The limits of the runs that shrink an input.
    pub limits: Limits,
    /// The time limit that the cases get, in seconds.
    pub timeout: u64,
    /// When the budget ends, on the campaign's clock. Cases are not shrunk once it is near.
    pub deadline: Option<Instant>,
    /// How many runs of its budget the search has left over.
    pub runs_left: Option<usize>,
}

impl<'a> SuiteWriter<'a> {
    /// `on_progress` is called after each case.
    pub fn write(mut self, differing: &[DifferingResults], on_progress: &mut dyn FnMut()) -> Result<Suite> {
        let out = &self.request.out;
        fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
        let given = self.corpus.add_input(self.reference.clone());
        let Self { runner, space, reference, grid, limits, .. } = self;
        let mut shrinker = Shrinker { runner, space, reference, grid, limits, inert_options: Vec::new() };
        if let Some(first) =
            self.corpus.inputs[given].first_candidate.filter(|_| self.has_time(Duration::ZERO))
        {
            shrinker.find_inert_options(&self.corpus.candidates[first].behaviour)?;
        }

        let mut suite = Suite::default();
        self.write_faults(&shrinker, &mut suite, on_progress)?;
        for results in differing {
            self.write_disagreement(results, &mut suite)?;
        }
        let mut attempted = Attempted::default();
        // Other candidates may cover what an unstable one did. But where many are unstable, their like will be too.
        for _ in 0..3 {
            let unstable_before = attempted.unstable_inputs.len();
            let mut chosen = selection::choose(self.corpus, Some(given), &attempted);
            chosen.sort_by_cached_key(|choice| {
                let input = &self.corpus.inputs[self.corpus.candidates[choice.candidate].input];
                (choice.reason == Reason::Coverage, shrinker.changes(&input.invocation).len())
            });
            let new_elements = self.share_out_elements(&chosen, &attempted);
            self.shrink(&shrinker, &chosen, &new_elements, on_progress)?;
            self.write_passing(&shrinker, &chosen, &new_elements, &mut attempted, &mut suite, on_progress)?;
            if attempted.unstable_inputs.len() == unstable_before || attempted.unchecked > 0 {
                break;
            }
        }
        self.write_mutant_killers(&shrinker, &mut suite)?;
        if let dropped @ 1.. = attempted.unstable_inputs.len() {
            suite
                .warnings
                .push(format!("{dropped} of the inputs passed once but not again, and were not kept"));
        }
        if attempted.unchecked > 0 {
            let inputs = vali_eval::text::count(attempted.unchecked, "input");
            suite.warnings.push(format!("the budget left no time to check {inputs} that would add no line or branch; a second search goes on from here"));
        }
        if !suite.cases.is_empty() {
            ctest::write(out)?;
        }
        Ok(suite)
    }

    /// Whether there is time for work that may be left out, before work that takes `needed`.
    fn has_time(&self, needed: Duration) -> bool {
        self.deadline
            .is_none_or(|deadline| self.request.campaign.now() + needed < deadline + Duration::from_secs(2))
    }

    /// For each choice, the elements that neither a case in the folder nor an earlier choice covers.
    fn share_out_elements(&self, chosen: &[Choice], attempted: &Attempted) -> Vec<Vec<usize>> {
        let candidates = self.corpus.candidates.iter().enumerate();
        let cases = candidates
            .filter(|(position, candidate)| candidate.is_existing || attempted.written.contains(position));
        let mut covered: HashSet<usize> =
            cases.flat_map(|(_, candidate)| candidate.covered.iter().copied()).collect();
        let new_elements = |choice: &Choice| {
            self.corpus.candidates[choice.candidate]
                .covered
                .iter()
                .copied()
                .filter(|element| covered.insert(*element))
                .collect()
        };
        chosen.iter().map(new_elements).collect()
    }

    /// Shrinks each candidate that is there for its coverage, as far as it keeps its `new_elements`.
    fn shrink(
        &mut self,
        shrinker: &Shrinker,
        chosen: &[Choice],
        new_elements: &[Vec<usize>],
        on_progress: &mut dyn FnMut(),
    ) -> Result<()> {
        let one_run_of_each: Duration =
            chosen.iter().map(|choice| self.corpus.candidates[choice.candidate].time).sum();
        let runs_of_each = self.corpus.repeats_before_delivery() + DISGUISE_COUNT;
        let for_checking = one_run_of_each.mul_f64(runs_of_each as f64 / self.overlap);
        let Goals { pcfg, criteria, .. } = self.goals;
        // The inputs with the most changes gain the most.
        let mut remaining: Vec<(usize, &Vec<usize>)> = (chosen.iter().zip(new_elements))
            .filter(|(choice, _)| choice.reason == Reason::Coverage)
            .map(|(choice, elements)| (choice.candidate, elements))
            .collect();
        while let Some((candidate, needed)) = remaining.pop().filter(|_| self.has_time(for_checking)) {
            let corpus = &*self.corpus;
            let input_of = |candidate: usize| {
                let candidate = &corpus.candidates[candidate];
                (corpus.inputs[candidate.input].as_read(), &candidate.schedule)
            };
            let later = remaining.iter().rev().take(CASES_AHEAD).map(|(candidate, _)| input_of(*candidate));
            let later_jobs =
                later.flat_map(|(invocation, schedule)| shrinker.first_jobs(&invocation, schedule));
            let (invocation, schedule) = input_of(candidate);
            if corpus.inputs[corpus.candidates[candidate].input].is_racy {
                continue;
            }
            let still_covers = |execution: &Execution| {
                execution.has_passed() && {
                    let coverage = self.runner.reader.coverage(pcfg, &execution.run);
                    needed.iter().all(|element| coverage.has(&corpus.elements[*element]))
                }
            };
            if let Some((simpler, execution)) =
                shrinker.shrink(&invocation, schedule, later_jobs.collect(), still_covers)?
            {
                let covered = self.runner.reader.coverage(pcfg, &execution.run).covered(pcfg, criteria);
                let elements = self.corpus.number_elements(covered);
                self.corpus.simplify_candidate(candidate, simpler, &execution, elements);
            }
            on_progress();
        }
        Ok(())
    }

    /// A case that expects nothing yet.
    fn case(&self, invocation: Invocation, schedule: &Schedule, purpose: String) -> Case {
        let Request { executable, folder, .. } = self.request;
        Case::new(
            purpose,
            executable.path.clone(),
            folder.clone(),
            invocation,
            schedule.clone(),
            self.timeout,
        )
    }

    fn kinds_found(&self) -> impl Iterator<Item = FindingKind> {
        self.corpus.faults.iter().map(|fault| fault.finding.kind)
    }

    /// What the names of the case files start with.
    fn stem(&self) -> String {
        let program = self.request.executable.path.file_name().unwrap_or_default().to_string_lossy();
        self.request.name.as_deref().unwrap_or(&program).replace('/', "-")
    }

    /// The case for a choice, which expects nothing yet, and the start of its file's name.
    fn passing_case(&self, shrinker: &Shrinker, choice: &Choice, new_elements: &[usize]) -> (Case, String) {
        let candidate = &self.corpus.candidates[choice.candidate];
        let input = &self.corpus.inputs[candidate.input];
        let changes = shrinker.changes(&input.invocation);
        let subject = naming::subject(&changes);
        let purpose = match choice.reason {
            Reason::Given => "The invocation that the search started from.".into(),
            Reason::Order => format!(
                "{subject} takes messages that differ in one order. Another case has the other order."
            ),
            Reason::Coverage => {
                let elements = new_elements.iter().map(|number| &self.corpus.elements[*number]);
                format!("{subject} adds {}.", naming::describe_elements(self.goals.pcfg.program, elements))
            }
        };
        let name = match naming::name_part(&changes) {
            part if part.is_empty() && choice.reason != Reason::Given && !candidate.schedule.is_empty() => {
                "-order".into()
            }
            part => part,
        };
        (self.case(input.as_read(), &candidate.schedule, purpose), self.stem() + &name)
    }

    /// Runs each choice again, and writes it as a case if it passes every time.
    fn write_passing(
        &self,
        shrinker: &Shrinker,
        chosen: &[Choice],
        new_elements: &[Vec<usize>],
        attempted: &mut Attempted,
        suite: &mut Suite,
        on_progress: &mut dyn FnMut(),
    ) -> Result<()> {
        let repeats = self.corpus.repeats_before_delivery();
        let is_line_or_branch = |number: &usize| {
            matches!(self.corpus.elements[*number].0, Element::Line { .. } | Element::Edge { .. })
        };
        let mut cases = Vec::new();
        for (choice, elements) in chosen.iter().zip(new_elements) {
            let is_optional = choice.reason == Reason::Coverage && !elements.iter().any(is_line_or_branch);
            cases.push((is_optional, choice, self.passing_case(shrinker, choice, elements)));
        }
        cases.sort_by_key(|(is_optional, ..)| *is_optional);
        for (position, (is_optional, choice, (case, stem))) in cases.iter().enumerate() {
            let now = self.request.campaign.now();
            if *is_optional && self.deadline.is_some_and(|deadline| now > deadline + LONGEST_OVERRUN) {
                attempted.unchecked = cases.len() - position;
                break;
            }
            let coming = cases[position..].iter().take(CASES_AHEAD);
            self.request
                .campaign
                .prefetch(|| coming.flat_map(|(.., (case, _))| delivery::jobs(self.runner, case, repeats)));
            let candidate = &self.corpus.candidates[choice.candidate];
            let checks_output = !self.corpus.inputs[candidate.input].is_racy;
            if self.deliver(case.clone(), stem, &candidate.behaviour, checks_output, suite)? {
                attempted.written.insert(choice.candidate);
            } else {
                attempted.unstable_inputs.insert(candidate.input);
            }
            on_progress();
        }
        Ok(())
    }

    /// With what is left of the budget, adds cases for the inputs that kill mutants which the suite misses.
    fn write_mutant_killers(&self, shrinker: &Shrinker, suite: &mut Suite) -> Result<()> {
        let time_left = |deadline: Instant| deadline.saturating_duration_since(self.request.campaign.now());
        let time = self.deadline.map(|deadline| time_left(deadline).mul_f64(0.85).min(MOST_TIME_FOR_MUTANTS));
        let budget = Budget { time, runs: self.runs_left };
        if time.is_some_and(|_| time < LEAST_FOR_MUTANTS.time)
            || budget.runs.is_some_and(|_| budget.runs < LEAST_FOR_MUTANTS.runs)
        {
            return Ok(());
        }
        let mut cases = self.existing_cases.to_vec();
        for path in &suite.cases {
            cases.extend(Some(Case::read(path)?).filter(|case| case.exit == Some(0)));
        }
        let is_spare = |input: &&Input| {
            input.has_passed
                && !input.is_racy
                && !input.has_crashed
                && !input.hits_confinement
                && cases.iter().all(|case| case.invocation != input.as_read())
        };
        let spares: Vec<&Input> = self.corpus.inputs.iter().filter(is_spare).collect();
        let spares: Vec<Invocation> =
            spares.iter().step_by(spares.len() / MAX_SPARES + 1).map(|input| input.as_read()).collect();
        for (spare, mutants) in
            stronger_inputs(self.runner, self.request.executable, &cases, &spares, budget, self.request.seed)?
        {
            let changes = shrinker.changes(&spares[spare]);
            let purpose = format!(
                "{} kills mutants that the other cases miss, such as {}.",
                naming::subject(&changes),
                mutants.first().map_or("", String::as_str)
            );
            let execution = self.runner.run(&spares[spare], &Schedule::default())?;
            let case = self.case(spares[spare].clone(), &execution.choices.schedule(), purpose);
            let stem = self.stem() + &naming::name_part(&changes);
            self.deliver(case, &stem, &ProgramBehaviour::of(&execution), true, suite)?;
        }
        Ok(())
    }

    /// Runs a case again, and writes it if it passes every time. Returns whether it did. `earlier` is what the
    /// search has seen of its input.
    fn deliver(
        &self,
        mut case: Case,
        stem: &str,
        earlier: &ProgramBehaviour,
        checks_output: bool,
        suite: &mut Suite,
    ) -> Result<bool> {
        let path = Case::free_path(&self.request.out, stem);
        let record = (self.request.store, &*path.file_stem().unwrap_or_default().to_string_lossy());
        let repeats = self.corpus.repeats_before_delivery();
        let Some(recorded) =
            delivery::verify(self.runner, &mut case, earlier, repeats, checks_output, record)?
        else {
            return Ok(false);
        };
        // The case tolerates the findings that it shows, since each has a failing case already. A data race may
        // show in one run and not in the next, so it is tolerated if any run had one.
        let data_races = self.kinds_found().filter(|kind| *kind == FindingKind::DataRace);
        case.tolerates =
            Some(recorded.findings.iter().map(|finding| finding.kind).chain(data_races).collect());
        suite.runs.push(recorded.run);
        suite.cases.push(case.write(&self.request.out, stem)?);
        Ok(true)
    }

    /// Runs a case, and puts the run into the store under the name of the case's file.
    fn record(&self, case: &Case, schedule: &Schedule, path: &Path) -> Result<Execution> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let limits = generous_limits(Duration::from_secs(self.timeout));
        self.runner.perform(
            &self.runner.trials.job_spec(&case.invocation, schedule, limits),
            Some((self.request.store, &name)),
        )
    }

    fn write_faults(
        &self,
        shrinker: &Shrinker,
        suite: &mut Suite,
        on_progress: &mut dyn FnMut(),
    ) -> Result<()> {
        let input_of = |fault: &Fault| self.corpus.inputs[fault.input].as_read();
        // It takes many runs to tell whether an input still has a message race.
        let can_shrink = |fault: &&Fault| fault.other_schedule.is_none();
        let mut crashing_inputs = HashSet::new();
        for (position, fault) in self.corpus.faults.iter().enumerate() {
            let mut invocation = input_of(fault);
            if can_shrink(&fault) && self.has_time(Duration::ZERO) {
                let later = self.corpus.faults[position + 1..].iter().filter(can_shrink).take(CASES_AHEAD);
                let later_jobs =
                    later.flat_map(|fault| shrinker.first_jobs(&input_of(fault), &fault.schedule));
                let still_shows_fault = |execution: &Execution| {
                    execution.findings.iter().any(|finding| finding.identity() == fault.finding.identity())
                };
                let simpler =
                    shrinker.shrink(&invocation, &fault.schedule, later_jobs.collect(), still_shows_fault)?;
                invocation = simpler.map_or(invocation, |(simpler, _)| simpler);
            }
            // An input that corrupts memory may crash in another place each time.
            if fault.finding.kind != FindingKind::Crash || crashing_inputs.insert(invocation.clone()) {
                self.write_fault(fault, invocation, shrinker, suite)?;
            }
            on_progress();
        }
        Ok(())
    }

    /// Writes a case that fails for as long as the fault is there, unless the folder has that case already.
    fn write_fault(
        &self,
        fault: &Fault,
        invocation: Invocation,
        shrinker: &Shrinker,
        suite: &mut Suite,
    ) -> Result<()> {
        let mut finding = fault.finding.clone();
        let kind = finding.kind;
        let subject = naming::subject(&shrinker.changes(&invocation));
        let mut case = self.case(invocation, &fault.schedule, String::new());
        case.other_schedule.clone_from(&fault.other_schedule);
        case.tolerates = Some(self.kinds_found().filter(|other| *other != kind).collect());
        let is_same_case = |path: &PathBuf| {
            Case::read(path).is_ok_and(|old| {
                old.exit.is_none()
                    && old.invocation == case.invocation
                    && old.tolerates.is_none_or(|kinds| !kinds.contains(&kind))
                    && old.other_schedule.is_some() == case.other_schedule.is_some()
            })
        };
        let stem = format!("{}-{kind}", self.stem());
        let existing = cases_in(&self.request.out)?.into_iter().find(is_same_case);
        let path = existing.clone().unwrap_or_else(|| Case::free_path(&self.request.out, &stem));
        for schedule in std::iter::once(&case.schedule).chain(&case.other_schedule) {
            let recorded = self.record(&case, schedule, &path)?;
            if let Verdict::Confined(violation) = &recorded.verdict {
                suite.warnings.push(format!("a {kind} got no case, since its input {violation}"));
                return Ok(());
            }
            // The shrunk input may show the fault on another rank, or with other numbers.
            let shown = recorded.findings.iter().find(|shown| shown.identity() == finding.identity());
            finding = shown.cloned().unwrap_or(finding);
            // No single run shows a message race.
            if kind != FindingKind::MessageRace && recorded.findings.iter().all(|shown| shown.kind != kind) {
                suite.warnings.push(format!("the {kind} of {} does not happen every time", path.display()));
            }
            finding.run = recorded.run.id;
        }
        case.purpose = format!("{subject} fails while this {kind} is there: {}.", finding.message);
        if existing.is_none() {
            suite.cases.push(case.write(&self.request.out, &stem)?);
        }
        self.add_finding(finding, &path, suite)
    }

    fn add_finding(&self, mut finding: Finding, case: &Path, suite: &mut Suite) -> Result<()> {
        finding.case = Some(std::path::absolute(case)?.to_string_lossy().into());
        self.request.store.add_finding(&finding)?;
        suite.findings.push(finding);
        Ok(())
    }

    /// Writes a case that fails for as long as two invocations give different results.
    fn write_disagreement(&self, results: &DifferingResults, suite: &mut Suite) -> Result<()> {
        let [first, second] = &results.invocations;
        let mut case = self.case(second.clone(), &Schedule::default(), String::new());
        case.same_as = Some(first.clone());
        case.tolerates = Some(self.kinds_found().collect::<BTreeSet<_>>());
        let stem = format!("{}-{}", self.stem(), FindingKind::ResultDiffers);
        let is_same_case = |path: &PathBuf| {
            Case::read(path).is_ok_and(|old| (&old.invocation, &old.same_as) == (second, &case.same_as))
        };
        let existing = cases_in(&self.request.out)?.into_iter().find(is_same_case);
        let path = existing.clone().unwrap_or_else(|| Case::free_path(&self.request.out, &stem));
        let recorded = self.record(&case, &case.schedule, &path)?;
        let finding = agreement::finding(&results.disagreement, first, second, &recorded.run.id);
        case.purpose = format!("It fails while these results differ: {}.", finding.message);
        if existing.is_none() {
            suite.cases.push(case.write(&self.request.out, &stem)?);
        }
        self.add_finding(finding, &path, suite)
    }
}
