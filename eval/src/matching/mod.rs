//! MPI's matching rules, applied to the traces of one job. Nothing here needs the program's model.
//!
//! `pairing` joins sends with receives, and `collective_matching` joins the ranks' collective calls. The rest
//! builds on those two: what is left over, whether blocked ranks can go on, and what happened before what.

pub(crate) mod causality;
pub(crate) mod collective_matching;
pub(crate) mod deadlock_check;
mod pairing;
pub(crate) mod signatures;
pub(crate) mod unbuffered;
pub(crate) mod unmatched;

pub use deadlock_check::DeadlockCheck;
pub use pairing::{OperationRef, Pairing};
