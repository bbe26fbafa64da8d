//! Simulates a function's communication on a few ranks, as far as the code alone decides it.
//!
//! `interpreter` runs the function once for each rank, which gives a `trace` of its operations, and
//! `match_messages` matches the traces. A send or a receive is at fault only if it works with none of the
//! rank counts, since many programs are written for one count. A collective is at fault if it fails with any
//! count.

mod context;
mod deadlock;
mod interpreter;
mod match_messages;
mod matcher;
mod mpi_calls;
mod trace;
mod value;

use std::collections::{BTreeMap, HashSet};

use vali_model::mpi::{self, Role};

use crate::facts::Fact;
use crate::file_outlines::{FileOutlines, StepRef};
use crate::mpi_call::MpiCall;
use crate::rank_taint::RankTaint;
use context::SimContext;
use interpreter::trace_rank;
use match_messages::{MatchResult, match_messages};
pub use matcher::Fault;

const RANK_COUNTS: [i64; 4] = [2, 3, 4, 8];

/// What the simulation of all functions in a file has found.
#[derive(Default)]
pub struct Simulation {
    pub faults: Vec<Fault>,
    /// The sends and receives that worked with some number of ranks.
    pub matched: HashSet<StepRef>,
    /// Pairs of a simulated function and a collective, in it or in a callee, that never left a rank waiting.
    pub completed_collectives: HashSet<(usize, StepRef)>,
}

impl Simulation {
    pub fn new(file: &FileOutlines, rank_taint: &RankTaint) -> Simulation {
        let context = SimContext::new(file, rank_taint);
        let mut simulation = Simulation::default();
        for function in self_contained_functions(file, rank_taint) {
            let simulate = |size| {
                let traces: Vec<_> =
                    (0..size).map(|rank| trace_rank(&context, function, rank, size)).collect();
                match_messages(&traces, file.main() == Some(function))
            };
            simulation.add(function, RANK_COUNTS.map(simulate));
        }
        simulation.faults.retain(|fault| !simulation.matched.contains(&fault.site));
        simulation
    }

    /// Merges the results of one function on all rank counts. A call keeps the first fault that was found.
    fn add(&mut self, function: usize, results: [MatchResult; RANK_COUNTS.len()]) {
        // A peer that is out of range with only some counts means that the code is written for others.
        for &site in &results[0].peer_off_by_one {
            if results.iter().all(|result| result.peer_off_by_one.contains(&site)) {
                self.faults.push(Fault { site, fact: Fact::PeerOutOfRange, other: None });
            }
        }
        let mut faults = BTreeMap::new();
        let mut completed = HashSet::new();
        let mut blocked = HashSet::new();
        for result in results {
            self.matched.extend(result.matched);
            completed.extend(result.completed_collectives);
            blocked.extend(result.blocked_collectives);
            for fault in result.faults {
                faults.entry(fault.site).or_insert(fault);
            }
        }
        self.faults.extend(faults.into_values());
        self.completed_collectives.extend(completed.difference(&blocked).map(|site| (function, *site)));
    }
}

/// The functions that seem to hold both sides of their communication, with their callees. One that only
/// sends, or that only some ranks call, has its other half elsewhere.
fn self_contained_functions(file: &FileOutlines, rank_taint: &RankTaint) -> Vec<usize> {
    let first_call =
        |test: fn(MpiCall) -> bool| file.first_where(|site| file.mpi_call(site).is_some_and(test));
    let first_receive =
        first_call(|call| call.has(Role::Source) && call.function.kind == mpi::Kind::Transfer);
    let first_send = first_call(|call| call.function.sends());
    let first_collective = first_call(|call| call.needs_all_ranks());
    let is_self_contained = |&function: &usize| {
        let has_both_sides = match (first_send[function], first_receive[function]) {
            (Some(_), Some(_)) => true,
            (None, None) => first_collective[function].is_some(),
            _ => file.main() == Some(function),
        };
        has_both_sides
            && file.callers[function].iter().all(|caller| rank_taint.rank_condition(file, *caller).is_none())
    };
    (0..file.outlines.len()).filter(is_self_contained).collect()
}
