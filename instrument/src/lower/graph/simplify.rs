//! Reduces the walk's many small blocks to basic blocks: drops the unreachable ones, finds the loops,
//! merges chains of blocks, and skips the blocks that are still empty.

use anyhow::{Result, ensure};
use vali_model::{Function, Id, Loop, LoopId, Table, loops};

use crate::ir::{Block, BlockId, Blocks};

const MAX_LOOP_NESTING: u32 = 256;

/// Empties the blocks that the entry can't reach, and says which blocks it can.
pub fn drop_unreachable(blocks: &mut Blocks) -> Table<BlockId, bool> {
    let mut live = blocks.filled(false);
    let mut stack = vec![BlockId::default()];
    while let Some(id) = stack.pop() {
        if !std::mem::replace(&mut live[id], true) {
            stack.extend(blocks[id].successors());
        }
    }
    for id in live.ids().filter(|id| !live[*id]) {
        blocks[id] = Block::default();
    }
    live
}

/// Adds the loops to `function`, and gives the innermost loop around each block. This must come before
/// any merging, while each loop statement still has a header block of its own.
pub fn find_loops(blocks: &Blocks, function: &mut Function) -> Result<Table<BlockId, Option<LoopId>>> {
    let successors: Vec<_> = blocks.iter().map(|block| block.successors().map(Id::index).collect()).collect();
    let mut inside = blocks.filled(None);
    for cycle in loops::find(&successors) {
        let parent = cycle.parent.map(LoopId::at);
        let depth = 1 + parent.map_or(0, |parent| function.loops[parent].depth);
        ensure!(depth <= MAX_LOOP_NESTING, "its loops nest more than {MAX_LOOP_NESTING} deep");
        let id = function.loops.push(Loop { place: blocks[BlockId::at(cycle.header)].anchor, parent, depth });
        for member in cycle.members {
            inside[BlockId::at(member)] = Some(id);
        }
    }
    Ok(inside)
}

/// What became of each block in [`merge_chains`].
pub struct Merged {
    /// The block that each block was appended to, or the block itself. A head may have been appended in turn.
    pub head_of: Table<BlockId, BlockId>,
    /// For each block that is left, the first of its parts that has a probe point.
    pub probed_part: Table<BlockId, Option<BlockId>>,
}

/// Appends each block to its only predecessor where control always goes from the one to the other.
/// A second pass also merges across a call outside the model, if no probe could tell the two blocks apart.
pub fn merge_chains(blocks: &mut Blocks, live: &mut Table<BlockId, bool>) -> Merged {
    let mut in_degree = blocks.filled(0);
    for to in blocks.iter().flat_map(Block::successors) {
        in_degree[to] += 1;
    }
    let mut probed_part: Table<_, _> =
        blocks.entries().map(|(id, block)| block.has_probe_point.then_some(id)).collect();
    let mut head_of: Table<BlockId, BlockId> = blocks.ids().collect();
    for across_calls in [false, true] {
        for id in (0..blocks.len()).map(BlockId::at) {
            while live[id]
                && let [(next, ..)] = blocks[id].next[..]
            {
                let (head, tail) = (&blocks[id], &blocks[next]);
                let may_cross_call = across_calls
                    && !head.is_mpi_call
                    && head.call.is_none()
                    && probed_part[next].is_none()
                    && tail.test.is_none();
                let must_stay_apart =
                    head.test.is_some() || head.sealed || !head.unwatched.is_empty() || tail.is_mpi_call;
                if must_stay_apart
                    || (head.ends_in_call && !may_cross_call)
                    || in_degree[next] > 1
                    || next == id
                {
                    break;
                }
                let (head, tail) = (std::mem::take(&mut blocks[id]), std::mem::take(&mut blocks[next]));
                blocks[id] = concatenate(head, tail, probed_part[id].is_some());
                live[next] = false;
                head_of[next] = id;
                probed_part[id] = probed_part[id].or(probed_part[next]);
            }
        }
    }
    Merged { head_of, probed_part }
}

fn concatenate(mut head: Block, tail: Block, head_has_probe_point: bool) -> Block {
    head.lines.extend(tail.lines);
    head.accesses.extend(tail.accesses);
    head.effects.extend(tail.effects);
    Block {
        anchor: if head_has_probe_point { head.anchor } else { tail.anchor },
        is_mpi_call: head.is_mpi_call,
        ends_in_call: head.ends_in_call || tail.ends_in_call,
        lines: head.lines,
        accesses: head.accesses,
        effects: head.effects,
        ..tail
    }
}

/// For each block, the first one from there on that does something. In an endless loop of empty blocks,
/// one of them stands for all.
pub fn skip_empty(blocks: &Blocks, live: &Table<BlockId, bool>) -> Table<BlockId, BlockId> {
    let onward = |block: &Block| match &block.next[..] {
        [(next, ..)] if block.is_empty() => Some(*next),
        _ => None,
    };
    let mut resolved = blocks.filled(None);
    for start in blocks.ids().filter(|id| live[*id]) {
        let mut passed = Vec::new();
        let mut at = start;
        while resolved[at].is_none() {
            resolved[at] = Some(at);
            passed.push(at);
            at = onward(&blocks[at]).unwrap_or(at);
        }
        let end = resolved[at];
        for id in passed {
            resolved[id] = end;
        }
    }
    resolved.entries().map(|(id, end)| end.unwrap_or(id)).collect()
}
