//! A file as `-E -dD -dI` prints it, in two forms: one for the real compiler and one for clang.
//!
//! clang silently loses user code when it parses another compiler's preprocessed headers, so its copy
//! has each system or MPI header as an `#include` again. Offsets everywhere else are into that copy.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use vali_model::mpi;

use crate::lexer::{self, Span};
use crate::line_directives::LineDirectives;
use crate::pragma::Pragma;

/// A function at the end of clang's copy, whose statements are the MPI constants that vali must know.
pub const CONSTANTS_FUNCTION: &str = "__vali_constants";
/// The instrumenter knows the first five by their positions.
const CONSTANTS: &str = "MPI_ANY_SOURCE MPI_ANY_TAG MPI_PROC_NULL MPI_COMM_WORLD MPI_COMM_SELF MPI_ROOT \
    MPI_UNDEFINED MPI_IN_PLACE MPI_STATUS_IGNORE MPI_COMM_NULL MPI_DATATYPE_NULL MPI_OP_NULL MPI_REQUEST_NULL \
    MPI_GROUP_NULL MPI_INFO_NULL MPI_ERRORS_RETURN MPI_ERRORS_ARE_FATAL MPI_REPLACE MPI_2INT MPI_FLOAT_INT \
    MPI_DOUBLE_INT MPI_LONG_INT MPI_AINT";

/// The names of those constants, in order.
pub fn mpi_constants() -> impl Iterator<Item = &'static str> {
    CONSTANTS.split_whitespace().chain(mpi::BASIC_TYPES).chain(mpi::OPERATIONS.into_iter().skip(1))
}

/// A line of the user's code.
#[derive(Clone, Copy)]
struct Line {
    analysis: usize,
    compilable: usize,
    /// Where reports put it.
    file: usize,
    number: u32,
    /// Where the compiler takes it to be. That differs after a `#line` that names a missing file.
    presumed_file: usize,
    presumed_number: u32,
}

/// The language, as the compiler's own macros tell it.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// The year of the C++ standard; 0 for C.
    pub cxx: u32,
    pub openmp: bool,
    pub openacc: bool,
    pub optimizes: bool,
    /// The compiler may reorder floating-point arithmetic, as under `-ffast-math`.
    pub reassociates: bool,
    /// The target has fused multiply-add instructions.
    pub has_fma: bool,
    /// The major version of the gcc that the compiler is, or passes for.
    gnu: u32,
    pub is_clang: bool,
    is_x86_64: bool,
    /// The compiler, its pointers, its registers or its options are not those that probes in assembly are for.
    pub is_unusual: bool,
}

#[derive(Default)]
pub struct Source {
    pub dialect: Dialect,
    /// For the real compiler: the text without the directives that `-dD -dI` added.
    pub compilable: Vec<u8>,
    /// For clang.
    pub analysis: Vec<u8>,
    /// Where declarations can go in `compilable`, ahead of all code.
    pub top: usize,
    /// The tokens of the user's code.
    pub tokens: Vec<Span>,
    pragmas: Vec<Pragma>,
    /// In C++, the words in system headers, whose templates may call the user's functions by them.
    pub foreign_words: HashSet<Box<[u8]>>,
    /// Whether a real MPI's header is included, rather than none or a serial stub.
    pub has_mpi: bool,
    /// Where that header is.
    pub mpi_folder: Option<PathBuf>,
    /// Where declarations that need it can go in `compilable`.
    pub after_mpi: Option<usize>,
    /// The file's own `#include`, `#define` and `#undef` lines that took effect.
    pub directives: Vec<String>,
    /// Each `#include` by which the user's code, in any file, takes in a system or MPI header.
    pub system_includes: Vec<String>,
    files: Vec<String>,
    lines: Vec<Line>,
}

