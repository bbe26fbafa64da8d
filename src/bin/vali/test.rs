//! `vali test`: runs generated cases and then unit tests, and exits with 1 if any fails.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use vali_agents::program::{Case, Checker, Outcome, cases_in};
use vali_agents::unit::{self, Checked, Suite};
use vali_eval::Ending;
use vali_eval::text::printable;
use vali_exec::{Campaign, Executable, Store};
use vali_report::junit::{self, TestResult};

use crate::campaign::CampaignOptions;
use crate::options::LauncherOption;
use crate::{output, units};

/// Run generated tests again, each under its schedule
#[derive(Args)]
#[command(after_help = "Examples:\n  vali test\n  vali test vali-tests -- build/gcd")]
pub struct Test {
    /// A folder of cases and unit tests, one case, or one file of unit tests
    #[arg(value_name = "DIR", default_value = "vali-tests")]
    cases: PathBuf,
    #[command(flatten)]
    launcher: LauncherOption,
    #[command(flatten)]
    campaign: CampaignOptions,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "PATH")]
    junit: Option<PathBuf>,
    /// Run unit tests that a model wrote without bubblewrap
    #[arg(long)]
    trust_model: bool,
    /// Another build to run the cases on. Unit tests are then left out
    #[arg(value_name = "PROGRAM", last = true)]
    program: Option<OsString>,
}

impl Test {
    pub fn run(self) -> Result<u8> {
        let suite = Suite::at(&self.cases)?;
        let paths = if !self.cases.is_file() {
            cases_in(&self.cases)?
        } else if suite.is_empty() {
            vec![self.cases.clone()]
        } else {
            Vec::new()
        };
        let has_units = !suite.is_empty() && self.program.is_none();
        ensure!(
            !paths.is_empty() || has_units,
            "there are no cases in {}; write some with `vali gen`",
            self.cases.display()
        );
        let read = |path: PathBuf| Ok((Case::read(&path)?, path));
        let cases = paths.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        let store = Store::locate()?;
        let campaign = self.campaign.begin(&store, ("test", &self.cases, &self.program))?;
        let mut results = Vec::new();
        let checked = self.check_cases(&cases, &campaign, &store, &mut results);
        if let Some(signal) = vali_exec::interrupted() {
            return Ok(Ending::Interrupted(signal).status());
        }
        checked?;
        if has_units {
            let rules = units::rules(&campaign, &self.launcher, None, None, self.trust_model)?;
            let mut report = |Checked { name, time, failure }: Checked| {
                // GoogleTest's account of a failure has several lines.
                let lines: Vec<String> =
                    result_line(&name, failure.as_deref()).lines().map(printable).collect();
                results.push(TestResult { name, time, failure });
                output::emit(&(lines.join("\n        ") + "\n"), None)
            };
            if let Err(status) = units::with_spinner(|_| unit::check(&suite, &rules, &store, &mut report))? {
                return Ok(status);
            }
        }
        if let Some(path) = &self.junit {
            output::emit(&junit::document(&self.cases.to_string_lossy(), &results)?, Some(path))?;
        }
        let failed = results.iter().filter(|test| test.failure.is_some()).count();
        output::emit(&format!("{} passed, {failed} failed\n", results.len() - failed), None)?;
        Ok((failed > 0).into())
    }

    /// Runs the cases, each with the path of its file. For each case, it prints a line and adds to `results`.
    fn check_cases(
        &self,
        cases: &[(Case, PathBuf)],
        campaign: &Campaign,
        store: &Store,
        results: &mut Vec<TestResult>,
    ) -> Result<()> {
        let program_of = |case: &Case| self.program.clone().unwrap_or_else(|| case.program.clone().into());
        let mut checkers = HashMap::new();
        for (case, _) in cases {
            if let Entry::Vacant(entry) = checkers.entry(program_of(case)) {
                let executable = Executable::open_in(entry.key(), &case.folder)?;
                entry.insert(Checker::new(campaign.clone(), executable, self.launcher.named()?)?);
            }
        }
        let check = |(case, path): &(Case, PathBuf)| {
            let start = Instant::now();
            Ok((checkers[&program_of(case)].check(case, path, store)?, start.elapsed()))
        };
        campaign.for_each_in_order(cases, check, |(_, path), (outcome, time)| {
            let failure = match outcome {
                Outcome::Passed => None,
                Outcome::Failed(reason) => Some(reason),
            };
            let line = result_line(&path.to_string_lossy(), failure.as_deref());
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
            results.push(TestResult { name, time, failure });
            output::emit(&(printable(&line) + "\n"), None)
        })
    }
}

fn result_line(name: &str, failure: Option<&str>) -> String {
    match failure {
        Some(reason) => format!("FAILED  {name}: {reason}"),
        None => format!("ok      {name}"),
    }
}
