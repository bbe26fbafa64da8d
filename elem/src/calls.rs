//! The direct calls of one image, and where execution can start in it.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use vali_model::{FunctionId, Image, Program};

use crate::CallRef;

pub struct CallGraph {
    pub callees: BTreeMap<FunctionId, Vec<(CallRef, FunctionId)>>,
    callers: BTreeMap<FunctionId, Vec<FunctionId>>,
    pub roots: Vec<(FunctionId, Root)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Main,
    /// No chain of direct calls leads to it, so only a pointer or unmeasured code can.
    Uncalled,
    /// It is called directly, but a pointer or unmeasured code may enter it too.
    Exposed,
    /// It is called directly within a library, whose users may call it too.
    Exported,
}

impl CallGraph {
    pub fn new(program: &Program, image: &Image) -> CallGraph {
        let mut graph = CallGraph { callees: BTreeMap::new(), callers: BTreeMap::new(), roots: Vec::new() };
        for &function in &image.functions {
            let callees = graph.callees.entry(function).or_default();
            for call in program.functions[function].calls.ids() {
                for &target in image.targets(function, call) {
                    callees.push((CallRef { function, call }, target));
                    graph.callers.entry(target).or_default().push(function);
                }
            }
        }

        let of = |id: &FunctionId| &program.functions[*id];
        let is_main = |id: &FunctionId| of(id).is_main();
        let mut in_turn = Vec::from_iter(image.functions.iter().copied());
        // Functions that only call each other get a root last.
        in_turn.sort_by_key(|id| (!is_main(id), graph.callers.contains_key(id), !image.exposes(of(id))));
        let mut reached = BTreeSet::new();
        for id in in_turn {
            if !reached.contains(&id) {
                graph.roots.push((id, if is_main(&id) { Root::Main } else { Root::Uncalled }));
                graph.extend_down(&mut reached, [id]);
            } else if of(&id).external && !image.has_main {
                graph.roots.push((id, Root::Exported));
            } else if image.exposes(of(&id)) {
                graph.roots.push((id, Root::Exposed));
            }
        }
        graph
    }

    /// Adds `starts` and all that they may call.
    pub fn extend_down(&self, set: &mut BTreeSet<FunctionId>, starts: impl IntoIterator<Item = FunctionId>) {
        let mut stack = Vec::from_iter(starts);
        while let Some(function) = stack.pop() {
            if set.insert(function) {
                stack.extend(self.callees[&function].iter().map(|(_, callee)| *callee));
            }
        }
    }

    /// The functions that are called from inside OpenMP parallel constructs, and all that they may call.
    pub fn in_teams(&self, program: &Program) -> BTreeSet<FunctionId> {
        let (mut set, calls) = (BTreeSet::new(), self.callees.values().flatten());
        self.extend_down(
            &mut set,
            calls.filter(|(call, _)| call.get(program).in_parallel).map(|(_, callee)| *callee),
        );
        set
    }

    /// The functions that may call themselves, directly or not.
    pub fn recursive(&self) -> BTreeSet<FunctionId> {
        let calls = self.callees.values().flatten().map(|(call, callee)| (call.function, *callee));
        let graph = DiGraphMap::<_, ()>::from_edges(calls);
        let is_cycle = |group: &Vec<FunctionId>| group.len() > 1 || graph.contains_edge(group[0], group[0]);
        kosaraju_scc(&graph).into_iter().filter(is_cycle).flatten().collect()
    }

    /// The functions for which `holds`, and all that may call them.
    pub fn leading_to(&self, holds: impl Fn(FunctionId) -> bool) -> BTreeSet<FunctionId> {
        let mut stack = Vec::from_iter(self.callees.keys().copied().filter(|function| holds(*function)));
        let mut set = BTreeSet::new();
        while let Some(function) = stack.pop() {
            if set.insert(function) {
                stack.extend(self.callers.get(&function).into_iter().flatten());
            }
        }
        set
    }
}
