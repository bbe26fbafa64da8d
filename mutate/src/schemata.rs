//! Mutant schemata: all mutants go into one translation unit, so that they take one compile. The variable
//! `vali_mutant` picks one of them at run time, or the original if it is 0.
//!
//! ```c
//! int f(int x) { if (vali_mutant == 1) { return x - 1; } else { return x + 1; } }
//! ```

use std::collections::{BTreeMap, BTreeSet};

use vali_front::Source;
use vali_front::diagnostics::{self, Severity};

use crate::anchor::Anchor;
use crate::mutant::Mutant;

/// Mutant number 3 is compiled under the file name `vali-mutant-3`, so that a compiler's error names the
/// mutant that caused it. This is the start of those names.
const MARK: &str = "vali-mutant-";

/// The environment variable that holds the number of the mutant to run.
pub const VARIABLE: &str = "VALI_MUTANT";

/// The definitions that a program with mutants is linked with, as C that is also C++. Those that need MPI are
/// there only if [`MPI_OPTION`] is given.
pub const SUPPORT: &str = include_str!("support.c");
pub const MPI_OPTION: &str = "-DVALI_TEST_MPI";

/// Text to insert at an offset.
pub(crate) struct Insertion {
    pub offset: usize,
    pub text: Vec<u8>,
}

/// The compilable text of `source` with the mutants in it, numbered from 1.
///
/// `stillborn` holds the numbers of the mutants that are known not to compile, which are left out.
/// The numbers of mutants whose function is not in `source` are added to `stillborn`.
pub fn insert(source: &Source, mutants: &[Mutant], stillborn: &mut BTreeSet<usize>) -> Vec<u8> {
    insert_numbered(source, &(1..).zip(mutants).collect(), stillborn)
}

/// Like [`insert`], for a program whose mutants are spread over several files. No number may be 0.
pub fn insert_numbered(
    source: &Source,
    mutants: &BTreeMap<usize, &Mutant>,
    stillborn: &mut BTreeSet<usize>,
) -> Vec<u8> {
    let mut numbers_by_function = BTreeMap::<&Anchor, Vec<usize>>::new();
    for (number, mutant) in mutants.iter().filter(|(number, _)| !stillborn.contains(number)) {
        numbers_by_function.entry(&mutant.anchor).or_default().push(*number);
    }
    let mut insertions = declarations(source);
    for (anchor, numbers) in numbers_by_function {
        let Some(body) = anchor.find(source) else {
            tracing::debug!("{}:{}: this build lacks the function to mutate", anchor.file, anchor.line);
            stillborn.extend(numbers);
            continue;
        };
        let mut choices = Vec::from(b"{");
        for number in numbers {
            choices.extend(format!("\n# 1 \"{MARK}{number}\"\nif (vali_mutant == {number}) ").bytes());
            choices.extend(block(mutants[&number], source.dialect.cxx > 0));
            choices.extend(b" else");
        }
        // The original body follows the last `else`, under its real file and line.
        let escaped_file = anchor.file.replace('\\', "\\\\").replace('"', "\\\"");
        choices.extend(format!("\n# {} \"{escaped_file}\"\n", anchor.line).bytes());
        insertions.push(Insertion { offset: body.start, text: choices });
        insertions.push(Insertion { offset: body.end, text: b"}".into() });
    }
    with_insertions(&source.compilable, insertions)
}

/// The numbers of the mutants that the compiler's `messages` blame for an error.
pub fn rejected(messages: &str) -> impl Iterator<Item = usize> {
    diagnostics::parse(messages)
        .filter(|diagnostic| matches!(diagnostic.severity, Severity::Error | Severity::Instantiation))
        .filter_map(|diagnostic| diagnostic.file.split_once(MARK)?.1.parse().ok())
}

/// A mutant's body as a block that can stand beside other copies of that body.
pub(crate) fn block(mutant: &Mutant, is_cxx: bool) -> Vec<u8> {
    let mut head = String::from("{ ");
    if !mutant.labels.is_empty() {
        // Every copy defines the same labels, so each declares them local to its block.
        head += &format!("__label__ {}; ", mutant.labels.join(", "));
    }
    // C++ allows `extern "C"` only outside functions, so for C++ `declarations` declares `vali_other_op`.
    if mutant.needs_mpi_support() && !is_cxx {
        head += "MPI_Op vali_other_op(MPI_Op); ";
    }
    [head.as_bytes(), &mutant.body, b" }"].concat()
}

/// The declarations that mutants need outside their function. [`SUPPORT`] defines these names.
pub(crate) fn declarations(source: &Source) -> Vec<Insertion> {
    let mut insertions = vec![Insertion { offset: source.top, text: "extern int vali_mutant;\n".into() }];
    if let Some(offset) = source.after_mpi
        && source.dialect.cxx > 0
    {
        insertions.push(Insertion { offset, text: "extern \"C\" MPI_Op vali_other_op(MPI_Op);\n".into() });
    }
    insertions
}

pub(crate) fn with_insertions(text: &[u8], mut insertions: Vec<Insertion>) -> Vec<u8> {
    insertions.sort_by_key(|insertion| insertion.offset);
    let mut result = Vec::new();
    let mut copied = 0;
    for insertion in insertions {
        result.extend(&text[copied..insertion.offset]);
        result.extend(insertion.text);
        copied = insertion.offset;
    }
    result.extend(&text[copied..]);
    result
}
