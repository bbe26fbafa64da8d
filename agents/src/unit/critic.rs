//! Judges tests by building and running their real text, and revises those that fall short.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use vali_eval::Ending;
use vali_exec::{Store, Trial};

use super::build::compiler::Variant;
use super::build::file_under_test::FileUnderTest;
use super::build::harness::Main;
use super::emit::code::{self, Test, Writer};
use super::emit::critique::{Critique, CritiqueCode};
use super::emit::recipe::Oracle;
use super::emit::review::Review;
use super::oracle;
use super::request::Request;
use super::run::coverage_goals::{CoverageGoals, Models, Target};
use super::run::jobs::{Job, Jobs};
use super::run::options::RunOptions;
use crate::engine::revision::MAX_ROUNDS;

pub const FILE: &str = "candidate_test.cpp";
/// A bug's test is expected to hang, so it is not given long.
const HANG: std::time::Duration = std::time::Duration::from_secs(3);

pub fn job(test: &Test, ranks: u32) -> Job<'static> {
    let arguments = vec![format!("--gtest_filter={}", test.recipe.test_id)];
    Job { ranks, arguments, steps: 3, is_foreign: test.writer == Writer::Body, ..Job::default() }
}

/// Rank 0 prints GoogleTest's report, and the others their failures. A test that ends the process has none.
pub fn has_passed(trial: &Trial) -> bool {
    let report = trial.outputs.first().map(|output| String::from_utf8_lossy(output)).unwrap_or_default();
    trial.ending == Ending::Exited(0) && report.contains("[       OK ]") && !report.contains("[  FAILED  ]")
}

/// What a run said about its failure.
pub fn failure(trial: &Trial) -> String {
    let report = trial.outputs.first().map(|output| String::from_utf8_lossy(output)).unwrap_or_default();
    let is_frame = |line: &&str| {
        line.trim().is_empty()
            || line.starts_with(['[', '=']) && !line.contains("did not end")
            || line.starts_with("Note: Google")
            || line.contains("FAILED TEST")
    };
    let told = report
        .find(": Failure")
        .map_or("", |at| &report[report[..at].rfind('\n').map_or(0, |end| end + 1)..]);
    let lines =
        Vec::from_iter(told.lines().chain(trial.messages.lines()).filter(|line| !is_frame(line)).take(12));
    if lines.is_empty() { format!("it ends with status {}", trial.ending.status()) } else { lines.join("\n") }
}

/// A test that hits the confinement is never delivered, since CTest would run it without one.
fn confinement_critique(trial: &Trial) -> Option<Critique> {
    trial
        .violation
        .as_ref()
        .map(|violation| Critique::new(CritiqueCode::ErrForbidden, format!("it {violation}")))
}

/// A file of tests.
struct TestFile {
    path: PathBuf,
    text: String,
    starts: Vec<usize>,
}

impl TestFile {
    fn new(tested_file: &FileUnderTest, tests: &[&Test]) -> Result<TestFile> {
        let (text, starts) = code::file_text(tested_file.preamble, tests);
        Ok(TestFile { path: tested_file.write_source(FILE, &text)?, text, starts })
    }

    /// With the lines of the test at `position` that `messages` name, and without the scratch folder's name.
    fn critique(&self, code: CritiqueCode, position: usize, messages: &str) -> Critique {
        let own = self.starts[position]..self.starts.get(position + 1).copied().unwrap_or(usize::MAX);
        let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let numbers =
            BTreeSet::<usize>::from_iter(messages.split(&format!("{FILE}:")).skip(1).filter_map(number));
        let lines = numbers
            .iter()
            .filter(|line| own.contains(line))
            .filter_map(|line| self.text.lines().nth(line - 1));
        let folder = format!("{}/", self.path.parent().unwrap_or(Path::new("")).display());
        Critique {
            lines: lines.map(|line| line.trim().into()).collect(),
            ..Critique::new(code, messages.replace(&folder, ""))
        }
    }
}

/// The jobs that try a test without probes, each with other contents in fresh memory.
fn repeats(test: &Test) -> impl Iterator<Item = Job<'static>> {
    let timeout = test.finding.as_ref().filter(|_| test.recipe.conditions.rounds.is_none()).map(|_| HANG);
    test.rank_counts().into_iter().flat_map(move |ranks| {
        [0].into_iter().chain(oracle::FILLERS).map(move |filler| Job { filler, timeout, ..job(test, ranks) })
    })
}

