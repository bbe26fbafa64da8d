//! Decides which input to run next, and learns from each run.
//!
//! The `agenda` lists what is worth trying once: each option, each keyword, each rank count. Between those runs,
//! the `mutator` aims at the largest gaps, combines what has worked, and repairs what was refused. The `planner`
//! alternates between the two, and tells both what the runs have shown.

mod agenda;
mod grid;
mod knowledge;
mod mutator;
mod plan;
mod planner;
mod time_share;
mod values;

pub use plan::{Aim, Feedback, Planned, Purpose, RunResult};
pub use planner::{Planner, PlannerSetup};
pub use time_share::TimeShare;
