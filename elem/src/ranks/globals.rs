//! Chooses the global variables whose values the rank inference follows, such as an `int my_rank` that
//! `main` sets once, and finds the functions that use them.

use std::collections::{BTreeSet, HashMap, HashSet};

use vali_model::{Expr, Function, FunctionId, Image, Program, Slot};

use super::value::AbstractValue;
use crate::call_graph::{CallGraph, EntryKind};

/// A rank, a size or a neighbour is set in a few places. A global that is set in more is the program's data.
const MAX_WRITES: usize = 4;

pub struct Globals<'a> {
    /// The globals that nothing writes, with their values.
    pub constant: HashMap<&'a str, AbstractValue>,
    /// The globals that only `main` and its callees write, in a few places, with their initial values.
    pub variable: HashMap<&'a str, AbstractValue>,
    /// The functions that use one of the `variable` globals, themselves or through calls.
    pub users: BTreeSet<FunctionId>,
}

fn global_key(slot: &Slot) -> Option<&str> {
    if let Slot::Global(key) = slot { Some(key) } else { None }
}

/// The globals that a function assigns, once for each assignment.
fn written(function: &Function) -> impl Iterator<Item = &str> {
    let assigned = function.nodes.iter().flat_map(|node| &node.effects).map(|effect| &effect.slot);
    assigned.chain(function.calls.iter().flat_map(|call| &call.result)).filter_map(global_key)
}

/// The globals that a function reads or assigns.
fn mentioned(function: &Function) -> HashSet<&str> {
    let mut keys: HashSet<&str> = written(function).collect();
    let in_nodes = function.nodes.iter().flat_map(|node| {
        node.effects.iter().map(|effect| &effect.value).chain(&node.test).chain(&node.returns)
    });
    for expr in in_nodes.chain(function.calls.iter().flat_map(|call| &call.arguments)) {
        expr.walk(&mut |part| {
            if let Expr::Read(slot) = part {
                keys.extend(global_key(slot));
            }
        });
    }
    keys
}

impl<'a> Globals<'a> {
    pub fn new(program: &'a Program, image: &'a Image, graph: &CallGraph) -> Self {
        // A thread, a callback or a constructor may run at any time, so what it writes is never followed.
        let other_entries = graph.entries.iter().filter(|(_, kind)| *kind != EntryKind::Main);
        let asynchronous = graph.reachable_from(other_entries.map(|(id, _)| *id));
        let mut writes = HashMap::<&str, usize>::new();
        for id in &image.functions {
            let weight = if asynchronous.contains(id) { MAX_WRITES + 1 } else { 1 };
            for key in written(&program.functions[*id]) {
                *writes.entry(key).or_default() += weight;
            }
        }

        let mut constant = HashMap::new();
        let mut variable = HashMap::new();
        for (key, initial) in &image.globals {
            let value = match initial {
                Expr::Const(value) => AbstractValue::exactly((*value).into()),
                _ => AbstractValue::UNKNOWN,
            };
            let write_count = writes.get(key.as_str()).copied().unwrap_or(0);
            if write_count == 0 {
                constant.insert(key.as_str(), value);
            } else if write_count <= MAX_WRITES {
                variable.insert(key.as_str(), value);
            }
        }
        let users = graph
            .leading_to(|id| mentioned(&program.functions[id]).iter().any(|key| variable.contains_key(key)));
        Globals { constant, variable, users }
    }
}
