//! Sends and receives that wait for each other: as rehearsed, or by their shape where peers are not known.

use vali_front::tree::Tree;
use vali_model::mpi::Role;

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::Site;
use crate::mpi_call::MpiCall;
use crate::names;
use crate::outline::REACH;
use crate::place::Place;

pub fn check(study: &Study, facts: &mut Facts) {
    for (site, fact, other) in &study.rehearsal.faults {
        facts.note(*site, *fact).with(*other);
    }
    let is_judged = |site: &Site| {
        study.rehearsal.passed.contains(site) || study.rehearsal.faults.iter().any(|own| own.0 == *site)
    };
    for (site, call) in study.unit.mpi_calls().filter(|(site, _)| !is_judged(site)) {
        if let Some((fact, other)) = head_on(study, site, call) {
            facts.note(site, fact).with(other);
        }
    }
}

/// A blocking call that all ranks make before the one that would match it.
fn head_on<'a>(study: &Study<'a>, site: Site, first: MpiCall<'a>) -> Option<(Fact, Site)> {
    let (unit, outline) = (study.unit, &study.unit.outlines[site.function]);
    let (side, opposite) = match first.is_blocking_send() {
        true => (Role::Destination, Role::Source),
        false => first.is_blocking_receive().then_some((Role::Source, Role::Destination))?,
    };
    let is_guarded = |site: &Site| study.dependence.rank_guard(unit, *site).is_some();
    // A branch that has another order in its other arm is how such an exchange is made safe.
    let has_alternative =
        |other: usize| outline.are_exclusive(other, site.step) && unit.mpi(site.to(other)).is_some();
    let is_posted = |other: usize| {
        unit.mpi(site.to(other))
            .is_some_and(|own| own.get(opposite).is_some() && own.get(Role::NewRequest).is_some())
    };
    let near = site.step.saturating_sub(REACH)..outline.steps.len().min(site.step + REACH);
    if is_guarded(&site)
        || unit.callers[site.function].iter().any(is_guarded)
        || near.clone().any(has_alternative)
        || (near.start..site.step).any(is_posted)
    {
        return None;
    }
    let mut later =
        (site.step + 1..near.end).filter_map(|step| Some((site.to(step), unit.mpi(site.to(step))?)));
    let (other, second) = later.find(|(_, own)| own.get(opposite).is_some())?;
    let earlier = (near.start..site.step).filter_map(|step| unit.mpi(site.to(step)));
    if !outline.dominates(site.step, other.step)
        || is_guarded(&other)
        || earlier.into_iter().any(|own| own.get(opposite).is_some())
    {
        return None;
    }
    let is_peer = |site, call, role, tree: &'a Tree| {
        let name = Place::of(tree).map_or("", |place| place.last_name());
        !names::is_counterpart(name)
            && (names::is_partner(name) || study.dependence.of_role(site, call, role).is_rank())
    };
    let (to, from) = (first.get(side)?, second.get(opposite)?);
    (is_peer(site, first, side, to) && is_peer(other, second, opposite, from)).then_some(())?;
    match (unit.text(site.function, to) == unit.text(site.function, from), side) {
        (true, Role::Destination) => Some((Fact::AllSendFirst, other)),
        (true, _) => Some((Fact::AllReceiveFirst, other)),
        (false, Role::Destination) => Some((Fact::SendsBeforeReceiving, other)),
        (false, _) => None,
    }
}
