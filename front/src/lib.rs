//! From a preprocessed file to typed trees. No clang cursor outlives this module.

pub mod arguments;
mod clang;
mod compilation;
pub mod compile_db;
pub mod compiler;
mod constants;
mod convert;
mod cxx;
mod cxx_calls;
mod declarations;
pub mod diagnostics;
mod entities;
mod interface;
pub mod interruption;
mod large_stack;
pub mod lexer;
mod line_directives;
mod operators;
pub mod pragma;
mod preprocess;
mod response_files;
mod selection;
pub mod shapes;
mod source;
mod tokens;
pub mod tree;

pub use arguments::Arguments;
pub use clang::{environment as libclang_environment, version as libclang_version};
pub use compilation::{Compilation, PATH_OPTIONS, Parsed};
pub use compiler::{Compiler, Language};
pub use declarations::{Declarations, Definition, parse, parse_with_interface};
pub use large_stack::on_large_stack;
pub use preprocess::Preprocessor;
pub use selection::Selection;
pub use source::{Source, canonical, mpi_constants};
