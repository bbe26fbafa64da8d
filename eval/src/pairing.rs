//! Works out which receive took which message.
//!
//! MPI's non-overtaking rule makes each communicator, source, destination and tag a queue: its sends
//! are taken in the order in which their receives were posted, whatever order those completed in.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use vali_model::Rank;
use vali_runtime_shim::trace::{Operation, Operations, Peer};

use crate::{Job, late_start};

/// An operation of a job: the position of its trace, and its own in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperationRef {
    pub trace: u32,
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

    /// Quicker than [`OperationRef::get`], but see [`Operations`] for what a form leaves out.
    #[inline]
    pub fn form(self, job: &Job) -> &Operation {
        job.traces[self.trace as usize].operations.form(self.operation as usize)
    }
}

#[derive(Default)]
pub struct Pairing {
    /// For a receive or probe, the send that it got. For a send, the receive that took it. Each is numbered
    /// from 1 through all traces, and 0 is none.
    partners: Vec<AtomicU32>,
    /// How many operations come before each trace's, and then how many there are.
    starts: Vec<u32>,
    /// The trace in which each block of numbers starts.
    blocks: Vec<u32>,
    /// Completed receives whose send is not known for sure.
    pub unpaired: usize,
}

const BLOCK: usize = 256;

/// The sends of one rank to another on one communicator. Mostly they are taken in order, whatever their
/// tags, so only those that a receive has passed over are sorted by tag.
struct Queue<'a> {
    sender: usize,
    operations: &'a Operations,
    sends: Vec<u32>,
    next: usize,
    passed: HashMap<i32, VecDeque<u32>>,
}

impl Queue<'_> {
    /// The first send with this tag, which stays unless `takes`.
    #[inline]
    fn find(&mut self, tag: i32, takes: bool) -> Option<u32> {
        if !self.passed.is_empty()
            && let Some(waiting) = self.passed.get_mut(&tag)
        {
            let send = if takes { waiting.pop_front() } else { waiting.front().copied() };
            if waiting.is_empty() {
                self.passed.remove(&tag);
            }
            return send;
        }
        loop {
            let send = *self.sends.get(self.next)?;
            let own = self.operations.tag(send as usize);
            if own == tag {
                self.next += usize::from(takes);
                return Some(send);
            }
            self.passed.entry(own).or_default().push_back(send);
            self.next += 1;
        }
    }
}

