//! What runs inside the user's program, and the traces that it leaves.
//!
//! `core/` is the Rust core and `c/` the glue around it. This library embeds both, and reads traces.

#[allow(dead_code, reason = "some names are the writer's alone")]
#[path = "../core/codec.rs"]
mod codec;
#[path = "../core/format.rs"]
pub mod format;
pub mod glue;
mod schedule;
pub mod spare_copy;
pub mod trace;
mod wrappers;

pub use schedule::{Schedule, outcomes_for_shim};
