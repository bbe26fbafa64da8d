//! `vali test`.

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
use vali_exec::{Executable, Store};
use vali_report::junit::{self, Tested};
use vali_report::printable;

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
        let paths = match self.cases.is_file() {
            true => Vec::from_iter(suite.is_empty().then(|| self.cases.clone())),
            false => cases_in(&self.cases)?,
        };
        let has_units = !suite.is_empty() && self.program.is_none();
        ensure!(
            !paths.is_empty() || has_units,
            "there are no cases in {}; write some with `vali gen`",
            self.cases.display()
        );
        let cases = paths.iter().map(|path| Case::read(path)).collect::<Result<Vec<_>>>()?;
        let (store, mut checkers, mut tested) = (Store::locate()?, HashMap::new(), Vec::new());
        let campaign = self.campaign.begin(&store, ("test", &self.cases, &self.program))?;
        let program = |case: &Case| self.program.clone().unwrap_or_else(|| case.program.clone().into());
        for case in &cases {
            if let Entry::Vacant(new) = checkers.entry(program(case)) {
                let checker =
                    Checker::new(Executable::open_in(new.key(), &case.folder)?, self.launcher.named()?)?;
                new.insert(checker).campaign = campaign.clone();
            }
        }
        let check = |(path, case): &(&PathBuf, &Case)| {
            let start = Instant::now();
            Ok((checkers[&program(case)].check(case, path, &store)?, start.elapsed()))
        };
        let checked =
            campaign.each(&Vec::from_iter(paths.iter().zip(&cases)), check, |(path, _), (outcome, time)| {
                let (line, failure) = match outcome {
                    Outcome::Passed => (format!("ok      {}", path.display()), None),
                    Outcome::Failed(reason) => {
                        (format!("FAILED  {}: {reason}", path.display()), Some(reason))
                    }
                };
                let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
                tested.push(Tested { name, time, failure });
                output::emit(&(printable(&line) + "\n"), None)
            });
        if let Some(signal) = vali_exec::interrupted() {
            return Ok(Ending::Interrupted(signal).status());
        }
        checked?;
        let mut report = |Checked { name, time, failure }: Checked| {
            let text =
                failure.as_ref().map_or(format!("ok      {name}"), |own| format!("FAILED  {name}: {own}"));
            tested.push(Tested { name, time, failure });
            output::emit(&(Vec::from_iter(text.lines().map(printable)).join("\n        ") + "\n"), None)
        };
        let rules = units::rules(&campaign, &self.launcher, None, None, self.trust_model)?;
        if has_units
            && let Err(status) = units::watched(|_| unit::check(&suite, &rules, &store, &mut report))?
        {
            return Ok(status);
        }
        if let Some(path) = &self.junit {
            output::emit(&junit::document(&self.cases.to_string_lossy(), &tested)?, Some(path))?;
        }
        let failed = tested.iter().filter(|test| test.failure.is_some()).count();
        output::emit(&format!("{} passed, {failed} failed\n", tested.len() - failed), None)?;
        Ok((failed > 0).into())
    }
}
