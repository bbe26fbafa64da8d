//! `vali test` for unit tests: builds the delivered tests with probes, runs them, and records their runs.

use std::time::Duration;

use anyhow::Result;
use vali_elem::View;
use vali_exec::{Store, Suppressions, Trial};
use vali_mutate::verdict::TestEnding;

use super::build::compiler::{BuildCache, Variant};
use super::delivered::BuiltTests;
use super::emit::suite::Suite;
use super::run::coverage_goals::{Aim, CoverageGoals, Models};
use super::run::gtest::{self, Results};
use super::run::jobs::{Job, Rules};

/// The result of one test at one rank count.
pub struct Checked {
    pub name: String,
    pub time: Duration,
    /// Why the test failed, if it did.
    pub failure: Option<String>,
}

/// Runs every test of the suite at each of its rank counts, and passes each result to `report`. A test that
/// skips itself has no result.
pub fn check(
    suite: &Suite,
    rules: &Rules,
    store: &Store,
    report: &mut dyn FnMut(Checked) -> Result<()>,
) -> Result<()> {
    let build_cache = BuildCache::new(Some(&suite.harness()), &rules.campaign)?;
    let aim = Aim::new(&View::default(), &[]);
    let suppressions = Suppressions::locate()?;
    let looks_for_races = std::env::var_os("VALI_SANITIZE").is_some_and(|sanitizer| sanitizer == "thread");
    let variant = if looks_for_races { Variant::Tsan } else { Variant::Measured };
    for program in suite.present() {
        let BuiltTests { jobs, tests, .. } = BuiltTests::new(suite, program, &build_cache, variant, rules)?;
        let models = Models::of(&jobs.executable)?;
        let goals = CoverageGoals::new(&models, &aim, &suppressions)?;
        let job = |(test, ranks): &(String, u32)| gtest::job(&[test], *ranks, program.has_model_code);
        for (turn, run @ (test, ranks)) in tests.iter().enumerate() {
            jobs.prefetch(|| tests[turn..].iter().map(job));
            let trial = jobs.run(Job { record: Some((store, test)), ..job(run) })?;
            let results = Results::of(&trial);
            if results.ending() == TestEnding::NotRun {
                tracing::debug!("{test} did not run on {ranks} ranks");
                continue;
            }
            let suffix = if *ranks > 0 { format!(".n{ranks}") } else { String::new() };
            let name = format!("{}.{test}{suffix}", program.name);
            report(Checked { name, time: trial.elapsed, failure: failure(&trial, &results, &goals) })?;
        }
    }
    Ok(())
}

/// A test also fails if it hits the confinement, or if vali's checks find a fault in its run.
fn failure(trial: &Trial, results: &Results, goals: &CoverageGoals) -> Option<String> {
    if let Some(violation) = &trial.violation {
        return Some(format!("it {}", violation.with_remedy()));
    }
    if let Some(finding) = goals.reader().observe(&trial.run).findings.first() {
        return Some(format!("{}: {}", finding.kind, finding.message));
    }
    (!results.has_passed()).then(|| results.account())
}
