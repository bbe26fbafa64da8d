//! What came of a request: the account of each function's tests that `vali gen` prints, as a table or as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;
use vali_elem::{Criterion, criteria};
use vali_eval::Finding;
use vali_front::Parsed;

use super::build::file_under_test::FunctionUnderTest;
use super::build::skip_reason::SkipReason;
use super::emit::code::{Test, Writer};
use super::emit::recipe::Oracle;
use super::emit::review::Review;
use super::outcome::Outcome;
use super::run::coverage_goals::{Hits, Share, Target, shares};
use crate::engine::critique::Critique;
use crate::engine::opinion::Opinion;

/// The criteria whose elements are each one MPI call.
const MPI_CALLS: [&Criterion; 3] = [criteria::ALL_COLLECTIVES, criteria::ALL_NODES_S, criteria::ALL_NODES_R];

#[derive(Default, Serialize)]
pub struct Summary {
    pub functions: Vec<FunctionSummary>,
    /// The files of tests that were written.
    pub files: Vec<PathBuf>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    /// For each delivered test that a model wrote, the prompt and the test as a line of chat JSONL.
    #[serde(skip)]
    pub training_examples: Vec<String>,
    pub reviews: Vec<Review>,
    pub review_files: Vec<PathBuf>,
    /// How many functions were passed over, because the folder has tests for them.
    pub already_tested: usize,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct TestSummary {
    pub name: String,
    pub writer: Writer,
    pub oracles: Vec<Oracle>,
    pub reveals_bug: bool,
    /// 2 if it exercised a parallel construct with several ranks or threads, 1 if it only sets up ranks or
    /// threads, and otherwise 0.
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
    /// Its coverage by criterion. It is empty if the function is not measured.
    pub coverage: BTreeMap<&'static str, Share>,
    /// A sentence for each line and branch that is still uncovered.
    pub uncovered: Vec<String>,
    /// The uncovered targets that a model has called infeasible.
    pub opinions: Vec<Opinion>,
    /// How many of its lines have an OpenMP construct, a send, a receive or a collective. Such a line counts
    /// as covered if a test exercises it whose `parallel_relevance` and `assertion_correctness` are both 2.
    pub constructs: Share,
    pub mutants_shown: usize,
    pub mutants_killed: usize,
    pub mutants_held_out: usize,
    /// How many first attempts at a call there were: vali's plans, or a model's drafts of the first round.
    pub first_candidates: usize,
    pub first_candidates_compiled: usize,
    pub compile_errors: Vec<String>,
    pub runs: usize,
}

impl TestSummary {
    fn new(test: &Test, targets: &[Target]) -> TestSummary {
        let conditions = &test.recipe.conditions;
        let has_ranks = conditions.num_processes.iter().any(|count| *count > 1);
        let is_exercised = |target: &Target| {
            test.hits.contains(&target.id)
                && (target.is_thread_team() || (has_ranks && MPI_CALLS.contains(&target.criterion)))
        };
        let is_set_up = !conditions.num_processes.is_empty() || !conditions.num_threads.is_empty();
        // The test of a bug that passed would have a critique saying so.
        let has_failed = test.must_fail_plainly() && test.history.is_empty();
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
        let targets = &outcome.targets;
        let summaries: Vec<TestSummary> = tests.iter().map(|test| TestSummary::new(test, targets)).collect();
        let mut hits = Hits::new();
        let mut hits_of_best = Hits::new();
        for (test, summary) in tests.iter().zip(&summaries) {
            hits.extend(test.hits.iter().cloned());
            if summary.parallel_relevance == 2 && summary.assertion_correctness == 2 {
                hits_of_best.extend(test.hits.iter().cloned());
            }
        }
        let construct_lines = |is_counted: &dyn Fn(&Target) -> bool| {
            let constructs = targets
                .iter()
                .filter(|target| target.is_thread_team() || MPI_CALLS.contains(&target.criterion));
            constructs
                .filter(|target| is_counted(target))
                .map(|target| target.line)
                .collect::<BTreeSet<u32>>()
                .len()
        };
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
                .filter(|target| target.is_line_or_branch() && !hits.contains(&target.id))
                .map(|target| target.uncovered_sentence.clone())
                .collect(),
            opinions: outcome
                .opinions
                .iter()
                .filter(|opinion| !hits.contains(&opinion.id))
                .cloned()
                .collect(),
            constructs: Share {
                covered: construct_lines(&|target| hits_of_best.contains(&target.id)),
                required: construct_lines(&|_| true),
            },
            mutants_shown: outcome.shown_mutants,
            mutants_killed: tests.iter().map(|test| test.kills.len()).sum(),
            mutants_held_out: outcome.held_out_mutants,
            first_candidates: outcome.compile_stats.candidates,
            first_candidates_compiled: outcome.compile_stats.compiled,
            compile_errors: outcome.compile_stats.errors,
            runs: outcome.runs,
        }
    }
}
