//! Proves that the blocked ranks of a job wait for each other, so that a slow one is never called deadlocked.

use vali_model::Rank;
use vali_runtime_shim::trace::{Peer, Pending, Trace};

use crate::loose::{Loose, fits};
use crate::meetings::Meetings;
use crate::signatures::Signature;
use crate::{Job, OperationRef, Pairing};

/// A rank that can't go on.
pub struct Stuck {
    /// The position of its trace.
    pub trace: usize,
    /// None in `MPI_Finalize`.
    pub on: Option<Pending>,
    /// Those that could release it. It is empty for a wildcard, and for a collective that all have called.
    pub awaited: Vec<Rank>,
    /// A message that a receive would take but for its tag.
    pub near_miss: Option<OperationRef>,
}

pub struct DeadlockCheck {
    pub stuck: Vec<Stuck>,
    /// The most bytes that may still be on their way, which may be all that holds a rank up.
    pub in_flight: u64,
    /// A schedule keeps a wildcard from a message that is there for it, so this is not the program's doing.
    pub is_imposed: bool,
}

struct Judge<'a> {
    job: &'a Job,
    loose: Loose<'a>,
    meetings: Meetings<'a>,
    pairing: &'a Pairing,
    in_flight: u64,
}

impl DeadlockCheck {
    /// For traces of ranks that have not moved for a while. `None` if one of them could.
    pub fn of(job: &Job) -> Option<DeadlockCheck> {
        let is_done = |trace: &Trace| trace.header.finalized() || trace.header.finalizing();
        if !job.is_whole() || job.traces.iter().all(is_done) {
            return None;
        }
        let pairing = &Pairing::new(job);
        let mut judge = Judge {
            job,
            loose: Loose::new(job, pairing),
            meetings: Meetings::new(job),
            pairing,
            in_flight: 0,
        };
        let mut stuck = Vec::new();
        for (position, trace) in job.traces.iter().enumerate().filter(|(_, trace)| !trace.header.finalized())
        {
            stuck.push(match trace.header.finalizing() {
                true => Stuck { trace: position, on: None, awaited: Vec::new(), near_miss: None },
                false => judge.rank(position, trace)?,
            });
        }
        let is_held_back = |receive: &OperationRef| {
            let own = receive.get(job);
            let is_forced =
                own.receive().is_some_and(|receive| receive.forced) && !judge.loose.is_served(*receive);
            is_forced
                && judge.loose.inbox(*receive).iter().any(|send| fits(own, send.get(job), send.rank(job)))
        };
        Some(DeadlockCheck {
            stuck,
            in_flight: judge.in_flight,
            is_imposed: judge.loose.receives().iter().any(is_held_back),
        })
    }
}

impl Judge<'_> {
    fn rank(&mut self, position: usize, trace: &Trace) -> Option<Stuck> {
        let (header, wait) = (&trace.header, &trace.wait);
        if !header.blocked || !(header.awaits || header.threaded()) || (wait.has_foreign && !wait.needs_all) {
            return None;
        }
        let mut pending = wait.pending.clone();
        // The trace tells only the latest wait, but other threads' blocking receives are still open in it.
        if header.threaded() {
            let open = self
                .loose
                .receives()
                .into_iter()
                .filter(|own| own.trace as usize == position && own.get(self.job).blocks);
            pending.retain(|_| header.awaits);
            pending.extend(open.map(|own| Pending::Operation(own.operation as usize)));
        }
        let mut held = Vec::from_iter(pending.iter().filter_map(|own| self.hold(position, *own)));
        // A send without a receive may be complete all the same.
        held.sort_by_key(|stuck| matches!(stuck.on, Some(Pending::Operation(index)) if trace.operations.form(index).receive().is_none()));
        let needs_one = !wait.needs_all || header.threaded();
        let is_sure = !wait.has_foreign
            || matches!(held.first()?.on, Some(Pending::Operation(index)) if trace.operations.form(index).receive().is_some());
        (is_sure && (!needs_one || held.len() == pending.len())).then(|| held.into_iter().next())?
    }

    /// Why it can't complete, if it can't.
    fn hold(&mut self, trace: usize, pending: Pending) -> Option<Stuck> {
        let stuck = |awaited, near_miss| Some(Stuck { trace, on: Some(pending), awaited, near_miss });
        let index = match pending {
            Pending::Operation(index) => index,
            // Ranks of another job may be what it waits for.
            Pending::Collective(index) if self.meetings.call((trace, index)).comm == 0 => return None,
            Pending::Collective(index) => {
                self.in_flight = self.in_flight.max(self.meetings.bytes((trace, index)));
                let absent = self.meetings.absent((trace, index));
                let is_held = !absent.is_empty()
                    || self.meetings.disagreement(self.meetings.of((trace, index))).is_some();
                return is_held.then(|| stuck(absent, None))?;
            }
        };
        let (job, own) = (self.job, OperationRef::new(trace, index));
        let operation = own.get(job);
        let bytes = |send: OperationRef| {
            Signature::of(&job.traces[send.trace as usize], send.get(job).data)
                .map_or(u32::MAX.into(), Signature::bytes)
        };
        let awaited = match (operation.peer, operation.receive().and_then(|receive| receive.forced_to)) {
            _ if operation.comm == 0 || operation.void || self.pairing.partner(own).is_some() => return None,
            (Peer::Rank(peer), _) | (_, Some(peer)) => vec![peer],
            (Peer::Any, _) => Vec::new(),
            _ => return None,
        };
        if operation.receive().is_none() {
            let is_wanted = self.loose.is_wanted(own);
            self.in_flight = self.in_flight.max(if is_wanted { bytes(own) } else { 0 });
            return (!is_wanted).then(|| stuck(awaited, None))?;
        }
        self.in_flight = self.loose.offers(own).map(bytes).fold(self.in_flight, u64::max);
        let is_near = |send: &&OperationRef| {
            awaited.iter().all(|peer| *peer == send.rank(job))
                && operation.tag.is_some_and(|tag| send.get(job).tag != Some(tag))
        };
        let near_miss = self.loose.inbox(own).iter().find(is_near).copied();
        (operation.arrival().is_none() && !self.loose.is_served(own)).then(|| stuck(awaited, near_miss))?
    }
}
