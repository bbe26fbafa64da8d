//! Judges the traces of all ranks for one rank count. MPI may or may not buffer a standard send, and a correct
//! program works either way, so the traces are matched twice: with unlimited buffering, and with none.

use std::collections::BTreeSet;

use super::deadlock;
use super::matcher::{Fault, Matcher};
use super::trace::{RankTrace, SimOperation, TraceEnd};
use crate::file_outlines::StepRef;

#[derive(Default)]
pub struct MatchResult {
    pub faults: Vec<Fault>,
    /// The calls whose peer is the rank before the first or after the last.
    pub peer_off_by_one: BTreeSet<StepRef>,
    /// The sends and receives that found their match on every rank that made them, without a fault.
    pub matched: BTreeSet<StepRef>,
    /// The collectives that all ranks went through.
    pub completed_collectives: BTreeSet<StepRef>,
    /// The collectives in which some rank was left waiting.
    pub blocked_collectives: BTreeSet<StepRef>,
}

/// `traces` has one trace for each rank. `is_whole_program` says that they are those of `main`.
pub fn match_messages(traces: &[RankTrace], is_whole_program: bool) -> MatchResult {
    let size = traces.len() as i64;
    let mut peer_off_by_one = BTreeSet::new();
    // A program that aborts, or names a rank that doesn't exist, is not meant for this rank count.
    let mut fits_rank_count = traces.iter().all(|trace| trace.end != TraceEnd::Aborted);
    for (rank, trace) in (0..).zip(traces) {
        for (site, operation) in &trace.operations {
            let (SimOperation::Send(message, _) | SimOperation::Receive(message)) = operation else {
                continue;
            };
            let Some(peer) = message.peer else { continue };
            // A helper in which a rank is its own peer is meant to be called by other ranks only.
            if peer == rank && !is_whole_program {
                return MatchResult::default();
            }
            if peer == -1 || peer == size {
                peer_off_by_one.insert(*site);
            }
            fits_rank_count &= (0..size).contains(&peer);
        }
    }
    if !fits_rank_count {
        return MatchResult { peer_off_by_one, ..MatchResult::default() };
    }
    let buffered = match_once(traces, true);
    let unbuffered = match_once(traces, false);
    // A call that worked only with buffering has not been shown to work.
    if buffered.faults.is_empty() {
        unbuffered
    } else {
        MatchResult { matched: unbuffered.matched, ..buffered }
    }
}

fn match_once(traces: &[RankTrace], buffers_sends: bool) -> MatchResult {
    let matcher = Matcher::run(traces, buffers_sends);
    let faults = [matcher.faults.clone(), deadlock::find_faults(&matcher)].concat();
    let mut failed: BTreeSet<StepRef> = faults.iter().map(|fault| fault.site).collect();
    let mut result = MatchResult { faults, ..MatchResult::default() };
    for (rank, trace) in traces.iter().enumerate() {
        let stopped_at = matcher.next[rank];
        for (position, (site, operation)) in trace.operations.iter().enumerate().take(stopped_at + 1) {
            let sites = match operation {
                SimOperation::Wait(_) => continue,
                SimOperation::Collective(_) if position < stopped_at => &mut result.completed_collectives,
                SimOperation::Collective(_) => &mut result.blocked_collectives,
                _ if matcher.is_matched[rank][position] => &mut result.matched,
                _ => &mut failed,
            };
            sites.insert(*site);
        }
    }
    result.matched.retain(|site| !failed.contains(site));
    result
}
