//! Replays a job's traces under the strictest MPI that the standard allows: no send is buffered, and every
//! collective waits for all of its ranks. Ranks that then wait for each other are a potential deadlock.
//!
//! ```text
//! rank 0: MPI_Send to 1, MPI_Recv from 1     Each send now waits for the other rank's receive,
//! rank 1: MPI_Send to 0, MPI_Recv from 0     which is never posted.
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};
use vali_runtime_shim::trace::{Action, Event, EventIter, Peer, Pending};

use super::collective_matching::{CollectiveCall, CollectiveMatching};
use super::pairing::{OperationRef, Pairing};
use super::unmatched::fits;
use crate::Job;

/// After so many cycles, later ones are likely more of the same.
const MAX_CYCLES: usize = 500;

/// Ranks that would wait for each other, each as the position of its trace and what it waits on.
pub type Cycle = Vec<(usize, Pending)>;

/// What must happen before a blocked rank can go on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Awaited {
    /// The partner of its send or receive is posted.
    Posted(OperationRef),
    /// All ranks have made their call of this group of collective calls.
    Collective(usize),
}

#[derive(Clone, Copy)]
struct Blocked {
    on: Pending,
    until: Awaited,
    /// The program was only testing, or waiting for any of several, so it might have done something else.
    is_optional: bool,
}

/// How far one trace has been replayed.
struct RankState<'a> {
    remaining: EventIter<'a>,
    posted_operations: usize,
    posted_collectives: usize,
    blocked: Option<Blocked>,
    /// Each operation of this trace that another trace waits for, with the position of the waiting trace. The
    /// earliest operation is on top.
    waiters: BinaryHeap<Reverse<(u32, u32)>>,
}

struct StrictReplay<'a> {
    job: &'a Job,
    pairing: &'a Pairing,
    collectives: &'a CollectiveMatching<'a>,
    ranks: Vec<RankState<'a>>,
    /// For each group of collective calls, how many of its calls have been made.
    arrived: Vec<u32>,
    /// The traces that may be able to go on.
    ready: Vec<usize>,
    /// The operations that are posted while their partners are not. It is kept only if the job has wildcards.
    posted_alone: Option<HashSet<OperationRef>>,
}

/// The cycles that the job would run into, in order.
pub fn cycles(job: &Job, pairing: &Pairing, collectives: &CollectiveMatching) -> Vec<Cycle> {
    let mut replay = StrictReplay::new(job, pairing, collectives);
    let is_receive = |trace: usize, on: Pending| match on {
        Pending::Operation(index) => job.traces[trace].operations.form(index).receive().is_some(),
        Pending::Collective(_) => false,
    };
    let mut cycles = Vec::new();
    for _ in 0..MAX_CYCLES {
        while let Some(trace) = replay.ready.pop() {
            replay.advance(trace);
        }
        let cycle = replay.cycle();
        // The real MPI let one of the cycle's sends or collectives through, so the replay does too, and goes on.
        let Some(&(released, _)) = cycle.iter().find(|(trace, on)| !is_receive(*trace, *on)) else { break };
        if replay.has_no_way_out() {
            cycles.push(cycle);
        }
        replay.ranks[released].blocked = None;
        replay.ready.push(released);
    }
    cycles
}

impl<'a> StrictReplay<'a> {
    fn new(job: &'a Job, pairing: &'a Pairing, collectives: &'a CollectiveMatching<'a>) -> Self {
        let mut forms = job.traces.iter().flat_map(|trace| trace.operations.forms());
        let has_wildcards = forms.any(|form| form.peer == Peer::Any || form.tag.is_none());
        let ranks = job.traces.iter().map(|trace| RankState {
            remaining: trace.events.iter(),
            posted_operations: 0,
            posted_collectives: 0,
            blocked: None,
            waiters: BinaryHeap::new(),
        });
        StrictReplay {
            job,
            pairing,
            collectives,
            ranks: ranks.collect(),
            arrived: vec![0; collectives.group_count()],
            ready: (0..job.traces.len()).collect(),
            posted_alone: has_wildcards.then(HashSet::default),
        }
    }

    #[inline]
    fn has_happened(&self, awaited: Awaited) -> bool {
        match awaited {
            Awaited::Posted(other) => {
                (other.operation as usize) < self.ranks[other.trace as usize].posted_operations
            }
            Awaited::Collective(group) => self.arrived[group] as usize == self.collectives.calls(group).len(),
        }
    }

