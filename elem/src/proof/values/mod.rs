//! What can be known of values before a run.

mod form;
mod int;
mod span;

pub use form::{Facts, Form, G, R, T, Truth};
pub use int::{Int, implied};
pub use span::Span;

/// A communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Comm {
    /// Its parent's, then a digit for its place among those made from the parent. Ranks make them in one
    /// order, so communicators of different lineage are different.
    pub lineage: u64,
    /// Its ranks are those of the world.
    pub is_numbered: bool,
    /// It has every process.
    pub is_whole: bool,
    /// Its Cartesian topology, among those that the class has made.
    pub grid: Option<usize>,
}

impl Comm {
    /// For a lineage that is not known.
    pub const UNNAMED: u64 = 0;
    pub const WORLD: Comm = Comm { lineage: 1, is_numbered: true, is_whole: true, grid: None };
    pub const OWN: Comm = Comm { lineage: 2, is_numbered: false, is_whole: false, grid: None };

    /// The lineage of its `ordinal`th child, if it can be spelled.
    pub fn child(self, ordinal: i64) -> Option<u64> {
        self.lineage.checked_mul(16)?.checked_add(u64::try_from(ordinal).ok().filter(|digit| *digit < 16)?)
    }

    pub fn equals(a: Option<Comm>, b: Option<Comm>) -> Truth {
        match a.zip(b) {
            Some((a, b)) if a.lineage.min(b.lineage) == Comm::UNNAMED => Truth::Maybe,
            Some((a, b)) if a.lineage != b.lineage => Truth::No,
            Some((a, b)) if a.is_numbered || b.is_numbered => Truth::Yes,
            _ => Truth::Maybe,
        }
    }
}

/// The first `int`s of a message.
pub type Payload = Vec<Int>;
