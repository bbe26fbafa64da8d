//! Finds the loops of a control flow graph and how they nest, whether the source has `for`, `while` or
//! `goto`. Nodes are plain numbers here, so that lowering can call this before a [`crate::Function`] exists.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

/// A cycle, with the cycles nested in it.
#[derive(Debug, PartialEq, Eq)]
pub struct Cycle {
    /// The lowest-numbered node by which control enters.
    pub header: usize,
    /// The position of the enclosing cycle in the result.
    pub parent: Option<usize>,
    /// Its nodes in ascending order, including those of nested cycles.
    pub members: Vec<usize>,
}

/// Every cycle, parents first. A cycle is a strongly connected set of nodes. The cycles nested in it are
/// those that remain once its header is removed.
pub fn find(successors: &[Vec<usize>]) -> Vec<Cycle> {
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (from, targets) in successors.iter().enumerate() {
        for to in targets {
            predecessors[*to].push(from);
        }
    }
    let mut cycles = Vec::new();
    let mut regions = vec![(Vec::from_iter(0..successors.len()), None)];
    while let Some((region, parent)) = regions.pop() {
        for members in cyclic_components(&region, successors) {
            let is_entry =
                |node: &usize| predecessors[*node].iter().any(|from| members.binary_search(from).is_err());
            let header = members.iter().copied().find(is_entry).unwrap_or(members[0]);
            let body = members.iter().copied().filter(|node| *node != header).collect();
            regions.push((body, Some(cycles.len())));
            cycles.push(Cycle { header, parent, members });
        }
    }
    cycles
}

/// The strongly connected components that hold a cycle, in the subgraph of the nodes in `region`.
fn cyclic_components(region: &[usize], successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<usize, ()>::new();
    let index: HashMap<usize, NodeIndex> = region.iter().map(|node| (*node, graph.add_node(*node))).collect();
    for from in region {
        for to in successors[*from].iter().filter_map(|to| index.get(to)) {
            graph.add_edge(index[from], *to, ());
        }
    }
    let mut components: Vec<Vec<usize>> = kosaraju_scc(&graph)
        .into_iter()
        .filter(|component| component.len() > 1 || graph.contains_edge(component[0], component[0]))
        .map(|component| component.into_iter().map(|node| graph[node]).collect())
        .collect();
    for members in &mut components {
        members.sort_unstable();
    }
    components.sort_unstable();
    components
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_cycle_nests_in_the_outer() {
        let graph = [vec![1], vec![2, 5], vec![3, 4], vec![2], vec![1], vec![]];
        let outer = Cycle { header: 1, parent: None, members: vec![1, 2, 3, 4] };
        let inner = Cycle { header: 2, parent: Some(0), members: vec![2, 3] };
        assert_eq!(find(&graph), [outer, inner]);
    }

    #[test]
    fn a_cycle_with_two_entries_is_one_loop() {
        let graph = [vec![1, 2], vec![2], vec![1, 3], vec![]];
        assert_eq!(find(&graph), [Cycle { header: 1, parent: None, members: vec![1, 2] }]);
    }
}
