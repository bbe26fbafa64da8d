//! Plain data about a program: functions, graphs, defs and uses, loops and MPI calls. No I/O.

pub mod blob;
mod expr;
mod function;
mod ids;
pub mod interface;
pub mod libc;
pub mod loops;
mod memory;
mod moves;
pub mod mpi;
pub mod openmp;
mod program;
mod reaching;
mod soundness;
pub mod source_text;
mod text;
mod unit;

pub use expr::{BinaryOp, Effect, Expr, Slot};
pub use function::{Call, Def, Edge, Function, Loop, Node, Outcome, Place, Use, UseKind, Watch};
pub use ids::{
    CallId, DefId, EdgeId, FileId, FunctionId, Id, Iteration, LoopId, NodeId, Rank, Table, UseId, VarId,
};
pub use memory::Memory;
pub use moves::{Move, Moves, join_twins};
pub use openmp::{Clause, Construct, Declarative, Directive, Load};
pub use program::{Image, Program};
pub use reaching::reaching_defs;
pub use text::{decode_text, excerpt};
pub use unit::{Global, MpiConstants, Skipped, Unit, UnitHash};
