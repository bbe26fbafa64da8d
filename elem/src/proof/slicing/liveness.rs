//! Where a function's locals may still be read. The interpreter drops the values of dead locals, so that
//! states which differ only in those values become one state. Dropping a value can only prove less.
//!
//! ```c
//! for (i = 0; i < n; i++) if (found(i)) break; // leaves one state for each value of `i`
//! MPI_Barrier(comm);                           // `i` is dead, so here they are one state
//! ```

use vali_model::{Expr, Function, NodeId, Slot, Table};

use super::aliases::local_under;
use crate::proof::collections::{Map, Set};
use crate::worklist::predecessors;

/// The two points of a node at which liveness is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Start,
    /// After the node's assignments, and before its call, test or `return`.
    AfterEffects,
}

/// For each local that only its own function can reach, whether it is live at each [`Position`] of each node.
pub struct Liveness(Map<u32, Table<NodeId, [bool; 2]>>);

/// Where a function reads and assigns its locals.
#[derive(Default)]
struct Accesses {
    /// For each local, the points at which its value is needed.
    reads: Map<u32, Vec<(NodeId, Position)>>,
    writes: Set<(NodeId, u32)>,
}

fn visit_locals(value: &Expr, visit: &mut impl FnMut(u32)) {
    value.walk(&mut |part| {
        if let Expr::Read(Slot::Local(slot))
        | Expr::Whole(Slot::Local(slot))
        | Expr::Address(Slot::Local(slot)) = part
        {
            visit(*slot)
        }
    });
}

/// The locals to which a pointer or a reference may be kept. They count as live everywhere.
fn pointed_to(function: &Function) -> Set<u32> {
    let calls = || function.calls.iter().filter(|call| !call.mpi);
    let passed = || calls().flat_map(|call| call.arguments.iter().chain(&call.object));
    let stored = function.nodes.iter().flat_map(|node| &node.effects).map(|effect| &effect.value);
    let bound_to_reference = passed()
        .filter_map(|argument| match argument {
            Expr::Read(slot) | Expr::Whole(slot) => local_under(&slot.clone().address()),
            _ => None,
        })
        .filter(|slot| function.escaped.binary_search(slot).is_ok());
    stored.chain(passed()).filter_map(local_under).chain(bound_to_reference).collect()
}

impl Accesses {
    fn new(function: &Function) -> Accesses {
        let Accesses { mut reads, mut writes } = Accesses::default();
        for (id, node) in function.nodes.entries() {
            for effect in &node.effects {
                let pointer = if let Slot::At(pointer) = &effect.slot { Some(&**pointer) } else { None };
                for value in pointer.into_iter().chain([&effect.value]) {
                    visit_locals(value, &mut |slot| {
                        if !writes.contains(&(id, slot)) {
                            reads.entry(slot).or_default().push((id, Position::Start));
                        }
                    });
                }
                if let Slot::Local(slot) = effect.slot {
                    writes.insert((id, slot));
                }
            }
            let call = node.call.map(|call| &function.calls[call]);
            let passed = call.into_iter().flat_map(|call| call.arguments.iter().chain(&call.object));
            for value in passed.chain(&node.test).chain(&node.returns) {
                visit_locals(value, &mut |slot| {
                    reads.entry(slot).or_default().push((id, Position::AfterEffects))
                });
            }
        }
        Accesses { reads, writes }
    }
}

impl Liveness {
    /// Works out the liveness of the locals for which `is_followed` holds.
    pub fn new(function: &Function, is_followed: impl Fn(u32) -> bool) -> Liveness {
        let accesses = Accesses::new(function);
        let predecessors = predecessors(function);
        let is_call_result = |node: NodeId, slot: u32| {
            let call = function.nodes[node].call.map(|call| &function.calls[call]);
            call.is_some_and(|call| !call.mpi && call.result == Some(Slot::Local(slot)))
        };
        // A local is live from each read back to the writes that reach it.
        let live_points = |slot: u32| {
            let mut live = function.nodes.filled([false; 2]);
            let mut stack = accesses.reads.get(&slot).cloned().unwrap_or_default();
            while let Some((node, position)) = stack.pop() {
                if std::mem::replace(&mut live[node][position as usize], true) {
                    continue;
                }
                if position == Position::Start {
                    let before = predecessors[node].iter().filter(|from| !is_call_result(**from, slot));
                    stack.extend(before.map(|from| (*from, Position::AfterEffects)));
                } else if !accesses.writes.contains(&(node, slot)) {
                    stack.push((node, Position::Start));
                }
            }
            live
        };
        let pointed_to = pointed_to(function);
        let slots = (0..function.slots).filter(|slot| is_followed(*slot) && !pointed_to.contains(slot));
        Liveness(slots.map(|slot| (slot, live_points(slot))).collect())
    }

    /// Whether a local may still be read, from the node's start or from `after_effects`, its assignments. A
    /// local whose liveness was not worked out counts as live.
    pub fn is_live(&self, slot: u32, node: NodeId, after_effects: bool) -> bool {
        let position = if after_effects { Position::AfterEffects } else { Position::Start };
        self.0.get(&slot).is_none_or(|live| live[node][position as usize])
    }
}
