//! A model checker for one size of job. It tries every order in which the ranks can run, and notes each
//! message that any order has. What no order has is infeasible.
//!
//! ```c
//! // rank 0                           rank 1            rank 2
//! MPI_Recv(ANY_SOURCE); /* first */   MPI_Send(to 0);   MPI_Recv(from 0);
//! MPI_Send(to 2);                                       MPI_Send(to 0); // never goes to the first receive
//! MPI_Recv(ANY_SOURCE);
//! ```
//!
//! Sends are taken to be buffered, which allows every order that blocking sends would. Only a blocking
//! synchronous send, such as `MPI_Ssend`, waits for its receive.

mod job;
mod mailbox;
mod steps;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::budget::{Attempt, Budget, GiveUp};
use super::collections::{Interner, Map};
use super::interpreter::{Completion, Interpreter, Precision, Received};
use super::iteration_set::{IterationSet, SiteIterations, counted_iterations};
use super::message_dataflow::MessageDataflow;
use super::rank_classes;
use super::slicing::Slice;
use crate::{Element, End, Graph, Side};
use job::{Detail, JobModel, JobState};
use mailbox::Origin;
use steps::Purpose;

/// A larger job is not searched.
pub const MAX_RANKS: u32 = 64;

/// For each send, receive and message, the iterations at which some interleaving has it. An element that is
/// missing happens in no interleaving.
pub type PossibleElements = Map<Element, IterationSet>;

/// Searches a job of `size` ranks, with less detail each time that the budget runs out. It gives `None` if no
/// search came to its end, for want of steps or because of a call that the search can't model.
pub fn search<'a>(
    slice: &'a Slice<'a>,
    dataflow: &mut MessageDataflow<'a>,
    size: u32,
    fine: Precision,
    coarse: Precision,
    budget: &mut Budget,
) -> Option<PossibleElements> {
    let mut orders_by_collectives = !slice.facts.has_unfollowed_collectives;
    // Each attempt is a precision, and whether iterations are counted.
    let mut attempts = &[(fine, true), (coarse, true), (coarse, false)][..];
    while let [(precision, counts_iterations), later @ ..] = attempts {
        let classes = rank_classes::of_size(size, true);
        let interpreters =
            classes.into_iter().map(|class| Interpreter::new(slice, class, *precision)).collect();
        let detail = Detail { counts_iterations: *counts_iterations, orders_by_collectives };
        let mut job = JobModel::new(dataflow.graph, slice.facts.mpi, interpreters, detail);
        match budget.share(attempts.len().min(2), |budget| explore(&mut job, budget)) {
            Ok(()) => return Some(possible_elements(job, dataflow, budget)),
            Err(GiveUp::OutOfBudget) => attempts = later,
            // The trouble may be a collective with an unknown root or communicator.
            Err(GiveUp::Unsupported) if orders_by_collectives => orders_by_collectives = false,
            Err(GiveUp::Unsupported) => break,
        }
    }
    tracing::debug!("gave up the search of interleavings: it is too large, or has calls that it can't model");
    None
}

/// Visits the job's states, so that `job` notes their messages.
///
/// This is a partial order reduction. One rank's step takes no choice from any other rank, so it is enough
/// to make one step from each state, and to try the wildcards' choices only once every rank is blocked. But a
/// rank in an endless loop could then keep the others from ever moving. So in each cycle of states that has
/// no way out, one state gets all of its moves.
fn explore(job: &mut JobModel, budget: &mut Budget) -> Attempt<()> {
    let mut states = Interner::<JobState>::from_iter([job.start()]);
    // A node has the number of its state. Its weight says whether all moves from there have been made.
    let mut moves = DiGraph::<bool, ()>::new();
    // Each pending node comes with whether it needs all of its moves.
    let mut pending = vec![(moves.add_node(false), false)];
    while !pending.is_empty() {
        while let Some((node, needs_all_moves)) = pending.pop() {
            let state = states[node.index()].clone();
            let mut ready = job.ready_ranks(&state, budget)?;
            if !needs_all_moves {
                ready.truncate(1);
            }
            moves[node] = needs_all_moves || ready.is_empty();
            let mut successors = if moves[node] { job.after_any_match(&state, budget)? } else { Vec::new() };
            for rank in ready {
                successors.extend(job.after_step(&state, rank, budget)?);
            }
            for successor in successors {
                let (number, is_new) = states.insert_full(successor);
                if is_new {
                    pending.push((moves.add_node(false), false));
                }
                moves.add_edge(node, NodeIndex::new(number), ());
            }
        }
        budget.spend(moves.edge_count())?;
        pending.extend(starving_cycles(&moves).into_iter().map(|node| (node, true)));
    }
    Ok(())
}

