//! The ways through one function that lead to its end or to another rank, and what decides between them.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use vali_model::{Function, Id, NodeId, Table};

use crate::ranks::reverse_postorder;

pub struct Walkway {
    /// Only steps that close a loop don't go up in this.
    pub order: Table<NodeId, usize>,
    /// False for a dead end, as on the way to `MPI_Abort`.
    pub leads_on: Table<NodeId, bool>,
    /// Where all ways from a node meet again, unless that is the function's end.
    pub rejoins: Table<NodeId, Option<NodeId>>,
    /// The branches that decide whether a node runs.
    pub deciders: Table<NodeId, Vec<NodeId>>,
}

pub fn predecessors(function: &Function) -> Table<NodeId, Vec<NodeId>> {
    let mut all = function.nodes.filled(Vec::new());
    function.edges.iter().for_each(|edge| all[edge.to].push(edge.from));
    all
}

impl Walkway {
    pub fn new(function: &Function, talks: impl Fn(NodeId) -> bool) -> Walkway {
        let (before, mut leads_on) = (predecessors(function), function.nodes.filled(false));
        let mark = |leads_on: &mut Table<NodeId, bool>, ends: &[NodeId]| {
            let mut stack = ends.to_vec();
            while let Some(node) = stack.pop() {
                if !std::mem::replace(&mut leads_on[node], true) {
                    stack.extend(&before[node]);
                }
            }
        };
        let mut ends =
            Vec::from_iter(function.nodes.ids().filter(|id| function.nodes[*id].returns.is_some()));
        mark(&mut leads_on, &ends);
        ends.extend(function.nodes.ids().filter(|node| !leads_on[*node] && talks(*node)));
        mark(&mut leads_on, &ends);

        let (mut backwards, index) = (DiGraph::<(), ()>::new(), |node: NodeId| NodeIndex::new(node.index()));
        function.nodes.iter().for_each(|_| _ = backwards.add_node(()));
        let end = backwards.add_node(());
        let edges = || function.edges.iter().filter(|edge| leads_on[edge.to]);
        backwards.extend_with_edges(ends.iter().map(|node| (end, index(*node))));
        backwards.extend_with_edges(edges().map(|edge| (index(edge.to), index(edge.from))));
        let after = simple_fast(&backwards, end);
        let rejoin = |node| after.immediate_dominator(index(node)).filter(|next| *next != end);
        let rejoins: Table<NodeId, _> =
            function.nodes.ids().map(|node| rejoin(node).map(|next| NodeId::at(next.index()))).collect();

        let mut deciders = function.nodes.filled(Vec::new());
        for edge in edges() {
            let onward = std::iter::successors(Some(edge.to), |node| rejoins[*node]);
            for node in onward.take_while(|node| Some(*node) != rejoins[edge.from]) {
                deciders[node].push(edge.from);
            }
        }
        Walkway { order: reverse_postorder(function), leads_on, rejoins, deciders }
    }
}
