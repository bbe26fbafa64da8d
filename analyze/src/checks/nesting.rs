//! Constructs that all threads must meet, or that may not stand where they do. Calls are followed.

use vali_model::Directive;

use super::Study;
use crate::construct::Construct;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{Site, Unit};
use crate::rank_taint::Origin;
use crate::sharing;
use crate::team;

fn directive_at<'a>(unit: &'a Unit<'a>, site: Site) -> Option<&'a Directive> {
    if let Construct::Directive(directive) = Construct::at(unit, site)? { Some(directive) } else { None }
}

fn needs_whole_team(directive: &Directive) -> bool {
    directive.name == "barrier"
        || (sharing::shares_work(directive)
            && !sharing::forks(directive)
            && !directive.is("distribute")
            && !directive.is("loop"))
}

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    let is_orphan = |site: Site| {
        directive_at(unit, site).is_some_and(needs_whole_team)
            && team::team_around(&unit.outlines[site.function], site.step).is_none()
    };
    let is_critical = |site| directive_at(unit, site).is_some_and(|own| own.name == "critical");
    let (orphans, criticals) = (orphans(unit, &is_orphan), unit.first_where(is_critical));
    for (site, construct) in Construct::all(unit) {
        let outline = &unit.outlines[site.function];
        let around =
            || outline.directives_around(site.step).filter(|(scope, _)| outline.start(*scope) != site.step);
        let reached = |site| match Construct::at(unit, site)? {
            Construct::Directive(own) => needs_whole_team(own).then_some(site),
            Construct::Call(_) => orphans[unit.callee(site)?],
        };
        if let Some(inner) = reached(site) {
            let team = team::team_around(outline, site.step).unwrap_or(0);
            let is_for_some = |own: &Directive| {
                ["for", "sections", "single", "critical", "ordered"].iter().any(|word| own.is(word))
                    || team::is_master(own)
                    || sharing::makes_tasks(own)
            };
            let is_lopsided = |scope: &usize| {
                let has_own =
                    |arm: &usize| outline.steps_of(*arm).any(|step| reached(site.to(step)).is_some());
                let arms = outline.arms(*scope);
                study.dependence.of_scope(unit, site.function, *scope).has(Origin::THREAD)
                    && (arms.is_empty() || !arms.iter().all(has_own))
            };
            if let Some((scope, _)) = around().find(|(scope, own)| *scope >= team && is_for_some(own)) {
                facts.note(inner, Fact::IllegallyNested).at(site).with(site.to(outline.start(scope)));
            } else if let Some(scope) =
                outline.around(site.step).take_while(|scope| *scope > team).find(is_lopsided)
            {
                facts.note(inner, Fact::SkippedBySomeThreads).at(site).with(site.to(outline.start(scope)));
            }
        }
        if let Construct::Call(_) = construct
            && let Some(inner) = unit.callee(site).and_then(|callee| criticals[callee])
            && let Some(name) = directive_at(unit, inner).map(|own| &own.argument)
            && let Some((scope, _)) =
                around().find(|(_, own)| own.name == "critical" && own.argument == *name)
        {
            facts.note(inner, Fact::IllegallyNested).at(site).with(site.to(outline.start(scope)));
        }
    }
}

/// For each function, the first construct that binds to its caller's team.
fn orphans(unit: &Unit, is_orphan: &dyn Fn(Site) -> bool) -> Vec<Option<Site>> {
    let mut found = vec![None; unit.outlines.len()];
    for function in &unit.order {
        let is_outside = |site: &Site| team::team_around(&unit.outlines[*function], site.step).is_none();
        let inner = |site: Site| if is_orphan(site) { Some(site) } else { found[unit.callee(site)?] };
        found[*function] = unit.sites(*function).filter(is_outside).find_map(inner);
    }
    found
}
