//! Turns the walk's blocks into the model's graph. `nodes` builds the nodes and edges, with `simplify` and
//! `cells`. `dataflow` then adds defs and uses, with `requests` for MPI and `shared_variables` for OpenMP.

mod cells;
pub mod dataflow;
pub mod nodes;
mod requests;
pub mod shared_variables;
mod simplify;
