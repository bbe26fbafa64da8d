//! Tells whether the outcomes of a run's *polls*, such as `MPI_Test` and `MPI_Iprobe`, can change what the
//! program does.
//!
//! `vali explore` leaves those outcomes to MPI, so it is exhaustive only where they can't.

use vali_model::mpi::{Kind, MpiFunction, ParamType, Role};
use vali_model::{Call, Function};

use crate::{Layouts, Run};

/// Whether the call may return without the request or message that it asks about.
fn is_poll(function: &MpiFunction) -> bool {
    let has_flag = function
        .parameters
        .iter()
        .any(|parameter| parameter.role == Role::Out && parameter.ty == ParamType::IntPointer);
    has_flag && matches!(function.kind, Kind::Probe | Kind::WaitSome | Kind::Request)
}

/// Whether the call is in a loop that makes no other call and has one way out, as `while (!flag) MPI_Test(…);`.
fn is_only_retried(function: &Function, call: &Call) -> bool {
    let Some(retry_loop) = function.nodes[call.node].inside else { return false };
    let is_inside = |node| function.nodes[node].inside == Some(retry_loop);
    let body = || function.nodes.ids().filter(|node| is_inside(*node));
    let exits = body().flat_map(|node| function.successors(node)).filter(|next| !is_inside(*next));
    exits.count() == 1 && body().all(|node| node == call.node || function.nodes[node].call.is_none())
}

/// Whether another outcome of one of the run's polls could have made the program do something else.
pub fn poll_outcomes_may_matter(run: &Run, layouts: &Layouts) -> bool {
    if run.traces().all(|trace| trace.header.choices == 0) {
        return false;
    }
    // An outcome is a list: its ordinal, its kind, and then the requests that a call such as `MPI_Waitany`
    // picked.
    let has_picked_requests =
        run.traces().any(|trace| trace.outcomes.iter().any(|outcome| outcome.len() > 2));
    let functions = run.traces().flat_map(|trace| &trace.units).flat_map(|unit| layouts.cells(unit));
    let calls = functions.flat_map(|(id, cells)| {
        let function = &layouts.program.functions[id];
        let was_made = move |call: &&Call| cells[function.nodes[call.node].cell as usize];
        function.calls.iter().filter(was_made).map(move |call| (function, call))
    });
    let polls: Vec<_> = calls.filter(|(_, call)| call.mpi_function().is_some_and(is_poll)).collect();
    // With no poll in the measured code, the run's polls were those of a library.
    has_picked_requests
        || polls.is_empty()
        || !polls.iter().all(|(function, call)| is_only_retried(function, call))
}
