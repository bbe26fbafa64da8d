//! Generates tests for what is uncovered. Execution alone decides what is kept.

mod engine;
pub mod program;
pub mod unit;
