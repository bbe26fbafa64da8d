//! The elements that the user has excused from being covered, each with a reason.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use vali_model::{FileId, Function, FunctionId, NodeId, Place, Program, UseId, UseKind};

use crate::{Criterion, Element, IterationPair, Pcfg, Site, View};

/// Elements by their kind and their place. An element must fit all that is given.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// Any one of them.
    pub criteria: Vec<&'static Criterion>,
    /// The end of a path.
    pub file: Option<PathBuf>,
    /// The line on which a function starts stands for the whole function.
    pub lines: Option<RangeInclusive<u32>>,
    pub function: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Waiver {
    /// The file and the line at which it is written.
    pub origin: (PathBuf, u32),
    pub reason: String,
    pub selector: Selector,
    /// If there are any, it is only for these among the selector's elements.
    pub ids: BTreeSet<u64>,
    /// The view that has its ids.
    pub view: Option<View>,
    /// That of its ids' functions when it was written. In another, they would name other elements.
    pub shape: Option<String>,
    /// Its file exists, whether or not this program has code from it.
    pub file_exists: bool,
}

/// An element that one of a waiver's ids names.
#[derive(Clone, Copy, Debug)]
pub struct Named {
    pub rounds: IterationPair,
    pub waiver: usize,
    pub id: u64,
}

/// A waiver is known by its position in `all`.
#[derive(Debug, Default)]
pub struct Waivers {
    /// The files whose comments are left out, since their code has moved after the build.
    pub moved_files: BTreeSet<String>,
    pub all: Vec<Waiver>,
    /// Reports make the ids, so they fill this in.
    pub named: HashMap<Element, Vec<Named>>,
    /// Those with ids in functions that have changed since. Reports fill this in too.
    pub outdated: BTreeSet<usize>,
    at: HashMap<(FileId, u32), Vec<usize>>,
    anywhere: Vec<usize>,
}

/// The waivers of one element.
#[derive(Clone, Debug, Default)]
pub struct Waived {
    /// For all of its iterations.
    pub whole: Option<usize>,
    pub single: BTreeMap<IterationPair, usize>,
}

impl Waived {
    pub fn by(&self, rounds: IterationPair) -> Option<usize> {
        self.single.get(&rounds).copied().or(self.whole)
    }
}

impl Selector {
    pub fn has_place(&self) -> bool {
        self.file.is_some() || self.function.is_some()
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.file.as_ref().is_none_or(|own| Path::new(path).ends_with(own.strip_prefix(".").unwrap_or(own)))
    }

    /// Its lines in one function.
    fn lines_in(&self, program: &Program, id: FunctionId) -> Vec<(FileId, u32)> {
        let function = &program.functions[id];
        let is_named = |name: &String| *name == function.name || name == function.short_name();
        if !self.function.as_ref().is_none_or(is_named) {
            return Vec::new();
        }
        let files = Vec::from_iter(function.files.iter().map(|path| self.has_file(path)));
        if !files.contains(&true) {
            return Vec::new();
        }
        let has_line = |line: u32| self.lines.as_ref().is_none_or(|lines| lines.contains(&line));
        let is_whole =
            files[0] && self.lines.as_ref().is_none_or(|own| *own == (function.line..=function.line));
        let own =
            places(function).filter(|place| is_whole || files[place.file as usize] && has_line(place.line));
        own.map(|place| (program.file_of(id, place), place.line)).collect()
    }

    /// An element of one of its criteria is waived in every criterion that has that same element.
    fn has_kind(&self, pcfg: &Pcfg, element: &Element, by_iteration: bool) -> bool {
        self.criteria.is_empty() || self.criteria.iter().any(|own| own.has_kind(pcfg, element, by_iteration))
    }
}

fn places(function: &Function) -> impl Iterator<Item = Place> {
    let nodes = function.nodes.iter().flat_map(|node| node.lines.iter().copied().chain([node.place]));
    nodes
        .chain(function.edges.iter().map(|edge| edge.place))
        .chain(function.calls.iter().map(|call| call.place))
        .chain(function.defs.iter().map(|def| def.place))
        .chain(function.uses.iter().map(|used| used.place))
        .chain(function.constructs.iter().map(|construct| construct.place))
}

