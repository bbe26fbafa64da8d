//! Breaks an MPI call into the four kinds of step that the search knows. A collective becomes messages that
//! only other collectives can take, from each rank to those that must wait for it.
//!
//! ```text
//! MPI_Sendrecv    Send, Post, Wait
//! MPI_Ssend       Send, WaitUntilTaken
//! MPI_Bcast       on the root, Send to all others; on the others, Post from the root and Wait
//! ```

use vali_model::Rank;
use vali_model::mpi::Synchronization;

use crate::End;
use crate::proof::budget::{Attempt, GiveUp};
use crate::proof::interpreter::{Completion, Envelope, MpiAction, Payload};
use crate::proof::values::Int;

/// What a message or a posted receive is part of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// A send or receive of the program's.
    Transfer(End),
    /// A probe, which looks at a message and leaves it.
    Probe,
    Collective,
}

pub enum RankStep {
    /// Sends a message for each of the envelopes. Only a collective has more than one.
    Send { purpose: Purpose, envelopes: Vec<Envelope>, payload: Payload, is_synchronous: bool },
    /// Posts a receive for each of the envelopes.
    Post { purpose: Purpose, envelopes: Vec<Envelope>, completion: Completion },
    /// Waits until the receives that complete in these ways have their messages.
    Wait(Vec<Completion>),
    /// Waits until the rank's synchronous message has been taken.
    WaitUntilTaken,
}

fn add_receive(
    steps: &mut Vec<RankStep>,
    purpose: Purpose,
    envelopes: Vec<Envelope>,
    completion: Completion,
) {
    steps.push(RankStep::Post { purpose, envelopes, completion });
    if completion == Completion::Blocking {
        steps.push(RankStep::Wait(vec![completion]));
    }
}

/// The steps of one MPI call on `rank`, given its `actions`. There is always at least one step. Without
/// `orders_by_collectives`, collectives are left out, which allows more orders. With it, this fails on a
/// collective whose root is not known, or whose communicator is not known to be the whole world in order.
pub fn of(
    actions: Vec<MpiAction>,
    rank: Rank,
    size: u32,
    orders_by_collectives: bool,
) -> Attempt<Vec<RankStep>> {
    let transfer = |site| Purpose::Transfer(End { site, rank: Some(rank) });
    let mut steps = Vec::new();
    for action in actions {
        match action {
            MpiAction::Send { site, envelope, payload, is_synchronous } => {
                steps.push(RankStep::Send {
                    purpose: transfer(site),
                    envelopes: vec![envelope],
                    payload,
                    is_synchronous,
                });
                if is_synchronous {
                    steps.push(RankStep::WaitUntilTaken);
                }
            }
            MpiAction::Receive { site, envelope, completion } => {
                add_receive(&mut steps, transfer(site), vec![envelope], completion)
            }
            MpiAction::Probe(envelope) => {
                add_receive(&mut steps, Purpose::Probe, vec![envelope], Completion::Blocking)
            }
            MpiAction::Wait(requests) => {
                steps.push(RankStep::Wait(requests.into_iter().map(Completion::Request).collect()))
            }
            MpiAction::Collective { .. } if !orders_by_collectives => {}
            MpiAction::Collective { order, comm, root, has_data, payload } => {
                // Every rank must model a collective in the same way, or some would wait for ever.
                let is_world_like =
                    comm.is_some_and(|comm| comm.has_world_ranks && comm.has_all_ranks && comm.has_lineage());
                let root = if order == Synchronization::All { Some(0) } else { root.constant() };
                let root = root.filter(|_| is_world_like).ok_or(GiveUp::Unsupported)?;
                let has_message = |from: u32, to: u32| match order {
                    Synchronization::FromRoot => i64::from(from) == root,
                    Synchronization::ToRoot => i64::from(to) == root,
                    _ => true,
                };
                let others = || (0..size).filter(|other| *other != rank.0);
                let envelope = |peer: u32| Envelope { peer: Int::of(peer), tag: Int::of(order as u8), comm };
                let envelopes = others().filter(|to| has_message(rank.0, *to)).map(envelope).collect();
                steps.push(RankStep::Send {
                    purpose: Purpose::Collective,
                    envelopes,
                    payload,
                    is_synchronous: false,
                });
                let envelopes = others().filter(|from| has_message(*from, rank.0)).map(envelope).collect();
                let completion = if has_data { Completion::Blocking } else { Completion::Untracked };
                add_receive(&mut steps, Purpose::Collective, envelopes, completion);
            }
        }
    }
    if steps.is_empty() {
        steps.push(RankStep::Wait(Vec::new()));
    }
    Ok(steps)
}