/// The queues that start at one trace, each with its communicator and its destination.
fn queues_from(sender: usize, operations: &Operations) -> Vec<((u64, Rank), Queue<'_>)> {
    let (mut queues, mut known) = (Vec::new(), HashMap::default());
    let mut queue = |form: &Operation| {
        let Peer::Rank(to) = form.peer else { return None };
        (form.receive().is_none() && !form.void && form.comm != 0 && form.tag.is_some()).then(|| {
            *known.entry((form.comm, to)).or_insert_with(|| {
                let (sends, next, passed) = Default::default();
                queues.push(((form.comm, to), Queue { sender, operations, sends, next, passed }));
                queues.len() - 1
            })
        })
    };
    let of_form = Vec::from_iter(operations.forms().iter().map(&mut queue));
    for index in 0..operations.len() {
        if let Some(queue) = of_form[operations.form_id(index)] {
            queues[queue].1.sends.push(index as u32);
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
        let all: Vec<_> = senders.map(|(position, trace)| queues_from(position, &trace.operations)).collect();
        let mut inboxes = Vec::from_iter(job.traces.iter().map(|_| Vec::new()));
        // One send or receive that a trace lacks would shift every later pair of its queue.
        let is_in_step = late_start::is_in_step(job);
        let is_complete = |position: &usize| is_in_step && !job.traces[*position].header.has_unseen_calls();
        for ((comm, to), queue) in all.into_iter().flatten().filter(|(_, queue)| is_complete(&queue.sender)) {
            if let Some(receiver) = job.position(to).filter(is_complete) {
                inboxes[receiver].push(((comm, job.traces[queue.sender].rank), queue));
            }
        }
        let receivers = inboxes.into_par_iter().enumerate();
        pairing.unpaired = receivers.map(|(position, inbox)| pairing.receive(job, position, inbox)).sum();
        pairing
    }

    /// Pairs the receives of one trace, and gives how many it can't.
    fn receive(&self, job: &Job, position: usize, mut inbox: Vec<((u64, Rank), Queue)>) -> usize {
        let operations = &job.traces[position].operations;
        let known = HashMap::from_iter(inbox.iter().enumerate().map(|(queue, (key, _))| (*key, queue)));
        let queue = |form: &Operation| {
            let Peer::Rank(source) = form.arrival().map_or(form.peer, |arrival| arrival.source) else {
                return None;
            };
            known.get(&(form.comm, source)).copied()
        };
        let of_form = Vec::from_iter(operations.forms().iter().map(queue));
        // Wildcard receives that never completed: each may have taken any message that fits it.
        let (mut open, mut surplus, mut unpaired) = (HashSet::default(), None, 0);
        let is_receive = |form: &Operation| !form.void && form.receive().is_some();
        for index in operations.indices(is_receive) {
            let (id, tag) = (operations.form_id(index), operations.tag(index));
            let (form, queue) = (&operations.forms()[id], of_form[id]);
            let Some(source) = source_of(form) else {
                unpaired += usize::from(form.arrival().is_some());
                match (form.peer, form.tag) {
                    _ if peeks(form) => {}
                    (Peer::Rank(_), Some(_)) => _ = queue.map(|queue| inbox[queue].1.find(tag, true)),
                    (peer, named) => _ = open.insert((form.comm, peer, named.map(|_| tag))),
                }
                continue;
            };
            let send = queue.and_then(|queue| {
                let send = inbox[queue].1.find(tag, !peeks(form))?;
                let fitting = [(Peer::Any, None), (Peer::Any, Some(tag)), (Peer::Rank(source), None)];
                let is_doubtful = !open.is_empty()
                    && fitting.iter().any(|(peer, tag)| open.contains(&(form.comm, *peer, *tag)))
                    && surplus
                        .get_or_insert_with(|| surpluses(&inbox, operations, &of_form))
                        .contains(&(queue, tag));
                (!is_doubtful).then_some(self.starts[inbox[queue].1.sender] + send)
            });
            let own = self.starts[position] + index as u32;
            match send {
                Some(send) => {
                    self.partners[own as usize].store(send + 1, Relaxed);
                    if !peeks(form) {
                        self.partners[send as usize].store(own + 1, Relaxed);
                    }
                }
                None => unpaired += usize::from(!peeks(form)),
            }
        }
        unpaired
    }

    #[inline]
    pub fn partner(&self, of: OperationRef) -> Option<OperationRef> {
        let own = self.starts[of.trace as usize] + of.operation;
        let number = self.partners[own as usize].load(Relaxed).checked_sub(1)?;
        let mut trace = self.blocks[number as usize / BLOCK];
        while self.starts[trace as usize + 1] <= number {
            trace += 1;
        }
        Some(OperationRef { trace, operation: number - self.starts[trace as usize] })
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

    /// Those of every trace.
    pub fn messages<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (OperationRef, OperationRef)> + 'a {
        (0..job.traces.len()).flat_map(|trace| self.messages_from(job, trace))
    }
}

/// The queues and tags with more messages than the `receives` of their rank are known to have taken.
fn surpluses(
    inbox: &[((u64, Rank), Queue)],
    receives: &Operations,
    queues: &[Option<usize>],
) -> HashSet<(usize, i32)> {
    let mut counts = HashMap::<_, i64>::default();
    for (position, (_, queue)) in inbox.iter().enumerate() {
        queue.sends.iter().for_each(|send| {
            *counts.entry((position, queue.operations.tag(*send as usize))).or_default() += 1
        });
    }
    for index in receives.indices(|form| !form.void && !peeks(form) && source_of(form).is_some()) {
        if let Some(queue) = queues[receives.form_id(index)] {
            *counts.entry((queue, receives.tag(index))).or_default() -= 1;
        }
    }
    counts.into_iter().filter(|(_, count)| *count > 0).map(|(key, _)| key).collect()
}

#[inline]
fn peeks(operation: &Operation) -> bool {
    operation.receive().is_some_and(|receive| receive.peeks)
}

/// The rank whose message arrived.
#[inline]
fn source_of(operation: &Operation) -> Option<Rank> {
    match operation.arrival().filter(|_| operation.comm != 0)?.source {
        Peer::Rank(source) => Some(source),
        _ => None,
    }
}
