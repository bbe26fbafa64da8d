//! Puts all mutants into one translation unit, so that they take one compile. A variable picks among them.

use std::collections::{BTreeMap, BTreeSet};

use vali_front::Source;

use crate::Mutant;

/// Starts the `#line` name of a mutant, which its number follows.
pub const MARK: &str = "vali-mutant-";

/// Finds a function's opening brace in any unit that includes its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Anchor {
    file: String,
    line: u32,
    /// How many braces open before it on its line.
    earlier: usize,
}

fn braces(source: &Source, file: &str, line: u32) -> Vec<usize> {
    let is_wanted = |index: &usize| {
        source.token(*index) == b"{" && source.place(source.tokens[*index].start) == (file, line)
    };
    (0..source.tokens.len()).filter(is_wanted).collect()
}

impl Anchor {
    pub fn of(source: &Source, offset: usize) -> Anchor {
        let ((file, line), own) = (source.place(offset), source.token_from(offset));
        let on_line =
            (0..own).rev().take_while(|index| source.place(source.tokens[*index].start) == (file, line));
        Anchor {
            file: file.into(),
            line,
            earlier: on_line.filter(|index| source.token(*index) == b"{").count(),
        }
    }

    /// Where the body is in the compilable text.
    pub fn find(&self, source: &Source) -> Option<std::ops::Range<usize>> {
        let (open, mut depth) = (*braces(source, &self.file, self.line).get(self.earlier)?, 0);
        let close = (open..source.tokens.len()).find(|index| {
            depth += i32::from(source.token(*index) == b"{") - i32::from(source.token(*index) == b"}");
            depth == 0
        })?;
        Some(
            source.in_compilable(source.tokens[open].start)
                ..source.in_compilable(source.tokens[close].start) + 1,
        )
    }
}

impl Mutant {
    /// Its body as a block. Its labels are its own, and `vali_other_op` has the type of this MPI's operators.
    pub(super) fn block(&self, is_cxx: bool) -> Vec<u8> {
        let mut head = String::from("{ ");
        if !self.labels.is_empty() {
            head += &format!("__label__ {}; ", self.labels.join(", "));
        }
        if self.operator == "operator" && !is_cxx {
            head += "MPI_Op vali_other_op(MPI_Op); ";
        }
        [head.as_bytes(), &self.body, b" }"].concat()
    }
}

/// What the blocks need declared in `source`, and where.
pub fn declarations(source: &Source) -> Vec<(usize, Vec<u8>)> {
    let operator = source
        .after_mpi
        .filter(|_| source.dialect.cxx > 0)
        .map(|at| (at, "extern \"C\" MPI_Op vali_other_op(MPI_Op);\n"));
    [(source.top, "extern int vali_mutant;\n")]
        .into_iter()
        .chain(operator)
        .map(|(at, text)| (at, text.into()))
        .collect()
}

/// `text` with each piece put in at its offset.
pub fn spliced(text: &[u8], mut pieces: Vec<(usize, Vec<u8>)>) -> Vec<u8> {
    pieces.sort_by_key(|(at, _)| *at);
    let (mut whole, mut done) = (Vec::new(), 0);
    for (at, piece) in pieces {
        whole.extend(text[done..at].iter().chain(&piece));
        done = at;
    }
    whole.extend(&text[done..]);
    whole
}

/// Mutants are numbered from 1. Those in `stillborn` are left out, and those that have no place here join them.
pub fn insert(source: &Source, mutants: &[Mutant], stillborn: &mut BTreeSet<usize>) -> Vec<u8> {
    let mut by_function = BTreeMap::<&Anchor, Vec<usize>>::new();
    for number in (1..=mutants.len()).filter(|number| !stillborn.contains(number)) {
        by_function.entry(&mutants[number - 1].anchor).or_default().push(number);
    }
    let mut pieces = declarations(source);
    for (anchor, numbers) in by_function {
        let Some(body) = anchor.find(source) else {
            stillborn.extend(numbers);
            continue;
        };
        let mut head = Vec::from(b"{");
        for number in numbers {
            head.extend(format!("\n# 1 \"{MARK}{number}\"\nif (vali_mutant == {number}) ").bytes());
            head.extend(mutants[number - 1].block(source.dialect.cxx > 0).iter().chain(b" else"));
        }
        head.extend(
            format!("\n# {} \"{}\"\n", anchor.line, anchor.file.replace('\\', "\\\\").replace('"', "\\\""))
                .bytes(),
        );
        pieces.extend([(body.start, head), (body.end, b"}".into())]);
    }
    spliced(&source.compilable, pieces)
}
