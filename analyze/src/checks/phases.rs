//! Conflicts between different statements of a parallel region that no barrier keeps apart.

use super::Study;
use super::races::{is_concurrent, with_itself};
use crate::facts::{Fact, Facts};
use crate::file_outlines::Site;
use crate::outline::{Access, Outline};
use crate::subscripts::{Sum, Variation};
use crate::team::{self, Exclusion, Region, Share};

/// With how many accesses of its variable, on each side, a write is compared.
const NEIGHBOURS: usize = 16;

type Use<'a, 'u> = (usize, &'u Access<'a>);

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    let opens = |site: Site| {
        let outline = &unit.outlines[site.function];
        may_wait(outline, outline.steps[site.step].scope)
    };
    let waits = unit.first_where(|site| opens(site) || unit.calls_unseen(site));
    for region in study.regions(&["parallel"]) {
        let (outline, mut seen) = (region.outline, Vec::new());
        let starts = phase_starts(&region, &waits);
        for (step, access) in region.shared_writes() {
            if seen.contains(&&access.key)
                || (is_concurrent(&region, step) && with_itself(&region, step, access).is_some())
            {
                continue;
            }
            let next = starts.partition_point(|start| *start <= step);
            let uses = |steps| outline.uses(access.place.id(), steps);
            let before = Vec::from_iter(uses(starts[next - 1]..step));
            let before = before[before.len().saturating_sub(NEIGHBOURS)..].iter().copied();
            let mut others = before.chain(uses(step + 1..starts[next]).take(NEIGHBOURS));
            let found = others.find_map(|other| Some((other.0, conflict(&region, (step, access), other)?)));
            if let Some((other, (fact, scope))) = found {
                seen.push(&access.key);
                let (at, with) = if fact == Fact::PartlyProtected {
                    (other, step)
                } else {
                    (step.max(other), step.min(other))
                };
                let site = |step| region.site.to(step);
                facts
                    .note(site(outline.start(scope)), fact)
                    .at(site(at))
                    .about(access.place.name())
                    .with(site(with));
            }
        }
    }
}

/// Whether threads wait for each other at a scope's end, or seem to by hand: they flush, or poll in a loop.
fn may_wait(outline: &Outline, scope: usize) -> bool {
    let mut loops = outline.loops_around(outline.start(scope)).filter_map(|own| outline.as_loop(own));
    outline.directive(scope).is_some_and(|own| {
        let polls = (own.is("critical") || own.has("read"))
            && loops.next().is_some_and(|own| own.counter.is_none() && !own.is_range);
        team::ends_in_barrier(own)
            || polls
            || own.is("flush")
            || ["seq_cst", "acquire", "release"].iter().any(|order| own.has(order))
    })
}

/// The region's first step, each step before which threads may have waited for each other, and its end.
fn phase_starts(region: &Region, waits: &[Option<Site>]) -> Vec<usize> {
    let (unit, outline, steps) = (region.unit, region.outline, region.outline.steps_of(region.scope));
    let barriers = outline.scopes_in(steps.clone()).filter(|scope| may_wait(outline, *scope));
    let calls = outline.calls(steps.clone()).map(|(step, _)| step).filter(|step| {
        let site = region.site.to(*step);
        region.share(*step) == Share::All
            && (unit.calls_unseen(site) || unit.callee(site).is_some_and(|own| waits[own].is_some()))
    });
    let mut starts = Vec::from_iter(
        barriers.map(|scope| outline.steps_of(scope).end).chain(calls).chain([steps.start, steps.end]),
    );
    starts.sort_unstable();
    starts
}