/// A part of clang's copy.
enum Piece<'a> {
    Code { text: &'a [u8], line: Line, tokens: Vec<Span> },
    Macro(&'a [u8]),
    Include(Vec<u8>),
    Pragma { text: &'a [u8], line: Line },
}

struct OpenFile {
    file: usize,
    /// They are read when they are first needed.
    directives: Option<LineDirectives>,
}

#[derive(Default)]
struct Reader<'a> {
    /// Says whether a header that the compiler calls a system header is to be left to clang.
    is_foreign: Option<&'a dyn Fn(&Path) -> bool>,
    source: Source,
    pieces: Vec<Piece<'a>>,
    macros: HashSet<&'a [u8]>,
    file_numbers: HashMap<&'a [u8], usize>,
    file: usize,
    number: u32,
    /// The file that is being read, after those that include it. `#line` does not change them.
    open_files: Vec<OpenFile>,
    /// While `#line` names a missing file: the real file, and what its line numbers are ahead by.
    relocation: Option<(usize, u32)>,
    /// How many includes deep the text is in a system or MPI header.
    foreign: usize,
    built_in: bool,
    /// The latest `#include <…>` of the user's, until the header starts.
    include: Option<&'a [u8]>,
}

impl Source {
    pub fn new(text: &[u8], is_foreign: &dyn Fn(&Path) -> bool) -> Source {
        let mut reader = Reader { is_foreign: Some(is_foreign), ..Reader::default() };
        let mut at = 0;
        while at < text.len() {
            at = reader.line(text, at) + 1;
            reader.source.compilable.push(b'\n');
        }
        reader.finish()
    }

    pub fn text(&self, span: Span) -> &[u8] {
        self.analysis.get(span).unwrap_or_default()
    }

    /// The index of the first token that starts at or after `offset`.
    pub fn token_from(&self, offset: usize) -> usize {
        self.tokens.partition_point(|token| token.start < offset)
    }

    pub fn token(&self, index: usize) -> &[u8] {
        self.tokens.get(index).map_or(&[], |token| self.text(token.clone()))
    }

    pub fn tokens_in(&self, span: &Span) -> Span {
        self.token_from(span.start)..self.token_from(span.end)
    }

    /// The user's pragmas that start in `span`.
    pub fn pragmas_in(&self, span: Span) -> &[Pragma] {
        let from = |offset: usize| self.pragmas.partition_point(|pragma| pragma.span.start < offset);
        &self.pragmas[from(span.start)..from(span.end.max(span.start))]
    }

    /// The end of the token before `offset`: ahead of any pragma that belongs to what starts there.
    pub fn before(&self, offset: usize) -> usize {
        self.token_from(offset).checked_sub(1).map_or(offset, |token| self.tokens[token].end)
    }

    /// The file, as an absolute path, and the line.
    pub fn place(&self, offset: usize) -> (&str, u32) {
        self.line_at(offset).map_or(("", 0), |line| (&self.files[line.file], line.number))
    }

    /// The same as the compiler has them, in its messages and in `__LINE__`.
    pub fn presumed_place(&self, offset: usize) -> (&str, u32) {
        self.line_at(offset).map_or(("", 0), |line| (&self.files[line.presumed_file], line.presumed_number))
    }

    /// How far into its line of preprocessed text.
    pub fn column(&self, offset: usize) -> usize {
        self.line_at(offset).map_or(0, |line| offset - line.analysis)
    }

    pub fn in_compilable(&self, offset: usize) -> usize {
        self.line_at(offset).map_or(0, |line| line.compilable + offset - line.analysis)
    }

    fn line_at(&self, offset: usize) -> Option<Line> {
        Some(self.lines[self.lines.partition_point(|line| line.analysis <= offset).checked_sub(1)?])
    }
}

impl<'a> Reader<'a> {
    /// Takes in the line at `at`, and returns where it ends.
    fn line(&mut self, text: &'a [u8], at: usize) -> usize {
        let mut tokens = Vec::new();
        let is_directive = text[at] == b'#';
        // A macro may hold a raw string of several lines.
        let end = match is_directive && !text[at..].starts_with(b"#define ") {
            true => {
                text[at..].iter().position(|byte| *byte == b'\n').map_or(text.len(), |length| at + length)
            }
            false => lexer::line(text, at, &mut tokens),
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
            tokens.iter_mut().for_each(|token| *token = token.start - at..token.end - at);
            self.pieces.push(Piece::Code { text: line, line: place, tokens });
        }
        self.source.compilable.extend_from_slice(line);
        if counted < breaks {
            self.source.compilable.extend(format!("\n# {}", self.number).bytes());
        }
        end
    }

    /// That of the line which comes next.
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

    /// Returns whether the real compiler is to see the line as it is.
    fn directive(&mut self, line: &'a [u8], place: Line) -> bool {
        let users = self.foreign == 0 && !self.built_in;
        if users
            && self.file == 0
            && [&b"#include"[..], b"#define", b"#undef"].iter().any(|own| line.starts_with(own))
        {
            self.source.directives.push(without_remark(line));
        }
        if let Some(rest) = line.strip_prefix(b"#define ").or(line.strip_prefix(b"#undef ")) {
            self.macros.insert(&rest[..rest.iter().take_while(|byte| lexer::is_word_byte(**byte)).count()]);
            self.pieces.extend(users.then_some(Piece::Macro(line)));
            self.source.dialect.learn(line);
            false
        } else if line.starts_with(b"#include")
            || line.starts_with(b"#import")
            || line.starts_with(b"#__include")
        {
            self.include = line.starts_with(b"#include <").then_some(line);
            false
        } else if line.starts_with(b"#pragma") {
            self.pieces.extend(users.then_some(Piece::Pragma { text: line, line: place }));
            true
        } else {
            self.marker(line);
            true
        }
    }

    /// `# LINE "FILE" FLAGS`, where flag 1 enters a file, 2 returns to one and 3 marks a system header.
    fn marker(&mut self, line: &'a [u8]) -> Option<()> {
        let (open, close) = (line.iter().position(|b| *b == b'"')?, line.iter().rposition(|b| *b == b'"')?);
        let number = std::str::from_utf8(&line[1..open]).ok()?.trim().parse().ok()?;
        let (name, flags) = (line.get(open + 1..close)?, &line[close + 1..]);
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
            let is_foreign =
                || is_mpi || (flags.contains(&b'3') && self.is_foreign.is_none_or(|is| is(&absolute(name))));
            if self.foreign > 0 {
                self.foreign += 1;
            } else if !name.starts_with(b"<") && is_foreign() {
                self.foreign = 1;
                // By name where possible, so that clang finds its own `stddef.h` and not gcc's.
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

    /// Lines that `#line` attributes to a missing file go to the file that really holds them.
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
                    let (start, text) =
                        (out.len(), String::from_utf8_lossy(&whole[b"#pragma".len()..]).trim().to_owned());
                    source.lines.push(Line { analysis: start, ..line });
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

impl Dialect {
    fn learn(&mut self, definition: &[u8]) {
        let year = |value: &[u8]| std::str::from_utf8(value.get(..4)?).ok()?.parse().ok();
        self.cxx = definition.strip_prefix(b"#define __cplusplus ").and_then(year).unwrap_or(self.cxx);
        self.openmp |= definition.starts_with(b"#define _OPENMP ");
        self.openacc |= definition.starts_with(b"#define _OPENACC ");
        self.optimizes |= definition.starts_with(b"#define __OPTIMIZE__ ");
        self.reassociates |= definition.starts_with(b"#define __FAST_MATH__ ");
        self.has_fma |= definition.starts_with(b"#define __FP_FAST_FMA ");
        self.is_x86_64 |= definition.starts_with(b"#define __x86_64__ ");
        let number = |value: &[u8]| std::str::from_utf8(value).ok()?.trim().parse().ok();
        self.gnu = definition.strip_prefix(b"#define __GNUC__ ").and_then(number).unwrap_or(self.gnu);
        self.is_clang |= definition.starts_with(b"#define __clang__ ");
        let marks = [&b"__INTEL_COMPILER "[..], b"__NVCOMPILER ", b"__ILP32__ ", b"__APX_F__ "];
        let name = definition.strip_prefix(b"#define ").unwrap_or_default();
        self.is_unusual |= marks.iter().any(|mark| name.starts_with(mark));
    }

    /// Whether probes can be assembly. Before version 10, gcc allows none in a `constexpr` function.
    pub fn takes_assembly(self) -> bool {
        self.is_x86_64 && (self.is_clang || self.gnu >= 10) && !self.is_unusual
    }
}

fn line_breaks(text: &[u8]) -> u32 {
    text.iter().filter(|byte| **byte == b'\n').count() as u32
}

/// The lines on which the raw strings in `text` end. `first` is the line of `file` on which `text` starts.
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

/// clang marks the lines that `-dI` adds.
fn without_remark(line: &[u8]) -> String {
    String::from_utf8_lossy(line).trim_end_matches(" /* clang -E -dI */").into()
}

/// The file that a line marker names, which is escaped like a C string.
fn absolute(name: &[u8]) -> PathBuf {
    let (mut bytes, mut rest) = (Vec::new(), name);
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
    canonical(Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&bytes)))
}

/// One name for a file, however it was reached. A `#line` directive may name one that doesn't exist.
pub fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        absolute.components().filter(|part| *part != Component::CurDir).collect()
    })
}