    /// Takes a trace as far as it goes, and makes ready the traces that waited for what it posted.
    fn advance(&mut self, position: usize) {
        let trace = &self.job.traces[position];
        let mut events = self.ranks[position].remaining.clone();
        let mut blocked = self.ranks[position].blocked.filter(|blocked| !self.has_happened(blocked.until));
        while blocked.is_none()
            && let Some(event) = events.next()
        {
            let waits_on = match event {
                Event::Posted(index) => {
                    self.post(OperationRef::new(position, index));
                    trace.operations.form(index).blocks.then_some(Pending::Operation(index))
                }
                Event::Collective(index) => {
                    self.enter_collective(CollectiveCall { trace: position, index });
                    trace.collectives[index].blocks.then_some(Pending::Collective(index))
                }
                Event::Awaited(pending) => Some(pending),
                Event::Completed(index) => Some(Pending::Operation(index)),
                _ => None,
            };
            let is_optional = matches!(event, Event::Completed(_));
            blocked = waits_on
                .and_then(|on| Some(Blocked { on, until: self.awaited(position, on)?, is_optional }))
                .filter(|blocked| !self.has_happened(blocked.until));
        }
        if let Some(Blocked { until: Awaited::Posted(other), .. }) = blocked {
            self.ranks[other.trace as usize].waiters.push(Reverse((other.operation, position as u32)));
        }
        let rank = &mut self.ranks[position];
        rank.remaining = events;
        rank.blocked = blocked;
        while let Some(&Reverse((operation, waiter))) = rank.waiters.peek()
            && (operation as usize) < rank.posted_operations
        {
            rank.waiters.pop();
            self.ready.push(waiter as usize);
        }
    }

    #[inline]
    fn post(&mut self, operation: OperationRef) {
        self.ranks[operation.trace as usize].posted_operations = operation.operation as usize + 1;
        let Some(posted_alone) = &mut self.posted_alone else { return };
        let Some(partner) = self.pairing.partner(operation) else { return };
        if (partner.operation as usize) < self.ranks[partner.trace as usize].posted_operations {
            posted_alone.remove(&partner);
        } else {
            posted_alone.insert(operation);
        }
    }

    /// Counts a rank's call. The last call of a group makes the ranks that wait in it ready.
    #[inline]
    fn enter_collective(&mut self, call: CollectiveCall) {
        let group = self.collectives.group_of(call);
        self.ranks[call.trace].posted_collectives = call.index + 1;
        self.arrived[group] += 1;
        if self.has_happened(Awaited::Collective(group)) {
            for other in self.collectives.calls(group) {
                if self.ranks[other.trace]
                    .blocked
                    .is_some_and(|blocked| blocked.until == Awaited::Collective(group))
                {
                    self.ready.push(other.trace);
                }
            }
        }
    }

    /// What a wait on `on` needs. A buffered send needs nothing, and nor does an operation without a partner.
    #[inline]
    fn awaited(&self, trace: usize, on: Pending) -> Option<Awaited> {
        match on {
            Pending::Collective(index) => {
                Some(Awaited::Collective(self.collectives.group_of(CollectiveCall { trace, index })))
            }
            Pending::Operation(index) => match self.job.traces[trace].operations.form(index).action {
                Action::Send { buffered: true, .. } => None,
                _ => self.pairing.partner(OperationRef::new(trace, index)).map(Awaited::Posted),
            },
        }
    }

    /// Follows who waits for whom from the first blocked rank. The cycle is empty if no rank is blocked.
    fn cycle(&self) -> Cycle {
        let mut path = Vec::new();
        let mut position_in_path = HashMap::default();
        let mut next = self.ranks.iter().position(|rank| rank.blocked.is_some());
        while let Some(trace) = next
            && let Some(blocked) = self.ranks[trace].blocked
        {
            if let Some(start) = position_in_path.insert(trace, path.len()) {
                return path.split_off(start);
            }
            path.push((trace, blocked.on));
            next = match blocked.until {
                Awaited::Posted(other) => Some(other.trace as usize),
                Awaited::Collective(group) => (self.collectives.calls(group))
                    .find(|call| call.index >= self.ranks[call.trace].posted_collectives)
                    .map(|call| call.trace),
            };
        }
        Vec::new()
    }

    /// Whether the blocked ranks would be stuck however the program had gone: no rank was only testing, and
    /// no waiting wildcard could take another send that is posted.
    fn has_no_way_out(&self) -> bool {
        let job = self.job;
        let (receives, sends): (Vec<OperationRef>, Vec<_>) =
            self.posted_alone.iter().flatten().partition(|operation| operation.get(job).receive().is_some());
        let could_take_another = |receive: &OperationRef| {
            let is_waiting =
                self.pairing.partner(*receive).is_some_and(|send| !self.has_happened(Awaited::Posted(send)));
            let could_take = |send: &OperationRef| {
                send.get(job).peer == Peer::Rank(receive.rank(job))
                    && fits(receive.get(job), send.get(job), send.rank(job))
            };
            is_waiting && sends.iter().any(could_take)
        };
        let is_only_testing = |rank: &RankState| rank.blocked.is_some_and(|blocked| blocked.is_optional);
        !self.ranks.iter().any(is_only_testing) && !receives.iter().any(could_take_another)
    }
}
