//! Judges a job whose MPI was running before vali's runtime was loaded, as when Python imports mpi4py first.
//!
//! What such a trace lacks is a prefix of the rank's calls. If the job has ended and every message and
//! collective in its traces has its counterpart there, the prefixes were equally long, so the rest line up.

use foldhash::HashMap;
use vali_model::Rank;
use vali_runtime_shim::trace::{Peer, Trace};

/// Whether the calls in the traces of one job can be matched by their order.
pub(crate) fn is_in_step(traces: &[Trace]) -> bool {
    if !traces.iter().any(|trace| trace.header.joined_late()) {
        return true;
    }
    traces.iter().all(|trace| trace.header.finalized())
        && are_messages_balanced(traces)
        && are_collectives_balanced(traces)
}

/// Whether sends and receives are equally many for each communicator, source, destination and tag.
fn are_messages_balanced(traces: &[Trace]) -> bool {
    let mut surplus = HashMap::<(u64, Rank, Rank, Option<i32>), i64>::default();
    for trace in traces {
        for operation in trace.operations.iter().filter(|operation| !operation.void && operation.comm != 0) {
            match (operation.receive(), operation.peer, operation.arrival()) {
                (None, Peer::Rank(to), _) => {
                    *surplus.entry((operation.comm, trace.rank, to, operation.tag)).or_default() += 1;
                }
                (Some(receive), _, Some(arrival)) if !receive.peeks => {
                    if let Peer::Rank(from) = arrival.source {
                        *surplus.entry((operation.comm, from, trace.rank, Some(arrival.tag))).or_default() -=
                            1;
                    }
                }
                _ => {}
            }
        }
    }
    surplus.values().all(|count| *count == 0)
}

/// Whether all ranks of each communicator made equally many collective calls on it.
fn are_collectives_balanced(traces: &[Trace]) -> bool {
    let mut expected_calls = HashMap::<u64, usize>::default();
    for trace in traces {
        let mut calls: HashMap<u64, usize> = trace.members.keys().map(|comm| (*comm, 0)).collect();
        for call in trace.collectives.iter() {
            *calls.entry(call.comm).or_default() += 1;
        }
        for (comm, count) in calls {
            // Each rank has an id of its own for MPI_COMM_SELF, and 0 is no communicator in particular.
            if comm != 0 && *expected_calls.entry(comm).or_insert(count) != count {
                return false;
            }
        }
    }
    true
}
