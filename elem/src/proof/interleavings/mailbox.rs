//! One rank's posted receives and waiting messages, and MPI's rules for matching them: a receive takes the
//! earliest message that fits from each source, and a message goes to the earliest receive that it fits.
//!
//! ```text
//! posted:  from any, tag 0          inbox:  from 1, tag 5 | from 1, tag 0 | from 2, tag 0
//! matches: the second message, or the third
//! ```
//!
//! Where it is not known whether two envelopes fit, both the match and its absence are allowed.

use std::collections::BTreeSet;

use vali_model::MpiConstants;

use super::steps::Purpose;
use crate::proof::budget::{Attempt, GiveUp};
use crate::proof::collections::Interner;
use crate::proof::interpreter::{Completion, Envelope, Payload, Received, StateId};
use crate::proof::values::{Communicator, Int, Truth};

/// A message or a receive that is there this often already is taken to come from a loop that nothing holds
/// back, and that would make states without end.
const MAX_REPEATS: usize = 2;

/// The execution of a call that made a message or posted a receive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    pub purpose: Purpose,
    /// The state of the calling rank's interpreter.
    pub state: StateId,
    /// The site's iteration, or 0 if that is not counted.
    pub iteration: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Message {
    pub origin: Origin,
    /// The envelope as the receiver sees it, so the peer is the source.
    pub envelope: Envelope,
    pub payload: Payload,
    pub is_synchronous: bool,
}

/// All the distinct messages of a search.
pub type Messages = Interner<Message>;

