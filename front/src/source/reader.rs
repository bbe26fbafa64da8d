//! Makes a [`Source`] from the preprocessor's output. It follows the line markers, which tell the user's code from
//! that of system and MPI headers, which this file calls *foreign*.
//!
//! ```text
//! the output of -E -dD -dI         clang's copy
//! #include <stdio.h>               #include <stdio.h>
//! # 1 "/usr/include/stdio.h" 1 3
//! int puts(const char *);
//! # 2 "a.c" 2
//! int main(void) { … }             int main(void) { … }
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::constants::{CONSTANTS_FUNCTION, mpi_constants};
use super::line_directives::LineDirectives;
use super::text::{Line, Source};
use crate::lexer::{self, Span};
use crate::paths::canonical;
use crate::pragma::Pragma;

/// A part of clang's copy, which is [`Source::analysis`].
enum Piece<'a> {
    Code { text: &'a [u8], line: Line, tokens: Vec<Span> },
    Macro(&'a [u8]),
    Include(Vec<u8>),
    Pragma { text: &'a [u8], line: Line },
}

/// A file that the preprocessor is inside of.
struct OpenFile {
    file: usize,
    /// Its `#line` directives, which are read when they are first needed.
    directives: Option<LineDirectives>,
}

#[derive(Default)]
struct Reader<'a> {
    /// Says whether a header that the compiler calls a system header is to be left to clang.
    is_foreign: Option<&'a dyn Fn(&Path) -> bool>,
    source: Source,
    pieces: Vec<Piece<'a>>,
    /// The name of every macro that is ever defined.
    macros: HashSet<&'a [u8]>,
    /// The index in [`Source::files`] of each name in a line marker.
    file_numbers: HashMap<&'a [u8], usize>,
    /// The file and the number of the next line, as the compiler has them.
    file: usize,
    number: u32,
    /// The file that is being read, after those that include it. `#line` does not change them.
    open_files: Vec<OpenFile>,
    /// While `#line` names a missing file: the real file, and what to add to a line number to get the real one.
    relocation: Option<(usize, u32)>,
    /// How many includes deep the text is in a system or MPI header.
    foreign: usize,
    /// Whether the text is the compiler's list of predefined macros.
    built_in: bool,
    /// The latest `#include <…>` of the user's, until the header starts.
    include: Option<&'a [u8]>,
}

impl Source {
    /// Reads the output of `-E -dD -dI`. `is_foreign` says which system headers are to be left to clang.
    pub fn new(text: &[u8], is_foreign: &dyn Fn(&Path) -> bool) -> Source {
        let mut reader = Reader { is_foreign: Some(is_foreign), ..Reader::default() };
        let mut at = 0;
        while at < text.len() {
            at = reader.line(text, at) + 1;
            reader.source.compilable.push(b'\n');
        }
        reader.finish()
    }
}

impl<'a> Reader<'a> {
    /// Takes in the line at `at`, and returns where it ends.
    fn line(&mut self, text: &'a [u8], at: usize) -> usize {
        let mut tokens = Vec::new();
        let is_directive = text[at] == b'#';
        // A macro may hold a raw string of several lines.
        let end = if is_directive && !text[at..].starts_with(b"#define ") {
            text[at..].iter().position(|byte| *byte == b'\n').map_or(text.len(), |length| at + length)
        } else {
            lexer::line(text, at, &mut tokens)
        };
        let line = &text[at..end];
        let place = self.place();
        // gcc counts the line breaks in the raw strings that it prints. clang prints them again as empty lines.
        let breaks = if is_directive { 0 } else { line_breaks(line) };
        let counted = if self.source.dialect.is_clang { 0 } else { breaks };
        self.number = self.number.saturating_add(1 + counted);
        if is_directive {
            if !self.directive(line, place) {
                return end;
            }
        } else if self.foreign > 0 {
            let words = || tokens.iter().map(|token| &text[token.clone()]).filter(|word| word.len() > 1);
            self.source.has_mpi |= words().any(|word| word == b"PMPI_Send");
            for word in words().filter(|word| self.source.dialect.cxx > 0 && word[0] != b'_') {
                if !self.source.foreign_words.contains(word) {
                    self.source.foreign_words.insert(word.into());
                }
            }
        } else if !tokens.is_empty() {
            for token in &mut tokens {
                *token = token.start - at..token.end - at;
            }
            self.pieces.push(Piece::Code { text: line, line: place, tokens });
        }
        self.source.compilable.extend_from_slice(line);
        if counted < breaks {
            self.source.compilable.extend(format!("\n# {}", self.number).bytes());
        }
        end
    }

    /// The place of the line that comes next.
    fn place(&self) -> Line {
        let (file, shift) = self.relocation.unwrap_or((self.file, 0));
        Line {
            analysis: 0,
            compilable: self.source.compilable.len(),
            file,
            number: self.number.wrapping_add(shift),
            presumed_file: self.file,
            presumed_number: self.number,
        }
    }

    /// Takes in a line that starts with `#`. Returns whether the real compiler is to see the line.
    fn directive(&mut self, line: &'a [u8], place: Line) -> bool {
        let is_users = self.foreign == 0 && !self.built_in;
        if is_users
            && self.file == 0
            && [&b"#include"[..], b"#define", b"#undef"].iter().any(|keyword| line.starts_with(keyword))
        {
            self.source.directives.push(without_remark(line));
        }
        if let Some(rest) = line.strip_prefix(b"#define ").or(line.strip_prefix(b"#undef ")) {
            self.macros.insert(&rest[..rest.iter().take_while(|byte| lexer::is_word_byte(**byte)).count()]);
            if is_users {
                self.pieces.push(Piece::Macro(line));
            }
            self.source.dialect.learn(line);
            false
        } else if line.starts_with(b"#include")
            || line.starts_with(b"#import")
            || line.starts_with(b"#__include")
        {
            self.include = line.starts_with(b"#include <").then_some(line);
            false
        } else if line.starts_with(b"#pragma") {
            if is_users {
                self.pieces.push(Piece::Pragma { text: line, line: place });
            }
            true
        } else {
            self.marker(line);
            true
        }
    }

    /// Follows a line marker, `# LINE "FILE" FLAGS`. Flag 1 enters a file, 2 returns to one, and 3 marks a system
    /// header. Gives `None` for any other directive.
    fn marker(&mut self, line: &'a [u8]) -> Option<()> {
        let open = line.iter().position(|byte| *byte == b'"')?;
        let close = line.iter().rposition(|byte| *byte == b'"')?;
        let number = std::str::from_utf8(&line[1..open]).ok()?.trim().parse().ok()?;
        let name = line.get(open + 1..close)?;
        let flags = &line[close + 1..];
        self.number = number;
        self.built_in = name == b"<built-in>";
        if self.built_in && self.source.top == 0 {
            self.source.top = self.source.compilable.len();
        }
        let was_foreign = self.foreign > 0;
        if flags.contains(&b'1') {
            let is_mpi = name.ends_with(b"/mpi.h") || name == b"mpi.h";
            if is_mpi {
                self.source.mpi_folder = absolute(name).parent().map(Path::to_path_buf);
            }
            let is_foreign = || {
                is_mpi || (flags.contains(&b'3') && self.is_foreign.is_none_or(|test| test(&absolute(name))))
            };
            if self.foreign > 0 {
                self.foreign += 1;
            } else if !name.starts_with(b"<") && is_foreign() {
                self.foreign = 1;
                // The header is included by name where possible, so that clang finds its `stddef.h` and not gcc's.
                let by_path =
                    || [b"#include \"", absolute(name).as_os_str().as_encoded_bytes(), b"\""].concat();
                self.source.system_includes.extend(self.include.map(without_remark));
                self.pieces.push(Piece::Include(self.include.map_or_else(by_path, Vec::from)));
            }
            self.include = None;
        } else if flags.contains(&b'2') {
            self.foreign = self.foreign.saturating_sub(1);
        }
        if self.foreign == 0 {
            if self.source.has_mpi {
                self.source.after_mpi.get_or_insert(self.source.compilable.len());
            }
            let files = &mut self.source.files;
            self.file = *self.file_numbers.entry(name).or_insert_with(|| {
                files.push(absolute(name).to_string_lossy().into_owned());
                files.len() - 1
            });
            if flags.contains(&b'2') && !was_foreign {
                self.open_files.pop();
            }
            if flags.contains(&b'1') || self.open_files.is_empty() {
                self.open_files.push(OpenFile { file: self.file, directives: None });
            }
            self.relocation = self.relocate(name, number);
        }
        Some(())
    }

    /// The new [`Reader::relocation`] after a marker. Lines that `#line` attributes to a missing file go to the file
    /// that really holds them.
    fn relocate(&mut self, name: &[u8], number: u32) -> Option<(usize, u32)> {
        let files = &self.source.files;
        let open = self.open_files.last_mut().filter(|open| open.file != self.file)?;
        if name.starts_with(b"<") && open.directives.is_none() {
            return None;
        }
        let read = || LineDirectives::new(&std::fs::read(&files[open.file]).unwrap_or_default());
        let real = open.directives.get_or_insert_with(read).follow(name, number)?;
        (!absolute(name).exists()).then_some((open.file, real.wrapping_sub(number)))
    }

    /// Puts clang's copy together from the pieces.
    fn finish(self) -> Source {
        let Reader { mut source, pieces, macros, .. } = self;
        source.files.resize(source.files.len().max(1), String::new());

        // The code is expanded already, so a macro name that is still in it must not expand again.
        let mut hidden = BTreeSet::new();
        for piece in &pieces {
            if let Piece::Code { text, tokens, .. } = piece {
                hidden.extend(
                    tokens.iter().map(|token| &text[token.clone()]).filter(|word| macros.contains(word)),
                );
            }
        }
        let names = || hidden.iter().map(|name| String::from_utf8_lossy(name));
        let hide: String =
            names().map(|name| format!("#pragma push_macro(\"{name}\")\n#undef {name}\n")).collect();
        let show: String = names().map(|name| format!("#pragma pop_macro(\"{name}\")\n")).collect();

        // The user's macros matter only to the headers that follow them.
        let mut pending = Vec::new();
        let out = &mut source.analysis;
        out.extend(hide.bytes());
        for piece in pieces {
            match piece {
                Piece::Code { text, line, tokens } => {
                    let start = out.len();
                    let line = Line { analysis: start, ..line };
                    source.lines.push(line);
                    source.lines.extend(after_raw_strings(text, &tokens, line, &source.files[line.file]));
                    source
                        .tokens
                        .extend(tokens.into_iter().map(|token| start + token.start..start + token.end));
                    out.extend([text, b"\n"].concat());
                }
                Piece::Macro(line) => pending.extend([line, b"\n"].concat()),
                Piece::Include(line) => {
                    out.extend(
                        [show.as_bytes(), &std::mem::take(&mut pending), &line, b"\n", hide.as_bytes()]
                            .concat(),
                    );
                }
                Piece::Pragma { text: whole, line } => {
                    let start = out.len();
                    let text = String::from_utf8_lossy(&whole[b"#pragma".len()..]).trim().to_owned();
                    source.lines.push(Line { analysis: start, ..line });
                    // clang needs only `#pragma pack`, which changes the sizes of structs.
                    out.extend(whole.iter().map(|byte| if text.starts_with("pack") { *byte } else { b' ' }));
                    source.pragmas.push(Pragma { span: start..out.len(), text });
                    out.push(b'\n');
                }
            }
        }
        if source.has_mpi {
            let constants = Vec::from_iter(mpi_constants()).join("; ");
            out.extend(format!("{show}static void {CONSTANTS_FUNCTION}(void) {{ {constants}; }}\n").bytes());
        }
        source
    }
}

fn line_breaks(text: &[u8]) -> u32 {
    text.iter().filter(|byte| **byte == b'\n').count() as u32
}

/// The lines on which the raw strings in `text` end, since the code after such a string is on a later line.
/// `first` is the line of `file` on which `text` starts.
fn after_raw_strings(text: &[u8], tokens: &[Span], first: Line, file: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    if !text.contains(&b'\n') {
        return lines;
    }
    let contents = std::fs::read(file).unwrap_or_default();
    let mut breaks = 0;
    for token in tokens.iter().filter(|token| text[(*token).clone()].contains(&b'\n')) {
        let string = &text[token.clone()];
        let opening = string.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_end();
        let index = (first.number + breaks).saturating_sub(1) as usize;
        // A string that a macro brings in takes up no lines where the macro is used.
        let written = contents.split(|byte| *byte == b'\n').nth(index);
        if written.is_none_or(|written| written.trim_ascii_end().ends_with(opening)) {
            breaks += line_breaks(string);
        }
        lines.push(Line {
            analysis: first.analysis + token.end,
            compilable: first.compilable + token.end,
            number: first.number + breaks,
            presumed_number: first.presumed_number + breaks,
            ..first
        });
    }
    lines
}

/// The line without the comment by which clang marks those that `-dI` adds.
fn without_remark(line: &[u8]) -> String {
    String::from_utf8_lossy(line).trim_end_matches(" /* clang -E -dI */").into()
}

/// The file that a line marker names, which is escaped like a C string.
fn absolute(name: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    let mut rest = name;
    loop {
        let (byte, length) = match rest {
            [] => break,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (*byte, 2),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    canonical(OsStr::from_bytes(&bytes).as_ref())
}
