//! Compiles and links test programs.

pub mod cmake;
pub mod compile_plans;
pub mod compiler;
pub mod driver;
pub mod file_under_test;
pub mod harness;
pub mod link_dependencies;
pub mod link_inputs;
pub mod preamble;
pub mod skip_reason;
