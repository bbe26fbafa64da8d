//! The mutation operators. Each file proposes one family of faults in a function's body, as [`Change`]s
//! to its preprocessed text.

mod arithmetic;
mod change;
mod directives;
pub mod messages;

use vali_front::Source;
use vali_front::tree::Tree;

pub use change::Change;

/// What all operators propose for a body. The order decides between changes that start at the same offset,
/// so it is part of the mutants' numbering.
pub fn changes(source: &Source, body: &Tree) -> Vec<Change> {
    let mut changes = messages::changes(source, body);
    changes.extend(directives::changes(source, body));
    changes.extend(arithmetic::changes(source, body));
    changes
}
