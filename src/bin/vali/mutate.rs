//! `vali mutate`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use vali_agents::unit::Suite;
use vali_agents::unit::mutation_score::{Campaign, Fate, Score};
use vali_exec::Store;
use vali_model::Program;
use vali_report::printable;

use crate::campaign::CampaignOptions;
use crate::generate_options::Format;
use crate::options::LauncherOption;
use crate::{output, units};

/// Plant small faults in the functions under test, and list those that the unit tests miss
#[derive(Args)]
#[command(
    after_help = "Examples:\n  vali mutate --jobs 8\n  vali mutate vali-tests/halo_test.cpp --function halo_exchange"
)]
pub struct Mutate {
    /// The folder of unit tests, or one file of them
    #[arg(value_name = "DIR", default_value = "vali-tests")]
    tests: PathBuf,
    /// Only this function; it may be repeated [default: those that the tests were written for]
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,
    /// Only the half of the mutants that `vali gen` never sees
    #[arg(long)]
    held_out: bool,
    /// Run code that a model wrote without bubblewrap
    #[arg(long)]
    trust_model: bool,
    #[command(flatten)]
    launcher: LauncherOption,
    #[command(flatten)]
    campaign: CampaignOptions,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Mutate {
    pub fn run(self) -> Result<u8> {
        let suite = Suite::at(&self.tests)?;
        ensure!(
            !suite.is_empty(),
            "there are no unit tests in {}; write some with `vali gen FILE`",
            self.tests.display()
        );
        let running = self
            .campaign
            .begin(&Store::locate()?, ("mutate", &self.tests, &self.functions, self.held_out))?;
        let rules = units::rules(&running, &self.launcher, None, None, self.trust_model)?;
        let campaign = |progress: &(dyn Fn(&str) + Sync)| {
            vali_agents::unit::mutation_score::campaign(&Campaign {
                suite: &suite,
                functions: &self.functions,
                only_held_out: self.held_out,
                rules: &rules,
                progress,
            })
        };
        let mut score = match units::with_spinner(campaign)? {
            Ok(score) => score,
            Err(status) => return Ok(status),
        };
        let program = Program::default();
        let names = output::names(&program);
        score.mutants.iter_mut().for_each(|own| own.mutant.file = names.path(&own.mutant.file));
        output::warn(&Vec::from_iter(
            score.failing.iter().map(|test| format!("{test} fails on the original code, so it was left out")),
        ));
        output::emit(
            &if self.format == Format::Json { units::json(&score, [])? } else { text(&score) },
            None,
        )?;
        Ok(0)
    }
}

fn text(score: &Score) -> String {
    let survivors = score.mutants.iter().filter(|own| own.fate == Fate::Survived).map(|own| &own.mutant);
    let lines = survivors.map(|own| {
        printable(&format!("{}:{}: survived: {} [{}]", own.file, own.line, own.description, own.operator))
            + "\n"
    });
    let [killed, survived, equivalent, stillborn] =
        [Fate::Killed, Fate::Survived, Fate::Equivalent, Fate::Stillborn].map(|fate| score.count(fate));
    let share = (1000 * killed)
        .checked_div(killed + survived)
        .map(|own| format!(" ({}.{}%)", own / 10, own % 10))
        .unwrap_or_default();
    format!(
        "{}Killed {killed} of {} mutants{share}. Not counted: {equivalent} equivalent, {stillborn} that don't compile.\n",
        String::from_iter(lines),
        killed + survived
    )
}
