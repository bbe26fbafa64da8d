//! The hash by which a function is recognised in a later build, so that its recorded coverage still counts.

use vali_front::{Definition, Source, pragma};
use vali_model::Function;
use xxhash_rust::xxh3::Xxh3;

/// A hash of the function's file, name and tokens, and of the layout of its cells. It stays the same when
/// the function moves to other lines.
pub fn fingerprint(source: &Source, definition: &Definition, function: &Function) -> u64 {
    let mut hasher = Xxh3::new();
    hasher.update(function.files[0].as_bytes());
    hasher.update(function.name.as_bytes());
    // `assert` expands to its own line, which moves with every edit above it, and to its file as
    // each `#include` happens to spell it.
    let quoted_file_name = format!("{}\"", function.files[0].rsplit('/').next().unwrap_or_default());
    let is_file = |token: &[u8]| token.starts_with(b"\"") && token.ends_with(quoted_file_name.as_bytes());
    for index in source.tokens_in(&definition.span) {
        let token = source.token(index);
        let is_beside_text =
            [index.saturating_sub(2), index + 2].iter().any(|at| source.token(*at).starts_with(b"\""));
        let is_line = is_beside_text
            && token == source.presumed_place(source.tokens[index].start).1.to_string().as_bytes();
        hasher.update(if is_line || is_file(token) { b"__PLACE__" } else { token });
        hasher.update(b" ");
    }
    for construct in &function.constructs {
        hasher.update(pragma::spell(&construct.directive).as_bytes());
    }
    let sizes = [
        function.nodes.len(),
        function.edges.len(),
        function.calls.len(),
        function.defs.len(),
        function.uses.len(),
    ];
    for size in &sizes {
        hasher.update(&size.to_le_bytes());
    }
    hasher.update(&function.cells.to_le_bytes());
    hasher.digest()
}
