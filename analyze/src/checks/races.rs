//! Writes that race with themselves: the same statement, run by other threads or in other iterations.

use vali_front::tree::Kind;
use vali_model::BinaryOp;

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{Site, Unit};
use crate::outline::{Access, OBJECT};
use crate::subscripts::{Sum, Variation};
use crate::team::{self, Region, Share};

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    let writers = unit.first_where(|site| writes_global(unit, site));
    for region in study.regions(&["parallel", "teams", "taskloop", "simd"]) {
        let (outline, mut seen) = (region.outline, Vec::new());
        let is_lanes = outline.directive(region.scope).is_some_and(|own| own.name == "simd");
        for (step, access) in region.shared_writes().filter(|(step, _)| is_concurrent(&region, *step)) {
            let carried =
                carried(&region, step, access).map(|other| (Fact::LoopCarriedDependence, Some(other)));
            // Compilers give each lane its own scalars.
            let own = || with_itself(&region, step, access).filter(|_| !is_lanes).map(|fact| (fact, None));
            if let Some((fact, other)) = carried.or_else(own).filter(|_| !seen.contains(&&access.key)) {
                seen.push(&access.key);
                let other = other.map(|other| region.site.to(other));
                facts.note(region.site, fact).at(region.site.to(step)).about(access.place.name()).with(other);
            }
        }
        for (step, _) in outline.calls(outline.steps_of(region.scope)).filter(|_| !is_lanes) {
            let write = unit.callee(region.site.to(step)).and_then(|callee| writers[callee]);
            if let Some((write, access)) =
                write.and_then(|own| Some((own, unit.outlines[own.function].access(own.step)?)))
                && is_concurrent(&region, step)
                && !is_for_one_iteration(&region, step)
                && unit.callee(region.site.to(step)) == Some(write.function)
            {
                facts
                    .note(region.site, Fact::CalleeWritesGlobal)
                    .at(region.site.to(step))
                    .about(access.place.name())
                    .with(write);
            }
        }
    }
}

/// Whether a step always writes one variable that all threads have in common.
fn writes_global(unit: &Unit, site: Site) -> bool {
    let outline = &unit.outlines[site.function];
    outline.access(site.step).is_some_and(|access| {
        let root = access.place.root;
        access.writes()
            && !access.is_opaque()
            && !root.is_automatic()
            && access.place.path.is_empty()
            && !unit.is_threadprivate(root)
            && outline.steps[site.step].scope == 0
            && team::exclusion(outline, site.step).is_none()
    })
}

/// Whether several threads may be at a step at once.
pub fn is_concurrent(region: &Region, step: usize) -> bool {
    let is_for_one = |scope| {
        matches!(region.share(region.outline.start(scope)), Share::One(_) | Share::Chosen(_) | Share::Task(_))
    };
    let is_own_loop = region.share(step) == Share::Iterations(region.scope);
    (is_own_loop || !region.inside(step).any(is_for_one)) && team::exclusion(region.outline, step).is_none()
}

/// How each condition around a step in its region varies.
fn guards(region: &Region, step: usize) -> impl Iterator<Item = Variation> {
    let branches = region.inside(step).filter(|scope| !region.outline.arms(*scope).is_empty());
    branches
        .filter_map(move |scope| region.outline.test(scope))
        .map(move |test| region.sum(test, step).variation)
}

/// Whether a test for equality may single out one iteration.
fn is_for_one_iteration(region: &Region, step: usize) -> bool {
    let branches = region.inside(step).filter(|scope| !region.outline.arms(*scope).is_empty());
    let mut tests = branches.filter_map(|scope| region.outline.test(scope)).flat_map(|test| test.all());
    tests.any(|test| {
        test.kind == Kind::Binary(BinaryOp::Eq)
            && test.children.iter().any(|side| region.sum(side, step).variation == Variation::DIVIDED)
    })
}

