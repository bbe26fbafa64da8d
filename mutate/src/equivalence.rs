//! Recognises equivalent mutants, which behave as the original does, so that no test can kill them.
//!
//! The test is that the optimiser gives both the same object code. It misses some equivalent mutants,
//! but never excuses one that a test could kill.

use anyhow::Result;
use vali_front::{Definition, Language, Parsed};

use crate::mutant::Mutant;
use crate::schemata::{self, Insertion};

/// Compiles preprocessed text with optimisation. It returns the object's bytes, or `None` if the compiler
/// rejects the text.
pub type Compile<'a> = &'a dyn Fn(&[u8]) -> Result<Option<Vec<u8>>>;

/// Whether the file compiles to the same object with `mutant` in the place of `function`.
pub fn is_equivalent(
    parsed: &Parsed,
    function: &Definition,
    mutant: &Mutant,
    compile: Compile,
) -> Result<bool> {
    let source = &parsed.source;
    let Some(body_span) = mutant.anchor.find(source) else { return Ok(false) };
    let text = &source.compilable;
    let compile_with_body = |body: &[u8]| {
        let text = [&text[..body_span.start], body, &text[body_span.end..]].concat();
        let mut insertions = schemata::declarations(source);
        // The attribute makes the compiler emit the function even if nothing calls it.
        let offset = source.in_compilable(function.span.start);
        insertions.push(Insertion { offset, text: b"__attribute__((used)) ".into() });
        // Offsets past the body's start no longer hold, and the body can't need what is declared there.
        insertions.retain(|insertion| insertion.offset <= body_span.start);
        compile(&schemata::with_insertions(&text, insertions))
    };
    let Some(original) = compile_with_body(&text[body_span.clone()])? else { return Ok(false) };
    // A template that this file never instantiates gives the same object whatever its body is.
    let has_code = compile_with_body(b"{ __builtin_trap(); }")?.is_some_and(|object| object != original);
    let is_cxx = parsed.compilation.language == Language::Cxx;
    Ok(has_code && compile_with_body(&schemata::block(mutant, is_cxx))? == Some(original))
}
