//! The taint of one value: the reasons why it may differ between ranks or threads, as a set of flags.
//!
//! A function is analyzed before its callers, so a taint also has a flag for each parameter. The result of
//! `int next(int r) { return r + 1; }` has the flag of parameter 0, which each call replaces by the taint
//! of its argument.

use std::ops::{BitOr, BitOrAssign};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taint(u64);

impl Taint {
    pub const NONE: Taint = Taint(0);
    /// The value is computed from what `MPI_Comm_rank` gave.
    pub const RANK: Taint = Taint(1);
    /// The value is computed from something that is only named like a rank.
    pub(super) const NAMED_LIKE_RANK: Taint = Taint(2);
    /// The value is set on some ranks only, or by a collective that gives each rank a different result.
    pub(super) const UNEVEN: Taint = Taint(4);
    /// The value is computed from the thread's number.
    pub const THREAD: Taint = Taint(8);
    /// The value is a communicator that may hold only some ranks.
    pub const SUBSET: Taint = Taint(16);
    /// The flags that make a value differ between ranks.
    pub(super) const BY_RANK: Taint = Taint(Self::RANK.0 | Self::NAMED_LIKE_RANK.0 | Self::UNEVEN.0);

    /// The bit of parameter 0. The bits below it are the flags above.
    const FIRST_PARAMETER_BIT: usize = 5;
    const ALL_PARAMETERS: Taint = Taint(u64::MAX << Self::FIRST_PARAMETER_BIT);

    /// The flag of a parameter. Parameters for which no bit is left are not followed.
    pub(super) fn parameter(position: usize) -> Taint {
        Taint(1u64.checked_shl((Self::FIRST_PARAMETER_BIT + position.min(64)) as u32).unwrap_or(0))
    }

    /// Whether it has any of these flags.
    pub fn has(self, flags: Taint) -> bool {
        self.0 & flags.0 != 0
    }

    pub(super) fn without(self, flags: Taint) -> Taint {
        Taint(self.0 & !flags.0)
    }

    pub fn differs_by_rank(self) -> bool {
        self.has(Self::BY_RANK)
    }

    /// Replaces the flag of each parameter by the taint of its argument.
    pub(super) fn with_arguments(self, arguments: &[Taint]) -> Taint {
        let mut taint = self.without(Self::ALL_PARAMETERS);
        for (position, argument) in arguments.iter().enumerate() {
            if self.has(Self::parameter(position)) {
                taint |= *argument;
            }
        }
        taint
    }

    /// The taint that a condition with this taint gives to the values that are set under it. After
    /// `if (rank == 0) flag = 1;` the flag differs between ranks, though it is no rank itself.
    pub(super) fn implied_by_condition(self) -> Taint {
        let parameters = Taint(self.0 & Self::ALL_PARAMETERS.0);
        if self.differs_by_rank() { parameters | Self::UNEVEN } else { parameters }
    }
}

impl BitOr for Taint {
    type Output = Taint;

    fn bitor(self, other: Taint) -> Taint {
        Taint(self.0 | other.0)
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Taint) {
        self.0 |= other.0;
    }
}

/// Collects the union.
impl FromIterator<Taint> for Taint {
    fn from_iter<I: IntoIterator<Item = Taint>>(taints: I) -> Taint {
        taints.into_iter().fold(Taint::NONE, BitOr::bitor)
    }
}
