//! Lists the branches that a run must take to get to the lines of a function under test, in that function and in its
//! callers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use indexmap::IndexSet;
use vali_elem::Guards;
use vali_model::{EdgeId, EdgeOutcome, FunctionId};

use crate::unit::cxx::words;
use crate::unit::state::call_graph::CallGraph;

/// How many levels of callers are searched for the branches before a function.
const MAX_CALLER_LEVELS: usize = 3;
/// How many calls are looked at on each of those levels.
const MAX_CALLS: usize = 16;
/// A condition gets the names of at most so many assignments, and of so many calls of its function.
const MAX_SOURCES: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// The number of the function under test.
    pub function: usize,
    /// The lines of that function which run only behind the branch. For a branch in a caller, those are all its lines.
    pub lines: BTreeSet<u32>,
    /// The lines behind the nearest branch around this one, or else all lines of the function. It is empty for a branch
    /// in a caller.
    pub outer_lines: BTreeSet<u32>,
    /// The names that may decide the branch, the likeliest first.
    pub names: IndexSet<String>,
    /// How many of `names` are in the condition itself.
    pub condition_length: usize,
    /// The integers in its condition or its `case` labels.
    pub numbers: IndexSet<i64>,
    /// Every name in the function under test.
    pub function_names: Rc<BTreeSet<String>>,
}

/// The lines of a function that assign to each name.
type Assignments = HashMap<String, Vec<String>>;

fn assignments(graph: &CallGraph, id: FunctionId) -> Assignments {
    let mut by_name = Assignments::new();
    for line in graph.code_of(id) {
        let sides = line
            .split_once('=')
            .filter(|(target, value)| !value.starts_with('=') && !target.ends_with(['<', '>', '!']));
        if let Some(name) = sides.and_then(|(target, _)| words(target).last()) {
            by_name.entry(name.into()).or_default().push(line.clone());
        }
    }
    by_name
}

/// A guard that has only the names and the numbers of the branch `edges` in `owner`.
fn condition(graph: &CallGraph, owner: FunctionId, assignments: &Assignments, edges: &[EdgeId]) -> Guard {
    let function = &graph.program.functions[owner];
    let mut guard = Guard::default();
    for edge in edges.iter().map(|id| &function.edges[*id]) {
        if let EdgeOutcome::Case(Some((lowest, _))) = edge.outcome {
            guard.numbers.insert(lowest);
        }
        // The edge of a `case` lies at its label, and the value that is tested is on the last line of the node.
        let places = [edge.place].into_iter().chain(function.nodes[edge.from].lines.last().copied());
        for line in places.map(|place| graph.line(owner, place)) {
            for word in words(&line) {
                match word.parse() {
                    Ok(number) => _ = guard.numbers.insert(number),
                    Err(_) => _ = guard.names.insert(word.into()),
                }
            }
        }
    }
    guard.condition_length = guard.names.len();
    // A condition often tests a local copy of an option, or an argument.
    let copies = guard.names.iter().filter_map(|name| assignments.get(name)).flatten().take(MAX_SOURCES);
    let calls =
        graph.calls_of(owner).iter().take(MAX_SOURCES).map(|(caller, call)| graph.line(*caller, call.place));
    for line in Vec::from_iter(copies.cloned().chain(calls)) {
        guard.names.extend(words(&line).map(String::from));
    }
    guard
}

