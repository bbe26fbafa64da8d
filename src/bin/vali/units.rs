//! `vali gen` on source files.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use vali_agents::unit::{
    self, Aim, FunctionSummary, Model, Prompting, Recipes, Request, Rules, Summary, WriterMode,
};
use vali_analyze::PatternSet;
use vali_exec::{Campaign, Store, Suppressions};
use vali_front::compile_db::Sources;
use vali_model::Program;
use vali_report::{printable, text};

use crate::generate::Generate;
use crate::options::LauncherOption;
use crate::output;

const HEADING: &str = "Unit tests";
/// The version of the JSON that `gen` and `mutate` print.
const FORMAT: u32 = 1;
const BUDGET: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(10);
const MEBIBYTES: u32 = 2048;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum WriterChoice {
    Auto,
    Body,
    Schema,
}

#[derive(Clone, Copy, ValueEnum)]
enum PromptChoice {
    Recipe,
    Analysis,
    FullCode,
    Signature,
    FewShot,
    Alone,
}

#[derive(Args)]
pub struct UnitOptions {
    /// The folder of compile_commands.json [default: . or build]
    #[arg(short = 'p', value_name = "BUILD_DIR", help_heading = HEADING)]
    build: Option<PathBuf>,
    /// Only this function; it may be repeated [default: those that have no tests yet]
    #[arg(long = "function", value_name = "NAME", help_heading = HEADING)]
    functions: Vec<String>,
    /// Write the tests that this file of recipes describes, and no others
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    recipe: Option<PathBuf>,
    /// More bug patterns: a file, or a folder of them
    #[arg(long, value_name = "PATH", help_heading = HEADING)]
    patterns: Vec<PathBuf>,
    /// The critic's rounds for each test, from 1 to 5 [default: 5]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(unit::MAX_ROUNDS)), help_heading = HEADING)]
    rounds: Option<u32>,
    /// Whether the model writes statements or only chooses inputs [default: auto, which falls back to inputs]
    #[arg(long, requires = "endpoint", help_heading = HEADING)]
    writer: Option<WriterChoice>,
    /// What the model is told [default: recipe]
    #[arg(long, requires = "endpoint", help_heading = HEADING)]
    prompt: Option<PromptChoice>,
    /// Deliver only the model's tests
    #[arg(long, requires = "endpoint", help_heading = HEADING)]
    no_search: bool,
    /// Run the model's code without bubblewrap
    #[arg(long, requires = "endpoint", help_heading = HEADING)]
    trust_model: bool,
    /// [default: text]
    #[arg(long, help_heading = HEADING)]
    format: Option<Format>,
}

impl UnitOptions {
    /// The others may be defaults from `vali.toml`, which a search of a whole program ignores.
    pub fn need_sources(&self) -> bool {
        !self.functions.is_empty() || self.recipe.is_some() || self.format.is_some()
    }
}

pub fn rules(
    campaign: &Campaign,
    launcher: &LauncherOption,
    timeout: Option<Duration>,
    mebibytes: Option<u32>,
    trusts_model: bool,
) -> Result<Rules> {
    let memory = u64::from(mebibytes.unwrap_or(MEBIBYTES)) << 20;
    Ok(Rules {
        campaign: campaign.clone(),
        launcher: launcher.named()?,
        timeout: timeout.unwrap_or(TIMEOUT),
        memory,
        trusts_model,
    })
}

/// Does `work` under a spinner. The inner error is the exit status after an interruption.
pub fn watched<T>(work: impl FnOnce(&(dyn Fn(&str) + Sync)) -> Result<T>) -> Result<Result<T, u8>> {
    vali::prepare_libclang();
    vali_exec::interrupted();
    let bar = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{elapsed} {wide_msg}")?);
    let done = work(&|message| bar.set_message(printable(message)));
    bar.finish_and_clear();
    match (done, vali_exec::interrupted()) {
        (Err(_), Some(signal)) => {
            vali::say("vali: interrupted");
            Ok(Err(vali_eval::Ending::Interrupted(signal).status()))
        }
        (done, _) => done.map(Ok),
    }
}

