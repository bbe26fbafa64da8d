//! Infers how a function uses its inputs: which are lengths, indices, peers and buffers, and how long each buffer
//! must be. A [`Walker`] goes once through the function and its callees, and collects a [`Usage`], from which
//! `plan` makes arguments. It is only a guess: execution decides whether those arguments are valid.
//!
//! An object is known by its *access path* ([`vali_model::access_path`]): a parameter, a global or a local,
//! and the members and elements that lead from it to the object. All elements of an array share one path. A
//! *peer* is the destination or the source of a message.
//!
//! ```c
//! void scale(int n, double *x) { for (int i = 0; i < n; i++) x[i] *= 2; }
//! // n bounds a loop; the elements of x are read and written, and there must be n of them.
//! ```

mod bound;
mod calls;
mod definitions;
mod expressions;
mod library;
mod loops;
mod mpi_calls;
mod statements;
#[cfg(test)]
pub mod tests;
mod usage;
mod value;
mod walker;

pub use bound::Polynomial;
pub use definitions::Definitions;
pub use usage::{Fact, InputRole, RANK_COUNT, Release, Usage};
pub use value::SymbolicValue;
pub use walker::Walker;
