//! Faults in any code: a swapped operator, and a loop's start or an index that is off by one.
//!
//! ```text
//! i < n  ->  i <= n          a[i]  ->  a[(i) + 1]
//! ```

use vali_front::Source;
use vali_front::tree::{Kind, Tree, Type};

use super::change::{Change, text_of};

/// Each operator of C, what it becomes, and the kind of fault. In the condition of a `for`, the kind is
/// `loop-bound` instead.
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

pub fn changes(source: &Source, body: &Tree) -> Vec<Change> {
    let mut changes = Vec::new();
    // A `for` is visited before its children, so its condition is known by the time that it is reached.
    let mut loop_conditions = Vec::new();
    for tree in body.all() {
        match &tree.kind {
            Kind::For { init, test, .. } => {
                if *init
                    && let Some(start) = tree.children.first().and_then(start_value)
                    && matches!(start.ty, Type::Integer { .. })
                {
                    changes.push(one_higher(source, start, "loop-bound", "the loop's start"));
                }
                if *test && let Some(condition) = tree.children.get(usize::from(*init)) {
                    loop_conditions.push(&condition.bare().span);
                }
            }
            Kind::Binary(_) | Kind::Assign(Some(_)) | Kind::And | Kind::Or => {
                changes.extend(swap_operator(source, tree, loop_conditions.contains(&&tree.span)));
            }
            // A container's `[]` is a call.
            Kind::Subscript | Kind::Call => {
                if let Some(index) = tree.children.last().filter(|last| is_index(source, last)) {
                    changes.push(one_higher(source, index, "index", "the index"));
                }
            }
            _ => {}
        }
    }
    changes
}

fn swap_operator(source: &Source, expression: &Tree, is_loop_condition: bool) -> Option<Change> {
    let [left, right] = &expression.children[..] else { return None };
    // Arithmetic on literals is how the macros of MPI and the system are spelled, not the function's logic.
    if left.is_literal() && right.is_literal() {
        return None;
    }
    // The lexer makes a token of each punctuation character, so `<=` is two tokens.
    let tokens = source.tokens.get(source.tokens_in(&(left.span.end..right.span.start)))?;
    let span = tokens.first()?.start..tokens.last()?.end;
    let written = text_of(source, &span);
    let (from, to, kind) = SWAPS.iter().find(|(from, ..)| *from == written)?;
    let excerpt = vali_model::excerpt(&text_of(source, &expression.span));
    Some(Change {
        operator: if is_loop_condition { "loop-bound" } else { kind },
        span,
        text: to.to_string(),
        description: format!("`{from}` becomes `{to}` in `{excerpt}`"),
    })
}

/// Adds one to an expression, which the description calls `what`.
fn one_higher(source: &Source, expression: &Tree, operator: &'static str, what: &str) -> Change {
    let text = text_of(source, &expression.span);
    Change {
        operator,
        span: expression.span.clone(),
        description: format!("{what} `{text}` is one higher"),
        text: format!("({text}) + 1"),
    }
}

/// The value that the first part of a `for` header gives the counter.
fn start_value(init: &Tree) -> Option<&Tree> {
    match &init.kind {
        Kind::Declarations => start_value(init.children.first()?),
        Kind::Declaration { initialized: true, .. } | Kind::Assign(None) => init.children.last(),
        _ => None,
    }
}

/// Whether an expression is an integer in square brackets.
fn is_index(source: &Source, expression: &Tree) -> bool {
    let token_before = source.token_from(expression.span.start).checked_sub(1);
    token_before.is_some_and(|token| source.token(token) == b"[")
        && matches!(expression.ty, Type::Integer { .. } | Type::Dependent)
}
