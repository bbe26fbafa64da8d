//! Writes the cases: one for each fault, and the chosen passing runs once they have passed again.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use vali_eval::{Finding, FindingKind, Run, Schedule};
use vali_exec::{Invocation, JobSpec};

use super::changes;
use super::corpus::{Corpus, Fault};
use super::request::Request;
use super::selection::{self, Attempted, Choice};
use crate::engine::minimize::simplify;
use crate::program::case_file::{Case, cases_in};
use crate::program::runner::{Execution, Runner, Verdict, generous_limits};
use crate::program::{ctest, delivery};

/// How many runs may go to simplifying the input of one fault.
const MAX_SIMPLIFYING_RUNS: usize = 8;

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
    pub corpus: &'a Corpus,
    /// The time limit that the cases get, in seconds.
    pub timeout: u64,
}

impl SuiteWriter<'_> {
    /// `on_progress` is called after each case.
    pub fn write(&self, mut on_progress: impl FnMut()) -> Result<Suite> {
        let out = &self.request.out;
        fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
        let mut suite = Suite::default();
        for fault in &self.corpus.faults {
            self.write_fault(fault, &mut suite)?;
            on_progress();
        }
        let mut attempted = Attempted::default();
        let mut chosen = selection::choose(self.corpus, &attempted);
        while let Some(choice) = chosen.first() {
            let candidate = &self.corpus.candidates[choice.candidate];
            self.prefetch(&chosen);
            if self.write_passing(choice, &mut suite)? {
                attempted.written.insert(chosen.remove(0).candidate);
            } else {
                // Other candidates may cover what this one did.
                attempted.unstable_inputs.insert(candidate.input);
                chosen = selection::choose(self.corpus, &attempted);
            }
            on_progress();
        }
        ctest::write(out)?;
        if let dropped @ 1.. = attempted.unstable_inputs.len() {
            suite
                .warnings
                .push(format!("{dropped} of the inputs passed once but not again, and were not kept"));
        }
        Ok(suite)
    }

    /// The job for a case, under the limits that `vali test` will give it.
    fn job(&self, invocation: &Invocation, schedule: &Schedule) -> JobSpec {
        self.runner.trials.job_spec(invocation, schedule, generous_limits(Duration::from_secs(self.timeout)))
    }

    /// Lets the runs that check the chosen candidates start early.
    fn prefetch(&self, chosen: &[Choice]) {
        let candidates = chosen.iter().map(|choice| &self.corpus.candidates[choice.candidate]);
        let cases =
            candidates.map(|candidate| self.case(candidate.input, &candidate.schedule, String::new()));
        let repeats = self.corpus.repeats_before_delivery();
        self.request.campaign.prefetch(|| cases.flat_map(|case| delivery::jobs(self.runner, &case, repeats)));
    }

    /// A case that expects nothing yet.
    fn case(&self, input: usize, schedule: &Schedule, purpose: String) -> Case {
        let Request { executable, folder, .. } = self.request;
        let invocation = self.corpus.inputs[input].as_read();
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

    /// Runs a case, and puts the run into the store under the name of the case's file.
    fn record(&self, case: &Case, schedule: &Schedule, path: &Path) -> Result<Execution> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        self.runner.perform(&self.job(&case.invocation, schedule), Some((self.request.store, &name)))
    }

    /// Runs a candidate (a passing run from the corpus) again, and writes it as a case. Returns false, and
    /// writes nothing, if it doesn't pass every time.
    fn write_passing(&self, choice: &Choice, suite: &mut Suite) -> Result<bool> {
        let candidate = &self.corpus.candidates[choice.candidate];
        let mut case = self.case(candidate.input, &candidate.schedule, choice.purpose.into());
        let path = Case::free_path(&self.request.out, &self.stem());
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let repeats = self.corpus.repeats_before_delivery();
        let checks_output = !self.corpus.inputs[candidate.input].is_racy;
        let record = (self.request.store, &*name);
        let Some(recorded) =
            delivery::verify(self.runner, &mut case, &candidate.behaviour, repeats, checks_output, record)?
        else {
            return Ok(false);
        };
        // The case tolerates the findings that it shows, since each has a failing case already. A data race
        // may show in one run and not in the next, so it is tolerated if any run had one.
        let data_races = self.kinds_found().filter(|kind| *kind == FindingKind::DataRace);
        case.tolerates =
            Some(recorded.findings.iter().map(|finding| finding.kind).chain(data_races).collect());
        suite.runs.push(recorded.run);
        suite.cases.push(case.write(&self.request.out, &self.stem())?);
        Ok(true)
    }

    /// The fault's invocation, with the user's value back in each number that the fault does not depend on.
    fn simplified(&self, fault: &Fault, invocation: Invocation) -> Result<Invocation> {
        // It takes many runs to tell whether an input still has a message race.
        if fault.other_schedule.is_some() {
            return Ok(invocation);
        }
        let mut resets = changes::resets(&invocation, &self.request.start);
        resets.truncate(MAX_SIMPLIFYING_RUNS);
        let still_shows_fault = |simpler: &Invocation| {
            let findings = self.runner.run(simpler, &fault.schedule)?.findings;
            Ok(findings
                .iter()
                .any(|finding| *finding == Finding { run: finding.run.clone(), ..fault.finding.clone() }))
        };
        simplify(invocation, &resets, |invocation, reset| reset.applied_to(invocation), still_shows_fault)
    }

    /// Writes a case that fails for as long as the fault is there, unless the folder has that case already.
    fn write_fault(&self, fault: &Fault, suite: &mut Suite) -> Result<()> {
        let mut finding = fault.finding.clone();
        let kind = finding.kind;
        let purpose = format!("Fails while this {kind} is there: {}.", finding.message);
        let mut case = self.case(fault.input, &fault.schedule, purpose);
        case.invocation = self.simplified(fault, case.invocation)?;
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
            // No single run shows a message race.
            if kind != FindingKind::MessageRace && recorded.findings.iter().all(|shown| shown.kind != kind) {
                suite.warnings.push(format!("the {kind} of {} does not happen every time", path.display()));
            }
            finding.run = recorded.run.id;
        }
        if existing.is_none() {
            suite.cases.push(case.write(&self.request.out, &stem)?);
        }
        finding.case = Some(std::path::absolute(&path)?.to_string_lossy().into());
        self.request.store.add_finding(&finding)?;
        suite.findings.push(finding);
        Ok(())
    }
}
