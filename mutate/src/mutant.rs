//! Makes a function's mutants from the changes that the mutation operators propose: gives each mutant a
//! stable id, keeps a limited number, and writes out the function's body with the fault in it.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree};
use vali_front::{Definition, Parsed, Source};
use xxhash_rust::xxh3::xxh3_64;

use crate::anchor::Anchor;
use crate::operators::{self, Change, messages};

/// The most mutants that one function gets. Those with the lowest hashes are kept.
pub const MAX_MUTANTS: usize = 120;

/// A function with one fault in it.
#[derive(Clone, Debug, Serialize)]
pub struct Mutant {
    /// Eight hexadecimal digits, which stay the same when other functions are edited.
    pub id: String,
    pub function: String,
    pub file: String,
    pub line: u32,
    /// The kind of fault, such as `relational` or `dropped-barrier`.
    pub operator: &'static str,
    pub description: String,
    /// Whether the test generator never sees it. About half of all mutants are held out, chosen by hash. They
    /// give a score that the generator can't have aimed at.
    pub is_held_out: bool,
    #[serde(skip)]
    pub(crate) anchor: Anchor,
    /// The function's whole body, preprocessed and with the fault.
    #[serde(skip)]
    pub(crate) body: Vec<u8>,
    /// The `goto` labels that the body defines.
    #[serde(skip)]
    pub(crate) labels: Vec<String>,
}

impl Mutant {
    /// Whether the fault is a wrong peer, tag or root. Such a mutant tends to hang, rather than to give
    /// a wrong result.
    pub fn misdirects_messages(&self) -> bool {
        [messages::PEER, messages::TAG, messages::ROOT].contains(&self.operator)
    }

    /// Whether it calls the part of [`crate::schemata::SUPPORT`] that needs MPI.
    pub fn needs_mpi_support(&self) -> bool {
        self.operator == messages::OTHER_REDUCTION
    }
}

/// A function's mutants, in the order of the source. A `constexpr` function has none, since it can't read
/// the variable that picks a mutant. Nor has a function whose body vali doesn't understand.
pub fn mutants(parsed: &Parsed, function: &Definition) -> Vec<Mutant> {
    let source = &parsed.source;
    let body = match &function.body {
        Ok(body) if body.kind == Kind::Compound && !function.constexpr => body,
        Ok(_) => {
            tracing::debug!("{} has no mutants: it is constexpr, or its body is no block", function.name);
            return Vec::new();
        }
        Err(reason) => {
            tracing::debug!("{} has no mutants: {reason:#}", function.name);
            return Vec::new();
        }
    };
    let changes = distinct_changes(source, body);
    let hashes = stable_hashes(source, function, &changes);
    let mut sorted_hashes = hashes.clone();
    sorted_hashes.sort_unstable();
    let first_dropped_hash = sorted_hashes.get(MAX_MUTANTS);

    let mut mutants = Vec::new();
    for (change, hash) in changes.into_iter().zip(hashes) {
        if first_dropped_hash.is_some_and(|limit| hash >= *limit) {
            continue;
        }
        let (file, line) = source.place(change.span.start);
        mutants.push(Mutant {
            id: format!("{:08x}", hash as u32),
            function: function.name.clone(),
            file: file.into(),
            line,
            operator: change.operator,
            is_held_out: hash % 2 == 1,
            anchor: Anchor::of(source, body.span.start),
            body: changed_text(source, &body.span, &change),
            labels: labels_in(body),
            description: change.description,
        });
    }
    mutants
}

/// The changes that lie inside the body's braces, each once, in the order of the source.
fn distinct_changes(source: &Source, body: &Tree) -> Vec<Change> {
    let mut seen = HashSet::new();
    let mut changes = operators::changes(source, body);
    changes.retain(|Change { span, text, .. }| {
        let is_inside = body.span.start < span.start && span.end < body.span.end;
        is_inside && !span.is_empty() && seen.insert((span.clone(), text.clone()))
    });
    changes.sort_by_key(|change| change.span.start);
    changes
}

/// Hashes each change by its function, its mutation operator, its line within the function, and how many
/// changes of that operator come earlier on the line. No code goes into the hash, because MPI's constants
/// expand differently in each MPI. Ids are stored, so the hashed text must not change.
fn stable_hashes(source: &Source, function: &Definition, changes: &[Change]) -> Vec<u64> {
    let (_, first_line) = source.place(function.offset);
    let mut counts = HashMap::new();
    let mut hashes = Vec::new();
    for Change { operator, span, .. } in changes {
        let line = source.place(span.start).1.saturating_sub(first_line);
        let earlier = counts.entry((operator, line)).or_insert(0);
        hashes.push(xxh3_64(format!("{} (\"{operator}\", {line}) {earlier}", function.name).as_bytes()));
        *earlier += 1;
    }
    hashes
}

/// The compilable text of `span` with `change` made. Line markers are left out, so that the compiler
/// reports an error in the text under the mutant's name.
fn changed_text(source: &Source, span: &Span, change: &Change) -> Vec<u8> {
    let start = |span: &Span| source.in_compilable(span.start);
    let end = |span: &Span| source.in_compilable(span.end - 1) + 1;
    let before = &source.compilable[start(span)..start(&change.span)];
    let after = &source.compilable[end(&change.span)..end(span)];
    let text = [before, change.text.as_bytes(), after].concat();
    let is_marker = |line: &[u8]| line.starts_with(b"# ") && line.get(2).is_some_and(u8::is_ascii_digit);
    text.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_marker(line)).flatten().copied().collect()
}

fn labels_in(body: &Tree) -> Vec<String> {
    let label = |tree: &Tree| if let Kind::Label(name) = &tree.kind { Some(name.clone()) } else { None };
    body.all().filter_map(label).collect()
}
