//! Records the faults that the simulation found. For the calls that it could not decide, as when the peer is
//! a parameter, this check looks for an exchange that all ranks start with the same blocking call.
//!
//! ```c
//! MPI_Send(out, n, MPI_INT, partner, 0, comm);  // AllSendFirst: no rank gets to its receive
//! MPI_Recv(in, n, MPI_INT, partner, 0, comm, &status);
//! ```

use vali_model::mpi::Role;

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::file_outlines::StepRef;
use crate::mpi_call::MpiCall;
use crate::names;
use crate::outline::SEARCH_WINDOW;
use crate::place::Place;

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let simulation = &context.simulation;
    for fault in &simulation.faults {
        facts.record(fault.site, fault.fact).related_to(fault.other);
    }
    for (site, call) in context.file.mpi_calls() {
        let is_decided =
            simulation.matched.contains(&site) || simulation.faults.iter().any(|fault| fault.site == site);
        if !is_decided && let Some((fact, other)) = symmetric_exchange(context, site, call) {
            facts.record(site, fact).related_to(other);
        }
    }
}

/// If all ranks make the blocking call `first` before the call that would match it: the fact, and that call.
fn symmetric_exchange<'a>(
    context: &CheckContext<'a>,
    site: StepRef,
    first: MpiCall<'a>,
) -> Option<(Fact, StepRef)> {
    let file = context.file;
    let outline = &file.outlines[site.function];
    let (side, opposite) = if first.is_blocking_send() {
        (Role::Destination, Role::Source)
    } else if first.is_blocking_receive() {
        (Role::Source, Role::Destination)
    } else {
        return None;
    };
    let near = site.step.saturating_sub(SEARCH_WINDOW)..outline.steps.len().min(site.step + SEARCH_WINDOW);
    let call_at = |step| file.mpi_call(site.at_step(step));

    let is_for_some_ranks = context.is_under_rank_condition(site)
        || file.callers[site.function].iter().any(|caller| context.is_under_rank_condition(*caller));
    // A branch with the other order in its other arm is how such an exchange is made safe.
    let has_alternative =
        near.clone().any(|step| outline.are_exclusive(step, site.step) && call_at(step).is_some());
    let opposite_comes_first = (near.start..site.step).filter_map(call_at).any(|call| call.has(opposite));
    if is_for_some_ranks || has_alternative || opposite_comes_first {
        return None;
    }

    let (second_site, second) = (site.step + 1..near.end)
        .filter_map(|step| Some((site.at_step(step), call_at(step)?)))
        .find(|(_, call)| call.has(opposite))?;
    let is_symmetric = outline.dominates(site.step, second_site.step)
        && !context.is_under_rank_condition(second_site)
        && has_symmetric_peer(context, site, first, side)
        && has_symmetric_peer(context, second_site, second, opposite);
    if !is_symmetric {
        return None;
    }
    let is_same_peer = file.canonical_text(site.function, first.get(side)?)
        == file.canonical_text(site.function, second.get(opposite)?);
    let fact = match side {
        Role::Destination if is_same_peer => Fact::AllSendFirst,
        // A shift: it deadlocks without buffering if the ranks form a ring.
        Role::Destination => Fact::SendsBeforeReceiving,
        _ if is_same_peer => Fact::AllReceiveFirst,
        _ => return None,
    };
    Some((fact, second_site))
}

/// Whether the peer in the argument with this role seems to run the same code as this rank.
fn has_symmetric_peer(context: &CheckContext, site: StepRef, call: MpiCall, role: Role) -> bool {
    let name = call.get(role).and_then(Place::of).map_or("", |place| place.last_name());
    !names::is_asymmetric_peer(name)
        && (names::is_symmetric_peer(name) || context.rank_taint.of_role(site, call, role).differs_by_rank())
}
