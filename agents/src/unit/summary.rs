//! What came of a request, with the measures of each function's tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;
use vali_eval::Finding;
use vali_front::Parsed;

use super::build::file_under_test::FunctionUnderTest;
use super::build::skip_reason::SkipReason;
use super::emit::code::{Test, Writer};
use super::emit::critique::Critique;
use super::emit::recipe::Oracle;
use super::emit::review::Review;
use super::outcome::Outcome;
use super::run::coverage_goals::{CORE, Hits, Share, Target, shares};

/// The criteria whose elements are a directive or an MPI call being exercised.
const PARALLEL: [&str; 4] = ["all-omp-constructs", "all-collectives", "all-nodes-s", "all-nodes-r"];

#[derive(Default, Serialize)]
pub struct Summary {
    pub functions: Vec<FunctionSummary>,
    /// The files of tests that were written.
    pub files: Vec<PathBuf>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    pub reviews: Vec<Review>,
    pub review_files: Vec<PathBuf>,
    /// How many functions were left, because the folder has tests for them.
    pub already_tested: usize,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct TestSummary {
    pub name: String,
    pub writer: Writer,
    pub oracles: Vec<Oracle>,
    pub reveals_bug: bool,
    /// 2 if it exercised a parallel construct with several ranks or threads, 1 if it only set some up.
    pub parallel_relevance: u8,
    /// 2 if one of its assertions has failed on a mutant or a bug, 1 if it only passes.
    pub assertion_correctness: u8,
    pub history: Vec<Critique>,
}

#[derive(Serialize)]
pub struct FunctionSummary {
    pub name: String,
    pub file: PathBuf,
    pub line: u32,
    /// Why it has no tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    pub tests: Vec<TestSummary>,
    /// By criterion; empty if it is not measured.
    pub coverage: BTreeMap<&'static str, Share>,
    /// The lines and branches that are left.
    pub uncovered: Vec<String>,
    /// Its directives and MPI calls, and those that a test with both top scores exercises.
    pub constructs: Share,
    pub mutants_shown: usize,
    pub mutants_killed: usize,
    pub mutants_held_out: usize,
    pub first_candidates: usize,
    pub first_candidates_compiled: usize,
    pub compile_errors: Vec<String>,
    pub runs: usize,
}

impl TestSummary {
    fn new(test: &Test, targets: &[Target]) -> TestSummary {
        let conditions = &test.recipe.conditions;
        let has_ranks = conditions.num_processes.iter().any(|count| *count > 1);
        let is_exercised = |own: &Target| {
            test.hits.contains(&own.id)
                && (own.criterion == PARALLEL[0] || has_ranks && PARALLEL.contains(&own.criterion))
        };
        let is_set_up = !conditions.num_processes.is_empty() || !conditions.num_threads.is_empty();
        let has_failed = test.finding.is_some() && test.history.is_empty();
        TestSummary {
            name: test.recipe.test_id.clone(),
            writer: test.writer,
            oracles: test.recipe.oracles.clone(),
            reveals_bug: test.finding.is_some(),
            parallel_relevance: if targets.iter().any(is_exercised) { 2 } else { is_set_up.into() },
            assertion_correctness: if test.has_killing_assertion || has_failed { 2 } else { 1 },
            history: test.history.clone(),
        }
    }
}

impl FunctionSummary {
    pub(super) fn new(
        parsed: &Parsed,
        function: FunctionUnderTest,
        outcome: Outcome,
        tests: &[&Test],
    ) -> FunctionSummary {
        let (targets, hits) =
            (&outcome.targets, Hits::from_iter(tests.iter().flat_map(|test| test.hits.iter().cloned())));
        let summaries = Vec::from_iter(tests.iter().map(|test| TestSummary::new(test, targets)));
        let best = tests
            .iter()
            .zip(&summaries)
            .filter(|(_, own)| (own.parallel_relevance, own.assertion_correctness) == (2, 2));
        let best = Hits::from_iter(best.flat_map(|(test, _)| test.hits.iter().cloned()));
        let constructs = || targets.iter().filter(|own| PARALLEL.contains(&own.criterion));
        let count =
            |all: &mut dyn Iterator<Item = &Target>| BTreeSet::from_iter(all.map(|own| own.line)).len();
        FunctionSummary {
            name: function.definition.name.clone(),
            file: parsed.compilation.file.clone(),
            line: parsed.source.place(function.definition.offset).1,
            skipped: tests
                .is_empty()
                .then(|| outcome.skip_reason.as_ref().unwrap_or(&SkipReason::RefusedByCritic).to_string()),
            tests: summaries,
            coverage: shares(targets, &hits),
            uncovered: targets
                .iter()
                .filter(|own| CORE.contains(&own.criterion) && !hits.contains(&own.id))
                .map(|own| own.lack.clone())
                .collect(),
            constructs: Share {
                covered: count(&mut constructs().filter(|own| best.contains(&own.id))),
                required: count(&mut constructs()),
            },
            mutants_shown: outcome.mutants,
            mutants_killed: tests.iter().map(|test| test.kills.len()).sum(),
            mutants_held_out: outcome.held_out,
            first_candidates: outcome.compile_stats.candidates,
            first_candidates_compiled: outcome.compile_stats.compiled,
            compile_errors: outcome.compile_stats.errors,
            runs: outcome.runs,
        }
    }
}
