//! Matches the operations of all ranks by MPI's rules, once with buffering and once without.

use std::collections::BTreeSet;

use vali_model::mpi::BASIC_TYPES;

use super::Fault;
use super::operations::{Collective, Data, End, Message, Mode, Operation, Trace};
use super::value::Value;
use crate::facts::Fact;
use crate::file_outlines::Site;

#[derive(Default)]
pub struct Outcome {
    pub faults: Vec<Fault>,
    /// Calls that name the rank before the first or after the last.
    pub just_outside: BTreeSet<Site>,
    pub passed: BTreeSet<Site>,
    /// The collectives that all ranks met in, and those in which some were left waiting.
    pub met: BTreeSet<Site>,
    pub missed: BTreeSet<Site>,
}

/// A rank, and the position of one of its operations.
type Posted = (usize, usize);

struct Play<'t> {
    traces: &'t [Trace],
    buffers: bool,
    next: Vec<usize>,
    is_matched: Vec<Vec<bool>>,
    /// What waits for a match, by the rank that receives.
    sends: Vec<Vec<Posted>>,
    receives: Vec<Vec<Posted>>,
    /// A wildcard or an unknown tag has left open which message a receive takes.
    is_uncertain: bool,
    outcome: Outcome,
}

/// `is_whole` says that the traces are of the whole program.
pub fn play(traces: &[Trace], is_whole: bool) -> Outcome {
    let (size, mut outcome, mut is_void) = (traces.len() as i64, Outcome::default(), false);
    for (rank, trace) in (0..).zip(traces) {
        for (site, operation) in &trace.operations {
            let (Operation::Send(message, _) | Operation::Receive(message)) = operation else { continue };
            let Some(peer) = message.peer else { continue };
            outcome.just_outside.extend((peer == -1 || peer == size).then_some(*site));
            is_void |= !(0..size).contains(&peer);
            // A helper in which a rank talks to itself is meant for other ranks.
            if peer == rank && !is_whole {
                return Outcome::default();
            }
        }
        is_void |= trace.end == End::Aborted;
    }
    if is_void {
        return outcome;
    }
    let (buffered, strict) = (Play::run(traces, true), Play::run(traces, false));
    // What worked only with buffering has not been shown to work.
    if buffered.faults.is_empty() { strict } else { Outcome { passed: strict.passed, ..buffered } }
}

/// Whether two buffers surely hold different types. Bytes are taken to fit anything.
fn differ_in_type(a: Data, b: Data) -> bool {
    let is_typed =
        |data: Data| matches!(data.datatype, Value::Named(name) if BASIC_TYPES[2..].contains(&name));
    is_typed(a) && is_typed(b) && a.datatype != b.datatype
}

fn counts(a: Data, b: Data) -> Option<(i64, i64)> {
    a.count.number().zip(b.count.number()).filter(|_| a.datatype.equals(b.datatype) == Some(true))
}

fn difference(first: &Collective, other: &Collective, root: &Collective) -> Option<Fact> {
    let pair = match other.name {
        "MPI_Gather" => other.given.zip(root.taken),
        "MPI_Scatter" => root.given.zip(other.taken),
        _ => other.given.zip(first.taken),
    };
    match pair {
        _ if first.name != other.name => Some(Fact::CollectivesOutOfOrder),
        _ if first.root.equals(other.root) == Some(false) => Some(Fact::RootsDiffer),
        _ if first.operator.equals(other.operator) == Some(false) => Some(Fact::OperatorsDiffer),
        Some((a, b)) if differ_in_type(a, b) => Some(Fact::TypesDiffer),
        Some((a, b)) => counts(a, b).filter(|(a, b)| a != b).map(|_| Fact::CountsDiffer),
        None => None,
    }
}

impl<'t> Play<'t> {
    fn run(traces: &'t [Trace], buffers: bool) -> Outcome {
        let none = || vec![Vec::new(); traces.len()];
        let is_matched = traces.iter().map(|trace| vec![false; trace.operations.len()]).collect();
        let (next, outcome) = (vec![0; traces.len()], Outcome::default());
        let mut play = Play {
            traces,
            buffers,
            next,
            is_matched,
            sends: none(),
            receives: none(),
            is_uncertain: false,
            outcome,
        };
        while (0..traces.len()).filter(|rank| play.advance(*rank)).count() > 0 || play.meet() {}
        play.blame();
        let (mut passed, mut failed) =
            (BTreeSet::new(), BTreeSet::from_iter(play.outcome.faults.iter().map(|own| own.0)));
        for (rank, trace) in traces.iter().enumerate() {
            for (position, (site, operation)) in trace.operations.iter().enumerate().take(play.next[rank] + 1)
            {
                match operation {
                    Operation::Wait(_) => {}
                    Operation::Collective(_) if position < play.next[rank] => {
                        _ = play.outcome.met.insert(*site)
                    }
                    Operation::Collective(_) => _ = play.outcome.missed.insert(*site),
                    _ if play.is_matched[rank][position] => _ = passed.insert(*site),
                    _ => _ = failed.insert(*site),
                }
            }
        }
        Outcome { passed: &passed - &failed, ..play.outcome }
    }

