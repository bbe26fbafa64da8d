//! The parts that program and unit generation share.

pub mod execution;
pub mod expected_output;
pub mod races;
