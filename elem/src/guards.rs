//! The branch outcomes that a run must take to get to each node of one function. They come from the
//! dominator tree, and `conditions.rs` shows them to the user.
//!
//! ```c
//! if (n > 0)        // guard 1: `n > 0` is true
//!     if (a || b)   // guard 2: `a` is true, or `b` is true
//!         target();
//! ```

use std::collections::HashSet;

use petgraph::algo::dominators::{Dominators, simple_fast};
use petgraph::graph::{DiGraph, NodeIndex};
use vali_model::{Edge, EdgeId, EdgeOutcome, Function, Id, NodeId, Table};

use crate::worklist::predecessors;

pub struct Guards {
    /// For each node, its immediate dominator, and the outcomes that lead from there to the node. One of
    /// those outcomes must be taken, unless the list is empty. The entry and unreachable nodes have `None`.
    steps: Table<NodeId, Option<(NodeId, Vec<EdgeId>)>>,
}

impl Guards {
    pub fn new(function: &Function) -> Guards {
        let mut graph = DiGraph::<(), ()>::new();
        for _ in function.nodes.ids() {
            graph.add_node(());
        }
        for edge in function.edges.iter() {
            graph.add_edge(index(edge.from), index(edge.to), ());
        }
        let predecessors = predecessors(function);
        let dominators = simple_fast(&graph, index(Function::ENTRY));
        let step = |node: NodeId| {
            let dominator = NodeId::at(dominators.immediate_dominator(index(node))?.index());
            Some((dominator, deciding_outcomes(function, &predecessors, &dominators, dominator, node)))
        };
        Guards { steps: function.nodes.ids().map(step).collect() }
    }

    /// The guards of `node`, from the function's entry on. One outcome of each list must be taken.
    pub fn of(&self, node: NodeId) -> Vec<&[EdgeId]> {
        let steps = std::iter::successors(self.steps[node].as_ref(), |(dominator, _)| {
            self.steps[*dominator].as_ref()
        });
        let mut guards: Vec<_> =
            steps.map(|(_, edges)| &edges[..]).filter(|edges| !edges.is_empty()).collect();
        guards.reverse();
        guards
    }
}

fn index(node: NodeId) -> NodeIndex {
    NodeIndex::new(node.index())
}

/// The outcomes between `dominator` and `target` after which control is sure to get to `target`. The list is
/// empty if no branch decides that, or if one of the outcomes is the end of a loop.
fn deciding_outcomes(
    function: &Function,
    predecessors: &Table<NodeId, Vec<NodeId>>,
    dominators: &Dominators<NodeIndex>,
    dominator: NodeId,
    target: NodeId,
) -> Vec<EdgeId> {
    // A predecessor that `target` dominates is the end of a loop, and is no way to get there at first.
    let comes_first = |predecessor: &NodeId| {
        let is_either = |node: &NodeIndex| *node == index(target) || *node == index(dominator);
        dominators.dominators(index(*predecessor)).and_then(|mut chain| chain.find(is_either))
            == Some(index(dominator))
    };
    let walk_back = |mut stack: Vec<NodeId>, may_visit: &dyn Fn(NodeId) -> bool| {
        let mut visited = HashSet::new();
        while let Some(node) = stack.pop() {
            if may_visit(node) && visited.insert(node) && node != dominator {
                stack.extend(&predecessors[node]);
            }
        }
        visited
    };
    let last_nodes = predecessors[target].iter().copied().filter(comes_first).collect();
    let between = walk_back(last_nodes, &|node| node != target);

    let edges_of = |node: NodeId| function.nodes[node].edges.iter().map(|id| (*id, &function.edges[*id]));
    let leads_to_target =
        |edge: &Edge| edge.to == target || edge.to != dominator && between.contains(&edge.to);
    // The edge of an exception has no probe (it is `unwatched`), and doesn't count: nobody needs to be told
    // that a call must not throw.
    let can_turn_away =
        |node: &NodeId| edges_of(*node).any(|(_, edge)| !leads_to_target(edge) && !edge.unwatched);
    let turning = between.iter().copied().filter(can_turn_away).collect();
    let mut undecided = walk_back(turning, &|node| between.contains(&node));
    if edges_of(dominator).any(|(_, edge)| edge.to == target && edge.outcome == EdgeOutcome::Throws) {
        undecided.insert(dominator);
    }

    let decides = |(_, edge): &(EdgeId, &Edge)| {
        leads_to_target(edge) && !undecided.contains(&edge.to) && edge.outcome != EdgeOutcome::Always
    };
    let mut deciding: Vec<_> = undecided.iter().flat_map(|node| edges_of(*node)).filter(decides).collect();
    // Nobody needs to be told that a loop must end, either.
    if deciding.iter().any(|(_, edge)| ends_loop(function, edge)) {
        return Vec::new();
    }
    deciding.sort_unstable_by_key(|(id, edge)| (edge.from, *id));
    deciding.into_iter().map(|(id, _)| id).collect()
}

/// Whether an edge leaves a loop by that loop's own condition.
fn ends_loop(function: &Function, edge: &Edge) -> bool {
    let Some(left) = function.nodes[edge.from].inside else { return false };
    let mut around_target =
        std::iter::successors(function.nodes[edge.to].inside, |inner| function.loops[*inner].parent);
    function.loops[left].place == edge.place
        && edge.outcome == EdgeOutcome::False
        && around_target.all(|outer| outer != left)
}
