//! Holds a function's tests against the mutants that the generator may see, and finds more tests for the survivors.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use crate::engine::budget::Budget;
use anyhow::Result;

use super::oracle::{self, Expected, FILLERS, SelectedCase};
use super::run::case::Case;
use super::run::case_runner::{CaseRunner, fault};
use super::run::case_space::{neighbours, wander};
use super::run::driver_output::{Ending, Reading};
use super::search::{Found, simplify};

/// How many cases are tried on each mutant that survives.
const POOL: usize = 160;
/// How many of those may fail on the original, at each rank count, before the rest are left.
const MAX_RESTARTS: usize = 10;
/// How many cases that seem to kill a mutant are looked into.
const MAX_SUSPECTS: usize = 3;
/// A mutant that takes this much longer than the original is taken to hang.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);

fn wait(microseconds: u64) -> Option<Duration> {
    Some(SHORTEST_WAIT + Duration::from_micros(20 * microseconds))
}

/// The tests at `among` in the jobs that they share: each job's positions, calls and time-out.
fn batches(chosen: &[SelectedCase], among: &[usize]) -> Vec<(Vec<usize>, Vec<Case>, Option<Duration>)> {
    // A test that ends its process, or repeats its call, has a job to itself.
    let mut groups = BTreeMap::<(usize, u32), Vec<usize>>::new();
    for &index in among {
        let recorded = &chosen[index].recorded;
        let is_apart = recorded.rounds > 1 || matches!(recorded.expected.ending, Ending::Exited(_));
        groups.entry((if is_apart { index + 1 } else { 0 }, recorded.case.ranks)).or_default().push(index);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|((apart, _), members)| (*apart, members[0]));
    let batch = |(_, members): (_, Vec<usize>)| {
        let calls = Vec::from_iter(members.iter().flat_map(|index| chosen[*index].recorded.calls()));
        let time = members.iter().map(|index| chosen[*index].recorded.microseconds).max().unwrap_or(0);
        (members, calls, wait(time))
    };
    groups.into_iter().map(batch).collect()
}

/// The position of the first of `chosen`, among those at `among`, that kills the mutant.
fn killer(
    runner: &mut CaseRunner,
    chosen: &mut [SelectedCase],
    among: &[usize],
    mutant: usize,
) -> Result<Option<usize>> {
    for (members, calls, timeout) in batches(chosen, among) {
        let (mut readings, mut first) = (runner.batch(&calls, mutant, timeout, 0)?.into_iter(), None);
        for index in members {
            let SelectedCase { recorded, has_killing_assertion, .. } = &mut chosen[index];
            let own = Vec::from_iter(readings.by_ref().take(recorded.calls().len()));
            // An agreement is only broken by results that differ from each other.
            let mut expected = recorded.expected.clone();
            if let Some(first) = own.first().filter(|_| recorded.rounds > 1) {
                expected.values.iter_mut().for_each(|(index, values)| {
                    values
                        .iter_mut()
                        .zip(first)
                        .for_each(|(value, own)| *value = value.as_ref().and(own.values.get(index).cloned()))
                });
            }
            let has_ended = |all: &Vec<Reading>| {
                all.iter().all(|own| !matches!(own.ending, Ending::Unfinished | Ending::Stuck))
            };
            *has_killing_assertion |= own.iter().any(|all| has_ended(all) && !expected.holds(all));
            first = first.or(own.iter().any(|all| !expected.holds(all)).then_some(index));
        }
        if first.is_some() {
            return Ok(first);
        }
    }
    Ok(None)
}

/// Cases near the chosen ones that pass on the original, with what they give, by rank count.
fn pool(
    runner: &mut CaseRunner,
    found: &Found,
    chosen: &[SelectedCase],
    seed: u64,
) -> Result<Vec<Vec<(Case, Expected, u64)>>> {
    let parents = Vec::from_iter(
        chosen.iter().map(|own| &own.recorded).filter(|own| own.rounds == 1).map(|own| own.case.clone()),
    );
    let mut random = fastrand::Rng::with_seed(seed);
    let mut cases = Vec::from_iter(
        parents
            .iter()
            .take(1)
            .flat_map(|parent| neighbours(runner, parent))
            .map(|(_, case)| case)
            .take(POOL / 2),
    );
    cases.extend(found.valid().map(|own| own.case.clone()).take(POOL / 4));
    cases.extend(parents.iter().cycle().take(2 * POOL).map(|parent| wander(runner, parent, &mut random)));
    let mut seen = HashSet::<Case>::from_iter(
        found.tried.iter().filter(|own| own.fault.is_some()).map(|own| own.case.clone()),
    );
    cases.retain(|case| seen.insert(case.clone()));
    cases.truncate(POOL);

    let mut by_ranks = BTreeMap::<u32, Vec<Case>>::new();
    cases.into_iter().for_each(|case| by_ranks.entry(case.ranks).or_default().push(case));
    let mut groups = Vec::new();
    for cases in by_ranks.into_values() {
        let (mut rest, mut group) = (&cases[..], Vec::new());
        for _ in 0..MAX_RESTARTS {
            let readings = runner.batch(rest, 0, wait(0), FILLERS[0])?;
            for (case, own) in rest.iter().zip(&readings) {
                let (plan, time) =
                    (&runner.plans[case.plan], own.iter().map(|own| own.microseconds).max().unwrap_or(0));
                let passes = fault(plan, own).is_none() && !matches!(own[0].ending, Ending::Exited(_));
                group.extend(passes.then(|| (case.clone(), Expected::of(plan, own), time)));
            }
            rest = &rest[readings.len().max(1).min(rest.len())..];
        }
        let again = runner.batch(
            &Vec::from_iter(group.iter().map(|(case, ..)| case.clone())),
            0,
            wait(0),
            FILLERS[1],
        )?;
        group.truncate(
            again.iter().zip(&group).take_while(|(own, (_, expected, _))| expected.ends_like(own)).count(),
        );
        group.iter_mut().zip(&again).for_each(|((_, expected, _), own)| expected.narrow(own));
        groups.push(group);
    }
    Ok(groups)
}

