//! Chooses the code that gets a second, faster copy, and the probes that this copy does without.
//!
//! A stretch is an innermost loop, or a function without loops. Its guard picks the copy only while every
//! cell that the missing probes could set is set already, so a wrong choice here costs time but no coverage.
//! The probes that go are those on every path through it, whose cells are soon set.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use vali_model::{EdgeId, Function, LoopId, NodeId, Unit, UseId, VarId};

use super::layout::{Layout, Mark};
use super::words::Entry;
use crate::lower::{BlockId, Hook, Probe};

const MOST_NODES: usize = 256;
const MOST_TIGHT_TESTS: usize = 8;
/// A function up to this size is taken to be inlined.
const MOST_LEAF_NODES: usize = 24;
const MOST_LEAF_BYTES: usize = 600;

/// What the copy of a stretch leaves out, and what its guard has to check for that.
#[derive(Default)]
pub struct Stretch {
    pub marks: HashSet<Mark>,
    /// The uses on every path. They have no message to log unless they have one as the stretch starts.
    pub uses: BTreeSet<UseId>,
    /// The cells that must be set, in any case and for the def with which a variable enters.
    pub cells: Vec<Entry>,
    pub entering: BTreeMap<VarId, Vec<Entry>>,
    /// The functions that it calls, whose own unconditional probes it can do without, each with its first number.
    pub leaves: BTreeMap<usize, u32>,
    /// The tests that a pass through it saves and keeps, and its calls to other functions.
    saved: usize,
    kept: usize,
    calls: usize,
}

/// The stretches of one function.
#[derive(Default)]
pub struct Stretches {
    /// By the position of their [`Hook::Stretch`].
    pub loops: HashMap<usize, Stretch>,
    pub whole: Option<Stretch>,
    /// If it is a leaf of some stretch: the marks that it skips there.
    pub skipped: HashSet<Mark>,
}

/// The nodes and edges on every path through a stretch.
#[derive(Default)]
struct Spine {
    nodes: HashSet<NodeId>,
    edges: HashSet<EdgeId>,
}

impl Spine {
    /// Of the paths that start at `head`, keep to `inside`, and end with an edge to `end`.
    fn new(function: &Function, head: NodeId, end: NodeId, inside: impl Fn(NodeId) -> bool) -> Spine {
        let onward = |node: NodeId| {
            let edges = function.nodes[node].edges.iter().map(|edge| (*edge, function.edges[*edge].to));
            edges.filter(|(_, to)| inside(*to))
        };
        // One path, from its end back.
        let (mut came_by, mut stack) = (HashMap::new(), vec![head]);
        while let Some(node) = stack.pop() {
            for (edge, to) in onward(node) {
                if *came_by.entry(to).or_insert(edge) == edge {
                    stack.extend(Some(to).filter(|to| *to != end));
                }
            }
        }
        let earlier = |edge: &EdgeId| {
            Some(function.edges[*edge].from).filter(|from| *from != head).map(|from| came_by[&from])
        };
        let mut path = Vec::from_iter(std::iter::successors(came_by.get(&end).copied(), earlier));
        path.reverse();

        // A part of it is on every path unless an earlier side road leads past it.
        let position: HashMap<NodeId, usize> =
            path.iter().enumerate().map(|(at, edge)| (function.edges[*edge].to, at + 1)).collect();
        let (mut spine, mut furthest, mut seen) = (Spine::default(), 0, HashSet::new());
        for (at, own) in path.iter().enumerate() {
            let node = function.edges[*own].from;
            spine.nodes.extend((furthest <= at).then_some(node));
            let mut stack = Vec::from_iter(onward(node).filter(|(edge, _)| edge != own));
            while let Some((_, to)) = stack.pop() {
                match position.get(&to) {
                    Some(further) => furthest = furthest.max(*further),
                    None if seen.insert(to) => stack.extend(onward(to)),
                    None => {}
                }
            }
            spine.edges.extend((furthest <= at).then_some(*own));
        }
        spine.nodes.extend((!path.is_empty()).then_some(end));
        spine
    }

    /// Early returns are taken for the exception.
    fn of_function(function: &Function) -> Spine {
        let returns = function.nodes.entries().filter(|(_, node)| node.returns.is_some());
        let last = returns.max_by_key(|(id, node)| (node.lines.last().copied(), *id));
        last.map(|(end, _)| Spine::new(function, Function::ENTRY, end, |_| true)).unwrap_or_default()
    }

    fn has(&self, probe: &Probe) -> bool {
        match probe.node {
            Some(node) => self.nodes.contains(&node),
            None => probe.edge.is_some_and(|edge| self.edges.contains(&edge)),
        }
    }
}

/// A small function without loops.
struct Leaf {
    cells: Vec<u32>,
    /// The calls that it always makes.
    callees: Vec<usize>,
}

struct Chooser<'a> {
    layouts: &'a [Layout<'a>],
    unit: &'a Unit,
    by_key: HashMap<&'a str, usize>,
    leaves: Vec<Option<Leaf>>,
}

