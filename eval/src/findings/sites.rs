//! The source lines of what a trace holds, and the words for it.

use vali_elem::CallRef;
use vali_model::{Program, Rank};
use vali_runtime_shim::trace::{Chain, Operation, Peer, Pending, Trace};

use super::FindingSite;
use crate::{Layouts, meetings};

/// Of the ranks in a sentence.
pub const NAMED: usize = 4;

pub fn site(program: &Program, call: CallRef, rank: Rank) -> FindingSite {
    let place = call.get(program).place;
    let file = program.files[program.file_of(call.function, place)].clone();
    FindingSite { file, line: place.line, rank, iteration: None, note: String::new() }
}

/// The call with this number, if it is in measured code.
pub fn place(layouts: &Layouts, trace: &Trace, number: u32) -> Option<FindingSite> {
    Some(site(layouts.program, layouts.call(trace, number)?, trace.rank))
}

pub fn name<'a>(layouts: &Layouts<'a>, trace: &Trace, number: u32) -> Option<&'a str> {
    Some(&layouts.call(trace, number)?.get(layouts.program).callee)
}

pub fn chain(trace: &Trace, pending: Pending) -> Chain {
    match pending {
        Pending::Operation(index) => trace.operations.form(index).chain,
        Pending::Collective(index) => trace.collectives[index].chain,
    }
}

/// The call that posted it, at its iteration as the default view counts them.
pub fn posted(layouts: &Layouts, trace: &Trace, pending: Pending, note: String) -> Option<FindingSite> {
    let own = chain(trace, pending);
    let earlier = match pending {
        Pending::Operation(index) => {
            let side = trace.operations.form(index).receive().is_some();
            let is_same = |other: &Operation| {
                other.chain[..2] == own[..2]
                    && other.receive().is_some() == side
                    && other.peer != Peer::Nobody
            };
            trace.operations.indices(is_same).take_while(|other| *other < index).count()
        }
        Pending::Collective(index) => {
            trace.collectives.iter().take(index).filter(|other| other.chain[..2] == own[..2]).count()
        }
    };
    Some(FindingSite { iteration: Some(earlier as u32 + 1), note, ..place(layouts, trace, own[0])? })
}

/// Such as "MPI_Recv from rank 1 with tag 0".
pub fn describe(layouts: &Layouts, trace: &Trace, pending: Pending) -> String {
    let operation = match pending {
        Pending::Operation(index) => trace.operations.at(index),
        Pending::Collective(index) => return meetings::name(&trace.collectives[index]).into(),
    };
    let (noun, way) = if operation.receive().is_some() { ("a receive", "from") } else { ("a send", "to") };
    let peer = if let Peer::Rank(rank) = operation.peer { format!("rank {rank}") } else { "any rank".into() };
    let tag = operation.tag.map(|tag| format!(" with tag {tag}")).unwrap_or_default();
    format!("{} {way} {peer}{tag}", name(layouts, trace, operation.chain[0]).unwrap_or(noun))
}

/// The first few, and how many more.
pub fn list(phrases: impl ExactSizeIterator<Item = String>) -> String {
    let more = phrases.len().checked_sub(NAMED + 1).map(|more| format!("{} more", more + 1));
    Vec::from_iter(phrases.take(NAMED).chain(more)).join(", ")
}

pub fn ranks(ranks: &[Rank]) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, list(ranks.iter().map(Rank::to_string)))
}

/// What the first ranks were doing when the run was stopped, and where the blocked ones were.
pub fn whereabouts<'t>(
    traces: impl Iterator<Item = &'t Trace>,
    layouts: &Layouts,
) -> (String, Vec<FindingSite>) {
    let (mut phrases, mut sites) = (Vec::new(), Vec::new());
    for trace in traces.filter(|trace| !trace.header.exited()) {
        let call = Some(trace.header.call).filter(|_| trace.header.blocked && !trace.header.finalizing());
        let doing = match call.map(|call| name(layouts, trace, call)) {
            Some(name) => format!("waits in {}", name.unwrap_or("MPI")),
            None if trace.header.finalizing() => "waits in MPI_Finalize".into(),
            None => "computes".into(),
        };
        phrases.push((call.is_none(), format!("rank {} {doing}", trace.rank)));
        sites.extend(call.and_then(|call| place(layouts, trace, call)));
    }
    phrases.sort_by_key(|(is_plain, _)| *is_plain);
    (list(phrases.into_iter().map(|(_, phrase)| phrase)), sites)
}
