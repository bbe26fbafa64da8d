//! Searches a function's inputs, ranks, threads and arrival orders for cases that cover its targets.
//!
//! The typical case of each plan, in which every input has its first value, runs first. Most later cases are
//! *neighbours* of a case that gained coverage: they differ from it in one respect, preferably in an input
//! that decides a condition with an untaken outcome.

use std::collections::{BTreeSet, HashSet, VecDeque};

use anyhow::Result;

use super::plan::Purpose;
use super::run::arrival_order::order_of;
use super::run::case::Case;
use super::run::case_runner::{CaseResult, CaseRunner};
use super::run::case_space::{Neighbour, first_case, neighbours, random_walk};
use super::run::coverage_goals::{Hits, Target};
use super::run::fault::CallFault;
use crate::engine::budget::Budget;
use crate::engine::goals::Goals;
use crate::engine::schedules::{self, AimedQueue};

/// How many runs in a row may gain nothing while lines or branches are uncovered.
const PATIENCE_FOR_CODE: usize = 70;
/// How many runs in a row may gain nothing once only targets about MPI and OpenMP are uncovered.
const PATIENCE_FOR_REST: usize = 14;
/// How many other arrival orders are tried right after a case has gained coverage.
const ORDERS_PER_GAIN: usize = 3;
/// How many random walks may end at cases that have run, before the search gives up.
const MAX_WALKS: usize = 50;

/// The runs of one function's cases so far.
#[derive(Default)]
pub struct Found {
    /// The runs, in order. Of the runs that simplify a case, only the simplest that works is here.
    pub results: Vec<CaseResult>,
    /// The positions in `results` of the runs that are worth a test. They passed, and covered something new
    /// or were the first to call the function, or a template with their type.
    pub gains: Vec<usize>,
    /// The targets that those runs cover, or that tests by a model cover already.
    pub hits: Hits,
}

impl Found {
    pub fn passing(&self) -> impl Iterator<Item = &CaseResult> {
        self.results.iter().filter(|result| result.fault.is_none())
    }

    pub fn add_gain(&mut self, result: CaseResult) {
        self.hits.extend(result.hits.iter().cloned());
        self.gains.push(self.results.len());
        self.results.push(result);
    }
}

/// The state that choosing a case changes. A copy of it serves to guess the cases that will follow.
#[derive(Clone)]
struct Picker {
    seen: HashSet<Case>,
    /// The cases that go before all others.
    queue: VecDeque<Case>,
    /// The other arrival orders of passing runs, which it knows by their positions in [`Found::results`].
    schedules: AimedQueue,
    random: fastrand::Rng,
}

/// The state that only the result of a run changes.
struct Search<'a, 'r> {
    runner: &'a mut CaseRunner<'r>,
    found: &'a mut Found,
    goals: Goals<'r>,
    /// The cases whose neighbours are worth trying.
    parents: Vec<Case>,
    /// The positions of failed runs that reached a target before any other run, and may be a step from passing.
    near_misses: Vec<usize>,
}

/// Searches until the budget is used up or coverage stops growing. It goes on from what `found` holds. If
/// that is nothing, one case runs whatever the budget.
pub fn search(runner: &mut CaseRunner, found: &mut Found, seed: u64, budget: Budget) -> Result<()> {
    let start = runner.spent();
    let mut queue: VecDeque<Case> = (0..runner.plans.len()).map(|plan| first_case(runner, plan)).collect();
    let other_counts =
        neighbours(runner, &queue[0]).into_iter().filter(|neighbour| neighbour.changed_input.is_none());
    queue.extend(other_counts.map(|neighbour| neighbour.case));
    let mut picker = Picker {
        seen: found.results.iter().map(|result| result.case.clone()).collect(),
        queue,
        schedules: AimedQueue::new(seed),
        random: fastrand::Rng::with_seed(seed),
    };
    // Without MPI, a run takes a fraction of the time.
    let patience_factor = if runner.plans[0].has_mpi() { 1 } else { 3 };
    let mut search = Search {
        goals: runner.goals.for_search(runner.targets),
        parents: found.passing().map(|result| result.case.clone()).collect(),
        near_misses: Vec::new(),
        runner,
        found,
    };
    let mut runs_since_progress = 0;
    loop {
        let open_lines: BTreeSet<u32> = search
            .open_targets()
            .filter(|target| target.is_line_or_branch())
            .map(|target| target.line)
            .collect();
        let patience =
            patience_factor * if open_lines.is_empty() { PATIENCE_FOR_REST } else { PATIENCE_FOR_CODE };
        let is_exhausted = search.open_targets().next().is_none() || runs_since_progress >= patience;
        let is_out_of_budget = budget.is_used_up(search.runner.spent().since(start));
        if (picker.queue.is_empty() && is_exhausted) || (is_out_of_budget && !search.found.results.is_empty())
        {
            return Ok(());
        }
        let Some(case) = search.pick(&mut picker, search.found.results.len(), &open_lines) else {
            return Ok(());
        };
        search.prefetch(&picker, &case, &open_lines);
        let has_progressed = search.run(&mut picker, case)?;
        runs_since_progress = if has_progressed { 0 } else { runs_since_progress + 1 };
    }
}

