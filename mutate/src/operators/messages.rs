//! Faults in MPI calls: a wrong peer, tag, count, root or reduction, and a wait or barrier that is left out.
//!
//! ```text
//! MPI_Send(a, n, MPI_INT, to, 7, comm)  ->  MPI_Send(a, n, MPI_INT, to, (7) + 1, comm)
//! ```

use vali_front::Source;
use vali_front::tree::Tree;
use vali_model::mpi::{self, MpiFunction, ParamType, Role};

use super::change::{Change, text_of};

// The kinds of fault that other code asks about.
pub const PEER: &str = "peer";
pub const TAG: &str = "tag";
pub const ROOT: &str = "root";
pub const OTHER_REDUCTION: &str = "operator";

/// The calls that are left out, each with the kind of fault. None of them sets a result that the code goes
/// on to read, other than a status.
const DROPPED: [(&str, &str); 3] =
    [("MPI_Wait", "dropped-wait"), ("MPI_Waitall", "dropped-wait"), ("MPI_Barrier", "dropped-barrier")];

pub fn changes(source: &Source, body: &Tree) -> Vec<Change> {
    let mut changes = Vec::new();
    for call in body.all() {
        let Some(callee) = call.callee() else { continue };
        if let Some((name, operator)) = DROPPED.iter().find(|(name, _)| *name == callee.name) {
            // The call's value stays `MPI_SUCCESS`, which is 0.
            changes.push(Change {
                operator,
                span: call.span.clone(),
                text: "0".into(),
                description: format!("{name} is left out"),
            });
        } else if let Some(function) = mpi::function(&callee.name)
            && (function.sends() || function.receives() || function.is_collective())
        {
            let arguments = &call.children[1..];
            for position in 0..arguments.len() {
                changes.extend(change_argument(source, function, arguments, position));
            }
        }
    }
    changes
}

/// The fault for the argument at `position`, if its parameter has one.
fn change_argument(
    source: &Source,
    function: &MpiFunction,
    arguments: &[Tree],
    position: usize,
) -> Option<Change> {
    let parameter = function.parameters.get(position)?;
    let argument = &arguments[position];
    let value = format!("({})", text_of(source, &argument.span));
    let next_rank = || {
        let communicator = arguments.get(function.position(Role::Communicator)?)?;
        Some(next_rank_after(&value, &text_of(source, &communicator.span)))
    };
    let is_count = function.buffers().any(|buffer| buffer.count == position && !buffer.has_count_array);
    // A wildcard is a negative constant in every MPI.
    let is_wildcard = argument.is_literal() && value.contains('-');
    let (operator, effect, text) = match parameter.role {
        Role::Source | Role::ReceiveTag if is_wildcard => return None,
        Role::Destination => (PEER, "sends to the next rank", next_rank()?),
        Role::Source => (PEER, "receives from the next rank", next_rank()?),
        Role::Root => (ROOT, "has the next rank as its root", next_rank()?),
        Role::SendTag => (TAG, "sends with the next tag", format!("{value} + 1")),
        Role::ReceiveTag => (TAG, "receives the next tag", format!("{value} + 1")),
        _ if is_count && value == "(0)" => return None,
        Role::ReceiveCount => ("count", "receives one element less", one_less(&value)),
        _ if is_count => ("count", "has a count of one less", one_less(&value)),
        _ if parameter.ty == ParamType::Op => {
            (OTHER_REDUCTION, "reduces with another operator", format!("vali_other_op({value})"))
        }
        _ => return None,
    };
    let description = format!("{} {effect}", function.name);
    Some(Change { operator, span: argument.span.clone(), text, description })
}

/// C code for the rank that follows `rank` in a ring. It leaves wildcards and `MPI_PROC_NULL`, which are
/// negative, as they are.
fn next_rank_after(rank: &str, communicator: &str) -> String {
    format!(
        "({{ int vali_n, vali_r = {rank}; MPI_Comm_size({communicator}, &vali_n); \
         vali_r < 0 ? vali_r : (vali_r + 1) % vali_n; }})"
    )
}

/// C code for a count that is one less, but not below zero. It evaluates `count` once.
fn one_less(count: &str) -> String {
    format!("({{ __typeof__({count} + 0) vali_n = {count}; vali_n > 0 ? vali_n - 1 : vali_n; }})")
}
