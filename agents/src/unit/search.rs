//! Searches a function's inputs, ranks, threads and arrival orders for cases that cover its targets.

use std::collections::{BTreeSet, HashSet, VecDeque};

use crate::engine::budget::Budget;
use anyhow::Result;

use super::plan::Purpose;
use super::run::case::Case;
use super::run::case_runner::{CaseResult, CaseRunner, order_of};
use super::run::case_space::{first_case, neighbours, wander};
use super::run::coverage_goals::{CORE, Hits};

/// How many runs in a row may gain nothing: while lines or branches are left, and after that.
const PATIENCE: [usize; 2] = [70, 14];

#[derive(Default)]
pub struct Found {
    /// Every run, in order.
    pub tried: Vec<CaseResult>,
    /// The positions of those that passed and covered something new.
    pub gains: Vec<usize>,
    pub hits: Hits,
}

impl Found {
    pub fn valid(&self) -> impl Iterator<Item = &CaseResult> {
        self.tried.iter().filter(|own| own.fault.is_none())
    }
}

/// What choosing a case changes.
#[derive(Clone, Default)]
struct Untried {
    seen: HashSet<Case>,
    queue: VecDeque<Case>,
    random: fastrand::Rng,
}

struct Search<'a, 'l> {
    runner: &'a mut CaseRunner<'l>,
    found: &'a mut Found,
    untried: Untried,
    /// The cases to vary.
    parents: Vec<Case>,
    /// The positions of failed runs that got further than any before them, and may be a step from passing.
    scouts: Vec<usize>,
}

impl Search<'_, '_> {
    /// Whether it got anywhere new.
    fn run(&mut self, mut case: Case) -> Result<bool> {
        let mut tried = self.runner.measure(&case)?;
        let new = Hits::from_iter(tried.hits.difference(&self.found.hits).cloned());
        self.untried.seen.insert(case.clone());
        if tried.fault.is_none() && !new.is_empty() {
            case = simplify(case, |simpler| {
                // What has been tried has been counted, so it gives nothing new.
                let own = self
                    .untried
                    .seen
                    .insert(simpler.clone())
                    .then(|| self.runner.measure(simpler))
                    .transpose()?;
                Ok(own
                    .filter(|own| own.fault.is_none() && own.hits.is_superset(&new))
                    .map(|own| tried = own)
                    .is_some())
            })?;
        }
        let instance = |case: &Case| &self.runner.plans[case.plan].template_argument;
        let is_valid = tried.fault.is_none();
        let is_first = !self.found.valid().any(|own| own.case.plan == case.plan);
        let is_new_type = !self.found.valid().any(|own| instance(&own.case) == instance(&case));
        let gains = is_valid
            && (!tried.hits.is_subset(&self.found.hits)
                || is_new_type && (instance(&case).is_some() || self.found.hits.is_empty()));
        if gains {
            self.found.hits.extend(tried.hits.iter().cloned());
            self.found.gains.push(self.found.tried.len());
            let others = tried
                .choices
                .alternatives
                .iter()
                .take(3)
                .map(|other| order_of(&tried.choices.schedule_for(other)));
            self.untried.queue.extend(others.map(|order| Case { order, ..case.clone() }));
        }
        let is_unseen = |id: &String| !self.found.tried.iter().any(|own| own.hits.contains(id));
        let scouts = !is_valid && new.iter().any(is_unseen);
        self.scouts.extend(scouts.then_some(self.found.tried.len()));
        if gains || is_valid && is_first {
            self.parents.push(case.clone());
        }
        // A buffer of unknown length may just be too short.
        let room = self.runner.plans[case.plan]
            .inputs
            .iter()
            .position(|input| input.purpose == Purpose::UnknownCapacity);
        if let Some(room) = room.filter(|room| {
            case.choices[*room] < if is_first { 3 } else { 1 }
                && tried.fault.as_ref().is_some_and(|own| own.contains("overflow"))
        }) {
            self.untried.queue.push_front(case.with_choice(room, case.choices[room] + 1));
        }
        self.untried.seen.extend([case, tried.case.clone()]);
        self.found.tried.push(tried);
        Ok(gains || scouts)
    }

    /// Starts `case`, and those that follow it if none of them gets anywhere new.
    fn expect(&self, case: &Case, lines: &BTreeSet<u32>) {
        self.runner.expect(|| {
            let (mut untried, mut runs) = (self.untried.clone(), self.found.tried.len());
            let following = std::iter::successors(Some(case.clone()), move |latest| {
                untried.seen.insert(latest.clone());
                runs += 1;
                self.next(&mut untried, runs, lines)
            });
            following.take(self.runner.parallel_jobs())
        });
    }

