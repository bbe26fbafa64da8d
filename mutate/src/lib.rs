//! Mutants of a function: small faults that its tests should notice. The user's files are never edited.

pub mod equivalence;
mod operators;
pub mod schemata;
pub mod verdict;

use std::collections::HashSet;

use serde::Serialize;
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree};
use vali_front::{Definition, Parsed, Source};
use xxhash_rust::xxh3::xxh3_64;

use operators::{arithmetic, directives, messages};

/// A function with more has this many, chosen by hash.
pub const MAX_MUTANTS: usize = 120;

#[derive(Clone, Debug, Serialize)]
pub struct Mutant {
    /// It stays the same when other functions are edited.
    pub id: String,
    pub function: String,
    pub file: String,
    pub line: u32,
    pub operator: &'static str,
    pub description: String,
    /// Half of all mutants, by hash, are never shown to the generator.
    pub is_held_out: bool,
    #[serde(skip)]
    anchor: schemata::Anchor,
    /// The function's whole body, preprocessed and with the fault.
    #[serde(skip)]
    body: Vec<u8>,
    #[serde(skip)]
    labels: Vec<String>,
}

/// Puts `text` in the place of `span`.
struct Change {
    operator: &'static str,
    span: Span,
    text: String,
    description: String,
}

fn text_of(source: &Source, span: &Span) -> String {
    let tokens = source.tokens_in(span);
    let spaced = |index: usize| {
        let is_apart = index > tokens.start && source.tokens[index - 1].end < source.tokens[index].start;
        format!("{}{}", if is_apart { " " } else { "" }, String::from_utf8_lossy(source.token(index)))
    };
    tokens.clone().map(spaced).collect()
}

/// The text of `span` with `change` made, and without line markers.
fn changed(source: &Source, span: &Span, change: &Change) -> Vec<u8> {
    let (at, end) =
        (|offset| source.in_compilable(offset), |offset: usize| source.in_compilable(offset - 1) + 1);
    let text = &source.compilable;
    let whole = [
        &text[at(span.start)..at(change.span.start)],
        change.text.as_bytes(),
        &text[end(change.span.end)..end(span.end)],
    ]
    .concat();
    let is_marker = |line: &[u8]| line.starts_with(b"# ") && line.get(2).is_some_and(u8::is_ascii_digit);
    whole.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_marker(line)).flatten().copied().collect()
}

/// In the order of the source.
pub fn mutants(parsed: &Parsed, function: &Definition) -> Vec<Mutant> {
    let source = &parsed.source;
    let Some(body) =
        function.body.as_ref().ok().filter(|body| body.kind == Kind::Compound && !function.constexpr)
    else {
        return Vec::new();
    };
    let mut changes = messages::changes(source, body);
    changes.extend(directives::changes(source, body));
    changes.extend(arithmetic::changes(source, body));
    let mut seen = HashSet::new();
    changes.retain(|own| {
        own.span.start > body.span.start
            && own.span.end < body.span.end
            && !own.span.is_empty()
            && seen.insert((own.span.clone(), own.text.clone()))
    });
    changes.sort_by_key(|change| change.span.start);

    let label = |tree: &Tree| if let Kind::Label(name) = &tree.kind { Some(name.clone()) } else { None };
    let (first, mut counts) = (source.place(function.offset).1, std::collections::HashMap::new());
    let mut hashed = Vec::from_iter(changes.iter().map(|change| {
        // MPI's constants expand differently in each MPI, so no text goes into the hash.
        let key = (change.operator, source.place(change.span.start).1.saturating_sub(first));
        let count = counts.entry(key).and_modify(|count| *count += 1).or_insert(0);
        (xxh3_64(format!("{} {key:?} {count}", function.name).as_bytes()), change)
    }));
    let mut order = Vec::from_iter(hashed.iter().map(|(hash, _)| *hash));
    order.sort_unstable();
    hashed.retain(|(hash, _)| order.get(MAX_MUTANTS).is_none_or(|limit| hash < limit));
    let mutant = |(hash, change): (u64, &Change)| {
        let (file, line) = source.place(change.span.start);
        Mutant {
            id: format!("{:08x}", hash as u32),
            function: function.name.clone(),
            file: file.into(),
            line,
            operator: change.operator,
            description: change.description.clone(),
            is_held_out: hash % 2 == 1,
            anchor: schemata::Anchor::of(source, body.span.start),
            body: changed(source, &body.span, change),
            labels: body.all().filter_map(label).collect(),
        }
    };
    hashed.into_iter().map(mutant).collect()
}
