//! The blocks to which `break`, `continue`, `goto` and `switch` lead, at the walk's current position.

use std::collections::{BTreeSet, HashMap};

use vali_front::tree::{Kind, Tree};

use crate::ir::BlockId;

/// Where a `break` leads.
#[derive(Clone, Copy)]
pub struct BreakTarget {
    pub exit: BlockId,
    /// For a range-`for`, the block that only running out of elements reaches. A `break` must skip its probe.
    pub exhausted: Option<BlockId>,
}

impl BreakTarget {
    /// The target for anything but a range-`for`.
    pub fn plain(exit: BlockId) -> BreakTarget {
        BreakTarget { exit, exhausted: None }
    }
}

/// Where the jumps of the current statement lead. In each list, the innermost statement comes last.
#[derive(Default)]
pub struct JumpTargets {
    pub breaks: Vec<BreakTarget>,
    pub continues: Vec<BlockId>,
    /// The block that each enclosing `switch` branches from.
    pub switches: Vec<BlockId>,
    /// The block of each label that has been defined or jumped to.
    pub labels: HashMap<String, BlockId>,
    /// The labels whose address is taken.
    pub addressed: BTreeSet<String>,
    /// The block from which all computed `goto`s branch, once there is one.
    pub dispatch: Option<BlockId>,
    /// The labels defined so far. GNU C allows several local labels of one name, which the tree does not tell
    /// apart.
    pub placed: BTreeSet<String>,
}

impl JumpTargets {
    pub fn new(body: &Tree) -> JumpTargets {
        let label =
            |tree: &Tree| if let Kind::LabelAddress(name) = &tree.kind { Some(name.clone()) } else { None };
        JumpTargets { addressed: body.all().filter_map(label).collect(), ..JumpTargets::default() }
    }
}
