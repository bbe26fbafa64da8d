//! The data that lowering works on and hands to `probes`: blocks, variables, OpenMP regions, and the places
//! in the text where probes can go. [`Lowered`] ties them to a function's model.

mod blocks;
mod lowered;
mod probe_points;
mod regions;
mod variables;

pub use blocks::{Access, AccessKind, Block, BlockId, Blocks, Buffers, DirectCall, Requests, UnwatchedEdge};
pub use lowered::{BodyForm, Lowered, Probe};
pub use probe_points::{ConstructPhase, ProbeLoop, ProbePoint, TailCall, TailStatement};
pub use regions::Region;
pub use variables::{NamedObject, PrivateCopy, RootVariable, VariablePath, Variables, global_key};
