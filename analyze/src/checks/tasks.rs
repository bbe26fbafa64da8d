//! Finds OpenMP tasks that may still be running when their parent, or a sibling task, reaches their data.
//!
//! ```c
//! #pragma omp task shared(left)
//! left = count(tree->left);
//! return left + 1;  // TaskNotAwaited: this needs a `taskwait`
//! ```

use vali_model::Directive;
use vali_model::openmp::sharing::{base, items};

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::outline::{Access, AccessAt, AccessMode};
use crate::team::{self, Region, RunBy};

/// A `task` construct, and the steps after it during which the task may be running.
struct Task<'a, 'f> {
    region: Region<'a, 'f>,
    directive: &'f Directive,
    /// The step up to which the task may be pending.
    pending_until: usize,
    /// Whether something in the function waits for the task there. If not, it may outlive the function.
    is_awaited: bool,
}

pub fn check(context: &CheckContext, facts: &mut Facts) {
    for region in context.regions(&["task"]) {
        let Some(directive) = region.outline.directive(region.scope) else { continue };
        // Outside any team there is one thread, which runs the task at once.
        if context.file.main() == Some(region.site.function)
            && !facts.holds(region.site, Fact::InParallelRegion)
        {
            continue;
        }
        Task::new(region, directive).check(facts);
    }
}

/// Whether a directive's `depend` clauses list a variable, and only as `in`.
fn depends_only_as_input(directive: &Directive, variable: &str) -> bool {
    let lists_variable =
        |argument: &&str| items("depend", argument).iter().any(|item| base(item) == variable);
    let mut arguments = directive.arguments("depend").filter(lists_variable).peekable();
    arguments.peek().is_some()
        && arguments.all(|argument| argument.split(':').next().unwrap_or_default().trim() == "in")
}

/// Whether `depend` clauses may order two tasks. Any variable may stand for the data, so any clauses count.
fn may_be_ordered(a: &Directive, b: &Directive) -> bool {
    a.has("depend") && b.has("depend")
}

impl<'a, 'f> Task<'a, 'f> {
    fn new(region: Region<'a, 'f>, directive: &'f Directive) -> Task<'a, 'f> {
        let Region { file, outline, site, .. } = region;
        // The search for a wait ends with the innermost construct that waits for tasks, or is a task itself.
        let bounding_construct = outline.enclosing_directives(site.step).find(|(_, outer)| {
            outer.is("taskgroup") || outer.forks() || team::ends_in_barrier(outer) || outer.makes_tasks()
        });
        let later = region.steps().end
            ..bounding_construct.map_or(outline.steps.len(), |(scope, _)| outline.end(scope));

        let waits = |scope: &usize| {
            outline.is_directive(*scope, |other| other.is("taskwait") || team::ends_in_barrier(other))
        };
        let waiting_directive =
            outline.scopes_in(later.clone()).find(waits).map(|scope| outline.start(scope));
        let waiting_call = later.clone().find(|step| {
            let Some(callee) = file.callee(site.at_step(*step)) else { return false };
            let is_in_sibling = outline
                .directives_around(*step)
                .any(|(scope, other)| other.is("task") && !outline.contains(scope, site.step));
            !is_in_sibling && file.outlines[callee].directives().any(|(_, other)| other.is("taskwait"))
        });
        let wait = waiting_directive.into_iter().chain(waiting_call).min();
        Task {
            region,
            directive,
            pending_until: wait.unwrap_or(later.end),
            is_awaited: wait.is_some() || bounding_construct.is_some(),
        }
    }

    /// Records at most one fact for each shared place that the task reaches without protection.
    fn check(&self, facts: &mut Facts) {
        let Region { outline, site, .. } = self.region;
        let mut reported_keys = Vec::new();
        for (step, access) in outline.accesses(self.region.steps()) {
            let is_candidate = (access.reads() || access.writes())
                && !access.may_be_atomic()
                && !reported_keys.contains(&&access.key)
                && self.region.is_shared(step, access)
                && team::exclusion(outline, step).is_none();
            if !is_candidate {
                continue;
            }
            let name = access.place.name();
            if self.writes_its_input(access) {
                facts.record(site, Fact::TaskWritesItsInput).at(site.at_step(step)).about(name);
            } else if let Some((fact, other_step)) = self.conflict((step, access)) {
                facts
                    .record(site, fact)
                    .at(site.at_step(other_step))
                    .about(name)
                    .related_to(site.at_step(step));
            } else if !self.is_awaited && outline.is_local(access.place.root) && access.place.is_in_variable()
            {
                facts.record(site, Fact::TaskOutlivesVariable).about(name);
            } else {
                continue;
            }
            reported_keys.push(&access.key);
        }
    }

    /// Whether an access writes a variable that both this task and another declare as `depend(in)`, which
    /// lets the two run at once.
    fn writes_its_input(&self, access: &Access) -> bool {
        let name = &access.place.root.name;
        access.writes()
            && access.place.is_whole()
            && depends_only_as_input(self.directive, name)
            && self
                .region
                .outline
                .directives()
                .filter(|(_, directive)| depends_only_as_input(directive, name))
                .count()
                > 1
    }

    /// The first step that may run alongside an access of the task and conflicts with it.
    fn conflict(&self, (step, access): AccessAt<'a, '_>) -> Option<(Fact, usize)> {
        let Region { outline, site, .. } = self.region;
        // Subscripts are judged over the whole function, in which the loops that make tasks vary.
        let function = self.region.for_scope(0);
        if !function.has_fixed_address(step, access) {
            return None;
        }
        if self.races_with_other_instances(access) {
            return Some((Fact::TasksUnordered, step));
        }
        for (other_step, other) in
            outline.accesses_of(access.place.id(), self.region.steps().end..self.pending_until)
        {
            let conflicts = (other.writes() || (access.writes() && other.reads()))
                && outline.leads_to(site.step, other_step)
                && function.has_fixed_address(other_step, other)
                && function.overlap((step, access), (other_step, other))
                && team::exclusion(outline, other_step).is_none();
            if !conflicts {
                continue;
            }
            match function.run_by(other_step) {
                RunBy::Task(sibling) if !outline.contains(sibling, site.step) => {
                    let is_ordered =
                        outline.is_directive(sibling, |sibling| may_be_ordered(self.directive, sibling));
                    if !is_ordered && self.region.for_scope(sibling).is_shared(other_step, other) {
                        return Some((Fact::TasksUnordered, other_step));
                    }
                }
                _ if self.is_awaited_by_task_before(other_step) => {}
                _ => return Some((Fact::TaskNotAwaited, other_step)),
            }
        }
        None
    }

    /// Whether a loop makes the task several times with no wait in between, and all update one variable.
    fn races_with_other_instances(&self, access: &Access) -> bool {
        let outline = self.region.outline;
        let Some(scope) = outline.loops_around(self.region.site.step).next() else { return false };
        let is_declared_in_loop = outline
            .accesses_of(access.place.id(), outline.steps_of(scope))
            .any(|(_, other)| other.mode == AccessMode::Declare);
        outline.end(scope) <= self.pending_until
            && !is_declared_in_loop
            && access.writes()
            && access.accumulates()
            && !self.directive.has("depend")
    }

    /// Whether a task with `if` and `depend` comes before a step. With `if(0)` the parent runs that task at
    /// once, and so first waits for those that it depends on.
    fn is_awaited_by_task_before(&self, step: usize) -> bool {
        let outline = self.region.outline;
        outline.scopes_in(self.region.steps().end..step).any(|scope| {
            outline.is_directive(scope, |later| later.has("if") && may_be_ordered(self.directive, later))
        })
    }
}
