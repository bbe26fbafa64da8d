//! Vector clocks: which sends could only happen after which receives had completed.

use foldhash::HashMap;
use vali_model::mpi::Flow;
use vali_runtime_shim::trace::{Collective, Event, EventIter, Peer};

use crate::{Job, OperationRef, Pairing};

/// The clocks of a long job would take too much memory, so only its start gets them.
const MAX_CLOCKS: usize = 1 << 18;
const MAX_ENTRIES: usize = 1 << 24;
/// For each clock, so many calls of collectives are followed.
const CALLS: usize = 4;

/// For each trace, how many of its events are known to have happened.
pub type Clock = Vec<u32>;

/// One collective call, over all of its ranks.
#[derive(Default)]
struct Meeting {
    arrived: usize,
    all: Clock,
    root: Option<Clock>,
}

struct Replay<'a> {
    job: &'a Job,
    pairing: &'a Pairing,
    /// For each trace, its events to come.
    next: Vec<EventIter<'a>>,
    now: Vec<Clock>,
    /// For each trace, the collectives that it has left on each communicator, and whether it is in one.
    left: Vec<(HashMap<u64, usize>, bool)>,
    meetings: HashMap<(u64, usize), Meeting>,
    /// For each communicator, how many collectives each of its ranks has called, in rising order.
    called: HashMap<u64, Vec<usize>>,
    calls: usize,
    clocks: HashMap<OperationRef, Clock>,
}

/// The clock of each send as it was posted, and of each receive as it completed.
pub fn clocks(job: &Job, pairing: &Pairing) -> HashMap<OperationRef, Clock> {
    let count = job.traces.len();
    let (meetings, called, calls, clocks) = Default::default();
    let mut replay = Replay {
        job,
        pairing,
        next: job.traces.iter().map(|trace| trace.events.iter()).collect(),
        // Zeros that are never touched take no memory.
        now: (0..count).map(|_| vec![0; count]).collect(),
        left: vec![Default::default(); count],
        meetings,
        called,
        calls,
        clocks,
    };
    for trace in &job.traces {
        let mut counts = HashMap::<u64, usize>::default();
        trace.collectives.iter().for_each(|call| *counts.entry(call.comm).or_default() += 1);
        counts.into_iter().for_each(|(comm, count)| replay.called.entry(comm).or_default().push(count));
    }
    replay.called.values_mut().for_each(|counts| counts.sort_unstable());
    // Collectives need not order ranks as their data suggest. Where that leaves all stuck, one goes ahead.
    let (mut is_stuck, most) = (false, MAX_CLOCKS.min(MAX_ENTRIES / count.max(1)));
    let has_room = |replay: &Replay| replay.clocks.len() < most && replay.calls < CALLS * most;
    while has_room(&replay) {
        let mut moved = false;
        for trace in 0..count {
            while has_room(&replay) && replay.step(trace, is_stuck && !moved) {
                moved = true;
            }
        }
        if is_stuck && !moved {
            break;
        }
        is_stuck = !moved;
    }
    replay.clocks
}

fn join(clock: &mut Clock, other: &Clock) {
    clock.resize(other.len().max(clock.len()), 0);
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

impl Replay<'_> {
    /// Takes a trace past its next event, unless that has to wait for another trace.
    fn step(&mut self, trace: usize, force: bool) -> bool {
        let mut later = self.next[trace].clone();
        let Some(event) = later.next() else { return false };
        let stamped = match event {
            Event::Posted(index) => {
                Some(OperationRef::new(trace, index)).filter(|send| send.form(self.job).receive().is_none())
            }
            Event::Completed(index) => {
                let receive = OperationRef::new(trace, index);
                match self.pairing.partner(receive).map(|send| self.clocks.get(&send)) {
                    Some(None) => return false,
                    Some(Some(sent)) => join(&mut self.now[trace], sent),
                    None => {}
                }
                Some(receive)
            }
            Event::Collective(index)
                if !self.meet(trace, &self.job.traces[trace].collectives[index], force) =>
            {
                return false;
            }
            _ => None,
        };
        self.next[trace] = later;
        self.now[trace][trace] += 1;
        self.clocks.extend(stamped.map(|operation| (operation, self.now[trace].clone())));
        true
    }

    fn meet(&mut self, trace: usize, collective: &Collective, force: bool) -> bool {
        let (left, inside) = &mut self.left[trace];
        let ordinal = left.entry(collective.comm).or_default();
        let meeting = self.meetings.entry((collective.comm, *ordinal)).or_default();
        let is_root = collective.root == Peer::Rank(self.job.traces[trace].rank);
        if !std::mem::replace(inside, true) {
            meeting.arrived += 1;
            join(&mut meeting.all, &self.now[trace]);
            meeting.root = meeting.root.take().or(is_root.then(|| self.now[trace].clone()));
        }
        let counts = &self.called[&collective.comm];
        let members = counts.len() - counts.partition_point(|count| count <= ordinal);
        let everyone = (meeting.arrived >= members).then_some(&meeting.all);
        let awaited = match collective.flow {
            _ if collective.comm == 0 => None,
            Flow::All => Some(everyone),
            Flow::ToRoot if is_root => Some(everyone),
            Flow::FromRoot => Some(meeting.root.as_ref()),
            _ => None,
        };
        match awaited {
            Some(None) if !force => return false,
            Some(Some(clock)) => join(&mut self.now[trace], clock),
            _ => {}
        }
        (*ordinal, *inside) = (*ordinal + 1, false);
        self.calls += 1;
        true
    }
}
