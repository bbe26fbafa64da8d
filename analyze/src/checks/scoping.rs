//! Private copies that are read before they have a value, or whose value is lost.

use std::collections::BTreeMap;

use vali_front::tree::{Kind, Variable};
use vali_model::{BinaryOp, Directive};

use super::Study;
use crate::facts::{Fact, Facts};
use crate::outline::{Access, Mode};
use crate::place::variable_of;
use crate::sharing::{self, Basis, Sharing};
use crate::team::{self, Region};

pub fn check(study: &Study, facts: &mut Facts) {
    for (site, scope, directive) in study.unit.directives() {
        let region = study.region(site.function, scope);
        let accesses = region.outline.accesses(region.outline.steps_of(scope));
        let variables = BTreeMap::from_iter(accesses.map(|(_, own)| (own.place.id(), own.place.root)));
        for variable in variables.into_values() {
            let scoped = Scoped { region, directive, variable };
            for (fact, step) in scoped.faults().into_iter().flatten() {
                facts.note(site, fact).at(site.to(step)).about(&variable.name);
            }
        }
    }
}

/// A variable in a construct.
struct Scoped<'a, 'u> {
    region: Region<'a, 'u>,
    directive: &'u Directive,
    variable: &'a Variable,
}

impl<'a, 'u> Scoped<'a, 'u> {
    fn faults(&self) -> [Option<(Fact, usize)>; 3] {
        let (region, name) = (&self.region, &self.variable.name);
        let with = |fact, step: Option<usize>| step.map(|step| (fact, step));
        let is_initialized = sharing::lists(self.directive, "firstprivate", name);
        match sharing::sharing(region.unit, region.outline, region.scope, self.variable) {
            (Sharing::Private, Basis::Explicit) => [
                with(Fact::PrivateReadFirst, self.read_first()),
                with(Fact::CopyReadAfter, self.lost()),
                None,
            ],
            (Sharing::Lastprivate, Basis::Explicit) if !is_initialized => {
                [with(Fact::PrivateReadFirst, self.read_first()), None, None]
            }
            (Sharing::Firstprivate, basis) if basis == Basis::Explicit || self.directive.is("task") => [
                with(Fact::CopyReadAfter, self.lost()),
                with(Fact::CopyCarriedAcrossIterations, self.carried()),
                None,
            ],
            (Sharing::Reduction, Basis::Explicit) => [
                with(Fact::ReductionOperatorDiffers, self.other_operator()),
                with(Fact::ReductionUninitialized, self.is_unset().then_some(region.site.step)),
                with(Fact::FloatingReduction, self.is_rounded().then_some(region.site.step)),
            ],
            (Sharing::Threadprivate, _)
                if self.directive.is("parallel") && !sharing::lists(self.directive, "copyin", name) =>
            {
                [
                    with(Fact::ThreadprivateNotCopied, self.read_first().filter(|_| self.is_set_by_one())),
                    None,
                    None,
                ]
            }
            _ => [None; 3],
        }
    }

    fn inside(&self) -> impl Iterator<Item = (usize, &'u Access<'a>)> {
        self.region.outline.uses(self.variable.declared, self.region.outline.steps_of(self.region.scope))
    }

    fn before(&self) -> impl Iterator<Item = (usize, &'u Access<'a>)> {
        self.region.outline.uses(self.variable.declared, 0..self.region.site.step)
    }

    /// Objects and what they hold are left out: a constructor may give each copy its value.
    fn is_plain(&self) -> bool {
        self.variable.layout.number.is_some() && !self.variable.reference
    }

    fn read_first(&self) -> Option<usize> {
        let (step, first) = self.inside().next().filter(|_| self.is_plain())?;
        let is_through_pointer = !first.place.is_inside();
        (is_through_pointer || (first.reads() && first.by.is_none())).then_some(step)
    }

    /// The step after the construct that reads the original, as if the copies' writes had reached it.
    fn lost(&self) -> Option<usize> {
        let (outline, end) = (self.region.outline, self.region.outline.steps_of(self.region.scope).end);
        self.inside().find(|(_, own)| own.writes() && own.place.is_inside())?;
        let (step, next) = outline.uses(self.variable.declared, end..usize::MAX).next()?;
        let is_in_other =
            outline.directives_around(step).any(|(scope, _)| !outline.holds(scope, self.region.site.step));
        let is_counted = outline.loops_around(self.region.site.step).any(|scope| outline.holds(scope, step));
        (next.reads()
            && next.place.is_inside()
            && !is_in_other
            && !is_counted
            && outline.leads_to(self.region.site.step, step))
        .then_some(step)
    }

    /// The step at which an iteration builds on what the thread's earlier ones left, for a result of its own.
    fn carried(&self) -> Option<usize> {
        let (outline, is_loop) = (self.region.outline, team::divides_loop(self.directive));
        let is_whole = |own: &Access| own.place.path.is_empty();
        let (step, _) = self
            .inside()
            .find(|(_, own)| own.may_write() && is_whole(own))
            .filter(|(_, own)| is_loop && own.writes() && own.accumulates())?;
        let is_stored = |(at, own): (usize, &Access)| {
            own.writes()
                && self.region.is_shared(at, own)
                && own
                    .value
                    .is_some_and(|value| value.all().any(|inner| variable_of(inner) == Some(self.variable)))
        };
        outline.accesses(outline.steps_of(self.region.scope)).any(is_stored).then_some(step)
    }

    fn operator(&self) -> Option<&'u str> {
        let lists = |own: &&str| {
            sharing::items("reduction", own).iter().any(|item| sharing::base(item) == self.variable.name)
        };
        let (head, _) = self.directive.arguments("reduction").find(lists)?.split_once(':')?;
        head.rsplit(',').next().map(str::trim)
    }

    fn other_operator(&self) -> Option<usize> {
        let operator = self.operator().filter(|own| ["+", "-", "*", "max", "min"].contains(own))?;
        // In a bare region, a thread may compute its part in any way.
        team::divides_loop(self.directive).then_some(())?;
        let differs = |own: &Access| match own.change.map(|tree| &tree.kind) {
            Some(Kind::Assign(Some(BinaryOp::Add | BinaryOp::Sub))) => !["+", "-"].contains(&operator),
            Some(Kind::Assign(Some(BinaryOp::Mul))) => operator != "*",
            _ => false,
        };
        let overwrites = |(step, own): &(usize, &Access)| {
            let is_always = self.region.outline.as_loop(self.region.outline.steps[*step].scope).is_some();
            own.mode == Mode::Write
                && own.by.is_none()
                && is_always
                && self.inside().all(|(_, own)| own.mode == Mode::Write)
        };
        self.inside().find(|own| differs(own.1) || overwrites(own)).map(|(step, _)| step)
    }

    fn is_unset(&self) -> bool {
        self.is_plain()
            && self.region.outline.is_local(self.variable)
            && self.before().all(|(_, own)| !own.may_write())
            && self.region.outline.loops_around(self.region.site.step).next().is_none()
    }

    fn is_rounded(&self) -> bool {
        self.variable.layout.number.is_some_and(|own| own.is_float)
            && self.operator().is_some_and(|own| ["+", "-", "*"].contains(&own))
    }

    /// Whether its latest value was given outside any team, so that only one thread has it.
    fn is_set_by_one(&self) -> bool {
        let latest = self.before().filter(|(_, own)| own.may_write()).last();
        latest
            .is_some_and(|(step, own)| own.writes() && team::team_around(self.region.outline, step).is_none())
    }
}
