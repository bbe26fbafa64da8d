//! Works out whether an OpenMP construct shares a variable, or gives each thread or task a copy of it.
//!
//! [`vali_model::openmp::sharing`] has the rules that a directive alone decides. This file adds those that
//! need the code: loop counters, variables declared inside, `threadprivate`, and the constructs around.

use serde::Serialize;
use vali_front::tree::Variable;
use vali_model::openmp::sharing::{self, Sharing};

use crate::file_outlines::FileOutlines;
use crate::outline::Outline;

/// What decides a variable's sharing, in the terms of the OpenMP standard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// A clause lists the variable.
    Explicit,
    /// The kind of variable decides, as for a loop's counter.
    Predetermined,
    /// The construct's default applies, or that of a construct around it.
    Implicit,
}

/// A variable's sharing in the construct of `scope`.
pub fn in_construct(
    file: &FileOutlines,
    outline: &Outline,
    scope: usize,
    variable: &Variable,
) -> (Sharing, Basis) {
    by_directive(file, outline, scope, variable)
        .unwrap_or_else(|| (outside_construct(file, outline, scope, variable), Basis::Implicit))
}

/// The kind of copy that `step` gets when it names a variable, by the construct of `scope` or one inside it.
/// It is `None` if no such construct makes a copy, so that the step reaches the original.
pub fn privatized(
    file: &FileOutlines,
    outline: &Outline,
    scope: usize,
    step: usize,
    variable: &Variable,
) -> Option<Sharing> {
    outline
        .scopes_around(step)
        .take_while(|inner| *inner >= scope)
        .filter_map(|inner| by_directive(file, outline, inner, variable))
        .map(|(sharing, _)| sharing)
        .find(|sharing| *sharing != Sharing::Shared)
}

/// What the directive of `scope` says of a variable. It is `None` if the scope is no directive, or leaves
/// the variable to the construct around it.
fn by_directive(
    file: &FileOutlines,
    outline: &Outline,
    scope: usize,
    variable: &Variable,
) -> Option<(Sharing, Basis)> {
    let directive = outline.directive(scope)?;
    if file.is_threadprivate(variable) {
        return Some((Sharing::Threadprivate, Basis::Predetermined));
    }
    if outline.span(scope).contains(&variable.declared) {
        let sharing = if variable.is_automatic() { Sharing::Private } else { Sharing::Shared };
        return Some((sharing, Basis::Predetermined));
    }
    let counts_with_it = |inner| outline.counts_with(inner, variable.declared);
    let is_divided_counter = || outline.associated_loops(scope).into_iter().any(counts_with_it);
    match sharing::explicit(directive, &variable.name) {
        // The counter of a divided loop is private even if a clause such as `map` lists it.
        Some(Sharing::Shared) if is_divided_counter() => {
            return Some((Sharing::Private, Basis::Predetermined));
        }
        Some(sharing) => return Some((sharing, Basis::Explicit)),
        None => {}
    }
    // `ordered(n)` makes the counters of `n` loops private, which may be more loops than are divided.
    let ordered_depth = directive.arguments("ordered").find_map(|count| count.parse().ok()).unwrap_or(0);
    if is_divided_counter() || outline.loops_in(scope).take(ordered_depth).any(counts_with_it) {
        return Some((Sharing::Private, Basis::Predetermined));
    }
    let is_scalar = variable.layout.dimensions == 0;
    let sharing =
        sharing::implicit(directive, is_scalar, || outside_construct(file, outline, scope, variable))?;
    Some((sharing, Basis::Implicit))
}

/// A variable's sharing in the code around the construct of `scope`.
fn outside_construct(file: &FileOutlines, outline: &Outline, scope: usize, variable: &Variable) -> Sharing {
    let mut outer_scopes = outline.scopes_around(outline.start(scope)).skip(1);
    match outer_scopes.find_map(|outer| by_directive(file, outline, outer, variable)) {
        Some((sharing, _)) => sharing,
        // Each thread that calls a function gets separate locals.
        None if variable.is_automatic() && variable.name != "this" => Sharing::Private,
        None => Sharing::Shared,
    }
}
