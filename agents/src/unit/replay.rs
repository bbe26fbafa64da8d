//! Runs delivered unit tests with probes, and records their runs.

use std::path::Path;

use anyhow::{Result, anyhow};
use vali_elem::View;
use vali_exec::{Store, Suppressions};

use super::build::compiler::{BuildCache, Variant};
use super::build::harness::Main;
use super::critic::{failure, has_passed};
use super::emit::suite::Suite;
use super::run::coverage_goals::{Aim, CoverageGoals, Models};
use super::run::jobs::{Job, Jobs, Rules};

/// One test at one rank count.
pub struct Checked {
    pub name: String,
    pub time: std::time::Duration,
    pub failure: Option<String>,
}

pub fn check(
    suite: &Suite,
    rules: &Rules,
    store: &Store,
    report: &mut dyn FnMut(Checked) -> Result<()>,
) -> Result<()> {
    let (build_cache, aim, suppressions) = (
        BuildCache::new(Some(&suite.harness()), &rules.campaign)?,
        Aim::new(&View::default(), &[]),
        Suppressions::locate()?,
    );
    for program in suite.present() {
        let (link_inputs, path) = (suite.link_inputs(program), suite.file(&program.name));
        build_cache.check_harness(&link_inputs)?;
        let is_racing = std::env::var_os("VALI_SANITIZE").is_some_and(|own| own == "thread");
        let built = build_cache.build(
            &link_inputs,
            &std::path::absolute(&path)?,
            Main::Tests,
            if is_racing { Variant::Tsan } else { Variant::Measured },
        )?;
        let built = built.map_err(|error| {
            anyhow!("{} doesn't build: {}", path.display(), error.summary_with_location())
        })?;
        let jobs = Jobs::new(&built.path, &suite.folder, rules)?;
        let models = Models::of(&jobs.executable)?;
        let goals = CoverageGoals::new(&models, &aim, &suppressions)?;
        let listed = listed_in(&path)?;
        let runs = listed.iter().flat_map(|(test, counts)| counts.iter().map(move |ranks| (test, *ranks)));
        let runs = Vec::from_iter(runs);
        for (index, &(test, ranks)) in runs.iter().enumerate() {
            let job = |&(test, ranks): &(&String, u32)| Job {
                ranks,
                arguments: vec![format!("--gtest_filter={test}")],
                steps: 3,
                is_foreign: program.has_model_code,
                ..Job::default()
            };
            jobs.expect(|| runs[index..].iter().map(job));
            let trial = jobs.run(Job { record: Some((store, test)), ..job(&(test, ranks)) })?;
            let found = match &trial.violation {
                Some(violation) => Some(format!("it {}", violation.with_remedy())),
                None => {
                    let findings = goals.read(&trial.run).findings;
                    findings.first().map(|finding| format!("{}: {}", finding.kind, finding.message))
                }
            };
            let was_run = trial
                .outputs
                .first()
                .is_some_and(|output| String::from_utf8_lossy(output).contains("[ RUN      ]"));
            let is_skipped = trial.ending.status() == 0
                && (!was_run || String::from_utf8_lossy(&trial.outputs[0]).contains("[  SKIPPED ]"));
            if !is_skipped {
                let name = format!(
                    "{}.{test}{}",
                    program.name,
                    if ranks > 0 { format!(".n{ranks}") } else { String::new() }
                );
                report(Checked {
                    time: trial.elapsed,
                    name,
                    failure: found.or_else(|| (!has_passed(&trial)).then(|| failure(&trial))),
                })?;
            }
        }
    }
    Ok(())
}

pub fn listed_in(path: &Path) -> Result<Vec<(String, Vec<u32>)>> {
    let bytes = std::fs::read(path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    Ok(super::emit::code::listed_tests(&String::from_utf8_lossy(&bytes)))
}
