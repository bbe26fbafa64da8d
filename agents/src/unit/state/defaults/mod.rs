//! Changes the *defaults* of a program's options, to record calls that none of its inputs leads to. A library has options
//! that a given program never sets, such as `block_size(1)` in a constructor or `settings->method = 0;`.
//!
//! `guards` lists the branches that stand before the lines of the functions under test, and the names that decide them.
//! `sites` finds where a unit gives such a name its default, and lets the recorder put another value there. `search` then
//! runs the program with one more change at a time, and keeps the runs that pass and cover new lines. `arrays`
//! gives values to the empty arrays that a changed option may need.

mod arrays;
mod guards;
mod search;
mod sites;

pub use guards::{Guard, guards_of};
pub use search::{ChangedDefault, CoveredLines, DefaultSearch};
pub use sites::{OptionNames, Sites, UnitDefaults};

/// The recorder's functions that a unit with changeable defaults calls.
pub const DECLARATIONS: [&str; 2] = [sites::DECLARATION, arrays::DECLARATION];
