//! `vali test` for cases: runs a case again, and compares the run with what the case expects.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use vali_elem::View;
use vali_eval::{Finding, Layouts, Schedule};
use vali_exec::{Campaign, Executable, Launcher, Store, Suppressions, TrialRunner};
use vali_model::{Program, Rank, Unit, UnitHash, excerpt};

use super::agreement;
use super::behaviour::Reruns;
use super::case_file::Case;
use super::expected::files::FileMismatch;
use super::expected::pattern::{self, Mismatch};
use super::runner::{Execution, Runner, Verdict, generous_limits};
use crate::engine::execution::RunReader;
use crate::engine::races;

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// The case failed for this reason.
    Failed(String),
}

/// Checks cases against one build of their program.
pub struct Checker {
    campaign: Campaign,
    executable: Executable,
    units: Vec<(UnitHash, Unit)>,
    program: Program,
    /// The launcher that the user named, if any.
    launcher: Option<Launcher>,
    suppressions: Suppressions,
}

impl Checker {
    pub fn new(campaign: Campaign, executable: Executable, launcher: Option<Launcher>) -> Result<Checker> {
        let units = executable.units()?;
        let program = Program::of(&units);
        Ok(Checker { campaign, executable, units, program, launcher, suppressions: Suppressions::locate()? })
    }

    /// Runs the case that was read from `path`, and records its runs in `store`.
    pub fn check(&self, case: &Case, path: &Path, store: &Store) -> Result<Outcome> {
        let Case { folder, invocation, .. } = case;
        let most_ranks = case.same_as.iter().map(|other| other.ranks).fold(invocation.ranks, u32::max);
        let launcher = Launcher::named_or_found(self.launcher.clone(), &self.executable, most_ranks)?;
        let cases_folder = path.parent().unwrap_or(path);
        let mut trials =
            TrialRunner::new(&self.campaign, &self.executable, launcher, folder, invocation, cases_folder)?;
        trials.label = path.to_string_lossy().into();
        let layouts = &Layouts::new(&self.program, self.units.iter().map(|(hash, unit)| (*hash, unit)));
        let reader = RunReader { layouts, view: &View::default(), suppressions: &self.suppressions };
        let runner = Runner { trials, reader, limits: generous_limits(Duration::from_secs(case.timeout)) };
        let name = path.file_stem().unwrap_or_default().to_string_lossy();

        let mut executions = Vec::new();
        for schedule in std::iter::once(&case.schedule).chain(&case.other_schedule) {
            let execution = runner.perform(&runner.job(invocation, schedule), Some((store, &name)))?;
            if let Some(reason) = failure(case, &execution) {
                return Ok(Outcome::Failed(reason));
            }
            executions.push(execution);
        }
        if let Some(other) = &case.same_as {
            let execution = runner.perform(&runner.job(other, &Schedule::default()), Some((store, &name)))?;
            if let Some(reason) = wrong_ending(Some(0), &execution) {
                return Ok(Outcome::Failed(format!("under `same_as`, {reason}")));
            }
            if let Some(disagreement) = agreement::compare(&runner, invocation, other)? {
                return failed_with(
                    agreement::finding(&disagreement, invocation, other, &execution.run.id),
                    path,
                    store,
                );
            }
        }
        let [first, second] = &executions[..] else { return Ok(Outcome::Passed) };
        // If every wildcard took the same sender in both runs, the racing wildcard is gone from the program.
        let mut reruns = Reruns { runner: &runner, invocation };
        let Some(race) = races::establish(&mut reruns, [&first.into(), &second.into()])? else {
            return Ok(Outcome::Passed);
        };
        failed_with(race.finding(&self.program, &second.run), path, store)
    }
}

/// Stores a finding that the case at `path` has shown in several runs together.
fn failed_with(mut finding: Finding, path: &Path, store: &Store) -> Result<Outcome> {
    finding.case = Some(std::path::absolute(path)?.to_string_lossy().into());
    store.add_finding(&finding)?;
    Ok(Outcome::Failed(describe(&finding)))
}

fn describe(finding: &Finding) -> String {
    format!("{}: {}", finding.kind, finding.message)
}

/// Why the run is not what the case expects, if it is not.
pub(super) fn failure(case: &Case, execution: &Execution) -> Option<String> {
    let is_untolerated =
        |finding: &&Finding| case.tolerates.as_ref().is_some_and(|kinds| !kinds.contains(&finding.kind));
    wrong_ending(case.exit, execution)
        .or_else(|| execution.findings.iter().find(is_untolerated).map(describe))
        .or_else(|| wrong_output(case, execution))
        .or_else(|| wrong_file(case, execution))
}

fn wrong_ending(exit: Option<u8>, execution: &Execution) -> Option<String> {
    Some(match (&execution.verdict, exit) {
        (Verdict::Faulty(finding), _) => describe(finding),
        (Verdict::Discarded(reason), _) => reason.clone(),
        (Verdict::Confined(violation), _) => format!("it {}", violation.with_remedy()),
        (Verdict::Impossible, Some(_)) => {
            "its schedule can't be followed: a receive waits for a sender that never sends".into()
        }
        (Verdict::Ended(status), Some(expected)) if *status != expected => {
            format!("it exits with status {status}, not {expected}{}", execution.first_error())
        }
        _ => return None,
    })
}

fn wrong_output(case: &Case, execution: &Execution) -> Option<String> {
    let patterns = case.stdout.as_ref()?;
    for (rank, output) in (0..).zip(&execution.outputs) {
        let pattern = patterns.get(&Rank(rank)).map_or("", String::as_str);
        if let Some(mismatch) = pattern::mismatch(pattern, output, case.tolerance) {
            return Some(describe_mismatch(&format!("rank {rank}"), &mismatch, "the end of its output"));
        }
    }
    None
}

fn wrong_file(case: &Case, execution: &Execution) -> Option<String> {
    if case.files.is_empty() {
        return None;
    }
    let written = execution.results().files;
    let (path, mismatch) = case.files.iter().find_map(|file| file.mismatch(&written, case.tolerance))?;
    Some(match mismatch {
        FileMismatch::Missing => format!("it does not write {path}"),
        FileMismatch::Line(mismatch) => describe_mismatch(path, &mismatch, "the end of the file"),
        FileMismatch::NotText => format!("{path}: expected a text, but it is binary or too long to read"),
        FileMismatch::Length { expected, found } => {
            format!("{path}: expected {expected} bytes, but found {found}")
        }
        FileMismatch::Bytes => format!("{path}: its bytes don't have the expected digest"),
    })
}

/// `place` names the output or the file, and `end` is what to call its end.
fn describe_mismatch(place: &str, mismatch: &Mismatch, end: &str) -> String {
    let [expected, found] = [mismatch.expected, mismatch.found.map(|(_, line)| line)]
        .map(|line| line.map_or(end.into(), |line| format!("{:?}", excerpt(line.trim()))));
    let line_number = mismatch.found.map(|(number, _)| format!(" at line {number}")).unwrap_or_default();
    format!("{place}: expected {expected}, but found {found}{line_number}")
}
