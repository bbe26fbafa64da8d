//! Preprocesses one source file with the user's compiler, and works out the arguments with which clang must
//! parse the result to see the same code.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::selection::Selection;
use super::text::Source;
use crate::command::arguments::{Arguments, Role};
use crate::command::compiler::{self, Compiler, Language};
use crate::command::interruption;
use crate::paths::canonical;

/// The user's compiler command, as far as preprocessing needs it.
pub struct Preprocessor<'a> {
    pub compiler: &'a Compiler,
    pub arguments: &'a Arguments,
    pub selection: &'a Selection,
    /// A copy of standard input, if that is a source.
    pub input: Option<&'a Path>,
    /// Whether vali adds ThreadSanitizer to the build, which rules out probes in assembly.
    pub is_sanitized: bool,
    /// Options such as `-MD`, for when preprocessing has to write the user's dependency files.
    pub dependency_options: Vec<OsString>,
}

/// What the preprocessor has printed for one file.
pub struct Preprocessed {
    /// The output of `-E -dD -dI`.
    pub text: Vec<u8>,
    /// The output of `-v`: the compiler's version, its full options and its search list.
    pub verbose: Vec<u8>,
}

impl Preprocessor<'_> {
    /// Preprocesses `path` into `folder`. Gives the source, and the arguments with which clang parses
    /// [`Source::analysis`].
    pub fn run(&self, path: &Path, language: Language, folder: &Path) -> Result<(Source, Vec<OsString>)> {
        Ok(self.read(&self.preprocess(path, language, folder)?, language))
    }

    /// The first half of [`Self::run`], which runs the compiler.
    pub fn preprocess(&self, path: &Path, language: Language, folder: &Path) -> Result<Preprocessed> {
        let arguments = self.arguments;
        let preprocessed = folder.join("plain.i");
        interruption::unless_interrupted(|| fs::create_dir_all(folder))?;
        let input = self.input.map(File::open).transpose()?;
        let output = self.compiler.quietly(|command| {
            command.args(arguments.words(&[Role::General, Role::Preprocessor]));
            command.args(&self.dependency_options);
            if let Some(file) = input {
                command.stdin(file);
            }
            // `-dD` and `-dI` keep the `#define` and `#include` lines, and `-v` prints the search list.
            command.args(["-E", "-dD", "-dI", "-v", "-w", "-x", language_name(language)]);
            command.arg(path).arg("-o").arg(&preprocessed)
        })?;
        ensure!(output.status.success(), "{}", compiler::failure_line(&output));
        Ok(Preprocessed { text: fs::read(&preprocessed)?, verbose: output.stderr })
    }

    /// The second half of [`Self::run`].
    pub fn read(&self, preprocessed: &Preprocessed, language: Language) -> (Source, Vec<OsString>) {
        let arguments = self.arguments;
        let folders = search_list(&preprocessed.verbose);
        let system = self.system_folders(&folders);
        let mut source =
            Source::new(&preprocessed.text, &|header| self.selection.is_foreign(header, &system));
        source.dialect.forbids_assembly |= self.is_sanitized
            || arguments.has_word(|word| word.starts_with(b"-flto"))
            || rules_out_assembly(&preprocessed.verbose);
        let reordering = [&b"-fassociative-math"[..], b"-funsafe-math-optimizations", b"-ffp-model=fast"];
        source.dialect.reassociates |= arguments.has_word(|word| reordering.contains(&word));
        source.dialect.has_fma |= source.selects_fma();
        source.dialect.has_fma &= !arguments.has_word(|word| word == b"-ffp-contract=off");
        let clang = clang_arguments(arguments, language, &source, folders);
        (source, clang)
    }

    /// The folders of the search list that hold system headers. One that the user names with `-I` usually
    /// doesn't.
    fn system_folders(&self, search_list: &[PathBuf]) -> Vec<PathBuf> {
        let named_by = |option| -> Vec<PathBuf> {
            let options = self.arguments.0.iter().filter(|argument| argument.role == Role::Preprocessor);
            options
                .filter_map(|argument| argument.value_of(option))
                .map(|folder| canonical(folder.as_ref()))
                .collect()
        };
        let plain = named_by("-I");
        let forced = named_by("-isystem");
        // A folder that is named both ways is a system folder, and so is one that the compiler knows itself.
        let is_system = |folder: &PathBuf| {
            !plain.contains(folder)
                || forced.contains(folder)
                || folder.starts_with("/usr/include")
                || folder == Path::new("/usr/local/include")
        };
        search_list.iter().map(|folder| canonical(folder)).filter(is_system).collect()
    }
}

