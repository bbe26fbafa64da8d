//! Builds a *variant* of a program that `vali-cc` has built: the same program with some units compiled from
//! other text or with other options. It follows the program's build records, so it needs no build system, and
//! it writes only where its caller says.
//!
//! `program` is the whole of it, and `linked_file` the program's own file or one of its shared libraries. `unit`
//! compiles one unit, `link_inputs` finds the objects that hold each unit, and `link_command` puts other objects
//! in their place.

mod compiler;
mod link_command;
mod link_inputs;
mod linked_file;
mod program;
mod unit;

pub use program::{LinkedVariant, ProgramBuild};
pub use unit::UnitBuild;
