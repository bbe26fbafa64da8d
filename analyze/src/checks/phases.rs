//! Finds races between different statements of a parallel region. The region is cut into phases at its
//! barriers, and each shared write is compared with the other accesses of its phase.
//!
//! ```c
//! #pragma omp single nowait
//! scale = 2;
//! part[id] *= scale;  // ConflictAfterConstruct: no barrier follows the write
//! ```

use super::races::{is_concurrent, race_with_itself};
use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::file_outlines::StepRef;
use crate::linear_sum::{LinearSum, Variation};
use crate::outline::{AccessAt, Outline};
use crate::team::{self, Exclusion, Region, RunBy};

/// A write is compared with this many accesses of its variable before it, and as many after it.
const NEIGHBOURS: usize = 16;

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    let first_barrier = file.first_where(|site| {
        let outline = &file.outlines[site.function];
        may_synchronize(outline, outline.steps[site.step].scope) || file.calls_unknown_code(site)
    });
    for region in context.regions(&["parallel"]) {
        check_region(&region, &phase_boundaries(&region, &first_barrier), facts);
    }
}

fn check_region(region: &Region, boundaries: &[usize], facts: &mut Facts) {
    let outline = region.outline;
    let mut reported_keys = Vec::new();
    for (step, access) in region.shared_writes() {
        // A write that races with itself is left to `races`.
        if reported_keys.contains(&&access.key)
            || (is_concurrent(region, step) && race_with_itself(region, step, access).is_some())
        {
            continue;
        }
        let next_phase = boundaries.partition_point(|boundary| *boundary <= step);
        let before: Vec<_> =
            outline.accesses_of(access.place.id(), boundaries[next_phase - 1]..step).collect();
        let before = before[before.len().saturating_sub(NEIGHBOURS)..].iter().copied();
        let after = outline.accesses_of(access.place.id(), step + 1..boundaries[next_phase]).take(NEIGHBOURS);
        for (other_step, other) in before.chain(after) {
            let Some((fact, scope)) = conflict(region, (step, access), (other_step, other)) else { continue };
            // The match points at the unprotected access, or else at the later one.
            let (shown, related) = if fact == Fact::PartlyProtected {
                (other_step, step)
            } else {
                (step.max(other_step), step.min(other_step))
            };
            let site = |step| region.site.at_step(step);
            facts
                .record(site(outline.start(scope)), fact)
                .at(site(shown))
                .about(access.place.name())
                .related_to(site(related));
            reported_keys.push(&access.key);
            break;
        }
    }
}

/// Whether threads wait for each other at a scope's end, or seem to synchronise there by hand: they flush,
/// use an ordered atomic, or poll in a loop that doesn't count.
fn may_synchronize(outline: &Outline, scope: usize) -> bool {
    let Some(directive) = outline.directive(scope) else { return false };
    let innermost_loop = outline.loops_around(outline.start(scope)).find_map(|scope| outline.as_loop(scope));
    let polls = (directive.is("critical") || directive.has("read"))
        && innermost_loop.is_some_and(|header| header.counter.is_none() && !header.is_range);
    team::ends_in_barrier(directive)
        || polls
        || directive.is("flush")
        || ["seq_cst", "acquire", "release"].iter().any(|order| directive.has(order))
}

/// The region's first step, each step before which threads may have waited for each other, and its end, in
/// order. `first_barrier` says for each function whether a call of it may make threads wait.
fn phase_boundaries(region: &Region, first_barrier: &[Option<StepRef>]) -> Vec<usize> {
    let Region { file, outline, .. } = *region;
    let steps = region.steps();
    let mut boundaries = vec![steps.start, steps.end];
    for scope in outline.scopes_in(steps.clone()).filter(|scope| may_synchronize(outline, *scope)) {
        boundaries.push(outline.end(scope));
    }
    for (step, _) in outline.calls(steps) {
        let site = region.site.at_step(step);
        let may_wait = file.calls_unknown_code(site)
            || file.callee(site).is_some_and(|callee| first_barrier[callee].is_some());
        if may_wait && region.run_by(step) == RunBy::AllThreads {
            boundaries.push(step);
        }
    }
    boundaries.sort_unstable();
    boundaries
}

