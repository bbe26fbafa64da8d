//! A language model as the writer: of whole test bodies, or of the inputs to a planned call.

mod body;
mod prompt;
mod schema;
mod statements;

use anyhow::Result;

use super::emit_test::TestEmitter;
use super::file_context::{FileUnderTest, Function};
use super::function::Outcome;
use super::run::case_runner::CaseRunner;
use super::run::coverage_goals::{CORE, Target};
use super::run::jobs::Rules;
use super::search::Found;
use super::{Request, search};
use vali_analyze::PatternMatch;
use vali_llm::{Client, Question, Reply};
use vali_mutate::Mutant;

/// How many tests a model is asked for, for one function.
const MAX_TESTS: usize = 4;
/// How many uncovered elements one test is aimed at.
const MAX_AIMED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    /// Bodies, and inputs where no body converges.
    Auto,
    Body,
    Schema,
}

/// What the writer is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompting {
    /// The code, the analysis, and a recipe that a model has completed.
    Recipe,
    /// The code and the analysis.
    Analysis,
    FullCode,
    Signature,
    /// The code, and two examples.
    FewShot,
    /// The code, with no word of the harness or of declarations.
    Alone,
}

pub struct Model<'a> {
    pub client: &'a Client,
    pub writing: Writing,
    pub prompting: Prompting,
    pub candidates: u32,
    /// No search follows it.
    pub is_alone: bool,
}

impl Model<'_> {
    pub(super) fn check(&self, rules: &Rules) -> Result<()> {
        if self.writing == Writing::Body && !rules.trusts_model { vali_exec::check_jail() } else { Ok(()) }
    }

    /// The inner error says why there is no whole reply.
    fn ask(&self, question: &Question) -> Result<Result<String, Silence>> {
        Ok(match self.client.ask_while(question, &|| vali_exec::interrupted().is_none())? {
            Reply::Whole(text) => Ok(text),
            Reply::CutOff(start) => Err(Silence::CutOff(start)),
            Reply::TooLong => Err(Silence::Final("a prompt was too long for the model")),
            Reply::OutOfBudget => Err(Silence::Final("the token budget ran out")),
        })
    }
}

enum Silence {
    CutOff(String),
    /// Asking again would not help.
    Final(&'static str),
}

impl Request<'_> {
    pub(super) fn searches(&self) -> bool {
        self.model.as_ref().is_none_or(|model| !model.is_alone)
    }
}

/// The ranks and threads that a test has unless its recipe says otherwise; 0 for none.
#[derive(Clone, Copy)]
struct Scale {
    ranks: u32,
    threads: u32,
}

/// What to aim the next test at: branches, which bring their lines, then parallel elements.
fn aim<'a>(emitter: &TestEmitter<'a>) -> Vec<&'a Target> {
    let mut open = Vec::from_iter(emitter.targets.iter().filter(|own| !emitter.covered.contains(&own.id)));
    let is_first = emitter.covered.is_empty();
    open.sort_by_key(|own| (own.criterion == "lines", CORE.contains(&own.criterion) == is_first));
    let mut lines = std::collections::HashSet::new();
    open.retain(|own| lines.insert(own.line));
    open.truncate(MAX_AIMED);
    open
}

/// Returns whether any test was kept.
fn bodies(
    model: &Model,
    tested_file: &FileUnderTest,
    emitter: &mut TestEmitter,
    scale: Scale,
    shown: &[Mutant],
    outcome: &mut Outcome,
) -> Result<bool> {
    if model.writing == Writing::Schema {
        return Ok(false);
    }
    if let Some(fault) = vali_exec::check_jail().err().filter(|_| !tested_file.request.rules.trusts_model) {
        outcome.warnings.push(format!("{fault}; the model only chose inputs"));
        return Ok(false);
    }
    outcome.attempts = Default::default();
    for number in 1..=MAX_TESTS {
        let has_open_code = emitter
            .targets
            .iter()
            .any(|own| CORE.contains(&own.criterion) && !emitter.covered.contains(&own.id));
        if number > 1 && !has_open_code || !body::write(model, tested_file, emitter, scale, shown, outcome)? {
            return Ok(number > 1);
        }
    }
    Ok(true)
}

/// Adds the model's tests to `outcome`, and the cases that it has chosen to `found`.
pub fn write(
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    shown: &[Mutant],
    found: &mut Found,
    outcome: &mut Outcome,
) -> Result<()> {
    let tested_file = runner.tested_file;
    let Some(model) = &tested_file.request.model else { return Ok(()) };
    (tested_file.request.progress)(&format!("{}: asking the model", emitter.name()));
    let first = search::first_case(runner, 0);
    let has_bodies = bodies(
        model,
        tested_file,
        emitter,
        Scale { ranks: first.ranks, threads: first.threads },
        shown,
        outcome,
    )?;
    if !has_bodies && model.writing != Writing::Body {
        schema::write(model, runner, emitter, found, outcome)?;
    }
    Ok(())
}

/// For a function whose arguments vali can't make.
pub fn write_unplanned(
    tested_file: &mut FileUnderTest,
    function: Function,
    areas: &[PatternMatch],
    shown: &[Mutant],
    outcome: &mut Outcome,
) -> Result<()> {
    let request = tested_file.request;
    let is_callable = outcome
        .reason
        .as_ref()
        .is_some_and(|own| own.starts_with("its parameter") || own.starts_with("no call"));
    let Some(model) = request.model.as_ref().filter(|_| is_callable && request.recipes.is_empty()) else {
        return Ok(());
    };
    let targets = tested_file.targets(&[function])?.pop().unwrap_or_default();
    let ranks = 2.clamp(*request.ranks.start(), *request.ranks.end())
        * u32::from(tested_file.link_inputs.thread_level.is_some());
    let scale = Scale {
        ranks,
        threads: request.threads.unwrap_or(2) * u32::from(tested_file.link_inputs.has_openmp()),
    };
    bodies(
        model,
        tested_file,
        &mut TestEmitter::new(tested_file, function, areas, &targets),
        scale,
        shown,
        outcome,
    )?;
    (outcome.targets, outcome.mutants) = (targets, shown.len());
    Ok(())
}
