//! Puts OpenMP constructs into the model, and decides which variables their threads share.
//!
//! The defs of a shared variable reach its uses as if the construct ran on one thread. Those of a private
//! variable follow each thread's own path, which may go past a construct such as `single`. At run time,
//! `probes::threads` has the threads exchange the latest defs of the variables that are found shared here.

use std::collections::{BTreeSet, HashSet};

use vali_model::openmp::sharing;
use vali_model::{Construct, Function, Load, Table, VarId};

use super::nodes::GraphFacts;
use crate::ir::{BlockId, Blocks, Region, RootVariable, UnwatchedEdge};

/// `inner` and the constructs around it, innermost first.
fn around(regions: &[Region], inner: Option<usize>) -> impl Iterator<Item = usize> {
    std::iter::successors(inner, |region| regions[*region].parent)
}

/// Sets [`Region::joined`]. A task outside any parallel construct may outlive its function's frame, unless
/// every path from it waits for it.
pub fn find_joined_tasks(regions: &mut [Region], blocks: &Blocks) {
    for task in (0..regions.len()).filter(|index| regions[*index].is_task()).collect::<Vec<_>>() {
        let outer = Vec::from_iter(around(regions, regions[task].parent));
        let is_grouped = outer.iter().any(|outer| regions[*outer].directive.is("taskgroup"));
        let is_wait = |Region { team, directive, .. }: &&Region| {
            team.is_none()
                && (directive.has_barrier() || (directive.is("taskwait") && !directive.has("depend")))
        };
        // Search from the task's end without passing a wait, for the end of the function or of an outer task.
        let mut seen: HashSet<BlockId> = regions.iter().filter(is_wait).map(|wait| wait.before).collect();
        let mut stack = vec![regions[task].after];
        let mut is_awaited = true;
        while let Some(id) = stack.pop() {
            if seen.insert(id) {
                let ends_outer = |(_, edge): &(BlockId, UnwatchedEdge)| match edge {
                    UnwatchedEdge::LeavesTask(task) => outer.contains(task),
                    _ => false,
                };
                is_awaited &=
                    blocks[id].successors().next().is_some() && !blocks[id].unwatched.iter().any(ends_outer);
                stack.extend(blocks[id].successors());
            }
        }
        let outer_are_joined = outer.iter().all(|outer| !regions[*outer].is_task() || regions[*outer].joined);
        let is_waited_for = is_grouped || is_awaited || regions[task].directive.awaits_tasks();
        regions[task].joined = regions[task].team.is_some() || (is_waited_for && outer_are_joined);
    }
}

/// Puts the constructs into the model, and gives each the cells for its [`Region::loads`].
pub fn add_constructs(function: &mut Function, regions: &mut [Region], graph: &GraphFacts) {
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

/// Whether all the threads that reach or run construct `index` see one and the same `variable`.
fn is_shared(regions: &[Region], index: usize, variable: &RootVariable) -> bool {
    let region = &regions[index];
    let is_declared_outside =
        |construct: usize| around(regions, variable.region).all(|owner| owner != construct);
    let is_shared_by_team = region.team.is_some_and(is_declared_outside);
    if !is_declared_outside(index) {
        false
    } else if region.is_task() {
        let lists = |clause: &str| sharing::lists(&region.directive, clause, &variable.name);
        let is_named =
            lists("shared") || region.directive.arguments("default").any(|kind| kind.trim() == "shared");
        let is_written_back = ["lastprivate", "reduction", "in_reduction"].into_iter().any(lists);
        let is_inherited = is_shared_by_team && !lists("firstprivate");
        region.joined && (variable.is_outside || is_named || is_written_back || is_inherited)
    } else {
        // An orphaned construct shares with the caller's team whatever lies outside the frame.
        is_shared_by_team || (region.team.is_none() && variable.is_outside)
    }
}

/// Fills in which variables each construct shares, and which variables the edges around it carry.
pub fn add_sharing(
    function: &mut Function,
    graph: &GraphFacts,
    regions: &mut [Region],
    roots: &Table<VarId, &RootVariable>,
) {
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
    for (edge, reason) in &graph.unwatched_edges {
        // Only the variables that the construct defines make a difference.
        function.edges[*edge].only = match reason {
            UnwatchedEdge::SkipsConstruct(index) if !regions[*index].shared.is_empty() => {
                Some(roots.ids().filter(|variable| !regions[*index].shared.contains(variable)).collect())
            }
            UnwatchedEdge::LeavesTask(index) => Some(regions[*index].shared.iter().copied().collect()),
            _ => None,
        };
    }
}
