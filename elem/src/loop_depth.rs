//! The number of loops around a site, counted across calls. It decides how many iterations are required.
//!
//! ```c
//! void exchange(void) { for (...) MPI_Send(...); } // depth 2: this loop, and the one in main
//! int main(void) { for (...) exchange(); }
//! ```

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use vali_model::{FunctionId, Id, Program, Table};

use crate::call_graph::CallGraph;
use crate::{CallRef, Site};

pub struct LoopDepths {
    /// Each function's strongly connected component: functions that can call each other share one.
    component: Table<FunctionId, usize>,
    /// For each component, the depth that its recursion adds: 1, plus the loops around its recursive calls.
    /// It is 0 without recursion.
    recursion: Vec<u32>,
    /// For each component, the loops around its entry along the deepest chain, its recursion included.
    at_entry: Vec<u32>,
}

/// The number of loops around a call in its function.
fn loops_around(program: &Program, call: CallRef) -> u32 {
    program.functions[call.function].depth(call.get(program).node)
}

impl LoopDepths {
    pub fn new(program: &Program, call_graphs: &[CallGraph]) -> LoopDepths {
        let calls_of = |function: FunctionId| {
            call_graphs.iter().filter_map(move |graph| graph.callees.get(&function)).flatten()
        };
        let mut graph = DiGraph::<(), ()>::new();
        for _ in program.functions.ids() {
            graph.add_node(());
        }
        for (call, callee) in program.functions.ids().flat_map(calls_of) {
            graph.add_edge(NodeIndex::new(call.function.index()), NodeIndex::new(callee.index()), ());
        }
        let components = kosaraju_scc(&graph);
        let members =
            |component: usize| components[component].iter().map(|node| FunctionId::at(node.index()));
        let mut depths = LoopDepths {
            component: program.functions.filled(0),
            recursion: vec![0; components.len()],
            at_entry: vec![0; components.len()],
        };
        for component in 0..components.len() {
            for function in members(component) {
                depths.component[function] = component;
            }
        }

        // Components are listed with callees first, so this visits callers first.
        for component in (0..components.len()).rev() {
            let (recursive, outgoing): (Vec<&(CallRef, FunctionId)>, Vec<_>) = members(component)
                .flat_map(calls_of)
                .partition(|(_, callee)| depths.component[*callee] == component);
            depths.recursion[component] =
                recursive.iter().map(|(call, _)| 1 + loops_around(program, *call)).max().unwrap_or(0);
            depths.at_entry[component] += depths.recursion[component];
            for (call, callee) in outgoing {
                let depth = depths.at_entry[component] + loops_around(program, *call);
                let deepest = &mut depths.at_entry[depths.component[*callee]];
                *deepest = depth.max(*deepest);
            }
        }
        depths
    }

    /// The loops along the site's chain of calls, plus those along the deepest chain that leads to the site's
    /// outermost function. The sum is not yet capped by `--max-depth`.
    pub fn of(&self, program: &Program, site: &Site) -> u32 {
        let chain: Vec<CallRef> = site.callers().rev().chain([site.call]).collect();
        let mut depth = self.at_entry[self.component[chain[0].function]];
        for (outer, inner) in chain.iter().zip(&chain[1..]) {
            let entered = self.component[inner.function];
            if entered != self.component[outer.function] {
                depth += loops_around(program, *outer) + self.recursion[entered];
            }
        }
        depth + loops_around(program, site.call)
    }
}
