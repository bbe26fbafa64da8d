//! `potential-deadlock`: a run passed only because MPI buffered a send, or let a rank leave a collective early.
//!
//! Two ranks that each send and then receive pass with one `int`, and hang with a few kilobytes.

use std::collections::{BTreeSet, HashSet};

use vali_runtime_shim::trace::{Pending, Trace};

use super::context::JobContext;
use super::describe;
use crate::matching::unbuffered::{self, Cycle};
use crate::{Finding, FindingKind};

pub fn find(context: &JobContext) -> Vec<Finding> {
    let job = context.job;
    // Threads of one rank wait side by side, which one trace doesn't show.
    let can_be_replayed = |trace: &Trace| trace.header.finalized() && !trace.header.has_mpi_threads();
    if !job.is_fully_traced() || !job.traces.iter().all(can_be_replayed) {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut reported_calls = HashSet::new();
    for cycle in unbuffered::cycles(job, context.pairing, &context.collectives) {
        let calls: BTreeSet<u32> =
            cycle.iter().map(|(trace, on)| describe::call_number(&job.traces[*trace], *on)).collect();
        if reported_calls.insert(calls) {
            found.push(finding(context, &cycle));
        }
    }
    found
}

fn finding(context: &JobContext, cycle: &Cycle) -> Finding {
    let JobContext { job, layouts, .. } = *context;
    let waits = || cycle.iter().map(|(trace, on)| (&job.traces[*trace], *on));
    let has_send = waits().any(|(trace, on)| match on {
        Pending::Operation(index) => trace.operations.form(index).receive().is_none(),
        Pending::Collective(_) => false,
    });
    let cause =
        if has_send { "if MPI did not buffer a send" } else { "if a collective waited for all its ranks" };
    let ranks: Vec<_> = waits().map(|(trace, _)| trace.rank).collect();
    let who = match ranks[..] {
        [only] => format!("rank {only} would wait for itself"),
        _ => format!("{} would wait for each other", describe::ranks(&ranks)),
    };
    let sites = waits().filter_map(|(trace, on)| {
        let note = format!("would wait for {}", describe::call_in_words(layouts, trace, on));
        describe::posting_site(layouts, trace, on, note)
    });
    context.finding(FindingKind::PotentialDeadlock, format!("{who} {cause}"), sites)
}
