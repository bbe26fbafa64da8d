//! Replaces the sites of an exported function that lack a caller, once some program calls that function.
//!
//! An exported function may be entered from outside its executable or library, so its sends and receives have
//! sites whose chain of callers stops at that function. No test can cover such a short site, since a test's
//! own call makes the chain longer. The short site is therefore required only until some program has a longer
//! site for the same call on the same rank.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::{End, Side};

/// The ends that `end` becomes when its outermost callers are left out, the shortest first.
fn shortened(end: End) -> impl Iterator<Item = End> {
    (0..end.site.callers().count()).map(move |length| {
        let mut short = end;
        short.site.via[length..].fill(None);
        short
    })
}

/// Removes each end that another end extends by more callers, unless a run has `seen` the short end. The
/// values of `ends` say whether an end can have a peer, and an end that can is not replaced by an end that
/// can't. A sync edge of a removed end moves to the longer end, unless some longer pair of ends already has
/// that edge.
pub fn prefer_known_callers(
    ends: &mut BTreeMap<(Side, End), bool>,
    sync_edges: &mut BTreeSet<(End, End)>,
    seen: &HashSet<End>,
) {
    let mut replacements = HashMap::new();
    for (&(side, end), &has_partner) in ends.iter() {
        for short in shortened(end).filter(|short| !seen.contains(short)) {
            if ends.get(&(side, short)).is_some_and(|needs_partner| has_partner || !needs_partner) {
                replacements.entry((side, short)).or_insert(end);
            }
        }
    }
    if replacements.is_empty() {
        return;
    }
    ends.retain(|key, _| !replacements.contains_key(key));

    let is_replaced = |(send, receive): &(End, End)| {
        replacements.contains_key(&(Side::Send, *send))
            || replacements.contains_key(&(Side::Receive, *receive))
    };
    let mut displaced: BTreeSet<_> = sync_edges.iter().copied().filter(is_replaced).collect();
    for &(send, receive) in sync_edges.iter() {
        for short_send in shortened(send).chain([send]) {
            for short_receive in shortened(receive).chain([receive]) {
                if (short_send, short_receive) != (send, receive) {
                    displaced.remove(&(short_send, short_receive));
                }
            }
        }
    }
    sync_edges.retain(|edge| !is_replaced(edge));
    let longest = |side: Side, mut end: End| {
        while let Some(longer) = replacements.get(&(side, end)) {
            end = *longer;
        }
        end
    };
    for (send, receive) in displaced {
        sync_edges.insert((longest(Side::Send, send), longest(Side::Receive, receive)));
    }
}
