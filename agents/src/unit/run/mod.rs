//! Runs test programs, and reads what they did.
//!
//! There are two kinds of test program. The *driver* takes cases as arguments and prints what each call did,
//! so that a search needs no compiler: `case_runner` runs it, and `driver_output` reads it. A GoogleTest
//! program holds finished tests, and `gtest` reads its report. Both are started through `jobs`.

pub mod arrival_order;
pub mod case;
pub mod case_runner;
pub mod case_space;
pub mod coverage_goals;
pub mod driver_output;
pub mod fault;
pub mod gtest;
pub mod jobs;
pub mod options;
