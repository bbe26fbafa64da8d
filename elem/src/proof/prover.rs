//! Gives the verdict on one element, by combining the proofs about def-use pairs and about messages.
//! Proofs are made when they are first needed: those about messages for a whole image (an executable with its
//! libraries) at once, and those about def-use pairs for one function at a time.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use vali_model::{DefId, FunctionId, Image, Place, Rank, UseId, UseKind};

use super::budget::{Attempt, Budget};
use super::def_use_paths::{self, DefUsePairs};
use super::iteration_set::IterationSet;
use super::limits::{Cause, ends_of};
use super::message_proofs::MessageProofs;
use super::wording::PlaceNamer;
use crate::{Element, End, Graph, Site};

/// The programs of one report share the budget, but each gets at least one of so many parts.
const MAX_PROGRAM_PARTS: u64 = 10;
/// The def-use pairs of each function get one of so many parts of the budget, on top of what messages get.
/// With `-n`, ranks that take different edges of the function each get such a part.
const FUNCTION_PARTS: u64 = 50;

/// The proofs that have been made so far.
pub struct ProofCache {
    /// The proofs about messages, by the position of the image in the program.
    messages: Vec<OnceLock<MessageProofs>>,
    /// The infeasible def-use pairs, by the position in `Graph::distinct_flows`.
    pairs: Vec<OnceLock<Attempt<DefUsePairs>>>,
}

impl ProofCache {
    pub fn new(graph: &Graph) -> ProofCache {
        ProofCache {
            messages: graph.program.images.iter().map(|_| OnceLock::new()).collect(),
            pairs: graph.distinct_flows.iter().map(|_| OnceLock::new()).collect(),
        }
    }
}

/// Answers questions about a graph's elements, and keeps the proofs that it makes in `cache`.
#[derive(Clone, Copy)]
pub struct Prover<'a> {
    pub graph: &'a Graph<'a>,
    pub cache: &'a ProofCache,
}

fn has_site(image: &Image, site: &Site) -> bool {
    site.callers().chain([site.call]).all(|call| image.functions.contains(&call.function))
}

impl<'a> Prover<'a> {
    /// The iterations at which a required element may happen.
    pub fn feasible(self, element: &Element) -> IterationSet {
        if self.graph.view.proof_budget == 0 {
            return IterationSet::all();
        }
        let is_ruled_out_by_paths = match *element {
            Element::Pair { function, used, def: Some(def), rank } => {
                self.is_infeasible_pair(function, rank, def, used)
            }
            Element::Def { function, def, rank, across } => {
                !self.has_feasible_use(function, rank, def, across)
            }
            _ => self.message_path_cause(element).is_some(),
        };
        if is_ruled_out_by_paths {
            return IterationSet::none();
        }
        let feasible_in = |proofs: &MessageProofs| {
            proofs
                .limits(element)
                .iter()
                .fold(IterationSet::all(), |left, limit| left.intersection(&limit.leaves))
        };
        // An element that several programs have is feasible if it is so in any of them.
        let by_image = self.message_proofs_for(element).map(feasible_in);
        by_image.reduce(|union, feasible| union.union(&feasible)).unwrap_or_else(IterationSet::all)
    }

    pub fn prove_messages(self) {
        if self.graph.view.proof_budget > 0 {
            for image in 0..self.graph.program.images.len() {
                self.message_proofs(image);
            }
        }
    }

