//! Which threads of an OpenMP team run a step, and what keeps them from running it at the same time.
//! The checks for races ask these questions of a [`Region`].

use std::ops::Range;

use vali_model::Directive;
use vali_model::openmp::sharing::Sharing;

use crate::file_outlines::{FileOutlines, StepRef};
use crate::linear_sum::SumCache;
use crate::outline::{Access, AccessAt, Outline, SEARCH_WINDOW};
use crate::rank_taint::{RankTaint, Taint};
use crate::sharing;

/// The functions, methods and constructors that take a lock.
const ACQUIRING: [&str; 9] = [
    "omp_set_lock",
    "omp_set_nest_lock",
    "omp_test_lock",
    "omp_test_nest_lock",
    "pthread_mutex_lock",
    "lock",
    "lock_guard",
    "unique_lock",
    "scoped_lock",
];
const RELEASING: [&str; 4] = ["omp_unset_lock", "omp_unset_nest_lock", "pthread_mutex_unlock", "unlock"];

/// What lets only one thread at a time run a step.
#[derive(Clone, Copy, PartialEq)]
pub enum Exclusion<'a> {
    Atomic,
    /// A `critical` construct, with its name if it has one.
    Critical(Option<&'a str>),
    Ordered,
    Lock,
}

/// Which of a region's threads run a step. The number is the scope that decides it.
#[derive(Clone, Copy, PartialEq)]
pub enum RunBy {
    /// Every thread runs the step.
    AllThreads,
    /// The step is in a loop whose iterations are divided among the threads.
    Iterations(usize),
    /// One thread, which the runtime picks: `single` or a section.
    AnyOneThread(usize),
    /// One thread, which the code picks: `master`, `masked`, or a test of the thread's number.
    ChosenThread(usize),
    /// Whichever thread takes an explicit task.
    Task(usize),
}

/// A scope, seen as code that several threads, tasks or SIMD lanes run at once. It is usually an OpenMP
/// construct. Scope 0 stands for a whole function, as when a caller's team runs it.
#[derive(Clone, Copy)]
pub struct Region<'a, 'f> {
    pub file: &'f FileOutlines<'a>,
    pub rank_taint: &'f RankTaint,
    pub sums: &'f SumCache,
    /// The outline of the function that holds the construct.
    pub outline: &'f Outline<'a>,
    /// The step that enters the construct.
    pub site: StepRef,
    pub scope: usize,
}

pub fn is_master(directive: &Directive) -> bool {
    directive.is("master") || directive.is("masked")
}

/// Whether a directive divides a loop's iterations among threads or tasks. `simd` alone does not.
pub fn divides_loop(directive: &Directive) -> bool {
    ["for", "distribute", "loop", "taskloop"].iter().any(|word| directive.is(word))
}

/// Whether all threads wait for each other at a construct's end. Unlike [`Directive::has_barrier`], this
/// counts combined constructs such as `parallel for`.
pub fn ends_in_barrier(directive: &Directive) -> bool {
    directive.name == "barrier" || (directive.shares_work() && !directive.has("nowait"))
}

/// The scope of the innermost construct that makes a team and encloses a step.
pub fn team_around(outline: &Outline, step: usize) -> Option<usize> {
    outline.enclosing_directives(step).find(|(_, directive)| directive.forks()).map(|(scope, _)| scope)
}

/// The innermost directive that lets only one thread at a time run a step, or else a lock that is held there.
pub fn exclusion<'f>(outline: &'f Outline, step: usize) -> Option<Exclusion<'f>> {
    let by_directive = outline.directives_around(step).find_map(|(_, directive)| match &*directive.name {
        "atomic" => Some(Exclusion::Atomic),
        "critical" => Some(Exclusion::Critical(directive.argument.as_deref())),
        "ordered" => Some(Exclusion::Ordered),
        // In a loop with `ordered(n)`, `depend` clauses order the iterations. They are taken to be right.
        _ if directive.is("for") && directive.arguments("ordered").next().is_some() => {
            Some(Exclusion::Ordered)
        }
        _ => None,
    });
    by_directive.or_else(|| holds_lock(outline, step).then_some(Exclusion::Lock))
}

