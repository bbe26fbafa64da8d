//! Finds the elements that the user has excused from being covered. A waiver selects elements by criterion
//! and place, and may narrow those down by id. `vali-exec` reads waivers from files and comments.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use vali_model::{FileId, Function, FunctionId, NodeId, Place, Program, UseId, UseKind};

use crate::{Criterion, Element, Graph, IterationPair, Site, View};

/// Elements by their kind and their place. An element must fit all that is given.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// The element must belong to one of these. An empty list allows every criterion.
    pub criteria: Vec<&'static Criterion>,
    /// The last components of the file's path.
    pub file: Option<PathBuf>,
    /// A range of just the line on which a function starts stands for the whole function. [`Waivers`] ignores
    /// the range unless a file or a function is given too.
    pub lines: Option<RangeInclusive<u32>>,
    pub function: Option<String>,
}

/// One entry of the waiver file, or one waiver comment in a source.
#[derive(Clone, Debug, Default)]
pub struct Waiver {
    /// The file and the line at which it is written.
    pub origin: (PathBuf, u32),
    pub reason: String,
    pub selector: Selector,
    /// If there are any ids, the waiver is only for those among the selector's elements.
    pub ids: BTreeSet<u64>,
    /// The view in which the ids were made.
    pub view: Option<View>,
    /// A hash of the functions that the ids lie in, from when the waiver was written. Once that hash has
    /// changed, the same ids would name other elements.
    pub shape: Option<String>,
    /// The selector's file exists, whether or not this program has code from it.
    pub file_exists: bool,
}

/// An element that one of a waiver's ids names.
#[derive(Clone, Copy, Debug)]
pub struct WaivedById {
    pub iterations: IterationPair,
    /// The waiver's position in [`Waivers::all`].
    pub waiver: usize,
    pub id: u64,
}

/// The waivers of one program, indexed by line. A waiver is known by its position in `all`.
#[derive(Debug, Default)]
pub struct Waivers {
    /// The files whose waiver comments are left out of `all`, since their code has moved after the build.
    pub moved_files: BTreeSet<String>,
    pub all: Vec<Waiver>,
    /// The elements that ids name. `vali-eval` makes the ids, so it fills this in.
    pub named: HashMap<Element, Vec<WaivedById>>,
    /// The waivers whose ids are in functions that have changed since. `vali-eval` fills this in too.
    pub outdated: BTreeSet<usize>,
    /// The waivers that select each line.
    by_line: HashMap<(FileId, u32), Vec<usize>>,
    /// The waivers that name no place.
    anywhere: Vec<usize>,
}

/// The waivers of one element, by their positions in [`Waivers::all`].
#[derive(Clone, Debug, Default)]
pub struct Waived {
    /// The first waiver without ids that selects the element. It holds for all iterations.
    pub whole: Option<usize>,
    /// The waivers that name the element by id, each under the iterations of that id.
    pub single: BTreeMap<IterationPair, usize>,
}

impl Waived {
    /// The waiver that applies at these iterations.
    pub fn by(&self, iterations: IterationPair) -> Option<usize> {
        self.single.get(&iterations).copied().or(self.whole)
    }
}

impl Selector {
    pub fn has_place(&self) -> bool {
        self.file.is_some() || self.function.is_some()
    }

    /// Whether the selector allows this path. Without a `file` it allows every path.
    pub fn has_file(&self, path: &str) -> bool {
        let Some(suffix) = &self.file else { return true };
        Path::new(path).ends_with(suffix.strip_prefix(".").unwrap_or(suffix))
    }

    /// The lines that the selector picks in one function.
    fn lines_in(&self, program: &Program, id: FunctionId) -> Vec<(FileId, u32)> {
        let function = &program.functions[id];
        let is_named = |name: &String| *name == function.name || name == function.short_name();
        if !self.function.as_ref().is_none_or(is_named) {
            return Vec::new();
        }
        let is_file_selected: Vec<bool> = function.files.iter().map(|path| self.has_file(path)).collect();
        if !is_file_selected.contains(&true) {
            return Vec::new();
        }
        let has_line = |line: u32| self.lines.as_ref().is_none_or(|lines| lines.contains(&line));
        let is_whole_function = is_file_selected[0]
            && self.lines.as_ref().is_none_or(|lines| *lines == (function.line..=function.line));
        places(function)
            .filter(|place| {
                is_whole_function || is_file_selected[place.file as usize] && has_line(place.line)
            })
            .map(|place| (program.file_of(id, place), place.line))
            .collect()
    }

