//! Finds the nodes and edges that lie on every path through a loop's iteration, or through a function.
//! In `A; if (c) B; D;` those are `A` and `D`, but not `B` or either outcome of `c`.

use std::collections::{HashMap, HashSet};

use vali_model::{EdgeId, Function, NodeId};

use crate::ir::Probe;

/// The nodes and edges on every path between two nodes.
#[derive(Default)]
pub struct MustExecute {
    pub nodes: HashSet<NodeId>,
    edges: HashSet<EdgeId>,
}

impl MustExecute {
    /// For the paths that start at `start`, keep to the nodes that are `inside`, and end with an edge to
    /// `end`.
    pub fn new(
        function: &Function,
        start: NodeId,
        end: NodeId,
        inside: impl Fn(NodeId) -> bool,
    ) -> MustExecute {
        let onward = |node: NodeId| {
            let edges = function.nodes[node].edges.iter().map(|edge| (*edge, function.edges[*edge].to));
            edges.filter(|(_, to)| inside(*to))
        };
        // Find any one path, by a search that notes the edge by which it first came to each node.
        let mut came_by = HashMap::new();
        let mut stack = vec![start];
        while let Some(node) = stack.pop() {
            for (edge, to) in onward(node) {
                if *came_by.entry(to).or_insert(edge) == edge && to != end {
                    stack.push(to);
                }
            }
        }
        let earlier = |edge: &EdgeId| {
            Some(function.edges[*edge].from).filter(|from| *from != start).map(|from| came_by[&from])
        };
        let mut path: Vec<EdgeId> = std::iter::successors(came_by.get(&end).copied(), earlier).collect();
        path.reverse();

        // A part of that path is on every path unless another way leaves the path before it and rejoins after
        // it. `furthest` is the furthest position at which any such way so far rejoins.
        let position: HashMap<NodeId, usize> =
            path.iter().enumerate().map(|(at, edge)| (function.edges[*edge].to, at + 1)).collect();
        let mut found = MustExecute::default();
        let mut furthest = 0;
        let mut seen = HashSet::new();
        for (at, path_edge) in path.iter().enumerate() {
            let node = function.edges[*path_edge].from;
            if furthest <= at {
                found.nodes.insert(node);
            }
            let mut stack: Vec<_> = onward(node).filter(|(edge, _)| edge != path_edge).collect();
            while let Some((_, to)) = stack.pop() {
                match position.get(&to) {
                    Some(rejoins_at) => furthest = furthest.max(*rejoins_at),
                    None if seen.insert(to) => stack.extend(onward(to)),
                    None => {}
                }
            }
            if furthest <= at {
                found.edges.insert(*path_edge);
            }
        }
        if !path.is_empty() {
            found.nodes.insert(end);
        }
        found
    }

    /// For the paths from a function's entry to its last `return`. Earlier returns are taken to be rare.
    pub fn of_function(function: &Function) -> MustExecute {
        let returns = function.nodes.entries().filter(|(_, node)| node.returns.is_some());
        let last = returns.max_by_key(|(id, node)| (node.lines.last().copied(), *id));
        last.map(|(end, _)| MustExecute::new(function, Function::ENTRY, end, |_| true)).unwrap_or_default()
    }

    /// Whether `probe` runs on every path.
    pub fn has(&self, probe: &Probe) -> bool {
        match probe.node {
            Some(node) => self.nodes.contains(&node),
            None => probe.edge.is_some_and(|edge| self.edges.contains(&edge)),
        }
    }
}
