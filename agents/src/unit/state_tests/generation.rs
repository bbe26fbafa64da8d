//! Takes the recorded calls of one file's functions to tests. The drafts of all functions are built together, since a
//! build of other people's code takes longer than its runs.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use vali_front::Language;
use vali_mutate::Mutant;

use super::draft::{self, Draft};
use super::kills::MutantTrials;
use super::replay::Replayer;
use crate::unit::build::compiler::{TestProgram, Variant};
use crate::unit::build::error::{BuildError, Built};
use crate::unit::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use crate::unit::build::harness::Main;
use crate::unit::build::skip_reason::SkipReason;
use crate::unit::critic::TestFile;
use crate::unit::emit::code::{Test, Writer};
use crate::unit::emit::emitter::TestEmitter;
use crate::unit::emit::fixture::STATE_FOLDER_ENDING;
use crate::unit::emit::recipe::Note;
use crate::unit::outcome::Outcome;
use crate::unit::request::Request;
use crate::unit::run::coverage_goals::{Models, Target};
use crate::unit::state::{CapturedCall, FunctionCalls, Variation};

/// How many calls of one function are tried with each variation.
const VARIATIONS: [(Variation, usize); 2] = [(Variation::Arrays, 4), (Variation::AllValues, 2)];

/// One function with its recorded calls. Its tests are added to `outcome`, which may have others.
pub struct StateJob<'a> {
    pub function: FunctionUnderTest<'a>,
    pub recorded: &'a FunctionCalls,
    /// The mutants that the generator may see.
    pub mutants: &'a [Mutant],
    pub outcome: &'a mut Outcome,
}

impl StateJob<'_> {
    /// Whether the function writes nothing in any call, and can fail a check of its own.
    fn is_checker(&self, tested_file: &FileUnderTest) -> bool {
        let mut names = tested_file.parsed().source.names(&self.function.definition.span);
        self.recorded
            .calls
            .iter()
            .all(|captured| captured.call.results.is_empty() && !captured.call.has_result)
            && names.any(|name| {
                name == "throw" || name == "__assert_fail" || vali_model::libc::never_returns(&name)
            })
    }

    /// Notes why the calls have given no test, with what a test can't bring back as the likely cause.
    fn fail(&mut self, cause: &str) {
        let lacks = BTreeSet::from_iter(self.recorded.calls.iter().flat_map(|captured| &captured.call.lacks));
        let hint = lacks.first().map(|lack| format!("; a test can't bring back {lack}")).unwrap_or_default();
        self.outcome.skip_reason = Some(SkipReason::RecordedCallsFail(format!(
            "{cause}{hint}; test its caller, or give `vali judge` a test"
        )));
    }
}

/// `name` is that of the file of tests, without `.cpp`.
pub fn write(
    request: &Request,
    tested_file: &mut FileUnderTest,
    name: &str,
    jobs: &mut [StateJob],
) -> Result<()> {
    let mut drafts = drafts(tested_file, name, jobs);
    if drafts.iter().all(Vec::is_empty) {
        return Ok(());
    }
    (request.progress)("building the tests of recorded calls");
    let earlier_inputs = tested_file.link_inputs.clone();
    prepare(tested_file, &drafts)?;
    if let Some((file, program)) = build_drafts(tested_file, jobs, &mut drafts)? {
        let tests = replay(request, tested_file, (&file, &program), jobs, drafts)?;
        select(request, tested_file, jobs, tests)?;
    }
    if !jobs.iter().any(|job| job.outcome.tests.iter().any(|test| test.state.is_some())) {
        tested_file.link_inputs = earlier_inputs;
    }
    Ok(())
}

/// The real calls, those with made-up arrays, and some other variations. Those are of the calls that together run most of
/// the function, and then of those with the most ranks. A call with a set-up comes first,
/// then the small real calls, and then the others by their size.
fn calls_to_try(calls: &[CapturedCall]) -> Vec<&CapturedCall> {
    let of_kind = |variation| calls.iter().filter(move |captured| captured.call.variation == variation);
    let mut chosen = Vec::from_iter(of_kind(None).chain(of_kind(Some(Variation::MadeUpArrays))));
    for (variation, count) in VARIATIONS {
        let mut left = Vec::from_iter(of_kind(Some(variation)));
        let mut covered = BTreeSet::new();
        for _ in 0..count {
            left.sort_by_key(|CapturedCall { call, blocks, .. }| {
                (blocks.difference(&covered).count(), call.ranks, blocks.len(), Reverse(call.length()))
            });
            let Some(best) = left.pop() else { break };
            covered.extend(&best.blocks);
            chosen.push(best);
        }
    }
    chosen.sort_by_key(|CapturedCall { call, run, .. }| {
        let is_altered = call.variation.is_some() || !run.changed_defaults.is_empty();
        (call.set_up.is_none(), is_altered || call.is_large(), call.length())
    });
    chosen
}

