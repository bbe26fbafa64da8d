//! Matches the names that a user gives with `--function` to the functions of a program.

/// Whether `wanted` is a function's name, with or without its namespaces and class.
pub fn is_named(name: &str, wanted: &str) -> bool {
    name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
}