    fn message_proofs(self, image: usize) -> &'a MessageProofs {
        self.cache.messages[image].get_or_init(|| {
            let images = &self.graph.program.images;
            let programs = images.iter().filter(|image| image.has_main).count() as u64;
            let steps = self.graph.view.proof_budget / programs.clamp(1, MAX_PROGRAM_PARTS);
            MessageProofs::new(self.graph, &images[image], steps)
        })
    }

    /// The proofs of the images that have an element's sends and receives. There are none for an end in a
    /// library, since what one `main` does says nothing of the library's other callers.
    pub(super) fn message_proofs_for(self, element: &Element) -> impl Iterator<Item = &'a MessageProofs> {
        let ends = ends_of(element);
        let images = &self.graph.program.images;
        let is_in_library = ends.iter().any(|(_, end)| {
            images.iter().any(|image| !image.has_main && image.functions.contains(&end.site.call.function))
        });
        let is_provable = !ends.is_empty() && !is_in_library;
        let has_ends = move |image: &usize| {
            is_provable && ends.iter().all(|(_, end)| has_site(&images[*image], &end.site))
        };
        (0..images.len()).filter(has_ends).map(move |image| self.message_proofs(image))
    }

    /// `None` if the rank never enters the function, or the proof ran out of budget.
    fn infeasible_pairs(self, function: FunctionId, rank: Option<Rank>) -> Option<&'a DefUsePairs> {
        let id = self.graph.flow_id(function, rank)?;
        let prove = || {
            let (_, flow) = &self.graph.distinct_flows[id];
            // Where ranks are folded, the flow has every edge. Taking the edges of one group of ranks at a
            // time proves more.
            let edge_sets = match self.graph.edges_by_group.get(&function) {
                Some(by_group) => by_group.iter().map(Vec::as_slice).collect(),
                None => vec![&*flow.edges],
            };
            let mut budget = Budget::new(self.graph.view.proof_budget / FUNCTION_PARTS);
            def_use_paths::infeasible_pairs(
                &self.graph.program.functions[function],
                flow,
                &edge_sets,
                &mut budget,
            )
        };
        self.cache.pairs[id].get_or_init(prove).as_ref().ok()
    }

    fn is_infeasible_pair(self, function: FunctionId, rank: Option<Rank>, def: DefId, used: UseId) -> bool {
        self.infeasible_pairs(function, rank).is_some_and(|pairs| pairs.contains(&(def, used)))
    }

    /// The def of a message if no path within its function joins it to the send, or else the use if no path
    /// joins the receive to it.
    pub(super) fn message_path_cause(self, element: &Element) -> Option<Cause> {
        let Element::Message { send, receive, def, used } = *element else { return None };
        let functions = &self.graph.program.functions;
        let has_infeasible_pairs = |end: End| {
            self.infeasible_pairs(end.site.call.function, end.rank).is_some_and(|pairs| !pairs.is_empty())
        };
        if let Some(def) = def
            && has_infeasible_pairs(send)
        {
            let call = send.site.call;
            let mut buffer_uses = functions[call.function]
                .uses
                .entries()
                .filter(|(_, used)| used.kind == UseKind::Send(call.call));
            if buffer_uses.all(|(used, _)| self.is_infeasible_pair(call.function, send.rank, def, used)) {
                return Some(Cause::Def(def));
            }
        }
        if let Some(used) = used
            && has_infeasible_pairs(receive)
        {
            let call = receive.site.call;
            let reaching =
                self.graph.flow(call.function, receive.rank).map_or(&[][..], |flow| &flow.reaching[used]);
            let mut message_defs = reaching
                .iter()
                .filter(|def| functions[call.function].defs[**def].carries.contains(&call.call));
            if message_defs.all(|def| self.is_infeasible_pair(call.function, receive.rank, *def, used)) {
                return Some(Cause::Use(used));
            }
        }
        None
    }

    /// Whether any of the elements that would cover a def is feasible. With `across`, only a use at the other
    /// end of a message covers it.
    fn has_feasible_use(self, function: FunctionId, rank: Option<Rank>, def: DefId, across: bool) -> bool {
        let graph = self.graph;
        let Some(flow) = graph.flow(function, rank) else { return true };
        if !across {
            let Some(infeasible) = self.infeasible_pairs(function, rank) else { return true };
            let is_send =
                |used: UseId| matches!(graph.program.functions[function].uses[used].kind, UseKind::Send(_));
            if flow.uses_of(def).any(|used| !is_send(used) && !infeasible.contains(&(def, used))) {
                return true;
            }
        }
        let covers_def = |element: &Element| match *element {
            Element::Message { def: carried, used, .. } => carried == Some(def) && used.is_some() == across,
            _ => false,
        };
        graph
            .sync_edges_from(function)
            .filter(|(send, _)| send.rank == rank && graph.sent_defs(*send).contains(&def))
            .flat_map(|(send, receive)| graph.elements_on(send, receive))
            .filter(covers_def)
            .any(|element| !self.feasible(&element).is_empty())
    }

    /// A warning if any of the proofs that have been made so far ran out of budget.
    pub fn budget_warning(self, namer: PlaceNamer) -> Option<String> {
        let mut subjects = Vec::new();
        if self.cache.messages.iter().filter_map(OnceLock::get).any(|proofs| proofs.ran_out_of_budget) {
            subjects.push("messages".to_string());
        }
        let given_up: BTreeSet<FunctionId> = (self.graph.distinct_flows.iter().zip(&self.cache.pairs))
            .filter(|(_, pairs)| pairs.get().is_some_and(Result::is_err))
            .map(|((function, _), _)| *function)
            .collect();
        if let Some(&first) = given_up.first() {
            let function = &self.graph.program.functions[first];
            let place = namer(first, Place { file: 0, line: function.line });
            let others = match given_up.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            subjects.push(format!("the def-use pairs of `{}` ({place}){others}", function.name));
        }
        if subjects.is_empty() {
            return None;
        }
        let advice = "so some uncovered elements may be infeasible; a larger --proof-budget may prove more";
        Some(format!("proofs about {} ran out of budget, {advice}", subjects.join(", and about ")))
    }
}
