//! Which threads of a team run a step, and what keeps them apart.

use vali_model::Directive;

use crate::file_outlines::{Site, Unit};
use crate::outline::{Access, Outline, REACH};
use crate::rank_taint::{Dependence, Origin};
use crate::sharing::{self, Sharing};
use crate::subscripts::Sums;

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
    /// With its name.
    Critical(Option<&'a str>),
    Ordered,
    Lock,
}

/// Who runs a step. Each has the scope that decides it.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    /// Every thread runs all of it.
    All,
    Iterations(usize),
    /// Any one thread: `single` or a section.
    One(usize),
    /// `master`, `masked`, or a test of the thread's number.
    Chosen(usize),
    Task(usize),
}

/// A construct whose body several threads, tasks or lanes run at once.
#[derive(Clone, Copy)]
pub struct Region<'a, 'u> {
    pub unit: &'u Unit<'a>,
    pub dependence: &'u Dependence,
    pub sums: &'u Sums,
    pub outline: &'u Outline<'a>,
    pub site: Site,
    pub scope: usize,
}

pub fn is_master(directive: &Directive) -> bool {
    directive.is("master") || directive.is("masked")
}

pub fn divides_loop(directive: &Directive) -> bool {
    ["for", "distribute", "loop", "taskloop"].iter().any(|word| directive.is(word))
}

/// Whether all threads wait for each other at its end.
pub fn ends_in_barrier(directive: &Directive) -> bool {
    directive.name == "barrier" || (sharing::shares_work(directive) && !directive.has("nowait"))
}

/// The innermost construct around a step that makes a team. A directive is not around its own step.
pub fn team_around(outline: &Outline, step: usize) -> Option<usize> {
    let mut around = outline.directives_around(step);
    around.find(|(scope, own)| sharing::forks(own) && outline.start(*scope) != step).map(|(scope, _)| scope)
}

pub fn exclusion<'u>(outline: &'u Outline, step: usize) -> Option<Exclusion<'u>> {
    let by_directive = outline.directives_around(step).find_map(|(_, own)| match &*own.name {
        "atomic" => Some(Exclusion::Atomic),
        "critical" => Some(Exclusion::Critical(own.argument.as_deref())),
        "ordered" => Some(Exclusion::Ordered),
        _ => (own.is("for") && own.arguments("ordered").next().is_some()).then_some(Exclusion::Ordered),
    });
    let by_lock = || {
        let earlier = (step.saturating_sub(REACH)..step).rev();
        let calls = earlier.filter_map(|own| Some((own, &*outline.call(own)?.callee.name)));
        let mut locking = calls.filter(|(_, name)| ACQUIRING.contains(name) || RELEASING.contains(name));
        let (_, latest) = locking.find(|(own, _)| outline.leads_to(*own, step))?;
        ACQUIRING.contains(&latest).then_some(Exclusion::Lock)
    };
    by_directive.or_else(by_lock)
}

impl<'a, 'u> Region<'a, 'u> {
    /// Another scope of the same function.
    pub fn to(self, scope: usize) -> Self {
        Region { site: self.site.to(self.outline.start(scope)), scope, ..self }
    }

    /// Whether its clauses leave it one thread.
    pub fn is_serial(&self) -> bool {
        self.outline.directive(self.scope).is_some_and(|own| {
            own.arguments("num_threads").any(|count| count == "1")
                || own.arguments("if").any(|test| test == "0")
        })
    }

    /// The scopes from a step out to the region's own.
    pub fn inside(&self, step: usize) -> impl Iterator<Item = usize> {
        self.outline.around(step).take_while(|scope| *scope >= self.scope)
    }

    /// Whether a directive speaks of this team, and not of one nested in it.
    pub fn binds(&self, scope: usize, directive: &Directive) -> bool {
        let team = team_around(self.outline, self.outline.start(scope));
        let is_nested = sharing::forks(directive) || team.is_some_and(|team| team > self.scope);
        scope == self.scope || directive.is("distribute") || !is_nested
    }

    pub fn share(&self, step: usize) -> Share {
        let of = |scope: usize| match self.outline.directive(scope) {
            Some(own) if own.is("task") || (own.is("taskloop") && scope != self.scope) => {
                Some(Share::Task(scope))
            }
            Some(own) if !self.binds(scope, own) => None,
            Some(own) if divides_loop(own) || (own.is("simd") && scope == self.scope) => {
                Some(Share::Iterations(scope))
            }
            Some(own) if is_master(own) => Some(Share::Chosen(scope)),
            Some(own) => {
                ["single", "section", "sections"].iter().any(|word| own.is(word)).then_some(Share::One(scope))
            }
            None => {
                let origin = self.dependence.of_scope(self.unit, self.site.function, scope);
                (origin.has(Origin::THREAD) && !self.outline.arms(scope).is_empty())
                    .then_some(Share::Chosen(scope))
            }
        };
        self.inside(step).find_map(of).unwrap_or(Share::All)
    }

    /// Whether all that run the region reach the same variable, or the same memory through a pointer.
    pub fn is_shared(&self, step: usize, access: &Access) -> bool {
        match sharing::privatized(self.unit, self.outline, self.scope, step, access.place.root) {
            None => true,
            Some(Sharing::Firstprivate) => {
                let is_pointer = access.place.root.layout.length.is_none() && !access.place.is_inside();
                is_pointer && !self.outline.changes(access.place.id(), self.outline.steps_of(self.scope))
            }
            Some(_) => false,
        }
    }

    pub fn shared_writes(&self) -> impl Iterator<Item = (usize, &'u Access<'a>)> {
        let all = self.outline.accesses(self.outline.steps_of(self.scope));
        all.filter(|(step, access)| access.writes() && !access.is_opaque() && self.is_shared(*step, access))
    }
}