/// Runs those jobs.
fn repeat(test_file: &TestFile, position: usize, test: &Test, jobs: &Jobs) -> Result<Option<Critique>> {
    for job in repeats(test) {
        let (is_first, trial) = (job.filler == 0, jobs.run(job)?);
        if let Some(critique) = confinement_critique(&trial) {
            return Ok(Some(critique));
        }
        match (has_passed(&trial), &test.finding) {
            (true, _) => {}
            (false, Some(_)) => return Ok(None),
            (false, None) => {
                return Ok(Some(test_file.critique(
                    if is_first { CritiqueCode::ErrFails } else { CritiqueCode::ErrUnstable },
                    position,
                    &failure(&trial),
                )));
            }
        }
    }
    Ok(test.finding.as_ref().map(|_| {
        Critique::new(
            CritiqueCode::WarnBugNotShown,
            "it passed three times, so only `vali test` is sure to show the bug",
        )
    }))
}

/// Runs a test with probes, and sets what it covers.
fn measure(
    test: &mut Test,
    jobs: &Jobs,
    goals: &CoverageGoals,
    targets: &[Target],
    store: Option<&Store>,
) -> Result<Option<Critique>> {
    test.hits.clear();
    let name = test.recipe.test_id.clone();
    for ranks in test.rank_counts() {
        let trial = jobs.run(Job { record: store.map(|store| (store, &*name)), ..job(test, ranks) })?;
        if let Some(critique) = confinement_critique(&trial) {
            return Ok(Some(critique));
        }
        let measurement = goals.read(&trial.run);
        test.hits.extend(measurement.hits(targets));
        if let Some(finding) = &mut test.finding {
            finding.run.clone_from(&trial.run.id);
            // A race takes another build or a second run to see, so the store is told of it.
            if let Some(store) =
                store.filter(|_| measurement.findings.iter().all(|own| own.kind != finding.kind))
            {
                store.add_finding(finding)?;
            }
        } else if let Some(finding) = measurement.findings.first() {
            return Ok(Some(Critique::new(
                CritiqueCode::ErrFinding,
                format!("{}: {}", finding.kind, finding.message),
            )));
        } else if !has_passed(&trial) {
            return Ok(Some(Critique::new(CritiqueCode::ErrUnstable, failure(&trial))));
        } else if trial.run.ranks_reported() < ranks {
            return Ok(Some(Critique::new(
                CritiqueCode::ErrRecipeRanks,
                format!("it ran on {} ranks, not {ranks}", trial.run.ranks_reported()),
            )));
        }
    }
    let missed = Vec::from_iter(targets.iter().filter(|own| {
        !test.hits.contains(&own.id) && test.recipe.targets.iter().any(|aimed| aimed.id == own.id)
    }));
    let is_team = |own: &&Target| own.criterion == "all-omp-constructs";
    let has_no_team =
        missed.iter().any(is_team) && !targets.iter().filter(is_team).any(|own| test.hits.contains(&own.id));
    let code = if has_no_team { CritiqueCode::ErrRecipeThreads } else { CritiqueCode::ErrTargetMissed };
    Ok(missed.first().filter(|_| test.finding.is_none()).map(|first| Critique::new(code, first.lack.clone())))
}

/// What is wrong with each test, if anything. Those that pass are recorded in `store`.
pub fn examine(
    tested_file: &FileUnderTest,
    options: RunOptions,
    tests: &mut [&mut Test],
    store: Option<&Store>,
) -> Result<Vec<Option<Critique>>> {
    let mut critiques = vec![None; tests.len()];
    let (test_file, program, left) = loop {
        let left = Vec::from_iter((0..tests.len()).filter(|index| critiques[*index].is_none()));
        if left.is_empty() {
            return Ok(critiques);
        }
        let test_file =
            TestFile::new(tested_file, &Vec::from_iter(left.iter().map(|index| &*tests[*index])))?;
        let error = match tested_file.build(&test_file.path, Main::Tests, Variant::Plain)? {
            Ok(program) => break (test_file, program, left),
            Err(error) => error,
        };
        let is_cause = |line: &&str| {
            ["error", "required from here", "requested here", "in expansion of", "undefined"]
                .iter()
                .any(|mark| line.contains(mark))
        };
        let messages = Vec::from_iter(error.messages.lines().filter(is_cause)).join("\n");
        let all = Vec::from_iter(
            (0..left.len()).map(|position| test_file.critique(CritiqueCode::ErrCompile, position, &messages)),
        );
        let is_placed = all.iter().any(|own| !own.lines.is_empty());
        left.iter()
            .zip(all)
            .filter(|(_, own)| !is_placed || !own.lines.is_empty())
            .for_each(|(index, own)| critiques[*index] = Some(own));
    };
    let plain = options.jobs(&program)?;
    for (position, index) in left.iter().enumerate() {
        plain.expect(|| left[position..].iter().flat_map(|index| repeats(tests[*index])));
        critiques[*index] = repeat(&test_file, position, tests[*index], &plain)?;
    }
    let left = Vec::from_iter(
        left.into_iter().filter(|index| critiques[*index].is_none() || tests[*index].finding.is_some()),
    );
    if left.is_empty() {
        return Ok(critiques);
    }
    // The search has checked its own cases' use of memory.
    let jobs = match store {
        None => options.measured(tested_file, &test_file.path, Main::Tests)?,
        Some(_) => options.jobs(
            &tested_file
                .build(&test_file.path, Main::Tests, Variant::Measured)?
                .map_err(|error| anyhow!("vali-cc can't build the tests: {}", error.summary()))?,
        )?,
    };
    let models = Models::of(&jobs.executable)?;
    let goals = options.goals(&models)?;
    let mut targets = std::collections::HashMap::new();
    for (position, &index) in left.iter().enumerate() {
        let coming = left[position..].iter().map(|index| &*tests[*index]);
        jobs.expect(|| coming.flat_map(|test| test.rank_counts().into_iter().map(|ranks| job(test, ranks))));
        let (first, last) = tests[index].function_lines;
        let own = targets.entry(first).or_insert_with(|| goals.targets(tested_file.file(), &(first..=last)));
        critiques[index] = measure(tests[index], &jobs, &goals, own, store)?.or(critiques[index].take());
    }
    Ok(critiques)
}