/// The guards inside `id`, and all its lines.
fn inner_guards(graph: &CallGraph, id: FunctionId) -> (Vec<Guard>, BTreeSet<u32>) {
    let function = &graph.program.functions[id];
    let (branches, assigned) = (Guards::new(function), assignments(graph, id));
    let line_of = |edges: &[EdgeId]| function.edges[edges[0]].place.line;
    // Each branch has its lines, and the nearest branch around it that is on another line.
    let mut behind = BTreeMap::<&[EdgeId], (BTreeSet<u32>, Option<&[EdgeId]>)>::new();
    let mut all_lines = BTreeSet::new();
    for (node_id, node) in function.nodes.entries() {
        let lines = node.lines.iter().filter(|place| place.file == 0).map(|place| place.line);
        all_lines.extend(lines.clone());
        let chain = branches.of(node_id);
        for (position, edges) in chain.iter().enumerate() {
            let outer = chain[..position].iter().rfind(|outer| line_of(outer) != line_of(edges));
            let (known, _) = behind.entry(edges).or_insert((BTreeSet::new(), outer.copied()));
            known.extend(lines.clone().filter(|line| *line != line_of(edges)));
        }
    }
    let guards =
        behind.iter().filter(|(_, (lines, _))| !lines.is_empty()).map(|(edges, (lines, outer))| Guard {
            lines: lines.clone(),
            outer_lines: outer.map_or(&all_lines, |outer| &behind[outer].0).clone(),
            ..condition(graph, id, &assigned, edges)
        });
    (guards.collect(), all_lines)
}

/// The guards of the function `id`, which has `number` among those under test.
pub fn guards_of(graph: &CallGraph, id: FunctionId, number: usize) -> Vec<Guard> {
    let (mut guards, all_lines) = inner_guards(graph, id);
    let mut seen = BTreeSet::from([id]);
    let mut level = vec![id];
    for _ in 0..MAX_CALLER_LEVELS {
        let calls = Vec::from_iter(level.drain(..).flat_map(|callee| graph.calls_of(callee)).take(MAX_CALLS));
        for of_caller in calls.chunk_by(|(a, _), (b, _)| a == b) {
            let caller = of_caller[0].0;
            let (branches, assigned) =
                (Guards::new(&graph.program.functions[caller]), assignments(graph, caller));
            // The innermost branch is the likeliest to have kept the call from running.
            let chains = of_caller.iter().flat_map(|(_, call)| branches.of(call.node).into_iter().rev());
            for edges in IndexSet::<_>::from_iter(chains) {
                guards.push(Guard { lines: all_lines.clone(), ..condition(graph, caller, &assigned, edges) });
            }
            level.extend(seen.insert(caller).then_some(caller));
        }
    }
    let names = Rc::new(graph.code_of(id).iter().flat_map(|line| words(line)).map(String::from).collect());
    guards
        .into_iter()
        .map(|guard| Guard { function: number, function_names: Rc::clone(&names), ..guard })
        .collect()
}

#[cfg(test)]
mod tests {
    use vali_model::UnitHash;

    use super::*;

    #[test]
    fn a_guard_has_its_lines_and_the_names_of_its_condition_its_copies_and_its_callers() {
        let source = "int method, depth, wanted;\n\
                      int solve(int steps) {\n\
                        int kind = method;\n\
                        if (steps == 0)\n\
                          return 0;\n\
                        switch (kind) {\n\
                          case 3:\n\
                            return 30;\n\
                        }\n\
                        return 1;\n\
                      }\n\
                      int main(void) {\n\
                        if (wanted > 4)\n\
                          return solve(depth);\n\
                      }\n";
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("solve.c");
        std::fs::write(&path, source).unwrap();
        let unit = vali_instrument::model_of_file(&path, &[]).unwrap();
        let program = vali_model::Program::of(&[(UnitHash(1), unit)]);
        let (solve, _) = program.functions.entries().find(|(_, function)| function.name == "solve").unwrap();
        let guards = guards_of(&CallGraph::new(&program), solve, 0);

        let only = |line: u32| guards.iter().find(|guard| guard.lines.last() == Some(&line)).unwrap();
        assert!(only(5).names.contains("depth") && !only(5).names.contains("method"));
        assert!(only(8).names.contains("method") && only(8).numbers.contains(&3));
        assert!(only(8).outer_lines.contains(&10) && !only(8).outer_lines.contains(&5));
        let in_caller = guards.last().unwrap();
        assert!(in_caller.names.contains("wanted") && in_caller.outer_lines.is_empty());
        assert_eq!(in_caller.numbers, IndexSet::from([4]));
    }
}
