//! The checks. Each file looks at one subject, and records [facts](crate::facts) about calls and directives.
//! A check doesn't say what is a bug: the patterns do, in terms of those facts.
//!
//! Checks err towards silence: what depends on data, or on code in another file, is no fact. The exception is
//! a value whose [name](crate::names) says what it is, such as `rank`.

mod arguments;
mod collectives;
mod exchanges;
mod handles;
mod lifecycle;
mod locks;
mod nesting;
mod phases;
mod races;
mod rank_counts;
mod requests;
mod scoping;
mod surroundings;
mod tasks;
mod thread_level;
mod thread_numbers;

use crate::check_context::CheckContext;
use crate::facts::Facts;

/// `surroundings` comes first, since other checks read its facts.
const CHECKS: [fn(&CheckContext, &mut Facts); 16] = [
    surroundings::check,
    exchanges::check,
    collectives::check,
    arguments::check,
    rank_counts::check,
    requests::check,
    handles::check,
    lifecycle::check,
    thread_level::check,
    races::check,
    phases::check,
    scoping::check,
    nesting::check,
    thread_numbers::check,
    locks::check,
    tasks::check,
];

pub fn find_facts(context: &CheckContext) -> Facts {
    let mut facts = Facts::default();
    for check in CHECKS {
        check(context, &mut facts);
    }
    facts
}
