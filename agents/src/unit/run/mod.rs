//! Runs test programs, and reads what they did.

pub mod case;
pub mod case_runner;
pub mod case_space;
pub mod coverage_goals;
pub mod driver_output;
pub mod jobs;
pub mod options;