impl Search<'_, '_> {
    fn open_targets(&self) -> impl Iterator<Item = &Target> {
        self.runner.targets.iter().filter(|target| !self.found.hits.contains(&target.id))
    }

    /// Runs a case. If it gains coverage, this returns the simplest case that gains the same, with its result.
    fn measure_simplest(&mut self, picker: &mut Picker, case: Case) -> Result<(Case, CaseResult)> {
        picker.seen.insert(case.clone());
        let mut result = self.runner.measure(&case)?;
        let gain: Hits = result.hits.difference(&self.found.hits).cloned().collect();
        if result.fault.is_some() || gain.is_empty() {
            return Ok((case, result));
        }
        let case = case.simplified(|simpler| {
            // A case that has run before did not have this gain.
            if !picker.seen.insert(simpler.clone()) {
                return Ok(false);
            }
            let simpler_result = self.runner.measure(simpler)?;
            let gains_the_same = simpler_result.fault.is_none() && simpler_result.hits.is_superset(&gain);
            if gains_the_same {
                result = simpler_result;
            }
            Ok(gains_the_same)
        })?;
        Ok((case, result))
    }

    /// Runs a case and takes in its result. Returns whether it reached anything new, passing or not.
    fn run(&mut self, picker: &mut Picker, case: Case) -> Result<bool> {
        let (case, result) = self.measure_simplest(picker, case)?;
        picker.seen.insert(result.case.clone());
        let position = self.found.results.len();
        let is_plan_unproven = !self.found.passing().any(|earlier| earlier.case.plan == case.plan);
        if let Some(fault) = &result.fault {
            self.retry_with_longer_buffers(picker, &case, fault, is_plan_unproven);
            let is_first_to_reach = |id: &String| {
                !self.found.hits.contains(id)
                    && !self.found.results.iter().any(|earlier| earlier.hits.contains(id))
            };
            let is_near_miss = result.hits.iter().any(is_first_to_reach);
            if is_near_miss {
                self.near_misses.push(position);
            }
            self.found.results.push(result);
            return Ok(is_near_miss);
        }

        // Each type that a template is called with gets a test, and so does a function with no targets.
        let type_of = |case: &Case| &self.runner.plans[case.plan].template_argument;
        let is_first_of_type = !self.found.passing().any(|earlier| type_of(&earlier.case) == type_of(&case));
        let has_gained = !result.hits.is_subset(&self.found.hits)
            || (is_first_of_type && (type_of(&case).is_some() || self.found.hits.is_empty()));
        self.goals.covered.merge((*result.coverage).clone());
        if has_gained || !case.order.is_empty() {
            picker.schedules.add(position, &result.choices, has_gained, &self.goals);
        }
        if has_gained || is_plan_unproven {
            self.parents.push(case);
        }
        if has_gained {
            self.found.add_gain(result);
            self.queue_other_orders(picker);
        } else {
            self.found.results.push(result);
        }
        Ok(has_gained)
    }

    /// A buffer whose length vali had to guess may just be too short.
    fn retry_with_longer_buffers(
        &self,
        picker: &mut Picker,
        case: &Case,
        fault: &CallFault,
        is_plan_unproven: bool,
    ) {
        let inputs = &self.runner.plans[case.plan].inputs;
        let Some(capacity) = inputs.iter().position(|input| input.purpose == Purpose::UnknownCapacity) else {
            return;
        };
        let max_enlargements = if is_plan_unproven { 3 } else { 1 };
        if fault.is_buffer_overflow() && case.choices[capacity] < max_enlargements {
            picker.queue.push_front(case.with_choice(capacity, case.choices[capacity] + 1));
        }
    }

    /// A passing case in an arrival order that has one of the `purposes`.
    fn other_order(&self, picker: &mut Picker, purposes: &[schedules::Purpose]) -> Option<Case> {
        // The latest run goes first.
        let forced = picker.schedules.pop(purposes, false, &self.goals, |position| position)?;
        Some(self.found.results[forced.input].case.with_order(order_of(&forced.schedule)))
    }

