//! Proves elements infeasible. Each proof is made when it is first asked for.
//!
//! A [`machine`] follows each class of ranks from `main`, on a [`scene`]'s slice of the program. Its states
//! make a [`script`], in which [`matches`] finds the envelopes that fit and [`streams`] counts messages.
//! For one size of job, [`orders`] runs the machines against each other. [`paths`] is for def-use pairs.

mod budget;
mod classes;
mod ends;
mod limits;
mod machine;
mod matches;
mod open;
mod orders;
mod paths;
mod reasons;
mod scene;
mod script;
mod sights;
mod streams;
mod talk;
mod values;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use vali_model::{DefId, FunctionId, Place, Rank, UseId};

pub use open::IterationSet;

use crate::{CallRef, Element, End, Flow, IterationPair, Pcfg, Site};
use budget::{Attempt, Budget};
use limits::{ends_of, has_site};
use reasons::Reasons;
use talk::Talk;

type Map<K, V> = HashMap<K, V, FixedState>;
type Set<T> = HashSet<T, FixedState>;
/// Gives each value a number.
type Numbering<T> = indexmap::IndexSet<T, FixedState>;

/// Writes a place as the report does, such as `gcd.c:18`.
pub type Spell<'a> = &'a dyn Fn(FunctionId, Place) -> String;

/// The programs of one report share the budget, but each gets at least one of so many parts.
const MAX_PROGRAM_PARTS: u64 = 10;
/// The def-use pairs of each function get one of so many.
const FUNCTION_PARTS: u64 = 50;

type Pairs = Set<(DefId, UseId)>;

#[derive(Default)]
pub(crate) struct Proofs {
    talks: Vec<OnceLock<Talk>>,
    /// By the address of the flow, which ranks share.
    pairs: Map<usize, (FunctionId, OnceLock<Attempt<Pairs>>)>,
    /// Where ranks are folded, the edges that each class of them may take.
    pub ways: HashMap<FunctionId, BTreeSet<Vec<bool>>>,
}

impl Proofs {
    pub fn prepare<'f>(&mut self, images: usize, flows: impl Iterator<Item = (FunctionId, &'f Arc<Flow>)>) {
        self.talks = (0..images).map(|_| OnceLock::new()).collect();
        self.pairs = flows.map(|(id, flow)| (Arc::as_ptr(flow).addr(), (id, OnceLock::new()))).collect();
    }
}