fn language_name(language: Language) -> &'static str {
    if language == Language::C { "c" } else { "c++" }
}

/// The real compiler's folders for `#include <…>`, as `-v` printed them.
fn search_list(verbose: &[u8]) -> Vec<PathBuf> {
    let lines =
        verbose.split(|byte| *byte == b'\n').skip_while(|line| !line.starts_with(b"#include <...>")).skip(1);
    lines.map_while(|line| Some(PathBuf::from(OsString::from_vec(line.strip_prefix(b" ")?.into())))).collect()
}

/// Whether the output of `-v` shows an option under which probes can't be assembly, or shows no options at all.
/// Unlike the user's arguments, it includes those that an MPI wrapper adds.
fn rules_out_assembly(verbose: &[u8]) -> bool {
    let options = ["-flto", "-masm=", "-inline-asm=", "-mcmodel=", "-fsanitize", "-fsplit-stack", "-mabi="];
    let verbose = String::from_utf8_lossy(verbose);
    let lists =
        verbose.lines().filter(|line| line.starts_with("COLLECT_GCC_OPTIONS=") || line.contains(" -cc1 "));
    let words = Vec::from_iter(lists.flat_map(|line| line.split([' ', '\''])));
    words.is_empty() || words.iter().any(|word| options.iter().any(|option| word.starts_with(option)))
}

/// The prefixes of the options that change what the code means or which macros are defined. clang gets these
/// and `-std=`, but none of the user's other options, which it may not know.
const LANGUAGE_OPTIONS: [&str; 15] = [
    "-ansi",
    "-O",
    "-march=",
    "-mavx",
    "-msse",
    "-mfma",
    "-pthread",
    "-funsigned-char",
    "-fsigned-char",
    "-fshort-enums",
    "-fms-extensions",
    "-fgnu89-inline",
    "-ffast-math",
    "-fno-exceptions",
    "-fno-rtti",
];

/// clang's arguments: the user's language options, and the real compiler's search list for headers.
fn clang_arguments(
    arguments: &Arguments,
    language: Language,
    source: &Source,
    folders: Vec<PathBuf>,
) -> Vec<OsString> {
    let fixed = [
        "-x",
        language_name(language),
        "-Wno-everything",
        "-ferror-limit=0",
        "-nostdlibinc",
        "-fbracket-depth=4096",
    ];
    let dialect = source.dialect;
    let mut words = Vec::from(fixed.map(OsString::from));
    if language == Language::Cxx {
        let standard = [(2021, "2b"), (2018, "20"), (2017, "17"), (2014, "14"), (2011, "11")]
            .iter()
            .find(|(first, _)| dialect.cxx >= *first);
        words.extend([
            format!("-std=gnu++{}", standard.map_or("98", |(_, name)| name)).into(),
            "-fsized-deallocation".into(),
        ]);
    } else {
        // C23 is the default of gcc 15, and has new keywords. Its `va_start` is a builtin that older clangs lack.
        if dialect.c >= 2020 {
            words.extend(["-std=gnu2x".into(), "-D__builtin_c23_va_start=__builtin_va_start".into()]);
        }
        // gcc expands the macros of <stdatomic.h> to builtins that clang accepts only for plain types. The
        // qualifier can be hidden from clang, but the form `_Atomic(int)` can't.
        let has_atomics = source.system_includes.iter().any(|line| line.contains("stdatomic.h"));
        let is_specifier =
            |index: usize| source.token(index) == b"_Atomic" && source.token(index + 1) == b"(";
        if has_atomics && !dialect.is_clang && !(0..source.tokens.len()).any(is_specifier) {
            words.push("-D_Atomic=".into());
        }
    }
    let shapes_code = |word: &&OsString| {
        let is_standard = word.as_bytes().starts_with(b"-std=")
            && word.as_bytes().contains(&b'+') == (language == Language::Cxx);
        is_standard || LANGUAGE_OPTIONS.iter().any(|prefix| word.as_bytes().starts_with(prefix.as_bytes()))
    };
    words.extend(arguments.words(&[Role::General]).into_iter().filter(shapes_code).cloned());

    // libclang's builtin headers take the place of the compiler's private ones, which stay as a last resort.
    let mut private = Vec::new();
    for folder in folders {
        if folder.join("stdarg.h").exists() && folder.join("stddef.h").exists() {
            private.push(folder);
        } else {
            words.extend([if private.is_empty() { "-isystem" } else { "-idirafter" }.into(), folder.into()]);
        }
    }
    words.extend(private.into_iter().flat_map(|folder| ["-idirafter".into(), folder.into()]));
    words
}
