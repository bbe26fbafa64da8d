//! Which branches decide whether each node of a function runs, from its post-dominators.
//!
//! ```c
//! if (failed) MPI_Abort(comm, 1);  // a dead end, so this branch decides nothing
//! if (rank > 0) MPI_Send(...);     // the send depends on `rank > 0`
//! work();                          // both outcomes rejoin here
//! ```
//!
//! Leaving out dead ends is sound, since a rank that takes one communicates no more.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use vali_model::{Function, Id, NodeId, Table};

use crate::worklist::{NodeOrder, predecessors};

pub struct ControlDependence {
    pub order: NodeOrder,
    /// Whether a node leads to a `return` or to communication. It is false in a dead end.
    pub leads_on: Table<NodeId, bool>,
    /// Each node's immediate post-dominator, where all paths from it meet again. It is `None` if they meet
    /// only at the function's end.
    pub rejoins: Table<NodeId, Option<NodeId>>,
    /// For each node, the branches that decide whether it runs.
    pub deciding_branches: Table<NodeId, Vec<NodeId>>,
}

impl ControlDependence {
    pub fn new(function: &Function, communicates: impl Fn(NodeId) -> bool) -> ControlDependence {
        let predecessors = predecessors(function);
        let mark_back_from = |leads_on: &mut Table<NodeId, bool>, exits: &[NodeId]| {
            let mut stack = exits.to_vec();
            while let Some(node) = stack.pop() {
                if !leads_on[node] {
                    leads_on[node] = true;
                    stack.extend(&predecessors[node]);
                }
            }
        };
        let mut leads_on = function.nodes.filled(false);
        let mut exits: Vec<_> =
            function.nodes.ids().filter(|id| function.nodes[*id].returns.is_some()).collect();
        mark_back_from(&mut leads_on, &exits);
        // Communication that never leads to a `return`, as in an endless loop, still matters to other ranks.
        exits.extend(function.nodes.ids().filter(|node| !leads_on[*node] && communicates(*node)));
        mark_back_from(&mut leads_on, &exits);

        let index = |node: NodeId| NodeIndex::new(node.index());
        let edges = || function.edges.iter().filter(|edge| leads_on[edge.to]);
        let mut reversed = DiGraph::<(), ()>::new();
        for _ in function.nodes.ids() {
            reversed.add_node(());
        }
        let end = reversed.add_node(());
        reversed.extend_with_edges(exits.iter().map(|node| (end, index(*node))));
        reversed.extend_with_edges(edges().map(|edge| (index(edge.to), index(edge.from))));
        let post_dominators = simple_fast(&reversed, end);
        let rejoin = |node| post_dominators.immediate_dominator(index(node)).filter(|next| *next != end);
        let rejoins: Table<NodeId, _> =
            function.nodes.ids().map(|node| rejoin(node).map(|next| NodeId::at(next.index()))).collect();

        let mut deciding_branches = function.nodes.filled(Vec::new());
        for edge in edges() {
            let onward = std::iter::successors(Some(edge.to), |node| rejoins[*node]);
            for node in onward.take_while(|node| Some(*node) != rejoins[edge.from]) {
                deciding_branches[node].push(edge.from);
            }
        }
        ControlDependence { order: NodeOrder::new(function), leads_on, rejoins, deciding_branches }
    }
}
