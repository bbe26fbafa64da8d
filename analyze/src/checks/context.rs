//! Where each construct stands: in a loop, under a rank's condition, in a team.

use super::Study;
use crate::construct::Construct;
use crate::facts::{Fact, Facts};
use crate::file_outlines::Site;
use crate::team::{self, Share};

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    // Callers come first, and pass on what holds at their calls.
    for function in unit.order.iter().rev().copied() {
        let (outline, callers) = (&unit.outlines[function], &unit.callers[function]);
        let threaded =
            Vec::from_iter(callers.iter().filter(|own| facts.holds(**own, Fact::InParallelRegion)));
        let is_alone =
            !threaded.is_empty() && threaded.iter().all(|own| facts.holds(**own, Fact::OneThreadAtATime));
        let mut barrier = None;
        for site in unit.sites(function).filter(|site| Construct::at(unit, *site).is_some()) {
            let team = team::team_around(outline, site.step);
            let is_threaded = team.is_some() || !threaded.is_empty();
            let found = [
                (Fact::InLoop, outline.loops_around(site.step).next().is_some()),
                (Fact::UnderRankCondition, study.dependence.rank_guard(unit, site).is_some()),
                (Fact::InParallelRegion, is_threaded),
                (
                    Fact::OneThreadAtATime,
                    is_threaded && ((is_alone && team.is_none()) || runs_alone(study, site, team)),
                ),
                (Fact::AfterBarrier, barrier.is_some_and(|barrier| outline.dominates(barrier, site.step))),
            ];
            for (fact, _) in found.into_iter().filter(|(_, holds)| *holds) {
                facts.note(site, fact);
            }
            barrier = unit.calls(site, &["MPI_Barrier"]).then_some(site.step).or(barrier);
        }
    }
}

fn runs_alone(study: &Study, site: Site, team: Option<usize>) -> bool {
    let region = study.region(site.function, team.unwrap_or(0));
    let is_single = |scope| region.outline.directive(scope).is_some_and(|own| own.is("single"));
    let is_alone = match region.share(site.step) {
        Share::Chosen(_) => true,
        Share::One(scope) => is_single(scope),
        _ => false,
    };
    is_alone || region.is_serial() || team::exclusion(region.outline, site.step).is_some()
}
