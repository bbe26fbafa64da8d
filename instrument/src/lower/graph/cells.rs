//! Assigns *cells*, the bytes of the trace that show what has run, to nodes and edges, and picks the probe
//! that sets each cell. Several nodes and edges may share a cell, and some edges get none.
//!
//! In C every node has a probe point. In C++ no probe point can follow a call inside an expression. The node
//! after such a call uses the probes of its two outcomes if it is a test, and otherwise the probes before it.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use vali_model::{EdgeId, Function, NodeId, Table};

use crate::ir::{BlockId, Blocks, Probe};

/// The cells and probes of one function, while its graph is being built.
pub struct CellAssignment {
    pub probes: HashMap<BlockId, Probe>,
    /// For each merged block, the key of its entry in `probes`: the part that has the probe point.
    keys: Table<BlockId, BlockId>,
    /// Whether a block's probe runs if, and only if, control gets to the block.
    exact: Table<BlockId, bool>,
    cells: HashMap<BlockId, u32>,
}

impl CellAssignment {
    /// Assigns the cells of `nodes`, the blocks that become nodes. `probed_part` comes from merging.
    pub fn new(
        blocks: &Blocks,
        probed_part: &Table<BlockId, Option<BlockId>>,
        nodes: &HashMap<BlockId, NodeId>,
        function: &mut Function,
    ) -> Result<CellAssignment> {
        let mut assignment = CellAssignment {
            probes: HashMap::new(),
            keys: probed_part.entries().map(|(id, part)| part.unwrap_or(id)).collect(),
            exact: probed_part.iter().map(Option::is_some).collect(),
            cells: HashMap::new(),
        };
        let mut predecessors = blocks.filled(Vec::new());
        for (id, block) in blocks.entries() {
            for to in block.successors() {
                predecessors[to].push(id);
            }
        }
        let has_probe = |block: BlockId| probed_part[block].is_some() || nodes.contains_key(&block);
        for id in blocks.ids().filter(|id| nodes.contains_key(id)) {
            assignment.probe(id).node = Some(nodes[&id]);
            if probed_part[id].is_none() && blocks[id].test.is_some() {
                for (outcome, ..) in &blocks[id].next {
                    assignment.probe(*outcome).before = Some(id);
                }
                assignment.exact[id] = true;
            } else if probed_part[id].is_none() {
                assignment.attach_to_earlier_probes(
                    id,
                    &nearest_before(id, &predecessors, has_probe),
                    blocks,
                )?;
            }
            assignment.cell(id, function);
        }
        Ok(assignment)
    }

    /// Has the probe of `block` run with the probes of the `earlier` blocks, which lead to it. If there is
    /// only one earlier block and it has a cell already, `block` shares that cell.
    fn attach_to_earlier_probes(
        &mut self,
        block: BlockId,
        earlier: &[BlockId],
        blocks: &Blocks,
    ) -> Result<()> {
        ensure!(!earlier.is_empty(), "one of its blocks has no place for a probe");
        for from in earlier {
            self.probe(*from).after.push(block);
        }
        let surely_leads_on = |from: &BlockId| {
            self.exact[*from] && !blocks[*from].ends_in_call && blocks[*from].unwatched.is_empty()
        };
        self.exact[block] = earlier.iter().all(surely_leads_on);
        if let [only] = earlier
            && let Some(&cell) = self.cells.get(only)
        {
            self.cells.insert(block, cell);
        }
        Ok(())
    }

    fn probe(&mut self, block: BlockId) -> &mut Probe {
        self.probes.entry(self.keys[block]).or_default()
    }

    /// The cell of `block`. If it has none yet, it gets the function's next.
    fn cell(&mut self, block: BlockId, function: &mut Function) -> u32 {
        if let Some(cell) = self.cells.get(&block) {
            return *cell;
        }
        self.probe(block).cell = Some(function.cells);
        self.cells.insert(block, function.cells);
        function.cells += 1;
        function.cells - 1
    }

    /// The cell of the node that `block` becomes, and whether that may be set although control never got
    /// there.
    pub fn of_node(&self, block: BlockId) -> (u32, bool) {
        (self.cells[&block], !self.exact[block])
    }

    /// The cell of `edge`, which leads to `block`. There is none unless the block's probe is exact.
    pub fn of_edge(&mut self, block: BlockId, edge: EdgeId, function: &mut Function) -> Option<u32> {
        self.exact[block].then(|| {
            self.probe(block).edge = Some(edge);
            self.cell(block, function)
        })
    }
}

/// The first block that `has_probe` on each path back from `block`.
fn nearest_before(
    block: BlockId,
    predecessors: &Table<BlockId, Vec<BlockId>>,
    has_probe: impl Fn(BlockId) -> bool,
) -> Vec<BlockId> {
    let mut nearest = Vec::new();
    let mut seen = HashSet::from([block]);
    let mut stack = predecessors[block].clone();
    while let Some(from) = stack.pop() {
        if !seen.insert(from) {
            continue;
        }
        if has_probe(from) {
            nearest.push(from);
        } else {
            stack.extend(&predecessors[from]);
        }
    }
    nearest
}
