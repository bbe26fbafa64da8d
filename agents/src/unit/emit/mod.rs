//! The text of tests, and the folder that they are delivered to.

pub mod assertions;
pub mod code;
pub mod critique;
pub mod emitter;
pub mod naming;
pub mod recipe;
pub mod review;
pub mod suite;
