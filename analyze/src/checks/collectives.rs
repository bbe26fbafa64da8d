//! Collectives that ranks may not all come to, by the conditions around them.

use std::ops::Range;

use vali_front::tree::Tree;
use vali_model::mpi::Role;

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::Site;
use crate::mpi_call::MpiCall;
use crate::outline::{Exit, REACH};
use crate::place::Place;
use crate::rank_taint::Origin;

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    let is_of_all =
        |site| unit.mpi(site).is_some_and(|call| call.involves_all() && spans_all_ranks(study, site, call));
    let deep = unit.first_where(is_of_all);
    let collective = |site| if is_of_all(site) { Some(site) } else { deep[unit.callee(site)?] };
    for site in (0..unit.outlines.len()).flat_map(|function| unit.sites(function)) {
        let Some(inner) = collective(site) else { continue };
        let is_blamed = study.rehearsal.faults.iter().any(|own| own.0 == inner || own.2 == Some(inner));
        if is_blamed || study.rehearsal.met.contains(&(site.function, inner)) {
            continue;
        }
        let meets = |mut steps: Range<usize>| {
            steps.any(|step| collective(site.to(step)).is_some() || unit.calls_unseen(site.to(step)))
        };
        if let Some((fact, cause)) = divergence(study, site, &meets) {
            facts.note(inner, fact).at(site).with(site.to(cause));
        }
        let root = unit.mpi(site).map(|call| study.dependence.of_role(site, call, Role::Root));
        let is_own = unit
            .mpi(site)
            .and_then(|call| call.get(Role::Root))
            .is_some_and(|own| own.bare().children.is_empty());
        if root.is_some_and(|root| root.has(Origin::RANK))
            && is_own
            && !facts.holds(site, Fact::UnderRankCondition)
        {
            facts.note(site, Fact::RootsDiffer);
        }
    }
}

/// Whether nothing suggests that its communicator leaves some ranks out.
fn spans_all_ranks<'a>(study: &Study<'a>, site: Site, call: MpiCall<'a>) -> bool {
    let Some(communicator) = call.get(Role::Communicator) else { return false };
    let origin = study.dependence.of_role(site, call, Role::Communicator);
    match study.unit.named(site.function, communicator, &[]) {
        Some(name) => name == "MPI_COMM_WORLD",
        None => !origin.has(Origin::SUBSET) && !origin.is_rank(),
    }
}

/// Why some ranks may miss a step, and the step that decides it. `meets` says whether steps may hold a collective.
fn divergence(study: &Study, site: Site, meets: &dyn Fn(Range<usize>) -> bool) -> Option<(Fact, usize)> {
    let (unit, outline) = (study.unit, &study.unit.outlines[site.function]);
    let is_uneven = |scope: &usize| study.dependence.of_scope(unit, site.function, *scope).is_rank();
    let has_counterpart = |scope: usize| {
        let variables = |scope| {
            outline.test(scope).into_iter().flat_map(Tree::all).filter_map(Place::of).map(|own| own.key())
        };
        let is_sibling =
            |other: &usize| *other != scope && outline.scopes[*other].parent == outline.scopes[scope].parent;
        let near = outline
            .scopes_in(outline.start(scope).saturating_sub(REACH)..outline.steps_of(scope).end + REACH);
        let mut alike = near
            .filter(is_sibling)
            .filter(is_uneven)
            .filter(|other| variables(*other).any(|own| variables(scope).any(|key| key == own)));
        let mut others = outline.arms(scope).iter().copied().filter(|arm| !outline.holds(*arm, site.step));
        others.any(|arm| meets(outline.steps_of(arm))) || alike.any(|other| meets(outline.steps_of(other)))
    };
    // The others may have their call in another arm, or under another test of the same variable.
    if outline
        .around(site.step)
        .filter(is_uneven)
        .any(|scope| !outline.arms(scope).is_empty() && has_counterpart(scope))
    {
        return None;
    }
    for scope in outline.around(site.step).filter(is_uneven) {
        let arms = outline.arms(scope);
        let own = arms.iter().find(|arm| outline.holds(**arm, site.step));
        let Some(own) = own else { return Some((Fact::RepeatedUnevenly, outline.start(scope))) };
        let aborts = |arm: &usize| matches!(outline.last_exit(*arm), Some(Exit::Abort));
        // Or they may have it after an arm that leaves.
        let is_met_later =
            outline.last_exit(*own).is_some() && meets(outline.steps_of(scope).end..outline.steps.len());

        if !aborts(own) && !is_met_later && arms.iter().any(|arm| arm != own && !aborts(arm)) {
            return Some((Fact::SkippedBySomeRanks, outline.start(scope)));
        }
    }
    let leaves_early = |step: &usize| {
        let (arm, branch) = (outline.steps[*step].scope, outline.scopes[outline.steps[*step].scope].parent);
        matches!(outline.exit(*step), Some(Exit::Return(_)))
            && branch.is_some_and(|own| {
                is_uneven(&own)
                    && !outline.holds(own, site.step)
                    && outline.dominates(outline.start(own), site.step)
            })
            && !meets(outline.steps_of(arm))
    };
    (site.step.saturating_sub(REACH)..site.step)
        .find(leaves_early)
        .map(|step| (Fact::SomeRanksReturnFirst, step))
}