/// `value` is an object, which gains its format's version.
pub fn json(
    value: impl serde::Serialize,
    more: impl IntoIterator<Item = (&'static str, serde_json::Value)>,
) -> Result<String> {
    let mut value = serde_json::to_value(value)?;
    more.into_iter().chain([("format", FORMAT.into())]).for_each(|(name, own)| value[name] = own);
    Ok(serde_json::to_string_pretty(&value)? + "\n")
}

pub fn generate(command: &Generate, files: Vec<PathBuf>) -> Result<u8> {
    let (own, store) = (&command.units, Store::locate()?);
    let campaign =
        command.campaign.begin(&store, ("gen", &files, &own.functions, &command.out, command.seed))?;
    let mut usage = None;
    let summary = watched(|progress| {
        let client = command.model.client(&store)?;
        let model = client.as_ref().map(|client| Model {
            client,
            mode: own.writer.map_or(WriterMode::Auto, |own| {
                [WriterMode::Auto, WriterMode::Body, WriterMode::Schema][own as usize]
            }),
            prompting: match own.prompt.unwrap_or(PromptChoice::Recipe) {
                PromptChoice::Recipe => Prompting::Recipe,
                PromptChoice::Analysis => Prompting::Analysis,
                PromptChoice::FullCode => Prompting::FullCode,
                PromptChoice::Signature => Prompting::Signature,
                PromptChoice::FewShot => Prompting::FewShot,
                PromptChoice::Alone => Prompting::Alone,
            },
            candidates: command.model.candidates,
            is_alone: own.no_search,
        });
        let summary = unit::generate(&Request {
            sources: &Sources::new(
                own.build.as_deref(),
                &Vec::from_iter(command.command.iter().map(OsString::from)),
            )?,
            files,
            functions: own.functions.clone(),
            recipes: own.recipe.as_deref().map(Recipes::read).transpose()?.unwrap_or_default(),
            ranks: command.ranks.clone().unwrap_or(1..=4),
            threads: command.job.threads,
            aim: Aim::new(&command.view.view(None)?, &command.view.criteria),
            budget: command.budget.unwrap_or(BUDGET),
            seed: command.seed,
            rounds: own.rounds.unwrap_or(unit::MAX_ROUNDS),
            out: command.out.clone(),
            rules: rules(
                &campaign,
                &command.job.launcher,
                command.job.timeout,
                command.memory,
                own.trust_model,
            )?,
            model,
            patterns: &PatternSet::load(&own.patterns)?,
            store: &store,
            suppressions: &Suppressions::locate()?,
            progress,
        });
        usage = client.map(|client| client.usage());
        summary
    })?;
    let summary = match summary {
        Ok(summary) => summary,
        Err(status) => return Ok(status),
    };
    output::warn(&summary.warnings);
    let findings = output::names(&Program::default()).findings(summary.findings.clone(), |_| None);
    let text = match own.format.unwrap_or_default() {
        Format::Json => json(
            &summary,
            [("findings", serde_json::to_value(&findings)?), ("model", serde_json::to_value(usage)?)],
        )?,
        Format::Text => {
            table(&summary.functions) + &account(&summary, usage) + &output::diagnostics(&findings)
        }
    };
    output::emit(&text, None)?;
    Ok((!findings.is_empty()).into())
}

fn table(functions: &[FunctionSummary]) -> String {
    let (tested, skipped) = functions.iter().partition::<Vec<_>, _>(|own| own.skipped.is_none());
    let width = tested.iter().map(|own| own.name.chars().count()).chain([8]).max().unwrap_or(0);
    let row = |[name, tests, lines, branches, mutants]: [&str; 5]| {
        format!("  {name:width$}  {tests:>5}  {lines:>9}  {branches:>9}  {mutants:>9}\n")
    };
    let mut text = String::from_iter(
        (!tested.is_empty()).then(|| row(["function", "tests", "lines", "branches", "mutants"])),
    );
    for own in tested {
        let absent = if own.coverage.is_empty() { "?" } else { "-" };
        let [lines, branches] = ["lines", "branches"].map(|name| {
            own.coverage.get(name).map_or(absent.into(), |own| format!("{}/{}", own.covered, own.required))
        });
        let mutants = if own.mutants_shown == 0 {
            "-".into()
        } else {
            format!("{}/{}", own.mutants_killed, own.mutants_shown)
        };
        text += &row([&printable(&own.name), &own.tests.len().to_string(), &lines, &branches, &mutants]);
    }
    text.extend(skipped.first().map(|_| "No tests for:\n"));
    text.extend(skipped.iter().map(|own| {
        printable(&format!("  {}: {}", own.name, own.skipped.as_deref().unwrap_or_default())) + "\n"
    }));
    text
}

fn account(summary: &Summary, usage: Option<vali_llm::Usage>) -> String {
    let paths = |all: &[PathBuf]| {
        printable(&Vec::from_iter(all.iter().map(|path| path.to_string_lossy())).join(", "))
    };
    let mut text = match summary.functions.iter().map(|own| own.tests.len()).sum() {
        0 => "Wrote no tests.\n".into(),
        count => format!("Wrote {} to {}.\n", text::count(count, "test"), paths(&summary.files)),
    };
    if summary.already_tested > 0 {
        text += &format!(
            "Left {} with tests already; name one with --function for more.\n",
            text::count(summary.already_tested, "function")
        );
    }
    if !summary.reviews.is_empty() {
        text += &format!(
            "{} to review, in {}.\n",
            text::count(summary.reviews.len(), "candidate"),
            paths(&summary.review_files)
        );
    }
    text.extend(usage.map(|usage| format!("The model took {}.\n", crate::model_options::cost(usage))));
    text
}
