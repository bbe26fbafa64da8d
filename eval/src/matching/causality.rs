//! Vector clocks for a job's sends and receives, which tell whether a send had to wait for a receive to complete.
//!
//! A wildcard receive could not have taken a message that was sent only because that receive had completed.
//! With the receive on trace `t`, a send is independent of it if `clock_of_send[t] < clock_of_receive[t]`.

use foldhash::HashMap;
use vali_model::mpi::Synchronization;
use vali_runtime_shim::trace::{Collective, Event, EventIter, Peer};

use super::pairing::{OperationRef, Pairing};
use crate::Job;

/// The clocks of a long job would take too much memory, so only its start gets them.
const MAX_CLOCKS: usize = 1 << 18;
/// The limit for the entries of all clocks together, which matters with many ranks.
const MAX_ENTRIES: usize = 1 << 24;
/// The limit for collective calls, as a multiple of the limit for clocks.
const COLLECTIVE_CALLS_PER_CLOCK: usize = 4;

/// For each trace, how many of its events are known to have happened.
pub type Clock = Vec<u32>;

/// The clocks with which ranks have entered one collective.
#[derive(Default)]
struct Arrivals {
    count: usize,
    joined: Clock,
    root: Option<Clock>,
}

/// How far one trace has been replayed.
struct RankState<'a> {
    remaining: EventIter<'a>,
    clock: Clock,
    /// For each communicator, how many collectives the rank has finished.
    finished_collectives: HashMap<u64, usize>,
    /// The rank has entered its next collective, and waits there.
    is_in_collective: bool,
}

struct ClockReplay<'a> {
    job: &'a Job,
    pairing: &'a Pairing,
    ranks: Vec<RankState<'a>>,
    /// By communicator, and by the collective's position among those on it.
    arrivals: HashMap<(u64, usize), Arrivals>,
    /// For each communicator, how many collectives each of its ranks calls in all, in rising order.
    call_counts: HashMap<u64, Vec<usize>>,
    replayed_collectives: usize,
    clocks: HashMap<OperationRef, Clock>,
}

/// The clock of each send as it was posted, and of each receive as it completed. Of a long job, only the
/// first operations get one; see [`MAX_CLOCKS`].
pub fn clocks(job: &Job, pairing: &Pairing) -> HashMap<OperationRef, Clock> {
    let rank_count = job.traces.len();
    let mut replay = ClockReplay::new(job, pairing);
    let max_clocks = MAX_CLOCKS.min(MAX_ENTRIES / rank_count.max(1));
    let has_room = |replay: &ClockReplay| {
        replay.clocks.len() < max_clocks
            && replay.replayed_collectives < COLLECTIVE_CALLS_PER_CLOCK * max_clocks
    };
    // Collectives need not order ranks as their data suggest. Where that leaves all stuck, one rank goes ahead.
    let mut is_stuck = false;
    while has_room(&replay) {
        let mut moved = false;
        for trace in 0..rank_count {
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

/// Makes `clock` know of all that `other` knows of.
fn join(clock: &mut Clock, other: &Clock) {
    clock.resize(other.len().max(clock.len()), 0);
    for (time, other_time) in clock.iter_mut().zip(other) {
        *time = (*time).max(*other_time);
    }
}

impl<'a> ClockReplay<'a> {
    fn new(job: &'a Job, pairing: &'a Pairing) -> Self {
        let mut call_counts = HashMap::<u64, Vec<usize>>::default();
        for trace in &job.traces {
            let mut counts = HashMap::<u64, usize>::default();
            for call in trace.collectives.iter() {
                *counts.entry(call.comm).or_default() += 1;
            }
            for (comm, count) in counts {
                call_counts.entry(comm).or_default().push(count);
            }
        }
        for counts in call_counts.values_mut() {
            counts.sort_unstable();
        }
        let ranks = job.traces.iter().map(|trace| RankState {
            remaining: trace.events.iter(),
            // Zeros that are never touched take no memory.
            clock: vec![0; job.traces.len()],
            finished_collectives: HashMap::default(),
            is_in_collective: false,
        });
        ClockReplay {
            job,
            pairing,
            ranks: ranks.collect(),
            arrivals: HashMap::default(),
            call_counts,
            replayed_collectives: 0,
            clocks: HashMap::default(),
        }
    }

    /// Takes a trace past its next event, unless that has to wait for another trace. Gives whether it moved.
    /// With `force`, a collective waits for nobody.
    fn step(&mut self, trace: usize, force: bool) -> bool {
        let mut remaining = self.ranks[trace].remaining.clone();
        let Some(event) = remaining.next() else { return false };
        let gets_clock = match event {
            Event::Posted(index) => {
                Some(OperationRef::new(trace, index)).filter(|send| send.form(self.job).receive().is_none())
            }
            Event::Completed(index) => {
                let receive = OperationRef::new(trace, index);
                if let Some(send) = self.pairing.partner(receive) {
                    let Some(sent) = self.clocks.get(&send) else { return false };
                    join(&mut self.ranks[trace].clock, sent);
                }
                Some(receive)
            }
            Event::Collective(index) => {
                if !self.pass_collective(trace, &self.job.traces[trace].collectives[index], force) {
                    return false;
                }
                None
            }
            _ => None,
        };
        let rank = &mut self.ranks[trace];
        rank.remaining = remaining;
        rank.clock[trace] += 1;
        if let Some(operation) = gets_clock {
            self.clocks.insert(operation, rank.clock.clone());
        }
        true
    }

    /// Enters a collective, and leaves it if the ranks that its result depends on have entered it too, or
    /// with `force`. Gives whether the rank left it.
    fn pass_collective(&mut self, trace: usize, collective: &Collective, force: bool) -> bool {
        let rank = &mut self.ranks[trace];
        let finished = rank.finished_collectives.entry(collective.comm).or_default();
        let arrivals = self.arrivals.entry((collective.comm, *finished)).or_default();
        let is_root = collective.root == Peer::Rank(self.job.traces[trace].rank);
        if !rank.is_in_collective {
            rank.is_in_collective = true;
            arrivals.count += 1;
            join(&mut arrivals.joined, &rank.clock);
            if is_root && arrivals.root.is_none() {
                arrivals.root = Some(rank.clock.clone());
            }
        }
        // A rank whose trace ends before this collective is not waited for.
        let counts = &self.call_counts[&collective.comm];
        let members = counts.len() - counts.partition_point(|count| count <= finished);
        let everyone = (arrivals.count >= members).then_some(&arrivals.joined);
        let (depends_on_others, their_clock) = match collective.flow {
            _ if collective.comm == 0 => (false, None),
            Synchronization::All => (true, everyone),
            Synchronization::ToRoot if is_root => (true, everyone),
            Synchronization::FromRoot => (true, arrivals.root.as_ref()),
            _ => (false, None),
        };
        match their_clock {
            Some(clock) => join(&mut rank.clock, clock),
            None if depends_on_others && !force => return false,
            None => {}
        }
        *finished += 1;
        rank.is_in_collective = false;
        self.replayed_collectives += 1;
        true
    }
}
