//! Tests of whole programs. One such test is a *case*: an invocation, a schedule and the expected output.
//!
//! `search` finds cases and `case_file` stores them. `replay` runs them again for `vali test`, and `explore`
//! runs one invocation under all of its schedules. All three start the program through `runner`.

mod behaviour;
mod case_file;
mod expected_output;
mod explore;
mod replay;
mod runner;
mod search;

pub use case_file::{Case, cases_in};
pub use explore::{Exploration, Explored, explore};
pub use replay::{Checker, Outcome};
pub use search::{Generated, Progress, Request, generate};
