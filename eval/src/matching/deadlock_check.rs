//! Proves that the blocked ranks of a job wait for each other, so that a slow job is never called deadlocked.
//!
//! `vali_exec` asks once no rank has moved for a while, and stops the job if this check succeeds. (Where it
//! counts polling as waiting, it stops a job with a polling rank without asking.) A rank is stuck if nothing
//! that the others have posted can complete what it waits for. In any doubt, it is not stuck.

use vali_model::Rank;
use vali_runtime_shim::trace::{Peer, Pending, Trace};

use super::collective_matching::{CollectiveCall, CollectiveMatching};
use super::pairing::{OperationRef, Pairing};
use super::signatures::Signature;
use super::unmatched::{Unmatched, fits};
use crate::Job;

/// A rank that can't go on.
pub struct StuckRank {
    /// The position of its trace in the job.
    pub trace: usize,
    /// What it waits for. It is `None` for a rank in `MPI_Finalize`.
    pub on: Option<Pending>,
    /// The ranks that could release it. There are none for a wildcard, or for a collective that all have called.
    pub awaited: Vec<Rank>,
    /// A message that its receive would take but for the tag.
    pub near_miss: Option<OperationRef>,
}

/// The proof that a job is deadlocked.
pub struct DeadlockCheck {
    /// Every rank that has not finished.
    pub stuck: Vec<StuckRank>,
    /// The most bytes that may still be on their way. A large transfer may be all that holds a rank up.
    pub in_flight: u64,
    /// A schedule keeps a wildcard from a message that is there for it, so this is not the program's doing.
    pub is_imposed: bool,
}

struct Checker<'a> {
    job: &'a Job,
    pairing: &'a Pairing,
    unmatched: Unmatched<'a>,
    collectives: CollectiveMatching<'a>,
    in_flight: u64,
}

impl DeadlockCheck {
    /// Checks the traces of ranks that have not moved for a while. Gives `None` if a rank could go on, if all
    /// have reached `MPI_Finalize`, or if the traces may lack calls.
    pub fn of(job: &Job) -> Option<DeadlockCheck> {
        let is_done = |trace: &Trace| trace.header.finalized() || trace.header.finalizing();
        if !job.is_fully_traced() || job.traces.iter().all(is_done) {
            return None;
        }
        let pairing = &Pairing::new(job);
        let mut checker = Checker {
            job,
            pairing,
            unmatched: Unmatched::new(job, pairing),
            collectives: CollectiveMatching::new(job),
            in_flight: 0,
        };
        let mut stuck = Vec::new();
        for (position, trace) in job.traces.iter().enumerate().filter(|(_, trace)| !trace.header.finalized())
        {
            if trace.header.finalizing() {
                stuck.push(StuckRank { trace: position, on: None, awaited: Vec::new(), near_miss: None });
            } else {
                stuck.push(checker.stuck_rank(position)?);
            }
        }
        let is_imposed =
            checker.unmatched.receives().into_iter().any(|receive| checker.is_held_back(receive));
        Some(DeadlockCheck { stuck, in_flight: checker.in_flight, is_imposed })
    }
}

