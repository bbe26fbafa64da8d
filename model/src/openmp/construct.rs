//! The OpenMP constructs of a measured program, and the cells that record how each was run.

use serde::{Deserialize, Serialize};

use super::directive::Directive;
use crate::ids::NodeId;
use crate::place::Place;

/// A way of running a construct that tests are asked for. Each needs a team of two or more threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Load {
    /// Any run by such a team.
    Team,
    /// A run with fewer iterations or sections than threads.
    Fewer,
    /// A run with more iterations or sections than threads.
    More,
    /// A run inside another team of two or more.
    Nested,
}

impl Load {
    /// The number of variants, and so of the cells of a construct that has loads.
    pub const COUNT: u32 = 4;
}

/// A directive in a function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Construct {
    pub directive: Directive,
    pub place: Place,
    /// The position in [`crate::Function::constructs`] of the construct around this one.
    pub parent: Option<u32>,
    /// The node from which a thread encounters it; none in dead code.
    pub node: Option<NodeId>,
    /// The loads that it can have. A run under the load `load` sets the cell `cell + load`.
    pub loads: Vec<Load>,
    /// The first of its [`Load::COUNT`] cells. It has no cells if `loads` is empty.
    pub cell: u32,
}

/// A directive outside functions, such as `threadprivate`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declarative {
    pub directive: Directive,
    pub file: String,
    pub line: u32,
}
