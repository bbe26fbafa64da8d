//! An event as sends, posts and waits. A collective is messages on a channel of its own.

use vali_model::Rank;
use vali_model::mpi::Flow;

use crate::End;
use crate::proof::budget::{Attempt, Stop};
use crate::proof::machine::{Act, Completion, Envelope};
use crate::proof::values::{Comm, Int, Payload};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    Transfer(End),
    Probe,
    Collective,
}

pub enum Step {
    /// A message for each of the envelopes.
    Send {
        purpose: Purpose,
        envelopes: Vec<Envelope>,
        payload: Payload,
        is_synchronous: bool,
    },
    Post {
        purpose: Purpose,
        envelopes: Vec<Envelope>,
        completion: Completion,
    },
    /// Until the receives that complete in these ways have their messages.
    Await(Vec<Completion>),
    /// Until the rank's synchronous message has been taken.
    Drain,
}

/// Without `meets`, collectives are left out.
pub fn of(acts: Vec<Act>, rank: Rank, size: u32, meets: bool) -> Attempt<Vec<Step>> {
    let (mut steps, transfer) = (Vec::new(), |site| Purpose::Transfer(End { site, rank: Some(rank) }));
    let post = |steps: &mut Vec<Step>, purpose, envelopes, completion| {
        steps.push(Step::Post { purpose, envelopes, completion });
        steps.extend((completion == Completion::AtOnce).then(|| Step::Await(vec![completion])));
    };
    for act in acts {
        match act {
            Act::Send { site, envelope, payload, is_synchronous } => {
                steps.push(Step::Send {
                    purpose: transfer(site),
                    envelopes: vec![envelope],
                    payload,
                    is_synchronous,
                });
                steps.extend(is_synchronous.then_some(Step::Drain));
            }
            Act::Receive { site, envelope, completion } => {
                post(&mut steps, transfer(site), vec![envelope], completion)
            }
            Act::Probe(envelope) => post(&mut steps, Purpose::Probe, vec![envelope], Completion::AtOnce),
            Act::Await(requests) => {
                steps.push(Step::Await(requests.into_iter().map(Completion::Request).collect()))
            }
            Act::Meet { .. } if !meets => {}
            Act::Meet { flow, comm, root, has_data, payload } => {
                // Every rank must see a collective in the same way, or none at all.
                let is_plain = comm
                    .is_some_and(|comm| comm.is_numbered && comm.is_whole && comm.lineage != Comm::UNNAMED);
                let root = if flow == Flow::All { Some(0) } else { root.constant() };
                let root = root.filter(|_| is_plain).ok_or(Stop::Unbounded)?;
                let flows = |from: u32, to: u32| match flow {
                    Flow::FromRoot => i64::from(from) == root,
                    Flow::ToRoot => i64::from(to) == root,
                    _ => true,
                };
                let others = || (0..size).filter(|other| *other != rank.0);
                let envelope = |peer: u32| Envelope { peer: Int::of(peer), tag: Int::of(flow as u8), comm };
                let envelopes = others().filter(|to| flows(rank.0, *to)).map(envelope).collect();
                steps.push(Step::Send {
                    purpose: Purpose::Collective,
                    envelopes,
                    payload,
                    is_synchronous: false,
                });
                let envelopes = others().filter(|from| flows(*from, rank.0)).map(envelope).collect();
                post(
                    &mut steps,
                    Purpose::Collective,
                    envelopes,
                    if has_data { Completion::AtOnce } else { Completion::Unseen },
                );
            }
        }
    }
    steps.extend(steps.is_empty().then(|| Step::Await(Vec::new())));
    Ok(steps)
}
