//! A *campaign* is all the trials of one command, such as `vali gen`. A search asks a `trial_runner` for one
//! trial at a time. The `scheduler` runs the likely next ones early, and the `journal` keeps each result, so
//! that an interrupted command can resume.

pub(crate) mod campaign;
pub(crate) mod capacity;
mod journal;
mod scheduler;
pub(crate) mod trial_runner;
