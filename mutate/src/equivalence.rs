//! A mutant is equivalent only if it compiles to the same object code as the original.

use anyhow::Result;
use vali_front::{Definition, Language, Parsed};

use crate::{Mutant, schemata};

/// Compiles preprocessed text with optimisation. It returns the object's bytes, or `None` if the compiler
/// rejects the text.
pub type Compile<'a> = &'a dyn Fn(&[u8]) -> Result<Option<Vec<u8>>>;

pub fn is_equivalent(
    parsed: &Parsed,
    function: &Definition,
    mutant: &Mutant,
    compile: Compile,
) -> Result<bool> {
    let source = &parsed.source;
    let Some(span) = mutant.anchor.find(source) else { return Ok(false) };
    let text = &source.compilable;
    // The attribute makes the compiler emit the function even if nothing calls it.
    let object_with = |body: &[u8]| {
        let text = [&text[..span.start], body, &text[span.end..]].concat();
        let mut pieces = schemata::declarations(source);
        pieces.push((source.in_compilable(function.span.start), b"__attribute__((used)) ".into()));
        pieces.retain(|(at, _)| *at <= span.start);
        compile(&schemata::spliced(&text, pieces))
    };
    let Some(original) = object_with(&text[span.clone()])? else { return Ok(false) };
    // A template that this file never instantiates has no code to compare.
    let has_code = object_with(b"{ __builtin_trap(); }")?.is_some_and(|other| other != original);
    let is_cxx = parsed.compilation.language == Language::Cxx;
    Ok(has_code && object_with(&mutant.block(is_cxx))? == Some(original))
}