/// One node from each strongly connected component that has no way out, and in which no node has had all of
/// its moves made.
fn starving_cycles(moves: &DiGraph<bool, ()>) -> Vec<NodeIndex> {
    let mut component_of = vec![usize::MAX; moves.node_count()];
    let mut starving = Vec::new();
    for (number, component) in kosaraju_scc(moves).into_iter().enumerate() {
        for node in &component {
            component_of[node.index()] = number;
        }
        let is_trapped = |node: &NodeIndex| {
            !moves[*node] && moves.neighbors(*node).all(|to| component_of[to.index()] == number)
        };
        if component.iter().all(is_trapped) {
            starving.push(component[0]);
        }
    }
    starving
}

/// The iterations that one execution of a send or receive at `end` stands for.
fn iterations_of(graph: &Graph, end: End, origin: Origin) -> SiteIterations {
    let bits = match origin.iteration {
        0 => !0,
        // The last counted iteration stands for all later ones.
        last if last == counted_iterations(graph, end) => !0 << (last - 1),
        iteration => 1 << (iteration - 1),
    };
    SiteIterations { bits, ..SiteIterations::ANY }
}

/// Turns the sends, receives and matches that a finished search has seen into elements.
fn possible_elements<'a>(
    mut job: JobModel<'a>,
    dataflow: &mut MessageDataflow<'a>,
    budget: &mut Budget,
) -> PossibleElements {
    let graph = dataflow.graph;
    let mut possible = PossibleElements::default();
    let mut add = |element: Element, sends: SiteIterations, receives: SiteIterations| {
        let iterations = possible.entry(element).or_insert_with(IterationSet::none);
        *iterations = iterations.union(&IterationSet::product(sends, receives));
    };
    for &(side, origin) in &job.executed {
        let Purpose::Transfer(end) = origin.purpose else { continue };
        let iterations = iterations_of(graph, end, origin);
        match side {
            Side::Send => add(Element::Event { side, end }, iterations, SiteIterations::ANY),
            _ => add(Element::Event { side, end }, SiteIterations::ANY, iterations),
        }
    }
    for (posted, message) in &job.matched {
        let message = &job.messages[*message];
        let (Purpose::Transfer(send), Purpose::Transfer(receive)) =
            (message.origin.purpose, posted.origin.purpose)
        else {
            continue;
        };
        let sends = iterations_of(graph, send, message.origin);
        let receives = iterations_of(graph, receive, posted.origin);
        add(Element::ReceiveDef { end: receive }, SiteIterations::ANY, receives);
        add(Element::sync_edge(send, receive), sends, receives);

        let [sender, receiver] = [send, receive].map(|end| end.rank.map_or(0, |rank| rank.0 as usize));
        // A non-blocking receive returns before it has the message.
        let received =
            if posted.completion == Completion::Blocking { message.received() } else { Received::default() };
        let uses = dataflow.reached_uses(
            &mut job.interpreters[receiver],
            posted.origin.state,
            &received,
            receive,
            budget,
        );
        for (def, _) in
            dataflow.sent_defs(&mut job.interpreters[sender], message.origin.state, send, false, budget)
        {
            for used in [None].into_iter().chain(uses.iter().copied().map(Some)) {
                add(Element::Message { send, receive, def: Some(def), used }, sends, receives);
            }
        }
    }
    possible
}
