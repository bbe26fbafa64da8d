//! What the data flow analyses of one function share: an order of its nodes, the queue of nodes that are
//! still to visit, and the join of two maps of abstract values.

use std::collections::{BTreeMap, BTreeSet};

use vali_model::{Function, NodeId, Table};

/// A reverse postorder of a function's nodes. Only the edges that close loops go backwards in it.
pub struct NodeOrder(Table<NodeId, usize>);

impl NodeOrder {
    pub fn new(function: &Function) -> NodeOrder {
        let mut positions = function.nodes.filled(0);
        let mut seen = function.nodes.filled(false);
        let mut unplaced = function.nodes.len();
        let mut stack = vec![(Function::ENTRY, 0)];
        while let Some((node, edges_done)) = stack.pop() {
            seen[node] = true;
            // The last edge goes first, so that a loop's body comes before what follows the loop.
            let Some(edge) = function.nodes[node].edges.iter().rev().nth(edges_done) else {
                unplaced -= 1;
                positions[node] = unplaced;
                continue;
            };
            stack.push((node, edges_done + 1));
            let successor = function.edges[*edge].to;
            if !seen[successor] {
                stack.push((successor, 0));
            }
        }
        NodeOrder(positions)
    }

    /// Whether the edge between these nodes closes a loop. An analysis widens there, so that it ends.
    pub fn is_back_edge(&self, from: NodeId, to: NodeId) -> bool {
        self.0[to] <= self.0[from]
    }
}

/// The nodes whose input has changed. The earliest comes out first, so that a node is mostly visited after
/// all of its predecessors.
pub struct Worklist<'a> {
    order: &'a NodeOrder,
    pending: BTreeSet<(usize, NodeId)>,
}

impl<'a> Worklist<'a> {
    pub fn new(order: &'a NodeOrder) -> Self {
        Worklist { order, pending: BTreeSet::new() }
    }

    pub fn push(&mut self, node: NodeId) {
        self.pending.insert((self.order.0[node], node));
    }

    pub fn pop(&mut self) -> Option<NodeId> {
        self.pending.pop_first().map(|(_, node)| node)
    }
}

/// Joins `new` into `old`. A key that a map lacks has an unknown value, so values that become `is_useless` are
/// removed. Returns whether any value changed.
pub fn join_maps<K: Ord, V: Copy + PartialEq>(
    old: &mut BTreeMap<K, V>,
    new: &BTreeMap<K, V>,
    join: impl Fn(V, Option<V>) -> V,
    is_useless: impl Fn(&V) -> bool,
) -> bool {
    let mut has_changed = false;
    old.retain(|key, value| {
        let joined = join(*value, new.get(key).copied());
        has_changed |= *value != joined;
        *value = joined;
        !is_useless(&joined)
    });
    has_changed
}

/// For each node, the nodes that have an edge to it.
pub fn predecessors(function: &Function) -> Table<NodeId, Vec<NodeId>> {
    let mut predecessors = function.nodes.filled(Vec::new());
    for edge in function.edges.iter() {
        predecessors[edge.to].push(edge.from);
    }
    predecessors
}
