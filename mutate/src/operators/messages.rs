//! Faults in MPI calls: their peers, tags, counts, roots and operators, and waits and barriers that are left out.

use vali_front::Source;
use vali_front::tree::Tree;
use vali_model::mpi::{self, MpiFunction, Role};

use crate::{Change, text_of};

/// They set no result that the code goes on to read, other than a status.
const DROPPED: [(&str, &str); 3] =
    [("MPI_Wait", "dropped-wait"), ("MPI_Waitall", "dropped-wait"), ("MPI_Barrier", "dropped-barrier")];

fn of_argument(
    source: &Source,
    function: &MpiFunction,
    position: usize,
    arguments: &[Tree],
) -> Option<Change> {
    let (parameter, argument) = (function.parameters.get(position)?, &arguments[position]);
    let own = format!("({})", text_of(source, &argument.span));
    let of_role = |role| arguments.get(function.position(role)?).map(|tree| text_of(source, &tree.span));
    // The next rank, with wildcards and `MPI_PROC_NULL` left as they are.
    let next = || {
        let comm = of_role(Role::Communicator)?;
        Some(format!(
            "({{ int vali_n, vali_r = {own}; MPI_Comm_size({comm}, &vali_n); vali_r < 0 ? vali_r : (vali_r + 1) % vali_n; }})"
        ))
    };
    let follows_buffer =
        position.checked_sub(1).is_some_and(|before| function.parameters[before].c_type.contains("void"));
    let is_count = follows_buffer && ["int", "MPI_Count"].contains(&parameter.c_type.trim());
    // A wildcard is a negative constant in every MPI.
    let is_wildcard = argument.is_literal() && own.contains('-');
    let (operator, what, text) = match parameter.role {
        Role::Source | Role::ReceiveTag if is_wildcard => return None,
        Role::Destination => ("peer", "sends to the next rank", next()?),
        Role::Source => ("peer", "receives from the next rank", next()?),
        Role::Root => ("root", "has the next rank as its root", next()?),
        Role::SendTag => ("tag", "sends with the next tag", format!("{own} + 1")),
        Role::ReceiveTag => ("tag", "receives the next tag", format!("{own} + 1")),
        _ if is_count && own != "(0)" => {
            let what = if parameter.role == Role::ReceiveCount {
                "receives one element less"
            } else {
                "has a count of one less"
            };
            (
                "count",
                what,
                format!("({{ __typeof__({own} + 0) vali_n = {own}; vali_n > 0 ? vali_n - 1 : vali_n; }})"),
            )
        }
        _ if parameter.c_type.trim() == "MPI_Op" => {
            ("operator", "reduces with another operator", format!("vali_other_op({own})"))
        }
        _ => return None,
    };
    Some(Change {
        operator,
        span: argument.span.clone(),
        text,
        description: format!("{} {what}", function.name),
    })
}

pub fn changes(source: &Source, body: &Tree) -> Vec<Change> {
    let mut changes = Vec::new();
    for (call, callee) in body.all().filter_map(|tree| Some((tree, tree.callee()?))) {
        if let Some((name, operator)) = DROPPED.iter().find(|(name, _)| *name == callee.name) {
            changes.push(Change {
                operator,
                span: call.span.clone(),
                text: "0".into(),
                description: format!("{name} is left out"),
            });
        } else if let Some(function) =
            mpi::function(&callee.name).filter(|own| own.sends() || own.receives() || own.is_collective())
        {
            let arguments = &call.children[1..];
            changes.extend(
                (0..arguments.len())
                    .filter_map(|position| of_argument(source, function, position, arguments)),
            );
        }
    }
    changes
}
