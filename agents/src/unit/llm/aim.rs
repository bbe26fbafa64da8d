//! What a model's next test is aimed at, and on how many ranks and threads it runs.

use crate::unit::emit::emitter::TestEmitter;
use crate::unit::run::coverage_goals::{CORE, Target};

/// How many tests a model is asked for, for one function.
pub const MAX_TESTS: usize = 4;
/// How many uncovered elements one test is aimed at.
const MAX_AIMED: usize = 4;

/// The ranks and threads that a test has unless its recipe says otherwise; 0 for none.
#[derive(Clone, Copy)]
pub struct Scale {
    pub ranks: u32,
    pub threads: u32,
}

/// What to aim the next test at: branches, which bring their lines, then parallel elements.
pub fn aim<'a>(emitter: &TestEmitter<'a>) -> Vec<&'a Target> {
    let mut open = Vec::from_iter(emitter.targets.iter().filter(|own| !emitter.covered.contains(&own.id)));
    let is_first = emitter.covered.is_empty();
    open.sort_by_key(|own| (own.criterion == "lines", CORE.contains(&own.criterion) == is_first));
    let mut lines = std::collections::HashSet::new();
    open.retain(|own| lines.insert(own.line));
    open.truncate(MAX_AIMED);
    open
}