/// For each function.
pub fn choose(unit: &Unit, layouts: &[Layout]) -> Vec<Stretches> {
    let by_key = layouts.iter().enumerate().map(|(index, layout)| (layout.function.key(), index)).collect();
    let mut chooser = Chooser { layouts, unit, by_key, leaves: Vec::new() };
    chooser.leaves = layouts.iter().map(|layout| chooser.leaf(layout)).collect();
    let of_function = |layout| Stretches {
        loops: chooser.loops(layout),
        whole: chooser.whole(layout),
        ..Stretches::default()
    };
    let mut all = Vec::from_iter(layouts.iter().map(of_function));

    // A leaf stays small, so that it is still inlined.
    let stretches = all.iter().flat_map(|own| own.loops.values().chain(&own.whole));
    for leaf in BTreeSet::from_iter(stretches.flat_map(|stretch| stretch.leaves.keys().copied())) {
        let cells = chooser.leaves[leaf].iter().flat_map(|leaf| &leaf.cells);
        (all[leaf].skipped, all[leaf].whole) = (cells.map(|cell| Mark::Cell(*cell)).collect(), None);
    }
    all
}

impl Chooser<'_> {
    /// The function that a node calls, if that is sure and in this unit.
    fn callee(&self, function: &Function, node: NodeId) -> Option<usize> {
        let call = &function.calls[function.nodes[node].call?];
        match self.unit.resolve(&call.callee) {
            [key] if !call.mpi => self.by_key.get(&**key).copied(),
            _ => None,
        }
    }

    fn leaf(&self, layout: &Layout) -> Option<Leaf> {
        let function = layout.function;
        let is_small =
            function.nodes.len() <= MOST_LEAF_NODES && layout.lowered.body.len() <= MOST_LEAF_BYTES;
        (is_small && function.loops.is_empty() && function.constructs.is_empty()).then(|| {
            let spine = Spine::of_function(function);
            let probes = layout.lowered.probes.values().filter(|probe| spine.has(probe));
            Leaf {
                cells: probes.filter_map(|probe| probe.cell).collect(),
                callees: spine.nodes.iter().filter_map(|node| self.callee(function, *node)).collect(),
            }
        })
    }

    fn whole(&self, layout: &Layout) -> Option<Stretch> {
        let function = layout.function;
        if !layout.lowered.is_stretch || function.nodes.len() > MOST_NODES || !is_quiet(function) {
            return None;
        }
        let blocks = Vec::from_iter(layout.lowered.hooks.iter().flat_map(blocks));
        let stretch =
            self.stretch(layout, &blocks, &nodes(layout, &blocks), &Spine::of_function(function), |_| true);
        Some(stretch).filter(|stretch| stretch.saved >= 6 + 2 * (stretch.kept + stretch.calls))
    }

    fn loops(&self, layout: &Layout) -> HashMap<usize, Stretch> {
        let (function, hooks) = (layout.function, &layout.lowered.hooks);
        let (mut sizes, mut heads) = (HashMap::<LoopId, usize>::new(), HashMap::new());
        function
            .nodes
            .iter()
            .filter_map(|node| node.inside)
            .for_each(|id| *sizes.entry(id).or_default() += 1);
        for edge in function.edges.iter() {
            let [from, to] = [edge.from, edge.to].map(|node| function.nodes[node].inside);
            heads.extend(to.filter(|_| from != to).map(|id| (id, edge.to)));
        }
        let one = |start: usize| {
            let own = || hooks[start..].iter().take_while(|hook| !matches!(hook, Hook::StretchEnd));
            let mut blocks = Vec::from_iter(own().flat_map(blocks));
            let nodes = nodes(layout, &blocks);
            let id =
                function.nodes[*nodes.iter().max_by_key(|node| (function.depth(**node), **node))?].inside?;
            let inside = |node: NodeId| function.nodes[node].inside == Some(id);
            let calls_mpi =
                |node: &NodeId| function.nodes[*node].call.is_some_and(|call| function.calls[call].mpi);
            let is_whole = nodes.iter().filter(|node| inside(**node)).count() == sizes[&id];
            if !is_whole || nodes.len() > MOST_NODES || nodes.iter().any(calls_mpi) || function.returns_twice
            {
                return None;
            }

            // What leads only out of the loop is no part of it, and keeps its probes.
            let (mut nodes, mut rest): (BTreeSet<_>, BTreeSet<_>) =
                nodes.into_iter().partition(|node| inside(*node));
            while let Some(&node) =
                rest.iter().find(|node| function.successors(**node).any(|to| nodes.contains(&to)))
            {
                nodes.extend(rest.take(&node));
            }
            blocks.retain(|block| {
                let Some(probe) = layout.lowered.probes.get(block) else { return false };
                let reached = probe.node.or(probe.edge.map(|edge| function.edges[edge].to));
                reached.is_none_or(|node| nodes.contains(&node))
            });
            let head = *heads.get(&id)?;
            let spine = Spine::new(function, head, head, inside);
            let stretch = self.stretch(layout, &blocks, &nodes, &spine, inside);
            // A loop that is left without probes can be unrolled and vectorised. One whose guard is inside can't.
            let has_guard_inside = matches!(hooks[..start].last(), Some(Hook::Thread { .. }));
            let is_freed = stretch.kept + stretch.calls == 0 && !has_guard_inside;
            // One in a nest is likely to be hot enough for any saving to count.
            let is_tight = function.depth(head) > 1 && stretch.calls == 0 && stretch.kept <= MOST_TIGHT_TESTS;
            let needed =
                if is_tight && !has_guard_inside { 1 } else { 3 + 2 * (stretch.kept + stretch.calls) };
            (is_freed || stretch.saved >= needed).then_some((start, stretch))
        };
        let starts = hooks.iter().enumerate().filter(|(_, hook)| matches!(hook, Hook::Stretch(_)));
        starts.filter_map(|(start, _)| one(start)).collect()
    }

    /// `nodes` must hold all that can run in the stretch before one of the `spine`, and `repeats` says which
    /// are in the loop. Only the hooks of `blocks` may lose marks.
    fn stretch(
        &self,
        layout: &Layout,
        blocks: &[BlockId],
        nodes: &BTreeSet<NodeId>,
        spine: &Spine,
        repeats: impl Fn(NodeId) -> bool,
    ) -> Stretch {
        let (function, mut stretch) = (layout.function, Stretch::default());
        let hooks = Vec::from_iter(blocks.iter().map(|block| layout.probes(*block)));
        for probe in hooks.iter().flatten().filter(|probe| spine.has(probe)) {
            stretch.uses.extend(layout.uses_at(probe));
            for mark in layout.marks(probe) {
                let id = match mark {
                    Mark::Pair(id) => id,
                    Mark::Cell(cell) => {
                        stretch.cells.push(Entry::always(layout.first + cell));
                        stretch.marks.insert(mark);
                        continue;
                    }
                };
                let variable = function.uses[id].variable;
                let (own, outer): (Vec<_>, Vec<_>) =
                    layout.reaching[id].iter().partition(|def| nodes.contains(&function.defs[**def].node));
                let is_sure = |node: NodeId| spine.nodes.contains(&node) || !repeats(node);
                let Some(bits) = layout.bits[variable] else { continue };
                if own.iter().all(|def| is_sure(function.defs[*def].node)) {
                    let (entries, own) =
                        (layout.entries(id), own.iter().fold(0, |all, def| all | bits.of(*def)));
                    let always = entries.iter().filter(|entry| entry.bits & own != 0);
                    stretch.cells.extend(always.map(|entry| Entry::always(entry.cell)));
                    if !outer.is_empty() {
                        stretch.entering.entry(variable).or_default().extend(entries);
                    }
                    stretch.marks.insert(mark);
                }
            }
        }
        for probes in hooks.iter().filter(|probes| !probes.is_empty()) {
            match probes
                .iter()
                .flat_map(|probe| layout.marks(probe))
                .all(|mark| stretch.marks.contains(&mark))
            {
                true => stretch.saved += 1,
                false => stretch.kept += usize::from(probes.iter().any(|p| p.node.is_none_or(&repeats))),
            }
        }

        for node in nodes.iter().filter(|node| repeats(**node) && layout.calls(**node)) {
            let callee = self.callee(function, *node).filter(|_| spine.nodes.contains(node));
            let mut stack = Vec::from_iter(callee.filter(|callee| self.leaves[*callee].is_some()));
            stretch.calls += usize::from(stack.is_empty());
            // Recursion ends at a function that has been seen.
            let mut seen = HashSet::new();
            while let Some(index) = stack.pop() {
                let Some(leaf) = &self.leaves[index] else { continue };
                stretch.saved += 1;
                if seen.len() < MOST_NODES && seen.insert(index) {
                    stack.extend(&leaf.callees);
                    let first = self.layouts[index].first;
                    if stretch.leaves.insert(index, first).is_none() {
                        stretch.cells.extend(leaf.cells.iter().map(|cell| Entry::always(first + cell)));
                    }
                }
            }
        }
        stretch
    }
}

fn nodes(layout: &Layout, blocks: &[BlockId]) -> BTreeSet<NodeId> {
    blocks.iter().flat_map(|block| layout.probes(*block)).filter_map(|probe| probe.node).collect()
}

fn is_quiet(function: &Function) -> bool {
    !function.returns_twice && function.constructs.is_empty() && function.calls.iter().all(|call| !call.mpi)
}

/// The blocks whose probes a hook carries, for the kinds that can be in a stretch.
fn blocks(hook: &Hook) -> Vec<BlockId> {
    match hook {
        Hook::Outcome { yes, no, .. } | Hook::Elvis { yes, no, .. } => vec![*yes, *no],
        Hook::Statement { block, .. }
        | Hook::Exhausted { block, .. }
        | Hook::Before { block, .. }
        | Hook::After { block, .. }
        | Hook::Entry(block)
        | Hook::Exit(block) => vec![*block],
        _ => Vec::new(),
    }
}
