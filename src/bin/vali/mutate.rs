//! `vali mutate`: runs the unit tests on mutants of their functions, and prints the survivors and the score.
//! Survivors don't change the exit status.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use vali_agents::unit::{MutationRequest, MutationResults, Suite, score_mutants};
use vali_eval::text::printable;
use vali_exec::Store;
use vali_model::Program;
use vali_mutate::verdict::{Fate, MutationScore};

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
        let results = units::with_spinner(|progress| {
            score_mutants(&MutationRequest {
                suite: &suite,
                functions: &self.functions,
                only_held_out: self.held_out,
                rules: &rules,
                progress,
            })
        })?;
        let mut results = match results {
            Ok(results) => results,
            Err(status) => return Ok(status),
        };
        let program = Program::default();
        let names = vali::names(&program);
        for judged in &mut results.mutants {
            judged.mutant.file = names.path(&judged.mutant.file);
        }
        let warning = |test| format!("{test} fails on the original code, so it was left out");
        output::warn(&results.failing.iter().map(warning).collect::<Vec<_>>());
        let text = match self.format {
            Format::Json => units::json(&results, [])?,
            Format::Text => text(&results),
        };
        output::emit(&text, None)?;
        Ok(0)
    }
}

/// A line for each mutant that survived, and then the score.
fn text(results: &MutationResults) -> String {
    let mut text = String::new();
    for judged in results.mutants.iter().filter(|judged| judged.fate == Fate::Survived) {
        let mutant = &judged.mutant;
        text += &printable(&format!(
            "{}:{}: survived: {} [{}]",
            mutant.file, mutant.line, mutant.description, mutant.operator
        ));
        text += "\n";
    }
    let score: MutationScore = results.mutants.iter().map(|judged| judged.fate).collect();
    let MutationScore { killed, equivalent, stillborn, .. } = score;
    let percent =
        score.killed_per_mille().map(|per_mille| format!(" ({}.{}%)", per_mille / 10, per_mille % 10));
    format!(
        "{text}Killed {killed} of {} mutants{}. Not counted: {equivalent} equivalent, {stillborn} that don't compile.\n",
        score.counted(),
        percent.unwrap_or_default()
    )
}
