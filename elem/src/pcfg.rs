//! The parallel control flow graph: each rank's part of the program, and the sync edges between them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use vali_model::{EdgeId, FunctionId, Image, Program, Rank, Table};

use crate::calls::CallGraph;
use crate::depth::Depths;
use crate::entries;
use crate::matching::{self, Endpoint};
use crate::proof::Proofs;
use crate::ranks::{self, Reach};
use crate::{CallRef, Element, End, Flow, IterationPair, Side, Site, View, Waivers};

const MAX_SYNC_EDGES: usize = 5_000_000;

pub struct Pcfg<'a> {
    pub program: &'a Program,
    pub view: View,
    /// Each send, receive and collective, and whether it can have a partner: false for `MPI_PROC_NULL`.
    pub ends: BTreeMap<(Side, End), bool>,
    /// From a send to a receive.
    pub sync_edges: BTreeSet<(End, End)>,
    pub waivers: Waivers,
    flows: BTreeMap<(FunctionId, Option<Rank>), Arc<Flow>>,
    with_sites: HashSet<(CallRef, Option<Rank>)>,
    depths: Depths,
    in_teams: BTreeSet<FunctionId>,
    pub(crate) proof_budget: u64,
    pub(crate) proofs: Proofs,
}

impl<'a> Pcfg<'a> {
    /// `seen` are the sites in recorded runs. Those that start at an indirect call are known only so.
    pub fn new(program: &'a Program, view: View, seen: &HashSet<End>) -> Result<Self> {
        view.check()?;
        for role in &view.roles {
            ensure!(
                program.functions.iter().any(|f| role.names(f)),
                "no measured function is named `{}`",
                role.function
            );
        }
        let graphs = Vec::from_iter(program.images.iter().map(|image| CallGraph::new(program, image)));
        let depths = Depths::new(program, &graphs);
        let (ends, sync_edges, waivers, flows, with_sites) = Default::default();
        let in_teams = graphs.iter().flat_map(|graph| graph.in_teams(program)).collect();
        let proof_budget = view.proof_budget;
        let mut pcfg = Pcfg {
            program,
            view,
            ends,
            sync_edges,
            waivers,
            flows,
            with_sites,
            depths,
            in_teams,
            proof_budget,
            proofs: Proofs::default(),
        };
        let mut taken = BTreeMap::new();
        for (image, graph) in program.images.iter().zip(&graphs) {
            let reaches = ranks::infer(program, image, graph, &pcfg.view, seen);
            pcfg.connect(image, &reaches)?;
            for reach in reaches {
                for (function, edges) in reach.edges {
                    if pcfg.view.ranks.is_none() {
                        pcfg.proofs.ways.entry(function).or_default().insert(edges.to_vec());
                    }
                    let all: &mut Table<EdgeId, bool> =
                        taken.entry((function, reach.class.owner)).or_insert_with(|| edges.clone());
                    edges.entries().for_each(|(edge, open)| all[edge] |= open);
                }
            }
        }
        entries::prefer_known_callers(&mut pcfg.ends, &mut pcfg.sync_edges, seen);
        if pcfg.view.ranks.is_none() {
            taken = program
                .functions
                .entries()
                .map(|(id, function)| ((id, None), function.edges.filled(true)))
                .collect();
        }
        pcfg.add_flows(&taken);
        pcfg.proofs.prepare(program.images.len(), pcfg.flows.iter().map(|((id, _), flow)| (*id, flow)));

        for (_, end) in pcfg.ends.keys() {
            let (k, depth) = (pcfg.view.k, pcfg.depth(&end.site));
            let fits = k.checked_pow(depth).is_some_and(|iterations| iterations <= View::MAX_ITERATIONS);
            ensure!(
                fits,
                "-k {k} asks for more than {} iterations of a call in {depth} loops; lower -k or --max-depth",
                View::MAX_ITERATIONS
            );
        }
        Ok(pcfg)
    }

