//! Looks for a message race in a function: a result that depends on which message a wildcard receive takes.
//!
//! Only the results on the rank of the wildcard count. Workers rightly get other tasks when their requests
//! arrive in another order, but the rank that collects the results should end with the same results.

use std::collections::BTreeMap;

use anyhow::Result;
use vali_eval::{Run, Schedule};

use super::bug::Bug;
use crate::engine::races::{self, Behaviour, Observed, Rerun};
use crate::unit::emit::assertions::brief;
use crate::unit::oracle::{self, Expected, RecordedCase};
use crate::unit::plan::Plan;
use crate::unit::run::arrival_order::order_of;
use crate::unit::run::case::Case;
use crate::unit::run::case_runner::{CaseResult, CaseRunner};
use crate::unit::run::driver_output::Value;

/// What a call leaves on one rank.
#[derive(Clone, Default)]
struct RankResults {
    /// By the position of each observation that has not varied between runs, its C++ expression and its
    /// value. It is empty for a call that failed.
    values: BTreeMap<usize, (String, Value)>,
}

impl RankResults {
    fn new(plan: &Plan, expected: &Expected, rank: usize) -> RankResults {
        let on_rank = |(position, values): (&usize, &Vec<Option<Value>>)| {
            Some((*position, (plan.observations[*position].expression.clone(), values.get(rank)?.clone()?)))
        };
        RankResults { values: expected.values.iter().filter_map(on_rank).collect() }
    }

    /// The position of the first observation that is steady in both, and has another value in `other`.
    fn first_difference(&self, other: &RankResults) -> Option<usize> {
        let differs = |position: &usize| {
            other.values.get(position).is_some_and(|(_, value)| !self.values[position].1.accepts(value))
        };
        self.values.keys().copied().find(differs)
    }
}

impl Behaviour for RankResults {
    fn merge(&mut self, again: RankResults) {
        self.values.retain(|position, (_, value)| {
            again.values.get(position).is_some_and(|(_, found)| value.accepts(found))
        });
    }

    fn contrast(&self, other: &RankResults) -> Option<[String; 2]> {
        let position = self.first_difference(other)?;
        Some([self, other].map(|results| {
            let (expression, value) = &results.values[&position];
            format!("`{expression}` is {}", brief(value))
        }))
    }

    fn is_conclusive(&self) -> bool {
        !self.values.is_empty()
    }
}

/// A case that the engine may run again in other arrival orders.
struct Reruns<'a, 'r> {
    runner: &'a mut CaseRunner<'r>,
    case: &'a Case,
    /// The rank whose results are compared.
    rank: usize,
}

impl Rerun for Reruns<'_, '_> {
    type Behaviour = RankResults;

    fn run(&mut self, schedule: &Schedule, _is_guess: bool) -> Result<RankResults> {
        let result = self.runner.measure(&self.case.with_order(order_of(schedule)))?;
        let plan = &self.runner.plans[self.case.plan];
        Ok(match result.fault {
            Some(_) => RankResults::default(),
            None => RankResults::new(plan, &Expected::of(plan, &result.readings), self.rank),
        })
    }

    fn prefetch(&self, repeats: &[(&Schedule, usize)]) {
        self.runner.prefetch(|| repeats.iter().map(|(schedule, _)| self.case.with_order(order_of(schedule))));
    }
}

/// Runs a passing case in another arrival order. If that changes a result, the bug's test makes the call in both.
pub fn in_arrivals(runner: &mut CaseRunner, result: &CaseResult) -> Result<Option<Bug>> {
    let Some(other) = oracle::other_order(runner, result)? else { return Ok(None) };
    let Some(difference) = result.choices.first_difference(&other.choices) else { return Ok(None) };
    let rank = difference.rank.0 as usize;
    let mut runs = Vec::new();
    for run in [result, &other] {
        // Recording drops the values that come from memory which was never set.
        let Some(recorded) = oracle::record(runner, run)? else { return Ok(None) };
        let behaviour = RankResults::new(&runner.plans[run.case.plan], &recorded.expected, rank);
        runs.push(Observed { choices: run.choices.clone(), behaviour });
    }
    let mut reruns = Reruns { runner, case: &result.case, rank };
    let Some(race) = races::establish(&mut reruns, [&runs[0], &runs[1]])? else { return Ok(None) };
    let [first, second] = &race.sides;
    let Some(position) = first.behaviour.first_difference(&second.behaviour) else { return Ok(None) };

    // The test asserts nothing but that this one value is the same in both orders.
    let mut values = vec![None; result.readings.len()];
    values[rank] = Some(first.behaviour.values[&position].1.clone());
    let expected = Expected {
        ending: result.readings[0].ending.clone(),
        values: [(position, values)].into(),
        sent: None,
    };
    let orders = vec![order_of(&first.schedule), order_of(&second.schedule)];
    let case = result.case.with_order(&orders[0]);
    let recorded = RecordedCase { case, orders, rounds: 2, ..RecordedCase::new(result, expected) };
    Ok(Some(Bug { finding: race.finding(runner.goals.pcfg.program, &Run::default()), recorded }))
}
