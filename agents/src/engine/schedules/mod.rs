//! Chooses which arrival orders to force.
//!
//! A schedule says which sender each wildcard receive takes. The traces of a run show the *alternatives*:
//! other messages that a wildcard could have taken. A run's `Choices` hold both what each wildcard took and
//! its alternatives. Each alternative gives a schedule for a later run. [`AimedQueue`] picks the few that a
//! search can afford, and [`ExhaustiveQueue`] gives them all.

mod aimed;
mod exhaustive;
mod log;

pub use aimed::{AimedQueue, ForcedRun, Purpose};
pub use exhaustive::ExhaustiveQueue;
