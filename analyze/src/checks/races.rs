//! Finds writes that race with the same code on other threads or in other iterations of a parallel loop.
//! Races between the separate parts of a region are in `phases`. A *divided* loop is one whose iterations a
//! directive shares out among threads, tasks or SIMD lanes.
//!
//! ```c
//! #pragma omp parallel for
//! for (int i = 0; i < n; i++) {
//!     total += a[i];    // SharedUpdate
//!     b[i] = b[i + 1];  // LoopCarriedDependence
//! }
//! ```

use vali_front::tree::{Kind, Tree};
use vali_model::BinaryOp;

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};
use crate::linear_sum::{LinearSum, Variation};
use crate::outline::{Access, Counter, METHOD_OBJECT};
use crate::team::{self, Region, RunBy};

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    let first_global_write = file.first_where(|site| always_writes_global(file, site));
    for region in context.regions(&["parallel", "teams", "taskloop", "simd"]) {
        // Compilers give each SIMD lane separate scalars, so only a dependence between iterations matters.
        let is_simd = region.outline.is_directive(region.scope, |directive| directive.name == "simd");
        check_writes(&region, is_simd, facts);
        if !is_simd {
            check_callees(&region, &first_global_write, facts);
        }
    }
}

/// Records at most one race for each place that the region writes.
fn check_writes(region: &Region, is_simd: bool, facts: &mut Facts) {
    let mut reported_keys = Vec::new();
    for (step, access) in region.shared_writes() {
        if reported_keys.contains(&&access.key) || !is_concurrent(region, step) {
            continue;
        }
        let (fact, other) = if let Some(other_step) = carried_dependence(region, step, access) {
            (Fact::LoopCarriedDependence, Some(region.site.at_step(other_step)))
        } else if !is_simd && let Some(fact) = race_with_itself(region, step, access) {
            (fact, None)
        } else {
            continue;
        };
        facts
            .record(region.site, fact)
            .at(region.site.at_step(step))
            .about(access.place.name())
            .related_to(other);
        reported_keys.push(&access.key);
    }
}

/// Records the calls whose callee itself always writes a global. A write further down is left out, since
/// a function in between may guard it.
fn check_callees(region: &Region, first_global_write: &[Option<StepRef>], facts: &mut Facts) {
    let file = region.file;
    for (step, _) in region.outline.calls(region.steps()) {
        let site = region.site.at_step(step);
        if let Some(callee) = file.callee(site)
            && let Some(write) = first_global_write[callee].filter(|write| write.function == callee)
            && let Some(access) = file.outlines[callee].access(write.step)
            && is_concurrent(region, step)
            && !is_for_one_iteration(region, step)
        {
            facts
                .record(region.site, Fact::CalleeWritesGlobal)
                .at(site)
                .about(access.place.name())
                .related_to(write);
        }
    }
}

/// Whether a step writes a whole global that all threads share, under no condition and with no protection.
fn always_writes_global(file: &FileOutlines, site: StepRef) -> bool {
    let outline = &file.outlines[site.function];
    outline.access(site.step).is_some_and(|access| {
        let root = access.place.root;
        access.writes()
            && !access.may_be_atomic()
            && !root.is_automatic()
            && access.place.is_whole()
            && !file.is_threadprivate(root)
            && outline.steps[site.step].scope == 0
            && team::exclusion(outline, site.step).is_none()
    })
}

/// Whether several threads may be at a step at once.
pub fn is_concurrent(region: &Region, step: usize) -> bool {
    let is_for_one_thread = |scope| {
        matches!(region.scope_run_by(scope), RunBy::AnyOneThread(_) | RunBy::ChosenThread(_) | RunBy::Task(_))
    };
    let is_divided_by_region = region.run_by(step) == RunBy::Iterations(region.scope);
    (is_divided_by_region || !region.scopes_around(step).any(is_for_one_thread))
        && team::exclusion(region.outline, step).is_none()
}

