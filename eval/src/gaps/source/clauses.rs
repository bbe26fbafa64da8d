//! Splits a file's tokens into *clauses*: simple statements, the headers of control statements, `case` labels and
//! the rows of initializers. Each clause knows the innermost `if` or label that guards it.
//!
//! ```c
//! if (a) { x = 1; } else f(x);   // three clauses: `if (a)`, `x = 1` and `f(x)`
//! ```

use super::tokens::{Span, Tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    If,
    While,
    For,
    Switch,
    /// `case X` or `default`, without the colon.
    Label,
    /// Text between the braces of an initializer. `table` is the position of the `=` ahead of the outermost brace.
    Row {
        table: usize,
    },
    /// Any other text between semicolons and braces.
    Plain,
}

/// An `if` or a label, by its position among the clauses.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub clause: usize,
    /// The guarded code is in the `else`.
    pub is_negated: bool,
}

pub struct Clause {
    pub kind: ClauseKind,
    pub span: Span,
    /// For a header, what is in its parentheses. Otherwise the same as `span`.
    pub inner: Span,
    pub first_line: u32,
    pub last_line: u32,
    pub guard: Option<Guard>,
}

/// A construct whose end is still to come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Construct {
    /// The first arm of the `if` with this clause.
    Then(usize),
    /// An `else`, or the body of a loop or a `switch`.
    Body,
    Block,
    /// The braces of an initializer, with the position of its `=`.
    Initializer(usize),
}

struct Splitter<'a> {
    tokens: &'a Tokens,
    clauses: Vec<Clause>,
    /// The open constructs, each with the guard of the code in it.
    open: Vec<(Construct, Option<Guard>)>,
    /// The first token that is in no clause yet.
    start: usize,
}

pub fn split(tokens: &Tokens) -> Vec<Clause> {
    let mut splitter = Splitter { tokens, clauses: Vec::new(), open: Vec::new(), start: 0 };
    let mut at = 0;
    while at < tokens.len() {
        at = splitter.step(at) + 1;
    }
    splitter.end_clause(tokens.len());
    splitter.clauses
}

impl Splitter<'_> {
    fn guard(&self) -> Option<Guard> {
        self.open.last().and_then(|(_, guard)| *guard)
    }

    fn table(&self) -> Option<usize> {
        match self.open.last() {
            Some((Construct::Initializer(table), _)) => Some(*table),
            _ => None,
        }
    }

    /// Deals with the token at `at`, and gives the position of the last token that it used.
    fn step(&mut self, at: usize) -> usize {
        match self.tokens.get(at) {
            b"if" => return self.header(at, ClauseKind::If),
            b"while" => return self.header(at, ClauseKind::While),
            b"for" => return self.header(at, ClauseKind::For),
            b"switch" => return self.header(at, ClauseKind::Switch),
            b"case" => return self.label(at),
            b"default" if self.tokens.get(at + 1) == b":" => return self.label(at),
            b"else" | b"do" => self.end_clause(at),
            b";" => {
                self.end_clause(at);
                self.end_statement(at);
            }
            b"{" => {
                self.end_clause(at);
                let table = self.table().or((self.tokens.before(at) == b"=").then(|| at - 1));
                let is_lambda = self.tokens.before(at) == b")";
                let construct = table.filter(|_| !is_lambda).map_or(Construct::Block, Construct::Initializer);
                self.open.push((construct, self.guard()));
            }
            b"}" => {
                self.end_clause(at);
                while let Some((Construct::Then(_) | Construct::Body, _)) = self.open.pop() {}
                let goes_on =
                    matches!(self.tokens.get(at + 1), b";" | b"," | b")" | b".") || self.closes_do(at);
                if !goes_on {
                    self.end_statement(at);
                }
            }
            _ => {}
        }
        at
    }

    fn closes_do(&self, brace: usize) -> bool {
        self.tokens.opening(brace).is_some_and(|opening| self.tokens.before(opening) == b"do")
    }

    fn push(&mut self, kind: ClauseKind, span: Span, inner: Span) {
        let first_line = self.tokens.line(span.start);
        let last_line = self.tokens.line(span.end - 1);
        self.clauses.push(Clause { kind, span, inner, first_line, last_line, guard: self.guard() });
    }

    /// Makes a clause of the tokens up to `end`, and skips the one there.
    fn end_clause(&mut self, end: usize) {
        let span = self.start + usize::from(self.tokens.get(self.start) == b",")..end;
        if !span.is_empty() {
            let kind = self.table().map_or(ClauseKind::Plain, |table| ClauseKind::Row { table });
            self.push(kind, span.clone(), span);
        }
        self.start = end + 1;
    }

    /// Closes the control statements whose body ends with the token at `last`.
    fn end_statement(&mut self, last: usize) {
        let is_control =
            |(construct, _): &mut (Construct, _)| matches!(construct, Construct::Then(_) | Construct::Body);
        while let Some((construct, _)) = self.open.pop_if(is_control) {
            if let Construct::Then(clause) = construct
                && self.tokens.get(last + 1) == b"else"
            {
                self.open.push((Construct::Body, Some(Guard { clause, is_negated: true })));
                return;
            }
        }
    }

    fn header(&mut self, keyword: usize, kind: ClauseKind) -> usize {
        let opening = keyword + 1 + usize::from(self.tokens.get(keyword + 1) == b"constexpr");
        let Some(closing) = self.tokens.closing(opening) else { return keyword };
        self.end_clause(keyword);
        self.push(kind, keyword..closing + 1, opening + 1..closing);
        let clause = self.clauses.len() - 1;
        self.open.push(match kind {
            ClauseKind::If => (Construct::Then(clause), Some(Guard { clause, is_negated: false })),
            _ => (Construct::Body, self.guard()),
        });
        self.start = closing + 1;
        closing
    }

    fn label(&mut self, keyword: usize) -> usize {
        let is_end = |at: &usize| matches!(self.tokens.get(*at), b":" | b";" | b"");
        let colon = (keyword..).find(is_end).unwrap_or(keyword);
        self.end_clause(keyword);
        // The label takes the place of the one before it as the guard of the rest of its block.
        let outer_guard = self.open.iter().nth_back(1).and_then(|(_, guard)| *guard);
        self.push(ClauseKind::Label, keyword..colon, keyword..colon);
        let clause = self.clauses.len() - 1;
        self.clauses[clause].guard = outer_guard;
        if let Some((_, guard)) = self.open.last_mut() {
            *guard = Some(Guard { clause, is_negated: false });
        }
        self.start = colon + 1;
        colon
    }
}
