//! Infers which ranks reach each node and site, and the peers, tags and communicators that they use there.

mod globals;
mod interpreter;
mod state;
mod value;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;
use vali_model::{CallId, EdgeId, Function, FunctionId, Image, NodeId, Program, Rank, Table};

pub use interpreter::reverse_postorder;
pub use value::{Comm, Value};

use crate::calls::{CallGraph, Root};
use crate::site::Via;
use crate::{CallRef, End, Site, View};
use globals::Globals;
use interpreter::Interpreter;

/// The folded view follows each of these first ranks on its own, and all later ones as one.
const SINGLED_OUT: u32 = 8;

/// Ranks that are followed together.
#[derive(Clone, Copy)]
pub struct Class {
    pub owner: Option<Rank>,
    pub rank: Value,
    size: Value,
}

fn classes(view: &View) -> Vec<Class> {
    let class = |owner, rank: Value, size: Value| Class {
        owner,
        rank: rank.ranked_if(true),
        size: size.ranked_if(true),
    };
    match view.ranks {
        Some(size) => (0..size)
            .map(|rank| class(Some(Rank(rank)), Value::exactly(rank.into()), Value::exactly(size.into())))
            .collect(),
        None => {
            let rank = |rank: u32| {
                if rank < SINGLED_OUT { Value::exactly(rank.into()) } else { Value::at_least(rank.into()) }
            };
            (0..=SINGLED_OUT)
                .map(|first| class(None, rank(first), Value::at_least(i128::from(first) + 1)))
                .collect()
        }
    }
}

/// A function, as one kind of call to it runs.
pub struct Context {
    function: FunctionId,
    nodes: Table<NodeId, bool>,
    edges: Table<EdgeId, bool>,
    callees: Table<CallId, Vec<usize>>,
    /// Of MPI calls.
    arguments: Table<CallId, Vec<Value>>,
}

impl Context {
    fn unreached(id: FunctionId, function: &Function) -> Context {
        let (nodes, edges) = (function.nodes.filled(false), function.edges.filled(false));
        Context {
            function: id,
            nodes,
            edges,
            callees: function.calls.filled(Vec::new()),
            arguments: function.calls.filled(Vec::new()),
        }
    }
}

/// What one class of ranks reaches in one image.
pub struct Reach {
    pub class: Class,
    /// The functions that it enters, each with the edges that it may take.
    pub edges: BTreeMap<FunctionId, Table<EdgeId, bool>>,
    /// Its sends, receives and collectives, once for each set of arguments.
    pub sites: BTreeSet<(Site, Vec<Value>)>,
}

/// A site that only an indirect entry leads to counts once it is among `seen`.
pub fn infer(
    program: &Program,
    image: &Image,
    graph: &CallGraph,
    view: &View,
    seen: &HashSet<End>,
) -> Vec<Reach> {
    let globals = Globals::new(program, image, graph);
    let talkers = graph.leading_to(|id| program.functions[id].calls.iter().any(|call| call.mpi));
    let reach = |class: Class| {
        let role = |id: FunctionId| {
            let mut roles = view.roles.iter().filter(|role| role.names(&program.functions[id])).peekable();
            roles
                .peek()
                .is_some()
                .then(|| roles.any(|role| class.owner.is_some_and(|rank| role.ranks.contains(&rank))))
        };
        let mut interpreter = Interpreter::new(program, image, &globals, &talkers, class);
        let mut walk = Walk {
            program,
            talkers: &talkers,
            context: view.context,
            visited: HashSet::new(),
            reach: Reach { class, edges: BTreeMap::new(), sites: BTreeSet::new() },
        };
        let allowed = |id| role(id) != Some(false);
        let mut roots = graph.roots.clone();
        roots.sort_by_key(|(_, root)| *root == Root::Exposed);
        for (id, root) in roots {
            let start = interpreter.start(id, root == Root::Main);
            let counts =
                |site: Site| root != Root::Exposed || seen.contains(&End { site, rank: class.owner });
            walk.from(&interpreter.contexts, start, &allowed, &counts);
        }
        for &id in image.functions.iter().filter(|id| role(**id) == Some(true)) {
            if !walk.reach.edges.contains_key(&id) {
                let start = interpreter.start(id, false);
                walk.from(&interpreter.contexts, start, &allowed, &|_| true);
            }
        }
        walk.reach
    };
    classes(view).into_par_iter().map(reach).collect()
}

/// Gathers what the contexts below the roots reach.
struct Walk<'a> {
    program: &'a Program,
    talkers: &'a BTreeSet<FunctionId>,
    context: usize,
    visited: HashSet<(usize, Via)>,
    reach: Reach,
}

impl Walk<'_> {
    fn from(
        &mut self,
        contexts: &[Context],
        start: usize,
        allowed: &dyn Fn(FunctionId) -> bool,
        counts: &dyn Fn(Site) -> bool,
    ) {
        let mut stack = vec![(start, Via::default())];
        while let Some((index, via)) = stack.pop() {
            let (context, id) = (&contexts[index], contexts[index].function);
            let via = if self.talkers.contains(&id) { via } else { Via::default() };
            if !allowed(id) || !self.visited.insert((index, via)) {
                continue;
            }
            let function = &self.program.functions[id];
            let edges = self.reach.edges.entry(id).or_insert_with(|| function.edges.filled(false));
            context.edges.entries().for_each(|(edge, taken)| edges[edge] |= taken);
            for (call, made) in function.calls.entries().filter(|(_, call)| context.nodes[call.node]) {
                let site = Site { call: CallRef { function: id, call }, via };
                if made.mpi_function().is_some_and(|mpi| mpi.has_sites()) && counts(site) {
                    self.reach.sites.insert((site, context.arguments[call].clone()));
                }
                let mut onward = [Some(site.call), via[0], via[1]];
                onward[if made.unchained { 0 } else { self.context }..].fill(None);
                stack.extend(context.callees[call].iter().map(|callee| (*callee, onward)));
            }
        }
    }
}
