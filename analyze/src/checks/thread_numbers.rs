//! Finds what code assumes about a team's size, and results that depend on which thread ran an iteration.
//! It also records the constructs that no team runs, where `omp_get_num_threads` gives 1.
//!
//! ```c
//! double part[8];
//! #pragma omp parallel
//! part[omp_get_thread_num()] = 0;  // RoomForFixedThreads
//! ```

use crate::check_context::CheckContext;
use crate::construct::Construct;
use crate::facts::{Fact, Facts};
use crate::linear_sum::Variation;
use crate::team::RunBy;

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    for (site, _) in Construct::all(file) {
        // Another file may call a function from a team, unless it is `main` or makes a team itself.
        let is_outermost = || {
            file.main() == Some(site.function)
                || file.outlines[site.function].directives().any(|(_, directive)| directive.is("parallel"))
        };
        if !facts.holds(site, Fact::InParallelRegion) && is_outermost() {
            facts.record(site, Fact::OutsideAnyTeam);
        }
    }
    let sets_size = Construct::all(file).any(|(site, _)| file.calls(site, &["omp_set_num_threads"]));
    for region in context.regions(&["parallel"]) {
        let has_set_size = sets_size
            || region.outline.directive(region.scope).is_some_and(|directive| directive.has("num_threads"));
        for (step, access) in region.shared_writes() {
            let layout = access.place.root.layout;
            let is_indexed_by_thread =
                region.subscripts(step, access).first().is_some_and(|subscript| subscript.is_thread_number());
            let stores_thread_number =
                || access.value.is_some_and(|value| region.sum(value, step).variation.has(Variation::THREAD));
            let fact = match region.run_by(step) {
                RunBy::ChosenThread(_) => continue,
                _ if is_indexed_by_thread
                    && !has_set_size
                    && layout.dimensions > 0
                    && layout.length.is_some() =>
                {
                    Fact::RoomForFixedThreads
                }
                RunBy::Iterations(_)
                    if region.variation(step, access) == Variation::DIVIDED_LOOP
                        && stores_thread_number() =>
                {
                    Fact::StoresThreadNumber
                }
                _ => continue,
            };
            if !facts.holds(region.site, fact) {
                facts.record(region.site, fact).at(region.site.at_step(step)).about(access.place.name());
            }
        }
    }
}