    /// An element of one of its criteria is waived in every criterion that has that same element.
    fn has_kind(&self, graph: &Graph, element: &Element, by_iteration: bool) -> bool {
        self.criteria.is_empty()
            || self.criteria.iter().any(|criterion| criterion.has_kind(graph, element, by_iteration))
    }
}

/// Every place in a function that an element may stand at.
fn places(function: &Function) -> impl Iterator<Item = Place> {
    let nodes = function.nodes.iter().flat_map(|node| node.lines.iter().copied().chain([node.place]));
    nodes
        .chain(function.edges.iter().map(|edge| edge.place))
        .chain(function.calls.iter().map(|call| call.place))
        .chain(function.defs.iter().map(|def| def.place))
        .chain(function.uses.iter().map(|used| used.place))
        .chain(function.constructs.iter().map(|construct| construct.place))
}

/// The lines by which a waiver can select an element: those of its nodes, defs, uses and MPI calls, of the
/// callers in its sites, and of the blocks that its edges lead to.
fn lines_of(program: &Program, element: &Element) -> Vec<(FileId, u32)> {
    let functions = &program.functions;
    let block_lines = |id: FunctionId, node: NodeId| {
        let node = &functions[id].nodes[node];
        let lines = if node.lines.is_empty() { std::slice::from_ref(&node.place) } else { &node.lines };
        lines.iter().map(move |place| (id, *place))
    };
    let site_lines = |site: Site| {
        [site.call].into_iter().chain(site.callers()).map(|call| (call.function, call.get(program).place))
    };
    let use_lines = |id: FunctionId, used: UseId| {
        let used = &functions[id].uses[used];
        let target = match used.kind {
            UseKind::Predicate(edge) => Some(functions[id].edges[edge].to),
            _ => None,
        };
        [(id, used.place)].into_iter().chain(target.into_iter().flat_map(move |node| block_lines(id, node)))
    };
    let mut all = Vec::new();
    match *element {
        Element::Line { file, line, .. } => return vec![(file, line)],
        Element::Node { function, node, .. } => all.extend(block_lines(function, node)),
        Element::Edge { function, edge, .. } => {
            let edge = &functions[function].edges[edge];
            all.extend(block_lines(function, edge.to).chain([(function, edge.place)]));
        }
        Element::Pair { function, used, def, .. } => {
            all.extend(
                use_lines(function, used)
                    .chain(def.map(|def| (function, functions[function].defs[def].place))),
            );
        }
        Element::Def { function, def, .. } => all.push((function, functions[function].defs[def].place)),
        Element::Site { end, .. } | Element::Event { end, .. } | Element::ReceiveDef { end } => {
            all.extend(site_lines(end.site))
        }
        Element::Message { send, receive, def, used } => {
            let sender = send.site.call.function;
            all.extend(site_lines(send.site).chain(site_lines(receive.site)));
            all.extend(def.map(|def| (sender, functions[sender].defs[def].place)));
            all.extend(used.into_iter().flat_map(|used| use_lines(receive.site.call.function, used)));
        }
        Element::Collective { site, .. } => all.extend(site_lines(site)),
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
                waivers.by_line.entry(line).or_default().push(index);
            }
        }
        Waivers { all, ..waivers }
    }

    /// The positions of the waivers whose selectors fit `element`, whatever their ids, in ascending order.
    /// `by_iteration` says whether the element is meant at single iterations, or as a whole.
    pub fn selecting(&self, graph: &Graph, element: &Element, by_iteration: bool) -> Vec<usize> {
        let mut found = self.anywhere.clone();
        if !self.by_line.is_empty() {
            found.extend(
                lines_of(graph.program, element).iter().filter_map(|line| self.by_line.get(line)).flatten(),
            );
        }
        found.sort_unstable();
        found.dedup();
        found.retain(|index| self.all[*index].selector.has_kind(graph, element, by_iteration));
        found
    }

    /// The waivers for `element` up to its `last` iterations, or for the element as a whole if those are 0.
    pub(crate) fn of(&self, graph: &Graph, element: &Element, last: IterationPair) -> Waived {
        let by_iteration = last != IterationPair::default();
        let applies = |named: &&WaivedById| {
            named.iterations.is_within(last) && (named.iterations != IterationPair::default()) == by_iteration
        };
        let by_id = self.named.get(element).into_iter().flatten().filter(applies);
        let mut selecting = self.selecting(graph, element, by_iteration).into_iter();
        Waived {
            whole: selecting.find(|index| self.all[*index].ids.is_empty()),
            single: by_id.map(|named| (named.iterations, named.waiver)).collect(),
        }
    }
}