/// Changes a test in answer to a critique, and says how.
fn revise(test: &mut Test, critique: &Critique) -> Option<String> {
    let (before, recipe) = (test.checks.len(), &mut test.recipe);
    if matches!(critique.code, CritiqueCode::ErrTargetMissed | CritiqueCode::ErrRecipeThreads) {
        recipe.targets.retain(|aimed| test.hits.contains(&aimed.id));
        return Some("it now aims only at what it reaches".into());
    }
    let conditions = &mut recipe.conditions;
    let is_wide = [conditions.num_processes.len(), conditions.num_threads.len(), conditions.schedules.len()]
        .iter()
        .any(|count| *count > 1);
    let is_first_failure = test.history.iter().all(|own| own.revision.is_none());
    if critique.code != CritiqueCode::ErrCompile
        && is_wide
        && conditions.rounds.is_none()
        && test.writer != Writer::Recipe
        && is_first_failure
    {
        conditions.num_processes.truncate(1);
        conditions.num_threads.truncate(1);
        conditions.schedules.truncate(1);
        recipe.oracles.retain(|own| {
            ![Oracle::ThreadAgreement, Oracle::RankAgreement, Oracle::ScheduleAgreement].contains(own)
        });
        return Some("it now runs only under the conditions in which its values were recorded".into());
    }
    test.checks.retain(|check| !critique.lines.iter().any(|line| line.len() > 3 && check.contains(line)));
    (test.checks.len() < before && !test.checks.is_empty())
        .then(|| "the assertions on those lines were dropped".into())
}

/// The tests that pass, within the request's rounds. The others go to `reviews`.
pub fn converge(
    request: &Request,
    tested_file: &FileUnderTest,
    tests: Vec<Test>,
    reviews: &mut Vec<Review>,
) -> Result<Vec<Test>> {
    let (mut pending, mut kept) = (Vec::from_iter(tests.into_iter().enumerate()), Vec::new());
    for round in 1..=MAX_ROUNDS {
        let critiques = examine(
            tested_file,
            request.run_options(),
            &mut Vec::from_iter(pending.iter_mut().map(|(_, test)| test)),
            Some(request.store),
        )?;
        for ((index, mut test), critique) in std::mem::take(&mut pending).into_iter().zip(critiques) {
            let Some(mut critique) = critique else {
                kept.push((index, test));
                continue;
            };
            critique.round = test.history.last().map_or(1, |last| last.round + 1);
            let may_revise = round < request.rounds && critique.code != CritiqueCode::WarnBugNotShown;
            critique.revision = may_revise.then(|| revise(&mut test, &critique)).flatten();
            let (is_revised, is_delivered) =
                (critique.revision.is_some(), critique.code == CritiqueCode::WarnBugNotShown);
            let is_only_reaimed = is_revised
                && matches!(critique.code, CritiqueCode::ErrTargetMissed | CritiqueCode::ErrRecipeThreads)
                && (!test.recipe.targets.is_empty() || !test.kills.is_empty());
            let has_lost_aim = is_revised
                && !is_only_reaimed
                && matches!(critique.code, CritiqueCode::ErrTargetMissed | CritiqueCode::ErrRecipeThreads);
            test.history.push(critique);
            if !is_revised || has_lost_aim {
                reviews.push(Review::of(&test, is_delivered));
            }
            match is_delivered || is_only_reaimed {
                true => kept.push((index, test)),
                false => pending.extend((is_revised && !has_lost_aim).then_some((index, test))),
            }
        }
    }
    kept.sort_by_key(|(index, _)| *index);
    Ok(kept.into_iter().map(|(_, test)| test).collect())
}