/// Whether the latest call before a step that takes or releases any lock is one that takes it.
fn holds_lock(outline: &Outline, step: usize) -> bool {
    for earlier in (step.saturating_sub(SEARCH_WINDOW)..step).rev() {
        let Some(call) = outline.call(earlier) else { continue };
        let name = &*call.callee.name;
        if (ACQUIRING.contains(&name) || RELEASING.contains(&name)) && outline.leads_to(earlier, step) {
            return ACQUIRING.contains(&name);
        }
    }
    false
}

impl<'a, 'f> Region<'a, 'f> {
    /// The region of another scope of the same function.
    pub fn for_scope(self, scope: usize) -> Self {
        Region { site: self.site.at_step(self.outline.start(scope)), scope, ..self }
    }

    pub fn steps(&self) -> Range<usize> {
        self.outline.steps_of(self.scope)
    }

    /// The region's accesses of the variable whose [`Place::id`](crate::place::Place::id) is `id`.
    pub fn accesses_of(&self, id: usize) -> impl Iterator<Item = AccessAt<'a, 'f>> + use<'a, 'f> {
        self.outline.accesses_of(id, self.steps())
    }

    /// Whether `num_threads(1)` or `if(0)` leaves the region one thread.
    pub fn is_serial(&self) -> bool {
        self.outline.is_directive(self.scope, |directive| {
            directive.arguments("num_threads").any(|count| count == "1")
                || directive.arguments("if").any(|test| test == "0")
        })
    }

    /// The scopes around a step, from the innermost out to the region itself.
    pub fn scopes_around(&self, step: usize) -> impl Iterator<Item = usize> {
        self.outline.scopes_around(step).take_while(|scope| *scope >= self.scope)
    }

    /// Whether the directive of `scope` applies to this region's team, and not to a team nested in it.
    fn binds(&self, scope: usize, directive: &Directive) -> bool {
        let team = team_around(self.outline, self.outline.start(scope));
        let is_nested = directive.forks() || team.is_some_and(|team| team > self.scope);
        scope == self.scope || directive.is("distribute") || !is_nested
    }

    /// Which threads run a step, by the innermost scope around it that says so.
    pub fn run_by(&self, step: usize) -> RunBy {
        self.scopes_around(step).find_map(|scope| self.decided_by(scope)).unwrap_or(RunBy::AllThreads)
    }

    /// Which threads run the body of a scope.
    pub fn scope_run_by(&self, scope: usize) -> RunBy {
        self.run_by(self.outline.start(scope))
    }

    /// Which threads run the body of a scope, if that scope itself decides it.
    fn decided_by(&self, scope: usize) -> Option<RunBy> {
        let Some(directive) = self.outline.directive(scope) else {
            let taint = self.rank_taint.of_scope(self.file, self.site.function, scope);
            let tests_thread = taint.has(Taint::THREAD) && self.outline.is_branch(scope);
            return tests_thread.then_some(RunBy::ChosenThread(scope));
        };
        let is_region = scope == self.scope;
        if directive.is("task") || (directive.is("taskloop") && !is_region) {
            Some(RunBy::Task(scope))
        } else if !self.binds(scope, directive) {
            None
        } else if divides_loop(directive) || (directive.is("simd") && is_region) {
            Some(RunBy::Iterations(scope))
        } else if is_master(directive) {
            Some(RunBy::ChosenThread(scope))
        } else if ["single", "section", "sections"].iter().any(|word| directive.is(word)) {
            Some(RunBy::AnyOneThread(scope))
        } else {
            None
        }
    }

    /// Whether all threads of the region reach the same variable, or the same memory through a pointer.
    pub fn is_shared(&self, step: usize, access: &Access) -> bool {
        match sharing::privatized(self.file, self.outline, self.scope, step, access.place.root) {
            None => true,
            // The copies of a pointer point to the same memory, unless the region changes them.
            Some(Sharing::Firstprivate) => {
                let is_pointer = access.place.root.layout.length.is_none() && !access.place.is_in_variable();
                is_pointer && !self.outline.may_change(access.place.id(), self.steps())
            }
            Some(_) => false,
        }
    }

    /// The region's writes to shared memory, except those of objects that may be atomic.
    pub fn shared_writes(&self) -> impl Iterator<Item = AccessAt<'a, 'f>> {
        self.outline.accesses(self.steps()).filter(|(step, access)| {
            access.writes() && !access.may_be_atomic() && self.is_shared(*step, access)
        })
    }
}
