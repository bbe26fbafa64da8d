//! A compiler command in; the model and an instrumented object out. The only crate that knows clang.
//!
//! `driver` runs the user's compiler, `front` parses what it preprocessed, `lower` turns each
//! function into a graph, and `probes` writes the probes into the preprocessed text.

mod driver;
mod edits;
mod front;
mod linkage;
mod lower;
mod probes;
mod selection;
mod translate;

use selection::Selection;

pub use driver::{
    Arguments, Compilation, Compiler, Language, PATH_OPTIONS, Parsed, compile, is_cache_empty, on_large_stack,
};
pub use front::{Definition, Source, canonical, lexer, libclang_environment, libclang_version, pragma, tree};
