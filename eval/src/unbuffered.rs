//! Runs a job's traces again under the strictest MPI that the standard allows: no send is buffered, and
//! every collective waits for all of its ranks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};
use vali_runtime_shim::trace::{Action, Event, EventIter, Peer, Pending};

use crate::loose::fits;
use crate::meetings::Meetings;
use crate::{Job, OperationRef, Pairing};

/// After so many standstills, later ones are likely more of the same.
const MAX_STANDSTILLS: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need {
    Posted(OperationRef),
    Meeting(usize),
}

#[derive(Clone, Copy)]
struct Hold {
    on: Pending,
    need: Need,
    /// The program was only testing, or waiting for any of several, so it might have done something else.
    is_soft: bool,
}

struct Strict<'a> {
    job: &'a Job,
    pairing: &'a Pairing,
    meetings: &'a Meetings<'a>,
    /// For each trace, its events to come, and how many operations and collectives it has posted.
    next: Vec<EventIter<'a>>,
    posted: Vec<(usize, usize)>,
    arrived: Vec<u32>,
    holds: Vec<Option<Hold>>,
    /// For each trace, those that wait for it to post an operation, and for which.
    sleepers: Vec<BinaryHeap<Reverse<(u32, u32)>>>,
    ready: Vec<usize>,
    /// Sends and wildcards that are posted while their partners are not, if the job has wildcards.
    early: Option<HashSet<OperationRef>>,
}

/// Each cycle of ranks that would wait for each other: the position of each trace, and what it waits on.
pub fn cycles(job: &Job, pairing: &Pairing, meetings: &Meetings) -> Vec<Vec<(usize, Pending)>> {
    let count = job.traces.len();
    let has_wildcards = job
        .traces
        .iter()
        .flat_map(|trace| trace.operations.forms())
        .any(|own| own.peer == Peer::Any || own.tag.is_none());
    let mut strict = Strict {
        job,
        pairing,
        meetings,
        next: job.traces.iter().map(|trace| trace.events.iter()).collect(),
        posted: vec![(0, 0); count],
        arrived: vec![0; meetings.count()],
        holds: vec![None; count],
        sleepers: vec![BinaryHeap::new(); count],
        ready: (0..count).collect(),
        early: has_wildcards.then(HashSet::default),
    };
    let mut cycles = Vec::new();
    for _ in 0..MAX_STANDSTILLS {
        while let Some(trace) = strict.ready.pop() {
            strict.advance(trace);
        }
        let cycle = strict.cycle();
        // A real MPI let one of these through, and so does the rest of the search.
        let is_receive = |trace: usize, on| matches!(on, Pending::Operation(index) if job.traces[trace].operations.form(index).receive().is_some());
        let Some(&(released, _)) = cycle.iter().find(|(trace, on)| !is_receive(*trace, *on)) else { break };
        cycles.extend(strict.is_final().then_some(cycle));
        strict.holds[released] = None;
        strict.ready.push(released);
    }
    cycles
}

