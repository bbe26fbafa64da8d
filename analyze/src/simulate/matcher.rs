//! Advances the traces of all ranks by MPI's matching rules, until no rank can go on. On the way it notes
//! the messages and collectives whose two sides disagree, as in their types or roots. `deadlock` then
//! explains the ranks that are left waiting.

use vali_model::mpi::{BASIC_TYPES, CollectiveShape, SendMode};

use super::trace::{Payload, RankTrace, SimCollective, SimMessage, SimOperation};
use super::value::SimValue;
use crate::facts::Fact;
use crate::file_outlines::StepRef;

/// What goes wrong with a call.
#[derive(Clone, Copy)]
pub struct Fault {
    pub site: StepRef,
    pub fact: Fact,
    /// The call on the other side, if there is one.
    pub other: Option<StepRef>,
}

/// An operation, by its rank and its position in that rank's trace.
#[derive(Clone, Copy)]
pub struct OperationId {
    pub rank: usize,
    pub position: usize,
}

pub struct Matcher<'t> {
    pub traces: &'t [RankTrace],
    /// Whether a standard send completes before its receive is posted. MPI may do either.
    pub buffers_sends: bool,
    /// For each rank, the position of its first operation that is not done.
    pub next: Vec<usize>,
    /// For each rank and position, whether that send or receive has found its match.
    pub is_matched: Vec<Vec<bool>>,
    /// For each rank, the sends to it that wait for a match, oldest first.
    pub unmatched_sends: Vec<Vec<OperationId>>,
    /// For each rank, its receives that wait for a match, oldest first.
    unmatched_receives: Vec<Vec<OperationId>>,
    /// Whether a message was matched though a tag was unknown. From then on the pairs may be the wrong
    /// ones, so their types and counts are not compared.
    has_guessed: bool,
    pub faults: Vec<Fault>,
}

impl<'t> Matcher<'t> {
    /// Runs the traces as far as they go. Every peer in them must be a rank.
    pub fn run(traces: &'t [RankTrace], buffers_sends: bool) -> Matcher<'t> {
        let size = traces.len();
        let mut matcher = Matcher {
            traces,
            buffers_sends,
            next: vec![0; size],
            is_matched: traces.iter().map(|trace| vec![false; trace.operations.len()]).collect(),
            unmatched_sends: vec![Vec::new(); size],
            unmatched_receives: vec![Vec::new(); size],
            has_guessed: false,
            faults: Vec::new(),
        };
        loop {
            let mut has_advanced = false;
            for rank in 0..size {
                has_advanced |= matcher.advance(rank);
            }
            if !has_advanced && !matcher.complete_collective() {
                return matcher;
            }
        }
    }

    pub fn operation(&self, id: OperationId) -> &'t (StepRef, SimOperation) {
        &self.traces[id.rank].operations[id.position]
    }

