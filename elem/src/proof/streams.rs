//! Bounds a message's iterations by counting what comes before its send and before its receive.
//!
//! Messages from one rank to another with one communicator and tag don't overtake each other: the `n`th
//! goes to the `n`th receive that takes one. To a receive for any tag, that holds across tags.

use super::budget::{Attempt, Budget};
use super::ends::{counted, is_long};
use super::machine::Envelope;
use super::matches::{At, are_numbered, is_wild};
use super::open::{IterationSet, ordinals_of};
use super::scene::Scene;
use super::script::{Script, Step, Tallies, Usage};
use super::values::{Comm, Facts, Int, Span, Truth};
use super::{Map, Numbering};
use crate::{End, Pcfg, Side};

/// Such messages, as one of the two ranks spells them. It may know the peer and the tag only roughly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stream {
    peer: Int,
    tag: Option<Int>,
    comm: Comm,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted {
    /// The members of a stream, by the number of their list.
    Members(usize),
    /// Those, less the site's own iterations.
    Others(usize),
    Collectives,
}

pub struct Streams<'a> {
    pcfg: &'a Pcfg<'a>,
    scene: &'a Scene<'a>,
    scripts: &'a [Script],
    /// For a receive from any source, the one rank whose messages fit it, if there is only one.
    senders: Map<At, Option<i32>>,
    /// Whether each usage of a script is in a stream.
    members: Numbering<Vec<Truth>>,
    streams: Map<(usize, Side, Stream), usize>,
    tallies: Map<(usize, Side, End, Counted), Map<usize, Tallies>>,
}

fn equals(a: Int, b: Int) -> Truth {
    a.equals(b, &Facts::default())
}

/// A value of another rank's, as far as it means anything to this one.
fn loosely(other: Int) -> Int {
    Int::between(other.bounds().0, other.bounds().1)
}

fn rows(sends: &Tallies, receives: &Tallies, fit: impl Fn(Span, Span) -> bool) -> IterationSet {
    let row = |send: &Option<Span>| {
        ordinals_of(receives.iter().map(|own| send.zip(*own).is_some_and(|(a, b)| fit(a, b))))
    };
    IterationSet::of(sends.iter().map(row).collect())
}

impl<'a> Streams<'a> {
    pub fn new(pcfg: &'a Pcfg<'a>, scene: &'a Scene<'a>, scripts: &'a [Script], pairs: &[(At, At)]) -> Self {
        let mut senders = Map::default();
        for ((from, _), receive) in pairs.iter().filter(|_| scene.stray_tags.is_empty()) {
            let rank = scripts[*from].class.rank.constant();
            senders
                .entry(*receive)
                .and_modify(|only: &mut Option<i32>| *only = only.filter(|only| Some(*only) == rank))
                .or_insert(rank);
        }
        Streams {
            pcfg,
            scene,
            scripts,
            senders,
            members: Numbering::default(),
            streams: Map::default(),
            tallies: Map::default(),
        }
    }

    fn usage(&self, (script, usage): At) -> Usage {
        self.scripts[script].usages[usage]
    }

    fn envelope(&self, at: At) -> Envelope {
        let envelope = self.usage(at).envelope;
        let only = self
            .senders
            .get(&at)
            .copied()
            .flatten()
            .filter(|_| envelope.peer == Int::of(self.scene.mpi.any_source));
        Envelope { peer: only.map_or(envelope.peer, Int::of), ..envelope }
    }

    fn is_member(&self, at: At, side: Side, stream: Stream) -> Truth {
        let (own, mpi, takes) = (self.envelope(at), self.scene.mpi, side == Side::Receive);
        if self.usage(at).side != side {
            return Truth::No;
        }
        let or_maybe =
            |truth: Truth, is_wild: bool| if takes && is_wild { truth.max(Truth::Maybe) } else { truth };
        let takes_any = equals(own.tag, Int::of(mpi.any_tag));
        let tag = match stream.tag {
            Some(tag) => or_maybe(equals(own.tag, tag), takes_any != Truth::No),
            None if takes => takes_any.max(Truth::Maybe),
            None => Truth::Yes,
        };
        let peer = or_maybe(equals(own.peer, stream.peer), is_wild(own.peer, mpi, equals));
        peer.min(tag).min(Comm::equals(own.comm, Some(stream.comm)))
    }

    fn members(&mut self, script: usize, side: Side, stream: Stream, budget: &mut Budget) -> Attempt<usize> {
        if !self.streams.contains_key(&(script, side, stream)) {
            let usages = 0..self.scripts[script].usages.len();
            budget.spend(usages.len())?;
            let members = usages.map(|usage| self.is_member((script, usage), side, stream)).collect();
            self.streams.insert((script, side, stream), self.members.insert_full(members).0);
        }
        Ok(self.streams[&(script, side, stream)])
    }

