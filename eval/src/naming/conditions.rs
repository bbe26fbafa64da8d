//! The conditions of reaching an element, in words.

use std::collections::HashSet;

use vali_elem::{Condition, End, Site};
use vali_model::{EdgeId, FunctionId, Outcome, Place};

use super::names::Names;

/// Of the places that one sentence names.
pub const MAX_NAMED_PLACES: usize = 6;

/// "a, b or c", without repeats.
fn listing(items: impl Iterator<Item = String>, last_word: &str) -> String {
    let mut seen = HashSet::new();
    let mut items = Vec::from_iter(items.filter(|item| seen.insert(item.clone())));
    if items.len() > MAX_NAMED_PLACES {
        let more = items.drain(MAX_NAMED_PLACES - 1..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {last_word} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

impl Names<'_> {
    /// A line may hold several tests, as in `a && b`. They are numbered from the left.
    fn branch(&self, id: FunctionId, edge: EdgeId) -> String {
        let function = &self.program.functions[id];
        let own = &function.edges[edge];
        let (at, outcome) = (self.at(id, own.place), self.outcome(id, edge).unwrap_or_default());
        match own.outcome {
            Outcome::True | Outcome::False => {
                let tests = function
                    .edges
                    .iter()
                    .filter(|edge| edge.place == own.place && edge.outcome == Outcome::True);
                let (all, before) =
                    (tests.clone().count(), tests.filter(|test| test.from < own.from).count());
                let which = if all > 1 { format!("test {} of {all}", before + 1) } else { "the test".into() };
                format!("{which} at {at} is {outcome}")
            }
            Outcome::Throws => format!("the call at {at} throws"),
            _ => format!("control goes to `{outcome}` at {at}"),
        }
    }

    /// A condition of reaching an element, in words.
    pub fn condition(&self, condition: &Condition) -> String {
        let places = || self.places(condition).into_iter().map(|(function, place)| self.at(function, place));
        let send = |end: &End| {
            let rank = end.rank.map(|rank| format!(" on rank {rank}")).unwrap_or_default();
            self.at(end.site.call.function, end.site.call.get(self.program).place) + &rank
        };
        match condition {
            Condition::Branch { function, edges, is_settled } => {
                listing(edges.iter().map(|edge| self.branch(*function, *edge)), "or")
                    + if *is_settled { ", as always on this rank" } else { "" }
            }
            Condition::Call { call, has_others } => {
                let others = if *has_others { ", or at another of its calls" } else { "" };
                format!(
                    "the function is called at {}{others}",
                    self.at(call.function, call.get(self.program).place)
                )
            }
            Condition::Trips { loops, times } => match loops.len() {
                0 => format!("it gets there {times} times"),
                1 => format!("the loop at {} gets there {times} times", listing(places(), "and")),
                _ => format!("the loops at {} get there {times} times in all", listing(places(), "and")),
            },
            Condition::Sender { send: own, rivals } => {
                let others = if rivals.is_empty() { "" } else { ", and not one from " };
                format!(
                    "the wildcard takes the message from {}{others}{}",
                    send(own),
                    listing(rivals.iter().map(send), "or")
                )
            }
            Condition::Unchanged { function, def, .. } => {
                let own = &self.program.functions[*function];
                let (name, at) =
                    (&own.variables[own.defs[*def].variable], self.at(*function, own.defs[*def].place));
                format!("`{name}` is last set at {at}, and not at {}", listing(places(), "or"))
            }
            Condition::Used { .. } => format!("the value goes on to its use at {}", listing(places(), "or")),
        }
    }

    /// On one line, those of `conditions` that an input or a schedule decides.
    pub fn choices<'c>(&self, conditions: impl Iterator<Item = &'c Condition>) -> Option<String> {
        let is_open = |own: &&Condition| {
            !matches!(own, Condition::Call { .. } | Condition::Branch { is_settled: true, .. })
        };
        let all = Vec::from_iter(conditions.filter(is_open).map(|own| self.condition(own)));
        // The last are the nearest to the element.
        (!all.is_empty()).then(|| all[all.len().saturating_sub(MAX_NAMED_PLACES)..].join("; "))
    }

    pub fn places(&self, condition: &Condition) -> Vec<(FunctionId, Place)> {
        let functions = &self.program.functions;
        match condition {
            Condition::Branch { function, edges, .. } => {
                edges.iter().map(|edge| (*function, functions[*function].edges[*edge].place)).collect()
            }
            Condition::Call { call, .. }
            | Condition::Sender { send: End { site: Site { call, .. }, .. }, .. } => {
                vec![(call.function, call.get(self.program).place)]
            }
            Condition::Trips { loops, .. } => loops.clone(),
            Condition::Unchanged { function, others, .. } => {
                others.iter().map(|def| (*function, functions[*function].defs[*def].place)).collect()
            }
            Condition::Used { function, uses } => {
                uses.iter().map(|used| (*function, functions[*function].uses[*used].place)).collect()
            }
        }
    }
}
