//! The text of tests, and the folder that they are delivered to.

pub mod assertions;
pub mod code;
pub mod naming;
pub mod preamble;
pub mod suite;
