//! Finds OpenMP locks that are set before they are initialized, that stay set on some path, or that are
//! taken in opposite orders.
//!
//! ```c
//! omp_set_lock(&lock);
//! if (full) return;  // LockNotReleased
//! omp_unset_lock(&lock);
//! ```

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};
use crate::outline::{AccessMode, Exit, Outline};
use crate::place::Place;

const SETTING: [&str; 2] = ["omp_set_lock", "omp_set_nest_lock"];
const UNSETTING: [&str; 2] = ["omp_unset_lock", "omp_unset_nest_lock"];

/// A call that sets or unsets a lock.
struct LockCall<'a> {
    site: StepRef,
    lock: Place<'a>,
    /// The argument as it is written. Unlike a place's key, this tells `locks[i]` from `locks[j]`.
    text: String,
}

/// A call that sets one lock while another is held. Each lock is known by its [`Place::key`].
struct NestedLock {
    outer: String,
    inner: String,
    site: StepRef,
}

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    let mut nestings = Vec::new();
    for set in file.all_step_refs().filter_map(|site| lock_call(file, site, &SETTING)) {
        if is_uninitialized(file, &set) {
            facts.record(set.site, Fact::LockNotInitialized).about(set.lock.name());
        }
        check_while_held(file, &set, facts, &mut nestings);
    }
    for (position, nesting) in nestings.iter().enumerate() {
        let is_reverse =
            |earlier: &&NestedLock| earlier.outer == nesting.inner && earlier.inner == nesting.outer;
        if nesting.inner != nesting.outer
            && let Some(reverse) = nestings[..position].iter().find(is_reverse)
        {
            facts.record(nesting.site, Fact::LocksInBothOrders).related_to(reverse.site);
        }
    }
}

/// The call at a step, if it hands a lock to one of these functions.
fn lock_call<'a>(file: &FileOutlines<'a>, site: StepRef, names: &[&str]) -> Option<LockCall<'a>> {
    let argument = file.call(site).filter(|_| file.calls(site, names))?.arguments.first()?;
    Some(LockCall { site, lock: Place::pointee(argument)?, text: file.constants.spell(argument.bare()) })
}

fn is_local(outline: &Outline, lock: &Place) -> bool {
    outline.is_local(lock.root) && lock.is_in_variable()
}

/// Whether a local lock has only been declared, set and unset before this call.
fn is_uninitialized(file: &FileOutlines, set: &LockCall) -> bool {
    let outline = &file.outlines[set.site.function];
    let sets_or_unsets =
        |step| file.calls(set.site.at_step(step), &SETTING) || file.calls(set.site.at_step(step), &UNSETTING);
    is_local(outline, &set.lock)
        && outline.accesses_of(set.lock.id(), 0..set.site.step).all(|(_, access)| {
            (access.mode == AccessMode::Declare && access.value.is_none())
                || access.by_call.is_some_and(|argument| sets_or_unsets(argument.step))
        })
}

/// Looks at the steps between a call that sets a lock and the call in the same block that unsets it. It
/// records the exits that leave the lock set, and adds the locks that are set meanwhile to `nestings`.
/// Without such an unsetting call, it records a local lock that nothing later may release.
fn check_while_held(file: &FileOutlines, set: &LockCall, facts: &mut Facts, nestings: &mut Vec<NestedLock>) {
    let site = set.site;
    let outline = &file.outlines[site.function];
    let later = site.step + 1..outline.steps.len();
    let releases =
        |step| lock_call(file, site.at_step(step), &UNSETTING).is_some_and(|unset| unset.text == set.text);
    let is_in_same_block = |step: usize| outline.steps[step].scope == outline.steps[site.step].scope;
    let Some(release) = later.clone().find(|step| is_in_same_block(*step) && releases(*step)) else {
        // A lock that is not local may be left for the caller to release, and a callee may release any.
        let may_release = |step| {
            releases(step)
                || file.callee(site.at_step(step)).is_some()
                || file.calls_unknown_code(site.at_step(step))
        };
        if is_local(outline, &set.lock) && !later.into_iter().any(may_release) {
            facts.record(site, Fact::LockNotReleased).about(set.lock.name());
        }
        return;
    };
    let is_held_at =
        |step| !(later.start..step).any(|earlier| releases(earlier) && outline.leads_to(earlier, step));
    for step in later.start..release {
        let skips_release = match outline.exit(step) {
            Some(Exit::Return(_)) => true,
            Some(Exit::Continue) => {
                outline.loops_around(step).next().is_some_and(|scope| outline.contains(scope, site.step))
            }
            _ => false,
        };
        if skips_release && is_held_at(step) {
            facts.record(site, Fact::LockNotReleased).at(site.at_step(step)).about(set.lock.name());
        } else if let Some(inner) = lock_call(file, site.at_step(step), &SETTING)
            && !inner.lock.is_indexed()
            && !set.lock.is_indexed()
            && is_held_at(step)
        {
            nestings.push(NestedLock { outer: set.lock.key(), inner: inner.lock.key(), site: inner.site });
        }
    }
}
