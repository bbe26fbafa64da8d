//! A language model as the writer of unit tests.
//!
//! It is first asked for whole test bodies (`body`), which run isolated and must satisfy the critic. If none
//! does, it is asked only for the `inputs` of a call that vali has planned.

mod aim;
mod body;
mod inputs;
mod prompt;
mod recipe;
mod review;
mod statements;
mod writer;

pub use writer::ModelWriter;
