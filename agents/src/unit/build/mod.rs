//! Compiles and links test programs. A test program consists of a file of tests or a driver, the harness,
//! the file under test (the *subject*), and whichever of the user's other files the link turns out to need.

pub mod cmake;
pub mod compile_plans;
pub mod compiler;
mod driver;
pub mod error;
pub mod exports;
pub mod file_under_test;
pub mod harness;
mod link_dependencies;
pub mod link_inputs;
mod object_cache;
pub mod preamble;
mod sample_inputs;
pub mod skip_reason;
