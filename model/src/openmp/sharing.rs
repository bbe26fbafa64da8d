//! OpenMP's data-sharing rules: which variables a construct shares, and which it gives each thread or
//! task a copy of. These are the rules that a directive alone decides. Callers know the code, so they add
//! the predetermined cases: loop counters, variables declared inside, and `threadprivate` ones.
//!
//! ```c
//! #pragma omp parallel private(t) reduction(+: sum)  // t and sum by `explicit`, others shared by `implicit`
//! ```

use std::fmt;

use serde::Serialize;

use super::directive::Directive;

/// A variable's data-sharing attribute in a construct.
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

impl Sharing {
    /// Whether the construct's copies end up in the original variable.
    pub fn writes_back(self) -> bool {
        matches!(self, Sharing::Lastprivate | Sharing::Reduction | Sharing::Linear)
    }
}

impl fmt::Display for Sharing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The clauses that give a variable its sharing. Where two list the same variable, as `firstprivate` and
/// `lastprivate` may, the earlier one here counts.
pub const CLAUSES: [(&str, Sharing); 8] = [
    ("reduction", Sharing::Reduction),
    ("in_reduction", Sharing::Reduction),
    ("lastprivate", Sharing::Lastprivate),
    ("firstprivate", Sharing::Firstprivate),
    ("private", Sharing::Private),
    ("linear", Sharing::Linear),
    ("shared", Sharing::Shared),
    ("map", Sharing::Shared),
];

/// The sharing that one of the directive's clauses gives the variable by name.
pub fn explicit(directive: &Directive, variable: &str) -> Option<Sharing> {
    CLAUSES.iter().find(|(clause, _)| lists(directive, clause, variable)).map(|(_, sharing)| *sharing)
}

/// The sharing that the directive's `default` clause gives, if it has one. Under `default(none)` a valid
/// program lists its variables, so any that is left is taken to be shared.
pub fn by_default_clause(directive: &Directive) -> Option<Sharing> {
    directive.arguments("default").next().map(|argument| match argument {
        "private" => Sharing::Private,
        "firstprivate" => Sharing::Firstprivate,
        _ => Sharing::Shared,
    })
}

/// The sharing of a variable that no clause lists and that is not predetermined. `None` means that the
/// directive leaves it to the construct around it. `outside` gives the variable's sharing there.
pub fn implicit(
    directive: &Directive,
    is_scalar: bool,
    outside: impl FnOnce() -> Sharing,
) -> Option<Sharing> {
    if let Some(sharing) = by_default_clause(directive) {
        Some(sharing)
    } else if directive.forks() {
        Some(Sharing::Shared)
    } else if directive.makes_tasks() {
        Some(if outside() == Sharing::Shared { Sharing::Shared } else { Sharing::Firstprivate })
    } else if directive.name == "target" && is_scalar {
        Some(Sharing::Firstprivate)
    } else {
        None
    }
}

/// Whether a clause of this name lists the variable, or a section of it.
pub fn lists(directive: &Directive, clause: &str, variable: &str) -> bool {
    listed(directive, clause).any(|name| name == variable)
}

/// The variables that the clauses of this name list.
pub fn listed<'a>(directive: &'a Directive, clause: &'a str) -> impl Iterator<Item = &'a str> {
    directive.arguments(clause).flat_map(move |argument| items(clause, argument)).map(base)
}

/// The items of a clause's list, without its modifiers: `reduction(max: top, bins[0:n])` has `top` and
/// `bins[0:n]`.
pub fn items<'a>(clause: &str, argument: &'a str) -> Vec<&'a str> {
    let mut items = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (at, character) in argument.char_indices() {
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        let is_colon =
            character == ':' && !argument[at + 1..].starts_with(':') && !argument[..at].ends_with(':');
        if depth != 0 || (character != ',' && !is_colon) {
            continue;
        }
        items.push(argument[start..at].trim());
        start = at + 1;
        // `linear` has its step after the colon. Other clauses have their modifiers before it.
        if is_colon && clause == "linear" {
            return items;
        } else if is_colon {
            items.clear();
        }
    }
    items.push(argument[start..].trim());
    items
}

/// The unqualified name of the variable that a list item is, or is a part of: `bins` for `grid::bins[0:n]`.
pub fn base(item: &str) -> &str {
    let unindexed = item.split('[').next().unwrap_or_default();
    let unqualified = unindexed.rsplit("::").next().unwrap_or_default();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let mut words = unqualified.split(|c| !is_in_name(c));
    words.find(|word| word.starts_with(|c: char| !c.is_ascii_digit())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::openmp::directive::Clause;

    fn directive(name: &str, clauses: &[(&str, &str)]) -> Directive {
        let clause =
            |&(name, argument): &(&str, &str)| Clause { name: name.into(), argument: Some(argument.into()) };
        Directive { name: name.into(), argument: None, clauses: clauses.iter().map(clause).collect() }
    }

    #[test]
    fn a_list_leaves_out_modifiers_and_steps() {
        assert_eq!(items("reduction", "task, max : top, bins[0:n]"), ["top", "bins[0:n]"]);
        assert_eq!(items("linear", "j, k : step"), ["j", "k"]);
        assert_eq!(items("private", "grid::cell"), ["grid::cell"]);
        assert_eq!(["grid::cell", "bins[first:n]", "*p", "s.x"].map(base), ["cell", "bins", "p", "s"]);
    }

    #[test]
    fn a_clause_gives_its_sharing_only_to_the_variables_that_it_lists() {
        let clauses = [("firstprivate", "a, b"), ("lastprivate", "b"), ("reduction", "max: bins[0:n]")];
        let directive = directive("parallel for", &clauses);
        assert_eq!(
            ["a", "b", "bins", "n", "max"].map(|variable| explicit(&directive, variable)),
            [Some(Sharing::Firstprivate), Some(Sharing::Lastprivate), Some(Sharing::Reduction), None, None]
        );
    }

    #[test]
    fn a_task_shares_only_what_is_shared_around_it() {
        let task = directive("task", &[]);
        assert_eq!(implicit(&task, true, || Sharing::Shared), Some(Sharing::Shared));
        assert_eq!(implicit(&task, true, || Sharing::Private), Some(Sharing::Firstprivate));
        let sharing_task = directive("task", &[("default", "shared")]);
        assert_eq!(implicit(&sharing_task, true, || Sharing::Private), Some(Sharing::Shared));
    }

    #[test]
    fn a_team_shares_and_a_worksharing_loop_decides_nothing() {
        assert_eq!(implicit(&directive("parallel", &[]), true, || Sharing::Private), Some(Sharing::Shared));
        assert_eq!(implicit(&directive("for", &[]), true, || Sharing::Private), None);
    }
}
