//! Takes one source file from its text to a model, and on to the text with probes.
//!
//! `translation` holds the file's functions, each lowered or with the reason why not. `unit` makes the model
//! of them, with the help of `linkage`. `failures` drops the functions that turn out not to compile with
//! probes.

mod failures;
mod linkage;
mod translation;
mod unit;

pub use translation::Translation;