    /// The case to try after so many `runs`. `lines` hold the lines and branches that are left.
    fn next(&self, untried: &mut Untried, runs: usize, lines: &BTreeSet<u32>) -> Option<Case> {
        while let Some(case) = untried.queue.pop_front() {
            let is_spare = self.runner.plans[case.plan].style.has_spare_capacity
                && !self.parents.is_empty()
                && lines.is_empty();
            if !untried.seen.contains(&case) && !is_spare {
                return Some(case);
            }
        }
        let firsts = Vec::from_iter((0..self.runner.plans.len()).map(|plan| first_case(self.runner, plan)));
        let scouts = self.scouts.iter().rev().map(|index| &self.found.tried[*index]);
        let is_open = |id: &String| {
            !self.found.hits.contains(id)
                && self.runner.targets.iter().any(|own| own.id == *id && CORE.contains(&own.criterion))
        };
        let scouts = scouts.filter(|own| own.hits.iter().any(is_open)).map(|own| own.case.clone());
        let parents = Vec::from_iter(
            self.parents
                .iter()
                .cloned()
                .chain(scouts)
                .chain(firsts.into_iter().filter(|_| self.parents.is_empty())),
        );
        let is_aimed = |input: &Option<usize>, case: &Case| {
            let Some(input) = input.map(|input| &self.runner.plans[case.plan].inputs[input]) else {
                return true;
            };
            match lines.is_empty() {
                true => {
                    matches!(input.purpose, Purpose::Length | Purpose::Peer)
                        || input.purpose == Purpose::Other && !input.decided_lines.is_empty()
                }
                false => !input.decided_lines.is_disjoint(lines),
            }
        };
        // In turn: what decides an open condition, any one change, and several.
        let (turn, start) = (runs % 4, runs / 4 + runs % 4);
        let rotated = || (0..parents.len()).map(|index| &parents[(start + index) % parents.len()]);
        let near = || {
            rotated()
                .flat_map(|parent| neighbours(self.runner, parent))
                .filter(|(_, case)| !untried.seen.contains(case))
        };
        let aimed = near()
            .find(|(input, case)| is_aimed(input, case))
            .filter(|_| turn != 1 && turn != 3 || lines.is_empty());
        let chosen = aimed.or_else(|| near().next().filter(|_| turn != 3)).map(|(_, case)| case);
        let mut far = (0..50).map(|_| {
            wander(self.runner, &parents[untried.random.usize(..parents.len())], &mut untried.random)
        });
        chosen.or_else(|| far.find(|case| !untried.seen.contains(case)))
    }
}

/// Goes on from what `found` holds.
pub fn search(runner: &mut CaseRunner, found: &mut Found, seed: u64, budget: Budget) -> Result<()> {
    let start = runner.spent();
    let mut queue = VecDeque::from_iter((0..runner.plans.len()).map(|plan| first_case(runner, plan)));
    queue.extend(
        neighbours(runner, &first_case(runner, 0))
            .into_iter()
            .filter(|(input, _)| input.is_none())
            .map(|(_, case)| case),
    );
    let (random, parents) =
        (fastrand::Rng::with_seed(seed), found.valid().map(|own| own.case.clone()).collect());
    let mut search = Search {
        untried: Untried { seen: found.tried.iter().map(|own| own.case.clone()).collect(), queue, random },
        runner,
        found,
        parents,
        scouts: Vec::new(),
    };
    let mut idle = 0;
    loop {
        let open = Vec::from_iter(
            search.runner.targets.iter().filter(|target| !search.found.hits.contains(&target.id)),
        );
        let lines = BTreeSet::from_iter(
            open.iter().filter(|target| CORE.contains(&target.criterion)).map(|target| target.line),
        );
        // Without MPI, a run takes a fraction of the time.
        let patience =
            PATIENCE[usize::from(lines.is_empty())] * if search.runner.plans[0].has_mpi() { 1 } else { 3 };
        let is_done = search.untried.queue.is_empty() && (open.is_empty() || idle >= patience);
        let is_late = budget.is_used_up(search.runner.spent().since(start)) && !search.found.tried.is_empty();
        let mut untried = std::mem::take(&mut search.untried);
        let next =
            (!is_done && !is_late).then(|| search.next(&mut untried, search.found.tried.len(), &lines));
        let Some(case) = next.flatten() else { return Ok(()) };
        search.untried = untried;
        search.expect(&case, &lines);
        idle = if search.run(case)? { 0 } else { idle + 1 };
    }
}

/// Puts back the first value of each input that `serves` can do without, since a test should differ from the
/// typical one only where it must.
pub fn simplify(mut case: Case, mut serves: impl FnMut(&Case) -> Result<bool>) -> Result<Case> {
    let changed = Vec::from_iter((0..case.choices.len()).filter(|input| case.choices[*input] > 0));
    for input in changed.iter().rev().filter(|_| changed.len() > 1) {
        let simpler = Case { order: String::new(), ..case.with_choice(*input, 0) };
        if serves(&simpler)? {
            case = simpler;
        }
    }
    Ok(case)
}
