//! Finds the two-way tests in a clause, as `vali-cc` makes branches of them: each operand of `&&` and `||` is a
//! test, and so is the condition of an `if`, a loop or a `?:`. A test that a macro hides is not found.

use super::clauses::{Clause, ClauseKind};
use super::tokens::{Span, Tokens};

/// Deeper expressions are not looked into, which bounds the recursion.
const MAX_DEPTH: usize = 64;

struct TestFinder<'a> {
    tokens: &'a Tokens,
    tests: Vec<Span>,
}

/// The clause's tests, in the order in which they are evaluated.
pub fn tests_of(tokens: &Tokens, clause: &Clause) -> Vec<Span> {
    let mut finder = TestFinder { tokens, tests: Vec::new() };
    let inner = clause.inner.clone();
    match (clause.kind, &tokens.split(inner.clone(), b";")[..]) {
        (ClauseKind::If | ClauseKind::While, [before @ .., condition]) => {
            before.iter().for_each(|initializer| finder.value(initializer.clone(), 0));
            finder.condition(condition.clone(), 0);
        }
        (ClauseKind::For, [initializer, condition, step]) => {
            finder.value(initializer.clone(), 0);
            finder.condition(condition.clone(), 0);
            finder.value(step.clone(), 0);
        }
        // A range-`for` tests whether an element is left.
        (ClauseKind::For, _) => finder.tests.push(inner),
        (ClauseKind::Label, _) => {}
        _ => finder.value(inner, 0),
    }
    finder.tests
}

impl TestFinder<'_> {
    fn find(&self, span: &Span, wanted: &[&[u8]]) -> Option<usize> {
        self.tokens.top_level(span.clone()).find(|at| wanted.contains(&self.tokens.get(*at)))
    }

    /// The span without the parentheses around it, and without `__builtin_expect`.
    fn bare(&self, mut span: Span) -> Span {
        loop {
            let is_hint = self.tokens.get(span.start) == b"__builtin_expect";
            let opening = span.start + usize::from(is_hint);
            if self.tokens.get(opening) != b"("
                || self.tokens.closing(opening).map(|at| at + 1) != Some(span.end)
            {
                return span;
            }
            span = opening + 1..span.end - 1;
            if is_hint {
                span = self.tokens.split(span, b",").swap_remove(0);
            }
        }
    }

    /// The operands of the `||` or `&&` at the top of the span, if that is its last operation.
    fn logical_operands(&self, span: &Span) -> Option<Vec<Span>> {
        if self.find(span, &[b"?", b"=", b","]).is_some() {
            return None;
        }
        let operator = self.find(span, &[b"||", b"or"]).or_else(|| self.find(span, &[b"&&", b"and"]))?;
        Some(self.tokens.split(span.clone(), self.tokens.get(operator)))
    }

    /// What the `!` at the start of the span applies to, if that is all the rest and is a logical operation too.
    fn negated_logic(&self, span: &Span) -> Option<Span> {
        let is_negation = |span: &Span| {
            let mut rest = self.tokens.top_level(span.clone()).skip_while(|at| self.tokens.get(*at) == b"!");
            let is_postfix =
                |at| self.tokens.is_name(at) || matches!(self.tokens.get(at), b"(" | b"[" | b"." | b"->");
            self.tokens.get(span.start) == b"!" && rest.all(is_postfix)
        };
        let operand = is_negation(span).then(|| self.bare(span.start + 1..span.end))?;
        (is_negation(&operand) || self.logical_operands(&operand).is_some()).then_some(operand)
    }

    fn condition(&mut self, span: Span, depth: usize) {
        let span = self.bare(span);
        if span.is_empty() || depth > MAX_DEPTH {
            return;
        }
        if let Some(operands) = self.logical_operands(&span) {
            operands.into_iter().for_each(|operand| self.condition(operand, depth + 1));
        } else if let Some(operand) = self.negated_logic(&span) {
            self.condition(operand, depth + 1);
        } else if span.len() > 1
            || !matches!(self.tokens.get(span.start), b"true" | b"false" | [b'0'..=b'9', ..])
        {
            self.value(span.clone(), depth + 1);
            self.tests.push(span);
        }
    }

    /// Finds the tests in an expression or a statement that is no condition itself.
    fn value(&mut self, span: Span, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        let mut start = span.start;
        for at in self.tokens.top_level(span.clone()) {
            match self.tokens.get(at) {
                b"?" => self.condition(start..at, depth + 1),
                b"," | b":" | b"return" | b"throw" | b"=" | b"<<=" | b">>=" => self.operand(start..at, depth),
                [b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^', b'='] => {
                    self.operand(start..at, depth)
                }
                _ => continue,
            }
            start = at + 1;
        }
        self.operand(start..span.end, depth);
    }

    /// Finds the tests in an expression that has no assignment, comma or `?:` at its top.
    fn operand(&mut self, span: Span, depth: usize) {
        if self.logical_operands(&span).is_some() {
            return self.condition(span, depth + 1);
        }
        for at in self.tokens.top_level(span.clone()) {
            if let Some(closing) = self.tokens.closing(at).filter(|closing| *closing < span.end) {
                self.value(at + 1..closing, depth + 1);
            }
        }
    }
}
