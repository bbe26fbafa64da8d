//! Preprocesses one source file with the user's compiler, and works out how clang must parse the result.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::arguments::{Arguments, Role};
use crate::compiler::{self, Compiler, Language};
use crate::interruption;
use crate::selection::Selection;
use crate::source::{Source, canonical};

/// The user's compiler command, as far as preprocessing needs it.
pub struct Preprocessor<'a> {
    pub compiler: &'a Compiler,
    pub arguments: &'a Arguments,
    pub selection: &'a Selection,
    /// A copy of standard input, if that is a source.
    pub input: Option<&'a Path>,
    pub is_sanitized: bool,
    /// Options such as `-MD`, for when preprocessing has to write the user's dependency files.
    pub dependency_options: Vec<OsString>,
}

impl Preprocessor<'_> {
    /// The preprocessed source, and the arguments with which clang parses its copy.
    pub fn run(&self, path: &Path, language: Language, folder: &Path) -> Result<(Source, Vec<OsString>)> {
        let (compiler, arguments, preprocessed) = (self.compiler, self.arguments, folder.join("plain.i"));
        interruption::unless_interrupted(|| fs::create_dir_all(folder))?;
        let input = self.input.map(File::open).transpose()?;
        let output = compiler.quietly(|command| {
            command.args(arguments.words(&[Role::General, Role::Preprocessor]));
            command.args(&self.dependency_options);
            input.into_iter().for_each(|file| _ = command.stdin(file));
            command
                .args(["-E", "-dD", "-dI", "-v", "-w", "-x", name(language)])
                .arg(path)
                .arg("-o")
                .arg(&preprocessed)
        })?;
        ensure!(output.status.success(), "{}", compiler::complaint(&output));

        let folders = search_list(&output.stderr);
        let named = |option| {
            let own = arguments.0.iter().filter(|argument| argument.role == Role::Preprocessor);
            Vec::from_iter(
                own.filter_map(|argument| argument.value_of(option)).map(|folder| canonical(folder.as_ref())),
            )
        };
        // A folder that is named both ways is a system folder, and so is one that the compiler knows itself.
        let (plain, forced) = (named("-I"), named("-isystem"));
        let is_system = |folder: &PathBuf| {
            !plain.contains(folder)
                || forced.contains(folder)
                || folder.starts_with("/usr/include")
                || folder == Path::new("/usr/local/include")
        };
        let system = Vec::from_iter(folders.iter().map(|folder| canonical(folder)).filter(is_system));
        let mut source =
            Source::new(&fs::read(&preprocessed)?, &|header| self.selection.is_foreign(header, &system));
        source.dialect.is_unusual |= self.is_sanitized
            || arguments.has_word(|word| word.starts_with(b"-flto"))
            || rules_out_assembly(&output.stderr);
        let reordering = [&b"-fassociative-math"[..], b"-funsafe-math-optimizations", b"-ffp-model=fast"];
        source.dialect.reassociates |= arguments.has_word(|word| reordering.contains(&word));
        source.dialect.has_fma &= !arguments.has_word(|word| word == b"-ffp-contract=off");
        let clang = clang_arguments(arguments, language, source.dialect.cxx, folders);
        Ok((source, clang))
    }
}

fn name(language: Language) -> &'static str {
    if language == Language::C { "c" } else { "c++" }
}

/// The real compiler's folders for `#include <…>`, as `-v` printed them.
fn search_list(verbose: &[u8]) -> Vec<PathBuf> {
    let lines =
        verbose.split(|byte| *byte == b'\n').skip_while(|line| !line.starts_with(b"#include <...>")).skip(1);
    lines.map_while(|line| Some(PathBuf::from(OsString::from_vec(line.strip_prefix(b" ")?.into())))).collect()
}

/// Whether the compiler has an option under which probes can't be assembly. `-v` shows an MPI wrapper's too.
fn rules_out_assembly(verbose: &[u8]) -> bool {
    let options = ["-flto", "-masm=", "-inline-asm=", "-mcmodel=", "-fsanitize", "-fsplit-stack", "-mabi="];
    let verbose = String::from_utf8_lossy(verbose);
    let lists =
        verbose.lines().filter(|line| line.starts_with("COLLECT_GCC_OPTIONS=") || line.contains(" -cc1 "));
    let words = Vec::from_iter(lists.flat_map(|line| line.split([' ', '\''])));
    words.is_empty() || words.iter().any(|word| options.iter().any(|option| word.starts_with(option)))
}

/// The user's language options, and the real compiler's header search list. `year` is that of its C++ standard.
fn clang_arguments(
    arguments: &Arguments,
    language: Language,
    year: u32,
    folders: Vec<PathBuf>,
) -> Vec<OsString> {
    let fixed =
        ["-x", name(language), "-Wno-everything", "-ferror-limit=0", "-nostdlibinc", "-fbracket-depth=4096"];
    let mut words = Vec::from(fixed.map(OsString::from));
    if language == Language::Cxx {
        let standard = [(2021, "2b"), (2018, "20"), (2017, "17"), (2014, "14"), (2011, "11")]
            .iter()
            .find(|(first, _)| year >= *first);
        words.extend([
            format!("-std=gnu++{}", standard.map_or("98", |(_, name)| name)).into(),
            "-fsized-deallocation".into(),
        ]);
    }
    let shapes_code = |word: &&OsString| {
        let known = [
            "-ansi",
            "-O",
            "-march=",
            "-mavx",
            "-msse",
            "-mfma",
            "-pthread",
            "-funsigned-char",
            "-fsigned-char",
        ];
        let also = [
            "-fshort-enums",
            "-fms-extensions",
            "-fgnu89-inline",
            "-ffast-math",
            "-fno-exceptions",
            "-fno-rtti",
        ];
        let is_standard = word.as_bytes().starts_with(b"-std=")
            && word.as_bytes().contains(&b'+') == (language == Language::Cxx);
        is_standard || known.iter().chain(&also).any(|prefix| word.as_bytes().starts_with(prefix.as_bytes()))
    };
    words.extend(arguments.words(&[Role::General]).into_iter().filter(shapes_code).cloned());

    // libclang's own headers take the place of the compiler's private ones, which stay as a last resort.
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
