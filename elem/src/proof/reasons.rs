//! Each verdict's reason, as a sentence.

use std::collections::BTreeSet;

use vali_model::{DefId, FunctionId, Outcome, Rank, UseId, UseKind};

use super::Spell;
use super::ends::Reach;
use super::limits::{Cause, ends_of};
use super::machine::Envelope;
use super::open::TOLD_APART;
use super::talk::Talk;
use super::values::{Comm, Form, Int, Truth};
use crate::{Element, End, IterationPair, Pcfg, Side};

/// A longer list is cut short.
const MAX_LISTED: usize = 4;

pub struct Reasons<'a> {
    pub pcfg: &'a Pcfg<'a>,
    pub element: &'a Element,
    pub rounds: IterationPair,
    pub spell: Spell<'a>,
}

fn nth(number: u32) -> String {
    let ending = match (number % 10, number % 100 / 10) {
        (own @ 1..=3, 0 | 2..) => ["st", "nd", "rd"][own as usize - 1],
        _ => "th",
    };
    format!("{number}{ending}")
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut seen = BTreeSet::new();
    let items =
        Vec::from_iter(items.into_iter().filter(|item| seen.insert(item.clone())).take(MAX_LISTED + 1));
    match &items[..] {
        [shown @ .., _] if items.len() > MAX_LISTED => format!("{} and others", shown.join(", ")),
        [rest @ .., last] if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

fn on(rank: Option<Rank>) -> String {
    rank.map_or(String::new(), |rank| format!(" on rank {rank}"))
}

/// `None` if it can't be put in terms of the rank and the size.
fn written(value: Int, rank: Form, size: Form) -> Option<String> {
    let relative = |name: &str, base: Form| match value.form()?.plus(-1, base)?.constant()? {
        0 => Some(name.to_string()),
        by => Some(format!("{name} {} {}", if by < 0 { '-' } else { '+' }, by.unsigned_abs())),
    };
    let range = || match value {
        Int::Range(i64::MIN, _) | Int::Exact(_) => None,
        Int::Range(low, i64::MAX) => Some(format!("{low} or more")),
        Int::Range(low, high) => Some(format!("{low} to {high}")),
    };
    value
        .constant()
        .map(|value| value.to_string())
        .or_else(|| relative("rank", rank))
        .or_else(|| relative("size", size))
        .or_else(range)
}

impl Reasons<'_> {
    fn at(&self, side: Side, end: End) -> String {
        let call = end.site.call;
        format!(
            "{} at {}{}",
            side.name(),
            (self.spell)(call.function, call.get(self.pcfg.program).place),
            on(end.rank)
        )
    }

    fn iteration(&self, side: Side) -> u32 {
        if side == Side::Send { self.rounds.send.0 } else { self.rounds.receive.0 }
    }

    fn the(&self, side: Side, end: End) -> String {
        match self.iteration(side) {
            0 => format!("the {}", self.at(side, end)),
            own => format!("the {} {}", nth(own), self.at(side, end)),
        }
    }

    fn def(&self, function: FunctionId, def: DefId) -> String {
        let own = &self.pcfg.program.functions[function];
        format!(
            "the def of `{}` at {}",
            own.variables[own.defs[def].variable],
            (self.spell)(function, own.defs[def].place)
        )
    }

    fn used(&self, function: FunctionId, used: UseId) -> String {
        let own = &self.pcfg.program.functions[function];
        let kind = match own.uses[used].kind {
            UseKind::Predicate(edge) if own.edges[edge].outcome == Outcome::True => "true outcome",
            UseKind::Predicate(edge) if own.edges[edge].outcome == Outcome::False => "false outcome",
            UseKind::Predicate(_) => "case of the switch",
            _ => "use",
        };
        format!("the {kind} at {}", (self.spell)(function, own.uses[used].place))
    }

    /// For a def or a pair.
    pub fn of_paths(&self) -> String {
        match *self.element {
            Element::Pair { function, used, def: Some(def), rank } => format!(
                "every path from {} to {}{} defines it again, or contradicts the values that its branches test",
                self.def(function, def),
                self.used(function, used),
                on(rank)
            ),
            Element::Def { function, def, rank, across } => {
                let uses = if across { "use at the other end of a message" } else { "use" };
                format!("every pair of {}{} with a {uses} is infeasible", self.def(function, def), on(rank))
            }
            _ => String::new(),
        }
    }

    pub fn of(&self, cause: Cause, talk: &Talk) -> String {
        let ends = ends_of(self.element);
        let ((side, send), (_, receive)) = (ends[0], ends[ends.len() - 1]);
        let reach = |side: Side, end: End| talk.ends.get(&(side, end));
        let (sent, taken) = (self.the(Side::Send, send), self.the(Side::Receive, receive));
        let job = self.pcfg.view.ranks.map_or("a job of any size".into(), |size| format!("a job of {size}"));
        match cause {
            Cause::Uncalled(side, end, function) => {
                format!(
                    "the {} runs only under `{}`, which nothing calls",
                    self.at(side, end),
                    self.pcfg.program.functions[function].name
                )
            }
            Cause::Unreached(side, end) => {
                format!("in {job}, the branches on the way never lead to the {}", self.at(side, end))
            }
            Cause::Trips(side, end) => {
                let times = reach(side, end).map(|reach| reach.times).unwrap_or_default();
                let last = TOLD_APART - times.ordinals.leading_zeros();
                match if last == TOLD_APART { times.most } else { last } {
                    0 => format!("the peer of the {} is always MPI_PROC_NULL", self.at(side, end)),
                    1 => format!("in {job}, the {} runs at most once", self.at(side, end)),
                    most => format!("in {job}, the {} runs at most {most} times", self.at(side, end)),
                }
            }
            Cause::Strangers => {
                self.of_strangers(send, receive, reach(Side::Send, send).zip(reach(Side::Receive, receive)))
            }
            Cause::Envelopes => format!(
                "the peers, tags or communicators of {sent} and {taken} differ at these iterations{}",
                self.takers()
            ),
            Cause::Overtaking => format!(
                "messages don't overtake each other, and counting those before {sent} doesn't lead to {taken}{}",
                self.takers()
            ),
            Cause::Phases => {
                format!("{sent} comes after a collective that can't end until {taken} has{}", self.takers())
            }
            Cause::Def(def) => format!(
                "no path that the branches allow brings {} to {sent}",
                self.def(send.site.call.function, def)
            ),
            Cause::Use(used) => format!(
                "no path that the branches allow brings the message of {taken} to {}",
                self.used(receive.site.call.function, used)
            ),
            Cause::Orders => {
                let what = match *self.element {
                    Element::Message { def: None, .. } => {
                        format!("{taken} take the message of {sent}{}", self.takers())
                    }
                    Element::Message { def: Some(def), used, .. } => {
                        let then = used.map_or(String::new(), |used| {
                            format!(", and bring it to {}", self.used(receive.site.call.function, used))
                        });
                        format!("{taken} take {} from {sent}{then}", self.def(send.site.call.function, def))
                    }
                    Element::Fill { .. } => format!("a message reach {taken}"),
                    _ => format!("{} run", self.the(side, send)),
                };
                format!("in no order in which {job} can run does {what}")
            }
        }
    }

    /// The receives that are left for the message.
    fn takers(&self) -> String {
        let Element::Message { send, .. } = *self.element else { return String::new() };
        let mut takers = Vec::new();
        for (_, receive) in self.pcfg.edges_from(send.site.call.function).filter(|(own, _)| *own == send) {
            let open = self.pcfg.open(&Element::Message { send, receive, def: None, used: None });
            let row = open.receives(self.rounds.send.0);
            let iterations = (1..=TOLD_APART).filter(|j| row >> (j - 1) & 1 == 1).map(nth);
            match row.count_ones() {
                0 => {}
                1..=3
                    if self.rounds.send.0 > 0
                        && row.leading_zeros() > 0
                        && self.pcfg.iterations(&receive.site) > 0 =>
                {
                    takers.push(format!("the {} {}", listed(iterations), self.at(Side::Receive, receive)))
                }
                _ if matches!(self.element, Element::Message { receive: own, .. } if *own == receive) => {
                    takers.push(format!("the {} at another iteration", self.at(Side::Receive, receive)))
                }
                _ => takers.push(format!("the {}", self.at(Side::Receive, receive))),
            }
        }
        if takers.is_empty() || takers.len() > MAX_LISTED {
            String::new()
        } else {
            format!("; only {} can take it", listed(takers))
        }
    }

    fn of_strangers(&self, send: End, receive: End, reaches: Option<(&Reach, &Reach)>) -> String {
        let (sent, taken) = (
            format!("the {}", self.at(Side::Send, send)),
            format!("the {}", self.at(Side::Receive, receive)),
        );
        let mpi = self.pcfg.program.images.iter().find_map(|image| image.mpi);
        let Some(((from, to), mpi)) = reaches.zip(mpi) else { return String::new() };
        let never = |fit: &dyn Fn(Envelope, Envelope) -> bool| {
            let distinct = |reach: &Reach| {
                BTreeSet::from_iter(
                    reach.envelopes.iter().map(|(own, ..)| Envelope { peer: Int::ANY, ..*own }),
                )
            };
            let receives = distinct(to);
            distinct(from).into_iter().all(|a| receives.iter().all(|b| !fit(a, *b)))
        };
        let values = |reach: &Reach, part: fn(Envelope) -> Int, [none, any]: [i64; 2]| {
            let own = reach.envelopes.iter().filter(|(own, ..)| part(*own) != Int::of(none));
            let own = Vec::from_iter(own.map(|(own, rank, size)| (part(*own), *rank, *size)));
            // One expression for all ranks says more than each rank's number.
            let shared = |(value, rank, _): &(Int, Form, Form)| value.form()?.plus(-1, *rank)?.constant();
            let common = own.iter().find(|(value, ..)| value.constant().is_none()).filter(|first| {
                shared(first).is_some() && own.iter().all(|own| shared(own) == shared(first))
            });
            let write = |(value, rank, size): &(Int, Form, Form)| {
                if *value == Int::of(any) { Some("any".into()) } else { written(*value, *rank, *size) }
            };
            Some(listed(
                common
                    .map_or(&own[..], std::slice::from_ref)
                    .iter()
                    .map(write)
                    .collect::<Option<Vec<_>>>()?,
            ))
        };
        if never(&|a, b| Comm::equals(a.comm, b.comm) != Truth::No) {
            return format!("{sent} and {taken} use different communicators");
        }
        let tags = || [from, to].map(|reach| values(reach, |own| own.tag, [i64::MIN + 1, mpi.any_tag]));
        if never(&|a, b| b.tag.overlaps(a.tag) || b.tag.overlaps(Int::of(mpi.any_tag)))
            && let [Some(a), Some(b)] = tags()
        {
            return format!("{sent} has tag {a}, and {taken} wants {b}");
        }
        let peers = [from, to].map(|reach| values(reach, |own| own.peer, [mpi.proc_null, mpi.any_source]));
        let misses = |reach: &Reach, other: End| {
            let names = |own: &Envelope, rank: Rank| {
                !own.comm.is_some_and(|comm| comm.is_numbered)
                    || [rank.0.into(), mpi.any_source].iter().any(|peer| own.peer.overlaps(Int::of(*peer)))
            };
            other.rank.filter(|rank| !reach.envelopes.iter().any(|(own, ..)| names(own, *rank)))
        };
        match (peers, misses(from, receive), misses(to, send)) {
            ([Some(peer), _], Some(rank), _) => format!("{sent} goes to rank {peer}, not to rank {rank}"),
            ([_, Some(peer)], _, Some(rank)) => {
                format!("{taken} takes from rank {peer}, not from rank {rank}")
            }
            ([Some(a), Some(b)], ..) => format!(
                "{sent} has destination {a}, and {taken} has source {b}; no two ranks that run them name each other with one tag"
            ),
            _ => format!(
                "no two ranks that run {sent} and {taken} compute each other as their peers with one tag"
            ),
        }
    }
}