/// A position in [`Messages`].
pub type MessageId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PostedReceive {
    pub origin: Origin,
    pub envelope: Envelope,
    pub completion: Completion,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Mailbox {
    /// The receives that have no message yet, in the order of posting.
    pub posted: Vec<PostedReceive>,
    /// The messages that receives have taken, until those receives are waited for.
    taken: Vec<(Completion, MessageId)>,
    /// The waiting messages, by source and then in the order of sending.
    pub inbox: Vec<MessageId>,
    /// After the inbox, any number of each of these messages may come, in any order.
    overflow: BTreeSet<MessageId>,
    /// The rank has run too far ahead in collectives to keep count, and so waits for none any more.
    ignores_collectives: bool,
}

/// A posted receive, and a message that it may take now.
#[derive(Clone, Copy)]
pub struct Match {
    /// The position in `posted`.
    receive: usize,
    message: MessageId,
    /// The message's position in `inbox`, or `None` if it is from `overflow`.
    inbox_position: Option<usize>,
    /// Neither the receive nor the message can be matched in any other way.
    pub is_certain: bool,
}

impl Origin {
    fn is_collective(self) -> bool {
        self.purpose == Purpose::Collective
    }
}

impl Message {
    /// What the receiving rank learns from it.
    pub fn received(&self) -> Received {
        let has_status = !self.origin.is_collective();
        Received {
            source_and_tag: has_status.then_some([self.envelope.peer, self.envelope.tag]),
            payload: self.payload.clone(),
        }
    }
}

impl PostedReceive {
    fn fits(&self, message: &Message, mpi: MpiConstants) -> Truth {
        if self.origin.is_collective() != message.origin.is_collective() {
            return Truth::No;
        }
        let (wanted, sent) = (self.envelope, message.envelope);
        let accepts =
            |wanted: Int, sent: Int, wildcard: i64| wanted.equals(sent).max(wanted.equals(Int::of(wildcard)));
        accepts(wanted.peer, sent.peer, mpi.any_source)
            .min(accepts(wanted.tag, sent.tag, mpi.any_tag))
            .min(Communicator::equals(wanted.comm, sent.comm))
    }
}

impl Mailbox {
    pub fn size(&self) -> usize {
        self.posted.len() + self.taken.len() + self.inbox.len() + self.overflow.len()
    }

    pub fn deliver(&mut self, message: MessageId, messages: &Messages) {
        let source = |id: MessageId| messages[id].envelope.peer;
        let is_collective = |id: MessageId| messages[id].origin.is_collective();
        if self.ignores_collectives && is_collective(message) {
            return;
        }
        // A message must not get ahead of an earlier one from its source that has overflowed.
        let follows_overflow = (self.overflow.iter()).any(|&earlier| {
            source(earlier) == source(message) && is_collective(earlier) == is_collective(message)
        });
        if follows_overflow || self.inbox.iter().filter(|waiting| **waiting == message).count() >= MAX_REPEATS
        {
            self.overflow.insert(message);
        } else {
            let position = self.inbox.partition_point(|waiting| source(*waiting) <= source(message));
            self.inbox.insert(position, message);
        }
    }

    /// Notes that a request variable is written again, so that it no longer stands for its earlier receive.
    pub fn overwrite_request(&mut self, completion: Completion) {
        if let Completion::Request(_) = completion {
            self.taken.retain(|(taken_for, _)| *taken_for != completion);
            for receive in self.posted.iter_mut().filter(|receive| receive.completion == completion) {
                receive.completion = Completion::Untracked;
            }
        }
    }

    /// Posts a receive. It fails if receives pile up without end.
    pub fn post(&mut self, receive: PostedReceive, messages: &Messages) -> Attempt<()> {
        self.overwrite_request(receive.completion);
        let is_same =
            |other: &&PostedReceive| other.origin == receive.origin && other.envelope == receive.envelope;
        let is_repeated = self.posted.iter().filter(is_same).count() >= MAX_REPEATS;
        if receive.origin.is_collective() && (is_repeated || self.ignores_collectives) {
            self.ignores_collectives = true;
            self.posted.retain(|posted| !posted.origin.is_collective());
            self.inbox.retain(|id| !messages[*id].origin.is_collective());
            self.overflow.retain(|id| !messages[*id].origin.is_collective());
        } else if is_repeated {
            return Err(GiveUp::Unsupported);
        } else {
            self.posted.push(receive);
        }
        Ok(())
    }

    /// The matches that MPI may make next.
    pub fn possible_matches(&self, messages: &Messages, mpi: MpiConstants) -> Vec<Match> {
        let mut matches = Vec::new();
        for (position, receive) in self.posted.iter().enumerate() {
            let names_source = receive.envelope.peer.constant().is_some_and(|peer| peer != mpi.any_source);
            // A message that is sure to fit hides the later ones from its source.
            let mut hidden_sources = Vec::new();
            let mut is_first_candidate = true;
            let in_inbox =
                self.inbox.iter().enumerate().map(|(inbox_position, id)| (Some(inbox_position), *id));
            for (inbox_position, id) in in_inbox.chain(self.overflow.iter().map(|id| (None, *id))) {
                let message = &messages[id];
                let source = message.envelope.peer;
                let fits =
                    if hidden_sources.contains(&source) { Truth::No } else { receive.fits(message, mpi) };
                if fits == Truth::No {
                    continue;
                }
                let is_sure_candidate = fits == Truth::Yes && inbox_position.is_some();
                let fits_earlier_receive = self.posted[..position]
                    .iter()
                    .map(|earlier| earlier.fits(message, mpi))
                    .max()
                    .unwrap_or(Truth::No);
                if fits_earlier_receive != Truth::Yes {
                    let is_certain = names_source
                        && is_first_candidate
                        && is_sure_candidate
                        && fits_earlier_receive == Truth::No;
                    matches.push(Match { receive: position, message: id, inbox_position, is_certain });
                }
                if is_sure_candidate {
                    hidden_sources.push(source);
                }
                is_first_candidate = false;
            }
        }
        matches
    }

    /// Makes a match, and gives its receive and its message. The message stays if it is from `overflow`, or
    /// if the receive is a probe.
    pub fn make_match(&mut self, chosen: Match) -> (PostedReceive, MessageId) {
        let receive = self.posted.remove(chosen.receive);
        if let Some(position) = chosen.inbox_position
            && receive.origin.purpose != Purpose::Probe
        {
            self.inbox.remove(position);
        }
        if receive.completion != Completion::Untracked {
            self.taken.push((receive.completion, chosen.message));
        }
        (receive, chosen.message)
    }

    /// Whether a wait for these completions would block.
    pub fn blocks(&self, completions: &[Completion]) -> bool {
        self.posted.iter().any(|receive| completions.contains(&receive.completion))
    }

    /// Ends a wait. Gives the message that the wait completed, unless it completed none or several.
    pub fn finish_wait(&mut self, completions: &[Completion]) -> Option<MessageId> {
        let completed: Vec<_> =
            self.taken.extract_if(.., |(taken_for, _)| completions.contains(taken_for)).collect();
        if let [(_, message)] = completed[..] { Some(message) } else { None }
    }

    /// Drops what can no longer matter once the rank has ended, so that more states are equal.
    pub fn close(&mut self) {
        self.taken.clear();
        if self.posted.is_empty() {
            *self = Mailbox::default();
        }
    }
}
