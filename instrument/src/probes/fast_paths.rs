//! Chooses the *fast paths*: second copies of innermost loops and of functions without loops. A copy omits
//! the probes that every path through it would run, since their cells are soon set. This is loop versioning:
//!
//! ```c
//! if (/* every cell that the omitted probes could set is set */) { /* copy */ } else { /* original */ }
//! ```
//!
//! The guard makes the copy safe, so a wrong choice here costs time but no coverage.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use vali_model::{DefId, Function, LoopId, NodeId, Unit, UseId, VarId};

use super::masks::MaskEntry;
use super::must_execute::MustExecute;
use super::plan::{CellWrite, ProbePlan};
use crate::ir::{BlockId, Probe, ProbePoint};

/// Larger code gets no fast path.
const MOST_NODES: usize = 256;
/// A loop in a nest counts as tight while its fast path keeps at most this many probes.
const MOST_TIGHT_PROBES: usize = 8;
/// A function up to this size is taken to be inlined.
const MOST_INLINEE_NODES: usize = 24;
const MOST_INLINEE_BYTES: usize = 600;

/// What a fast path omits, and what its guard has to check for that.
#[derive(Default)]
pub struct FastPath {
    pub omitted: HashSet<CellWrite>,
    /// The uses that lie on every path. In the copy they don't log the MPI messages that reach them, so the
    /// guard checks that no use has a message to log.
    pub uses: BTreeSet<UseId>,
    /// The cells that must be set in any case.
    pub cells: Vec<MaskEntry>,
    /// The cells for the uses of each variable that is defined ahead of the fast path. Only the cells for the
    /// variable's latest def must be set.
    pub entering: BTreeMap<VarId, Vec<MaskEntry>>,
    /// The small functions that it always calls, whose unconditional probes it omits too. It maps each
    /// function's index to the number of that function's first cell.
    pub inlinees: BTreeMap<usize, u32>,
    /// How many probes one iteration or call saves.
    saved: usize,
    /// How many probes it still has.
    kept: usize,
    /// How many calls it makes to functions that are not inlined.
    calls: usize,
}

impl FastPath {
    /// Whether it saves `minimum` probes, and two more for each probe and call that is left to dilute the
    /// gain.
    fn saves_at_least(&self, minimum: usize) -> bool {
        self.saved >= minimum + 2 * (self.kept + self.calls)
    }
}

/// The fast paths of one function.
#[derive(Default)]
pub struct FastPaths {
    /// Those of its loops, by the index of their [`ProbePoint::FastPathStart`].
    pub loops: HashMap<usize, FastPath>,
    /// That of its whole body.
    pub whole: Option<FastPath>,
    /// If some fast path inlines the function: the cell writes that it omits there.
    pub omitted_when_inlined: HashSet<CellWrite>,
}

/// A small function without loops, which the compiler is expected to inline.
struct Inlinee {
    /// The cells that it always sets.
    cells: Vec<u32>,
    /// The indexes of the functions that it always calls.
    callees: Vec<usize>,
}

/// Code that could have a fast path.
struct Candidate {
    /// The blocks whose probe points may omit cell writes.
    blocks: Vec<BlockId>,
    /// The nodes of the code, without those that lead only out of the loop.
    nodes: BTreeSet<NodeId>,
    must_execute: MustExecute,
    /// The loop that it is. A whole function has none.
    of_loop: Option<LoopId>,
}

impl Candidate {
    /// Whether `node` is in the repeated part, rather than in a loop's first clause.
    fn repeats(&self, function: &Function, node: NodeId) -> bool {
        self.of_loop.is_none() || function.nodes[node].inside == self.of_loop
    }
}

/// Knows the functions of a unit by their index.
struct Chooser<'a> {
    plans: &'a [ProbePlan<'a>],
    unit: &'a Unit,
    by_key: HashMap<&'a str, usize>,
    inlinees: Vec<Option<Inlinee>>,
}

