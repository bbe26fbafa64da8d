//! Walks a function's tree in evaluation order, and fills in blocks and probe points. `builder`,
//! `jump_targets` and `pointer_facts` have the walk's state, and the other files add methods for each kind of
//! code. `statements` and `expressions` dispatch.
//!
//! Defs and uses come from the *accesses* that `variables` notes. The values that rank inference and proofs
//! follow come from *effects*, which are assignments to slots (see `ir::variables`). `variables` and `stores`
//! note the effects, `pointers` gives their addresses, and `escapes` says which values can't be trusted.
//!
//! A type is *followed* if proofs keep track of its values: an integer, a `bool` or an MPI handle. A tree's
//! `shape` describes what its pointer, array or struct type leads to.

mod arguments;
mod builder;
mod calls;
mod condition_declarations;
mod conditions;
mod containers;
mod declarations;
mod escapes;
mod exceptions;
mod expressions;
mod jump_targets;
mod jumps;
mod loops;
mod opaque;
mod openmp;
mod openmp_clauses;
mod openmp_loops;
mod pointer_arguments;
mod pointer_facts;
mod pointers;
mod probe_loops;
mod statements;
mod stores;
mod variables;

pub use builder::Builder;
