//! OpenMP's locks: set before they exist, never unset, or taken in opposite orders.

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{Site, Unit};
use crate::outline::{Exit, Mode};
use crate::place::Place;

const SETTING: [&str; 2] = ["omp_set_lock", "omp_set_nest_lock"];
const UNSETTING: [&str; 2] = ["omp_unset_lock", "omp_unset_nest_lock"];

/// The lock that a step hands to one of these functions, and how it is written.
fn lock<'a>(unit: &Unit<'a>, site: Site, names: &[&str]) -> Option<(Place<'a>, String)> {
    let argument = unit.call(site).filter(|_| unit.calls(site, names))?.arguments.first()?;
    Some((Place::pointee(argument)?, unit.constants.spell(argument.bare())))
}

pub fn check(study: &Study, facts: &mut Facts) {
    let (unit, mut nested) = (study.unit, Vec::new());
    for site in (0..unit.outlines.len()).flat_map(|function| unit.sites(function)) {
        let Some((place, text)) = lock(unit, site, &SETTING) else { continue };
        let (outline, is_local) = (
            &unit.outlines[site.function],
            unit.outlines[site.function].is_local(place.root) && place.is_inside(),
        );
        let is_lock_call =
            |by: usize| unit.calls(site.to(by), &SETTING) || unit.calls(site.to(by), &UNSETTING);
        let mut earlier = outline.uses(place.id(), 0..site.step);
        if is_local
            && earlier.all(|(_, own)| {
                (own.mode == Mode::Declare && own.value.is_none())
                    || own.by.is_some_and(|(by, _)| is_lock_call(by))
            })
        {
            facts.note(site, Fact::LockNotInitialized).about(place.name());
        }
        let later = || (site.step + 1..outline.steps.len()).map(|step| site.to(step));
        let releases = |other: &Site| lock(unit, *other, &UNSETTING).is_some_and(|(_, own)| own == text);
        let Some(last) = later()
            .filter(releases)
            .find(|own| outline.steps[own.step].scope == outline.steps[site.step].scope)
        else {
            // A function that only sets a lock leaves the rest to its caller.
            if is_local
                && !later().any(|own| releases(&own) || unit.callee(own).is_some() || unit.calls_unseen(own))
            {
                facts.note(site, Fact::LockNotReleased).about(place.name());
            }
            continue;
        };
        let is_held = |at: &Site| {
            !later()
                .take_while(|own| own < at)
                .any(|own| releases(&own) && outline.leads_to(own.step, at.step))
        };
        for other in later().take_while(|own| *own < last) {
            let leaves = match outline.exit(other.step) {
                Some(Exit::Return(_)) => true,
                Some(Exit::Continue) => {
                    outline.loops_around(other.step).next().is_some_and(|own| outline.holds(own, site.step))
                }
                _ => false,
            };
            if leaves && is_held(&other) {
                facts.note(site, Fact::LockNotReleased).at(other).about(place.name());
            } else if let Some((inner, _)) = lock(unit, other, &SETTING)
                .filter(|(own, _)| !own.is_indexed() && !place.is_indexed() && is_held(&other))
            {
                nested.push((place.key(), inner.key(), other));
            }
        }
    }
    for (position, (outer, inner, site)) in nested.iter().enumerate() {
        if let Some((.., other)) =
            nested[..position].iter().find(|own| own.0 == *inner && own.1 == *outer && inner != outer)
        {
            facts.note(*site, Fact::LocksInBothOrders).with(*other);
        }
    }
}
