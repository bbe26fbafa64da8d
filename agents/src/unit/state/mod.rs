//! Takes a function's arguments and globals from the user's own runs.
//!
//! | Modules | Their job |
//! |---|---|
//! | `programs` | Finds the recorded programs that hold the functions, and inputs that take them further |
//! | `hooks`, `mpi_wrappers`, `recorder` | Builds a variant of such a program with the *recorder* of `agents/recorder` |
//! | `debug_entries`, `debug_types`, `types` | Reads that variant's types from its debug information |
//! | `log`, `memory` | Reads what its runs have logged |
//! | `choice` | Picks the calls that are worth a test, from a first run that *surveys* them all |
//! | `walk`, `ownership`, `containers`, `value`, `results`, `needs` | Turns raw memory into named values |
//! | `recorded_call` | Puts those together as one call's file of state |
//! | `variation` | Changes the values of such a state, for further tests |
//! | `capture` | Does all of this for one request |

mod capture;
mod choice;
mod containers;
mod debug_entries;
mod debug_types;
mod hooks;
mod log;
mod memory;
mod mpi_wrappers;
mod needs;
mod ownership;
mod programs;
mod recorded_call;
mod recorder;
mod results;
mod types;
mod value;
mod variation;
mod walk;

pub use capture::{CapturedCall, FunctionCalls, capture};
pub use needs::Needs;
pub use programs::{RecordedProgram, StateRequest};
pub use recorded_call::{RecordedCall, RecordedResult};
pub use types::{Linkage, Passing};
pub use variation::Variation;
