//! Where a function's locals may still be read, so that states which differ only in dead ones are one.

use vali_model::{Expr, Function, NodeId, Slot, Table};

use super::aliases::local_under;
use super::walkway::predecessors;
use crate::proof::{Map, Set};

/// For each local that only its own function can reach: whether it is live as each node starts, and
/// after its effects.
pub struct Liveness(Map<u32, Table<NodeId, [bool; 2]>>);

fn mentioned(value: &Expr, visit: &mut impl FnMut(u32)) {
    value.walk(&mut |part| {
        if let Expr::Read(Slot::Local(slot))
        | Expr::Whole(Slot::Local(slot))
        | Expr::Address(Slot::Local(slot)) = part
        {
            visit(*slot)
        }
    });
}

/// The locals to which a pointer or a reference may be kept.
fn pinned(function: &Function) -> Set<u32> {
    let calls = || function.calls.iter().filter(|call| !call.mpi);
    let handed = || calls().flat_map(|call| call.arguments.iter().chain(&call.object));
    let stored = function.nodes.iter().flat_map(|node| &node.effects).map(|effect| &effect.value);
    let bound = handed().filter_map(|argument| match argument {
        Expr::Read(slot) | Expr::Whole(slot) => local_under(&slot.clone().address()),
        _ => None,
    });
    let bound = bound.filter(|slot| function.escaped.binary_search(slot).is_ok());
    stored.chain(handed()).filter_map(local_under).chain(bound).collect()
}

impl Liveness {
    pub fn new(function: &Function, is_followed: impl Fn(u32) -> bool) -> Liveness {
        let (mut reads, mut writes) = (Map::<u32, Vec<(NodeId, usize)>>::default(), Set::default());
        for (id, node) in function.nodes.entries() {
            for effect in &node.effects {
                let pointer = if let Slot::At(pointer) = &effect.slot { Some(&**pointer) } else { None };
                for value in pointer.into_iter().chain([&effect.value]) {
                    mentioned(value, &mut |slot| {
                        reads
                            .entry(slot)
                            .or_default()
                            .extend((!writes.contains(&(id, slot))).then_some((id, 0)))
                    });
                }
                if let Slot::Local(slot) = effect.slot {
                    writes.insert((id, slot));
                }
            }
            let call = node.call.map(|call| &function.calls[call]);
            let handed = call.into_iter().flat_map(|call| call.arguments.iter().chain(&call.object));
            for value in handed.chain(&node.test).chain(&node.returns) {
                mentioned(value, &mut |slot| reads.entry(slot).or_default().push((id, 1)));
            }
        }

        let (before, pinned) = (predecessors(function), pinned(function));
        let is_result = |node: NodeId, slot: u32| {
            let call = function.nodes[node].call.map(|call| &function.calls[call]);
            call.is_some_and(|call| !call.mpi && call.result == Some(Slot::Local(slot)))
        };
        let spread = |slot: u32| {
            let mut live = function.nodes.filled([false; 2]);
            let mut stack = reads.get(&slot).cloned().unwrap_or_default();
            while let Some((node, stage)) = stack.pop() {
                match (std::mem::replace(&mut live[node][stage], true), stage) {
                    (true, _) => {}
                    (_, 1) => stack.extend((!writes.contains(&(node, slot))).then_some((node, 0))),
                    _ => stack.extend(
                        before[node].iter().filter(|from| !is_result(**from, slot)).map(|from| (*from, 1)),
                    ),
                }
            }
            (slot, live)
        };
        Liveness(
            (0..function.slots)
                .filter(|slot| is_followed(*slot) && !pinned.contains(slot))
                .map(spread)
                .collect(),
        )
    }

    pub fn is_live(&self, slot: u32, node: NodeId, after_effects: bool) -> bool {
        self.0.get(&slot).is_none_or(|live| live[node][usize::from(after_effects)])
    }
}
