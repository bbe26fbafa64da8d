//! Works out which receive took which message.
//!
//! MPI's non-overtaking rule makes each communicator, source, destination and tag a queue: its sends
//! are taken in the order in which their receives were posted, whatever order those completed in.
//!
//! ```text
//! rank 0 sends to rank 1:  A (tag 7), B (tag 7), C (tag 8)
//! rank 1 receives:         tag 8 gets C, tag 7 gets A, tag 7 gets B
//! ```
//!
//! A wildcard receive's trace has the source and the tag that arrived, so it is paired like any other.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use vali_model::Rank;
use vali_runtime_shim::trace::{Operation, Operations, Peer};

use crate::{Job, late_start};

/// A send, receive or probe of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperationRef {
    /// The position of its trace in the job.
    pub trace: u32,
    /// Its position among the operations of that trace, which are in posting order.
    pub operation: u32,
}

impl OperationRef {
    #[inline]
    pub fn new(trace: usize, operation: usize) -> Self {
        OperationRef { trace: trace as u32, operation: operation as u32 }
    }

    pub fn rank(self, job: &Job) -> Rank {
        job.traces[self.trace as usize].rank
    }

    pub fn get(self, job: &Job) -> Operation {
        job.traces[self.trace as usize].operations.at(self.operation as usize)
    }

    /// Quicker than [`OperationRef::get`], but without the tag and the count. See [`Operations`] for forms.
    #[inline]
    pub fn form(self, job: &Job) -> &Operation {
        job.traces[self.trace as usize].operations.form(self.operation as usize)
    }
}

/// The partner of each operation of a job. Operations are numbered through all traces, one trace after the other.
#[derive(Default)]
pub struct Pairing {
    /// For a receive or probe, the send that it got. For a send, the receive that took it. Each entry is one
    /// more than the partner's number, or 0 for none. They are atomic since receivers are paired in parallel.
    partners: Vec<AtomicU32>,
    /// The number of each trace's first operation, and then the count of all operations.
    starts: Vec<u32>,
    /// The trace in which each block of [`BLOCK`] numbers starts. It spares a binary search of `starts`.
    blocks: Vec<u32>,
    /// How many completed receives have no certain send.
    pub unpaired: usize,
}

const BLOCK: usize = 256;

/// The sends of one rank to another on one communicator. Mostly they are taken in order, whatever their
/// tags, so only those that a receive has passed over are sorted by tag.
struct Queue<'a> {
    comm: u64,
    destination: Rank,
    /// The position of the sender's trace, and the operations in it.
    sender: usize,
    operations: &'a Operations,
    /// Positions in `operations`.
    sends: Vec<u32>,
    /// The first of `sends` that has been neither taken nor passed over.
    next: usize,
    passed_by_tag: HashMap<i32, VecDeque<u32>>,
}

impl Queue<'_> {
    /// The first send with this tag. It stays in the queue unless `takes`.
    #[inline]
    fn find(&mut self, tag: i32, takes: bool) -> Option<u32> {
        if !self.passed_by_tag.is_empty()
            && let Some(waiting) = self.passed_by_tag.get_mut(&tag)
        {
            let send = if takes { waiting.pop_front() } else { waiting.front().copied() };
            if waiting.is_empty() {
                self.passed_by_tag.remove(&tag);
            }
            return send;
        }
        loop {
            let send = *self.sends.get(self.next)?;
            let sent_tag = self.operations.tag(send as usize);
            if sent_tag == tag {
                self.next += usize::from(takes);
                return Some(send);
            }
            self.passed_by_tag.entry(sent_tag).or_default().push_back(send);
            self.next += 1;
        }
    }
}

