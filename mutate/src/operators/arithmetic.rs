//! Faults in operators, loop bounds and indices.

use vali_front::Source;
use vali_front::tree::{Kind, Tree, Type};

use crate::{Change, text_of};

/// Each operator, what it becomes, and the kind of fault.
const SWAPS: [(&str, &str, &str); 19] = [
    ("+", "-", "arithmetic"),
    ("-", "+", "arithmetic"),
    ("*", "/", "arithmetic"),
    ("/", "*", "arithmetic"),
    ("%", "/", "arithmetic"),
    ("+=", "-=", "arithmetic"),
    ("-=", "+=", "arithmetic"),
    ("*=", "/=", "arithmetic"),
    ("/=", "*=", "arithmetic"),
    ("<<", ">>", "arithmetic"),
    (">>", "<<", "arithmetic"),
    ("<", "<=", "relational"),
    ("<=", "<", "relational"),
    (">", ">=", "relational"),
    (">=", ">", "relational"),
    ("==", "!=", "relational"),
    ("!=", "==", "relational"),
    ("&&", "||", "logical"),
    ("||", "&&", "logical"),
];

fn swap(source: &Source, tree: &Tree, is_bound: bool) -> Option<Change> {
    let [left, right] = &tree.children[..] else { return None };
    let index = source.token_from(right.span.start).checked_sub(1)?;
    let (from, to, operator) = SWAPS.iter().find(|(from, ..)| from.as_bytes() == source.token(index))?;
    let description =
        format!("`{from}` becomes `{to}` in `{}`", vali_model::excerpt(&text_of(source, &tree.span)));
    // Constants are how MPI's and the system's macros are spelled, and no logic of the function's.
    let is_constant = left.is_literal() && right.is_literal();
    let operator = if is_bound { "loop-bound" } else { operator };
    (!is_constant).then(|| Change {
        operator,
        span: source.tokens[index].clone(),
        text: to.to_string(),
        description,
    })
}

fn shifted(source: &Source, tree: &Tree, operator: &'static str, what: &str) -> Change {
    let text = text_of(source, &tree.span);
    Change {
        operator,
        span: tree.span.clone(),
        description: format!("{what} `{text}` is one higher"),
        text: format!("({text}) + 1"),
    }
}

/// The value that a loop's counter starts at.
fn start(init: &Tree) -> Option<&Tree> {
    match &init.kind {
        Kind::Declarations => start(init.children.first()?),
        Kind::Declaration { initialized: true, .. } | Kind::Assign(None) => init.children.last(),
        _ => None,
    }
}

pub fn changes(source: &Source, body: &Tree) -> Vec<Change> {
    let (mut changes, mut headers) = (Vec::new(), Vec::new());
    for tree in body.all() {
        match &tree.kind {
            Kind::For { init, test, .. } => {
                let first = tree
                    .children
                    .first()
                    .filter(|_| *init)
                    .and_then(start)
                    .filter(|own| matches!(own.ty, Type::Integer { .. }));
                changes.extend(first.map(|first| shifted(source, first, "loop-bound", "the loop's start")));
                headers.extend(
                    tree.children.get(usize::from(*init)).filter(|_| *test).map(|test| &test.bare().span),
                );
            }
            Kind::Binary(_) | Kind::Assign(Some(_)) | Kind::And | Kind::Or => {
                changes.extend(swap(source, tree, headers.contains(&&tree.span)))
            }
            Kind::Subscript | Kind::Call => {
                // A container's `[]` is a call.
                let is_index = |index: &&Tree| {
                    let before = source.token_from(index.span.start).checked_sub(1);
                    before.is_some_and(|before| source.token(before) == b"[")
                        && matches!(index.ty, Type::Integer { .. } | Type::Dependent)
                };
                changes.extend(
                    tree.children
                        .last()
                        .filter(is_index)
                        .map(|index| shifted(source, index, "index", "the index")),
                );
            }
            _ => {}
        }
    }
    changes
}
