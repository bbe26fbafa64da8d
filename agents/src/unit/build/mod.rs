//! Compiles and links test programs.

pub mod cmake;
pub mod compiler;
pub mod harness;
pub mod link_dependencies;
pub mod link_inputs;
