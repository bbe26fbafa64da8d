//! Runs one function's tests on its mutants, and keeps the fewest that lose no coverage and no kill. A test is kept only
//! if one of its assertions has failed on a mutant.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use vali_elem::criteria;
use vali_exec::Campaign;
use vali_mutate::Mutant;
use vali_mutate::verdict::{FEWEST_TELLING_MUTANTS, TestEnding, hang_limit};

use crate::engine::minimize::fewest_tests;
use crate::unit::emit::code::Test;
use crate::unit::emit::recipe::Oracle;
use crate::unit::run::coverage_goals::{Hits, Target};
use crate::unit::run::gtest::{self, Results};
use crate::unit::run::jobs::{Job, JobRunner};

/// On how many mutants a test is tried by itself, to see one of its assertions fail.
const MAX_PROOFS: usize = 12;

pub struct MutantTrials<'a> {
    pub campaign: &'a Campaign,
    /// Runs the program that has the tests and the mutants.
    pub jobs: &'a JobRunner<'a>,
    /// The function's mutants, each with its number in that program.
    pub mutants: Vec<(usize, &'a Mutant)>,
    pub targets: &'a [Target],
    /// What the function's other tests cover and kill.
    pub covered: Hits,
    pub killed: BTreeSet<String>,
}

/// The position of the test that a mutant fails, and how it ends.
type Kill = (usize, TestEnding);

/// Whether a check has failed in a test that ends so. A function's own `assert` ends the process.
fn is_failed_check(test: &Test, ending: TestEnding) -> bool {
    ending == TestEnding::Failed || ending.kills() && test.recipe.oracles.contains(&Oracle::OwnChecks)
}

