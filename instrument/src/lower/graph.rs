//! Joins the walk's blocks into basic blocks.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use vali_model::{
    Call, CallId, Edge, EdgeId, Function, Id, Loop, LoopId, Node, NodeId, Outcome, Place, Table, loops,
};

use super::Probe;
use super::blocks::{Access, AccessKind, Block, BlockId, Buffers, Way};
use super::witnesses::Witnesses;

const MAX_LOOP_NESTING: u32 = 256;

/// What is known of a function's graph beyond its model.
#[derive(Default)]
pub struct Graph {
    pub accesses: Table<NodeId, Vec<Access>>,
    pub buffers: Table<CallId, Buffers>,
    pub probes: HashMap<BlockId, Probe>,
    pub calls: HashMap<BlockId, CallId>,
    pub regions: Table<NodeId, Option<usize>>,
    pub ways: Vec<(EdgeId, Way)>,
    pub bare_tests: Table<NodeId, bool>,
    /// The node that each live block is, is a part of, or leads straight to.
    pub nodes: HashMap<BlockId, NodeId>,
}

pub type Blocks = Table<BlockId, Block>;

/// Fills in the nodes, edges, loops and calls of `function`.
pub fn build(mut blocks: Blocks, function: &mut Function) -> Result<Graph> {
    let mut live = drop_unreachable(&mut blocks);
    let inside = find_loops(&blocks, function)?;
    let (mut head_of, hook_of) = merge_chains(&mut blocks, &mut live);
    let resolved = skip_empty(&blocks, &live);

    let mut graph = Graph::default();
    let kept = Vec::from_iter(blocks.ids().filter(|id| live[*id] && resolved[*id] == *id));
    let node_of: HashMap<BlockId, NodeId> =
        kept.iter().enumerate().map(|(i, id)| (*id, NodeId::at(i))).collect();
    for id in blocks.ids() {
        while head_of[id] != head_of[head_of[id]] {
            head_of[id] = head_of[head_of[id]];
        }
        graph.nodes.extend(node_of.get(&resolved[head_of[id]]).map(|node| (id, *node)));
    }
    let mut witnesses = Witnesses::new(&blocks, &hook_of, &node_of, function)?;
    for &id in &kept {
        let (node_id, block) = (node_of[&id], &blocks[id]);
        let (cell, unwatched) = witnesses.of_node(id);
        let mut edges = Vec::new();
        let edge = |to: &BlockId, outcome: Outcome, place: Place, witness: Option<u32>| Edge {
            from: node_id,
            to: node_of[&resolved[*to]],
            outcome,
            place,
            cell: witness.unwrap_or(cell),
            unwatched: witness.is_none(),
            only: None,
        };
        for (to, outcome, place) in &block.next {
            // Unless the node branches or calls, control is sure to take its one edge.
            let witness = match block.test.is_some() || block.calls {
                true => witnesses.of_edge(*to, EdgeId::at(function.edges.len()), function),
                false => (!unwatched).then_some(cell),
            };
            edges.push(function.edges.push(edge(to, outcome.clone(), *place, witness)));
        }
        for (to, way) in &block.unwatched {
            let outcome = if *way == Way::Throws { Outcome::Throws } else { Outcome::Always };
            edges.push(function.edges.push(edge(to, outcome, block.anchor, None)));
            graph.ways.extend(edges.last().map(|edge| (*edge, *way)));
        }

        let block = &mut blocks[id];
        let first = block.lines.first().copied().unwrap_or(block.anchor);
        let place = block.call.as_ref().filter(|call| call.mpi).map_or(first, |call| call.place);
        let call = block.call.take().map(|made| {
            let (callee, arguments, result) = (made.callee, made.arguments, made.result);
            let call = function.calls.push(Call {
                node: node_id,
                place: made.place,
                callee,
                mpi: made.mpi,
                arguments,
                result,
                unchained: made.unchained,
                in_parallel: false,
                in_construct: block.region.is_some(),
                object: made.object,
                moves_ints: made.moves_ints,
            });
            graph.buffers.push(made.buffers);
            graph.calls.insert(made.block, call);
            call
        });
        let only_tests = block.accesses.iter().all(|access| access.kind == AccessKind::Test);
        graph.bare_tests.push(block.has_safe_test && only_tests && !block.calls && block.lines.len() == 1);
        block.lines.sort_unstable();
        block.lines.dedup();
        graph.accesses.push(std::mem::take(&mut block.accesses));
        graph.regions.push(block.region);
        function.nodes.push(Node {
            place,
            cell,
            lines: std::mem::take(&mut block.lines),
            edges,
            inside: inside[id],
            effects: std::mem::take(&mut block.effects),
            call,
            test: block.test.clone(),
            returns: block.returns.take(),
            unwatched,
        });
    }
    graph.probes = witnesses.probes;
    Ok(graph)
}

