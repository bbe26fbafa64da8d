//! Finds the code that means the same if its text is written twice, in the two arms of an `if`.

use anyhow::Result;

use super::blocks::Hook;
use super::{Builder, Context};
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree, Type};

/// Past it, a copy costs the compiler more than it can save the program.
const MOST_TOKENS: usize = 3000;

/// `do … while (0)` is none.
fn is_loop(tree: &Tree) -> bool {
    match (&tree.kind, tree.children.last()) {
        (Kind::Do, Some(test)) => test.bare().kind != Kind::Integer(0),
        (kind, _) => matches!(kind, Kind::While | Kind::For { .. } | Kind::RangeFor),
    }
}

/// Whether `span`, which holds `body`, has no loop there and nothing that must exist only once.
pub fn may_repeat(context: &Context, body: &Tree, span: &Span) -> bool {
    let (source, tokens) = (context.source, context.source.tokens_in(span));
    let is_unique = |token: &[u8]| {
        let words = ["static", "thread_local", "_Thread_local", "__thread", "asm", "__asm", "__asm__"];
        words.iter().any(|word| word.as_bytes() == token)
    };
    let is_obstacle = |tree: &Tree| match &tree.kind {
        Kind::Label(_) | Kind::Case | Kind::Default | Kind::Switch | Kind::ComputedGoto => true,
        Kind::Try | Kind::Pack => true,
        // With two variables to return, a compiler may copy an object that it would have built in place.
        Kind::Return if context.is_cxx() => tree.children.iter().any(returns_object),
        _ => is_loop(tree),
    };
    let next_function = context.functions.partition_point(|function| function.start <= span.start);
    tokens.len() <= MOST_TOKENS
        && context.functions.get(next_function).is_none_or(|function| function.start >= span.end)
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

impl Builder<'_> {
    /// Walks a statement that starts at `at`, as a stretch if it is an innermost loop that can be one.
    pub(super) fn stretch(
        &mut self,
        tree: &Tree,
        at: usize,
        walk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let body = if tree.kind == Kind::Do { tree.children.first() } else { tree.children.last() };
        let is_stretch = is_loop(tree)
            && tree.children.iter().all(|part| may_repeat(self.context, part, &part.span))
            && body.is_some_and(|body| self.open_stretch(body, at..self.context.source.statement_end(tree)));
        walk(self)?;
        self.hooks.extend(is_stretch.then_some(Hook::StretchEnd));
        Ok(())
    }

    /// Says whether it did, and then the caller adds the [`Hook::StretchEnd`].
    pub(super) fn open_stretch(&mut self, body: &Tree, span: Span) -> bool {
        let is_stretch = may_repeat(self.context, body, &span);
        self.hooks.extend(is_stretch.then_some(Hook::Stretch(span)));
        is_stretch
    }
}
