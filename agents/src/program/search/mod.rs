//! `vali gen` for a program: searches from one invocation for cases that cover more.
//!
//! The `analyzer` says what the uncovered elements ask of the next input. The `strategy` then picks a new
//! input from the `input_mutator`, or another schedule of a known one. A model in `llm` may propose inputs
//! too. The `corpus` judges each run and keeps those of value, and in the end `suite` writes the fewest
//! cases that lose nothing. `search_loop` joins these parts.

mod analyzer;
mod changes;
mod corpus;
mod input_mutator;
mod llm;
mod request;
mod search_loop;
mod selection;
mod strategy;
mod suite;

pub use request::{Generated, Progress, Request};
pub use search_loop::generate;
