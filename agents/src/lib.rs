//! Generates tests for the elements that are uncovered: cases for a whole [`program`], and GoogleTest files for
//! each [`unit`]. Both are built on one engine. Only what has been seen to work in a real run is kept.

mod engine;
pub mod program;
pub mod unit;

pub use engine::budget::{Budget, Spent};
pub use engine::revision::MAX_ROUNDS;
