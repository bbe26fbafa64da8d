//! A compiler command in; the model and an instrumented object out. The only crate that knows clang.
//!
//! `driver` runs the user's compiler, `front` parses what it preprocessed, `lower` turns each
//! function into a graph, and `probes` writes the probes into the preprocessed text.

mod driver;
mod edits;
mod in_process;
mod linkage;
mod lower;
mod probes;
#[cfg(test)]
mod snapshots;
mod translate;

pub use driver::{compile, is_cache_empty};
pub use in_process::model_of_file;