pub fn with_itself<'a>(region: &Region<'a, '_>, step: usize, access: &Access<'a>) -> Option<Fact> {
    let (outline, variation) = (region.outline, region.variation(step, access));
    let is_counter =
        |scope| region.counter(scope).is_some_and(|own| own.variable.declared == access.place.id());
    let is_constant =
        || access.value.is_some_and(|value| region.sum(value, step).variation == Variation::FIXED);
    let is_read = || {
        outline
            .uses(access.place.id(), outline.steps_of(region.scope))
            .any(|(_, own)| own.key == access.key && own.reads())
    };
    match variation {
        _ if is_for_one_iteration(region, step) => None,
        Variation::FIXED if access.by.is_some_and(|(_, position)| position == OBJECT) => {
            Some(Fact::SharedContainer)
        }
        Variation::FIXED
            if access.place.path.is_empty()
                && outline.scopes_in(outline.steps_of(region.scope)).any(is_counter) =>
        {
            Some(Fact::SharedLoopCounter)
        }
        Variation::FIXED if access.by.is_none() && access.accumulates() => Some(Fact::SharedUpdate),
        Variation::FIXED if is_constant() && !is_changed_otherwise(region, step, access) => {
            Some(Fact::SharedFlag)
        }
        Variation::FIXED if access.by.is_some() && !is_read() => None,
        Variation::FIXED => Some(Fact::SharedTemporary),
        Variation::SWEPT => {
            guards(region, step).all(|own| own == Variation::FIXED).then_some(Fact::SameElements)
        }
        _ if variation.has(Variation::THREAD) || !access.accumulates() => None,
        _ => {
            let subscripts = region.subscripts(step, access);
            let is_own = |own: &Sum| {
                !own.variation.has(Variation::MAPPED)
                    && own.variation.has(Variation::DIVIDED | Variation::UNKNOWN)
            };
            (variation.has(Variation::MAPPED) && !subscripts.iter().any(is_own))
                .then_some(Fact::IndirectUpdate)
        }
    }
}

/// Whether the region also gives the place values that vary.
fn is_changed_otherwise<'a>(region: &Region<'a, '_>, step: usize, access: &Access<'a>) -> bool {
    let mut uses = region.outline.uses(access.place.id(), region.outline.steps_of(region.scope));
    uses.any(|(other, own)| {
        other != step
            && own.key == access.key
            && own.writes()
            && region.is_shared(other, own)
            && region.share(other) == region.share(step)
            && (own.accumulates()
                || own.value.is_none_or(|value| region.sum(value, other).variation != Variation::FIXED))
    })
}

/// The step at which another iteration reaches the element that this one writes.
fn carried<'a>(region: &Region<'a, '_>, step: usize, access: &Access<'a>) -> Option<usize> {
    let Share::Iterations(scope) = region.share(step) else { return None };
    let (loops, written) = (region.divided_loops(step), region.subscripts(step, access));
    let directive = region.outline.directive(scope)?;
    let safe = directive
        .arguments("safelen")
        .find_map(|own| own.parse::<u64>().ok())
        .filter(|_| directive.name == "simd");
    let is_apart = |other: usize, reached: &[Sum]| {
        let mut crosses = false;
        for (own, reached) in written.iter().zip(reached) {
            let distance =
                reached.above(own).filter(|_| !own.variation.has(Variation::MAPPED | Variation::UNKNOWN))?;
            match (0..loops.len())
                .find_map(|depth| Some((region.counter(loops[depth])?, own.per_iteration(depth)?)))
            {
                Some((counter, multiple)) if distance != 0 && own.variation == Variation::DIVIDED => {
                    let pace = multiple.checked_mul(counter.stride?)?;
                    let iterations = distance
                        .checked_div(pace)
                        .filter(|_| distance.checked_rem(pace) == Some(0))?
                        .unsigned_abs();
                    let count = region.sum(counter.limit, other).above(&region.sum(counter.first, other));
                    let count =
                        count.map(|count| count.unsigned_abs().saturating_add(counter.reaches_limit.into()));
                    (count.into_iter().chain(safe).all(|bound| iterations < bound)).then_some(())?;
                    crosses = true;
                }
                // Both are in one row, which is this iteration's own.
                Some(_) if loops.len() == 1 => return None,
                _ if distance != 0 && own.variation != Variation::SWEPT => return None,
                _ => {}
            }
        }
        crosses.then_some(other)
    };
    let is_plain = |step| guards(region, step).all(|own| !own.has(Variation::DIVIDED));
    (written.iter().any(|own| own.variation == Variation::DIVIDED) && is_plain(step)).then_some(())?;
    let mut others = region.outline.uses(access.place.id(), region.outline.steps_of(scope));
    let found = others.find(|(other, own)| {
        let is_one_element = || {
            region.variation(*other, own) == Variation::FIXED && region.overlap((step, access), (*other, own))
        };
        own.key == access.key
            && (own.reads() || own.writes())
            && (is_apart(*other, &region.subscripts(*other, own)).is_some() || is_one_element())
            && is_plain(*other)
    });
    found.map(|(other, _)| other)
}