impl MutantTrials<'_> {
    fn reaches(&self, test: &Test, mutant: &Mutant) -> bool {
        let mut lines = self.targets.iter().filter(|target| target.criterion == criteria::LINES);
        !lines.any(|target| target.line == mutant.line && !test.hits.contains(&target.id))
    }

    /// Runs the tests at `positions` on a mutant, with one job for each rank count, up to the first that fails.
    fn kill(
        &self,
        tests: &[Test],
        positions: &[usize],
        mutant: usize,
        timeout: Duration,
    ) -> Result<Option<Kill>> {
        // A test with a set-up reads best, so its job comes first. The others are kept only for what it misses.
        let set_up_ranks = positions.iter().map(|position| &tests[*position]).find(|test| test.has_set_up());
        let set_up_ranks = set_up_ranks.map(|test| test.rank_counts()[0]);
        let mut by_ranks = BTreeMap::<(bool, u32), Vec<usize>>::new();
        for position in positions {
            let ranks = tests[*position].rank_counts()[0];
            by_ranks.entry((set_up_ranks != Some(ranks), ranks)).or_default().push(*position);
        }
        for ((_, ranks), batch) in by_ranks {
            let name = |position: &usize| &*tests[*position].recipe.test_id;
            let job = gtest::job(&Vec::from_iter(batch.iter().map(name)), ranks, false);
            let results = Results::of(&self.jobs.run(Job { mutant, timeout: Some(timeout), ..job })?);
            if results.ending().kills() {
                // If a crash has lost the output, the first test is blamed only where it was alone.
                let failed = results.failed_test();
                let killer = batch
                    .iter()
                    .find(|position| batch.len() == 1 || failed.as_deref() == Some(name(position)));
                match killer {
                    Some(killer) => return Ok(Some((*killer, results.ending()))),
                    None => {
                        let mut alone =
                            batch.iter().map(|position| self.kill(tests, &[*position], mutant, timeout));
                        if let Some(kill) = alone.find_map(Result::transpose) {
                            return kill.map(Some);
                        }
                    }
                }
            }
        }
        Ok(None)
    }

    /// The tests to deliver, each with the mutants that it is the first to kill. `tests` start with the cheapest.
    pub fn select(&self, mut tests: Vec<Test>) -> Result<Vec<Test>> {
        let mut slowest = Duration::ZERO;
        let mut passing = Vec::new();
        for (position, test) in tests.iter().enumerate() {
            let trial = self.jobs.run(gtest::job(&[&test.recipe.test_id], test.rank_counts()[0], false))?;
            if Results::of(&trial).has_passed() {
                slowest = slowest.max(trial.elapsed);
                passing.push(position);
            } else {
                tracing::debug!("{} is dropped: {}", test.recipe.test_id, Results::of(&trial).account());
            }
        }
        // Most of that time goes into starting the job, which the limit of a test does not include.
        let timeout = hang_limit(slowest / 4);

        let try_all = |(number, mutant): &(usize, &Mutant)| {
            let reaching = passing.iter().copied().filter(|position| self.reaches(&tests[*position], mutant));
            self.kill(&tests, &Vec::from_iter(reaching), *number, timeout)
        };
        let mut kills = BTreeMap::<usize, Kill>::new();
        let alive = Vec::from_iter(
            self.mutants.iter().copied().filter(|(_, mutant)| !self.killed.contains(&mutant.id)),
        );
        self.campaign.for_each_in_order(&alive, try_all, |(number, _), kill| {
            kills.extend(kill.map(|kill| (*number, kill)));
            Ok(())
        })?;
        for (number, mutant) in &self.mutants {
            if let Some((killer, ending)) = kills.get(number) {
                tests[*killer].kills.insert(mutant.id.clone());
                let has_failed = is_failed_check(&tests[*killer], *ending);
                tests[*killer].has_killing_assertion |= has_failed;
            }
        }

        loop {
            // Each instance of a template is worth a test.
            let merits = |position: &usize| {
                let Test { hits, kills, recipe, .. } = &tests[*position];
                (
                    *position,
                    hits.difference(&self.covered).chain(kills).chain(&recipe.conditions.template_argument),
                )
            };
            let needed = fewest_tests(passing.iter().map(merits));
            let Some(&unproven) = needed.iter().find(|position| {
                !tests[**position].has_killing_assertion && self.can_be_proven(&tests[**position])
            }) else {
                return Ok(needed.into_iter().map(|position| std::mem::take(&mut tests[position])).collect());
            };
            if self.fails_an_assertion(&tests, unproven, &kills, timeout)? {
                tests[unproven].has_killing_assertion = true;
            } else {
                tracing::debug!(
                    "{} is dropped: its assertions fail on no mutant",
                    tests[unproven].recipe.test_id
                );
                passing.retain(|position| *position != unproven);
            }
        }
    }

    fn can_be_proven(&self, test: &Test) -> bool {
        self.mutants.iter().filter(|(_, mutant)| self.reaches(test, mutant)).count() >= FEWEST_TELLING_MUTANTS
    }

    /// Tries one test on the mutants that have changed other tests' results, and then on those that have not been tried.
    fn fails_an_assertion(
        &self,
        tests: &[Test],
        position: usize,
        kills: &BTreeMap<usize, Kill>,
        timeout: Duration,
    ) -> Result<bool> {
        let mut reached =
            Vec::from_iter(self.mutants.iter().filter(|(_, mutant)| self.reaches(&tests[position], mutant)));
        reached.retain(|(number, _)| kills.get(number).is_none_or(|(killer, _)| *killer != position));
        reached.sort_by_key(|(number, mutant)| match kills.get(number) {
            Some((_, TestEnding::Failed)) => 0,
            _ => 1 + u8::from(!self.killed.contains(&mutant.id)) + 2 * u8::from(mutant.misdirects_messages()),
        });
        for (number, _) in reached.into_iter().take(MAX_PROOFS) {
            let kill = self.kill(tests, &[position], *number, timeout)?;
            if kill.is_some_and(|(_, ending)| is_failed_check(&tests[position], ending)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
