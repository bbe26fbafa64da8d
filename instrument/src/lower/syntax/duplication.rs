//! Decides whether code means the same if its text is written twice, in the two arms of an `if`.
//! `probes::fast_paths` and `probes::tail_calls` both need such a copy.

use vali_front::Source;
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree, Type};

use super::trees::is_loop;

/// Past this size, a copy costs the compiler more than it can save the program.
const MOST_TOKENS: usize = 3000;

/// Whether `span` may be written twice. It must hold nothing that has to exist only once, such as a label,
/// a `static` variable or a lambda. `body`, which lies in it, may hold no loop either, so that only
/// innermost loops are copied. `functions` are the spans of the file's functions, sorted by start.
pub fn can_duplicate(source: &Source, functions: &[Span], body: &Tree, span: &Span) -> bool {
    let tokens = source.tokens_in(span);
    let is_unique = |token: &[u8]| {
        let words = ["static", "thread_local", "_Thread_local", "__thread", "asm", "__asm", "__asm__"];
        words.iter().any(|word| word.as_bytes() == token)
    };
    let is_obstacle = |tree: &Tree| match &tree.kind {
        Kind::Label(_) | Kind::Case | Kind::Default | Kind::Switch | Kind::ComputedGoto => true,
        Kind::Try | Kind::Pack => true,
        // With two variables to return, a compiler may copy an object that it would have built in place.
        Kind::Return if source.dialect.cxx > 0 => tree.children.iter().any(returns_object),
        _ => is_loop(tree),
    };
    let next_function = functions.partition_point(|function| function.start <= span.start);
    tokens.len() <= MOST_TOKENS
        && functions.get(next_function).is_none_or(|function| function.start >= span.end)
        && source.presumed_place(span.start).0 == source.presumed_place(span.end).0
        && !body.all().any(is_obstacle)
        && !tokens.into_iter().any(|index| is_unique(source.token(index)))
        && source.pragmas_in(source.before(body.span.start)..span.end).is_empty()
}

/// Whether `value` is the name of an object, under any conversions and constructors.
fn returns_object(value: &Tree) -> bool {
    let is_object = |tree: &Tree| {
        matches!(tree.kind, Kind::Variable(_)) && matches!(tree.ty, Type::Other | Type::Dependent)
    };
    value.all().any(|tree| is_object(tree) && tree.span.len() + 2 >= value.span.len())
}
