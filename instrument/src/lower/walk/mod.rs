//! Walks a function's tree in evaluation order, and fills in blocks and probe points. `builder` has the
//! walk's state, and the other files add a method for each kind of code. `statements` and `expressions`
//! dispatch.
//!
//! Defs and uses come from the *accesses* that `variables` notes. The values that rank inference and proofs
//! follow come from the *effects* that `stores` and `pointers` note, and `escapes` says which of those can't
//! be trusted.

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
