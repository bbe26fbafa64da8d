//! What the proofs ask about an MPI call, answered from the table in [`vali_model::mpi`].

use vali_model::mpi::{CollectiveShape, Kind, MpiFunction, Role, Synchronization};
use vali_model::{Call, Expr};

/// The functions that install an error handler. The table lacks them, since they need no wrapper.
const SETS_ERROR_HANDLER: [&str; 5] = [
    "MPI_Comm_set_errhandler",
    "MPI_Errhandler_set",
    "MPI_File_set_errhandler",
    "MPI_Session_set_errhandler",
    "MPI_Win_set_errhandler",
];

/// With another handler than the default, an MPI call may fail and the program go on.
pub fn sets_error_handler(call: &Call) -> bool {
    call.mpi && SETS_ERROR_HANDLER.contains(&call.callee.as_str())
}

pub fn makes_communicator(function: &MpiFunction) -> bool {
    matches!(function.kind, Kind::Duplicate | Kind::Derive)
}

pub fn is_point_to_point(function: &MpiFunction) -> bool {
    function.sends() || function.receives()
}

pub fn is_blocking_broadcast(function: &MpiFunction) -> bool {
    function.collective_shape() == Some(CollectiveShape::Bcast) && !function.makes_request()
}

/// Whether the message is sent or chosen at another call: at `MPI_Start` for a persistent request, and at
/// the probe for `MPI_Mrecv`.
pub fn is_deferred(function: &MpiFunction) -> bool {
    function.kind == Kind::Persistent || (function.receives() && function.position(Role::Source).is_none())
}

/// Whether a call involves other ranks.
pub fn communicates(call: &Call) -> bool {
    call.mpi_function().is_some_and(|function| {
        function.has_sites()
            || makes_communicator(function)
            || matches!(function.kind, Kind::Probe | Kind::WaitAll)
    })
}

/// Whether a call is an event, at which the interpreter saves a state. Counting needs only sends, receives
/// and the collectives that synchronize all ranks. The search of interleavings also needs the rooted
/// collectives, `MPI_Probe`, and the waits that complete all of their requests.
pub fn is_event(function: &MpiFunction, for_interleavings: bool) -> bool {
    match function.kind {
        Kind::Collective(order) => {
            order == Synchronization::All || (for_interleavings && order != Synchronization::None)
        }
        // The other probes don't block, or take the message that they find.
        Kind::Probe => for_interleavings && function.name == "MPI_Probe",
        Kind::WaitAll => for_interleavings,
        _ => is_point_to_point(function),
    }
}

/// The argument that has this role, or an unknown value if there is none.
pub fn argument<'c>(call: &'c Call, function: &MpiFunction, role: Role) -> &'c Expr {
    function.position(role).and_then(|position| call.arguments.get(position)).unwrap_or(&Expr::Unknown)
}

/// The arguments through which an MPI call may write.
pub fn written_arguments(call: &Call) -> impl Iterator<Item = &Expr> {
    let parameters = call.mpi_function().into_iter().flat_map(|function| &function.parameters);
    parameters
        .zip(&call.arguments)
        .filter(|(parameter, _)| parameter.ty.is_writable())
        .map(|(_, argument)| argument)
}

/// The counts of a collective. Unless they are positive, MPI may return from it without waiting for anyone.
pub fn collective_counts<'c>(call: &'c Call, function: &MpiFunction) -> impl Iterator<Item = &'c Expr> {
    count_positions(function).filter_map(|position| call.arguments.get(position))
}

fn count_positions(function: &MpiFunction) -> impl Iterator<Item = usize> {
    let parameters = function.parameters.iter().enumerate();
    parameters
        .filter(|(_, parameter)| {
            function.is_collective() && parameter.role == Role::In && parameter.ty.is_integer()
        })
        .map(|(position, _)| position)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_large_count_form_of_a_collective_has_the_same_counts() {
        let counts = |name| Vec::from_iter(count_positions(vali_model::mpi::function(name).unwrap()));
        assert_eq!(counts("MPI_Allgather"), [1, 4]);
        assert_eq!(counts("MPI_Allgather_c"), [1, 4]);
        assert!(counts("MPI_Barrier").is_empty());
    }
}
