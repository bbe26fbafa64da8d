//! Which variables the threads of OpenMP constructs share.
//!
//! A shared variable's defs follow the serial reading of the code. A private one's follow each thread's
//! own path, which may pass a construct by. Each thread keeps its own note of a variable's latest def,
//! and threads exchange the notes of shared ones where OpenMP makes them synchronise.

use std::collections::{BTreeSet, HashSet};

use vali_model::{Construct, Directive, Function, Load, Place, Table, VarId};

use super::blocks::{BlockId, Way};
use super::graph::{Blocks, Graph};
use super::variables::Root;
use vali_front::lexer::Span;
use vali_front::pragma;

/// An OpenMP construct.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub directive: Directive,
    pub pragma: Span,
    pub place: Place,
    pub parent: Option<usize>,
    /// The innermost parallel construct around it, or itself.
    pub team: Option<usize>,
    pub loads: Vec<Load>,
    pub sections: usize,
    /// Its first cell.
    pub cell: u32,
    /// The variables whose defs in it reach the code after it by way of other threads.
    pub shared: BTreeSet<VarId>,
    /// The slots from this one on are declared in it.
    pub(super) first_slot: u32,
    pub(super) before: BlockId,
    pub(super) after: BlockId,
    /// For a task: the function's frame is sure to outlive it.
    pub(super) joined: bool,
}

/// What a construct's threads do for vali.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Ahead of it.
    Prepare,
    /// At the start of its body, of an iteration or of a section.
    Enter,
    /// At the end of the same.
    Leave,
    /// After it.
    Finish,
}

impl Region {
    pub fn is_task(&self) -> bool {
        self.directive.is("task") || self.directive.is("taskloop")
    }

    /// Whether the tasks so far are complete after it.
    pub fn awaits_tasks(&self) -> bool {
        let directive = &self.directive;
        self.has_barrier()
            || directive.is("taskgroup")
            || directive.is("taskwait")
            || (directive.is("taskloop") && !directive.has("nogroup"))
    }

    /// Whether the threads around it wait for each other at its end.
    pub fn has_barrier(&self) -> bool {
        let is_shared_work = ["for", "sections", "single"].iter().any(|name| self.directive.is(name));
        !self.directive.is("parallel")
            && (self.directive.is("barrier") || (is_shared_work && !self.directive.has("nowait")))
    }

    fn lists(&self, clause: &str, name: &str) -> bool {
        self.directive.arguments(clause).any(|argument| pragma::names(argument).contains(&name))
    }
}

/// `inner` and the constructs around it, innermost first.
pub fn around(regions: &[Region], inner: Option<usize>) -> impl Iterator<Item = usize> {
    std::iter::successors(inner, |region| regions[*region].parent)
}

/// A task outside any parallel construct may outlive the frame, unless every path from it waits for it.
pub fn find_joined(regions: &mut [Region], blocks: &Blocks) {
    for task in (0..regions.len()).filter(|index| regions[*index].is_task()).collect::<Vec<_>>() {
        let outer = Vec::from_iter(around(regions, regions[task].parent));
        let is_grouped = outer.iter().any(|outer| regions[*outer].directive.is("taskgroup"));
        let is_wait = |other: &&Region| {
            other.team.is_none()
                && (other.has_barrier() || (other.directive.is("taskwait") && !other.directive.has("depend")))
        };
        let mut seen = HashSet::<BlockId>::from_iter(regions.iter().filter(is_wait).map(|wait| wait.before));
        let (mut stack, mut is_awaited) = (vec![regions[task].after], true);
        while let Some(id) = stack.pop() {
            if seen.insert(id) {
                let ends_outer =
                    |(_, way): &(BlockId, Way)| matches!(way, Way::Shared(task) if outer.contains(task));
                is_awaited &=
                    blocks[id].successors().next().is_some() && !blocks[id].unwatched.iter().any(ends_outer);
                stack.extend(blocks[id].successors());
            }
        }
        let outer_are_joined = outer.iter().all(|outer| !regions[*outer].is_task() || regions[*outer].joined);
        let is_waited_for = is_grouped || is_awaited || regions[task].awaits_tasks();
        regions[task].joined = regions[task].team.is_some() || (is_waited_for && outer_are_joined);
    }
}

/// Puts the constructs into the model, and gives them their cells.
pub fn add_constructs(function: &mut Function, regions: &mut [Region], graph: &Graph) {
    for region in regions.iter_mut() {
        region.cell = function.cells;
        function.cells += if region.loads.is_empty() { 0 } else { Load::COUNT };
        function.constructs.push(Construct {
            directive: region.directive.clone(),
            place: region.place,
            parent: region.parent.map(|parent| parent as u32),
            node: graph.nodes.get(&region.before).copied(),
            loads: region.loads.clone(),
            cell: region.cell,
        });
    }
    for id in function.calls.ids() {
        let region = graph.regions[function.calls[id].node];
        function.calls[id].in_parallel = region.is_some_and(|region| regions[region].team.is_some());
    }
}

/// Whether all the threads that meet or run construct `index` see one and the same `root`.
fn is_shared(regions: &[Region], index: usize, root: &Root) -> bool {
    let region = &regions[index];
    let is_outside = |construct: usize| around(regions, root.region).all(|owner| owner != construct);
    let is_the_teams = region.team.is_some_and(is_outside);
    if !is_outside(index) {
        false
    } else if region.is_task() {
        let is_named = region.lists("shared", &root.name) || region.lists("default", "shared");
        let is_merged = ["lastprivate", "reduction", "in_reduction"]
            .iter()
            .any(|clause| region.lists(clause, &root.name));
        let is_inherited = is_the_teams && !region.lists("firstprivate", &root.name);
        region.joined && (root.is_outside || is_named || is_merged || is_inherited)
    } else {
        is_the_teams || (region.team.is_none() && root.is_outside)
    }
}

/// Says which variables each construct shares, and which of them the edges around it carry.
pub fn share(function: &mut Function, graph: &Graph, regions: &mut [Region], roots: &Table<VarId, &Root>) {
    let mut concurrent = BTreeSet::new();
    for def in function.defs.iter() {
        for index in Vec::from_iter(around(regions, graph.regions[def.node])) {
            if is_shared(regions, index, roots[def.variable]) {
                regions[index].shared.insert(def.variable);
                concurrent.insert(def.variable);
            } else if regions[index].is_task() {
                break;
            }
        }
    }
    function.concurrent = concurrent.into_iter().collect();
    for (edge, way) in &graph.ways {
        // Only the variables that the construct defines make a difference.
        function.edges[*edge].only = match way {
            Way::Own(index) if !regions[*index].shared.is_empty() => {
                Some(roots.ids().filter(|variable| !regions[*index].shared.contains(variable)).collect())
            }
            Way::Shared(index) => Some(regions[*index].shared.iter().copied().collect()),
            _ => None,
        };
    }
}
