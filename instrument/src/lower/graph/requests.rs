//! Follows MPI requests through a function's graph, to find the calls that read or define their buffers.
//!
//! ```c
//! MPI_Irecv(&x, ..., &request);
//! MPI_Wait(&request, ...);  /* This call defines x. */
//! ```

use std::collections::HashSet;

use vali_model::mpi::{self, MpiFunction};
use vali_model::{CallId, Function, NodeId, Table};

use super::nodes::GraphFacts;
use crate::ir::Requests;

/// The wait or test `by` may complete `receive`, which may be a non-blocking collective too. If `certain`, it
/// always does.
pub struct Completion {
    pub receive: CallId,
    pub by: CallId,
    pub certain: bool,
}

/// Whether `among` holds the request `one`; `None` if that depends on the run.
fn holds(among: &Requests, one: &Requests) -> Option<bool> {
    if among.path != one.path {
        return Some(false);
    }
    let first = among.first?;
    let index = one.first?;
    Some(first <= index && index.checked_sub(first)? < among.count?)
}

/// Pairs each persistent send with each call that may start it.
pub fn starts(function: &Function, graph: &GraphFacts) -> Vec<(CallId, CallId)> {
    let is_start = |id: &CallId| function.calls[*id].mpi_function().is_some_and(MpiFunction::starts_requests);
    let starts: Vec<_> = function.calls.ids().filter(is_start).collect();
    let may_start = |(send, start): &(CallId, CallId)| {
        let requests = graph.buffers[*start].requests.as_ref().zip(graph.buffers[*send].requests.as_ref());
        requests.is_some_and(|(among, one)| holds(among, one) != Some(false))
    };
    let sends = graph.buffers.entries().filter(|(_, buffers)| buffers.persistent_send.is_some());
    sends.flat_map(|(send, _)| starts.iter().map(move |start| (send, *start))).filter(may_start).collect()
}

/// Finds the calls that may complete each non-blocking receive and collective.
pub fn completions(function: &Function, graph: &GraphFacts) -> Vec<Completion> {
    let mut predecessors = function.nodes.filled(Vec::new());
    for edge in function.edges.iter() {
        predecessors[edge.to].push(edge.from);
    }
    let mut found = Vec::new();
    for (receive, buffers) in graph.buffers.entries() {
        let is_filled_later = buffers.posted.is_some() || buffers.collective_result.is_some();
        if is_filled_later && let Some(request) = &buffers.requests {
            found.extend(completions_of(function, graph, &predecessors, receive, request));
        }
    }
    found
}

/// Searches forward from `receive`. A path ends where `request` is surely completed, or surely overwritten.
fn completions_of(
    function: &Function,
    graph: &GraphFacts,
    predecessors: &Table<NodeId, Vec<NodeId>>,
    receive: CallId,
    request: &Requests,
) -> Vec<Completion> {
    let posted = function.calls[receive].node;
    let is_persistent =
        function.calls[receive].mpi_function().is_some_and(|mpi| mpi.kind == mpi::Kind::Persistent);
    // The call at `node` if it may be given this request, with its MPI function and whether it surely is.
    let request_user = |node: NodeId| {
        let call = function.nodes[node].call?;
        let surely = holds(graph.buffers[call].requests.as_ref()?, request);
        (surely != Some(false)).then_some((call, function.calls[call].mpi_function()?, surely.is_some()))
    };

    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut stack = Vec::from_iter(function.successors(posted));
    while let Some(node) = stack.pop() {
        if !seen.insert(node) {
            continue;
        }
        let ends_request = match request_user(node) {
            Some((by, mpi, surely)) if matches!(mpi.kind, mpi::Kind::WaitAll | mpi::Kind::WaitSome) => {
                let ends = surely && mpi.kind == mpi::Kind::WaitAll && !is_persistent;
                let certain =
                    ends && always_follows(node, posted, predecessors, |node| request_user(node).is_some());
                found.push(Completion { receive, by, certain });
                ends
            }
            Some((_, mpi, true)) => mpi.makes_request() && !is_persistent && node != posted,
            _ => false,
        };
        if !ends_request {
            stack.extend(function.successors(node));
        }
    }
    found
}

/// Whether every path to `wait` comes from `posted`, with no node that `interferes` in between.
fn always_follows(
    wait: NodeId,
    posted: NodeId,
    predecessors: &Table<NodeId, Vec<NodeId>>,
    interferes: impl Fn(NodeId) -> bool,
) -> bool {
    let mut seen = HashSet::from([posted]);
    let mut stack = predecessors[wait].clone();
    while let Some(node) = stack.pop() {
        if seen.insert(node) {
            if node == Function::ENTRY || interferes(node) {
                return false;
            }
            stack.extend(&predecessors[node]);
        }
    }
    true
}
