//! The direct calls of one image (an executable with its libraries, or a library alone), and the functions
//! where execution can start.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use vali_model::{FunctionId, Image, Program};

use crate::CallRef;

pub struct CallGraph {
    /// For each function, its calls, each with a function that it may go to.
    pub callees: BTreeMap<FunctionId, Vec<(CallRef, FunctionId)>>,
    callers: BTreeMap<FunctionId, Vec<FunctionId>>,
    /// The functions where execution can start. Direct calls lead from them to every other function.
    pub entries: Vec<(FunctionId, EntryKind)>,
}

/// Why execution can start at a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Main,
    /// No direct calls lead to it from `main` or from an earlier entry, so only a pointer or unmeasured code
    /// can enter it first.
    Uncalled,
    /// It is called directly, but a pointer or unmeasured code may enter it too.
    Exposed,
    /// It is called directly within a library, whose users may call it too.
    Exported,
}

impl CallGraph {
    pub fn new(program: &Program, image: &Image) -> CallGraph {
        let mut graph = CallGraph { callees: BTreeMap::new(), callers: BTreeMap::new(), entries: Vec::new() };
        for &function in &image.functions {
            let callees = graph.callees.entry(function).or_default();
            for call in program.functions[function].calls.ids() {
                for &target in image.targets(function, call) {
                    callees.push((CallRef { function, call }, target));
                    graph.callers.entry(target).or_default().push(function);
                }
            }
        }

        // `main` goes first, and then the functions without a caller. So a function that has a caller is
        // `Uncalled` only if it is in a cycle that nothing else leads to.
        let mut candidates: Vec<FunctionId> = image.functions.iter().copied().collect();
        candidates.sort_by_key(|id| {
            let function = &program.functions[*id];
            (!function.is_main(), graph.callers.contains_key(id), !image.exposes(function))
        });
        let mut reached = BTreeSet::new();
        for id in candidates {
            let function = &program.functions[id];
            if !reached.contains(&id) {
                graph
                    .entries
                    .push((id, if function.is_main() { EntryKind::Main } else { EntryKind::Uncalled }));
                graph.add_reachable(&mut reached, [id]);
            } else if function.external && !image.has_main {
                graph.entries.push((id, EntryKind::Exported));
            } else if image.exposes(function) {
                graph.entries.push((id, EntryKind::Exposed));
            }
        }
        graph
    }

    fn add_reachable(
        &self,
        reached: &mut BTreeSet<FunctionId>,
        starts: impl IntoIterator<Item = FunctionId>,
    ) {
        let mut stack = Vec::from_iter(starts);
        while let Some(function) = stack.pop() {
            if reached.insert(function) {
                stack.extend(self.callees[&function].iter().map(|(_, callee)| *callee));
            }
        }
    }

    /// `starts` and all that they may call.
    pub fn reachable_from(&self, starts: impl IntoIterator<Item = FunctionId>) -> BTreeSet<FunctionId> {
        let mut reached = BTreeSet::new();
        self.add_reachable(&mut reached, starts);
        reached
    }

    /// The functions that are called from inside OpenMP parallel constructs, and all that they may call.
    pub fn in_teams(&self, program: &Program) -> BTreeSet<FunctionId> {
        let in_parallel = self.callees.values().flatten().filter(|(call, _)| call.get(program).in_parallel);
        self.reachable_from(in_parallel.map(|(_, callee)| *callee))
    }

    /// The functions that may call themselves, directly or not.
    pub fn recursive(&self) -> BTreeSet<FunctionId> {
        let calls = self.callees.values().flatten().map(|(call, callee)| (call.function, *callee));
        let graph = DiGraphMap::<_, ()>::from_edges(calls);
        let is_cycle = |group: &Vec<FunctionId>| group.len() > 1 || graph.contains_edge(group[0], group[0]);
        kosaraju_scc(&graph).into_iter().filter(is_cycle).flatten().collect()
    }

    /// The functions for which `is_target` holds, and all that may call them.
    pub fn leading_to(&self, is_target: impl Fn(FunctionId) -> bool) -> BTreeSet<FunctionId> {
        let mut stack: Vec<_> =
            self.callees.keys().copied().filter(|function| is_target(*function)).collect();
        let mut found = BTreeSet::new();
        while let Some(function) = stack.pop() {
            if found.insert(function) {
                stack.extend(self.callers.get(&function).into_iter().flatten());
            }
        }
        found
    }
}
