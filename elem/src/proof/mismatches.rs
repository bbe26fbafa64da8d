//! Explains why no envelope of a send fits any envelope of a receive, by the simplest difference that it can
//! name: the communicators, then the tags, then the peers.
//!
//! ```text
//! the send at ring.c:9 has tag 100 or 101, and the receive at ring.c:12 wants 0 or 1
//! ```

use std::collections::BTreeSet;

use vali_model::{MpiConstants, Rank};

use super::interpreter::Envelope;
use super::site_facts::{SiteFacts, UsedEnvelope};
use super::values::{Communicator, Form, Int, Truth};
use super::wording::alternatives;

/// The send or the receive that is being explained.
pub struct DescribedEnd<'a> {
    /// Such as `the send at ring.c:9`.
    pub name: String,
    pub rank: Option<Rank>,
    pub facts: &'a SiteFacts,
}

pub fn explain(send: &DescribedEnd, receive: &DescribedEnd, mpi: MpiConstants) -> String {
    let (sent, taken) = (&send.name, &receive.name);
    let any_pair = |fits: &dyn Fn(Envelope, Envelope) -> bool| {
        let receives = receive.tags_and_communicators();
        send.tags_and_communicators()
            .into_iter()
            .any(|sent| receives.iter().any(|wanted| fits(sent, *wanted)))
    };
    if !any_pair(&|sent, wanted| Communicator::equals(sent.comm, wanted.comm) != Truth::No) {
        return format!("{sent} and {taken} use different communicators");
    }

    let tags = |end: &DescribedEnd| end.list_values(|envelope| Some(envelope.tag), mpi.any_tag);
    if !any_pair(&|sent, wanted| wanted.tag.overlaps(sent.tag) || wanted.tag.overlaps(Int::of(mpi.any_tag)))
        && let Some((sent_tags, wanted_tags)) = tags(send).zip(tags(receive))
    {
        return format!("{sent} has tag {sent_tags}, and {taken} wants {wanted_tags}");
    }

    let real_peer = |envelope: Envelope| Some(envelope.peer).filter(|peer| *peer != Int::of(mpi.proc_null));
    let destinations = send.list_values(real_peer, mpi.any_source);
    let sources = receive.list_values(real_peer, mpi.any_source);
    if let Some(destinations) = &destinations
        && let Some(receiver) = receive.rank.filter(|rank| !send.may_name(*rank, mpi))
    {
        return format!("{sent} goes to rank {destinations}, not to rank {receiver}");
    }
    if let Some(sources) = &sources
        && let Some(sender) = send.rank.filter(|rank| !receive.may_name(*rank, mpi))
    {
        return format!("{taken} takes from rank {sources}, not from rank {sender}");
    }
    match destinations.zip(sources) {
        Some((destinations, sources)) => format!(
            "{sent} has destination {destinations}, and {taken} has source {sources}; no two ranks that run them name each other with one tag"
        ),
        None => {
            format!("no two ranks that run {sent} and {taken} compute each other as their peers with one tag")
        }
    }
}

impl DescribedEnd<'_> {
    /// The end's envelopes, without their peers.
    fn tags_and_communicators(&self) -> BTreeSet<Envelope> {
        self.facts.envelopes.iter().map(|used| Envelope { peer: Int::ANY, ..used.envelope }).collect()
    }

    /// Whether the end's peer may be this rank of the world.
    fn may_name(&self, rank: Rank, mpi: MpiConstants) -> bool {
        self.facts.envelopes.iter().any(|UsedEnvelope { envelope, .. }| {
            !envelope.comm.is_some_and(|comm| comm.has_world_ranks)
                || [rank.0.into(), mpi.any_source].iter().any(|peer| envelope.peer.overlaps(Int::of(*peer)))
        })
    }

    /// Lists the values that `part` picks from the envelopes, with the word "any" for the `wildcard`. It is
    /// `None` if some value can't be put into words.
    fn list_values(&self, part: impl Fn(Envelope) -> Option<Int>, wildcard: i64) -> Option<String> {
        let mut values: Vec<(Int, &UsedEnvelope)> =
            self.facts.envelopes.iter().filter_map(|used| Some((part(used.envelope)?, used))).collect();
        // One expression for all ranks, such as `rank + 1`, says more than each rank's number.
        let from_rank = |(value, used): &(Int, &UsedEnvelope)| difference(*value, used.rank);
        if let Some(&symbolic) = values.iter().find(|(value, _)| value.constant().is_none())
            && let Some(offset) = from_rank(&symbolic)
            && values.iter().all(|value| from_rank(value) == Some(offset))
        {
            values = vec![symbolic];
        }
        let write = |(value, used): (Int, &UsedEnvelope)| {
            if value == Int::of(wildcard) { Some("any".into()) } else { write_value(value, used) }
        };
        values.into_iter().map(write).collect::<Option<Vec<_>>>().map(alternatives)
    }
}

/// `value - base`, if that is a constant.
fn difference(value: Int, base: Form) -> Option<i32> {
    value.form()?.plus(-1, base)?.constant()
}

/// A value as a number, in terms of the rank or the size, or as a range. It is `None` if it is none of those.
fn write_value(value: Int, used: &UsedEnvelope) -> Option<String> {
    if let Some(constant) = value.constant() {
        return Some(constant.to_string());
    }
    let relative_to = |name: &str, base: Form| match difference(value, base)? {
        0 => Some(name.to_string()),
        offset => Some(format!("{name} {} {}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())),
    };
    match value {
        Int::Exact(_) => relative_to("rank", used.rank).or_else(|| relative_to("size", used.size)),
        Int::Range(i64::MIN, _) => None,
        Int::Range(low, i64::MAX) => Some(format!("{low} or more")),
        Int::Range(low, high) => Some(format!("{low} to {high}")),
    }
}
