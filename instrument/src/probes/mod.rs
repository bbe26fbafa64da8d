//! Writes the probes into the preprocessed text, and embeds the model ahead of it.
//!
//! A probe sets *cells*, the bytes of the trace that stand for nodes, edges and def-use pairs. `plan` says
//! which cells each probe point sets, `code` gives the C for that, and `rewriter` fits this C into the user's
//! code. `masks` explains how a probe stays cheap. `unit_text` runs it all, and is the place to start
//! reading.

mod call_chains;
mod cell_writes;
mod code;
mod def_bits;
mod edits;
mod endless_calls;
mod fast_paths;
mod huge_functions;
mod masks;
mod must_execute;
mod plan;
mod prelude;
mod rewriter;
mod sites;
mod tail_calls;
mod threads;
mod unit_text;

pub use prelude::{MPI_FOLDER_MARK, RuntimeSettings};
pub use unit_text::instrumented;