/// Sorts the sends of one trace into queues.
fn queues_from(sender: usize, operations: &Operations) -> Vec<Queue<'_>> {
    let mut queues = Vec::new();
    let mut positions = HashMap::default();
    let queue_of = |form: &Operation| {
        let Peer::Rank(destination) = form.peer else { return None };
        if form.receive().is_some() || form.void || form.comm == 0 || form.tag.is_none() {
            return None;
        }
        Some(*positions.entry((form.comm, destination)).or_insert_with(|| {
            queues.push(Queue {
                comm: form.comm,
                destination,
                sender,
                operations,
                sends: Vec::new(),
                next: 0,
                passed_by_tag: HashMap::default(),
            });
            queues.len() - 1
        }))
    };
    let queue_of_form: Vec<Option<usize>> = operations.forms().iter().map(queue_of).collect();
    for index in 0..operations.len() {
        if let Some(queue) = queue_of_form[operations.form_id(index)] {
            queues[queue].sends.push(index as u32);
        }
    }
    queues
}

impl Pairing {
    pub fn new(job: &Job) -> Pairing {
        let mut pairing = Pairing { starts: vec![0], ..Pairing::default() };
        let mut total = 0;
        for (position, trace) in job.traces.iter().enumerate() {
            total += trace.operations.len();
            pairing.starts.push(total as u32);
            pairing.blocks.resize(total.div_ceil(BLOCK), position as u32);
        }
        pairing.partners =
            (0..total).into_par_iter().with_min_len(1 << 16).map(|_| AtomicU32::new(0)).collect();

        let senders = job.traces.par_iter().enumerate();
        let queues: Vec<_> =
            senders.map(|(position, trace)| queues_from(position, &trace.operations)).collect();
        let mut inboxes: Vec<Vec<Queue>> = job.traces.iter().map(|_| Vec::new()).collect();
        // One send or receive that a trace lacks would shift every later pair of its queue.
        let is_in_step = late_start::is_in_step(&job.traces);
        let is_complete = |position: &usize| is_in_step && !job.traces[*position].header.has_unseen_calls();
        for queue in queues.into_iter().flatten().filter(|queue| is_complete(&queue.sender)) {
            if let Some(receiver) = job.position(queue.destination).filter(is_complete) {
                inboxes[receiver].push(queue);
            }
        }
        let receivers = inboxes.into_par_iter().enumerate();
        pairing.unpaired =
            receivers.map(|(position, inbox)| pairing.pair_receives(job, position, inbox)).sum();
        pairing
    }

    /// Pairs the receives of one trace with the queues that lead to it. Gives how many receives it can't pair.
    fn pair_receives(&self, job: &Job, position: usize, mut inbox: Vec<Queue>) -> usize {
        let operations = &job.traces[position].operations;
        let queue_by_source: HashMap<(u64, Rank), usize> = (inbox.iter().enumerate())
            .map(|(index, queue)| ((queue.comm, job.traces[queue.sender].rank), index))
            .collect();
        let queue_of = |form: &Operation| match form.arrival().map_or(form.peer, |arrival| arrival.source) {
            Peer::Rank(source) => queue_by_source.get(&(form.comm, source)).copied(),
            _ => None,
        };
        let queue_of_form: Vec<Option<usize>> = operations.forms().iter().map(queue_of).collect();

        // A wildcard receive that never completed may have taken any message that fits it. Later pairs of such a
        // queue and tag are then in doubt, unless the completed receives account for all of its messages.
        let mut open_wildcards = HashSet::default();
        let mut surplus = None;
        let mut unpaired = 0;
        for index in operations.indices(|form| !form.void && form.receive().is_some()) {
            let form_id = operations.form_id(index);
            let form = &operations.forms()[form_id];
            let queue = queue_of_form[form_id];
            let tag = operations.tag(index);
            let Some(source) = source_of(form) else {
                unpaired += usize::from(form.arrival().is_some());
                match (form.peer, form.tag) {
                    _ if peeks(form) => {}
                    // Without a wildcard, it is clear which message the receive holds back from later ones.
                    (Peer::Rank(_), Some(_)) => {
                        if let Some(queue) = queue {
                            inbox[queue].find(tag, true);
                        }
                    }
                    (peer, named_tag) => {
                        open_wildcards.insert((form.comm, peer, named_tag.map(|_| tag)));
                    }
                }
                continue;
            };
            let send = queue.and_then(|queue| {
                let send = inbox[queue].find(tag, !peeks(form))?;
                let fitting = [(Peer::Any, None), (Peer::Any, Some(tag)), (Peer::Rank(source), None)];
                let is_doubtful = !open_wildcards.is_empty()
                    && fitting.iter().any(|(peer, tag)| open_wildcards.contains(&(form.comm, *peer, *tag)))
                    && surplus
                        .get_or_insert_with(|| surpluses(&inbox, operations, &queue_of_form))
                        .contains(&(queue, tag));
                (!is_doubtful).then_some(self.starts[inbox[queue].sender] + send)
            });
            let receive = self.starts[position] + index as u32;
            match send {
                Some(send) => {
                    self.partners[receive as usize].store(send + 1, Relaxed);
                    if !peeks(form) {
                        self.partners[send as usize].store(receive + 1, Relaxed);
                    }
                }
                None => unpaired += usize::from(!peeks(form)),
            }
        }
        unpaired
    }

