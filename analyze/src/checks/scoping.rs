//! Finds mistakes in OpenMP's data-sharing clauses: a private copy that is read before it has a value, a
//! copy whose value is lost, and a reduction that doesn't fit its loop.
//!
//! ```c
//! #pragma omp parallel for private(last)
//! for (int i = 0; i < n; i++) last = a[i];
//! return last;  // CopyReadAfter: this needs `lastprivate`
//! ```

use std::collections::BTreeMap;

use vali_front::tree::{Kind, Tree, Variable};
use vali_model::openmp::sharing::{Sharing, base, items, lists};
use vali_model::{BinaryOp, Directive};

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::outline::{Access, AccessAt, AccessMode};
use crate::place::variable_of;
use crate::sharing::{self, Basis};
use crate::team::{self, Region};

pub fn check(context: &CheckContext, facts: &mut Facts) {
    for (site, scope, directive) in context.file.directives() {
        let region = context.region(site.function, scope);
        let variables: BTreeMap<usize, &Variable> = region
            .outline
            .accesses(region.steps())
            .map(|(_, access)| (access.place.id(), access.place.root))
            .collect();
        for variable in variables.into_values() {
            ScopedVariable { region, directive, variable }.check(facts);
        }
    }
}

/// A variable that a construct uses.
struct ScopedVariable<'a, 'f> {
    region: Region<'a, 'f>,
    directive: &'f Directive,
    variable: &'a Variable,
}

impl<'a, 'f> ScopedVariable<'a, 'f> {
    fn check(&self, facts: &mut Facts) {
        let Region { file, outline, site, scope, .. } = self.region;
        let name = &self.variable.name;
        let mut record_if_found = |fact, step: Option<usize>| {
            if let Some(step) = step {
                facts.record(site, fact).at(site.at_step(step)).about(name);
            }
        };
        match sharing::in_construct(file, outline, scope, self.variable) {
            (Sharing::Private, Basis::Explicit) => {
                record_if_found(Fact::PrivateReadFirst, self.read_before_write());
                record_if_found(Fact::CopyReadAfter, self.read_of_lost_value());
            }
            (Sharing::Lastprivate, Basis::Explicit) if !lists(self.directive, "firstprivate", name) => {
                record_if_found(Fact::PrivateReadFirst, self.read_before_write());
            }
            (Sharing::Firstprivate, basis) if basis == Basis::Explicit || self.directive.is("task") => {
                record_if_found(Fact::CopyReadAfter, self.read_of_lost_value());
                record_if_found(Fact::CopyCarriedAcrossIterations, self.update_across_iterations());
            }
            (Sharing::Reduction, Basis::Explicit) => {
                record_if_found(Fact::ReductionOperatorDiffers, self.update_with_other_operator());
                record_if_found(Fact::ReductionUninitialized, self.is_uninitialized().then_some(site.step));
                record_if_found(
                    Fact::FloatingReduction,
                    self.rounding_depends_on_order().then_some(site.step),
                );
            }
            (Sharing::Threadprivate, _)
                if self.directive.is("parallel")
                    && !lists(self.directive, "copyin", name)
                    && self.is_set_by_one_thread() =>
            {
                record_if_found(Fact::ThreadprivateNotCopied, self.read_before_write());
            }
            _ => {}
        }
    }

    fn accesses_inside(&self) -> impl Iterator<Item = AccessAt<'a, 'f>> {
        self.region.accesses_of(self.variable.declared)
    }

    fn accesses_before(&self) -> impl Iterator<Item = AccessAt<'a, 'f>> {
        self.region.outline.accesses_of(self.variable.declared, 0..self.region.site.step)
    }

    /// Whether it is a number, or an array of or pointer to numbers. An object is left out, since its
    /// constructor may give each copy a value.
    fn is_plain_data(&self) -> bool {
        self.variable.layout.number.is_some() && !self.variable.reference
    }

    /// The construct's first access, if it reads the variable, or goes through it as a pointer.
    fn read_before_write(&self) -> Option<usize> {
        let (step, first) = self.accesses_inside().next().filter(|_| self.is_plain_data())?;
        let is_through_pointer = !first.place.is_in_variable();
        (is_through_pointer || (first.reads() && first.by_call.is_none())).then_some(step)
    }

