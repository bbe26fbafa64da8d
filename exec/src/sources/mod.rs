//! The user's source files as they are now, which may differ from what was built.

pub(crate) mod git;
pub(crate) mod reading;
