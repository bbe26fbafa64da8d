//! From a source file to its preprocessed text and tokens. Start at [`Preprocessor::run`], which gives a [`Source`].

mod constants;
mod dialect;
mod line_directives;
mod preprocess;
mod reader;
mod selection;
mod text;
mod tokens;

pub use constants::{CONSTANTS_FUNCTION, mpi_constants};
pub use dialect::Dialect;
pub use preprocess::{Preprocessed, Preprocessor};
pub use selection::Selection;
pub use text::Source;
