//! The cases that a function's plans allow: rank counts, thread counts, and the cases near a given one.

use super::case::Case;
use super::case_runner::CaseRunner;
use crate::unit::plan::{Plan, Purpose};

const THREADS: [u32; 2] = [2, 4];

/// The rank counts to try for a plan, best first.
pub fn rank_counts(runner: &CaseRunner, plan: &Plan) -> Vec<u32> {
    let allowed = runner.allowed_ranks();
    if !plan.has_mpi() || !runner.links_mpi() {
        return vec![0];
    }
    let mut counts = Vec::from_iter([2, 3, 1, 4].into_iter().filter(|count| allowed.contains(count)));
    for count in [*allowed.start(), allowed.start() + 1, *allowed.end()] {
        counts.extend(Some(count).filter(|count| allowed.contains(count) && !counts.contains(count)));
    }
    counts
}

pub fn thread_counts(runner: &CaseRunner, plan: &Plan) -> Vec<u32> {
    match runner.fixed_threads() {
        _ if !plan.usage.has_openmp || !runner.links_openmp() => vec![0],
        Some(threads) => vec![threads],
        None => THREADS.into(),
    }
}

/// A plan with the first value of each input.
pub fn first_case(runner: &CaseRunner, plan: usize) -> Case {
    let own = &runner.plans[plan];
    Case {
        plan,
        choices: vec![0; own.inputs.len()],
        ranks: rank_counts(runner, own)[0],
        threads: thread_counts(runner, own)[0],
        order: String::new(),
    }
}

/// The cases that differ from `case` in one respect, each with its input, the likeliest values first.
pub fn neighbours(runner: &CaseRunner, case: &Case) -> Vec<(Option<usize>, Case)> {
    let (plan, case) = (&runner.plans[case.plan], Case { order: String::new(), ..case.clone() });
    let mut all = Vec::from_iter(
        rank_counts(runner, plan).into_iter().map(|ranks| (None, Case { ranks, ..case.clone() })),
    );
    all.extend(
        thread_counts(runner, plan).into_iter().map(|threads| (None, Case { threads, ..case.clone() })),
    );
    for choice in 0..plan.inputs.iter().map(|input| input.searched_count).max().unwrap_or(0) {
        for (index, input) in
            plan.inputs.iter().enumerate().filter(|(_, input)| choice < input.searched_count)
        {
            let mut other = case.with_choice(index, choice);
            // Peers only make sense together, and their lists agree at each position.
            for (index, own) in plan.inputs.iter().enumerate() {
                if input.purpose == Purpose::Peer
                    && own.purpose == Purpose::Peer
                    && own.searched_count == input.searched_count
                {
                    other.choices[index] = choice;
                }
            }
            all.push((Some(index), other));
        }
    }
    all.retain(|(_, other)| *other != case);
    all
}

/// A few steps away from `case`.
pub fn wander(runner: &CaseRunner, case: &Case, random: &mut fastrand::Rng) -> Case {
    let mut case = case.clone();
    for _ in 0..random.usize(2..=4) {
        case = random.choice(neighbours(runner, &case)).map_or(case, |(_, other)| other);
    }
    case
}
