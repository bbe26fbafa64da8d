//! The C and C++ front end: from a compiler command to typed trees. It is the only crate that knows libclang.
//!
//! ```text
//! compile_db   finds how a file is compiled, for the commands that don't build it
//! command/     sorts a compiler's arguments, runs the compiler, and parses its messages
//! source/      preprocesses with that compiler, into text and tokens with their places
//! clang/       parses that text with libclang, into a `tree::Tree` for each function
//! fragments    parses a header through the header that includes it
//! pragma       reads OpenMP's directives, which clang never sees
//! buffer       tells what the types of an MPI call's buffer say about its memory
//! ```
//!
//! [`Compilation::parse`] does all of this for one file.

pub mod buffer;
mod clang;
mod command;
mod compilation;
pub mod compile_db;
mod fragments;
mod large_stack;
pub mod lexer;
mod paths;
pub mod pragma;
mod source;
pub mod tree;

pub use clang::{
    Declarations, Definition, environment as libclang_environment, parse, parse_with_interface, shapes,
    version as libclang_version,
};
pub use command::arguments::Arguments;
pub use command::compiler::{Compiler, Language};
pub use command::{arguments, compiler, diagnostics, interruption};
pub use compilation::{Compilation, PATH_OPTIONS, Parsed};
pub use large_stack::on_large_stack;
pub use paths::canonical;
pub use source::{Dialect, Preprocessed, Preprocessor, Selection, Source, mpi_constants};
