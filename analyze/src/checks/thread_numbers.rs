//! What code assumes of a team's size, and what it does with a thread's number.

use super::Study;
use crate::construct::Construct;
use crate::facts::{Fact, Facts};
use crate::subscripts::Variation;
use crate::team::Share;

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    for (site, _) in Construct::all(unit) {
        // A function that makes its own team is not itself run by one.
        let is_outermost = || {
            unit.main() == Some(site.function)
                || unit.outlines[site.function].directives().any(|(_, own)| own.is("parallel"))
        };
        if !facts.holds(site, Fact::InParallelRegion) && is_outermost() {
            facts.note(site, Fact::OutsideAnyTeam);
        }
    }
    let sets_size = Construct::all(unit).any(|(site, _)| unit.calls(site, &["omp_set_num_threads"]));
    for region in study.regions(&["parallel"]) {
        let is_bounded =
            sets_size || region.outline.directive(region.scope).is_some_and(|own| own.has("num_threads"));
        for (step, access) in region.shared_writes() {
            let (layout, share) = (access.place.root.layout, region.share(step));
            let is_own_slot =
                region.subscripts(step, access).first().is_some_and(|own| own.is_thread_number());
            let is_stored =
                || access.value.is_some_and(|value| region.sum(value, step).variation.has(Variation::THREAD));
            let fact = match share {
                Share::Chosen(_) => continue,
                _ if is_own_slot && !is_bounded && layout.dimensions > 0 && layout.length.is_some() => {
                    Fact::RoomForFixedThreads
                }
                Share::Iterations(_)
                    if region.variation(step, access) == Variation::DIVIDED && is_stored() =>
                {
                    Fact::StoresThreadNumber
                }
                _ => continue,
            };
            if !facts.holds(region.site, fact) {
                facts.note(region.site, fact).at(region.site.to(step)).about(access.place.name());
            }
        }
    }
}
