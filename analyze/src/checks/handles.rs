//! Follows a datatype, communicator, group or operation from the call that makes it, while a local variable
//! holds it. Once the handle is copied or handed to other code, nothing more is said about it.
//!
//! ```c
//! MPI_Type_contiguous(3, MPI_DOUBLE, &point);  // HandleNeverFreed
//! MPI_Send(p, 1, point, 1, 0, comm);           // TypeNotCommitted
//! ```

use vali_model::mpi::{ParamType, Parameter, Role};

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};
use crate::mpi_call::MpiCall;
use crate::outline::{Access, AccessMode};
use crate::place::Place;

/// A handle that is passed by value is read ahead of its call. This many calls after the read are searched
/// for the call that takes it.
const MAX_CALLS_AHEAD: usize = 4;

/// What a step does with a handle.
#[derive(Clone, Copy, PartialEq)]
enum HandleUse {
    Commits,
    Frees,
    Communicates,
    /// An MPI call reads it without communicating, as `MPI_Type_size` does.
    Inspects,
    /// It is copied, handed to other code, or replaced.
    Escapes,
}

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    for (site, call) in file.mpi_calls() {
        let outline = &file.outlines[site.function];
        let Some(position) = call.function.parameters.iter().position(is_new_handle) else { continue };
        let Some(handle) = Place::pointee(&call.arguments[position]) else { continue };
        if !handle.is_whole() || !outline.is_local(handle.root) {
            continue;
        }
        let uses = later_uses(file, site, &handle);
        let first = |wanted| uses.iter().find(|(_, kind)| *kind == wanted).map(|(step, _)| *step);
        let before_escape = || uses.iter().take_while(|(_, kind)| *kind != HandleUse::Escapes);

        // A split with the colour `MPI_UNDEFINED` gives `MPI_COMM_NULL`, which needs no free.
        let is_null = call
            .get(Role::Color)
            .is_some_and(|color| file.mpi_constant(site.function, color, &["MPI_UNDEFINED"]).is_some());
        if first(HandleUse::Escapes).is_none() && first(HandleUse::Frees).is_none() && !is_null {
            facts.record(site, Fact::HandleNeverFreed).about(handle.name());
        }
        // The duplicate of a committed datatype is committed.
        if call.function.parameters[position].ty == ParamType::DatatypePointer
            && call.name() != "MPI_Type_dup"
            && let Some((step, HandleUse::Communicates)) =
                before_escape().find(|(_, kind)| *kind != HandleUse::Inspects)
        {
            facts.record(site, Fact::TypeNotCommitted).at(site.at_step(*step)).about(handle.name());
        }
        if let Some(freed) = first(HandleUse::Frees)
            && let Some((step, _)) = before_escape().find(|(step, _)| outline.dominates(freed, *step))
        {
            facts
                .record(site, Fact::HandleUsedAfterFree)
                .at(site.at_step(*step))
                .about(handle.name())
                .related_to(site.at_step(freed));
        }
    }
}

fn is_new_handle(parameter: &Parameter) -> bool {
    parameter.role == Role::Makes
        || (parameter.role == Role::Result && parameter.ty == ParamType::CommPointer)
}

/// The steps that use a handle after the call at `site` has made it.
fn later_uses(file: &FileOutlines, site: StepRef, handle: &Place) -> Vec<(usize, HandleUse)> {
    let outline = &file.outlines[site.function];
    outline
        .accesses_of(handle.id(), site.step..usize::MAX)
        .filter(|(step, access)| {
            !access.is_by_call_at(site.step)
                && !outline.are_exclusive(site.step, *step)
                && !outline.only_compares(*step)
        })
        .map(|(step, access)| (step, classify(file, site.at_step(step), access)))
        .collect()
}

fn classify(file: &FileOutlines, site: StepRef, access: &Access) -> HandleUse {
    let role = access.by_call.and_then(|argument| {
        Some(file.mpi_call(site.at_step(argument.step))?.function.parameters.get(argument.position)?.role)
    });
    match (role, access.mode) {
        (Some(Role::Commits), _) => HandleUse::Commits,
        (Some(Role::Frees), _) => HandleUse::Frees,
        // An argument that is passed by value is read ahead of its call.
        (None, AccessMode::Read) => {
            let outline = &file.outlines[site.function];
            let mut next_calls = outline.calls(site.step..outline.steps.len()).take(MAX_CALLS_AHEAD);
            let taker = next_calls
                .find(|(_, call)| call.arguments.iter().any(|argument| std::ptr::eq(argument, access.tree)));
            match taker.and_then(|(_, call)| MpiCall::of(call)) {
                Some(call) if call.communicates() => HandleUse::Communicates,
                Some(_) => HandleUse::Inspects,
                None => HandleUse::Escapes,
            }
        }
        _ => HandleUse::Escapes,
    }
}