/// The drafts of each job, in the order of [`calls_to_try`].
fn drafts<'a>(tested_file: &FileUnderTest, name: &str, jobs: &mut [StateJob<'a>]) -> Vec<Vec<Draft<'a>>> {
    let mut name_counts = HashMap::<String, usize>::new();
    let of_job = |job: &mut StateJob<'a>| {
        let emitter = TestEmitter::new(tested_file, job.function, &[], &[]);
        let calls = calls_to_try(&job.recorded.calls);
        let drafts = Vec::from_iter(calls.into_iter().filter_map(|captured| {
            let mut test = emitter.empty_test(&draft::test_name(captured), &[], Writer::State);
            let count = name_counts.entry(test.recipe.test_id.clone()).or_default();
            *count += 1;
            if *count > 1 {
                test.recipe.test_id += &format!("Case{count}");
            }
            Draft::new(job.function, captured, test, &format!("{name}{STATE_FOLDER_ENDING}"))
        }));
        if drafts.is_empty() {
            job.fail("a test can't spell the types of its recorded calls");
        }
        drafts
    };
    jobs.iter_mut().map(of_job).collect()
}

/// Gives the build of the tests what their states need.
fn prepare(tested_file: &mut FileUnderTest, drafts: &[Vec<Draft>]) -> Result<()> {
    let is_cxx = tested_file.parsed().compilation.language == Language::Cxx;
    let calls = Vec::from_iter(drafts.iter().flatten().map(|draft| &draft.captured.call));
    let link_inputs = &mut tested_file.link_inputs;
    link_inputs.loads_state = true;
    // A state has the private fields of its objects too.
    link_inputs.options.extend(is_cxx.then(|| vec!["-fno-access-control".into()]));
    if calls.iter().any(|call| call.ranks > 0) {
        link_inputs.use_mpi();
    }
    tested_file.export(calls.iter().flat_map(|call| &call.needs.exports).cloned().collect())
}

fn write_drafts(tested_file: &FileUnderTest, drafts: &[Vec<Draft>]) -> Result<TestFile> {
    TestFile::write(tested_file, &Vec::from_iter(drafts.iter().flatten().map(|draft| &draft.test)))
}

fn build(tested_file: &mut FileUnderTest, drafts: &[Vec<Draft>]) -> Result<Built<(TestFile, TestProgram)>> {
    let file = write_drafts(tested_file, drafts)?;
    Ok(tested_file.link_with_dependencies(&file.path, Main::Tests)?.map(|program| (file, program)))
}

/// Drops the drafts with a set-up that `error` blames, or all of those if it blames none. Returns whether there were any.
fn drop_failing_set_ups(file: &TestFile, error: &BuildError, drafts: &mut [Vec<Draft>]) -> bool {
    let with_set_up = drafts.iter().flatten().enumerate().filter(|(_, draft)| draft.test.has_set_up());
    let (blamed, others): (Vec<_>, Vec<_>) =
        with_set_up.partition(|(position, _)| file.is_blamed(*position, error));
    let dropped = if blamed.is_empty() { others } else { blamed };
    let names = BTreeSet::from_iter(dropped.into_iter().map(|(_, draft)| draft.test.recipe.test_id.clone()));
    for name in &names {
        tracing::debug!("{name} is dropped: {}", error.summary_with_location());
    }
    drafts.iter_mut().for_each(|drafts| drafts.retain(|draft| !names.contains(&draft.test.recipe.test_id)));
    !names.is_empty()
}

/// Builds all drafts. If that fails, those with a set-up are dropped, and then the drafts of each function that doesn't
/// build by itself.
fn build_drafts(
    tested_file: &mut FileUnderTest,
    jobs: &mut [StateJob],
    drafts: &mut [Vec<Draft>],
) -> Result<Option<(TestFile, TestProgram)>> {
    loop {
        let file = write_drafts(tested_file, drafts)?;
        match tested_file.link_with_dependencies(&file.path, Main::Tests)? {
            Ok(program) => return Ok(Some((file, program))),
            Err(error) if drop_failing_set_ups(&file, &error, drafts) => {}
            Err(_) => break,
        }
    }
    let mut fail = |job: &mut StateJob, job_drafts: &[Vec<Draft>]| -> Result<bool> {
        let Err(error) = build(tested_file, job_drafts)? else { return Ok(false) };
        job.fail(&format!("the test of a recorded call doesn't build: {}", error.summary()));
        Ok(true)
    };
    for (job, job_drafts) in
        jobs.iter_mut().zip(&mut *drafts).filter(|(_, job_drafts)| !job_drafts.is_empty())
    {
        if fail(job, std::slice::from_ref(job_drafts))? {
            job_drafts.clear();
        }
    }
    if drafts.iter().all(Vec::is_empty) {
        return Ok(None);
    }
    Ok(build(tested_file, drafts)?.ok())
}

