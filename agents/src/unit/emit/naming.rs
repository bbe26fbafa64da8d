//! Names a test after what sets its case apart.

use crate::unit::oracle::RecordedCase;
use crate::unit::plan::{Plan, Purpose};
use crate::unit::run::driver_output::Ending;

const COUNTS: [&str; 9] = ["No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight"];
/// How many of its inputs a name tells.
const MAX_TOLD: usize = 3;

/// GoogleTest's names have no underscores.
pub fn camel_case(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

pub fn suite_name(function: &str) -> String {
    let mut parts = Vec::from_iter(function.rsplit("::").take(2));
    parts.reverse();
    Some(camel_case(&parts.join(" ")))
        .filter(|name| name.starts_with(char::is_alphabetic))
        .unwrap_or("Function".into())
}

fn in_words(value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "_:.-".contains(c));
    match value {
        "nullptr" => "IsNull".into(),
        _ if value.starts_with('&') || value.ends_with(".data()") => "IsSet".into(),
        "\"\"" => "IsEmpty".into(),
        _ if is_plain => format!(
            "Is{}",
            camel_case(
                &value
                    .rsplit("::")
                    .next()
                    .unwrap_or(value)
                    .trim_end_matches(".0")
                    .to_lowercase()
                    .replace('-', "minus ")
                    .replace('.', " point ")
            )
        ),
        _ if value.starts_with(['"', '\'']) => {
            format!("Is{}", String::from_iter(camel_case(value).chars().take(12)))
        }
        _ if value.contains("mixed") || value.ends_with("- 9") => "HasMixedSigns".into(),
        _ if value.starts_with("-1 - ") => "Falls".into(),
        _ if value.starts_with("1 + ") => "Rises".into(),
        _ if value.starts_with("32 * ") => "IsLarge".into(),
        _ if value.ends_with("/ 8") || value.ends_with(") % 3") => "IsSmall".into(),
        "size - 1" => "IsTheLastRank".into(),
        _ if value.contains("rank") => "DiffersByRank".into(),
        _ if value.contains("size") => "FollowsTheRankCount".into(),
        _ => "IsVaried".into(),
    }
}

pub fn test_name(plan: &Plan, recorded: &RecordedCase) -> String {
    if recorded.rounds > 1 {
        return if recorded.orders.len() > 1 {
            "AgreesAcrossArrivalOrders"
        } else {
            "AgreesAcrossThreadCounts"
        }
        .into();
    }
    let changed = plan
        .inputs
        .iter()
        .zip(&recorded.case.choices)
        .filter(|(input, choice)| **choice > 0 && input.purpose != Purpose::UnknownCapacity);
    let told = changed.take(MAX_TOLD).map(|(input, choice)| {
        let own = input.name.trim_end_matches(" or null").rsplit(['.', '>']).next().unwrap_or_default();
        camel_case(own.split('[').next().unwrap_or_default()) + &in_words(&input.candidates[*choice])
    });
    let told = Vec::from_iter(told).join("And");
    let mut name = match (&recorded.expected.ending, told.is_empty()) {
        (Ending::Threw(_), false) => format!("ThrowsWhen{told}"),
        (Ending::Exited(_), false) => format!("ExitsWhen{told}"),
        (_, false) => format!("When{told}"),
        (Ending::Threw(_), true) => "Throws".into(),
        (Ending::Exited(_), true) => "Exits".into(),
        (_, true) => "TypicalInput".into(),
    };
    name.extend(
        plan.template_argument.iter().map(|ty| format!("Of{}", camel_case(ty.trim_start_matches("std::")))),
    );
    if let [ranks @ (1..)] = recorded.ranks[..] {
        let count = COUNTS.get(ranks as usize).map_or(ranks.to_string(), |word| word.to_string());
        name += &format!("On{count}Rank{}", if ranks > 1 { "s" } else { "" });
    }
    name
}
