//! Runs a kept case again.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use vali_elem::View;
use vali_eval::{Finding, Layouts};
use vali_exec::{Campaign, Executable, Launcher, Sandbox, Store, Suppressions};
use vali_model::{Program, Rank, Unit, UnitHash};

use super::Case;
use crate::engine::execution::{Execution, Runner, Verdict};
use crate::engine::expected_output;
use crate::engine::races::{self, Behaviour};
use vali_model::excerpt;

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed(String),
}

/// Checks cases against one build.
pub struct Checker {
    pub campaign: Campaign,
    executable: Executable,
    units: Vec<(UnitHash, Unit)>,
    program: Program,
    launcher: Option<Launcher>,
    suppressions: Suppressions,
}

impl Checker {
    pub fn new(executable: Executable, launcher: Option<Launcher>) -> Result<Checker> {
        let units = executable.units()?;
        let program = Program::of(&units);
        Ok(Checker {
            campaign: Campaign::default(),
            executable,
            units,
            program,
            launcher,
            suppressions: Suppressions::locate()?,
        })
    }

    /// Records its runs in `store`. `path` is the case's file.
    pub fn check(&self, case: &Case, path: &Path, store: &Store) -> Result<Outcome> {
        let launcher = self
            .launcher
            .clone()
            .map_or_else(|| Launcher::find(&self.executable, case.invocation.ranks), Ok)?;
        let (Case { folder, invocation, .. }, cases) = (case, path.parent().unwrap_or(path));
        let mut sandbox =
            Sandbox::within(&self.campaign, &self.executable, launcher, folder, invocation, cases)?;
        sandbox.label = path.to_string_lossy().into();
        let runner = Runner {
            sandbox,
            layouts: &Layouts::new(&self.program, self.units.iter().map(|(hash, unit)| (*hash, unit))),
            view: &View::default(),
            suppressions: &self.suppressions,
            limits: Runner::patient(Duration::from_secs(case.timeout)),
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let run = |schedule| runner.run_with(&case.invocation, schedule, runner.limits, Some((store, &name)));
        let first = run(&case.schedule)?;
        if let Some(reason) = failure(case, &first) {
            return Ok(Outcome::Failed(reason));
        }
        let Some(other_schedule) = &case.other_schedule else { return Ok(Outcome::Passed) };
        let second = run(other_schedule)?;
        if let Some(reason) = failure(case, &second) {
            return Ok(Outcome::Failed(reason));
        }
        // Where both runs made the same choices, the wildcard is gone, and with it the race.
        let runs = [(&first.choices, Behaviour::of(&first)), (&second.choices, Behaviour::of(&second))];
        let Some(race) = races::establish(&runner, &case.invocation, runs)? else {
            return Ok(Outcome::Passed);
        };
        let mut finding = race.finding(&self.program, &second.run);
        finding.case = Some(std::path::absolute(path)?.to_string_lossy().into());
        store.add_finding(&finding)?;
        Ok(Outcome::Failed(format!("{}: {}", finding.kind, finding.message)))
    }
}

fn failure(case: &Case, execution: &Execution) -> Option<String> {
    match (&execution.verdict, case.exit) {
        (Verdict::Faulty(finding), _) => return Some(format!("{}: {}", finding.kind, finding.message)),
        (Verdict::Discarded(reason), _) => return Some(reason.clone()),
        (Verdict::Confined(violation), _) => return Some(format!("it {}", violation.with_remedy())),
        (Verdict::Impossible, Some(_)) => {
            return Some(
                "its schedule can't be followed: a receive waits for a sender that never sends".into(),
            );
        }
        (Verdict::Ended(status), Some(wanted)) if *status != wanted => {
            return Some(format!("it exits with status {status}, not {wanted}{}", execution.complaint()));
        }
        _ => {}
    }
    let is_new =
        |finding: &&Finding| case.tolerates.as_ref().is_some_and(|kinds| !kinds.contains(&finding.kind));
    if let Some(finding) = execution.findings.iter().find(is_new) {
        return Some(format!("{}: {}", finding.kind, finding.message));
    }
    let patterns = case.stdout.as_ref()?;
    (0..).zip(&execution.outputs).find_map(|(rank, output)| {
        let pattern = patterns.get(&Rank(rank)).map_or("", String::as_str);
        let quoted = |line: Option<&str>| {
            line.map_or("the end of its output".into(), |line| format!("{:?}", excerpt(line)))
        };
        let [wanted, found] = (!expected_output::matches(pattern, output))
            .then(|| expected_output::first_difference(pattern, output))?
            .map(quoted);
        Some(format!("rank {rank}: expected {wanted}, but found {found}"))
    })
}
