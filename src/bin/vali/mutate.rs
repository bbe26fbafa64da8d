//! `vali mutate`: runs cases on mutants of their program, and unit tests on mutants of their functions. It prints
//! the survivors and the scores. Survivors don't change the exit status.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use vali_agents::program::variants::{ProgramScore, ScoreRequest, ScoredProgram};
use vali_agents::program::{Case, cases_in};
use vali_agents::unit::{MutationRequest, MutationResults, Suite, score_mutants};
use vali_eval::text::{count, printable};
use vali_exec::{Campaign, Store};
use vali_model::Program;
use vali_mutate::verdict::{Fate, JudgedMutant, MutationScore};

use crate::campaign::CampaignOptions;
use crate::generate_options::Format;
use crate::options::LauncherOption;
use crate::{output, units};

/// Plant small faults in the code under test, and list those that the cases or the unit tests miss
#[derive(Args)]
#[command(
    after_help = "Examples:\n  vali mutate --jobs 8\n  vali mutate --max-mutants 1000 --seed 2\n  vali mutate vali-tests/halo_test.cpp --function halo_exchange"
)]
pub struct Mutate {
    /// A folder of cases and unit tests, one case, or one file of unit tests
    #[arg(value_name = "DIR", default_value = "vali-tests")]
    tests: PathBuf,
    /// Only this function; it may be repeated [default: all for cases, and those that unit tests were written for]
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,
    /// Only the half of the mutants that `vali gen` never sees
    #[arg(long)]
    held_out: bool,
    /// For cases: run a sample of at most this many of each program's mutants
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    max_mutants: u32,
    /// For cases: the seed that draws the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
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

#[derive(Default)]
struct Scores {
    programs: Vec<ProgramScore>,
    /// It is `None` if there are no unit tests.
    unit_tests: Option<MutationResults>,
    /// Why some cases have no score.
    errors: Vec<anyhow::Error>,
}

impl Mutate {
    pub fn run(self) -> Result<u8> {
        let suite = Suite::at(&self.tests)?;
        let case_files = if self.tests.is_dir() {
            cases_in(&self.tests)?
        } else if self.tests.is_file() && suite.is_empty() {
            vec![self.tests.clone()]
        } else {
            Vec::new()
        };
        ensure!(
            !suite.is_empty() || !case_files.is_empty(),
            "there are no cases and no unit tests in {}; write some with `vali gen`",
            self.tests.display()
        );
        let purpose = ("mutate", &self.tests, &self.functions, self.held_out, self.max_mutants, self.seed);
        let running = self.campaign.begin(&Store::locate()?, purpose)?;
        let mut scores =
            match units::with_spinner(|progress| self.score(&suite, case_files, &running, progress))? {
                Ok(scores) => scores,
                Err(status) => return Ok(status),
            };
        scores.shorten_paths();
        output::warn(&scores.warnings());
        let text = match self.format {
            Format::Json => {
                let programs = serde_json::to_value(&scores.programs)?;
                units::json(scores.unit_tests.unwrap_or_default(), [("programs", programs)])?
            }
            Format::Text => scores.text(),
        };
        output::emit(&text, None)?;
        Ok(0)
    }