/// What is wrong between a write and another access of its phase, and the scope of the construct to blame.
fn conflict<'a>(
    region: &Region<'a, '_>,
    write: AccessAt<'a, '_>,
    other: AccessAt<'a, '_>,
) -> Option<(Fact, usize)> {
    let outline = region.outline;
    let (write_step, write_access) = write;
    let (other_step, other_access) = other;
    let is_candidate = write_access.key == other_access.key
        && (other_access.reads() || other_access.writes())
        && region.is_shared(other_step, other_access)
        && !outline.are_exclusive(write_step, other_step);
    // Tasks are left to `tasks`.
    let is_in_task =
        |step| region.scopes_around(step).any(|scope| matches!(region.scope_run_by(scope), RunBy::Task(_)));
    if !is_candidate || is_in_task(write_step) || is_in_task(other_step) {
        return None;
    }

    let earlier = region.run_by(write_step.min(other_step));
    let later = region.run_by(write_step.max(other_step));
    let may_be_one_thread = match (earlier, later) {
        (RunBy::ChosenThread(_), RunBy::ChosenThread(_)) => true,
        (RunBy::AnyOneThread(a), RunBy::AnyOneThread(b)) => a == b,
        _ => false,
    };
    if may_be_one_thread {
        return None;
    }
    let is_one_place = region.has_fixed_address(write_step, write_access) && region.overlap(write, other);
    if !is_one_place && !crosses_threads(region, write, other) {
        return None;
    }

    match [write_step, other_step].map(|step| team::exclusion(outline, step)) {
        [Some(a), Some(b)] => {
            // `atomic` doesn't exclude `critical`, nor do two `critical`s with different names.
            let is_directive = |exclusion| matches!(exclusion, Exclusion::Atomic | Exclusion::Critical(_));
            (a != b && is_directive(a) && is_directive(b) && is_one_place)
                .then_some((Fact::DifferentProtection, region.scope))
        }
        [Some(_), None] if earlier == later => is_one_place.then_some((Fact::PartlyProtected, region.scope)),
        _ => blame_missing_barrier(region, earlier, later),
    }
}

/// Names the construct that lacks a barrier, given who runs the earlier and the later of two racing steps.
fn blame_missing_barrier(region: &Region, earlier: RunBy, later: RunBy) -> Option<(Fact, usize)> {
    let outline = region.outline;
    let is_section =
        |scope| outline.is_directive(scope, |directive| directive.is("section") || directive.is("sections"));
    let sections_around = |scope: usize| {
        let mut directives = outline.directives_around(outline.start(scope));
        directives.find(|(_, directive)| directive.is("sections")).map(|(sections, _)| sections)
    };
    Some(match (earlier, later) {
        (RunBy::AnyOneThread(a), RunBy::AnyOneThread(b))
            if is_section(a) && sections_around(a) == sections_around(b) =>
        {
            (Fact::SectionsConflict, sections_around(a)?)
        }
        (RunBy::AnyOneThread(scope), _) if is_section(scope) => {
            (Fact::ConflictAfterConstruct, sections_around(scope)?)
        }
        (RunBy::AnyOneThread(scope) | RunBy::Iterations(scope) | RunBy::ChosenThread(scope), _)
            if outline.directive(scope).is_some() =>
        {
            (Fact::ConflictAfterConstruct, scope)
        }
        _ => (Fact::ConflictWithoutBarrier, region.scope),
    })
}

/// Whether an element that one thread writes is seen to be reached by another thread.
fn crosses_threads<'a>(region: &Region<'a, '_>, write: AccessAt<'a, '_>, other: AccessAt<'a, '_>) -> bool {
    let [written, reached] = [write, other].map(|(step, access)| region.subscripts(step, access));
    let share_subscript =
        |variation| written.iter().zip(&reached).any(|(a, b)| a == b && a.variation.has(variation));
    if share_subscript(Variation::THREAD) {
        return false;
    }
    match [write, other].map(|(step, _)| region.run_by(step)) {
        // One loop is left to `races`. Two loops that are divided alike keep each thread to its elements.
        [RunBy::Iterations(a), RunBy::Iterations(b)]
            if a == b || (share_subscript(Variation::DIVIDED_LOOP) && are_divided_alike(region, a, b)) =>
        {
            false
        }
        // Which thread is chosen is not followed, so `a[0]` there may be that thread's `a[id]`.
        [RunBy::ChosenThread(_), _] | [_, RunBy::ChosenThread(_)]
            if [write, other].iter().any(|(step, access)| region.has_fixed_address(*step, access))
                && written.iter().chain(&reached).any(LinearSum::is_thread_number) =>
        {
            false
        }
        _ => {
            // A thread writes `a[id]`, and reads a neighbour's element, such as `a[(id + 1) % n]`.
            let is_neighbour = |(a, b): (&LinearSum, &LinearSum)| {
                a.is_thread_number() && b.variation == Variation::THREAD | Variation::MANY_TO_ONE
            };
            region.overlap(write, other)
                || (written.len() == 1 && written.iter().zip(&reached).all(is_neighbour))
        }
    }
}

/// Whether two loop directives give each thread the same iterations: both have the same bounds and the same
/// static schedule. Without a clause, runtimes choose `static`.
fn are_divided_alike(region: &Region, a: usize, b: usize) -> bool {
    let outline = region.outline;
    let static_division = |scope| {
        let schedule =
            outline.directive(scope)?.arguments("schedule").next().unwrap_or("static").replace(' ', "");
        let counter = outline.counter(*outline.associated_loops(scope).first()?)?;
        let bounds = [counter.first, counter.limit]
            .map(|bound| region.file.canonical_text(region.site.function, bound));
        schedule.starts_with("static").then_some((schedule, bounds))
    };
    static_division(a).is_some_and(|division| static_division(b) == Some(division))
}