    /// Ranks that take the same edges of a function share its data flow.
    fn add_flows(&mut self, taken: &BTreeMap<(FunctionId, Option<Rank>), Table<EdgeId, bool>>) {
        let distinct: HashSet<(FunctionId, &[bool])> =
            taken.iter().map(|((id, _), edges)| (*id, &**edges)).collect();
        let flow = |(id, edges): (FunctionId, &[bool])| {
            Arc::new(Flow::new(&self.program.functions[id], edges.to_vec().into()))
        };
        let flows: HashMap<_, _> = distinct.into_par_iter().map(|key| (key, flow(key))).collect();
        self.flows =
            taken.iter().map(|(key, edges)| (*key, Arc::clone(&flows[&(key.0, &**edges)]))).collect();
    }

    fn connect(&mut self, image: &Image, reaches: &[Reach]) -> Result<()> {
        let (mut sends, mut receives) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for Reach { class, sites, .. } in reaches {
            for (site, arguments) in sites {
                let (end, Some(function)) =
                    (End { site: *site, rank: class.owner }, site.call.get(self.program).mpi_function())
                else {
                    continue;
                };
                self.with_sites.insert((site.call, end.rank));
                for side in Side::of(function) {
                    let endpoint = Endpoint::new(end, side, class.rank, function, arguments, image.mpi);
                    *self.ends.entry((side, end)).or_default() |= endpoint.is_some();
                    match (side, endpoint) {
                        (Side::Send, Some(send)) => _ = sends.insert(send),
                        (Side::Receive, Some(receive)) => {
                            _ = receives.entry(receive.rank()).or_default().insert(receive)
                        }
                        _ => {}
                    }
                }
            }
        }
        for send in &sends {
            let candidates = match send.partner() {
                Some(rank) => Vec::from_iter([Some(rank), None].iter().filter_map(|rank| receives.get(rank))),
                None => receives.values().collect(),
            };
            let matches =
                candidates.into_iter().flatten().filter(|receive| matching::may_match(send, receive));
            self.sync_edges.extend(matches.map(|receive| (send.end, receive.end)));
            ensure!(
                self.sync_edges.len() <= MAX_SYNC_EDGES,
                "there are more than {MAX_SYNC_EDGES} sync edges; leave out -n, or lower --context"
            );
        }
        Ok(())
    }

    /// Each function with each rank that may enter it.
    pub fn flows(&self) -> impl Iterator<Item = (FunctionId, Option<Rank>, &Flow)> {
        self.flows.iter().map(|((function, rank), flow)| (*function, *rank, &**flow))
    }

    pub fn flow(&self, function: FunctionId, rank: Option<Rank>) -> Option<&Flow> {
        self.flows.get(&(function, rank)).map(|flow| &**flow)
    }

    /// Whether a call's sites stand for its node.
    pub fn has_sites(&self, call: CallRef, rank: Option<Rank>) -> bool {
        self.with_sites.contains(&(call, rank))
    }

    /// Whether direct calls lead to it from an OpenMP parallel construct.
    pub fn runs_in_teams(&self, function: FunctionId) -> bool {
        self.in_teams.contains(&function)
    }

    /// A site's `d`.
    pub fn depth(&self, site: &Site) -> u32 {
        self.depths.of(self.program, site).min(self.view.max_depth)
    }

    /// A site's `k^d`, or 0 if it is in no loop.
    pub fn iterations(&self, site: &Site) -> u32 {
        Some(self.depth(site)).filter(|depth| *depth > 0).map_or(0, |depth| self.view.k.saturating_pow(depth))
    }

    /// The last iterations at which the loop criteria require `element`, if they require it.
    pub fn last_rounds(&self, element: &Element) -> Option<IterationPair> {
        let last = |end: &End| Some(self.iterations(&end.site)).filter(|last| *last > 0);
        match element {
            Element::Event { side: Side::Send, end } => Some(IterationPair::new(last(end)?, 0)),
            Element::Event { end, .. } | Element::Fill { end } => Some(IterationPair::new(0, last(end)?)),
            Element::Message { send, receive, .. } => Some(IterationPair::new(last(send)?, last(receive)?)),
            _ => None,
        }
    }
}
