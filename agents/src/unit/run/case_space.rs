//! The cases that a function's plans allow: rank counts, thread counts, and the cases near a given one.

use super::case::Case;
use super::case_runner::CaseRunner;
use crate::unit::plan::{Plan, Purpose};

/// The rank counts that are tried first, as far as the user allows them. Two is the fewest that exchange messages.
const RANKS: [u32; 4] = [2, 3, 1, 4];
const THREADS: [u32; 2] = [2, 4];

/// A case that differs from another in one respect.
pub struct Neighbour {
    pub case: Case,
    /// The input that has another value. It is `None` if the rank or thread count differs.
    pub changed_input: Option<usize>,
}

/// The rank counts to try for a plan, the best first. Without MPI, the only count is 0.
pub fn rank_counts(runner: &CaseRunner, plan: &Plan) -> Vec<u32> {
    if !plan.has_mpi() || !runner.tested_file.links_mpi() {
        return vec![0];
    }
    let allowed = runner.options.ranks;
    let mut counts = Vec::new();
    for count in RANKS.into_iter().chain([*allowed.start(), allowed.start() + 1, *allowed.end()]) {
        if allowed.contains(&count) && !counts.contains(&count) {
            counts.push(count);
        }
    }
    counts
}

/// The thread counts to try for a plan, the best first. Without OpenMP, the only count is 0.
fn thread_counts(runner: &CaseRunner, plan: &Plan) -> Vec<u32> {
    if !plan.usage.has_openmp || !runner.tested_file.links_openmp() {
        return vec![0];
    }
    runner.options.threads.map_or(THREADS.into(), |threads| vec![threads])
}

/// The typical case of the plan at `position`: every input has its first value.
pub fn first_case(runner: &CaseRunner, position: usize) -> Case {
    let plan = &runner.plans[position];
    Case {
        plan: position,
        choices: vec![0; plan.inputs.len()],
        ranks: rank_counts(runner, plan)[0],
        threads: thread_counts(runner, plan)[0],
        order: String::new(),
    }
}

/// The neighbours of `case`: other rank and thread counts, and then other values, the likeliest first.
pub fn neighbours(runner: &CaseRunner, case: &Case) -> Vec<Neighbour> {
    let plan = &runner.plans[case.plan];
    let case = case.without_order();
    let other_ranks = rank_counts(runner, plan).into_iter().map(|ranks| Case { ranks, ..case.clone() });
    let other_threads = thread_counts(runner, plan).into_iter().map(|threads| case.with_threads(threads));
    let mut neighbours: Vec<Neighbour> =
        other_ranks.chain(other_threads).map(|case| Neighbour { case, changed_input: None }).collect();
    let most_choices = plan.inputs.iter().map(|input| input.searched_count).max().unwrap_or(0);
    for choice in 0..most_choices {
        for (position, input) in
            plan.inputs.iter().enumerate().filter(|(_, input)| choice < input.searched_count)
        {
            let mut changed = case.with_choice(position, choice);
            // Peers only make sense together: the same choice in each gives one topology, such as a ring.
            if input.purpose == Purpose::Peer {
                for (other, other_choice) in plan.inputs.iter().zip(&mut changed.choices) {
                    if other.purpose == Purpose::Peer && other.searched_count == input.searched_count {
                        *other_choice = choice;
                    }
                }
            }
            neighbours.push(Neighbour { case: changed, changed_input: Some(position) });
        }
    }
    neighbours.retain(|neighbour| neighbour.case != case);
    neighbours
}

/// A case that is two to four random steps away from `case`.
pub fn random_walk(runner: &CaseRunner, case: &Case, random: &mut fastrand::Rng) -> Case {
    let mut case = case.clone();
    for _ in 0..random.usize(2..=4) {
        if let Some(neighbour) = random.choice(neighbours(runner, &case)) {
            case = neighbour.case;
        }
    }
    case
}
