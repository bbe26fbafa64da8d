//! Answers from the tokens what libclang's cursors don't tell: where a bracket closes, which parts stand in
//! the parentheses of a `for` or an `if`, where a statement ends. An `index` is that of a token, and an
//! `offset` is a byte of [`Source::analysis`].

use super::text::Source;
use crate::lexer::{Span, is_word_byte};
use crate::tree::{Kind, Tree};

impl Source {
    /// 1 for an opening bracket of any kind, and -1 for a closing one.
    pub fn nesting(&self, index: usize) -> i32 {
        match self.token(index) {
            b"(" | b"[" | b"{" => 1,
            b")" | b"]" | b"}" => -1,
            _ => 0,
        }
    }

    /// The index of the token that closes the bracket at the index `open`, or the count of tokens if none
    /// does.
    pub fn closing(&self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |index: &usize| {
            depth += self.nesting(*index);
            depth <= 0
        };
        (open..self.tokens.len()).find(closes).unwrap_or(self.tokens.len())
    }

    /// The bytes that a range of tokens covers.
    pub fn span_of(&self, tokens: Span) -> Span {
        let start = self.tokens.get(tokens.start).map_or(self.analysis.len(), |token| token.start);
        start..if tokens.is_empty() { start } else { self.tokens[tokens.end - 1].end }
    }

    /// The parts between the `;` in the parentheses of the statement at the offset `start`. `for (a; b; c)` has three.
    pub fn header(&self, start: usize) -> Vec<Span> {
        let keyword = self.token_from(start);
        // `if constexpr` has one more word before the parenthesis.
        let open = keyword + if self.token(keyword + 1) == b"(" { 1 } else { 2 };
        let close = self.closing(open);
        let mut parts = Vec::new();
        let mut first = open + 1;
        let mut depth = 0;
        for index in open + 1..close {
            depth += self.nesting(index);
            if depth == 0 && self.token(index) == b";" {
                parts.push(self.span_of(first..index));
                first = index + 1;
            }
        }
        parts.push(self.span_of(first..close));
        parts
    }

    /// Whether the parentheses in `span` are a fold expression, such as `(values + ...)`.
    pub fn is_fold(&self, span: &Span) -> bool {
        let mut depth = 0;
        self.tokens_in(span).any(|index| {
            depth += self.nesting(index);
            let is_operator = |token: &[u8]| token != b"," && token != b")";
            let is_dots = depth == 1 && (index..index + 3).all(|dot| self.token(dot) == b".");
            let before = self.token(index.saturating_sub(1));
            is_dots
                && (before == b","
                    || before == b"("
                    || is_operator(self.token(index + 3))
                    || matches!(before, b"&" | b"|" | b"+" | b"-" | b"*" | b"/" | b"<" | b"=" | b"^" | b"%"))
        })
    }

    /// The last name in `span` that is no template argument: `f` in `a.b::f<c>`. It is empty if there is
    /// none.
    pub fn last_name(&self, span: &Span) -> Span {
        let mut brackets = 0;
        let mut angles = 0;
        let is_name = |index: &usize| {
            let token = self.token(*index);
            brackets -= self.nesting(*index);
            if brackets == 0 {
                angles += i32::from(token == b">") - i32::from(token == b"<");
            }
            angles <= 0 && is_word_byte(token[0])
        };
        self.tokens_in(span)
            .rev()
            .find(is_name)
            .map_or(span.start..span.start, |index| self.tokens[index].clone())
    }

    /// Whether `word` comes before `offset` in the same declaration.
    pub fn has_before(&self, offset: usize, word: &[u8]) -> bool {
        let earlier = (0..self.token_from(offset)).rev().map(|index| self.token(index));
        earlier.take_while(|token| !matches!(*token, b";" | b"{" | b"}")).any(|token| token == word)
    }

    /// The offset at which a statement ends, after its `;`. The span of a tree leaves that out, except for a declaration.
    pub fn statement_end(&self, tree: &Tree) -> usize {
        match (&tree.kind, tree.children.last()) {
            (Kind::Compound | Kind::Declarations | Kind::Null | Kind::Try, _) => tree.span.end,
            (
                Kind::If
                | Kind::While
                | Kind::For { .. }
                | Kind::RangeFor
                | Kind::Switch
                | Kind::Headed
                | Kind::Case
                | Kind::Default
                | Kind::Label(_)
                | Kind::Attributed,
                Some(last),
            ) => self.statement_end(last),
            _ => match self.token_from(tree.span.end) {
                next if self.token(next) == b";" => self.tokens[next].end,
                _ => tree.span.end,
            },
        }
    }

    /// Whether a `target` attribute or pragma may give some function instructions that fuse multiplication and addition.
    pub(super) fn selects_fma(&self) -> bool {
        let may_fuse =
            |targets: &str| ["fma", "avx512", "avx10", "arch="].iter().any(|word| targets.contains(word));
        let is_attribute = |index: &usize| {
            matches!(self.token(*index), b"target" | b"__target__" | b"target_clones" | b"__target_clones__")
                && self.token(index + 1) == b"("
                && self.token(index + 2).starts_with(b"\"")
        };
        let targets =
            |index: usize| String::from_utf8_lossy(self.text(self.span_of(index..self.closing(index + 1))));
        self.pragmas.iter().any(|pragma| pragma.text.starts_with("GCC target") && may_fuse(&pragma.text))
            || (0..self.tokens.len()).filter(is_attribute).any(|index| may_fuse(&targets(index)))
    }

    /// The identifiers and keywords in `span`.
    pub fn names(&self, span: &Span) -> impl Iterator<Item = String> {
        let words = self.tokens_in(span).map(|index| self.token(index));
        words
            .filter(|word| word.iter().all(|byte| is_word_byte(*byte)) && !word[0].is_ascii_digit())
            .map(|word| String::from_utf8_lossy(word).into_owned())
    }
}
