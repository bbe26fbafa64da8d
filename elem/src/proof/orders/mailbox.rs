//! One rank's posted receives and waiting messages, and MPI's rules for matching them.

use std::collections::BTreeSet;

use vali_model::MpiConstants;

use super::steps::Purpose;
use crate::proof::Numbering;
use crate::proof::machine::{Completion, Envelope, Reply, StateId};
use crate::proof::values::{Comm, Facts, Int, Payload, Truth};

/// What is there this often already comes from a loop that nothing holds back.
const MAX_REPEATS: usize = 2;

/// A send or a post, as one rank has made it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    pub purpose: Purpose,
    pub state: StateId,
    /// 0 if it is not counted.
    pub iteration: usize,
}

/// Its envelope's peer is its source.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Letter {
    pub origin: Origin,
    pub envelope: Envelope,
    pub payload: Payload,
    pub is_synchronous: bool,
}

pub type Letters = Numbering<Letter>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Post {
    pub origin: Origin,
    pub envelope: Envelope,
    pub completion: Completion,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Mailbox {
    pub posts: Vec<Post>,
    /// The letters that have been taken, until their receives are waited for.
    taken: Vec<(Completion, usize)>,
    /// By source, and then in the order of sending.
    pub inbox: Vec<usize>,
    /// After the inbox, any number of each of these may come, in any order.
    spilled: BTreeSet<usize>,
    /// It has lost count of collectives, and so waits for none.
    is_out_of_step: bool,
}

/// A post, and the letter that it may take now, with its place in the inbox.
#[derive(Clone, Copy)]
pub struct Choice {
    post: usize,
    letter: usize,
    place: Option<usize>,
    /// Neither can end in any other way.
    pub is_certain: bool,
}

impl Letter {
    pub fn reply(&self) -> Reply {
        let is_message = self.origin.purpose != Purpose::Collective;
        Reply {
            source_and_tag: is_message.then_some([self.envelope.peer, self.envelope.tag]),
            payload: self.payload.clone(),
        }
    }
}

impl Post {
    fn fits(&self, letter: &Letter, mpi: MpiConstants) -> Truth {
        let (own, sent) = (self.envelope, letter.envelope);
        let either = |own: Int, sent: Int, any: i64| {
            own.equals(sent, &Facts::default()).max(own.equals(Int::of(any), &Facts::default()))
        };
        if (self.origin.purpose == Purpose::Collective) != (letter.origin.purpose == Purpose::Collective) {
            return Truth::No;
        }
        either(own.peer, sent.peer, mpi.any_source)
            .min(either(own.tag, sent.tag, mpi.any_tag))
            .min(Comm::equals(own.comm, sent.comm))
    }
}

impl Mailbox {
    pub fn size(&self) -> usize {
        self.posts.len() + self.taken.len() + self.inbox.len() + self.spilled.len()
    }

    pub fn deliver(&mut self, letter: usize, letters: &Letters) {
        let source = |letter: &usize| letters[*letter].envelope.peer;
        let is_collective = |letter: &usize| letters[*letter].origin.purpose == Purpose::Collective;
        let is_behind = |other: &usize| {
            source(other) == source(&letter) && is_collective(other) == is_collective(&letter)
        };
        if self.is_out_of_step && is_collective(&letter) {
            return;
        }
        if self.spilled.iter().any(is_behind)
            || self.inbox.iter().filter(|own| **own == letter).count() >= MAX_REPEATS
        {
            self.spilled.insert(letter);
        } else {
            self.inbox.insert(self.inbox.partition_point(|own| source(own) <= source(&letter)), letter);
        }
    }

    /// A request that is used again no longer stands for its earlier receive.
    pub fn reuse(&mut self, completion: Completion) {
        if let Completion::Request(_) = completion {
            self.taken.retain(|(own, _)| *own != completion);
            self.posts
                .iter_mut()
                .filter(|own| own.completion == completion)
                .for_each(|own| own.completion = Completion::Unseen);
        }
    }

    /// Returns false if receives pile up without end.
    pub fn post(&mut self, post: Post, letters: &Letters) -> bool {
        self.reuse(post.completion);
        let is_repeated = self
            .posts
            .iter()
            .filter(|own| (own.origin, own.envelope) == (post.origin, post.envelope))
            .count()
            >= MAX_REPEATS;
        let is_collective = post.origin.purpose == Purpose::Collective;
        if is_collective && (is_repeated || self.is_out_of_step) {
            self.is_out_of_step = true;
            self.posts.retain(|own| own.origin.purpose != Purpose::Collective);
            self.inbox.retain(|own| letters[*own].origin.purpose != Purpose::Collective);
            self.spilled.retain(|own| letters[*own].origin.purpose != Purpose::Collective);
            return true;
        }
        self.posts.push(post);
        !is_repeated
    }

    pub fn choices(&self, letters: &Letters, mpi: MpiConstants) -> Vec<Choice> {
        let mut choices = Vec::new();
        for (post, own) in self.posts.iter().enumerate() {
            let is_named = own.envelope.peer.constant().is_some_and(|peer| peer != mpi.any_source);
            let waiting = self.inbox.iter().enumerate().map(|(place, letter)| (Some(place), *letter));
            let (mut settled, mut is_first) = (Vec::new(), true);
            for (place, letter) in waiting.chain(self.spilled.iter().map(|letter| (None, *letter))) {
                let (sent, source) = (&letters[letter], letters[letter].envelope.peer);
                let fits = if settled.contains(&source) { Truth::No } else { own.fits(sent, mpi) };
                if fits == Truth::No {
                    continue;
                }
                let claimed = self.posts[..post]
                    .iter()
                    .map(|earlier| earlier.fits(sent, mpi))
                    .max()
                    .unwrap_or(Truth::No);
                let is_certain =
                    is_named && is_first && fits == Truth::Yes && claimed == Truth::No && place.is_some();
                choices.extend((claimed != Truth::Yes).then_some(Choice { post, letter, place, is_certain }));
                settled.extend((fits == Truth::Yes && place.is_some()).then_some(source));
                is_first = false;
            }
        }
        choices
    }

    pub fn take(&mut self, choice: Choice) -> (Post, usize) {
        let post = self.posts.remove(choice.post);
        if let Some(place) = choice.place.filter(|_| post.origin.purpose != Purpose::Probe) {
            self.inbox.remove(place);
        }
        self.taken
            .extend((post.completion != Completion::Unseen).then_some((post.completion, choice.letter)));
        (post, choice.letter)
    }

    pub fn awaits(&self, completions: &[Completion]) -> bool {
        self.posts.iter().any(|post| completions.contains(&post.completion))
    }

    /// Ends a wait. Gives its letter, if it was for exactly one.
    pub fn collect(&mut self, completions: &[Completion]) -> Option<usize> {
        let own = Vec::from_iter(self.taken.extract_if(.., |(own, _)| completions.contains(own)));
        if let [(_, letter)] = own[..] { Some(letter) } else { None }
    }

    /// For a rank that posts nothing more.
    pub fn close(&mut self) {
        self.taken.clear();
        if self.posts.is_empty() {
            *self = Mailbox::default();
        }
    }
}