/// The conditions of the branches around a step, within its region.
fn conditions_around<'a>(region: &Region<'a, '_>, step: usize) -> impl Iterator<Item = &'a Tree> {
    let outline = region.outline;
    region
        .scopes_around(step)
        .filter(|scope| outline.is_branch(*scope))
        .filter_map(|scope| outline.test(scope))
}

/// Whether a test such as `i == 0` may single out one iteration of the divided loop.
fn is_for_one_iteration(region: &Region, step: usize) -> bool {
    conditions_around(region, step).flat_map(Tree::all).any(|test| {
        test.kind == Kind::Binary(BinaryOp::Eq)
            && test.children.iter().any(|side| region.sum(side, step).variation == Variation::DIVIDED_LOOP)
    })
}

fn is_fixed<'a>(region: &Region<'a, '_>, expression: &'a Tree, step: usize) -> bool {
    region.sum(expression, step).variation == Variation::FIXED
}

/// The kind of race that a shared write has if several threads run it at once.
pub fn race_with_itself<'a>(region: &Region<'a, '_>, step: usize, access: &Access<'a>) -> Option<Fact> {
    let variation = region.variation(step, access);
    if is_for_one_iteration(region, step) {
        None
    } else if variation == Variation::FIXED {
        race_on_one_place(region, step, access)
    } else if variation == Variation::SERIAL_LOOP {
        // Every thread goes through the same elements, unless a condition picks some for each.
        conditions_around(region, step).all(|test| is_fixed(region, test, step)).then_some(Fact::SameElements)
    } else {
        // In `bins[key[i]]++`, two iterations may have the same key. `bins[i][key[i]]++` is safe.
        let may_keep_apart = |subscript: &LinearSum| {
            !subscript.variation.has(Variation::MANY_TO_ONE)
                && subscript.variation.has(Variation::DIVIDED_LOOP | Variation::UNKNOWN)
        };
        let is_indirect_update = variation.has(Variation::MANY_TO_ONE)
            && !variation.has(Variation::THREAD)
            && access.accumulates()
            && !region.subscripts(step, access).iter().any(may_keep_apart);
        is_indirect_update.then_some(Fact::IndirectUpdate)
    }
}

/// Classifies a write to one address for all threads by what the programmer likely meant, since each kind
/// has another remedy.
fn race_on_one_place<'a>(region: &Region<'a, '_>, step: usize, access: &Access<'a>) -> Option<Fact> {
    let id = access.place.id();
    let is_counter =
        || region.outline.loops_in(region.scope).any(|scope| region.outline.counts_with(scope, id));
    let is_read = || region.accesses_of(id).any(|(_, other)| other.key == access.key && other.reads());
    if access.by_call.is_some_and(|argument| argument.position == METHOD_OBJECT) {
        Some(Fact::SharedContainer)
    } else if access.place.is_whole() && is_counter() {
        Some(Fact::SharedLoopCounter)
    } else if access.by_call.is_none() && access.accumulates() {
        Some(Fact::SharedUpdate)
    } else if access.value.is_some_and(|value| is_fixed(region, value, step))
        && !also_gets_varying_values(region, step, access)
    {
        Some(Fact::SharedFlag)
    } else if access.by_call.is_some() && !is_read() {
        // An output argument that nobody reads, such as a status, does no harm.
        None
    } else {
        Some(Fact::SharedTemporary)
    }
}

/// Whether the same threads give the place a varying value at another step.
fn also_gets_varying_values<'a>(region: &Region<'a, '_>, step: usize, access: &Access<'a>) -> bool {
    region.accesses_of(access.place.id()).any(|(other_step, other)| {
        other_step != step
            && other.key == access.key
            && other.writes()
            && region.is_shared(other_step, other)
            && region.run_by(other_step) == region.run_by(step)
            && (other.accumulates() || other.value.is_none_or(|value| !is_fixed(region, value, other_step)))
    })
}

