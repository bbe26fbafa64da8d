//! Tasks that may still run when their parent, or a sibling, reaches their data.

use vali_model::Directive;

use super::Study;
use crate::facts::{Fact, Facts};
use crate::outline::{Access, Mode};
use crate::sharing;
use crate::subscripts::Variation;
use crate::team::{self, Region, Share};

/// Whether a directive depends on a variable, and if so whether only as an input.
fn dependence(directive: &Directive, name: &str) -> Option<bool> {
    let lists = |own: &&str| sharing::items("depend", own).iter().any(|item| sharing::base(item) == name);
    let kinds = directive
        .arguments("depend")
        .filter(lists)
        .map(|own| own.split(':').next().unwrap_or_default().trim() == "in");
    kinds.reduce(|a, b| a && b)
}

/// Whether `depend` clauses may order two tasks. Any variable may stand for the data.
fn may_be_ordered(a: &Directive, b: &Directive) -> bool {
    a.has("depend") && b.has("depend")
}

pub fn check(study: &Study, facts: &mut Facts) {
    for task in study.regions(&["task"]) {
        let (outline, steps) = (task.outline, task.outline.steps_of(task.scope));
        let Some(directive) = outline.directive(task.scope) else { continue };
        if study.unit.main() == Some(task.site.function) && !facts.holds(task.site, Fact::InParallelRegion) {
            continue;
        }
        let (end, is_awaited) = pending_until(&task);
        let mut seen = Vec::new();
        for (step, access) in outline
            .accesses(steps)
            .filter(|(step, own)| (own.reads() || own.writes()) && task.is_shared(*step, own))
        {
            if seen.contains(&&access.key) || team::exclusion(outline, step).is_some() || access.is_opaque() {
                continue;
            }
            let root = access.place.root;
            let outlives = !is_awaited && outline.is_local(root) && access.place.is_inside();
            let found = match conflict(&task, directive, (step, access), end) {
                _ if access.writes()
                    && access.place.path.is_empty()
                    && outline
                        .directives()
                        .filter(|(_, own)| dependence(own, &root.name) == Some(true))
                        .count()
                        > 1
                    && dependence(directive, &root.name) == Some(true) =>
                {
                    Some((Fact::TaskWritesItsInput, step, None))
                }
                Some((fact, other)) => Some((fact, other, Some(task.site.to(step)))),
                None => outlives.then_some((Fact::TaskOutlivesVariable, task.site.step, None)),
            };
            if let Some((fact, at, other)) = found {
                seen.push(&access.key);
                facts.note(task.site, fact).at(task.site.to(at)).about(access.place.name()).with(other);
            }
        }
    }
}

/// The step up to which a task may be pending, and whether something in the function waits for it there.
fn pending_until(task: &Region) -> (usize, bool) {
    let (outline, start) = (task.outline, task.outline.steps_of(task.scope).end);
    let waits = |own: &Directive| {
        own.is("taskgroup") || sharing::forks(own) || team::ends_in_barrier(own) || sharing::makes_tasks(own)
    };
    let around = outline.directives_around(task.site.step).skip(1).find(|(_, own)| waits(own));
    let limit = around.map_or(outline.steps.len(), |(scope, _)| outline.steps_of(scope).end);
    let is_wait = |scope: &usize| {
        outline.directive(*scope).is_some_and(|own| own.is("taskwait") || team::ends_in_barrier(own))
    };
    let wait = outline.scopes_in(start..limit).find(is_wait).map(|scope| outline.start(scope));
    let call = (start..limit).find(|step| {
        let callee = task.unit.callee(task.site.to(*step)).map(|own| &task.unit.outlines[own]);
        let is_in_parent = !outline
            .directives_around(*step)
            .any(|(scope, own)| own.is("task") && !outline.holds(scope, task.site.step));
        is_in_parent && callee.is_some_and(|own| own.directives().any(|(_, own)| own.is("taskwait")))
    });
    wait.into_iter().chain(call).min().map_or((limit, around.is_some()), |step| (step, true))
}

/// The first step that may run alongside an access in the task and conflicts with it.
fn conflict<'a>(
    task: &Region<'a, '_>,
    directive: &Directive,
    own: (usize, &Access<'a>),
    end: usize,
) -> Option<(Fact, usize)> {
    let (outline, start) = (task.outline, task.outline.steps_of(task.scope).end);
    // Subscripts are judged over the whole function, in which the loops that make tasks vary.
    let whole = task.to(0);
    let is_one_place = |step, access| whole.variation(step, access) == Variation::FIXED;
    is_one_place(own.0, own.1).then_some(())?;
    let is_repeated =
        outline.loops_around(task.site.step).next().is_some_and(|scope| outline.steps_of(scope).end <= end);
    let is_own_variable = outline.loops_around(task.site.step).next().is_some_and(|scope| {
        outline
            .uses(own.1.place.id(), outline.steps_of(scope))
            .any(|(_, access)| access.mode == Mode::Declare)
    });
    if is_repeated && !is_own_variable && own.1.writes() && own.1.accumulates() && !directive.has("depend") {
        return Some((Fact::TasksUnordered, own.0));
    }
    outline.uses(own.1.place.id(), start..end).find_map(|(step, other)| {
        let conflicts =
            (other.writes() || (own.1.writes() && other.reads())) && outline.leads_to(task.site.step, step);
        (conflicts
            && is_one_place(step, other)
            && whole.overlap(own, (step, other))
            && team::exclusion(outline, step).is_none())
        .then_some(())?;
        match whole.share(step) {
            Share::Task(scope) if !outline.holds(scope, task.site.step) => {
                let sibling = task.to(scope);
                (sibling.is_shared(step, other) && !may_be_ordered(directive, outline.directive(scope)?))
                    .then_some((Fact::TasksUnordered, step))
            }
            // A task that depends on it and is not deferred waits for it.
            _ if outline.scopes_in(start..step).any(|scope| {
                outline.directive(scope).is_some_and(|own| own.has("if") && may_be_ordered(directive, own))
            }) =>
            {
                None
            }
            _ => Some((Fact::TaskNotAwaited, step)),
        }
    })
}
