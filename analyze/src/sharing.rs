//! OpenMP's rules for which variables a construct shares, and which it gives each thread or task a copy of.

use serde::Serialize;
use vali_front::pragma;
use vali_front::tree::Variable;
use vali_model::Directive;

use crate::file_outlines::Unit;
use crate::outline::Outline;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    Shared,
    Private,
    Firstprivate,
    Lastprivate,
    Reduction,
    Linear,
    Threadprivate,
}

impl std::fmt::Display for Sharing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What decides a variable's sharing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Explicit,
    Predetermined,
    Implicit,
}

const CLAUSES: [(&str, Sharing); 8] = [
    ("reduction", Sharing::Reduction),
    ("in_reduction", Sharing::Reduction),
    ("lastprivate", Sharing::Lastprivate),
    ("firstprivate", Sharing::Firstprivate),
    ("private", Sharing::Private),
    ("linear", Sharing::Linear),
    ("shared", Sharing::Shared),
    ("map", Sharing::Shared),
];

/// The items of a clause's list, without its modifiers.
pub fn items<'a>(clause: &str, argument: &'a str) -> Vec<&'a str> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, c) in argument.char_indices() {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        let is_colon = c == ':' && !argument[at + 1..].starts_with(':') && !argument[..at].ends_with(':');
        if depth == 0 && (c == ',' || is_colon) {
            items.push(argument[start..at].trim());
            start = at + 1;
            match is_colon {
                // A `linear` clause has its step last.
                true if clause == "linear" => return items,
                true => items.clear(),
                false => {}
            }
        }
    }
    items.push(argument[start..].trim());
    items
}

/// The variable that an item is, or is a section of.
pub fn base(item: &str) -> &str {
    let name = item.split('[').next().unwrap_or_default().rsplit("::").next().unwrap_or_default();
    pragma::names(name).first().copied().unwrap_or_default()
}

pub fn lists(directive: &Directive, clause: &str, name: &str) -> bool {
    directive.arguments(clause).flat_map(|argument| items(clause, argument)).any(|item| base(item) == name)
}

/// Whether a directive makes a team of threads, or a league of teams.
pub fn forks(directive: &Directive) -> bool {
    directive.is("parallel") || directive.is("teams")
}

pub fn makes_tasks(directive: &Directive) -> bool {
    directive.is("task") || directive.is("taskloop")
}

/// Whether a team divides its work.
pub fn shares_work(directive: &Directive) -> bool {
    ["for", "sections", "single", "distribute", "loop"].iter().any(|word| directive.is(word))
}

/// What the directive of `scope` says of a variable. None if it leaves that to the construct around it.
fn own(unit: &Unit, outline: &Outline, scope: usize, variable: &Variable) -> Option<(Sharing, Basis)> {
    let directive = outline.directive(scope)?;
    let is_inside =
        (outline.steps[outline.start(scope)].at..outline.scopes[scope].end).contains(&variable.declared);
    let is_counter = |inner| {
        outline
            .as_loop(inner)
            .and_then(|own| own.counter)
            .is_some_and(|own| own.variable.declared == variable.declared)
    };
    if unit.is_threadprivate(variable) {
        return Some((Sharing::Threadprivate, Basis::Predetermined));
    } else if is_inside {
        return Some((
            if variable.is_automatic() { Sharing::Private } else { Sharing::Shared },
            Basis::Predetermined,
        ));
    } else if let Some((_, sharing)) =
        CLAUSES.iter().find(|(clause, _)| lists(directive, clause, &variable.name))
    {
        let is_mapped_counter =
            *sharing == Sharing::Shared && outline.associated_loops(scope).into_iter().any(is_counter);
        return Some(if is_mapped_counter {
            (Sharing::Private, Basis::Predetermined)
        } else {
            (*sharing, Basis::Explicit)
        });
    }
    // `ordered(n)` associates more loops than are shared out.
    let ordered = directive.arguments("ordered").find_map(|count| count.parse().ok()).unwrap_or(0);
    let deeper = outline
        .scopes_in(outline.steps_of(scope))
        .filter(|inner| outline.as_loop(*inner).is_some())
        .take(ordered);
    if outline.associated_loops(scope).into_iter().chain(deeper).any(is_counter) {
        return Some((Sharing::Private, Basis::Predetermined));
    }
    let implicit = match directive.arguments("default").next() {
        Some("private") => Sharing::Private,
        Some("firstprivate") => Sharing::Firstprivate,
        Some(_) => Sharing::Shared,
        None if forks(directive) => Sharing::Shared,
        None if makes_tasks(directive) => match outer(unit, outline, scope, variable).0 {
            Sharing::Shared => Sharing::Shared,
            _ => Sharing::Firstprivate,
        },
        None if directive.name == "target" && variable.layout.dimensions == 0 => Sharing::Firstprivate,
        None => return None,
    };
    Some((implicit, Basis::Implicit))
}

/// A variable's sharing where the construct of `scope` is met.
pub fn outer(unit: &Unit, outline: &Outline, scope: usize, variable: &Variable) -> (Sharing, Basis) {
    let mut around = outline.around(outline.start(scope)).skip(1);
    // Each thread that calls a function has locals of its own.
    let outside =
        if variable.is_automatic() && variable.name != "this" { Sharing::Private } else { Sharing::Shared };
    let found = around.find_map(|outer| own(unit, outline, outer, variable));
    (found.map_or(outside, |(sharing, _)| sharing), Basis::Implicit)
}

pub fn sharing(unit: &Unit, outline: &Outline, scope: usize, variable: &Variable) -> (Sharing, Basis) {
    own(unit, outline, scope, variable).unwrap_or_else(|| outer(unit, outline, scope, variable))
}

/// How the variable that `step` names is privatized inside `scope`. None if it is the one from outside.
pub fn privatized(
    unit: &Unit,
    outline: &Outline,
    scope: usize,
    step: usize,
    variable: &Variable,
) -> Option<Sharing> {
    let inside = outline.around(step).take_while(|inner| *inner >= scope);
    inside
        .filter_map(|inner| Some(own(unit, outline, inner, variable)?.0))
        .find(|own| *own != Sharing::Shared)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_leaves_out_modifiers_and_steps() {
        assert_eq!(items("reduction", "task, max : top, bins[0:n]"), ["top", "bins[0:n]"]);
        assert_eq!(items("linear", "j, k : step"), ["j", "k"]);
        assert_eq!(items("private", "grid::cell"), ["grid::cell"]);
        assert_eq!((base("grid::cell"), base("bins[first:n]")), ("cell", "bins"));
    }
}
