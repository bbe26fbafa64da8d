//! The mutation operators.

pub mod arithmetic;
pub mod directives;
pub mod messages;
