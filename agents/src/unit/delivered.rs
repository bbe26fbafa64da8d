//! Builds a file of tests that was delivered earlier, and that the user may have edited since.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};

use super::build::compiler::{BuildCache, Variant};
use super::build::harness::Main;
use super::emit::code::listed_tests;
use super::emit::suite::{DeliveredProgram, Suite};
use super::run::jobs::{JobRunner, Rules};

pub struct BuiltTests<'a> {
    pub jobs: JobRunner<'a>,
    /// Each test's name, once with each of its rank counts. A test without MPI has the count 0.
    pub tests: Vec<(String, u32)>,
    /// In a build with mutants, the numbers of those that don't compile.
    pub stillborn: BTreeSet<usize>,
}

impl<'a> BuiltTests<'a> {
    pub fn new(
        suite: &Suite,
        program: &DeliveredProgram,
        build_cache: &BuildCache,
        variant: Variant,
        rules: &'a Rules,
    ) -> Result<BuiltTests<'a>> {
        let link_inputs = suite.link_inputs(program);
        let path = suite.file(&program.name);
        build_cache.check_harness(&link_inputs)?;
        let built =
            build_cache.build(&link_inputs, &std::path::absolute(&path)?, Main::Tests, variant)?.map_err(
                |error| anyhow!("{} doesn't build: {}", path.display(), error.summary_with_location()),
            )?;
        let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut tests = Vec::new();
        for (test, rank_counts) in listed_tests(&vali_model::decode_text(&bytes)) {
            tests.extend(rank_counts.into_iter().map(|ranks| (test.clone(), ranks)));
        }
        Ok(BuiltTests {
            jobs: JobRunner::new(&built.path, &suite.folder, rules)?,
            tests,
            stillborn: built.stillborn,
        })
    }
}