    /// Other orders are tried even if they cover nothing new, since the function may fail in one of them.
    fn queue_other_orders(&self, picker: &mut Picker) {
        use schedules::Purpose::{Cover, Explore, Race, Starve};
        for _ in 0..ORDERS_PER_GAIN {
            let case = self
                .other_order(picker, &[Cover])
                .or_else(|| self.other_order(picker, &[Explore, Starve, Race]));
            picker.queue.extend(case);
        }
    }

    /// Starts `case`, and the cases that will follow it if none of them reaches anything new.
    fn prefetch(&self, picker: &Picker, case: &Case, open_lines: &BTreeSet<u32>) {
        self.runner.prefetch(|| {
            let mut picker = picker.clone();
            let mut runs = self.found.results.len();
            let following = std::iter::successors(Some(case.clone()), move |latest| {
                picker.seen.insert(latest.clone());
                runs += 1;
                self.pick(&mut picker, runs, open_lines)
            });
            following.take(self.runner.parallel_jobs())
        });
    }

    /// The case to try after so many `runs`. `open_lines` are the lines that have an uncovered line or branch.
    fn pick(&self, picker: &mut Picker, runs: usize, open_lines: &BTreeSet<u32>) -> Option<Case> {
        while let Some(case) = picker.queue.pop_front() {
            // A plan with oversized buffers is only for code that no other plan reaches.
            let is_needless = self.runner.plans[case.plan].style.has_spare_capacity
                && !self.parents.is_empty()
                && open_lines.is_empty();
            if !picker.seen.contains(&case) && !is_needless {
                return Some(case);
            }
        }
        while let Some(case) = self.other_order(picker, &[schedules::Purpose::Cover]) {
            if !picker.seen.contains(&case) {
                return Some(case);
            }
        }

        // Of four turns, two change an input that decides an open condition, one changes any input, and one
        // changes several. The parent that goes first changes too.
        let turn = runs % 4;
        let mut parents = self.cases_to_vary();
        let unrotated = parents.clone();
        parents.rotate_left((runs / 4 + turn) % unrotated.len());
        let mut untried = parents
            .iter()
            .flat_map(|parent| neighbours(self.runner, parent))
            .filter(|neighbour| !picker.seen.contains(&neighbour.case))
            .peekable();
        let any = untried.peek().filter(|_| turn != 3).map(|neighbour| neighbour.case.clone());
        let is_aimed_turn = turn.is_multiple_of(2) || open_lines.is_empty();
        let aimed =
            is_aimed_turn.then(|| untried.find(|neighbour| self.is_aimed(neighbour, open_lines))).flatten();
        aimed.map(|neighbour| neighbour.case).or(any).or_else(|| {
            let random = &mut picker.random;
            let mut walks = (0..MAX_WALKS)
                .map(|_| random_walk(self.runner, &unrotated[random.usize(..unrotated.len())], random));
            walks.find(|case| !picker.seen.contains(case))
        })
    }

    /// The parents, and the near misses that reached a line or branch which is still uncovered. Until some case
    /// has passed, the typical cases are varied too.
    fn cases_to_vary(&self) -> Vec<Case> {
        let reaches_open_code = |result: &&CaseResult| {
            self.open_targets().any(|target| target.is_line_or_branch() && result.hits.contains(&target.id))
        };
        let near_misses = self.near_misses.iter().rev().map(|position| &self.found.results[*position]);
        let mut cases = self.parents.clone();
        cases.extend(near_misses.filter(reaches_open_code).map(|result| result.case.clone()));
        if self.parents.is_empty() {
            cases.extend((0..self.runner.plans.len()).map(|plan| first_case(self.runner, plan)));
        }
        cases
    }

    /// Whether the neighbour's change bears on what is uncovered.
    fn is_aimed(&self, neighbour: &Neighbour, open_lines: &BTreeSet<u32>) -> bool {
        let Some(position) = neighbour.changed_input else { return true };
        let input = &self.runner.plans[neighbour.case.plan].inputs[position];
        if !open_lines.is_empty() {
            return !input.decided_lines.is_disjoint(open_lines);
        }
        // What is left is mostly MPI messages, and their iterations.
        match input.purpose {
            Purpose::Length | Purpose::Peer => true,
            Purpose::Other => !input.decided_lines.is_empty(),
            _ => false,
        }
    }
}
