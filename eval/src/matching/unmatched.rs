//! What is left after pairing: sends that no receive is known to have taken, and receives that never completed.
//!
//! The traces don't say whether MPI has matched these yet. So this file answers what *could* match, for the
//! deadlock check, for unreceived messages and for wildcards that a job left open.

use std::collections::{BTreeMap, HashMap};

use vali_model::Rank;
use vali_runtime_shim::trace::{Operation, Peer};

use super::pairing::{OperationRef, Pairing};
use crate::Job;

/// Of the unmatched operations on one communicator and receiving rank, only so many are compared.
const MAX_COMPARED: usize = 2_000;

/// Operations by their communicator and their receiving rank. Those of each rank are in posting order.
type ByReceiver = HashMap<(u64, Rank), Vec<OperationRef>>;

pub struct Unmatched<'a> {
    job: &'a Job,
    sends: ByReceiver,
    /// These include probes.
    receives: ByReceiver,
}

/// Whether `receive` could take `send` from `source`, were no schedule forcing it.
pub fn fits(receive: Operation, send: Operation, source: Rank) -> bool {
    let has_source = receive.peer == Peer::Any || receive.peer == Peer::Rank(source);
    has_source && receive.comm == send.comm && receive.tag.is_none_or(|tag| send.tag == Some(tag))
}

/// The first [`MAX_COMPARED`] operations of each list, by rank and then in posting order.
fn sorted(lists: &ByReceiver) -> Vec<OperationRef> {
    let mut operations: Vec<_> =
        lists.values().flat_map(|list| list.iter().take(MAX_COMPARED)).copied().collect();
    operations.sort_unstable_by_key(|operation| (operation.trace, operation.operation));
    operations
}

impl<'a> Unmatched<'a> {
    pub fn new(job: &'a Job, pairing: &Pairing) -> Self {
        let mut unmatched = Unmatched { job, sends: HashMap::new(), receives: HashMap::new() };
        let may_be_unmatched = |form: &Operation| !form.void && form.comm != 0 && form.arrival().is_none();
        for (position, trace) in job.traces.iter().enumerate() {
            for index in trace.operations.indices(may_be_unmatched) {
                let operation = OperationRef::new(position, index);
                let form = trace.operations.form(index);
                match (form.receive(), form.peer) {
                    (_, Peer::Nobody) => {}
                    (Some(_), _) => {
                        unmatched.receives.entry((form.comm, trace.rank)).or_default().push(operation)
                    }
                    (None, Peer::Rank(to)) if pairing.partner(operation).is_none() => {
                        unmatched.sends.entry((form.comm, to)).or_default().push(operation)
                    }
                    _ => {}
                }
            }
        }
        unmatched
    }

    /// The unmatched sends, but at most [`MAX_COMPARED`] to each rank on each communicator.
    pub fn sends(&self) -> Vec<OperationRef> {
        sorted(&self.sends)
    }

    /// The unmatched receives and probes, with the same limit as [`Unmatched::sends`].
    pub fn receives(&self) -> Vec<OperationRef> {
        sorted(&self.receives)
    }

    /// Like [`fits`], but a wildcard that a schedule has forced takes only that sender.
    fn may_take(&self, receive: OperationRef, send: OperationRef) -> bool {
        let posted = receive.get(self.job);
        let source = send.rank(self.job);
        fits(posted, send.get(self.job), source)
            && posted.receive().and_then(|receive| receive.forced_to).is_none_or(|forced| forced == source)
    }

    /// The unmatched receives of a rank on a communicator, without probes.
    fn receives_at(&self, comm: u64, rank: Rank) -> impl Iterator<Item = OperationRef> {
        let receives = self.receives.get(&(comm, rank)).into_iter().flatten().copied();
        receives.filter(|receive| receive.form(self.job).receive().is_some_and(|receive| !receive.peeks))
    }

    /// The unmatched sends to the rank of `receive` on its communicator, whatever their tags and sources.
    pub fn inbox(&self, receive: OperationRef) -> &[OperationRef] {
        self.sends.get(&(receive.form(self.job).comm, receive.rank(self.job))).map_or(&[], Vec::as_slice)
    }

    /// The sends that `receive` could take, if no earlier receive did.
    pub fn candidate_sends(&self, receive: OperationRef) -> impl Iterator<Item = OperationRef> {
        self.inbox(receive).iter().copied().filter(move |send| self.may_take(receive, *send))
    }

    /// How many receives that were posted before `receive` could take one of `sends`.
    fn competitors(&self, receive: OperationRef, sends: &[OperationRef]) -> usize {
        self.receives_at(receive.form(self.job).comm, receive.rank(self.job))
            .take_while(|earlier| earlier.operation < receive.operation)
            .filter(|earlier| sends.iter().any(|send| self.may_take(*earlier, *send)))
            .count()
    }

    /// Whether a message is left for `receive`, whichever messages the earlier receives take. With
    /// [`MAX_COMPARED`] candidates or more, the answer is yes.
    pub fn has_message_for(&self, receive: OperationRef) -> bool {
        let sends: Vec<_> = self.candidate_sends(receive).take(MAX_COMPARED).collect();
        sends.len() == MAX_COMPARED || sends.len() > self.competitors(receive, &sends)
    }

    /// Whether a receive is left for `send`, once each earlier message of its rank has taken a receive. With
    /// [`MAX_COMPARED`] candidates or more, the answer is yes.
    pub fn has_receive_for(&self, send: OperationRef) -> bool {
        let form = send.form(self.job);
        let Peer::Rank(destination) = form.peer else { return false };
        let candidates =
            self.receives_at(form.comm, destination).filter(|receive| self.may_take(*receive, send));
        let receives: Vec<_> = candidates.take(MAX_COMPARED).collect();
        let Some(first) = receives.first() else { return false };
        let earlier_sends = (self.inbox(*first).iter())
            .filter(|earlier| earlier.trace == send.trace && earlier.operation < send.operation)
            .filter(|earlier| receives.iter().any(|receive| self.may_take(*receive, **earlier)));
        receives.len() == MAX_COMPARED || receives.len() > earlier_sends.count()
    }

    /// From each rank, the first message that `receive` could take. The list is empty if an earlier receive
    /// competes for one of them, since there is then no telling which it would get.
    pub fn first_candidates(&self, receive: OperationRef) -> Vec<OperationRef> {
        let mut by_sender = BTreeMap::new();
        for send in self.candidate_sends(receive).take(MAX_COMPARED) {
            by_sender.entry(send.trace).or_insert(send);
        }
        let firsts: Vec<_> = by_sender.into_values().collect();
        if self.competitors(receive, &firsts) == 0 { firsts } else { Vec::new() }
    }
}
