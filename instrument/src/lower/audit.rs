//! Checks clang's trees against the file's tokens. clang drops code that it doesn't understand, at times
//! without an error, and half a graph would give wrong coverage. So every control keyword and MPI call
//! among the tokens must have a tree, or else its function is reported as not measured.

use std::collections::HashSet;

use anyhow::{Result, bail};
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree};
use vali_front::{Definition, Source};
use vali_model::mpi;

use super::context::FileContext;

fn is_control(token: &[u8]) -> bool {
    matches!(
        token,
        b"if"
            | b"for"
            | b"while"
            | b"do"
            | b"switch"
            | b"case"
            | b"goto"
            | b"return"
            | b"break"
            | b"continue"
    )
}

/// The offsets of statements that lie in none of `functions`, which are sorted by start. Each gap between
/// two functions gives at most one.
pub fn code_outside_functions(source: &Source, functions: &[Span]) -> Vec<usize> {
    let mut lost = Vec::new();
    let mut from = 0;
    for span in functions.iter().cloned().chain(std::iter::once(usize::MAX..usize::MAX)) {
        let first = source.tokens_in(&(from..span.start)).find(|index| is_control(source.token(*index)));
        lost.extend(first.map(|index| source.tokens[index].start));
        from = from.max(span.end);
    }
    lost
}

/// Fails with the reason if `body` leaves out code, or if the function is of a kind that can't have probes.
pub fn check(context: &FileContext, definition: &Definition, body: &Tree) -> Result<()> {
    let source = context.source;
    if source.dialect.openacc
        && source.pragmas_in(body.span.clone()).iter().any(|pragma| pragma.text.starts_with("acc "))
    {
        bail!("it holds `#pragma acc`");
    }

    // A lambda or a local class's method is checked by itself.
    let later = &context.functions[context.functions.partition_point(|span| span.start <= body.span.start)..];
    let is_nested =
        |at: usize| later.iter().take_while(|span| span.start <= at).any(|span| span.contains(&at));
    // The tokens that the tree accounts for.
    let mut starts = HashSet::new();
    for tree in body.all() {
        starts.extend(tree.callee().map(|callee| source.token_from(callee.token.start)));
        starts.insert(source.token_from(tree.span.start));
        if let (Kind::Do, Some(test)) = (&tree.kind, tree.children.last()) {
            // The `while` of a `do` loop is two tokens ahead of its condition.
            starts.insert(source.token_from(test.span.start).saturating_sub(2));
        }
    }
    for index in source.tokens_in(&definition.span) {
        let token = source.token(index);
        let inside = source.tokens[index].start > body.span.start;
        let needs_tree = match token {
            b"naked" | b"__naked__" if !inside => bail!("it is a naked function"),
            _ if is_control(token) => true,
            name => {
                source.token(index + 1) == b"("
                    && std::str::from_utf8(name).is_ok_and(|name| mpi::function(name).is_some())
            }
        };
        if inside && needs_tree && !starts.contains(&index) && !is_nested(source.tokens[index].start) {
            let line = source.place(source.tokens[index].start).1;
            bail!("clang does not show the `{}` at line {line}", String::from_utf8_lossy(token));
        }
    }
    Ok(())
}
