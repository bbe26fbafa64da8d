//! Judges a job whose MPI was running before vali's runtime was loaded, as when Python imports mpi4py first.
//!
//! What such a trace lacks is a prefix of the rank's calls. If the job has ended and every message and
//! collective in its traces has its counterpart there, the prefixes were equally long, so the rest line up.

use foldhash::HashMap;
use vali_model::Rank;
use vali_runtime_shim::trace::Peer;

use crate::Job;

/// Whether the calls in the job's traces can be matched by their order.
pub(crate) fn is_in_step(job: &Job) -> bool {
    if !job.traces.iter().any(|trace| trace.header.joined_late()) {
        return true;
    }
    job.traces.iter().all(|trace| trace.header.finalized())
        && are_messages_balanced(job)
        && are_collectives_balanced(job)
}

fn are_messages_balanced(job: &Job) -> bool {
    let mut surplus = HashMap::<(u64, Rank, Rank, Option<i32>), i64>::default();
    for trace in &job.traces {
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

fn are_collectives_balanced(job: &Job) -> bool {
    let mut counts = HashMap::<u64, usize>::default();
    job.traces.iter().all(|trace| {
        let mut made = HashMap::from_iter(trace.members.keys().map(|comm| (*comm, 0)));
        trace.collectives.iter().for_each(|call| *made.entry(call.comm).or_default() += 1);
        // Each rank has an id of its own for MPI_COMM_SELF, and 0 is no communicator in particular.
        made.into_iter().all(|(comm, count)| comm == 0 || *counts.entry(comm).or_insert(count) == count)
    })
}
