//! Finds what is wrong with tests, in three stages: they must compile, pass three times without probes at
//! each rank count, and pass with probes while covering their [`Target`]s. The test of a bug is expected to
//! fail instead.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use vali_exec::{Store, Trial};
use vali_front::diagnostics::{self, Severity};

use super::test_file::TestFile;
use crate::engine::critique::{Critique, CritiqueCode};
use crate::unit::build::compiler::{TestProgram, Variant};
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::build::harness::Main;
use crate::unit::emit::code::{Test, Writer};
use crate::unit::oracle::FILLERS;
use crate::unit::run::coverage_goals::{CoverageGoals, Models, Target, hits};
use crate::unit::run::gtest::{self, Results};
use crate::unit::run::jobs::{Job, JobRunner};
use crate::unit::run::options::RunOptions;

/// The test of a bug is expected to hang, so it is not given long.
const BUG_TIMEOUT: Duration = Duration::from_secs(3);

/// The job that runs one test on so many ranks, or without MPI if `ranks` is 0.
pub fn job(test: &Test, ranks: u32) -> Job<'static> {
    gtest::job(&[&test.recipe.test_id], ranks, test.writer == Writer::Body)
}

/// What is wrong with each test, if anything, in the order of `tests`. This also sets what each test covers.
/// With a `store`, the tests are about to be delivered, and their runs with probes are recorded there.
pub fn examine(
    tested_file: &FileUnderTest,
    options: RunOptions,
    tests: &mut [&mut Test],
    store: Option<&Store>,
) -> Result<Vec<Option<Critique>>> {
    let mut critiques = vec![None; tests.len()];
    let Some(Compiled { file, program, positions }) = compile(tested_file, tests, &mut critiques)? else {
        return Ok(critiques);
    };

    let plain = options.jobs(&program)?;
    for (in_file, &position) in positions.iter().enumerate() {
        plain.prefetch(|| positions[in_file..].iter().flat_map(|position| plain_jobs(tests[*position])));
        critiques[position] = run_plainly(&file, in_file, tests[position], &plain)?;
    }
    let is_left = |position: &usize| critiques[*position].is_none() || tests[*position].finding.is_some();
    let left: Vec<usize> = positions.into_iter().filter(is_left).collect();
    if left.is_empty() {
        return Ok(critiques);
    }

    // Tests that are about to be delivered have had their use of memory checked before.
    let measured = if store.is_some() {
        let program = tested_file.build(&file.path, Main::Tests, Variant::Measured)?;
        options
            .jobs(&program.map_err(|error| anyhow!("vali-cc can't build the tests: {}", error.summary()))?)?
    } else {
        options.measured(tested_file, &file.path, Main::Tests)?
    };
    let models = Models::of(&measured.executable)?;
    let goals = options.goals(&models)?;
    let mut targets_by_function = HashMap::new();
    for (turn, &position) in left.iter().enumerate() {
        let coming = left[turn..].iter().map(|position| &*tests[*position]);
        measured.prefetch(|| {
            coming.flat_map(|test| test.rank_counts().into_iter().map(|ranks| job(test, ranks)))
        });
        let (first_line, last_line) = tests[position].function_lines;
        let targets = targets_by_function
            .entry(first_line)
            .or_insert_with(|| goals.targets(tested_file.file(), &(first_line..=last_line)));
        if let Some(critique) = run_measured(tests[position], &measured, &goals, targets, store)? {
            critiques[position] = Some(critique);
        }
    }
    Ok(critiques)
}

/// A program of the tests that compile.
struct Compiled {
    file: TestFile,
    program: TestProgram,
    /// For each test of the file, its position among all tests.
    positions: Vec<usize>,
}

/// Builds the tests together, again and again without those that the compiler names. It is `None` if none is left.
fn compile(
    tested_file: &FileUnderTest,
    tests: &[&mut Test],
    critiques: &mut [Option<Critique>],
) -> Result<Option<Compiled>> {
    loop {
        let positions: Vec<usize> =
            (0..tests.len()).filter(|position| critiques[*position].is_none()).collect();
        if positions.is_empty() {
            return Ok(None);
        }
        let members: Vec<&Test> = positions.iter().map(|position| &*tests[*position]).collect();
        let file = TestFile::write(tested_file, &members)?;
        let error = match tested_file.build(&file.path, Main::Tests, Variant::Plain)? {
            Ok(program) => return Ok(Some(Compiled { file, program, positions })),
            Err(error) => error,
        };
        let causes = diagnostics::parse(&error.stderr)
            .filter(|diagnostic| !matches!(diagnostic.severity, Severity::Warning | Severity::Note));
        let errors = causes.map(|diagnostic| diagnostic.text).collect::<Vec<_>>().join("\n");
        let objections: Vec<Critique> = (0..positions.len())
            .map(|in_file| file.critique(CritiqueCode::ErrCompile, in_file, &errors))
            .collect();
        // An error that names no test's lines is held against all of them.
        let blames_all = objections.iter().all(|critique| critique.lines.is_empty());
        for (position, critique) in positions.into_iter().zip(objections) {
            if blames_all || !critique.lines.is_empty() {
                critiques[position] = Some(critique);
            }
        }
    }
}

