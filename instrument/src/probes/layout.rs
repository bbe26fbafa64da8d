//! What each hook of one function has to set, and which probes run there.

use std::collections::{HashMap, HashSet};

use vali_model::{
    DefId, EdgeId, Function, NodeId, Outcome, Table, UseId, UseKind, VarId, Watch, reaching_defs,
};

use super::bits::{self, Bits};
use super::words::Entry;
use crate::lower::{BlockId, Hook, Lowered, Probe};

/// How many tests in a row may leave their probes to the next.
const MOST_DEFERRED: usize = 3;

/// Something that a probe sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mark {
    Cell(u32),
    /// The one among a use's cells that its latest def picks.
    Pair(UseId),
}

pub struct Layout<'a> {
    pub lowered: &'a Lowered,
    pub function: &'a Function,
    /// The function's first number in its unit.
    pub first: u32,
    pub defs: Table<NodeId, Vec<DefId>>,
    pub uses: Table<NodeId, Vec<UseId>>,
    pub tests: Table<EdgeId, Vec<UseId>>,
    pub reaching: Table<UseId, Vec<DefId>>,
    pub bits: Table<VarId, Option<Bits>>,
    /// A test that can't fail has no probe of its own. For each of its outcomes, the block that it would be.
    deferred_to: HashMap<BlockId, BlockId>,
    deferred: HashSet<BlockId>,
}

impl<'a> Layout<'a> {
    pub fn new(lowered: &'a Lowered, first: u32) -> Self {
        let function = &lowered.function;
        let mut layout = Layout {
            lowered,
            function,
            first,
            defs: function.nodes.filled(Vec::new()),
            uses: function.nodes.filled(Vec::new()),
            tests: function.edges.filled(Vec::new()),
            reaching: reaching_defs(function, |_| true),
            bits: bits::assign(function),
            deferred_to: HashMap::new(),
            deferred: HashSet::new(),
        };
        function.defs.entries().for_each(|(id, def)| layout.defs[def.node].push(id));
        for (id, used) in function.uses.entries() {
            match used.kind {
                UseKind::Predicate(edge) => layout.tests[edge].push(id),
                _ => layout.uses[used.node].push(id),
            }
        }
        layout.defer_bare_tests();
        layout
    }

    fn defer_bare_tests(&mut self) {
        let probes = &self.lowered.probes;
        let block_of: HashMap<NodeId, BlockId> =
            probes.iter().filter_map(|(block, probe)| Some((probe.node?, *block))).collect();
        for hook in &self.lowered.hooks {
            let Hook::Outcome { yes, no, .. } = hook else { continue };
            let tested = |outcome: &BlockId| {
                let probe = probes.get(outcome).filter(|probe| probe.before.is_none())?;
                Some(self.function.edges[probe.edge?].from).filter(|node| self.lowered.bare_tests[*node])
            };
            let Some(block) =
                tested(yes).filter(|node| tested(no) == Some(*node)).map(|node| block_of[&node])
            else {
                continue;
            };
            let earlier = std::iter::successors(Some(&block), |block| self.deferred_to.get(*block));
            if probes[&block].after.is_empty() && earlier.take(MOST_DEFERRED + 1).count() <= MOST_DEFERRED {
                self.deferred_to.extend([(*yes, block), (*no, block)]);
                self.deferred.insert(block);
            }
        }
    }

    /// The probes that run at a block's hook, in order: its own, and those that borrow the hook.
    pub fn probes(&self, block: BlockId) -> Vec<&'a Probe> {
        let (mut probes, mut seen) = (Vec::new(), HashSet::new());
        let mut stack = Vec::from_iter((!self.deferred.contains(&block)).then_some((block, false)));
        while let Some((block, is_ready)) = stack.pop() {
            let Some(probe) = self.lowered.probes.get(&block) else { continue };
            if is_ready {
                probes.push(probe);
            } else if seen.insert(block) {
                stack.extend(probe.after.iter().rev().map(|after| (*after, false)));
                stack.push((block, true));
                let before = probe.before.or(self.deferred_to.get(&block).copied());
                stack.extend(before.map(|before| (before, false)));
            }
        }
        probes
    }

    /// The outcome of a branch that a probe witnesses.
    pub fn outcome(&self, probe: &Probe) -> Option<EdgeId> {
        probe.edge.filter(|edge| self.function.edges[*edge].outcome != Outcome::Always)
    }

    /// The predicate uses of a probe's edge, then the computation uses of its node.
    pub fn uses_at(&self, probe: &Probe) -> impl Iterator<Item = UseId> {
        let computes = |id: &&UseId| self.function.uses[**id].kind == UseKind::Computation;
        let tested = self.outcome(probe).into_iter().flat_map(|edge| &self.tests[edge]);
        tested.chain(probe.node.into_iter().flat_map(|node| &self.uses[node]).filter(computes)).copied()
    }

    pub fn marks(&self, probe: &Probe) -> Vec<Mark> {
        let has_cells = |id: &UseId| matches!(self.function.uses[*id].watch, Watch::Cells { .. });
        probe
            .cell
            .map(Mark::Cell)
            .into_iter()
            .chain(self.uses_at(probe).filter(has_cells).map(Mark::Pair))
            .collect()
    }

    /// The cells of a use, by the bits of its variable. It has none if the variable has no bits.
    pub fn entries(&self, id: UseId) -> Vec<Entry> {
        let used = &self.function.uses[id];
        let (Watch::Cells { cell, first, count }, Some(bits)) = (used.watch, self.bits[used.variable]) else {
            return Vec::new();
        };
        let cell = self.first + cell;
        let mut entries = Vec::from_iter(
            (0..count).map(|at| Entry { bits: bits.of(DefId(first.0 + at)), cell: cell + at }),
        );
        let others = entries.iter().fold(bits.all(), |others, entry| others & !entry.bits);
        entries.extend((others != 0).then_some(Entry { bits: others, cell: cell + count }));
        entries
    }

    /// Whether a node ends in a call of any kind.
    pub fn calls(&self, node: NodeId) -> bool {
        let own = &self.function.nodes[node];
        let has_own_cell = |edge: &EdgeId| self.function.edges[*edge].cell != own.cell;
        own.call.is_some() || (own.test.is_none() && own.edges.iter().any(has_own_cell))
    }

    /// Whether the two ways of a branch meet again at once, so that a compiler may do without a jump.
    pub fn is_short(&self, outcomes: [BlockId; 2]) -> bool {
        let end = |block: BlockId| {
            let probe = self.lowered.probes.get(&block)?;
            let Some(node) = probe.node else { return Some(Some(self.function.edges[probe.edge?].to)) };
            let is_plain = !self.calls(node) && self.function.nodes[node].test.is_none();
            is_plain.then(|| self.function.successors(node).next())
        };
        let [yes, no] = outcomes.map(end);
        yes.is_some() && yes == no
    }

    /// Whether the node at a block defines integers only, which can be chosen without a jump.
    pub fn defines_integers(&self, block: BlockId) -> bool {
        let node = self.lowered.probes.get(&block).and_then(|probe| probe.node);
        node.is_none_or(|node| self.defs[node].len() <= self.function.nodes[node].effects.len())
    }
}
