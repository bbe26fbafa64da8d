//! Takes one source file from its functions to a delivered file of tests.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use vali_front::{Definition, Parsed};
use vali_model::interface::{GlobalVariable, TypeShape};

use super::build::compiler::{BuildCache, Variant};
use super::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use super::build::harness::Main;
use super::build::preamble::Demands;
use super::candidates;
use super::critic::{self, TestFile};
use super::emit::code::Test;
use super::emit::suite::{Achieved, Suite, TestedFunction};
use super::outcome::Outcome;
use super::request::Request;
use super::state::FunctionCalls;
use super::summary::{FunctionSummary, Summary};
use crate::engine::function_names::is_named;

/// A function's tests are *weak* if they kill less than this part of its mutants. A later run tries to improve on them.
const ENOUGH_KILLS: f64 = 0.6;

/// Whether the user has asked for tests of certain functions, whatever tests they have already.
fn names_functions(request: &Request) -> bool {
    !request.functions.is_empty() || !request.recipes.is_empty()
}

/// The requested functions, without those that have good tests already. Those are counted in `summary`.
pub fn open_functions<'a>(
    request: &Request,
    parsed: &'a Parsed,
    suite: &Suite,
    summary: &mut Summary,
) -> Vec<FunctionUnderTest<'a>> {
    let mut functions = requested_functions(request, parsed);
    let is_done = |function: &mut FunctionUnderTest| {
        !names_functions(request)
            && suite.to_improve_on(&parsed.compilation.file, &function.definition.key).is_none()
    };
    summary.already_tested += functions.extract_if(.., is_done).count();
    functions
}

/// Generates the tests of one file's functions, each of which has its recorded calls. It delivers them to `suite`, and
/// adds an account of them to `summary`.
pub fn generate(
    request: &Request,
    build_cache: &BuildCache,
    parsed: &Parsed,
    (functions, recorded): (&[FunctionUnderTest], &[FunctionCalls]),
    suite: &mut Suite,
    summary: &mut Summary,
) -> Result<()> {
    (request.progress)("building the harness");
    let path = &parsed.compilation.file;
    let mut calls = recorded.iter().flat_map(|function| &function.calls);
    let private_part = calls.any(|captured| captured.call.needs.has_private_part_of(path))
        || functions.iter().any(|function| names_private_pointer(parsed, *function));
    let home_unit = recorded.iter().find_map(|function| function.home_unit.as_ref());
    let demands = Demands { private_part, home_unit };
    let mut tested_file = FileUnderTest::new(request.sources, build_cache, parsed, functions, demands)?;
    let name = suite.free_name(path);
    let mut outcomes = candidates::generate(request, &mut tested_file, &name, functions, recorded)?;
    summary.warnings.append(&mut tested_file.warnings);
    let earlier =
        Vec::from_iter(functions.iter().map(|function| suite.to_improve_on(path, &function.definition.key)));
    for (outcome, earlier) in outcomes.iter_mut().zip(&earlier).filter(|_| !names_functions(request)) {
        earlier.iter().for_each(|earlier| keep_improvements(outcome, earlier));
    }

    (request.progress)("running the finished tests");
    let mut tests: Vec<Test> = outcomes.iter_mut().flat_map(|outcome| outcome.tests.drain(..)).collect();
    make_names_unique(&mut tests);
    let delivered_path = std::path::absolute(request.out.join(format!("{name}.cpp")))?;
    for finding in tests.iter_mut().flat_map(|test| &mut test.finding) {
        finding.case = Some(delivered_path.to_string_lossy().into());
    }
    let mut reviews = outcomes.iter_mut().flat_map(|outcome| outcome.reviews.drain(..)).collect();
    let tests = critic::converge(request, &tested_file, tests, &mut reviews)?;
    let tests: Vec<&Test> = tests.iter().collect();
    // Overloads have one name, so a function is known by its first line too.
    let tests_of = |function: &FunctionUnderTest| -> Vec<&Test> {
        let is_of_function = |test: &&Test| {
            test.function_lines.0 == *function.lines(parsed).start()
                && test.recipe.function == function.definition.name
        };
        tests.iter().copied().filter(is_of_function).collect()
    };
    if !tests.is_empty() {
        let tested = |((function, outcome), earlier): ((&FunctionUnderTest, &Outcome), &Option<Achieved>)| {
            let tests = Some(tests_of(function)).filter(|tests| !tests.is_empty())?;
            Some((
                function.definition.key.clone(),
                achieved_if_weak(outcome, &tests, earlier.clone().unwrap_or_default()),
            ))
        };
        let keys = functions.iter().zip(&outcomes).zip(&earlier).filter_map(tested).collect();
        summary.files.push(deliver(&tested_file, suite, &name, &tests, keys)?);
    }

    summary.review_files.extend(suite.write_reviews(&name, &reviews)?);
    // Several recorded calls may show one bug.
    for finding in tests.iter().flat_map(|test| &test.finding) {
        if !summary.findings.iter().any(|known| known.kind == finding.kind && known.sites == finding.sites) {
            summary.findings.push(finding.clone());
        }
    }
    summary.training_examples.extend(tests.iter().flat_map(|test| test.training_example.clone()));
    summary.reviews.extend(reviews);
    for (function, outcome) in functions.iter().zip(outcomes) {
        for warning in &outcome.warnings {
            if !summary.warnings.contains(warning) {
                summary.warnings.push(warning.clone());
            }
        }
        if outcome.adds_nothing {
            summary.already_tested += 1;
        } else {
            summary.functions.push(FunctionSummary::new(parsed, *function, outcome, &tests_of(function)));
        }
    }
    Ok(())
}

