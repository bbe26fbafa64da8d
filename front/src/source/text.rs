//! A preprocessed file in two copies: one for the real compiler, into which the probes go, and one for clang.
//!
//! clang silently loses user code when it parses another compiler's preprocessed headers, so its copy has each
//! system or MPI header as an `#include` again. Offsets everywhere else in vali are into that copy.

use std::collections::HashSet;
use std::path::PathBuf;

use super::dialect::Dialect;
use crate::lexer::Span;
use crate::pragma::Pragma;

/// A preprocessed file, with the tokens of the user's code and the place that each came from.
#[derive(Default)]
pub struct Source {
    pub dialect: Dialect,
    /// The copy for the real compiler: the text without the directives that `-dD -dI` added.
    pub compilable: Vec<u8>,
    /// The copy for clang.
    pub analysis: Vec<u8>,
    /// Where declarations can go in `compilable`, ahead of all code.
    pub top: usize,
    /// The tokens of the user's code.
    pub tokens: Vec<Span>,
    pub(super) pragmas: Vec<Pragma>,
    /// In C++, the words in system headers. Their templates may call a function of the user's by such a name.
    pub foreign_words: HashSet<Box<[u8]>>,
    /// Whether a real MPI's header is included, rather than none or a serial stub.
    pub has_mpi: bool,
    /// The folder of the included `mpi.h`, even if that is a stub.
    pub mpi_folder: Option<PathBuf>,
    /// Where declarations that need MPI's header can go in `compilable`.
    pub after_mpi: Option<usize>,
    /// The `#include`, `#define` and `#undef` lines of the file itself that took effect.
    pub directives: Vec<String>,
    /// Each `#include <…>` by which the user's code, in any file, takes in a system or MPI header. Those with
    /// quotes are left out.
    pub system_includes: Vec<String>,
    /// The absolute path of each file that holds a line.
    pub(super) files: Vec<String>,
    /// In the order of their offsets.
    pub(super) lines: Vec<Line>,
}

/// A line of the user's code.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// Its offset in [`Source::analysis`].
    pub analysis: usize,
    /// Its offset in [`Source::compilable`].
    pub compilable: usize,
    /// The file, by its index, and the line number that reports show.
    pub file: usize,
    pub number: u32,
    /// Where the compiler takes it to be. That differs after a `#line` that names a missing file.
    pub presumed_file: usize,
    pub presumed_number: u32,
}

impl Source {
    pub fn text(&self, span: Span) -> &[u8] {
        self.analysis.get(span).unwrap_or_default()
    }

    /// The absolute path of each file that the preprocessor has named, system headers included.
    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// The index of the first token that starts at or after `offset`.
    pub fn token_from(&self, offset: usize) -> usize {
        self.tokens.partition_point(|token| token.start < offset)
    }

    /// The text of the token at `index`. Past the end it is empty.
    pub fn token(&self, index: usize) -> &[u8] {
        self.tokens.get(index).map_or(&[], |token| self.text(token.clone()))
    }

    /// The indices of the tokens that start in `span`.
    pub fn tokens_in(&self, span: &Span) -> Span {
        self.token_from(span.start)..self.token_from(span.end)
    }

    /// The user's pragmas that start in `span`.
    pub fn pragmas_in(&self, span: Span) -> &[Pragma] {
        let from = |offset: usize| self.pragmas.partition_point(|pragma| pragma.span.start < offset);
        &self.pragmas[from(span.start)..from(span.end.max(span.start))]
    }

    /// The end of the token before `offset`. That is ahead of any pragma that belongs to the code at `offset`.
    pub fn before(&self, offset: usize) -> usize {
        self.token_from(offset).checked_sub(1).map_or(offset, |token| self.tokens[token].end)
    }

    /// The file, as an absolute path, and the line that reports show for an offset. Before the first line of
    /// the user's code, it is `("", 0)`.
    pub fn place(&self, offset: usize) -> (&str, u32) {
        self.line_at(offset).map_or(("", 0), |line| (&self.files[line.file], line.number))
    }

    /// The file and the line as the compiler has them, in its messages and in `__LINE__`.
    pub fn presumed_place(&self, offset: usize) -> (&str, u32) {
        self.line_at(offset).map_or(("", 0), |line| (&self.files[line.presumed_file], line.presumed_number))
    }

    /// How far an offset is into its line of preprocessed text.
    pub fn column(&self, offset: usize) -> usize {
        self.line_at(offset).map_or(0, |line| offset - line.analysis)
    }

    /// The offset in [`Source::compilable`] of the same byte of the user's code.
    pub fn in_compilable(&self, offset: usize) -> usize {
        self.line_at(offset).map_or(0, |line| line.compilable + offset - line.analysis)
    }

    fn line_at(&self, offset: usize) -> Option<Line> {
        Some(self.lines[self.lines.partition_point(|line| line.analysis <= offset).checked_sub(1)?])
    }
}
