//! Reads a C or C++ file as it is written, without preprocessing it: first into tokens, then into clauses, and on
//! request into the tests of a clause.

mod clauses;
mod operands;
mod tokens;

pub(super) use clauses::{Clause, ClauseKind, Guard};
pub(super) use operands::tests_of;
pub(super) use tokens::{Span, Tokens};

pub(super) struct Source {
    pub tokens: Tokens,
    /// The clauses in the order of the text.
    pub clauses: Vec<Clause>,
}

impl Source {
    pub fn new(text: Vec<u8>) -> Source {
        let tokens = Tokens::new(text);
        Source { clauses: clauses::split(&tokens), tokens }
    }

    /// The positions of the clauses that have a part on the lines from `first` to `last`.
    pub fn clauses_on(&self, first: u32, last: u32) -> std::ops::Range<usize> {
        let start = self.clauses.partition_point(|clause| clause.last_line < first);
        start..self.clauses.partition_point(|clause| clause.first_line <= last).max(start)
    }
}
