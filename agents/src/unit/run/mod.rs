//! Runs test programs, and reads what they did.

pub mod case_runner;
pub mod coverage_goals;
pub mod driver_output;
pub mod jobs;