/// The tests of each job that pass with assertions. This also sets the targets of each job's outcome.
fn replay(
    request: &Request,
    tested_file: &FileUnderTest,
    (file, program): (&TestFile, &TestProgram),
    jobs: &mut [StateJob],
    drafts: Vec<Vec<Draft>>,
) -> Result<Vec<Vec<Test>>> {
    let options = request.run_options();
    let measured = options.measured(tested_file, &file.path, Main::Tests)?;
    let models = Models::of(&measured.executable)?;
    let goals = options.goals(&models)?;
    let threads = tested_file.links_openmp().then(|| request.threads.unwrap_or(1));
    let replayer = Replayer {
        plain: options.jobs(program)?,
        measured: &measured,
        goals: &goals,
        threads,
        may_vary_threads: request.threads.is_none(),
    };
    let mut tests = Vec::<Vec<Test>>::new();
    for (job, drafts) in jobs.iter_mut().zip(drafts) {
        (request.progress)(&format!("{}: replaying recorded calls", job.function.definition.name));
        job.outcome.targets = goals.targets(tested_file.file(), &job.function.lines(tested_file.parsed()));
        let is_checker = job.is_checker(tested_file);
        let mut passing = Vec::new();
        for mut draft in drafts {
            let earlier = tests.iter().flatten().chain(&passing);
            let known = Vec::from_iter(earlier.filter_map(|test: &Test| test.finding.as_ref()));
            match replayer.replay(&mut draft, &job.outcome.targets, is_checker, &known)? {
                Ok(()) => passing.push(draft.test),
                Err(cause) => {
                    tracing::debug!("{} is dropped: {cause}", draft.test.recipe.test_id);
                    // A real call's failure says more than that of a variation or of a set-up.
                    let call = &draft.captured.call;
                    if call.variation.is_none() && call.set_up.is_none() || job.outcome.skip_reason.is_none()
                    {
                        job.fail(&format!("no recorded call of it can be replayed: {cause}"));
                    }
                }
            }
        }
        tests.push(passing);
    }
    Ok(tests)
}

/// Adds the tests that are worth keeping to each job's outcome.
fn select(
    request: &Request,
    tested_file: &FileUnderTest,
    jobs: &mut [StateJob],
    tests: Vec<Vec<Test>>,
) -> Result<()> {
    let with_tests = jobs.iter().zip(&tests).filter(|(_, tests)| !tests.is_empty());
    let mutants = Vec::from_iter(with_tests.flat_map(|(job, _)| job.mutants).cloned());
    if tests.iter().all(Vec::is_empty) {
        return Ok(());
    }
    (request.progress)("building the mutants");
    let file = TestFile::write(tested_file, &Vec::from_iter(tests.iter().flatten()))?;
    let program = match tested_file.build(&file.path, Main::Tests, Variant::Mutated(&mutants))? {
        Ok(program) => program,
        Err(error) => {
            let cause =
                format!("the tests of its recorded calls don't build with mutants: {}", error.summary());
            jobs.iter_mut().for_each(|job| job.fail(&cause));
            return Ok(());
        }
    };
    let runner = request.run_options().jobs(&program)?;
    let campaign = &request.rules.campaign;
    let mut numbers = 1..;
    for (job, tests) in jobs.iter_mut().zip(tests).filter(|(_, tests)| !tests.is_empty()) {
        (request.progress)(&format!("{}: trying the mutants", job.function.definition.name));
        let numbered = job.mutants.iter().zip(&mut numbers).map(|(mutant, number)| (number, mutant));
        let trials = MutantTrials {
            campaign,
            jobs: &runner,
            mutants: numbered.filter(|(number, _)| !program.stillborn.contains(number)).collect(),
            targets: &job.outcome.targets,
            covered: job.outcome.hits(),
            killed: job.outcome.tests.iter().flat_map(|test| test.kills.iter().cloned()).collect(),
        };
        let (selected, shown, mut covered) = (trials.select(tests)?, trials.mutants.len(), trials.covered);
        job.outcome.shown_mutants = shown;
        if selected.is_empty() {
            job.fail("no recorded call of it notices a wrong result");
        }
        for mut test in selected {
            let is_new =
                |target: &&Target| test.hits.contains(&target.id) && covered.insert(target.id.clone());
            let targets = Vec::from_iter(job.outcome.targets.iter().filter(is_new));
            let aimed = TestEmitter::new(tested_file, job.function, &[], &[])
                .empty_test("", &targets, Writer::State)
                .recipe;
            let recipe = &mut test.recipe;
            (recipe.targets, recipe.target_construct, recipe.justification_notes) =
                (aimed.targets, aimed.target_construct, aimed.justification_notes);
            let note = |mutant: &String| {
                Note::new("Critic", Some(mutant), "It is the first test to kill this mutant.")
            };
            recipe.justification_notes.extend(test.kills.iter().map(note));
            job.outcome.tests.push(test);
        }
    }
    Ok(())
}