/// A new test that kills the mutant.
fn find_killing_input(
    runner: &mut CaseRunner,
    pool: &mut [Vec<(Case, Expected, u64)>],
    mutant: usize,
) -> Result<Option<SelectedCase>> {
    let mut suspects = 0;
    let batch = |group: &[(Case, Expected, u64)]| {
        let time = group.iter().map(|own| own.2).max().unwrap_or(0);
        (Vec::from_iter(group.iter().map(|(case, ..)| case.clone())), mutant, wait(time))
    };
    runner.expect_batches(|| pool.iter().map(|group| batch(group)));
    for group in pool {
        loop {
            let (cases, _, timeout) = batch(group);
            let readings = runner.batch(&cases, mutant, timeout, 0)?;
            let Some(position) =
                group.iter().zip(&readings).position(|((_, expected, _), own)| !expected.holds(own))
            else {
                break;
            };
            let case = simplify(group.remove(position).0, |simpler| {
                let simpler = std::slice::from_ref(simpler);
                let original = runner.batch(simpler, 0, wait(0), 0)?.pop().unwrap_or_default();
                let plan = &runner.plans[simpler[0].plan];
                let Some(expected) = fault(plan, &original).is_none().then(|| Expected::of(plan, &original))
                else {
                    return Ok(false);
                };
                Ok(!expected.holds(&runner.batch(simpler, mutant, wait(0), 0)?.pop().unwrap_or_default()))
            })?;
            let tried = runner.measure(&case)?;
            let is_calm = |runner: &mut CaseRunner| {
                anyhow::Ok(
                    tried.case.threads == 0
                        || runner
                            .races(&Case { threads: 4, ..tried.case.clone() })?
                            .is_none_or(|own| own.is_empty()),
                )
            };
            if tried.fault.is_none()
                && is_calm(runner)?
                && let Some(recorded) = oracle::record(runner, &tried)?
            {
                let mut own = [SelectedCase::from(oracle::widen(runner, &tried, recorded)?)];
                // A kill that depends on timing is not worth a test.
                if killer(runner, &mut own, &[0], mutant)?.is_some()
                    && killer(runner, &mut own, &[0], mutant)?.is_some()
                {
                    return Ok(own.into_iter().next());
                }
            }
            suspects += 1;
            if suspects >= MAX_SUSPECTS {
                return Ok(None);
            }
        }
    }
    Ok(None)
}

/// Credits each mutant that is not in `killed` to a test. With `found`, it adds tests to kill more.
pub fn select(
    runner: &mut CaseRunner,
    chosen: &mut Vec<SelectedCase>,
    killed: &BTreeSet<String>,
    found: Option<&Found>,
    seed: u64,
    budget: Budget,
) -> Result<()> {
    let start = runner.spent();
    let (mutants, mut others) = (runner.mutants.clone(), None);
    let alive = Vec::from_iter(mutants.iter().filter(|(_, mutant)| !killed.contains(&mutant.id)));
    for (turn, (number, mutant)) in alive.iter().enumerate() {
        if budget.is_used_up(runner.spent().since(start)) || chosen.is_empty() {
            break;
        }
        let all = Vec::from_iter(0..chosen.len());
        // Most mutants die in their first job.
        runner.expect_batches(|| {
            let (_, calls, timeout) = batches(chosen, &all).swap_remove(0);
            alive[turn..].iter().map(move |(number, _)| (calls.clone(), *number, timeout))
        });
        let mut index = killer(runner, chosen, &all, *number)?;
        if let Some(found) = found.filter(|_| index.is_none()) {
            let pool = match &mut others {
                Some(pool) => pool,
                None => others.insert(pool(runner, found, chosen, seed)?),
            };
            index = find_killing_input(runner, pool, *number)?
                .map(|choice| chosen.push(choice))
                .map(|()| chosen.len() - 1);
        }
        index.into_iter().for_each(|index| _ = chosen[index].kills.insert(mutant.id.clone()));
    }
    for index in 0..chosen.len() {
        let ran = Vec::from_iter(
            runner
                .targets
                .iter()
                .filter(|own| chosen[index].recorded.hits.contains(&own.id))
                .map(|own| own.line),
        );
        let met = mutants
            .iter()
            .filter(|(_, own)| ran.contains(&own.line) && !["peer", "tag", "root"].contains(&own.operator));
        for (number, _) in met.rev().take(4) {
            if !chosen[index].has_killing_assertion && !budget.is_used_up(runner.spent().since(start)) {
                killer(runner, chosen, &[index], *number)?;
            }
        }
    }
    Ok(())
}