    /// The step after the construct that reads the original, as if the copies' writes had reached it.
    fn read_of_lost_value(&self) -> Option<usize> {
        let outline = self.region.outline;
        let start = self.region.site.step;
        if !self.accesses_inside().any(|(_, access)| access.writes() && access.place.is_in_variable()) {
            return None;
        }
        let (step, next) =
            outline.accesses_of(self.variable.declared, self.region.steps().end..usize::MAX).next()?;
        let is_in_other_construct =
            outline.directives_around(step).any(|(scope, _)| !outline.contains(scope, start));
        // A loop around the construct may count with the original on purpose.
        let is_in_same_loop = outline.loops_around(start).any(|scope| outline.contains(scope, step));
        let reads_original = next.reads() && next.place.is_in_variable() && !is_in_other_construct;
        (reads_original && !is_in_same_loop && outline.leads_to(start, step)).then_some(step)
    }

    /// The step at which an iteration builds on what the thread's earlier iterations left in the copy, if the
    /// copy also goes into shared data. The result then depends on how the iterations are divided.
    fn update_across_iterations(&self) -> Option<usize> {
        let (step, first_write) =
            self.accesses_inside().find(|(_, access)| access.may_write() && access.place.is_whole())?;
        if !team::divides_loop(self.directive) || !first_write.writes() || !first_write.accumulates() {
            return None;
        }
        let uses_copy = |value: &Tree| value.all().any(|inner| variable_of(inner) == Some(self.variable));
        let stores_copy = |(step, access): (usize, &Access)| {
            access.writes() && self.region.is_shared(step, access) && access.value.is_some_and(uses_copy)
        };
        self.region.outline.accesses(self.region.steps()).any(stores_copy).then_some(step)
    }

    /// The operator of the `reduction` clause that lists the variable.
    fn reduction_operator(&self) -> Option<&'f str> {
        let lists_variable = |argument: &&str| {
            items("reduction", argument).iter().any(|item| base(item) == self.variable.name)
        };
        let (modifiers_and_operator, _) =
            self.directive.arguments("reduction").find(lists_variable)?.split_once(':')?;
        modifiers_and_operator.rsplit(',').next().map(str::trim)
    }

    /// The step at which a loop combines with another operator than its clause, or only ever overwrites.
    fn update_with_other_operator(&self) -> Option<usize> {
        let outline = self.region.outline;
        let operator =
            self.reduction_operator().filter(|operator| ["+", "-", "*", "max", "min"].contains(operator))?;
        // In a region without a divided loop, a thread may compute its part in any way.
        if !team::divides_loop(self.directive) {
            return None;
        }
        let uses_other_operator = |access: &Access| match access.assignment.map(|assignment| &assignment.kind)
        {
            Some(Kind::Assign(Some(BinaryOp::Add | BinaryOp::Sub))) => !["+", "-"].contains(&operator),
            Some(Kind::Assign(Some(BinaryOp::Mul))) => operator != "*",
            _ => false,
        };
        let only_overwrites = |step: usize, access: &Access| {
            let is_in_every_iteration = outline.as_loop(outline.steps[step].scope).is_some();
            access.by_call.is_none()
                && is_in_every_iteration
                && self.accesses_inside().all(|(_, other)| other.mode == AccessMode::Write)
        };
        let (step, _) = self
            .accesses_inside()
            .find(|(step, access)| uses_other_operator(access) || only_overwrites(*step, access))?;
        Some(step)
    }

    /// Whether the original has no value yet, though a reduction combines the copies with it.
    fn is_uninitialized(&self) -> bool {
        self.is_plain_data()
            && self.region.outline.is_local(self.variable)
            && self.accesses_before().all(|(_, access)| !access.may_write())
            && !self.region.outline.is_in_loop(self.region.site.step)
    }

    fn rounding_depends_on_order(&self) -> bool {
        self.variable.layout.number.is_some_and(|number| number.is_float)
            && self.reduction_operator().is_some_and(|operator| ["+", "-", "*"].contains(&operator))
    }

    /// Whether the variable's latest value was given outside any team, so that only one thread has that
    /// value.
    fn is_set_by_one_thread(&self) -> bool {
        let latest = self.accesses_before().filter(|(_, access)| access.may_write()).last();
        latest.is_some_and(|(step, access)| {
            access.writes() && team::team_around(self.region.outline, step).is_none()
        })
    }
}
