//! Inserts the calls that tell the recorder where a function's arguments and its result lie:
//!
//! ```c
//! double norm(const Vector *v) {
//!   void *vali_arguments_3[] = {0, (void *)&v}; vali_note_arguments(vali_arguments_3 + 1, 1);
//!   { double vali_result = sqrt(dot(v, v)); vali_note_result(&vali_result, sizeof vali_result); return vali_result; }
//! }
//! ```
//!
//! A function of a header is in many units, so a hook's place is given as a count of tokens from the body's brace.

use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree};
use vali_front::{Language, Parsed, Source};
use vali_model::interface::{Form, TypeShape};
use vali_mutate::Anchor;

use super::edits::Edit;
use crate::unit::build::file_under_test::FunctionUnderTest;

/// The start of the variable's name by which the compiled forms of a function are found in the debug information.
pub const ARGUMENTS_VARIABLE: &str = "vali_arguments_";
pub const DECLARATIONS: &str = "void vali_note_arguments(void *const *, int) __asm__(\"vali_note_arguments\"); \
    void vali_note_result(const volatile void *, unsigned long) __asm__(\"vali_note_result\");\n";
/// The words before a function's name that are no part of its result's type.
const SPECIFIERS: [&str; 10] = [
    "static",
    "inline",
    "__inline",
    "__inline__",
    "extern",
    "virtual",
    "friend",
    "constexpr",
    "explicit",
    "\"C\"",
];

/// How much a unit is given. A unit that doesn't compile with more gets less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hooking {
    Nothing,
    Arguments,
    ArgumentsAndResults,
}

/// The hooks of one function.
pub struct Hooks {
    anchor: Anchor,
    /// How many tokens its body has. A body with another count has been compiled under other macros.
    token_count: usize,
    at_start: String,
    result_type: String,
    /// The positions in the body of each `return` that has a value, and of its semicolon.
    returns: Vec<(usize, usize)>,
}

fn returns_in<'a>(tree: &'a Tree, returns: &mut Vec<&'a Tree>) {
    match tree.kind {
        Kind::Lambda { .. } => {}
        Kind::Return if !tree.children.is_empty() => returns.push(tree),
        _ => tree.children.iter().for_each(|child| returns_in(child, returns)),
    }
}

/// The tokens in `span`. The lexer gives each sign by itself, so the two colons of `::` are joined here.
fn words_in(source: &Source, span: Span) -> Vec<String> {
    let mut words = Vec::<String>::new();
    for token in source.tokens_in(&span).map(|token| source.token(token)) {
        match words.last_mut().filter(|last| *last == ":" && token == b":") {
            Some(last) => last.push(':'),
            None => words.push(String::from_utf8_lossy(token).into()),
        }
    }
    words
}

/// The position after the bracket that closes the first one in `words`.
fn after_brackets(words: &[String], [open, close]: [char; 2]) -> usize {
    let mut depth = 0;
    let closes_all = |word: &String| {
        depth += word.matches(open).count() as i64 - word.matches(close).count() as i64;
        depth <= 0 && word.contains(close)
    };
    words.iter().position(closes_all).map_or(words.len(), |position| position + 1)
}

/// The type of a function's result as its definition spells it, from the tokens before its name.
fn spelled_result(mut words: &[String]) -> String {
    // The classes of a member that is defined outside them come last.
    while let [before @ .., separator] = words
        && separator == "::"
    {
        let reversed = Vec::from_iter(before.iter().rev().cloned());
        let has_arguments = reversed.first().is_some_and(|word| word.contains('>'));
        let arguments = if has_arguments { after_brackets(&reversed, ['>', '<']) } else { 0 };
        words = &before[..before.len().saturating_sub(arguments + 1)];
    }
    let mut kept = Vec::new();
    while let [word, rest @ ..] = words {
        let skipped = match word.as_str() {
            "template" => after_brackets(rest, ['<', '>']),
            "__attribute__" => after_brackets(rest, ['(', ')']),
            _ => {
                kept.extend((!SPECIFIERS.contains(&word.as_str())).then_some(word.as_str()));
                0
            }
        };
        words = &rest[skipped..];
    }
    kept.join(" ")
}

