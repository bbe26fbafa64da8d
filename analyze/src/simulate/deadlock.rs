//! Says which calls are to blame when the matcher stops with ranks waiting, or with messages left over.
//!
//! A rank whose trace was cut short may yet do anything, so a rank that waits for it is not stuck. Among the
//! stuck ranks only the cause is blamed: if rank 0 waits for 1, and 1 for a rank that has finished, the
//! fault is in rank 1's call.

use std::ops::Range;

use super::matcher::{Fault, Matcher, OperationId};
use super::trace::{SimOperation, TraceEnd};
use crate::facts::Fact;
use crate::file_outlines::StepRef;

pub fn find_faults(matcher: &Matcher) -> Vec<Fault> {
    let end = EndState::new(matcher);
    let mut faults = Vec::new();
    for rank in end.ranks().filter(|rank| !end.may_go_on[*rank]) {
        faults.extend(matcher.awaited(rank).into_iter().filter_map(|id| end.blame_wait(id)));
        if let Some((site, _)) = matcher.current_collective(rank)
            && end.ranks().any(|other| end.has_finished(other))
        {
            faults.push(Fault { site, fact: Fact::SkippedBySomeRanks, other: None });
        }
    }
    if matcher.buffers_sends {
        for rank in end.ranks().filter(|rank| end.may_go_on[*rank]) {
            faults.extend(
                matcher.awaited(rank).into_iter().filter_map(|id| end.blame_tag_of_returned_peer(id)),
            );
        }
    }
    // A message that is left over is only worth naming if nothing else explains it.
    if faults.is_empty() {
        for rank in end.ranks().filter(|rank| end.has_finished(*rank)) {
            for send in &matcher.unmatched_sends[rank] {
                faults.push(Fault { site: end.site(*send), fact: Fact::NeverReceived, other: None });
            }
        }
    }
    faults
}

/// The ranks once the matcher has stopped.
struct EndState<'m> {
    matcher: &'m Matcher<'m>,
    /// For each rank, whether it may yet go on, because it or those that it waits for do something unknown.
    may_go_on: Vec<bool>,
}

impl<'m> EndState<'m> {
    fn new(matcher: &'m Matcher<'m>) -> EndState<'m> {
        let size = matcher.traces.len();
        let is_cut_short =
            |rank: usize| matcher.current(rank).is_none() && matcher.traces[rank].end != TraceEnd::Finished;
        let mut end = EndState { matcher, may_go_on: (0..size).map(is_cut_short).collect() };
        // A chain of waiting ranks has at most `size` links, and each pass follows at least one.
        for _ in 0..size {
            for rank in 0..size {
                end.may_go_on[rank] |= end.may_be_released(rank);
            }
        }
        end
    }

    /// Whether the ranks that may go on could give a waiting rank all that it waits for.
    fn may_be_released(&self, rank: usize) -> bool {
        let some_go_on = self.may_go_on.contains(&true);
        if self.matcher.current_collective(rank).is_some() {
            let may_join =
                |other: usize| self.may_go_on[other] || self.matcher.current_collective(other).is_some();
            return some_go_on && self.ranks().all(may_join);
        }
        let awaited = self.matcher.awaited(rank);
        !awaited.is_empty()
            && awaited.iter().all(|id| self.peer(*id).map_or(some_go_on, |peer| self.may_go_on[peer]))
    }

    fn ranks(&self) -> Range<usize> {
        0..self.matcher.traces.len()
    }

    fn site(&self, id: OperationId) -> StepRef {
        self.matcher.operation(id).0
    }

    /// The peer of a send or receive. It is `None` for `MPI_ANY_SOURCE`.
    fn peer(&self, id: OperationId) -> Option<usize> {
        Some(self.matcher.message(id)?.peer? as usize)
    }

    fn is_receive(&self, id: OperationId) -> bool {
        matches!(self.matcher.operation(id).1, SimOperation::Receive(_))
    }

    /// Whether a rank surely communicates no more.
    fn has_finished(&self, rank: usize) -> bool {
        !self.may_go_on[rank] && self.matcher.current(rank).is_none()
    }

    /// The first rank that a rank waits for, among those that can't go on.
    fn blocker(&self, rank: usize) -> Option<usize> {
        self.matcher
            .awaited(rank)
            .into_iter()
            .filter_map(|id| self.peer(id))
            .find(|peer| !self.may_go_on[*peer])
    }

    fn is_in_cycle(&self, rank: usize) -> bool {
        let blockers = std::iter::successors(self.blocker(rank), |peer| self.blocker(*peer));
        blockers.take(self.ranks().len()).any(|peer| peer == rank)
    }

    /// The fault of a send or receive that a stuck rank waits for, unless the cause lies elsewhere.
    fn blame_wait(&self, id: OperationId) -> Option<Fault> {
        let matcher = self.matcher;
        // The matching without buffering counts only if that with buffering had no fault, so a send is the
        // cause.
        if !matcher.buffers_sends && self.is_receive(id) {
            return None;
        }
        let peer = self.peer(id);
        let is_cause = match peer {
            Some(peer) => {
                !self.may_go_on[peer] && (self.is_in_cycle(id.rank) || matcher.awaited(peer).is_empty())
            }
            None => self.ranks().all(|other| {
                other == id.rank || self.blocker(other).is_none_or(|blocker| blocker == id.rank)
            }),
        };
        if !is_cause {
            return None;
        }
        let peer_site = peer.and_then(|peer| matcher.current(peer)).map(|(site, _)| *site);
        let refused_send =
            matcher.unmatched_sends[id.rank].iter().find(|send| peer.is_none_or(|peer| peer == send.rank));
        let (fact, other) = if !self.is_receive(id) {
            if peer.is_some_and(|peer| self.has_finished(peer)) {
                (Fact::NeverReceived, None)
            } else {
                (Fact::AllSendFirst, peer_site)
            }
        } else if let Some(send) = refused_send {
            (Fact::TagsDiffer, Some(self.site(*send)))
        } else if self.is_in_cycle(id.rank) {
            (Fact::AllReceiveFirst, peer_site)
        } else {
            (Fact::NeverSent, peer_site)
        };
        Some(Fault { site: self.site(id), fact, other })
    }

    /// Blames a receive whose peer has sent it a message with another tag, and has then returned. The peer's
    /// caller might still send the right one, but a wrong tag is likelier.
    fn blame_tag_of_returned_peer(&self, id: OperationId) -> Option<Fault> {
        let matcher = self.matcher;
        let peer = self.peer(id).filter(|_| self.is_receive(id))?;
        if matcher.traces[peer].end != TraceEnd::Returned || matcher.current(peer).is_some() {
            return None;
        }
        let send = matcher.unmatched_sends[id.rank].iter().find(|send| send.rank == peer)?;
        Some(Fault { site: self.site(id), fact: Fact::TagsDiffer, other: Some(self.site(*send)) })
    }
}
