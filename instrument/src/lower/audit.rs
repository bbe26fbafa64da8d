//! Holds a function's tree against its tokens: is all of it there, and is it the code of an earlier build?

use std::collections::HashSet;

use anyhow::{Result, bail};
use vali_model::Function;
use xxhash_rust::xxh3::Xxh3;

use super::Context;
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree};
use vali_front::{Definition, Source, pragma};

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

/// Where there are statements outside all `functions`, which are in order: once for each gap between them.
pub fn lost_code(source: &Source, functions: &[Span]) -> Vec<usize> {
    let (mut lost, mut from) = (Vec::new(), 0);
    for span in functions.iter().cloned().chain(std::iter::once(usize::MAX..usize::MAX)) {
        let first = source.tokens_in(&(from..span.start)).find(|index| is_control(source.token(*index)));
        lost.extend(first.map(|index| source.tokens[index].start));
        from = from.max(span.end);
    }
    lost
}

/// clang drops what it doesn't understand, at times without an error. Half a graph would give wrong numbers.
pub fn check(context: &Context, definition: &Definition, body: &Tree) -> Result<()> {
    let source = context.source;
    if source.dialect.openacc
        && source.pragmas_in(body.span.clone()).iter().any(|pragma| pragma.text.starts_with("acc "))
    {
        bail!("it holds `#pragma acc`");
    }

    let later = &context.functions[context.functions.partition_point(|span| span.start <= body.span.start)..];
    let is_nested =
        |at: usize| later.iter().take_while(|span| span.start <= at).any(|span| span.contains(&at));
    let mut starts = HashSet::new();
    for tree in body.all() {
        starts.extend(tree.callee().map(|callee| source.token_from(callee.token.start)));
        starts.insert(source.token_from(tree.span.start));
        if let (Kind::Do, Some(test)) = (&tree.kind, tree.children.last()) {
            starts.insert(source.token_from(test.span.start).saturating_sub(2));
        }
    }
    for index in source.tokens_in(&definition.span) {
        let (token, inside) = (source.token(index), source.tokens[index].start > body.span.start);
        let needs_tree = match token {
            b"naked" | b"__naked__" if !inside => bail!("it is a naked function"),
            _ if is_control(token) => true,
            name => {
                source.token(index + 1) == b"("
                    && std::str::from_utf8(name).is_ok_and(|n| vali_model::mpi::function(n).is_some())
            }
        };
        if inside && needs_tree && !starts.contains(&index) && !is_nested(source.tokens[index].start) {
            let line = source.place(source.tokens[index].start).1;
            bail!("clang does not show the `{}` at line {line}", String::from_utf8_lossy(token));
        }
    }
    Ok(())
}

/// A hash of the function's code and of the layout of its cells, but not of where it stands.
pub fn fingerprint(source: &Source, definition: &Definition, function: &Function) -> u64 {
    let mut hasher = Xxh3::new();
    hasher.update(function.files[0].as_bytes());
    hasher.update(function.name.as_bytes());
    // `assert` expands to its own line, which moves with every edit above it, and to its file as
    // each `#include` happens to spell it.
    let own_name = format!("{}\"", function.files[0].rsplit('/').next().unwrap_or_default());
    let is_file = |token: &[u8]| token.starts_with(b"\"") && token.ends_with(own_name.as_bytes());
    for index in source.tokens_in(&definition.span) {
        let token = source.token(index);
        let is_beside_text =
            [index.saturating_sub(2), index + 2].iter().any(|at| source.token(*at).starts_with(b"\""));
        let is_line = is_beside_text
            && token == source.presumed_place(source.tokens[index].start).1.to_string().as_bytes();
        hasher.update(if is_line || is_file(token) { b"__PLACE__" } else { token });
        hasher.update(b" ");
    }
    function
        .constructs
        .iter()
        .for_each(|construct| hasher.update(pragma::spell(&construct.directive).as_bytes()));
    let sizes = [
        function.nodes.len(),
        function.edges.len(),
        function.calls.len(),
        function.defs.len(),
        function.uses.len(),
    ];
    sizes.iter().for_each(|size| hasher.update(&size.to_le_bytes()));
    hasher.update(&function.cells.to_le_bytes());
    hasher.digest()
}