impl Strict<'_> {
    #[inline]
    fn is_met(&self, need: Need) -> bool {
        match need {
            Need::Posted(other) => (other.operation as usize) < self.posted[other.trace as usize].0,
            Need::Meeting(meeting) => {
                self.arrived[meeting] as usize == self.meetings.attendees(meeting).len()
            }
        }
    }

    /// Takes a trace as far as it goes, and wakes those that waited for that.
    fn advance(&mut self, position: usize) {
        let (trace, mut events) = (&self.job.traces[position], self.next[position].clone());
        let mut hold = self.holds[position].filter(|hold| !self.is_met(hold.need));
        while hold.is_none()
            && let Some(event) = events.next()
        {
            let (on, is_soft) = match event {
                Event::Posted(index) => {
                    self.post(OperationRef::new(position, index));
                    (Some(Pending::Operation(index)).filter(|_| trace.operations.form(index).blocks), false)
                }
                Event::Collective(index) => {
                    let meeting = self.meetings.of((position, index));
                    (self.posted[position].1, self.arrived[meeting]) = (index + 1, self.arrived[meeting] + 1);
                    if self.is_met(Need::Meeting(meeting)) {
                        let waits = |other: &usize| {
                            self.holds[*other].is_some_and(|own| own.need == Need::Meeting(meeting))
                        };
                        self.ready
                            .extend(self.meetings.attendees(meeting).map(|(other, _)| other).filter(waits));
                    }
                    (Some(Pending::Collective(index)).filter(|_| trace.collectives[index].blocks), false)
                }
                Event::Awaited(pending) => (Some(pending), false),
                Event::Completed(index) => (Some(Pending::Operation(index)), true),
                _ => (None, false),
            };
            hold = on.and_then(|on| Some(Hold { on, need: self.need(position, on)?, is_soft }));
            hold = hold.filter(|hold| !self.is_met(hold.need));
        }
        (self.next[position], self.holds[position]) = (events, hold);
        if let Some(Need::Posted(other)) = hold.map(|hold| hold.need) {
            self.sleepers[other.trace as usize].push(Reverse((other.operation, position as u32)));
        }
        while let Some(&Reverse((operation, sleeper))) = self.sleepers[position].peek()
            && (operation as usize) < self.posted[position].0
        {
            self.sleepers[position].pop();
            self.ready.push(sleeper as usize);
        }
    }

    #[inline]
    fn post(&mut self, own: OperationRef) {
        self.posted[own.trace as usize].0 = own.operation as usize + 1;
        let Some(partner) = self.early.as_ref().and_then(|_| self.pairing.partner(own)) else { return };
        let is_early = !self.is_met(Need::Posted(partner));
        if let Some(early) = &mut self.early {
            if is_early {
                early.insert(own)
            } else {
                early.remove(&partner)
            };
        }
    }

    #[inline]
    fn need(&self, trace: usize, on: Pending) -> Option<Need> {
        match on {
            Pending::Collective(index) => Some(Need::Meeting(self.meetings.of((trace, index)))),
            Pending::Operation(index) => match self.job.traces[trace].operations.form(index).action {
                Action::Send { buffered: true, .. } => None,
                _ => self.pairing.partner(OperationRef::new(trace, index)).map(Need::Posted),
            },
        }
    }

    /// Follows who waits for whom from the first rank that is held. It is empty if none is.
    fn cycle(&self) -> Vec<(usize, Pending)> {
        let (mut path, mut seen) = (Vec::new(), HashMap::default());
        let mut at = self.holds.iter().position(Option::is_some);
        while let Some((trace, hold)) = at.and_then(|trace| Some((trace, self.holds[trace]?))) {
            if let Some(start) = seen.insert(trace, path.len()) {
                return path.split_off(start);
            }
            path.push((trace, hold.on));
            at = match hold.need {
                Need::Posted(other) => Some(other.trace as usize),
                Need::Meeting(meeting) => self
                    .meetings
                    .attendees(meeting)
                    .find(|(other, index)| *index >= self.posted[*other].1)
                    .map(|(other, _)| other),
            };
        }
        Vec::new()
    }

    /// Whether nothing could have gone on, in any other way than the traces' either.
    fn is_final(&self) -> bool {
        let job = self.job;
        let (receives, sends): (Vec<OperationRef>, Vec<_>) =
            self.early.iter().flatten().partition(|own| own.get(job).receive().is_some());
        let has_offer = |receive: &OperationRef| {
            let is_waiting =
                self.pairing.partner(*receive).is_some_and(|send| !self.is_met(Need::Posted(send)));
            let is_offer = |send: &OperationRef| {
                send.get(job).peer == Peer::Rank(receive.rank(job))
                    && fits(receive.get(job), send.get(job), send.rank(job))
            };
            is_waiting && sends.iter().any(is_offer)
        };
        !self.holds.iter().flatten().any(|hold| hold.is_soft) && !receives.iter().any(has_offer)
    }
}
