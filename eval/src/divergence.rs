//! Finds where a replay first differs from the run that it repeats, for `vali replay`.
//!
//! The program may have been rebuilt in between, so only what MPI sees is compared: the peers and tags of
//! operations, the collectives, and the outcomes of calls such as `MPI_Test` and `MPI_Iprobe`.

use vali_runtime_shim::trace::{Operation, Peer, Trace};

use crate::findings::describe::site_of_call;
use crate::text::file_name;
use crate::{Job, Layouts};

/// An operation in words that hold in any build of the program, such as "a send to rank 1 with tag 0".
fn describe(operation: Operation) -> String {
    let source = operation.arrival().map_or(operation.peer, |arrival| arrival.source);
    let peer = if let Peer::Rank(rank) = source { format!("rank {rank}") } else { "no rank".into() };
    let tag = operation
        .arrival()
        .map(|arrival| arrival.tag)
        .or(operation.tag)
        .map_or("any tag".into(), |tag| format!("tag {tag}"));
    match operation.receive() {
        Some(receive) if receive.peeks => format!("a probe of {peer} with {tag}"),
        Some(_) => format!("a receive from {peer} with {tag}"),
        None => format!("a send to {peer} with {tag}"),
    }
}

fn is_same(a: &Operation, b: &Operation) -> bool {
    let arrived = |operation: &Operation| operation.arrival().map(|arrival| (arrival.source, arrival.tag));
    let posted = |operation: &Operation| {
        (operation.peer, operation.tag, operation.receive().map(|receive| receive.peeks))
    };
    posted(a) == posted(b) && arrived(a).zip(arrived(b)).is_none_or(|(a, b)| a == b)
}

fn divergence_of_rank(recorded: &Trace, replayed: &Trace, layouts: &Layouts) -> Option<String> {
    let rank = replayed.rank;
    let pairs = recorded.operations.iter().zip(replayed.operations.iter());
    if let Some((index, (then, now))) = pairs.enumerate().find(|(_, (then, now))| !is_same(then, now)) {
        let at = site_of_call(layouts, replayed, now.chain[0])
            .map(|site| format!(" at {}:{}", file_name(&site.file), site.line));
        return Some(format!(
            "operation {} of rank {rank} was {}, and is now {}{}",
            index + 1,
            describe(then),
            describe(now),
            at.unwrap_or_default()
        ));
    }
    let functions = recorded.collectives.iter().zip(replayed.collectives.iter());
    if let Some(index) = functions
        .map(|(then, now)| (then.function, now.function))
        .position(|(then, now)| then != 0 && then != now)
    {
        return Some(format!("collective {} of rank {rank} is another", index + 1));
    }
    if recorded.outcomes.iter().zip(replayed.outcomes.iter()).any(|(then, now)| then != now) {
        return Some(format!("the tests and probes of rank {rank} come out differently"));
    }
    // The launcher stops the ranks of a failed job wherever they happen to be. So a shorter trace is a difference
    // only if its rank finished.
    let ends_before = |shorter: &Trace, longer: &Trace| {
        shorter.header.finalized() && shorter.operations.len() < longer.operations.len()
    };
    (ends_before(recorded, replayed) || ends_before(replayed, recorded)).then(|| {
        let [then, now] = [recorded, replayed].map(|trace| trace.operations.len());
        format!("rank {rank} made {then} sends and receives, and now makes {now}")
    })
}

/// The first difference of the first rank that has one, in words.
pub fn divergence(recorded: &Job, replayed: &Job, layouts: &Layouts) -> Option<String> {
    let differ =
        |now: &Trace| divergence_of_rank(&recorded.traces[recorded.position(now.rank)?], now, layouts);
    replayed.traces.iter().find_map(differ)
}