    /// For a send, the receive that took it. For a receive or a probe, the send that it got. `None` if there
    /// is no partner, or if it is not certain.
    #[inline]
    pub fn partner(&self, of: OperationRef) -> Option<OperationRef> {
        let number = self.starts[of.trace as usize] + of.operation;
        let partner = self.partners[number as usize].load(Relaxed).checked_sub(1)?;
        let mut trace = self.blocks[partner as usize / BLOCK];
        while self.starts[trace as usize + 1] <= partner {
            trace += 1;
        }
        Some(OperationRef { trace, operation: partner - self.starts[trace as usize] })
    }

    /// The messages that one trace sent, each as its send and the receive that took it.
    pub fn messages_from(
        &self,
        job: &Job,
        trace: usize,
    ) -> impl Iterator<Item = (OperationRef, OperationRef)> {
        let sends = job.traces[trace].operations.indices(|form| form.receive().is_none());
        sends
            .map(move |index| OperationRef::new(trace, index))
            .filter_map(|send| Some((send, self.partner(send)?)))
    }

    /// The messages of all traces, by sender.
    pub fn messages<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (OperationRef, OperationRef)> + 'a {
        (0..job.traces.len()).flat_map(|trace| self.messages_from(job, trace))
    }
}

/// The queues and tags with more messages than the `receives` of their rank are known to have taken.
fn surpluses(
    inbox: &[Queue],
    receives: &Operations,
    queue_of_form: &[Option<usize>],
) -> HashSet<(usize, i32)> {
    let mut counts = HashMap::<_, i64>::default();
    for (position, queue) in inbox.iter().enumerate() {
        for send in &queue.sends {
            *counts.entry((position, queue.operations.tag(*send as usize))).or_default() += 1;
        }
    }
    for index in receives.indices(|form| !form.void && !peeks(form) && source_of(form).is_some()) {
        if let Some(queue) = queue_of_form[receives.form_id(index)] {
            *counts.entry((queue, receives.tag(index))).or_default() -= 1;
        }
    }
    counts.into_iter().filter(|(_, count)| *count > 0).map(|(key, _)| key).collect()
}

/// Whether the operation is a probe, which leaves its message in the queue.
#[inline]
fn peeks(operation: &Operation) -> bool {
    operation.receive().is_some_and(|receive| receive.peeks)
}

/// The rank whose message arrived, if one did and the communicator is known.
#[inline]
fn source_of(operation: &Operation) -> Option<Rank> {
    match operation.arrival().filter(|_| operation.comm != 0)?.source {
        Peer::Rank(source) => Some(source),
        _ => None,
    }
}
