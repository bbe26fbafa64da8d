//! Takes one source file from its functions to delivered tests.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use vali_front::Parsed;

use super::build::compiler::{BuildCache, Variant};
use super::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use super::build::harness::Main;
use super::critic;
use super::emit::code::{self, Test};
use super::emit::suite::Suite;
use super::function;
use super::request::{Request, is_named};
use super::summary::{FunctionSummary, Summary};

fn chosen<'a>(request: &Request, parsed: &'a Parsed) -> Vec<FunctionUnderTest<'a>> {
    let wanted = Vec::from_iter(
        request
            .functions
            .iter()
            .chain(request.recipes.iter().map(|own| &own.function).filter(|_| request.functions.is_empty())),
    );
    let is_wanted = |name: &str| {
        if wanted.is_empty() { name != "main" } else { wanted.iter().any(|own| is_named(name, own)) }
    };
    let function = |definition: &'a vali_front::Definition| {
        Some(FunctionUnderTest { definition, callable: parsed.interface.functions.get(&definition.key)? })
    };
    parsed.functions_in_file().filter(|own| is_wanted(&own.name)).filter_map(function).collect()
}

/// Gives a number to each test whose name an earlier one has.
fn rename(tests: &mut [Test]) {
    let mut counts = HashMap::<String, usize>::new();
    for test in tests {
        let count = counts.entry(test.recipe.test_id.clone()).and_modify(|count| *count += 1).or_insert(1);
        test.recipe.test_id.extend((*count > 1).then(|| format!("Case{count}")));
    }
}

pub fn generate(
    request: &Request,
    build_cache: &BuildCache,
    parsed: &Parsed,
    suite: &mut Suite,
    summary: &mut Summary,
) -> Result<()> {
    let mut functions = chosen(request, parsed);
    if request.functions.is_empty() && request.recipes.is_empty() {
        let before = functions.len();
        functions.retain(|own| !suite.has_tests(&parsed.compilation.file, &own.definition.key));
        summary.already_tested += before - functions.len();
    }
    if functions.is_empty() {
        return Ok(());
    }
    (request.progress)("building the harness");
    let mut tested_file = FileUnderTest::new(request.sources, build_cache, parsed, &functions)?;
    let pattern_matches = vali_analyze::areas(parsed, request.patterns);
    let mut outcomes = Vec::new();
    for function in functions {
        let lines = function.lines(parsed);
        let own = Vec::from_iter(
            pattern_matches
                .iter()
                .filter(|pattern_match| {
                    pattern_match.function == function.definition.name && lines.contains(&pattern_match.line)
                })
                .cloned(),
        );
        outcomes.push((function, function::generate(request, &mut tested_file, function, &own)?));
    }
    summary.warnings.append(&mut tested_file.warnings);
    let (unrun, unmeasured): (Vec<_>, Vec<_>) = outcomes
        .iter_mut()
        .filter(|(_, own)| own.targets.is_empty())
        .map(|(function, own)| (*function, own))
        .unzip();
    unmeasured
        .into_iter()
        .zip(request.run_options().targets(&tested_file, &unrun)?)
        .for_each(|(outcome, targets)| outcome.targets = targets);

    (request.progress)("running the finished tests");
    let name = suite.free_name(tested_file.file());
    let mut tests =
        Vec::from_iter(outcomes.iter_mut().flat_map(|(_, outcome)| std::mem::take(&mut outcome.tests)));
    rename(&mut tests);
    let case = std::path::absolute(request.out.join(format!("{name}.cpp")))?;
    tests
        .iter_mut()
        .flat_map(|test| &mut test.finding)
        .for_each(|finding| finding.case = Some(case.to_string_lossy().into()));
    let mut reviews =
        Vec::from_iter(outcomes.iter_mut().flat_map(|(_, outcome)| std::mem::take(&mut outcome.reviews)));
    let tests = critic::converge(request, &tested_file, tests, &mut reviews)?;
    let tests = Vec::from_iter(&tests);
    let of = |function: &FunctionUnderTest| {
        Vec::from_iter(tests.iter().copied().filter(|test| {
            test.function_lines.0 == *function.lines(parsed).start()
                && test.recipe.function == function.definition.name
        }))
    };
    let text = code::file_text(tested_file.preamble, &tests).0;
    if !tests.is_empty() {
        let whole = tested_file.build(
            &build_cache.write_file(critic::FILE, text.as_bytes())?,
            Main::Tests,
            Variant::Plain,
        )?;
        whole.map_err(|error| {
            anyhow!(
                "the tests of {} don't compile together: {}",
                tested_file.file().display(),
                error.summary()
            )
        })?;
        let keys = outcomes
            .iter()
            .filter(|(function, _)| !of(function).is_empty())
            .map(|(function, _)| function.definition.key.clone());
        summary.files.push(suite.deliver(&tested_file, &name, &text, &tests, keys.collect())?);
    }
    summary.review_files.extend(suite.write_reviews(&name, &reviews)?);
    summary.findings.extend(tests.iter().flat_map(|test| test.finding.clone()));
    summary.reviews.extend(reviews);
    for (function, outcome) in outcomes {
        for warning in &outcome.warnings {
            if !summary.warnings.contains(warning) {
                summary.warnings.push(warning.clone());
            }
        }
        summary.functions.push(FunctionSummary::new(parsed, function, outcome, &of(&function)));
    }
    Ok(())
}
