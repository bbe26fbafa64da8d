//! What is known of a communicator, in terms that mean the same on every rank.
//!
//! ```c
//! MPI_Comm_dup(MPI_COMM_WORLD, &a); // lineage 0x10: child 0 of the world, which is 0x1
//! MPI_Comm_dup(MPI_COMM_WORLD, &b); // lineage 0x11, so no receive on `b` takes a message on `a`
//! ```
//!
//! This is sound because making a communicator is collective, so all ranks make them in the same order.

use super::Truth;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Communicator {
    /// The parent's lineage, then a hexadecimal digit for this one's place among the parent's children.
    pub lineage: u64,
    /// Each of its processes has the same rank as in the world.
    pub has_world_ranks: bool,
    /// Every process of the job is in it.
    pub has_all_ranks: bool,
    /// Its Cartesian topology, by its number among those that the interpreter has seen.
    pub grid: Option<usize>,
}

impl Communicator {
    pub const UNKNOWN_LINEAGE: u64 = 0;
    pub const WORLD: Self =
        Communicator { lineage: 1, has_world_ranks: true, has_all_ranks: true, grid: None };
    pub const SELF: Self =
        Communicator { lineage: 2, has_world_ranks: false, has_all_ranks: false, grid: None };

    pub fn has_lineage(self) -> bool {
        self.lineage != Self::UNKNOWN_LINEAGE
    }

    /// The lineage of the child that comes after `earlier_children`, if that fits into the number.
    pub fn child_lineage(self, earlier_children: i64) -> Option<u64> {
        let digit = u64::try_from(earlier_children).ok().filter(|digit| *digit < 16)?;
        self.lineage.checked_mul(16)?.checked_add(digit)
    }

    /// Whether two communicators, perhaps on different ranks, are the same. `None` is an unknown one. The
    /// parts of one split share a lineage, so an equal lineage alone is not enough.
    pub fn equals(first: Option<Self>, second: Option<Self>) -> Truth {
        let Some((first, second)) = first.zip(second) else { return Truth::Maybe };
        if !first.has_lineage() || !second.has_lineage() {
            Truth::Maybe
        } else if first.lineage != second.lineage {
            Truth::No
        } else if first.has_world_ranks || second.has_world_ranks {
            Truth::Yes
        } else {
            Truth::Maybe
        }
    }
}
