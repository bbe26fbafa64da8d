//! The crate's entry point: a program's parallel control flow graph (PCFG), together with the proofs about
//! its elements and the user's waivers. The graph itself is in `graph.rs`.

use std::collections::HashSet;
use std::ops::Deref;

use anyhow::Result;
use vali_model::Program;

use crate::proof::{ProofCache, Prover};
use crate::{Element, End, Graph, IterationPair, IterationSet, PlaceNamer, View, Waived, Waivers};

/// A program's PCFG with its proofs and waivers. It dereferences to its [`Graph`].
/// Each proof is made when it is first needed, and then kept.
pub struct Pcfg<'a> {
    graph: Graph<'a>,
    pub waivers: Waivers,
    proofs: ProofCache,
}

impl<'a> Deref for Pcfg<'a> {
    type Target = Graph<'a>;

    fn deref(&self) -> &Graph<'a> {
        &self.graph
    }
}

impl<'a> Pcfg<'a> {
    /// `seen` are the sites in recorded runs. Only a run shows the sites below a call through a pointer.
    pub fn new(program: &'a Program, view: View, seen: &HashSet<End>) -> Result<Self> {
        let graph = Graph::new(program, view, seen)?;
        let proofs = ProofCache::new(&graph);
        Ok(Pcfg { graph, waivers: Waivers::default(), proofs })
    }

    fn prover(&self) -> Prover<'_> {
        Prover { graph: &self.graph, cache: &self.proofs }
    }

    /// Makes the proofs about messages now, rather than when they are first needed.
    pub fn prove(&self) {
        self.prover().prove_messages();
    }

    /// The iterations of a required element that no proof rules out. The answer does not depend on what
    /// was asked before, since each proof has a budget of its own.
    pub fn feasible_iterations(&self, element: &Element) -> IterationSet {
        self.prover().feasible(element)
    }

    /// A sentence that says why `element` can't happen at `iterations`, which must be infeasible.
    pub fn why_infeasible(&self, element: &Element, iterations: IterationPair, namer: PlaceNamer) -> String {
        self.prover().why_infeasible(element, iterations, namer)
    }

    /// Warnings about those of the proofs made so far that ran out of budget. Call this after asking for
    /// the verdicts: it then warns of just the proofs that those verdicts needed, and makes no others.
    pub fn budget_warnings_so_far(&self, namer: PlaceNamer) -> Vec<String> {
        self.prover().budget_warning(namer).into_iter().collect()
    }

    /// The waivers for `element` up to its `last` iterations, or for the element as a whole if those are 0.
    pub fn waived(&self, element: &Element, last: IterationPair) -> Waived {
        self.waivers.of(&self.graph, element, last)
    }
}