/// What is wrong between a write and another access, and the scope of the construct that is to blame.
fn conflict<'a>(region: &Region<'a, '_>, write: Use<'a, '_>, other: Use<'a, '_>) -> Option<(Fact, usize)> {
    let outline = region.outline;
    let is_other = write.0 != other.0 && write.1.key == other.1.key && (other.1.reads() || other.1.writes());
    (is_other && region.is_shared(other.0, other.1) && !outline.are_exclusive(write.0, other.0))
        .then_some(())?;
    let (earlier, later) = (region.share(write.0.min(other.0)), region.share(write.0.max(other.0)));

    let has_tasks = [write.0, other.0].iter().any(|step| {
        region.inside(*step).any(|scope| matches!(region.share(outline.start(scope)), Share::Task(_)))
    });
    match (earlier, later) {
        _ if has_tasks => return None,
        (Share::Chosen(_), Share::Chosen(_)) => return None,
        (Share::One(a), Share::One(b)) if a == b => return None,
        _ => {}
    }
    let is_one_place = region.variation(write.0, write.1) == Variation::FIXED && region.overlap(write, other);
    (is_one_place || crosses_threads(region, write, other)).then_some(())?;
    match [write.0, other.0].map(|step| team::exclusion(outline, step)) {
        [
            Some(a @ (Exclusion::Atomic | Exclusion::Critical(_))),
            Some(b @ (Exclusion::Atomic | Exclusion::Critical(_))),
        ] => {
            return (a != b && is_one_place).then_some((Fact::DifferentProtection, region.scope));
        }
        [Some(_), Some(_)] => return None,
        [Some(_), None] if earlier == later => {
            return is_one_place.then_some((Fact::PartlyProtected, region.scope));
        }
        _ => {}
    }

    let is_section =
        |scope| outline.directive(scope).is_some_and(|own| own.is("section") || own.is("sections"));
    let sections = |scope: usize| {
        outline.directives_around(outline.start(scope)).find(|(_, own)| own.is("sections")).map(|own| own.0)
    };
    Some(match (earlier, later) {
        (Share::One(a), Share::One(b)) if is_section(a) && sections(a) == sections(b) => {
            (Fact::SectionsConflict, sections(a)?)
        }
        (Share::One(own), _) if is_section(own) => (Fact::ConflictAfterConstruct, sections(own)?),
        (Share::One(own) | Share::Iterations(own) | Share::Chosen(own), _)
            if outline.directive(own).is_some() =>
        {
            (Fact::ConflictAfterConstruct, own)
        }
        _ => (Fact::ConflictWithoutBarrier, region.scope),
    })
}

/// Whether an element that one thread writes is seen to be reached by another.
fn crosses_threads<'a>(region: &Region<'a, '_>, write: Use<'a, '_>, other: Use<'a, '_>) -> bool {
    let (written, reached) = (region.subscripts(write.0, write.1), region.subscripts(other.0, other.1));
    let shares_row =
        |variation| written.iter().zip(&reached).any(|(a, b)| a == b && a.variation.has(variation));
    let is_neighbours =
        |(a, b): (&Sum, &Sum)| a.is_thread_number() && b.variation == Variation::THREAD | Variation::MAPPED;
    match (region.share(write.0), region.share(other.0)) {
        _ if shares_row(Variation::THREAD) => false,
        (Share::Iterations(a), Share::Iterations(b))
            if a == b || (shares_row(Variation::DIVIDED) && is_divided_alike(region, a, b)) =>
        {
            false
        }
        // Which thread it is, and so which element is its own, is not followed.
        (Share::Chosen(_), _) | (_, Share::Chosen(_))
            if [write, other].iter().any(|own| region.variation(own.0, own.1) == Variation::FIXED)
                && [&written, &reached].iter().any(|all| all.iter().any(Sum::is_thread_number)) =>
        {
            false
        }
        _ => {
            region.overlap(write, other)
                || (written.len() == 1 && written.iter().zip(&reached).all(is_neighbours))
        }
    }
}

/// Whether two loops give each thread the same iterations. Without a clause, runtimes choose `static`.
fn is_divided_alike(region: &Region, a: usize, b: usize) -> bool {
    let shape = |scope| {
        let schedule = region
            .outline
            .directive(scope)?
            .arguments("schedule")
            .next()
            .unwrap_or("static")
            .replace(' ', "");
        let counter = region.counter(*region.outline.associated_loops(scope).first()?)?;
        let bounds = [counter.first, counter.limit].map(|own| region.unit.text(region.site.function, own));
        schedule.starts_with("static").then_some((schedule, bounds))
    };
    shape(a).is_some() && shape(a) == shape(b)
}
