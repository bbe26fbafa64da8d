//! Finds side effects inside types, such as `sizeof(int[n++])`. They run, although the tree shows no such
//! code, so escape analysis gives up on the variables that they name.

use std::collections::HashSet;

use vali_front::Source;
use vali_front::lexer::{Span, is_word_byte};
use vali_front::tree::{Kind, Tree};

/// The parts of the function in `span` that may change a variable or make a call from inside a type.
pub fn find(source: &Source, span: &Span, body: &Tree) -> Vec<Span> {
    let mut found = Vec::new();
    let mut expression_ends = HashSet::new();
    let mut stack = vec![body];
    while let Some(tree) = stack.pop() {
        match tree.kind {
            // `sizeof` evaluates an operand whose size is not constant.
            Kind::Inert(None) if !tree.children.is_empty() => {
                if has_effect(source, source.tokens_in(&tree.span)) {
                    found.push(tree.span.clone());
                }
            }
            Kind::Inert(_) => {}
            Kind::Cast | Kind::CompoundLiteral | Kind::Declaration { initialized: true, .. } => {
                stack.extend(tree.children.last())
            }
            Kind::Declaration { .. } => {}
            _ => {
                expression_ends.insert(tree.span.end);
                stack.extend(&tree.children);
            }
        }
    }
    // A `[…]` that ends no expression of the tree is an array's size.
    for open in source.tokens_in(span).filter(|index| source.token(*index) == b"[") {
        let close = source.closing(open);
        let is_subscript = source.tokens.get(close).is_some_and(|token| expression_ends.contains(&token.end));
        if !is_subscript && has_effect(source, open + 1..close) {
            found.push(source.span_of(open + 1..close));
        }
    }
    found
}

/// Whether these tokens hold an assignment, `++`, `--` or a call. An operator has one token for each
/// character.
fn has_effect(source: &Source, mut tokens: Span) -> bool {
    tokens.any(|index| {
        let before = |distance: usize| source.token(index.saturating_sub(distance));
        match (source.token(index), source.token(index + 1)) {
            (b"+", b"+") | (b"-", b"-") => true,
            (b"=", b"=") | (b"sizeof", _) => false,
            (b"=", _) => match before(1) {
                b"<" | b">" => before(2) == before(1),
                previous => !matches!(previous, b"=" | b"!"),
            },
            (name, b"(") => is_word_byte(name[0]),
            _ => false,
        }
    })
}
