//! The life of a datatype, communicator, group or operation that a local variable holds.

use vali_model::mpi::{Parameter, Role};

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{Site, Unit};
use crate::mpi_call::MpiCall;
use crate::outline::Mode;
use crate::place::Place;

/// What a step does with the handle.
#[derive(Clone, Copy, PartialEq)]
enum Event {
    Commits,
    Frees,
    Communicates,
    /// Another use by MPI.
    Consults,
    /// It is copied, handed to other code, or replaced.
    Escapes,
}

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    for (site, call) in unit.mpi_calls() {
        let outline = &unit.outlines[site.function];
        let Some((parameter, argument)) =
            call.function.parameters.iter().zip(call.arguments).find(|(own, _)| makes(own))
        else {
            continue;
        };
        let Some(place) =
            Place::pointee(argument).filter(|own| own.path.is_empty() && outline.is_local(own.root))
        else {
            continue;
        };
        let events = events(unit, site, &place);
        let is_seen_whole = !events.iter().any(|(_, event)| *event == Event::Escapes);
        let first = |wanted| events.iter().find(|(_, event)| *event == wanted).map(|(step, _)| *step);
        let is_null = call
            .get(Role::Color)
            .is_some_and(|own| unit.named(site.function, own, &["MPI_UNDEFINED"]).is_some());
        if is_seen_whole && !is_null && first(Event::Frees).is_none() {
            facts.note(site, Fact::HandleNeverFreed).about(place.name());
        }
        let known = || events.iter().take_while(|(_, event)| *event != Event::Escapes);
        if parameter.c_type == "MPI_Datatype *"
            && call.name() != "MPI_Type_dup"
            && let Some((step, Event::Communicates)) = known().find(|(_, event)| *event != Event::Consults)
        {
            facts.note(site, Fact::TypeNotCommitted).at(site.to(*step)).about(place.name());
        }
        if let Some(freed) = first(Event::Frees)
            && let Some((step, _)) = known().find(|(step, _)| outline.dominates(freed, *step))
        {
            facts
                .note(site, Fact::HandleUsedAfterFree)
                .at(site.to(*step))
                .about(place.name())
                .with(site.to(freed));
        }
    }
}

fn makes(parameter: &Parameter) -> bool {
    parameter.role == Role::Makes || (parameter.role == Role::Result && parameter.c_type == "MPI_Comm *")
}

/// What happens to a handle after the call that makes it.
fn events(unit: &Unit, site: Site, place: &Place) -> Vec<(usize, Event)> {
    let outline = &unit.outlines[site.function];
    let later = outline
        .uses(place.id(), site.step..usize::MAX)
        .filter(|(_, own)| own.by.is_none_or(|(by, _)| by != site.step));
    let events = later
        .filter(|(step, _)| !outline.are_exclusive(site.step, *step) && !outline.only_compares(*step))
        .map(|(step, access)| {
            let role = |(by, position): (usize, usize)| {
                Some(unit.mpi(site.to(by))?.function.parameters.get(position)?.role)
            };
            // An argument that is passed by value is read ahead of its call.
            let takes = |arguments: &[_]| arguments.iter().any(|own| std::ptr::eq(own, access.tree));
            let taker =
                || outline.calls(step..outline.steps.len()).take(4).find(|(_, call)| takes(call.arguments));
            let event = match (access.by.and_then(role), access.mode) {
                (Some(Role::Commits), _) => Event::Commits,
                (Some(Role::Frees), _) => Event::Frees,
                (None, Mode::Read) => match taker().and_then(|(_, call)| MpiCall::of(call)) {
                    Some(call) if call.communicates() => Event::Communicates,
                    Some(_) => Event::Consults,
                    None => Event::Escapes,
                },
                _ => Event::Escapes,
            };
            (step, event)
        });
    events.collect()
}