/// The lines of an element's ends, of their callers, and of the blocks that its branch outcomes lead to.
fn lines_of(program: &Program, element: &Element) -> Vec<(FileId, u32)> {
    let functions = &program.functions;
    let block = |id: FunctionId, node: NodeId| {
        let node = &functions[id].nodes[node];
        let own = if node.lines.is_empty() { std::slice::from_ref(&node.place) } else { &node.lines };
        own.iter().map(move |place| (id, *place))
    };
    let site = |site: Site| {
        [site.call].into_iter().chain(site.callers()).map(|call| (call.function, call.get(program).place))
    };
    let usage = |id: FunctionId, used: UseId| {
        let used = &functions[id].uses[used];
        let to =
            if let UseKind::Predicate(edge) = used.kind { Some(functions[id].edges[edge].to) } else { None };
        [(id, used.place)].into_iter().chain(to.into_iter().flat_map(move |to| block(id, to)))
    };
    let mut all = Vec::new();
    match *element {
        Element::Line { file, line, .. } => return vec![(file, line)],
        Element::Node { function, node, .. } => all.extend(block(function, node)),
        Element::Edge { function, edge, .. } => {
            let edge = &functions[function].edges[edge];
            all.extend(block(function, edge.to).chain([(function, edge.place)]));
        }
        Element::Pair { function, used, def, .. } => {
            all.extend(
                usage(function, used).chain(def.map(|def| (function, functions[function].defs[def].place))),
            );
        }
        Element::Def { function, def, .. } => all.push((function, functions[function].defs[def].place)),
        Element::Site { end, .. } | Element::Event { end, .. } | Element::Fill { end } => {
            all.extend(site(end.site))
        }
        Element::Message { send, receive, def, used } => {
            let sender = send.site.call.function;
            all.extend(site(send.site).chain(site(receive.site)));
            all.extend(def.map(|def| (sender, functions[sender].defs[def].place)));
            all.extend(used.into_iter().flat_map(|used| usage(receive.site.call.function, used)));
        }
        Element::Collective { site: own, .. } => all.extend(site(own)),
        Element::Construct { function, construct, .. } => {
            all.push((function, functions[function].constructs[construct as usize].place))
        }
    }
    all.into_iter().map(|(id, place)| (program.file_of(id, place), place.line)).collect()
}

impl Waivers {
    pub fn new(program: &Program, all: Vec<Waiver>) -> Waivers {
        let mut waivers = Waivers::default();
        for (index, Waiver { selector, .. }) in all.iter().enumerate() {
            if !selector.has_place() {
                waivers.anywhere.push(index);
                continue;
            }
            let lines = program.functions.ids().flat_map(|id| selector.lines_in(program, id));
            for line in BTreeSet::from_iter(lines) {
                waivers.at.entry(line).or_default().push(index);
            }
        }
        Waivers { all, ..waivers }
    }

    /// Those whose selectors have `element`, by itself or `by_iteration`. They may not have its id.
    pub fn selecting(&self, pcfg: &Pcfg, element: &Element, by_iteration: bool) -> Vec<usize> {
        let mut found = self.anywhere.clone();
        if !self.at.is_empty() {
            found.extend(
                lines_of(pcfg.program, element).iter().filter_map(|line| self.at.get(line)).flatten(),
            );
        }
        found.sort_unstable();
        found.dedup();
        found.retain(|index| self.all[*index].selector.has_kind(pcfg, element, by_iteration));
        found
    }
}

impl Pcfg<'_> {
    /// The waivers for `element` up to its `last` iterations, or for the element itself if those are 0.
    pub fn waived(&self, element: &Element, last: IterationPair) -> Waived {
        let (waivers, by_iteration) = (&self.waivers, last != IterationPair::default());
        let is_within = |own: &&Named| {
            own.rounds.is_within(last) && (own.rounds != IterationPair::default()) == by_iteration
        };
        let named = waivers.named.get(element).into_iter().flatten().filter(is_within);
        let mut selecting = waivers.selecting(self, element, by_iteration).into_iter();
        Waived {
            whole: selecting.find(|index| waivers.all[*index].ids.is_empty()),
            single: named.map(|own| (own.rounds, own.waiver)).collect(),
        }
    }
}