impl Hooks {
    /// `number` is the function's position among those that are recorded. It is `None` for a function that can't take hooks.
    pub fn of(parsed: &Parsed, function: FunctionUnderTest, number: usize) -> Option<Hooks> {
        let FunctionUnderTest { definition, callable } = function;
        let source = &parsed.source;
        let body = definition.body.as_ref().ok().filter(|body| body.kind == Kind::Compound)?;
        if definition.constexpr
            || callable.is_variadic
            || callable.form == Form::Destructor
            || callable.name == "main"
        {
            return None;
        }
        let address_of = if parsed.compilation.language == Language::C { "&" } else { "__builtin_addressof" };
        let object = (callable.form != Form::Function).then(|| "(void *)this".to_owned());
        let addresses = callable.parameters.iter().map(|parameter| match parameter.name.as_str() {
            "" => "0".into(),
            name => format!("(void *){address_of}({name})"),
        });
        let addresses = Vec::from_iter(object.into_iter().chain(addresses));
        let variable = format!("{ARGUMENTS_VARIABLE}{number}");

        let tokens = source.tokens_in(&body.span);
        let mut returns = Vec::new();
        if !matches!(callable.result.shape, TypeShape::Void | TypeShape::Reference(_) | TypeShape::Moved(_)) {
            returns_in(body, &mut returns);
        }
        let positions = |statement: &Tree| {
            let semicolon = source.token_from(source.statement_end(statement)) - 1;
            (source.token_from(statement.span.start) - tokens.start, semicolon - tokens.start)
        };
        let head = words_in(source, definition.span.start..definition.offset);
        Some(Hooks {
            anchor: Anchor::of(source, body.span.start),
            token_count: tokens.len(),
            at_start: format!(
                " void *{variable}[] = {{0, {}}}; vali_note_arguments({variable} + 1, {});",
                addresses.join(", "),
                addresses.len()
            ),
            result_type: spelled_result(&head),
            returns: returns.into_iter().map(positions).collect(),
        })
    }

    /// The tokens of the function's body in a unit, if that holds the function.
    pub fn body_in(&self, source: &Source) -> Option<Span> {
        self.anchor.braces(source).map(|(open, close)| open..close + 1)
    }
}

/// The changes to the compilable text of a unit that give it the hooks of those `functions` that it holds.
pub fn edits(source: &Source, functions: &[&Hooks], hooking: Hooking) -> Vec<Edit> {
    let start = |token: usize| source.in_compilable(source.tokens[token].start);
    let mut edits = Vec::new();
    for hooks in functions.iter().filter(|_| hooking > Hooking::Nothing) {
        let Some(body) = hooks.body_in(source) else { continue };
        edits.push(Edit::insertion(start(body.start) + 1, hooks.at_start.clone()));
        if hooking < Hooking::ArgumentsAndResults || body.len() != hooks.token_count {
            continue;
        }
        for (keyword, semicolon) in &hooks.returns {
            let (keyword, semicolon) = (start(body.start + keyword), start(body.start + semicolon));
            let text = format!("{{ {} vali_result = ", hooks.result_type);
            edits.push(Edit { bytes: keyword..keyword + "return".len(), text });
            let text = "; vali_note_result(&vali_result, sizeof vali_result); return vali_result; }".into();
            edits.push(Edit { bytes: semicolon..semicolon + 1, text });
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_spelled_without_templates_specifiers_and_classes() {
        for (head, result) in [
            ("static inline struct cell *", "struct cell *"),
            ("double Mesh ::", "double"),
            (
                "template < class T , class U = pair < T , T >> std :: vector < T > Grid < T , U > ::",
                "std :: vector < T >",
            ),
            ("extern \"C\" __attribute__ ( ( cold ) ) const char *", "const char *"),
        ] {
            assert_eq!(spelled_result(&Vec::from_iter(head.split(' ').map(String::from))), result);
        }
    }
}
