//! Each function's part of the PCFG. The page lays it out, and joins it with the sync edges.

use std::collections::BTreeMap;

use serde::Serialize;
use vali_elem::{CallRef, Element, Flow, Rounds};
use vali_eval::Attribution;
use vali_model::{FunctionId, NodeId, Place, Rank};

use super::Files;
use crate::Scope;

/// Each rank that can get there, with the runs in which it did. There are none where no probe can tell,
/// and none for which it is infeasible or waived.
type Reached = Vec<(Option<Rank>, u32)>;

#[derive(Serialize)]
pub struct Graph {
    name: String,
    line: u32,
    /// Its id, file, line and the MPI function that it calls.
    nodes: Vec<(NodeId, usize, u32, Option<String>, Reached)>,
    /// From, to and the outcome of a branch.
    edges: Vec<(NodeId, NodeId, Option<String>, Reached)>,
}

pub fn by_file(scope: &Scope, files: &Files, attribution: &Attribution) -> Vec<Vec<Graph>> {
    let (names, mut flows) = (scope.names, BTreeMap::<FunctionId, Vec<(Option<Rank>, &Flow)>>::new());
    scope.evidence.pcfg.flows().for_each(|(id, rank, flow)| flows.entry(id).or_default().push((rank, flow)));
    let mut sites = BTreeMap::<CallRef, Reached>::new();
    let runs = |element: Element| {
        let own = (element, Rounds::default());
        scope.evidence.coverage.status(scope.evidence.pcfg, &own).counts().then(|| attribution.set(&own).0)
    };
    for &(side, end) in scope.evidence.pcfg.ends.keys() {
        sites
            .entry(end.site.call)
            .or_default()
            .extend(runs(Element::Site { side, end }).map(|set| (end.rank, set)));
    }
    let mut graphs = Vec::from_iter(files.all.iter().map(|_| Vec::new()));
    for (id, flows) in flows {
        let function = &names.program.functions[id];
        let reached = |unwatched: bool, element: &dyn Fn(Option<Rank>, &Flow) -> Option<Element>| {
            let own =
                Vec::from_iter(flows.iter().filter_map(|(rank, flow)| Some((*rank, element(*rank, flow)?))));
            let counted =
                own.iter().filter(|_| !unwatched).filter_map(|(rank, own)| Some((*rank, runs(*own)?)));
            (!own.is_empty()).then(|| Reached::from_iter(counted))
        };
        let nodes = function.nodes.entries().filter_map(|(node, own)| {
            let ranks = reached(own.unwatched, &|rank, flow| {
                flow.nodes[node].then_some(Element::Node { function: id, node, rank })
            })?;
            // The sites of a call stand for its node.
            let of_sites = own.call.and_then(|call| sites.get(&CallRef { function: id, call }));
            let ranks = of_sites.cloned().unwrap_or(ranks);
            let call = own.call.map(|call| &function.calls[call]).filter(|call| call.mpi);
            let place = call.map_or(own.place, |call| call.place);
            Some((node, files.at(scope, id, place), place.line, call.map(|call| call.callee.clone()), ranks))
        });
        let edges = function.edges.entries().filter_map(|(edge, own)| {
            let ranks = reached(own.unwatched, &|rank, flow| {
                flow.edges[edge].then_some(Element::Edge { function: id, edge, rank })
            })?;
            Some((own.from, own.to, names.outcome(id, edge), ranks))
        });
        graphs[files.at(scope, id, Place::default())].push(Graph {
            name: function.name.clone(),
            line: function.line,
            nodes: nodes.collect(),
            edges: edges.collect(),
        });
    }
    graphs
}
