//! The OpenMP constructs of one function. They are kept in one list, each ahead of those inside it, and known
//! by their index.

use std::collections::BTreeSet;

use vali_front::lexer::Span;
use vali_model::{Directive, Load, Place, VarId};

use super::blocks::BlockId;

/// An OpenMP construct, with what probes need beyond the model's [`vali_model::Construct`].
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub directive: Directive,
    /// The text of the directive.
    pub pragma: Span,
    pub place: Place,
    pub parent: Option<usize>,
    /// The innermost parallel construct around it, or itself if it is one.
    pub team: Option<usize>,
    /// The ways in which tests are required to run it, such as with fewer iterations than threads.
    pub loads: Vec<Load>,
    /// How many sections it has, if it is a `sections` construct.
    pub sections: usize,
    /// The first of the cells for its loads, counted from the function's first cell.
    pub cell: u32,
    /// The variables whose defs in it reach the code after it by way of other threads.
    pub shared: BTreeSet<VarId>,
    /// The slots from this one on are declared in it.
    pub first_slot: u32,
    /// The blocks just ahead of it and just after it.
    pub before: BlockId,
    pub after: BlockId,
    /// For a task: it is sure to end before its function returns, so it may use the function's locals.
    pub joined: bool,
}

impl Region {
    pub fn is_task(&self) -> bool {
        self.directive.makes_tasks()
    }
}