impl Block {
    fn is_empty(&self) -> bool {
        self.lines.is_empty()
            && self.accesses.is_empty()
            && self.effects.is_empty()
            && self.unwatched.is_empty()
            && self.call.is_none()
    }

    pub fn successors(&self) -> impl Iterator<Item = BlockId> {
        self.next.iter().map(|(to, ..)| *to).chain(self.unwatched.iter().map(|(to, _)| *to))
    }
}

fn drop_unreachable(blocks: &mut Blocks) -> Table<BlockId, bool> {
    let mut live = blocks.filled(false);
    let mut stack = vec![BlockId::default()];
    while let Some(id) = stack.pop() {
        if !std::mem::replace(&mut live[id], true) {
            stack.extend(blocks[id].successors());
        }
    }
    live.entries().filter(|(_, live)| !**live).for_each(|(id, _)| blocks[id] = Block::default());
    live
}

/// Before any merging, when each loop statement still has a head of its own.
fn find_loops(blocks: &Blocks, function: &mut Function) -> Result<Table<BlockId, Option<LoopId>>> {
    let successors = Vec::from_iter(blocks.iter().map(|block| block.successors().map(Id::index).collect()));
    let mut inside = blocks.filled(None);
    for cycle in loops::find(&successors) {
        let parent = cycle.parent.map(LoopId::at);
        let depth = 1 + parent.map_or(0, |parent| function.loops[parent].depth);
        ensure!(depth <= MAX_LOOP_NESTING, "its loops nest more than {MAX_LOOP_NESTING} deep");
        let id = function.loops.push(Loop { place: blocks[BlockId::at(cycle.header)].anchor, parent, depth });
        cycle.members.into_iter().for_each(|member| inside[BlockId::at(member)] = Some(id));
    }
    Ok(inside)
}

/// Appends each block to its predecessor where control always goes from the one to the other, or where
/// no probe could tell the two apart. Gives what each block was appended to, and for each block that is
/// left, the first of its parts that has a hook.
fn merge_chains(
    blocks: &mut Blocks,
    live: &mut Table<BlockId, bool>,
) -> (Table<BlockId, BlockId>, Table<BlockId, Option<BlockId>>) {
    let mut entries = blocks.filled(0);
    blocks.iter().flat_map(Block::successors).for_each(|to| entries[to] += 1);
    let mut hook_of: Table<_, _> = blocks.entries().map(|(id, block)| block.hooked.then_some(id)).collect();
    let mut head_of: Table<BlockId, BlockId> = blocks.ids().collect();
    for (across_calls, id) in [false, true]
        .into_iter()
        .flat_map(|round| head_of.ids().map(move |id| (round, id)))
        .collect::<Vec<_>>()
    {
        while let (true, [(next, ..)]) = (live[id], &blocks[id].next[..]) {
            let (next, block, tail) = (*next, &blocks[id], &blocks[blocks[id].next[0].0]);
            let is_unseen =
                across_calls && block.call.is_none() && hook_of[next].is_none() && tail.test.is_none();
            let is_apart = block.test.is_some() || block.sealed || !block.unwatched.is_empty() || tail.alone;
            if is_apart || (block.calls && (block.alone || !is_unseen)) || entries[next] > 1 || next == id {
                break;
            }
            let (tail, head) = (std::mem::take(&mut blocks[next]), std::mem::take(&mut blocks[id]));
            fn joined<T>(mut head: Vec<T>, tail: Vec<T>) -> Vec<T> {
                head.extend(tail);
                head
            }
            blocks[id] = Block {
                anchor: if hook_of[id].is_some() { head.anchor } else { tail.anchor },
                alone: head.alone,
                calls: head.calls || tail.calls,
                lines: joined(head.lines, tail.lines),
                accesses: joined(head.accesses, tail.accesses),
                effects: joined(head.effects, tail.effects),
                ..tail
            };
            (live[next], head_of[next]) = (false, id);
            hook_of[id] = hook_of[id].or(hook_of[next]);
        }
    }
    (head_of, hook_of)
}

/// For each block, the first one from there on that does something. An endless empty loop is its own.
fn skip_empty(blocks: &Blocks, live: &Table<BlockId, bool>) -> Table<BlockId, BlockId> {
    let onward = |block: &Block| match &block.next[..] {
        [(next, ..)] if block.is_empty() => Some(*next),
        _ => None,
    };
    let mut resolved = blocks.filled(None);
    for start in blocks.ids().filter(|id| live[*id]) {
        let (mut passed, mut at) = (Vec::new(), start);
        while resolved[at].is_none() {
            resolved[at] = Some(at);
            passed.push(at);
            at = onward(&blocks[at]).unwrap_or(at);
        }
        let end = resolved[at];
        passed.into_iter().for_each(|id| resolved[id] = end);
    }
    resolved.entries().map(|(id, end)| end.unwrap_or(id)).collect()
}
