//! What the user asks of `vali gen` for source files.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use vali_analyze::PatternSet;
use vali_exec::{Store, Suppressions};
use vali_front::compile_db::Sources;

use super::emit::recipe::Recipe;
use super::llm_options::Model;
use super::run::coverage_goals::Aim;
use super::run::jobs::Rules;
use super::run::options::RunOptions;
use crate::engine::budget::Budget;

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
    /// The limits for each function. Its search for coverage gets the runs and half of the time, and the
    /// search for inputs that kill mutants gets the other half.
    pub budget: Budget,
    pub seed: u64,
    pub rounds: u32,
    pub out: PathBuf,
    pub rules: Rules,
    pub model: Option<Model<'a>>,
    pub patterns: &'a PatternSet,
    pub store: &'a Store,
    pub suppressions: &'a Suppressions,
    /// Is told what is being worked on.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Request<'_> {
    pub(super) fn searches(&self) -> bool {
        self.model.as_ref().is_none_or(|model| !model.is_alone)
    }

    /// The part of the request that running and measuring test programs depends on.
    pub(super) fn run_options(&self) -> RunOptions<'_> {
        RunOptions {
            rules: &self.rules,
            aim: &self.aim,
            suppressions: self.suppressions,
            ranks: &self.ranks,
            threads: self.threads,
        }
    }
}

/// Whether `wanted` is a function's name, with or without its namespaces and class.
pub(crate) fn is_named(name: &str, wanted: &str) -> bool {
    name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
}