/// The fast paths of each function in `plans`.
pub fn choose(unit: &Unit, plans: &[ProbePlan]) -> Vec<FastPaths> {
    let by_key = plans.iter().enumerate().map(|(index, plan)| (plan.function.key(), index)).collect();
    let mut chooser = Chooser { plans, unit, by_key, inlinees: Vec::new() };
    chooser.inlinees = plans.iter().map(|plan| chooser.inlinee(plan)).collect();
    let of_function = |plan| FastPaths {
        loops: chooser.for_loops(plan),
        whole: chooser.for_whole(plan),
        ..FastPaths::default()
    };
    let mut all: Vec<FastPaths> = plans.iter().map(of_function).collect();

    let chosen = all.iter().flat_map(|paths| paths.loops.values().chain(&paths.whole));
    let inlined: BTreeSet<usize> = chosen.flat_map(|path| path.inlinees.keys().copied()).collect();
    for index in inlined {
        let cells = chooser.inlinees[index].iter().flat_map(|inlinee| &inlinee.cells);
        all[index].omitted_when_inlined = cells.map(|cell| CellWrite::Cell(*cell)).collect();
        // With a second copy of its body it might be too large to inline.
        all[index].whole = None;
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

    fn inlinee(&self, plan: &ProbePlan) -> Option<Inlinee> {
        let function = plan.function;
        let is_small =
            function.nodes.len() <= MOST_INLINEE_NODES && plan.lowered.body.len() <= MOST_INLINEE_BYTES;
        if !is_small || !function.loops.is_empty() || !function.constructs.is_empty() {
            return None;
        }
        let must_execute = MustExecute::of_function(function);
        let probes = plan.lowered.probes.values().filter(|probe| must_execute.has(probe));
        Some(Inlinee {
            cells: probes.filter_map(|probe| probe.cell).collect(),
            callees: must_execute.nodes.iter().filter_map(|node| self.callee(function, *node)).collect(),
        })
    }

    /// The fast path for a function's whole body, if it is worth one.
    fn for_whole(&self, plan: &ProbePlan) -> Option<FastPath> {
        let function = plan.function;
        let is_sequential = !function.returns_twice
            && function.constructs.is_empty()
            && function.calls.iter().all(|call| !call.mpi);
        if !plan.lowered.can_duplicate_body || function.nodes.len() > MOST_NODES || !is_sequential {
            return None;
        }
        let blocks: Vec<BlockId> = plan.lowered.probe_points.iter().flat_map(blocks_at).collect();
        let nodes = nodes_probed_at(plan, &blocks);
        let candidate =
            Candidate { blocks, nodes, must_execute: MustExecute::of_function(function), of_loop: None };
        Some(self.fast_path(plan, &candidate)).filter(|path| path.saves_at_least(6))
    }

    /// The fast paths for those of a function's loops that are worth one.
    fn for_loops(&self, plan: &ProbePlan) -> HashMap<usize, FastPath> {
        let points = &plan.lowered.probe_points;
        let loops = LoopIndex::new(plan.function);
        let mut chosen = HashMap::new();
        for start in (0..points.len()).filter(|index| matches!(points[*index], ProbePoint::FastPathStart(_)))
        {
            let Some(candidate) = loops.candidate(plan, &points[start..]) else { continue };
            let path = self.fast_path(plan, &candidate);
            // A loop that is left without probes can be unrolled and vectorised. That fails in a worksharing
            // loop, where only the body has a copy, and so the guard is inside the loop.
            let has_guard_inside = matches!(points[..start].last(), Some(ProbePoint::OpenMp { .. }));
            let is_freed = path.kept + path.calls == 0;
            // A small loop in a nest is likely to be hot enough for any saving to count.
            let is_nested = candidate.of_loop.is_some_and(|id| plan.function.loops[id].depth > 1);
            let is_tight = is_nested && path.calls == 0 && path.kept <= MOST_TIGHT_PROBES;
            if path.saves_at_least(3) || (!has_guard_inside && (is_freed || (is_tight && path.saved > 0))) {
                chosen.insert(start, path);
            }
        }
        chosen
    }

    /// Works out what a fast path for `candidate` could omit, and what that would save.
    fn fast_path(&self, plan: &ProbePlan, candidate: &Candidate) -> FastPath {
        let mut path = FastPath::default();
        let probes_by_point: Vec<Vec<&Probe>> =
            candidate.blocks.iter().map(|block| plan.probes(*block)).collect();
        for probe in probes_by_point.iter().flatten().filter(|probe| candidate.must_execute.has(probe)) {
            path.uses.extend(plan.uses_at(probe));
            for write in plan.writes(probe) {
                match write {
                    CellWrite::Cell(cell) => {
                        path.cells.push(MaskEntry::always(plan.first + cell));
                        path.omitted.insert(write);
                    }
                    CellWrite::Pair(id) => omit_pair(&mut path, plan, candidate, id),
                }
            }
        }
        for probes in probes_by_point.iter().filter(|probes| !probes.is_empty()) {
            let is_repeated =
                |probe: &&Probe| probe.node.is_none_or(|node| candidate.repeats(plan.function, node));
            if probes.iter().flat_map(|probe| plan.writes(probe)).all(|write| path.omitted.contains(&write)) {
                path.saved += 1;
            } else if probes.iter().any(is_repeated) {
                path.kept += 1;
            }
        }
        for &node in &candidate.nodes {
            if candidate.repeats(plan.function, node) && plan.ends_in_call(node) {
                let callee =
                    self.callee(plan.function, node).filter(|_| candidate.must_execute.nodes.contains(&node));
                match callee.filter(|callee| self.inlinees[*callee].is_some()) {
                    Some(callee) => self.add_inlinees(&mut path, callee),
                    None => path.calls += 1,
                }
            }
        }
        path
    }

    /// Omits the unconditional probes of the small function `callee`, and of those that it always calls.
    fn add_inlinees(&self, path: &mut FastPath, callee: usize) {
        let mut stack = vec![callee];
        // Recursion ends at a function that has been seen.
        let mut seen = HashSet::new();
        while let Some(index) = stack.pop() {
            let Some(inlinee) = &self.inlinees[index] else { continue };
            path.saved += 1;
            if seen.len() < MOST_NODES && seen.insert(index) {
                stack.extend(&inlinee.callees);
                let first = self.plans[index].first;
                if path.inlinees.insert(index, first).is_none() {
                    path.cells.extend(inlinee.cells.iter().map(|cell| MaskEntry::always(first + cell)));
                }
            }
        }
    }
}

/// Omits the write of a use's cell, if the guard can tell which defs will reach the use. That needs every
/// reaching def inside the candidate to be unconditional. Of the defs outside, the guard looks at the latest.
fn omit_pair(path: &mut FastPath, plan: &ProbePlan, candidate: &Candidate, id: UseId) {
    let function = plan.function;
    let variable = function.uses[id].variable;
    let Some(bits) = plan.bits[variable] else { return };
    let (inner_defs, outer_defs): (Vec<DefId>, Vec<DefId>) =
        plan.reaching[id].iter().partition(|def| candidate.nodes.contains(&function.defs[**def].node));
    let is_unconditional =
        |node: NodeId| candidate.must_execute.nodes.contains(&node) || !candidate.repeats(function, node);
    if !inner_defs.iter().all(|def| is_unconditional(function.defs[*def].node)) {
        return;
    }
    let entries = plan.entries(id);
    let inner_bits = inner_defs.iter().fold(0, |all, def| all | bits.of(*def));
    let of_inner_defs = entries.iter().filter(|entry| entry.bits & inner_bits != 0);
    path.cells.extend(of_inner_defs.map(|entry| MaskEntry::always(entry.cell)));
    if !outer_defs.is_empty() {
        path.entering.entry(variable).or_default().extend(entries);
    }
    path.omitted.insert(CellWrite::Pair(id));
}

/// What is needed to match a loop statement with a loop of the graph.
struct LoopIndex {
    /// How many nodes each loop has, without those of the loops inside it.
    sizes: HashMap<LoopId, usize>,
    /// A node at which control enters each loop. For an innermost loop statement, that is its header.
    headers: HashMap<LoopId, NodeId>,
}

impl LoopIndex {
    fn new(function: &Function) -> LoopIndex {
        let mut index = LoopIndex { sizes: HashMap::new(), headers: HashMap::new() };
        for id in function.nodes.iter().filter_map(|node| node.inside) {
            *index.sizes.entry(id).or_default() += 1;
        }
        for edge in function.edges.iter() {
            if let Some(id) = function.nodes[edge.to].inside
                && function.nodes[edge.from].inside != Some(id)
            {
                index.headers.insert(id, edge.to);
            }
        }
        index
    }

    /// The loop statement whose probe points start `points`, if it holds a whole loop of the graph and no MPI
    /// call.
    fn candidate(&self, plan: &ProbePlan, points: &[ProbePoint]) -> Option<Candidate> {
        let function = plan.function;
        let in_statement = points.iter().take_while(|point| !matches!(point, ProbePoint::FastPathEnd));
        let mut blocks: Vec<BlockId> = in_statement.flat_map(blocks_at).collect();
        let nodes = nodes_probed_at(plan, &blocks);
        let deepest = *nodes.iter().max_by_key(|node| (function.depth(**node), **node))?;
        let id = function.nodes[deepest].inside?;
        let inside = |node: NodeId| function.nodes[node].inside == Some(id);
        let calls_mpi =
            |node: &NodeId| function.nodes[*node].call.is_some_and(|call| function.calls[call].mpi);
        let is_whole = nodes.iter().filter(|node| inside(**node)).count() == self.sizes[&id];
        if !is_whole || nodes.len() > MOST_NODES || nodes.iter().any(calls_mpi) || function.returns_twice {
            return None;
        }

        // Code that leads only out of the loop, such as that before a `break`, keeps its probes.
        let (mut nodes, mut rest): (BTreeSet<_>, BTreeSet<_>) =
            nodes.into_iter().partition(|node| inside(*node));
        while let Some(&node) =
            rest.iter().find(|node| function.successors(**node).any(|to| nodes.contains(&to)))
        {
            rest.remove(&node);
            nodes.insert(node);
        }
        blocks.retain(|block| {
            let Some(probe) = plan.lowered.probes.get(block) else { return false };
            let reached = probe.node.or(probe.edge.map(|edge| function.edges[edge].to));
            reached.is_none_or(|node| nodes.contains(&node))
        });
        let header = *self.headers.get(&id)?;
        let must_execute = MustExecute::new(function, header, header, inside);
        Some(Candidate { blocks, nodes, must_execute, of_loop: Some(id) })
    }
}

/// The nodes whose probes run at the probe points of `blocks`.
fn nodes_probed_at(plan: &ProbePlan, blocks: &[BlockId]) -> BTreeSet<NodeId> {
    blocks.iter().flat_map(|block| plan.probes(*block)).filter_map(|probe| probe.node).collect()
}

/// The blocks whose probes run at a probe point, for the kinds of point that a fast path can hold.
fn blocks_at(point: &ProbePoint) -> Vec<BlockId> {
    match point {
        ProbePoint::Outcome { yes, no, .. } | ProbePoint::Elvis { yes, no, .. } => vec![*yes, *no],
        ProbePoint::Statement { block, .. }
        | ProbePoint::RangeExhausted { block, .. }
        | ProbePoint::Before { block, .. }
        | ProbePoint::After { block, .. }
        | ProbePoint::Entry(block)
        | ProbePoint::Exit(block) => vec![*block],
        _ => Vec::new(),
    }
}
