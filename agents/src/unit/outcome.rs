//! What the generation of one function's tests has produced so far.

use super::build::compile_plans::CompileStats;
use super::build::skip_reason::SkipReason;
use super::emit::code::Test;
use super::emit::review::Review;
use super::run::coverage_goals::Target;

#[derive(Default)]
pub struct Outcome {
    pub tests: Vec<Test>,
    pub reviews: Vec<Review>,
    pub targets: Vec<Target>,
    pub compile_stats: CompileStats,
    /// Why there are no tests.
    pub skip_reason: Option<SkipReason>,
    pub warnings: Vec<String>,
    /// How many mutants the generator saw.
    pub mutants: usize,
    pub held_out: usize,
    pub runs: usize,
}