/// A test that hits the confinement is never delivered, since CTest would run it without one.
fn confinement_critique(trial: &Trial) -> Option<Critique> {
    trial
        .violation
        .as_ref()
        .map(|violation| Critique::new(CritiqueCode::ErrForbidden, format!("it {violation}")))
}

/// The jobs that try a test without probes: three for each rank count, with other contents in fresh memory.
fn plain_jobs(test: &Test) -> impl Iterator<Item = Job<'static>> {
    let is_expected_to_hang = test.must_fail_plainly() && test.recipe.conditions.rounds.is_none();
    let timeout = is_expected_to_hang.then_some(BUG_TIMEOUT);
    test.rank_counts().into_iter().flat_map(move |ranks| {
        std::iter::once(0).chain(FILLERS).map(move |filler| Job { filler, timeout, ..job(test, ranks) })
    })
}

/// Runs the test that has the position `in_file`, without probes.
fn run_plainly(file: &TestFile, in_file: usize, test: &Test, jobs: &JobRunner) -> Result<Option<Critique>> {
    for job in plain_jobs(test) {
        let code = if job.filler == 0 { CritiqueCode::ErrFails } else { CritiqueCode::ErrUnstable };
        let trial = jobs.run(job)?;
        if let Some(critique) = confinement_critique(&trial) {
            return Ok(Some(critique));
        }
        let results = Results::of(&trial);
        if !results.has_passed() {
            return Ok((!test.must_fail_plainly()).then(|| file.critique(code, in_file, &results.account())));
        }
    }
    let message = "it passed three times, so only `vali test` is sure to show the bug";
    Ok(test.must_fail_plainly().then(|| Critique::new(CritiqueCode::WarnBugNotShown, message)))
}

/// Runs a test with probes, and sets what it covers.
fn run_measured(
    test: &mut Test,
    jobs: &JobRunner,
    goals: &CoverageGoals,
    targets: &[Target],
    store: Option<&Store>,
) -> Result<Option<Critique>> {
    // An optimised build may leave a loop without probes. What an earlier build has measured there still counts.
    test.hits.retain(|hit| targets.iter().all(|target| target.id != *hit));
    let name = test.recipe.test_id.clone();
    let reader = goals.reader();
    for ranks in test.rank_counts() {
        let trial = jobs.run(Job { record: store.map(|store| (store, &*name)), ..job(test, ranks) })?;
        if let Some(critique) = confinement_critique(&trial) {
            return Ok(Some(critique));
        }
        test.hits.extend(hits(targets, &reader.coverage(&goals.pcfg, &trial.run)));
        let findings = reader.observe(&trial.run).findings;
        let results = Results::of(&trial);
        if let Some(bug) = &mut test.finding {
            bug.run.clone_from(&trial.run.id);
            // A race takes another build or a second run to see, so a report would not find it in this run.
            if let Some(store) = store.filter(|_| findings.iter().all(|finding| finding.kind != bug.kind)) {
                store.add_finding(bug)?;
            }
        } else if let Some(finding) = findings.first() {
            return Ok(Some(Critique::new(
                CritiqueCode::ErrFinding,
                format!("{}: {}", finding.kind, finding.message),
            )));
        } else if !results.has_passed() {
            return Ok(Some(Critique::new(CritiqueCode::ErrUnstable, results.account())));
        } else if trial.run.ranks_reported() < ranks {
            let message = format!("it ran on {} ranks, not {ranks}", trial.run.ranks_reported());
            return Ok(Some(Critique::new(CritiqueCode::ErrRecipeRanks, message)));
        }
    }
    Ok(if test.finding.is_some() { None } else { missed_target(test, targets) })
}

/// The critique of a test that does not cover all that its recipe aims at.
fn missed_target(test: &Test, targets: &[Target]) -> Option<Critique> {
    let is_hit = |target: &Target| test.hits.contains(&target.id);
    let is_aimed_at = |target: &Target| test.recipe.targets.iter().any(|aimed| aimed.id == target.id);
    let missed: Vec<&Target> =
        targets.iter().filter(|target| is_aimed_at(target) && !is_hit(target)).collect();
    let lacks_team = missed.iter().any(|target| target.is_thread_team())
        && !targets.iter().any(|target| target.is_thread_team() && is_hit(target));
    let code = if lacks_team { CritiqueCode::ErrRecipeThreads } else { CritiqueCode::ErrTargetMissed };
    Some(Critique::new(code, missed.first()?.uncovered_sentence.clone()))
}
