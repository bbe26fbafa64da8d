//! The real compiler as a command: what its arguments mean, how to run it and stop it, and how to read its
//! diagnostics.

pub mod arguments;
pub mod compiler;
pub mod diagnostics;
pub mod interruption;
mod response_files;
