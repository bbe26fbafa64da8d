//! The abstract interpreter of the proofs. It runs the slice from `main` for one class of ranks, and keeps
//! paths apart. Its result is a graph of states, and every real execution is a path through that graph.
//!
//! ```c
//! for (int i = 0; i < 2; i++)                   // two states at the send, with tag 0 and with tag 1,
//!     MPI_Send(..., rank + 1, /* tag */ i, comm); // and no path with a third send
//! ```
//!
//! A state is saved at each event, after each branch that may go several ways, and at the top of each loop.
//! Where states would multiply without end they are widened, which adds paths but never removes one.
//! `states.rs` defines the [`Interpreter`], and the other files add the methods for one topic each.

mod actions;
mod calls;
mod communicators;
mod control_flow;
mod evaluation;
mod events;
mod grid;
mod memory;
mod states;

pub use actions::{Completion, Envelope, MpiAction, Payload, Received};
pub use states::{Interpreter, Precision, StateId};
