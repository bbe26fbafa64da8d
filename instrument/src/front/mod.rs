//! From a preprocessed file to typed trees. No clang cursor outlives this module.

mod clang;
mod constants;
mod convert;
mod cxx;
mod cxx_calls;
mod declarations;
mod entities;
mod interface;
pub mod lexer;
mod line_directives;
mod operators;
pub mod pragma;
pub mod shapes;
mod source;
mod tokens;
pub mod tree;

pub use clang::{environment as libclang_environment, version as libclang_version};
pub use declarations::{Declarations, Definition, parse, parse_with_interface};
pub use source::{Source, canonical, mpi_constants};
