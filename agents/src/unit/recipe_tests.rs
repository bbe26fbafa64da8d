//! Writes the test that a user's recipe describes (`vali gen --recipe`).
//!
//! The recipe gives the inputs, ranks, threads and arrival orders. The expected values are recorded from a run.

use anyhow::Result;

use super::emit::code::{Test, Writer};
use super::emit::emitter::TestEmitter;
use super::emit::naming;
use super::emit::recipe::Recipe;
use super::emit::review::Review;
use super::oracle::{self, RecordedCase};
use super::outcome::Outcome;
use super::run::case_runner::CaseRunner;
use crate::engine::critique::{Critique, CritiqueCode};

/// Adds the recipe's test to `outcome`, or else a warning and a review that say why there is none.
pub fn write(
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    recipe: &Recipe,
    outcome: &mut Outcome,
) -> Result<()> {
    match test_of(runner, emitter, recipe)? {
        Ok(test) => outcome.tests.push(test),
        Err(reason) => {
            outcome.warnings.push(format!("the recipe `{}` gives no test: {reason}", recipe.test_id));
            let history = vec![Critique::new(CritiqueCode::ErrFails, reason)];
            outcome
                .reviews
                .push(Review::of(&Test { recipe: recipe.clone(), history, ..Test::default() }, false));
        }
    }
    Ok(())
}

/// The inner error says why the recipe gives no test.
fn test_of(
    runner: &mut CaseRunner,
    emitter: &mut TestEmitter,
    recipe: &Recipe,
) -> Result<Result<Test, String>> {
    let conditions = &recipe.conditions;
    let result = match conditions.case(runner)? {
        Ok(case) => runner.measure(&case)?,
        Err(reason) => return Ok(Err(reason)),
    };
    // The user vouches for the inputs, so a finding on them is the function's fault.
    let finding = result.findings.first().cloned();
    let recorded = match (&finding, &result.fault) {
        (Some(_), _) => Some(RecordedCase::expecting_return(&result)),
        (None, Some(fault)) => return Ok(Err(format!("the call {fault}"))),
        (None, None) => oracle::record(runner, &result)?,
    };
    let Some(mut recorded) = recorded else { return Ok(Err("the call fails without probes".into())) };

    // The case has the first of the recipe's rank counts, thread counts and arrival orders.
    if result.case.ranks > 0 {
        recorded.ranks.extend(conditions.num_processes.iter().skip(1));
    }
    if result.case.threads > 0 {
        recorded.threads.extend(conditions.num_threads.iter().skip(1));
    }
    for order in conditions.schedules.iter().skip(1) {
        recorded.orders.push(order.clone());
        recorded.expected.narrow(&runner.measure(&result.case.with_order(order))?.readings);
    }
    recorded.rounds = conditions.rounds.unwrap_or(1);

    let mut test = emitter.test(&runner.plans, &recorded.into(), Writer::Recipe, finding);
    let mut names = recipe.test_id.rsplit('.').map(naming::camel_case);
    if let Some(name) = names.find(|name| name.starts_with(char::is_alphabetic)) {
        test.recipe.test_id = format!("{}.{name}", naming::suite_name(&test.recipe.function));
    }
    if !recipe.targets.is_empty() {
        test.recipe.targets.clone_from(&recipe.targets);
    }
    test.recipe.justification_notes.clone_from(&recipe.justification_notes);
    Ok(Ok(test))
}
