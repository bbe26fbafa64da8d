//! Unit tests for the functions of a source file.
//!
//! `usage` and `plan` work out how to call a function. `search`, or a `model`, finds cases for its uncovered
//! elements, and `select` more for its mutants. `oracle` decides what they assert, `critic` runs their real
//! text, and `suite` delivers them.

mod bugs;
mod build;
mod compile_plans;
mod critic;
mod critique;
mod driver;
mod emit;
mod emit_test;
mod file;
mod file_context;
mod function;
mod infer;
mod kill_mutants;
mod llm;
pub mod mutation_score;
mod oracle;
mod plan;
mod recipe;
mod replay;
mod run;
mod search;
mod stress;
mod summary;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use vali_exec::{Store, Suppressions};
use vali_front::Parsed;

pub(crate) use build::compiler::{BuildCache, Variant};
pub(crate) use build::harness::Main;
pub(crate) use critic::has_passed;
pub(crate) use emit::naming::suite as suite_of;
pub(crate) use emit::suite::Program as Delivered;
pub use emit::suite::Suite;
pub use llm::{Model, Prompting, Writing};
pub use recipe::{Recipe, Recipes};
pub(crate) use replay::listed_in;
pub use replay::{Checked, check};
pub use run::coverage_goals::{Aim, Share};
pub use run::jobs::Rules;
pub(crate) use run::jobs::{Job, Jobs};
pub use summary::{FunctionSummary, Summary};
use vali_analyze::PatternSet;
use vali_front::compile_db::Sources;

/// The critic's.
pub const MAX_ROUNDS: u32 = 5;

pub struct Request<'a> {
    pub sources: &'a Sources,
    pub files: Vec<PathBuf>,
    /// Empty for all that have no tests yet.
    pub functions: Vec<String>,
    /// With any, only their tests are written.
    pub recipes: Vec<Recipe>,
    pub ranks: RangeInclusive<u32>,
    pub threads: Option<u32>,
    pub aim: Aim,
    /// For each function's search.
    pub budget: Duration,
    pub seed: u64,
    pub rounds: u32,
    pub out: PathBuf,
    pub rules: Rules,
    pub model: Option<Model<'a>>,
    pub graph: &'a PatternSet,
    pub store: &'a Store,
    pub suppressions: &'a Suppressions,
    /// Is told what is being worked on.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

/// Whether `wanted` is a function's name, with or without its namespaces and class.
pub(crate) fn is_named(name: &str, wanted: &str) -> bool {
    name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
}

pub fn generate(request: &Request) -> Result<Summary> {
    let mut suite = Suite::open(&request.out)?;
    let compilations =
        request.files.iter().map(|file| request.sources.compilation(file)).collect::<Result<Vec<_>>>()?;
    if let Some(model) = &request.model {
        model.check(&request.rules)?;
    }
    let build_cache = BuildCache::new(None, &request.rules.campaign)?;
    vali_front::on_large_stack(|| {
        let files = compilations.iter().map(|own| own.parse()).collect::<Result<Vec<_>>>()?;
        let is_defined = |wanted: &&String| {
            files.iter().flat_map(Parsed::functions_in_file).any(|own| is_named(&own.name, wanted))
        };
        if let Some(name) = request
            .functions
            .iter()
            .chain(request.recipes.iter().map(|own| &own.function))
            .find(|name| !is_defined(name))
        {
            bail!(
                "no function `{name}` is defined in {}",
                Vec::from_iter(request.files.iter().map(|own| own.to_string_lossy())).join(", ")
            );
        }
        let mut summary = Summary::default();
        for parsed in &files {
            file::generate(request, &build_cache, parsed, &mut suite, &mut summary)?;
        }
        Ok(summary)
    })
}