/// The step at which another iteration of a divided loop reaches the element that this write sets.
fn carried_dependence<'a>(region: &Region<'a, '_>, step: usize, access: &Access<'a>) -> Option<usize> {
    let RunBy::Iterations(scope) = region.run_by(step) else { return None };
    let directive = region.outline.directive(scope)?;
    let written = region.subscripts(step, access);
    // A condition on the counter may keep the iterations apart, as in a red-black sweep.
    let is_in_every_iteration = |step| {
        conditions_around(region, step)
            .all(|test| !region.sum(test, step).variation.has(Variation::DIVIDED_LOOP))
    };
    if !written.iter().any(|subscript| subscript.variation == Variation::DIVIDED_LOOP)
        || !is_in_every_iteration(step)
    {
        return None;
    }
    let safelen = directive.arguments("safelen").find_map(|length| length.parse().ok());
    let nest = DividedNest {
        region,
        loops: region.divided_loops(step),
        safelen: safelen.filter(|_| directive.name == "simd"),
    };
    let mut others = region.outline.accesses_of(access.place.id(), region.outline.steps_of(scope));
    let (other_step, _) = others.find(|&(other_step, other)| {
        // The other access is `a[i + 1]`, or one element such as `a[0]` that some iteration writes.
        let is_shifted =
            || nest.is_other_iteration(&written, &region.subscripts(other_step, other), other_step);
        let is_one_element = || {
            region.has_fixed_address(other_step, other) && region.overlap((step, access), (other_step, other))
        };
        other.key == access.key
            && (other.reads() || other.writes())
            && (is_shifted() || is_one_element())
            && is_in_every_iteration(other_step)
    })?;
    Some(other_step)
}

/// The loops whose iterations a directive divides.
struct DividedNest<'a, 'r> {
    region: &'r Region<'a, 'r>,
    loops: Vec<usize>,
    /// SIMD lanes that run at once are fewer than this many iterations apart.
    safelen: Option<u64>,
}

impl<'a> DividedNest<'a, '_> {
    /// Whether the subscripts `reached`, at `step`, name an element that another iteration writes.
    fn is_other_iteration(&self, written: &[LinearSum], reached: &[LinearSum], step: usize) -> bool {
        let mut is_other = false;
        for (written, reached) in written.iter().zip(reached) {
            let Some(distance) = reached.distance_from(written) else { return false };
            if written.variation.has(Variation::MANY_TO_ONE | Variation::UNKNOWN) {
                return false;
            }
            match self.counter_in(written) {
                Some((counter, multiple))
                    if distance != 0 && written.variation == Variation::DIVIDED_LOOP =>
                {
                    if !self.spans_concurrent_iterations(distance, counter, multiple, step) {
                        return false;
                    }
                    is_other = true;
                }
                // Both are in the row that belongs to this iteration.
                Some(_) if self.loops.len() == 1 => return false,
                // The two differ by a constant that no loop bridges.
                _ if distance != 0 && written.variation != Variation::SERIAL_LOOP => return false,
                _ => {}
            }
        }
        is_other
    }

    /// The outermost divided counter in a subscript, and its multiple there.
    fn counter_in(&self, subscript: &LinearSum) -> Option<(Counter<'a>, i64)> {
        let mut loops = self.loops.iter().enumerate();
        loops.find_map(|(depth, scope)| {
            Some((self.region.outline.counter(*scope)?, subscript.multiple_of_counter(depth)?))
        })
    }

    /// Whether a distance in elements is a whole number of iterations, and few enough that both exist and
    /// may run at once. The subscript is `multiple` times the counter.
    fn spans_concurrent_iterations(
        &self,
        distance: i64,
        counter: Counter<'a>,
        multiple: i64,
        step: usize,
    ) -> bool {
        let Some(per_iteration) = counter.stride.and_then(|stride| stride.checked_mul(multiple)) else {
            return false;
        };
        if distance.checked_rem(per_iteration) != Some(0) {
            return false;
        }
        let iterations = (distance / per_iteration).unsigned_abs();
        let extent =
            self.region.sum(counter.limit, step).distance_from(&self.region.sum(counter.first, step));
        let count = extent.map(|extent| extent.unsigned_abs().saturating_add(counter.reaches_limit.into()));
        count.into_iter().chain(self.safelen).all(|bound| iterations < bound)
    }
}
