//! Reaching definitions: which defs of a variable may give the value that each use reads. Lowering asks
//! this to place its probes, and `elem` to list the def-use pairs of each rank.

use std::collections::{HashMap, HashSet};

use crate::{DefId, Edge, EdgeId, Function, NodeId, Table, UseId};

/// For each use, the defs that reach it along edges that are `open`, in ascending order. A def reaches a use
/// if some path between them has no other [certain](crate::Def::certain) def of the variable.
///
/// For each variable, a backward search first finds the nodes at which it is live, and the forward search
/// from each def stays among those. So the work depends on the live ranges, not on the whole graph.
pub fn reaching_defs(function: &Function, open: impl Fn(EdgeId) -> bool) -> Table<UseId, Vec<DefId>> {
    let mut predecessors = function.nodes.filled(Vec::new());
    for (_, edge) in function.edges.entries().filter(|(id, _)| open(*id)) {
        predecessors[edge.to].push(edge);
    }
    let mut defs = function.variables.filled(HashMap::<NodeId, DefId>::new());
    for (id, def) in function.defs.entries() {
        defs[def.variable].insert(def.node, id);
    }
    let mut uses = function.variables.filled(HashMap::<NodeId, Vec<UseId>>::new());
    let mut reaching = function.uses.filled(Vec::new());
    for (id, used) in function.uses.entries() {
        if used.after_own_def {
            reaching[id].extend(defs[used.variable].get(&used.node));
        } else {
            uses[used.variable].entry(used.node).or_default().push(id);
        }
    }

    for (variable, uses) in uses.entries() {
        let lets_defs_through =
            |node: &NodeId| defs[variable].get(node).is_none_or(|def| !function.defs[*def].certain);
        let carries = |edge: &Edge| edge.only.as_ref().is_none_or(|only| only.contains(&variable));
        let mut live: HashSet<NodeId> = uses.keys().copied().collect();
        let mut stack = Vec::from_iter(live.iter().copied());
        while let Some(node) = stack.pop() {
            let sources = predecessors[node].iter().filter(|edge| carries(edge)).map(|edge| edge.from);
            for from in sources {
                if lets_defs_through(&from) && live.insert(from) {
                    stack.push(from);
                }
            }
        }

        let mut in_order = Vec::from_iter(defs[variable].values().copied());
        in_order.sort_unstable();
        for def in in_order {
            let mut seen = HashSet::new();
            let mut stack = vec![function.defs[def].node];
            while let Some(node) = stack.pop() {
                for edge in function.nodes[node].edges.iter().filter(|edge| open(**edge)) {
                    let to = function.edges[*edge].to;
                    if carries(&function.edges[*edge]) && live.contains(&to) && seen.insert(to) {
                        for id in uses.get(&to).into_iter().flatten() {
                            reaching[*id].push(def);
                        }
                        if lets_defs_through(&to) {
                            stack.push(to);
                        }
                    }
                }
            }
        }
    }
    reaching
}
