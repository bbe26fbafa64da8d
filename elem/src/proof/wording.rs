//! Small pieces of English that the reasons for infeasibility share.

use std::collections::BTreeSet;

use vali_model::{FunctionId, Place, Rank};

/// Writes a place as the report does, such as `gcd.c:18`.
pub type PlaceNamer<'a> = &'a dyn Fn(FunctionId, Place) -> String;

/// A longer list is cut short.
pub const MAX_LISTED: usize = 4;

/// `1st`, `2nd`, `11th` and so on.
pub fn nth(number: u32) -> String {
    let ending = match (number % 10, number % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}

/// `a, b or c`, without repeats. After [`MAX_LISTED`] items, the list ends in "and others".
pub fn alternatives(items: impl IntoIterator<Item = String>) -> String {
    let mut seen = BTreeSet::new();
    let items: Vec<String> =
        items.into_iter().filter(|item| seen.insert(item.clone())).take(MAX_LISTED + 1).collect();
    match &items[..] {
        [shown @ .., _] if items.len() > MAX_LISTED => format!("{} and others", shown.join(", ")),
        [rest @ .., last] if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// ` on rank 2`, or nothing where ranks are folded.
pub fn on_rank(rank: Option<Rank>) -> String {
    rank.map_or(String::new(), |rank| format!(" on rank {rank}"))
}