    /// Cases that can't be scored are an error only if nothing else has a score.
    fn score(
        &self,
        suite: &Suite,
        case_files: Vec<PathBuf>,
        campaign: &Campaign,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Scores> {
        let mut scores = Scores::default();
        let mut programs = open_programs(case_files, &mut scores.errors);
        let (functions_of_programs, other_functions): (Vec<String>, Vec<String>) = self
            .functions
            .iter()
            .cloned()
            .partition(|name| programs.iter().any(|program| program.defines(name)));
        if !suite.is_empty() {
            scores.unit_tests = Some(score_mutants(&MutationRequest {
                suite,
                functions: &self.functions,
                functions_of_programs: &functions_of_programs,
                only_held_out: self.held_out,
                rules: &units::rules(campaign, &self.launcher, None, None, self.trust_model)?,
                progress,
            })?);
        } else if let Some(name) = other_functions.first().filter(|_| scores.errors.is_empty()) {
            bail!("no function `{name}` is measured in the programs that {} tests", self.tests.display());
        }

        let request = ScoreRequest {
            functions: &self.functions,
            only_held_out: self.held_out,
            max_mutants: self.max_mutants as usize,
            seed: self.seed,
            campaign,
            launcher: self.launcher.named()?,
            progress,
        };
        programs.retain(|program| {
            self.functions.is_empty() || self.functions.iter().any(|name| program.defines(name))
        });
        for program in programs {
            match program.score(&request) {
                Ok(score) => scores.programs.push(score),
                Err(error) if vali_exec::interrupted().is_some() => return Err(error),
                Err(error) => scores.errors.push(error),
            }
        }
        if scores.programs.is_empty() && scores.unit_tests.is_none() && !scores.errors.is_empty() {
            return Err(scores.errors.remove(0));
        }
        Ok(scores)
    }
}

/// The programs of the cases. What can't be read goes to `errors`.
fn open_programs(case_files: Vec<PathBuf>, errors: &mut Vec<anyhow::Error>) -> Vec<ScoredProgram> {
    let mut cases_by_program = BTreeMap::<PathBuf, Vec<(Case, PathBuf)>>::new();
    for path in case_files {
        match Case::read(&path) {
            Ok(case) => {
                cases_by_program.entry(vali_front::canonical(&case.program)).or_default().push((case, path))
            }
            Err(error) => errors.push(error),
        }
    }
    let opened = cases_by_program.into_values().map(ScoredProgram::open);
    opened.filter_map(|program| program.map_err(|error| errors.push(error)).ok()).collect()
}

impl Scores {
    /// Makes the paths relative to the working folder.
    fn shorten_paths(&mut self) {
        let program = Program::default();
        let names = vali::names(&program);
        let mut paths = Vec::new();
        if let Some(results) = &mut self.unit_tests {
            paths.extend(results.mutants.iter_mut().map(|judged| &mut judged.mutant.file));
        }
        for score in &mut self.programs {
            paths.push(&mut score.program);
            paths.extend(score.mutants.iter_mut().map(|judged| &mut judged.mutant.file));
            paths.extend(score.not_mutated.iter_mut().map(|unmutated| &mut unmutated.file));
        }
        for path in paths {
            *path = names.path(path);
        }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings =
            Vec::from_iter(self.errors.iter().map(|error| format!("some cases have no score: {error:#}")));
        for test in self.unit_tests.iter().flat_map(|results| &results.failing) {
            warnings.push(format!("{test} fails on the original code, so it was left out"));
        }
        for score in &self.programs {
            for (case, reason) in &score.failing {
                warnings.push(format!("{case} fails without a mutant, so it was left out: {reason}"));
            }
            let mut files_by_reason = BTreeMap::<&str, Vec<&str>>::new();
            for unmutated in &score.not_mutated {
                files_by_reason.entry(&unmutated.reason).or_default().push(&unmutated.file);
            }
            for (reason, files) in files_by_reason {
                let others = match files.len() - 1 {
                    0 => String::new(),
                    others => format!("; the same goes for {}", count(others, "other file")),
                };
                warnings.push(format!("{} is not mutated: {reason}{others}", files[0]));
            }
        }
        warnings
    }

    /// A part for each program, and one for the unit tests. The parts have headings if there are several.
    fn text(&self) -> String {
        let mut parts = Vec::new();
        for score in &self.programs {
            let heading = printable(&format!("Cases of {}:", score.program));
            parts.push((heading, survivors_and_score(&score.mutants) + &sample_line(score)));
        }
        parts.extend(
            self.unit_tests
                .iter()
                .map(|results| ("Unit tests:".into(), survivors_and_score(&results.mutants))),
        );
        match &parts[..] {
            [(_, text)] => text.clone(),
            _ => Vec::from_iter(parts.iter().map(|(heading, text)| format!("{heading}\n{text}"))).join("\n"),
        }
    }
}

/// Says how many mutants were tried, of how many.
fn sample_line(score: &ProgramScore) -> String {
    format!(
        "Tried {} of {} on lines that the cases cover. Not reached: {} on other lines.\n",
        score.mutants.len(),
        count(score.reached, "mutant"),
        score.not_reached
    )
}

/// A line for each mutant that survived, and then the score.
fn survivors_and_score(mutants: &[JudgedMutant]) -> String {
    let mut text = String::new();
    for judged in mutants.iter().filter(|judged| judged.fate == Fate::Survived) {
        let mutant = &judged.mutant;
        text += &printable(&format!(
            "{}:{}: survived: {} [{}]",
            mutant.file, mutant.line, mutant.description, mutant.operator
        ));
        text += "\n";
    }
    let score: MutationScore = mutants.iter().map(|judged| judged.fate).collect();
    let MutationScore { killed, equivalent, stillborn, .. } = score;
    let percent =
        score.killed_per_mille().map(|per_mille| format!(" ({}.{}%)", per_mille / 10, per_mille % 10));
    format!(
        "{text}Killed {killed} of {} mutants{}. Not counted: {equivalent} equivalent, {stillborn} that don't compile.\n",
        score.counted(),
        percent.unwrap_or_default()
    )
}