impl Pcfg<'_> {
    /// How many steps the proofs may take for one program.
    pub const PROOF_BUDGET: u64 = 20_000_000;

    /// With 0, nothing is proved.
    pub fn with_proof_budget(mut self, steps: u64) -> Self {
        self.proof_budget = steps;
        self
    }

    fn talk(&self, image: usize) -> &Talk {
        let images = &self.program.images;
        let programs = images.iter().filter(|image| image.has_main).count() as u64;
        let steps = self.proof_budget / programs.clamp(1, MAX_PROGRAM_PARTS);
        self.proofs.talks[image].get_or_init(|| Talk::new(self, &images[image], steps))
    }

    /// Makes the proofs about messages now, rather than when they are first asked for.
    pub fn prove(&self) {
        (0..self.program.images.len())
            .filter(|_| self.proof_budget > 0)
            .for_each(|image| _ = self.talk(image));
    }

    /// The proofs of the images that have an element's sends and receives. There are none for an end in a
    /// library, since what one `main` does says nothing of the library's other callers.
    fn talks(&self, element: &Element) -> impl Iterator<Item = &Talk> {
        let (ends, images) = (ends_of(element), &self.program.images);
        let is_in_library = ends.iter().any(|(_, end)| {
            images.iter().any(|image| !image.has_main && image.functions.contains(&end.site.call.function))
        });
        let is_provable = !ends.is_empty() && !is_in_library;
        let has_ends = move |image: &usize| {
            is_provable && ends.iter().all(|(_, end)| has_site(&images[*image], &end.site))
        };
        (0..images.len()).filter(has_ends).map(|image| self.talk(image))
    }

    fn contradicted(&self, function: FunctionId, rank: Option<Rank>) -> Option<&Pairs> {
        let flow = self.flow(function, rank)?;
        let prove = || {
            let ways = self
                .proofs
                .ways
                .get(&function)
                .map_or(vec![&*flow.edges], |ways| ways.iter().map(Vec::as_slice).collect());
            let budget = &mut Budget::new(self.proof_budget / FUNCTION_PARTS);
            paths::contradicted(&self.program.functions[function], flow, &ways, budget)
        };
        self.proofs.pairs.get(&std::ptr::from_ref(flow).addr())?.1.get_or_init(prove).as_ref().ok()
    }

    /// The sync edges of the sends in one function.
    fn edges_from(&self, function: FunctionId) -> impl Iterator<Item = (End, End)> {
        let first = |function| End {
            site: Site { call: CallRef { function, call: Default::default() }, via: Default::default() },
            rank: None,
        };
        let onward = self.sync_edges.range((first(function), first(FunctionId::default()))..);
        onward.take_while(move |(send, _)| send.site.call.function == function).copied()
    }

    /// The iterations at which a required element may happen.
    pub fn open(&self, element: &Element) -> IterationSet {
        let is_closed = match *element {
            _ if self.proof_budget == 0 => return IterationSet::all(),
            Element::Pair { function, used, def: Some(def), rank } => {
                self.is_closed(function, rank, def, used)
            }
            Element::Def { function, def, rank, across } => !self.has_open_use(function, rank, def, across),
            _ => self.contradiction(element).is_some(),
        };
        let left = |talk: &Talk| {
            talk.limits(element).iter().fold(IterationSet::all(), |open, (_, limit)| open.meet(limit))
        };
        if is_closed {
            IterationSet::none()
        } else {
            self.talks(element).map(left).reduce(|a, b| a.join(&b)).unwrap_or_else(IterationSet::all)
        }
    }

    /// A sentence, for iterations that are not [`Pcfg::open`].
    pub fn why_infeasible(&self, element: &Element, rounds: IterationPair, spell: Spell) -> String {
        let reasons = |element| Reasons { pcfg: self, element, rounds, spell };
        if let Element::Message { send, receive, def: Some(_), .. } = *element {
            let edge = Element::Message { send, receive, def: None, used: None };
            if !self.open(&edge).contains(rounds) {
                return self.why_infeasible(&edge, rounds, spell);
            }
        }
        let Some(talk) = self.talks(element).next() else { return reasons(element).of_paths() };
        let mut left = IterationSet::all();
        let excludes = |(cause, limit): (_, IterationSet)| {
            left = left.meet(&limit);
            (!left.contains(rounds)).then_some(cause)
        };
        let cause =
            self.contradiction(element).or_else(|| talk.limits(element).into_iter().find_map(excludes));
        cause.map_or(String::new(), |cause| reasons(element).of(cause, talk))
    }

    /// What the proofs that have been made had to leave out, for the report's warnings.
    pub fn proof_limits(&self, spell: Spell) -> Vec<String> {
        let is_cut = |pairs: &OnceLock<Attempt<Pairs>>| pairs.get().is_some_and(Result::is_err);
        let functions = BTreeSet::from_iter(
            self.proofs.pairs.values().filter(|(_, pairs)| is_cut(pairs)).map(|(id, _)| *id),
        );
        let mut parts = Vec::new();
        if self.proofs.talks.iter().filter_map(OnceLock::get).any(|talk| talk.has_run_out) {
            parts.push("messages".to_string());
        }
        if let Some(first) = functions.first() {
            let (own, others) = (&self.program.functions[*first], functions.len() - 1);
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            parts.push(format!(
                "the def-use pairs of `{}` ({}){others}",
                own.name,
                spell(*first, Place { file: 0, line: own.line })
            ));
        }
        let advice = "so some uncovered elements may be infeasible; a larger --proof-budget may prove more";
        Vec::from_iter(
            (!parts.is_empty())
                .then(|| format!("proofs about {} ran out of budget, {advice}", parts.join(", and about "))),
        )
    }
}