/// Whether a function names a global pointer that only its own file declares. Unless a test sets that, it is null.
fn names_private_pointer(parsed: &Parsed, function: FunctionUnderTest) -> bool {
    let is_private_pointer = |global: &GlobalVariable| {
        matches!(global.ty.shape, TypeShape::Pointer(_))
            && !global.has_initializer
            && parsed.compilation.file == Path::new(&global.declared_in)
    };
    let mut names = parsed.source.names(&function.definition.span);
    names.any(|name| parsed.interface.globals.get(&name).is_some_and(is_private_pointer))
}

/// Drops the tests that add nothing to a function's `earlier` ones, if it has any.
fn keep_improvements(outcome: &mut Outcome, earlier: &Achieved) {
    if earlier.covered.is_empty() && earlier.killed.is_empty() {
        return;
    }
    let open = outcome
        .targets
        .iter()
        .filter(|target| target.is_line_or_branch() && !earlier.covered.contains(&target.id));
    let open = Vec::from_iter(open.map(|target| &target.id));
    outcome.tests.retain(|test| {
        !test.kills.is_subset(&earlier.killed) || open.iter().any(|id| test.hits.contains(*id))
    });
    outcome.adds_nothing = outcome.tests.is_empty();
}

/// What `tests` achieve together with the `earlier` ones, if that is weak. The test of a bug is never weak.
fn achieved_if_weak(outcome: &Outcome, tests: &[&Test], earlier: Achieved) -> Option<Achieved> {
    let mut all = earlier;
    for test in tests {
        let covered = outcome
            .targets
            .iter()
            .filter(|target| target.is_line_or_branch() && test.hits.contains(&target.id));
        all.covered.extend(covered.map(|target| target.id.clone()));
        all.killed.extend(test.kills.iter().cloned());
    }
    let is_weak = (all.killed.len() as f64) < ENOUGH_KILLS * outcome.shown_mutants as f64;
    (is_weak && tests.iter().all(|test| test.finding.is_none())).then_some(all)
}

/// Adds `tests` to `suite` as the file `name`, and returns its path. `keys` are the functions that they test.
pub fn deliver(
    tested_file: &FileUnderTest,
    suite: &mut Suite,
    name: &str,
    tests: &[&Test],
    keys: Vec<TestedFunction>,
) -> Result<PathBuf> {
    let file = TestFile::write(tested_file, tests)?;
    tested_file.build(&file.path, Main::Tests, Variant::Plain)?.map_err(|error| {
        anyhow!("the tests of {} don't compile together: {}", tested_file.file().display(), error.summary())
    })?;
    suite.deliver(tested_file, name, &file.text, tests, keys)
}

/// The functions that the user has named, or else those of the recipes, or else all but `main`.
pub fn requested_functions<'a>(request: &Request, parsed: &'a Parsed) -> Vec<FunctionUnderTest<'a>> {
    let mut names: Vec<&String> = request.functions.iter().collect();
    if names.is_empty() {
        names.extend(request.recipes.iter().map(|recipe| &recipe.function));
    }
    let is_requested = |definition: &&Definition| match names[..] {
        [] => definition.name != "main",
        _ => names.iter().any(|name| is_named(&definition.name, name)),
    };
    let with_signature = |definition: &'a Definition| {
        let callable = parsed.interface.functions.get(&definition.key);
        if callable.is_none() {
            tracing::debug!("`{}` has no signature that a test could call", definition.name);
        }
        Some(FunctionUnderTest { definition, callable: callable? })
    };
    parsed.functions_in_file().filter(is_requested).filter_map(with_signature).collect()
}

/// Adds a number to the name of each test whose name an earlier one has.
fn make_names_unique(tests: &mut [Test]) {
    let mut counts = HashMap::<String, usize>::new();
    for test in tests {
        let count = counts.entry(test.recipe.test_id.clone()).or_default();
        *count += 1;
        if *count > 1 {
            test.recipe.test_id += &format!("Case{count}");
        }
    }
}