impl Checker<'_> {
    /// Whether a schedule has forced `receive` to a sender with no message, while another sender has one for it.
    fn is_held_back(&self, receive: OperationRef) -> bool {
        let job = self.job;
        let posted = receive.get(job);
        posted.receive().is_some_and(|receive| receive.forced)
            && !self.unmatched.has_message_for(receive)
            && self.unmatched.inbox(receive).iter().any(|send| fits(posted, send.get(job), send.rank(job)))
    }

    /// Why the rank with this trace can't go on, if that is certain.
    fn stuck_rank(&mut self, position: usize) -> Option<StuckRank> {
        let job = self.job;
        let Trace { header, wait, operations, .. } = &job.traces[position];
        let is_wait_known = header.awaits || header.threaded();
        // A *foreign* request is one that vali did not record. It may complete at any time, and so end a wait
        // for any one request.
        if !header.blocked || !is_wait_known || (wait.has_foreign && !wait.needs_all) {
            return None;
        }
        let mut pending = if header.awaits { wait.pending.clone() } else { Vec::new() };
        // The trace tells only the latest wait, but other threads' blocking receives are still open in it.
        if header.threaded() {
            for receive in self.unmatched.receives() {
                if receive.trace as usize == position && receive.get(job).blocks {
                    pending.push(Pending::Operation(receive.operation as usize));
                }
            }
        }
        let mut reasons: Vec<StuckRank> =
            pending.iter().filter_map(|on| self.stuck_on(position, *on)).collect();
        let waits_for_receive = |reason: &StuckRank| match reason.on {
            Some(Pending::Operation(index)) => Some(operations.form(index).receive().is_some()),
            _ => None,
        };
        // A send without a receive may be complete all the same, so it is the weakest reason and goes last.
        reasons.sort_by_key(|reason| waits_for_receive(reason) == Some(false));

        let any_one_releases = !wait.needs_all || header.threaded();
        if any_one_releases && reasons.len() != pending.len() {
            return None;
        }
        // Beside an unknown request, which may be all that the rank waits for, only a receive is proof.
        reasons
            .into_iter()
            .next()
            .filter(|reason| !wait.has_foreign || waits_for_receive(reason) == Some(true))
    }

    /// Why one operation or collective can't complete, if it can't.
    fn stuck_on(&mut self, trace: usize, pending: Pending) -> Option<StuckRank> {
        match pending {
            Pending::Operation(index) => self.stuck_on_operation(trace, index),
            Pending::Collective(index) => self.stuck_on_collective(CollectiveCall { trace, index }),
        }
    }

    fn stuck_on_collective(&mut self, call: CollectiveCall) -> Option<StuckRank> {
        // On an unknown communicator, it may wait for the ranks of another job.
        if self.collectives.get(call).comm == 0 {
            return None;
        }
        self.in_flight = self.in_flight.max(self.collectives.max_bytes(call));
        let awaited = self.collectives.absent_ranks(call);
        if awaited.is_empty() && self.collectives.disagreement(self.collectives.group_of(call)).is_none() {
            return None;
        }
        Some(StuckRank {
            trace: call.trace,
            on: Some(Pending::Collective(call.index)),
            awaited,
            near_miss: None,
        })
    }

    fn stuck_on_operation(&mut self, trace: usize, index: usize) -> Option<StuckRank> {
        let job = self.job;
        let on = Some(Pending::Operation(index));
        let waiting = OperationRef::new(trace, index);
        let operation = waiting.get(job);
        if operation.comm == 0 || operation.void || self.pairing.partner(waiting).is_some() {
            return None;
        }
        let awaited = match (operation.peer, operation.receive().and_then(|receive| receive.forced_to)) {
            (Peer::Rank(peer), _) | (_, Some(peer)) => vec![peer],
            (Peer::Any, _) => Vec::new(),
            _ => return None,
        };
        let bytes = |send: OperationRef| {
            Signature::of(&job.traces[send.trace as usize], send.get(job).data)
                .map_or(u32::MAX.into(), Signature::bytes)
        };
        if operation.receive().is_none() {
            if self.unmatched.has_receive_for(waiting) {
                self.in_flight = self.in_flight.max(bytes(waiting));
                return None;
            }
            return Some(StuckRank { trace, on, awaited, near_miss: None });
        }

        self.in_flight = self.unmatched.candidate_sends(waiting).map(bytes).fold(self.in_flight, u64::max);
        if operation.arrival().is_some() || self.unmatched.has_message_for(waiting) {
            return None;
        }
        let has_other_tag = |send: &OperationRef| {
            awaited.iter().all(|peer| *peer == send.rank(job))
                && operation.tag.is_some_and(|tag| send.get(job).tag != Some(tag))
        };
        let near_miss = self.unmatched.inbox(waiting).iter().copied().find(has_other_tag);
        Some(StuckRank { trace, on, awaited, near_miss })
    }
}
