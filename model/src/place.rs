//! Where in the source a node, an edge, a def or a construct is.

use serde::{Deserialize, Serialize};

/// A source line. `file` indexes the [`crate::Function::files`] of the function that it belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: u32,
    pub line: u32,
}
