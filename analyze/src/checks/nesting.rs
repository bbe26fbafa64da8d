//! Finds OpenMP constructs that all threads of a team must reach but only some do, and constructs that may
//! not stand inside the one around them. Calls are followed, since the compiler sees neither across a call.
//!
//! ```c
//! #pragma omp single
//! synchronize();  // IllegallyNested, if that function has an `omp barrier`
//! ```

use vali_model::Directive;

use crate::check_context::CheckContext;
use crate::construct::Construct;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};
use crate::rank_taint::Taint;
use crate::team;

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    let first_orphan = first_orphans(file);
    let first_critical = file
        .first_where(|site| directive_at(file, site).is_some_and(|directive| directive.name == "critical"));
    let team_construct_reached = |site| match Construct::at(file, site)? {
        Construct::Directive(directive) => needs_whole_team(directive).then_some(site),
        Construct::Call(_) => first_orphan[file.callee(site)?],
    };
    for (site, _) in Construct::all(file) {
        let outline = &file.outlines[site.function];
        if let Some(construct) = team_construct_reached(site)
            && let Some((fact, scope)) =
                why_threads_miss(context, site, &|site| team_construct_reached(site).is_some())
        {
            facts.record(construct, fact).at(site).related_to(site.at_step(outline.start(scope)));
        }
        // A thread that enters a `critical` of the name that it is already in waits for itself.
        if let Some(critical) = file.callee(site).and_then(|callee| first_critical[callee])
            && let Some(inner) = directive_at(file, critical)
            && let Some((scope, _)) = outline
                .enclosing_directives(site.step)
                .find(|(_, outer)| outer.name == "critical" && outer.argument == inner.argument)
        {
            facts
                .record(critical, Fact::IllegallyNested)
                .at(site)
                .related_to(site.at_step(outline.start(scope)));
        }
    }
}

/// Why only some threads of the team get to a step, and the scope that keeps the others out.
/// `needs_team` says whether a step leads to a construct that all threads must reach.
fn why_threads_miss(
    context: &CheckContext,
    site: StepRef,
    needs_team: &dyn Fn(StepRef) -> bool,
) -> Option<(Fact, usize)> {
    let outline = &context.file.outlines[site.function];
    let team = team::team_around(outline, site.step).unwrap_or(0);
    let mut enclosing = outline.enclosing_directives(site.step);
    if let Some((scope, _)) =
        enclosing.find(|(scope, directive)| *scope >= team && is_for_some_threads(directive))
    {
        return Some((Fact::IllegallyNested, scope));
    }
    // A test of the thread's number does no harm if every arm has such a construct.
    let splits_team = |scope: &usize| {
        let has_construct = |arm: &usize| outline.steps_of(*arm).any(|step| needs_team(site.at_step(step)));
        context.rank_taint.of_scope(context.file, site.function, *scope).has(Taint::THREAD)
            && !(outline.is_branch(*scope) && outline.arms(*scope).iter().all(has_construct))
    };
    let scope = outline.scopes_around(site.step).take_while(|scope| *scope > team).find(splits_team)?;
    Some((Fact::SkippedBySomeThreads, scope))
}

fn directive_at<'a>(file: &'a FileOutlines<'a>, site: StepRef) -> Option<&'a Directive> {
    if let Construct::Directive(directive) = Construct::at(file, site)? { Some(directive) } else { None }
}

/// Whether all threads of the team around a directive must reach it: `barrier`, `for`, `sections`, `single`.
fn needs_whole_team(directive: &Directive) -> bool {
    directive.name == "barrier"
        || (directive.shares_work()
            && !directive.forks()
            && !directive.is("distribute")
            && !directive.is("loop"))
}

/// Whether the threads don't run a construct's body together.
fn is_for_some_threads(directive: &Directive) -> bool {
    ["for", "sections", "single", "critical", "ordered"].iter().any(|word| directive.is(word))
        || team::is_master(directive)
        || directive.makes_tasks()
}

/// For each function, the first construct in it or its callees that needs the whole team of its caller.
/// OpenMP calls such a construct orphaned.
fn first_orphans(file: &FileOutlines) -> Vec<Option<StepRef>> {
    let mut first = vec![None; file.outlines.len()];
    for &function in &file.callees_first {
        let is_outside_teams =
            |site: &StepRef| team::team_around(&file.outlines[function], site.step).is_none();
        let orphan_reached = |site: StepRef| {
            if directive_at(file, site).is_some_and(needs_whole_team) {
                Some(site)
            } else {
                first[file.callee(site)?]
            }
        };
        first[function] = file.step_refs(function).filter(is_outside_teams).find_map(orphan_reached);
    }
    first
}