    fn tallies(&mut self, at: At, what: Counted, budget: &mut Budget) -> Attempt<Tallies> {
        let (script, Usage { side, end, .. }) = (&self.scripts[at.0], self.usage(at));
        let key = (at.0, side, end, what);
        if !self.tallies.contains_key(&key) {
            let member = |step: &Step, list: usize| {
                step.usages.iter().map(|usage| self.members[list][*usage]).max().unwrap_or(Truth::No)
            };
            let weight = |step: &Step| match (what, script.usage_at(step, (side, end))) {
                (Counted::Others(list), Some(own)) => {
                    let skipped = Span::of(script.usages[own].counts.min(!member(step, list)));
                    Span::between(-skipped.high, -skipped.low)
                }
                (Counted::Members(list) | Counted::Others(list), _) => Span::of(member(step, list)),
                (Counted::Collectives, _) => Span::of(step.meets),
            };
            let iterations = if matches!(what, Counted::Others(_)) { 1 } else { counted(self.pcfg, end) };
            let steps = script.tally((side, end), iterations, weight, budget)?;
            self.tallies.insert(key, script.by_usage((side, end), &steps));
        }
        Ok(self.tallies[&key].get(&at.1).cloned().unwrap_or(vec![None]))
    }

    /// The streams that a message between these two is in, as its sender and as its receiver spell them.
    fn streams_of(&self, send: At, receive: At) -> Vec<[Stream; 2]> {
        let (sent, wanted, mpi) = (self.envelope(send), self.envelope(receive), self.scene.mpi);
        let Some(comm) = are_numbered(sent, wanted) else { return Vec::new() };
        let rank_of = |at: At| loosely(Int::Exact(self.scripts[at.0].class.rank));
        let exact_or =
            |own: Int, is_wild: bool, other: Int| if own.form().is_some() && !is_wild { own } else { other };
        let peers = [
            exact_or(sent.peer, false, rank_of(receive)),
            exact_or(wanted.peer, is_wild(wanted.peer, mpi, equals), rank_of(send)),
        ];
        let takes_any = equals(wanted.tag, Int::of(mpi.any_tag));
        let taken = exact_or(wanted.tag, takes_any != Truth::No, loosely(sent.tag));
        let tags = [exact_or(sent.tag, false, loosely(taken)), taken];
        let is_alone = self.scene.stray_tags.iter().all(|stray| !stray.overlaps(taken));
        let one = (is_alone && tags.iter().any(|tag| tag.form().is_some())).then_some(tags.map(Some));
        let all = (takes_any == Truth::Yes && self.scene.stray_tags.is_empty()).then_some([None; 2]);
        one.into_iter()
            .chain(all)
            .map(|tags| [0, 1].map(|side| Stream { peer: peers[side], tag: tags[side], comm }))
            .collect()
    }

    pub fn in_order(&mut self, send: At, receive: At, budget: &mut Budget) -> Attempt<IterationSet> {
        let mut open = IterationSet::all();
        for [sent, taken] in self.streams_of(send, receive) {
            let sent = self.members(send.0, Side::Send, sent, budget)?;
            let taken = self.members(receive.0, Side::Receive, taken, budget)?;
            let sends = self.tallies(send, Counted::Members(sent), budget)?;
            let receives = self.tallies(receive, Counted::Members(taken), budget)?;
            budget.spend(4 + sends.len() * receives.len() / 8)?;
            open = open.meet(&rows(&sends, &receives, Span::meets));
            if [send, receive].iter().any(|at| is_long(self.pcfg, self.usage(*at).end)) {
                let others = self.tallies(send, Counted::Others(sent), budget)?[0]
                    .zip(self.tallies(receive, Counted::Others(taken), budget)?[0]);
                open = others.map_or(IterationSet::none(), |(a, b)| {
                    open.meet(&IterationSet::band(a.low - b.high, a.high - b.low))
                });
            }
        }
        Ok(open)
    }

    /// A receive that blocks can't take what is sent after a collective that its rank has yet to enter.
    pub fn in_phase(&mut self, send: At, receive: At, budget: &mut Budget) -> Attempt<IterationSet> {
        if !self.usage(receive).blocks || self.usage(send).is_deferred || self.scene.has_stray_meetings {
            return Ok(IterationSet::all());
        }
        let sends = self.tallies(send, Counted::Collectives, budget)?;
        if sends.iter().flatten().all(|passed| passed.low == 0) {
            return Ok(IterationSet::all());
        }
        Ok(rows(&sends, &self.tallies(receive, Counted::Collectives, budget)?, |passed, entered| {
            passed.low <= entered.high
        }))
    }
}
