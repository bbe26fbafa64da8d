//! The branch outcomes that each node of one function depends on.

use std::collections::HashSet;

use petgraph::algo::dominators::{Dominators, simple_fast};
use petgraph::graph::{DiGraph, NodeIndex};
use vali_model::{Edge, EdgeId, Function, Id, NodeId, Outcome, Table};

pub struct Guards {
    /// For each node, its immediate dominator, and the outcomes of which one must be taken from there on.
    steps: Table<NodeId, Option<(NodeId, Vec<EdgeId>)>>,
}

impl Guards {
    pub fn new(function: &Function) -> Guards {
        let mut graph = DiGraph::<(), ()>::new();
        function.nodes.iter().for_each(|_| _ = graph.add_node(()));
        let mut incoming = function.nodes.filled(Vec::new());
        for edge in function.edges.iter() {
            graph.add_edge(index(edge.from), index(edge.to), ());
            incoming[edge.to].push(edge.from);
        }
        let dominators = simple_fast(&graph, index(Function::ENTRY));
        let step = |node: NodeId| {
            let above = NodeId::at(dominators.immediate_dominator(index(node))?.index());
            Some((above, deciding(function, &incoming, &dominators, above, node)))
        };
        Guards { steps: function.nodes.ids().map(step).collect() }
    }

    /// From the function's entry on. To get to `node`, one outcome of each list must be taken.
    pub fn of(&self, node: NodeId) -> Vec<&[EdgeId]> {
        let steps =
            std::iter::successors(self.steps[node].as_ref(), |(above, _)| self.steps[*above].as_ref());
        let mut all = Vec::from_iter(steps.map(|(_, edges)| &edges[..]).filter(|edges| !edges.is_empty()));
        all.reverse();
        all
    }
}

fn index(node: NodeId) -> NodeIndex {
    NodeIndex::new(node.index())
}

/// The outcomes between `above` and `node` after which nothing can keep control from `node`.
fn deciding(
    function: &Function,
    incoming: &Table<NodeId, Vec<NodeId>>,
    dominators: &Dominators<NodeIndex>,
    above: NodeId,
    node: NodeId,
) -> Vec<EdgeId> {
    let comes_first = |from: &NodeId| {
        let upwards = dominators.dominators(index(*from));
        upwards.and_then(|mut all| all.find(|own| *own == index(node) || *own == index(above)))
            == Some(index(above))
    };
    let before = |starts: Vec<NodeId>, is_inside: &dyn Fn(NodeId) -> bool| {
        let (mut stack, mut all) = (starts, HashSet::new());
        while let Some(next) = stack.pop() {
            if is_inside(next) && all.insert(next) && next != above {
                stack.extend(&incoming[next]);
            }
        }
        all
    };
    let between = before(incoming[node].iter().copied().filter(comes_first).collect(), &|own| own != node);
    let edges = |from: NodeId| function.nodes[from].edges.iter().map(|id| (*id, &function.edges[*id]));
    let leads_on = |edge: &Edge| edge.to == node || edge.to != above && between.contains(&edge.to);
    // Nobody needs to be told that a call must not throw.
    let can_stray = |from: &NodeId| edges(*from).any(|(_, edge)| !leads_on(edge) && !edge.unwatched);
    let mut unsure =
        before(between.iter().copied().filter(can_stray).collect(), &|own| between.contains(&own));
    if edges(above).any(|(_, edge)| edge.to == node && edge.outcome == Outcome::Throws) {
        unsure.insert(above);
    }
    let decides = |(_, edge): &(EdgeId, &Edge)| {
        leads_on(edge) && !unsure.contains(&edge.to) && edge.outcome != Outcome::Always
    };
    let mut found = Vec::from_iter(unsure.iter().flat_map(|from| edges(*from)).filter(decides));
    // Nor that a loop must end.
    if found.iter().any(|(_, edge)| ends_loop(function, edge)) {
        found.clear();
    }
    found.sort_unstable_by_key(|(id, edge)| (edge.from, *id));
    found.into_iter().map(|(id, _)| id).collect()
}

/// Whether it leaves a loop by that loop's own condition.
fn ends_loop(function: &Function, edge: &Edge) -> bool {
    let Some(own) = function.nodes[edge.from].inside else { return false };
    let mut around =
        std::iter::successors(function.nodes[edge.to].inside, |outer| function.loops[*outer].parent);
    function.loops[own].place == edge.place
        && edge.outcome == Outcome::False
        && around.all(|outer| outer != own)
}