    fn at(&self, (rank, position): Posted) -> Option<&'t (Site, Operation)> {
        self.traces[rank].operations.get(position)
    }

    fn message(&self, posted: Posted) -> Option<(Site, &'t Message)> {
        match self.at(posted)? {
            (site, Operation::Send(message, _) | Operation::Receive(message)) => Some((*site, message)),
            _ => None,
        }
    }

    fn is_complete(&self, posted: Posted) -> bool {
        let is_buffered = |mode| mode == Mode::Buffered || (mode == Mode::Standard && self.buffers);
        self.is_matched[posted.0][posted.1]
            || matches!(self.at(posted), Some((_, Operation::Send(_, mode))) if is_buffered(*mode))
    }

    fn fits(&self, send: Posted, receive: Posted) -> bool {
        self.message(send).zip(self.message(receive)).is_some_and(|((_, sent), (_, wanted))| {
            wanted.peer.is_none_or(|peer| peer == send.0 as i64)
                && (wanted.tag == Value::Named("MPI_ANY_TAG") || wanted.tag.equals(sent.tag) != Some(false))
        })
    }

    /// Takes a rank one operation further, if it can go on.
    fn advance(&mut self, rank: usize) -> bool {
        let own = (rank, self.next[rank]);
        match self.at(own) {
            Some((_, Operation::Send(message, _))) => {
                let to = message.peer.unwrap_or(0) as usize;
                match self.receives[to].iter().position(|receive| self.fits(own, *receive)) {
                    Some(found) => {
                        let receive = self.receives[to].remove(found);
                        self.deliver(own, receive);
                    }
                    None => self.sends[to].push(own),
                }
            }
            Some((_, Operation::Receive(_))) => {
                match self.sends[rank].iter().position(|send| self.fits(*send, own)) {
                    Some(found) => {
                        let send = self.sends[rank].remove(found);
                        self.deliver(send, own);
                    }
                    None => self.receives[rank].push(own),
                }
            }
            Some((_, Operation::Wait(all)))
                if all.iter().all(|position| self.is_complete((rank, *position))) => {}
            _ => return false,
        }
        self.next[rank] += 1;
        true
    }

    fn deliver(&mut self, send: Posted, receive: Posted) {
        (self.is_matched[send.0][send.1], self.is_matched[receive.0][receive.1]) = (true, true);
        let Some(((from, sent), (to, wanted))) = self.message(send).zip(self.message(receive)) else {
            return;
        };
        self.is_uncertain |=
            wanted.tag != Value::Named("MPI_ANY_TAG") && wanted.tag.equals(sent.tag).is_none();
        let fact = match counts(sent.data, wanted.data) {
            _ if self.is_uncertain => return,
            _ if differ_in_type(sent.data, wanted.data) => Fact::TypesDiffer,
            Some((sent, room)) if sent > room => Fact::MessageTooLong,
            _ => return,
        };
        self.outcome.faults.push((to, fact, Some(from)));
    }

    fn collective(&self, rank: usize) -> Option<(Site, &'t Collective)> {
        match self.at((rank, self.next[rank]))? {
            (site, Operation::Collective(own)) => Some((*site, own)),
            _ => None,
        }
    }

    /// Takes all ranks through a collective, if all have come to one and they agree.
    fn meet(&mut self) -> bool {
        let all: Option<Vec<_>> = (0..self.traces.len()).map(|rank| self.collective(rank)).collect();
        let Some(all) = all else { return false };
        let (first_site, first) = all[0];
        let root = first
            .root
            .number()
            .and_then(|root| all.get(usize::try_from(root).ok()?))
            .map_or(first, |own| own.1);
        let fault = |(site, other): &(Site, &Collective)| {
            Some((*site, difference(first, other, root)?, Some(first_site)))
        };
        match all.iter().find_map(fault) {
            Some(fault) => self.outcome.faults.push(fault),
            None => self.next.iter_mut().for_each(|next| *next += 1),
        }
        self.collective(0).is_none_or(|(_, now)| !std::ptr::eq(now, first))
    }

    /// The operations that a rank waits for in vain.
    fn pending(&self, rank: usize) -> Vec<Posted> {
        let Some((_, Operation::Wait(all))) = self.at((rank, self.next[rank])) else { return Vec::new() };
        all.iter().map(|position| (rank, *position)).filter(|own| !self.is_complete(*own)).collect()
    }

    /// For each rank, whether it may yet go on, because it or those that it waits for do something unknown.
    fn free(&self) -> Vec<bool> {
        let ranks = 0..self.traces.len();
        let is_lost = |rank: usize| {
            self.at((rank, self.next[rank])).is_none() && self.traces[rank].end != End::Finished
        };
        let mut free = Vec::from_iter(ranks.clone().map(is_lost));
        for rank in ranks.clone().cycle().take(ranks.len() * ranks.len()) {
            let may_come = |own| {
                self.message(own)
                    .is_some_and(|(_, own)| own.peer.map_or(free.contains(&true), |peer| free[peer as usize]))
            };
            let may_meet = free.contains(&true)
                && ranks.clone().all(|other| free[other] || self.collective(other).is_some());
            let pending = self.pending(rank);
            free[rank] |= (!pending.is_empty() && pending.into_iter().all(may_come))
                || (self.collective(rank).is_some() && may_meet);
        }
        free
    }

    fn blame(&mut self) {
        let (free, ranks) = (self.free(), 0..self.traces.len());
        let has_ended = |rank: usize| !free[rank] && self.at((rank, self.next[rank])).is_none();
        let peer_of = |own: Posted| self.message(own).and_then(|(_, message)| Some(message.peer? as usize));
        let awaited = |rank: usize| {
            self.pending(rank).into_iter().find_map(|own| peer_of(own).filter(|peer| !free[*peer]))
        };
        let mut faults = Vec::new();
        for rank in ranks.clone().filter(|rank| !free[*rank]) {
            let is_in_cycle = std::iter::successors(awaited(rank), |peer| awaited(*peer))
                .take(ranks.len())
                .any(|peer| peer == rank);
            for own in self.pending(rank) {
                let Some((site, operation)) = self.at(own) else { continue };
                // With buffering all went well, so only a send can be at fault.
                if !self.buffers && matches!(operation, Operation::Receive(_)) {
                    continue;
                }
                let peer = peer_of(own);
                // Whoever waits for a rank that itself waits is not the cause.
                let is_cause = peer.map_or(
                    ranks.clone().all(|other| other == rank || awaited(other).is_none_or(|own| own == rank)),
                    |peer| !free[peer] && (is_in_cycle || self.pending(peer).is_empty()),
                );
                let unwanted = self.sends[rank].iter().find(|send| peer.is_none_or(|peer| peer == send.0));
                let other = peer.and_then(|peer| self.at((peer, self.next[peer]))).map(|own| own.0);
                faults.extend(is_cause.then(|| match (operation, unwanted) {
                    (Operation::Receive(_), Some(send)) => {
                        (*site, Fact::TagsDiffer, self.at(*send).map(|own| own.0))
                    }
                    (Operation::Receive(_), _) if is_in_cycle => (*site, Fact::AllReceiveFirst, other),
                    (Operation::Receive(_), _) => (*site, Fact::NeverSent, other),
                    _ if peer.is_some_and(has_ended) => (*site, Fact::NeverReceived, None),
                    _ => (*site, Fact::AllSendFirst, other),
                }));
            }
            if let Some((site, _)) = self.collective(rank).filter(|_| ranks.clone().any(has_ended)) {
                faults.push((site, Fact::SkippedBySomeRanks, None));
            }
        }
        // Its caller might send more, but the message at hand is the likelier mistake.
        for (rank, own) in ranks
            .clone()
            .filter(|rank| free[*rank] && self.buffers)
            .flat_map(|rank| self.pending(rank).into_iter().map(move |own| (rank, own)))
        {
            let is_last_word = |send: &&Posted| {
                peer_of(own) == Some(send.0)
                    && self.traces[send.0].end == End::Open
                    && self.at((send.0, self.next[send.0])).is_none()
            };
            if let (Some((site, Operation::Receive(_))), Some(send)) =
                (self.at(own), self.sends[rank].iter().find(is_last_word))
            {
                faults.push((*site, Fact::TagsDiffer, self.at(*send).map(|own| own.0)));
            }
        }
        if faults.is_empty() {
            let unreceived = ranks.filter(|rank| has_ended(*rank)).flat_map(|rank| &self.sends[rank]);
            faults.extend(unreceived.filter_map(|send| Some((self.at(*send)?.0, Fact::NeverReceived, None))));
        }
        self.outcome.faults.extend(faults);
    }
}
