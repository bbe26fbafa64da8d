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

    /// The text of a clause. A row that is all there is in its braces gets them too.
    pub fn quote_clause(&self, clause: &Clause) -> String {
        let Span { start, end } = clause.span;
        let is_braced = self.tokens.before(start) == b"{" && self.tokens.get(end) == b"}";
        let is_row = matches!(clause.kind, ClauseKind::Row { .. });
        self.tokens.quote(if is_row && is_braced { start - 1..end + 1 } else { start..end })
    }

    /// The positions of the clauses that have a part on the lines from `first` to `last`.
    pub fn clauses_on(&self, first: u32, last: u32) -> std::ops::Range<usize> {
        let start = self.clauses.partition_point(|clause| clause.last_line < first);
        start..self.clauses.partition_point(|clause| clause.first_line <= last).max(start)
    }
}
