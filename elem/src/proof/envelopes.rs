//! Finds the sends and receives whose envelopes fit each other: peer, tag and communicator.
//!
//! ```c
//! for (i = 0; i < 4; i++) MPI_Send(..., rank + 1, /* tag */ 100 + i, comm);
//! MPI_Recv(..., rank - 1, /* tag */ step % 8, comm, ...); // fits none: its tag is at most 7
//! ```
//!
//! MPI matches only envelopes that fit, and the event graphs (see `event_graph.rs`) hold every envelope that
//! a rank may use.

use vali_model::MpiConstants;

use super::budget::{Attempt, Budget};
use super::collections::Map;
use super::event_graph::{EventGraph, Transfer};
use super::interpreter::Envelope;
use super::rank_classes::PeerRelation;
use super::values::{Communicator, Int, Truth};
use crate::Side;

/// A [`Transfer`], by the position of its event graph in the job, and its own position in that graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TransferRef {
    pub graph: usize,
    pub transfer: usize,
}

impl TransferRef {
    pub fn get(self, graphs: &[EventGraph]) -> Transfer {
        graphs[self.graph].transfers[self.transfer]
    }
}

/// The receives that a send must be compared with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TagGroup {
    All,
    /// The receives that want exactly this tag.
    Exactly(i64),
    /// The receives whose tag is a wildcard or no constant.
    Variable,
}

/// Whether a source may be `MPI_ANY_SOURCE`, where `equals` compares values. A source that is computed from
/// the side of a cube of ranks (see `Cube` in `rank_classes.rs`) is assumed not to equal that negative
/// constant by accident.
pub fn may_be_any_source(source: Int, mpi: MpiConstants, equals: impl Fn(Int, Int) -> Truth) -> bool {
    !source.form().is_some_and(|form| form.uses_cube_side())
        && equals(source, Int::of(mpi.any_source)) != Truth::No
}

/// The communicator of a message between these envelopes, if either end knows that its peers are world ranks.
pub fn comm_with_world_ranks(send: Envelope, receive: Envelope) -> Option<Communicator> {
    send.comm.into_iter().chain(receive.comm).find(|comm| comm.has_world_ranks)
}

/// Whether the receive may take the send's message. `relation` already says that the send names its rank.
fn may_fit(relation: &PeerRelation, send: Envelope, receive: Envelope, mpi: MpiConstants) -> bool {
    let may_name_sender = || {
        comm_with_world_ranks(send, receive).is_none()
            || may_be_any_source(receive.peer, mpi, |source, any| relation.equals(source, any))
            || relation.is_sender(receive.peer) != Truth::No
    };
    Communicator::equals(send.comm, receive.comm) != Truth::No
        && [send.tag, Int::of(mpi.any_tag)].iter().any(|tag| relation.equals(receive.tag, *tag) != Truth::No)
        && may_name_sender()
}

/// The transfers on one side that may have a peer, in all graphs.
fn transfers_on(graphs: &[EventGraph], side: Side) -> impl Iterator<Item = TransferRef> {
    let refs = |graph: usize| {
        (0..graphs[graph].transfers.len()).map(move |transfer| TransferRef { graph, transfer })
    };
    (0..graphs.len())
        .flat_map(refs)
        .filter(move |id| id.get(graphs).side == side && id.get(graphs).has_peer != Truth::No)
}

/// The pairs of a send and a receive whose envelopes may fit. `graphs` has an event graph for each class of
/// ranks of a job.
pub fn fitting_pairs(
    graphs: &[EventGraph],
    mpi: MpiConstants,
    budget: &mut Budget,
) -> Attempt<Vec<(TransferRef, TransferRef)>> {
    let constant_tag = |envelope: Envelope| envelope.tag.constant().filter(|tag| *tag >= 0);
    let mut receives = Map::<(usize, TagGroup), Vec<TransferRef>>::default();
    for receive in transfers_on(graphs, Side::Receive) {
        let group = constant_tag(receive.get(graphs).envelope).map_or(TagGroup::Variable, TagGroup::Exactly);
        receives.entry((receive.graph, group)).or_default().push(receive);
        receives.entry((receive.graph, TagGroup::All)).or_default().push(receive);
    }
    // The key is `None` for the classes that hold more than one rank.
    let mut graphs_by_rank = Map::<Option<i64>, Vec<usize>>::default();
    for (position, graph) in graphs.iter().enumerate() {
        graphs_by_rank.entry(graph.class.rank.constant().map(i64::from)).or_default().push(position);
    }

    let mut pairs = Vec::new();
    for send in transfers_on(graphs, Side::Send) {
        let sent = send.get(graphs).envelope;
        let peer = if sent.comm.is_some_and(|comm| comm.has_world_ranks) { sent.peer } else { Int::ANY };
        let receivers: Vec<usize> = match peer.constant() {
            Some(rank) => [Some(rank), None]
                .iter()
                .filter_map(|key| graphs_by_rank.get(key))
                .flatten()
                .copied()
                .collect(),
            None => (0..graphs.len()).collect(),
        };
        let groups = match constant_tag(sent) {
            Some(tag) => vec![TagGroup::Exactly(tag), TagGroup::Variable],
            None => vec![TagGroup::All],
        };
        for receiver in receivers {
            budget.spend(2)?;
            let Some(relation) = PeerRelation::new(graphs[send.graph].class, peer, graphs[receiver].class)
            else {
                continue;
            };
            for &receive in groups.iter().filter_map(|group| receives.get(&(receiver, *group))).flatten() {
                budget.spend(2)?;
                if may_fit(&relation, sent, receive.get(graphs).envelope, mpi) {
                    pairs.push((send, receive));
                }
            }
        }
    }
    Ok(pairs)
}
