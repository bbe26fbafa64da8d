//! Takes a function's arguments and globals from the user's own runs.
//!
//! | Modules | Their job |
//! |---|---|
//! | `programs` | Finds the recorded programs that hold the functions, and inputs that take them further |
//! | `hooks`, `edits`, `mpi_wrappers`, `recorder` | Builds a variant of such a program with the *recorder* of `agents/recorder` |
//! | `debug_entries`, `debug_types`, `types` | Reads that variant's types from its debug information |
//! | `log`, `memory` | Reads what its runs have logged |
//! | `survey`, `choice` | Lists all calls in a first run, and picks those that are worth a test |
//! | `call_graph`, `defaults` | Changes the defaults of options, for the calls that no input leads to |
//! | `set_up` | Mines the statements of the callers that lead up to a call |
//! | `walk`, `ownership`, `containers`, `value`, `results`, `needs` | Turns raw memory into named values |
//! | `recorded_call` | Puts those together as one call's file of state |
//! | `variation` | Changes the values of such a state, for further tests |
//! | `capture` | Does all of this for one request |

mod call_graph;
mod capture;
mod choice;
mod containers;
mod debug_entries;
mod debug_types;
mod defaults;
mod edits;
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
mod set_up;
mod survey;
mod types;
mod value;
mod variation;
mod walk;

pub use capture::{CapturedCall, FunctionCalls, capture};
pub use needs::Needs;
pub use programs::{RecordedProgram, StateRequest};
pub use recorded_call::{RecordedCall, RecordedResult};
pub use set_up::SetUp;
pub use types::{Linkage, Passing};
pub use variation::Variation;
