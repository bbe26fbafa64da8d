//! Records what surrounds each call and directive: a loop, a condition on the rank, a team of threads, an
//! earlier barrier. None of these is a bug. Patterns and other checks combine them with further facts.

use crate::check_context::CheckContext;
use crate::construct::Construct;
use crate::facts::{Fact, Facts};
use crate::file_outlines::StepRef;
use crate::team::{self, RunBy};

pub fn check(context: &CheckContext, facts: &mut Facts) {
    // Callers come first, since a function is run by the team that calls it.
    for &function in context.file.callees_first.iter().rev() {
        check_function(context, function, facts);
    }
}

fn check_function(context: &CheckContext, function: usize, facts: &mut Facts) {
    let file = context.file;
    let outline = &file.outlines[function];
    let threaded_calls: Vec<StepRef> = file.callers[function]
        .iter()
        .copied()
        .filter(|call| facts.holds(*call, Fact::InParallelRegion))
        .collect();
    let is_called_in_team = !threaded_calls.is_empty();
    let is_called_by_one =
        is_called_in_team && threaded_calls.iter().all(|call| facts.holds(*call, Fact::OneThreadAtATime));
    let mut earlier_barriers = Vec::new();
    for site in file.step_refs(function).filter(|site| Construct::at(file, *site).is_some()) {
        if outline.is_in_loop(site.step) {
            facts.record(site, Fact::InLoop);
        }
        if context.is_under_rank_condition(site) {
            facts.record(site, Fact::UnderRankCondition);
        }
        let team = team::team_around(outline, site.step);
        if team.is_some() || is_called_in_team {
            facts.record(site, Fact::InParallelRegion);
            if (is_called_by_one && team.is_none()) || runs_on_one_thread(context, site, team) {
                facts.record(site, Fact::OneThreadAtATime);
            }
        }
        if earlier_barriers.iter().any(|barrier| outline.dominates(*barrier, site.step)) {
            facts.record(site, Fact::AfterBarrier);
        }
        if file.calls(site, &["MPI_Barrier"]) {
            earlier_barriers.push(site.step);
        }
    }
}

/// Whether only one thread at a time runs a step. `team` is the scope that makes the team, or `None` if the
/// team is a caller's. An `omp section` doesn't count, since other sections run beside it.
fn runs_on_one_thread(context: &CheckContext, site: StepRef, team: Option<usize>) -> bool {
    let region = context.region(site.function, team.unwrap_or(0));
    let is_for_one = match region.run_by(site.step) {
        RunBy::ChosenThread(_) => true,
        RunBy::AnyOneThread(scope) => region.outline.is_directive(scope, |directive| directive.is("single")),
        _ => false,
    };
    is_for_one || region.is_serial() || team::exclusion(region.outline, site.step).is_some()
}