    /// The operation that a rank has come to. It is `None` at the end of the rank's trace.
    pub fn current(&self, rank: usize) -> Option<&'t (StepRef, SimOperation)> {
        self.traces[rank].operations.get(self.next[rank])
    }

    pub fn current_collective(&self, rank: usize) -> Option<(StepRef, &'t SimCollective)> {
        match self.current(rank)? {
            (site, SimOperation::Collective(collective)) => Some((*site, collective)),
            _ => None,
        }
    }

    /// The message of a send or receive.
    pub fn message(&self, id: OperationId) -> Option<&'t SimMessage> {
        match &self.operation(id).1 {
            SimOperation::Send(message, _) | SimOperation::Receive(message) => Some(message),
            _ => None,
        }
    }

    /// The sends and receives that a rank is waiting for, and that are not complete.
    pub fn awaited(&self, rank: usize) -> Vec<OperationId> {
        let Some((_, SimOperation::Wait(positions))) = self.current(rank) else { return Vec::new() };
        positions
            .iter()
            .map(|&position| OperationId { rank, position })
            .filter(|id| !self.is_complete(*id))
            .collect()
    }

    fn is_complete(&self, id: OperationId) -> bool {
        let is_buffered = match self.operation(id).1 {
            SimOperation::Send(_, SendMode::Buffered) => true,
            SimOperation::Send(_, SendMode::Standard | SendMode::Ready) => self.buffers_sends,
            _ => false,
        };
        is_buffered || self.is_matched[id.rank][id.position]
    }

    /// Takes a rank one operation further, and returns whether it could. Collectives are left to
    /// [`Self::complete_collective`].
    fn advance(&mut self, rank: usize) -> bool {
        let id = OperationId { rank, position: self.next[rank] };
        match self.current(rank) {
            Some((_, SimOperation::Send(message, _))) => {
                self.post_send(id, message.peer.unwrap_or(0) as usize)
            }
            Some((_, SimOperation::Receive(_))) => self.post_receive(id),
            Some((_, SimOperation::Wait(_))) if self.awaited(rank).is_empty() => {}
            _ => return false,
        }
        self.next[rank] += 1;
        true
    }

    fn post_send(&mut self, send: OperationId, destination: usize) {
        match self.unmatched_receives[destination].iter().position(|receive| self.may_match(send, *receive)) {
            Some(oldest) => {
                let receive = self.unmatched_receives[destination].remove(oldest);
                self.deliver(send, receive);
            }
            None => self.unmatched_sends[destination].push(send),
        }
    }

    fn post_receive(&mut self, receive: OperationId) {
        match self.unmatched_sends[receive.rank].iter().position(|send| self.may_match(*send, receive)) {
            Some(oldest) => {
                let send = self.unmatched_sends[receive.rank].remove(oldest);
                self.deliver(send, receive);
            }
            None => self.unmatched_receives[receive.rank].push(receive),
        }
    }

    /// Whether a receive takes a send to its rank. An unknown tag is taken to fit.
    fn may_match(&self, send: OperationId, receive: OperationId) -> bool {
        self.message(send).zip(self.message(receive)).is_some_and(|(sent, wanted)| {
            wanted.peer.is_none_or(|source| source == send.rank as i64)
                && tag_fits(sent, wanted) != Some(false)
        })
    }

    fn deliver(&mut self, send: OperationId, receive: OperationId) {
        self.is_matched[send.rank][send.position] = true;
        self.is_matched[receive.rank][receive.position] = true;
        let Some((sent, wanted)) = self.message(send).zip(self.message(receive)) else { return };
        self.has_guessed |= tag_fits(sent, wanted).is_none();
        let fact = match comparable_counts(sent.payload, wanted.payload) {
            _ if self.has_guessed => return,
            _ if differ_in_type(sent.payload, wanted.payload) => Fact::TypesDiffer,
            Some((length, capacity)) if length > capacity => Fact::MessageTooLong,
            _ => return,
        };
        self.faults.push(Fault {
            site: self.operation(receive).0,
            fact,
            other: Some(self.operation(send).0),
        });
    }

    /// Takes all ranks through a collective, if all have come to one and they agree. Returns whether it did.
    fn complete_collective(&mut self) -> bool {
        let calls: Option<Vec<_>> =
            (0..self.traces.len()).map(|rank| self.current_collective(rank)).collect();
        let Some(calls) = calls else { return false };
        let (first_site, first) = calls[0];
        let root_call = first.root.number().and_then(|root| calls.get(usize::try_from(root).ok()?));
        let root = root_call.map_or(first, |(_, collective)| *collective);
        for (site, collective) in calls {
            if let Some(fact) = disagreement(collective, first, root) {
                self.faults.push(Fault { site, fact, other: Some(first_site) });
                return false;
            }
        }
        for next in &mut self.next {
            *next += 1;
        }
        true
    }
}

/// Whether a receive accepts a send's tag, if that is known.
fn tag_fits(sent: &SimMessage, wanted: &SimMessage) -> Option<bool> {
    if wanted.tag == SimValue::Named("MPI_ANY_TAG") { Some(true) } else { wanted.tag.equals(sent.tag) }
}

/// Whether two buffers surely hold different types. Bytes and packed data are taken to fit anything.
fn differ_in_type(a: Payload, b: Payload) -> bool {
    let is_typed = |payload: Payload| match payload.datatype {
        SimValue::Named("MPI_BYTE" | "MPI_PACKED") => false,
        SimValue::Named(name) => BASIC_TYPES.contains(&name),
        _ => false,
    };
    is_typed(a) && is_typed(b) && a.datatype != b.datatype
}

/// The counts of two buffers, if both are known and surely count the same datatype.
fn comparable_counts(a: Payload, b: Payload) -> Option<(i64, i64)> {
    a.count.number().zip(b.count.number()).filter(|_| a.datatype.equals(b.datatype) == Some(true))
}

/// How one rank's `call` of a collective disagrees with those of rank 0 and of the root.
fn disagreement(call: &SimCollective, first: &SimCollective, root: &SimCollective) -> Option<Fact> {
    if first.function.name != call.function.name {
        return Some(Fact::CollectivesOutOfOrder);
    }
    if first.root.equals(call.root) == Some(false) {
        return Some(Fact::RootsDiffer);
    }
    if first.operator.equals(call.operator) == Some(false) {
        return Some(Fact::OperatorsDiffer);
    }
    // One side of a gather or scatter has a meaning only on the root.
    let (sent, received) = match call.function.collective_shape() {
        Some(CollectiveShape::Gather) => call.sent.zip(root.received)?,
        Some(CollectiveShape::Scatter) => root.sent.zip(call.received)?,
        _ => call.sent.zip(first.received)?,
    };
    if differ_in_type(sent, received) {
        return Some(Fact::TypesDiffer);
    }
    let (sent_count, received_count) = comparable_counts(sent, received)?;
    (sent_count != received_count).then_some(Fact::CountsDiffer)
}
