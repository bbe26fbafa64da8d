//! Compiles one source file with probes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::process::Output;

use anyhow::{Result, bail, ensure};
use vali_model::blob;

use super::arguments::{Arguments, Role};
use super::compiler::{self, Compiler, Language};
use super::{interruption, sanitizer, shim, single_pass};
use crate::Selection;
use crate::front::{Source, canonical};
use crate::translate::Translation;

/// Rounds of leaving out the functions that don't compile with probes, before all are left out.
const RETREATS: usize = 6;

/// One compiler command.
pub struct Build<'a> {
    pub compiler: &'a Compiler,
    pub arguments: &'a Arguments,
    pub selection: &'a Selection,
    /// A copy of standard input, if that is a source.
    pub input: Option<&'a Path>,
    pub is_sanitized: bool,
    /// The user's own compile may not run, so preprocessing writes its dependency files.
    pub writes_dependencies: bool,
}

/// A source with its probes.
pub struct Object {
    pub path: PathBuf,
    text: PathBuf,
    language: Language,
    /// Why nothing in it is measured.
    pub refusal: Option<String>,
}

impl Build<'_> {
    /// The preprocessed source, and the arguments with which clang parses its copy.
    pub fn preprocess(
        &self,
        path: &Path,
        language: Language,
        folder: &Path,
    ) -> Result<(Source, Vec<OsString>)> {
        let (compiler, arguments, preprocessed) = (self.compiler, self.arguments, folder.join("plain.i"));
        interruption::unless_interrupted(|| fs::create_dir_all(folder))?;
        let input = self.input.map(File::open).transpose()?;
        let output = compiler.quietly(|command| {
            command.args(arguments.words(&[Role::General, Role::Preprocessor]));
            if self.writes_dependencies {
                command.args(single_pass::dependency_options(arguments, &arguments.object_of(path)));
            }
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

    /// Makes an object in `folder`.
    pub fn object(&self, path: &Path, language: Language, folder: &Path) -> Result<Object> {
        let (compiler, arguments) = (self.compiler, self.arguments);
        let [analysis, text, object] = ["analysis", "probed.i", "probed.o"].map(|n| folder.join(n));
        let (source, clang) = self.preprocess(path, language, folder)?;
        let runtime =
            shim::runtime(compiler, arguments, source.mpi_folder.as_deref().filter(|_| source.has_mpi))?;
        let simd_only =
            arguments.has_word(|word| word.ends_with(b"openmp-simd") && !word.starts_with(b"-fno-"));
        let mut translation = Translation::new(path, source, &analysis, &clang, self.selection, simd_only);
        translation.object_tree = arguments.output().as_deref().and_then(object_tree);
        let refusal = translation.refusal().map(|reason| format!("{reason}; see `vali doctor`"));
        let object = Object { path: object, text, language, refusal };
        for round in 0.. {
            // What is there only for speed is the first to go.
            fs::write(&object.text, translation.instrumented(&runtime, round == 0)?)?;
            let output = self.compile(&object, &object.path)?;
            let has_assembly = round == 0 && translation.source.dialect.takes_assembly();
            if output.status.success() && !(has_assembly && is_bitcode(&fs::read(&object.path)?)) {
                break;
            }
            if round == 0 {
                continue;
            }
            let mut errors = compiler::errors(&output.stderr);
            if round > RETREATS {
                errors.iter_mut().for_each(|error| error.0.clear());
            }
            if !translation.retreat(&errors) {
                bail!("{}", compiler::complaint(&output));
            }
        }
        let mut bytes = fs::read(&object.path)?;
        if is_for_lto(&bytes) {
            bytes.extend(blob::trailer(&translation.model()?));
            fs::write(&object.path, bytes)?;
        }
        Ok(object)
    }

    /// Makes an object from the `empty` source, whose model gives the `reason` why `named` is not measured.
    pub(super) fn object_without_code(
        &self,
        empty: &Path,
        language: Language,
        folder: &Path,
        named: &Path,
        reason: &str,
    ) -> Result<Object> {
        // A header that the command forces in would define its variables a second time.
        let general = self.arguments.0.iter().filter(|argument| argument.role == Role::General);
        // The linker could not join code for link-time optimisation with an ordinary object.
        let general = general.filter(|argument| argument.value_of("-flto").is_none());
        let build = Build { arguments: &Arguments(general.cloned().collect()), ..*self };
        let (source, _) = build.preprocess(empty, language, folder)?;
        let runtime = shim::runtime(self.compiler, self.arguments, None)?;
        let object =
            Object { path: folder.join("note.o"), text: folder.join("note.i"), language, refusal: None };
        fs::write(&object.text, Translation::refused(named, source, reason).instrumented(&runtime, false)?)?;
        let output = build.compile(&object, &object.path)?;
        ensure!(output.status.success(), "{}", compiler::complaint(&output));
        Ok(object)
    }

    fn compile(&self, object: &Object, output: &Path) -> Result<Output> {
        let language = if object.language == Language::C { "cpp-output" } else { "c++-cpp-output" };
        self.compiler.quietly(|command| {
            command.args(sanitizer::compile_arguments().iter().filter(|_| self.is_sanitized));
            command.args(self.arguments.words(&[Role::General]));
            command.args(["-w", "-c", "-x", language]).arg(&object.text).arg("-o").arg(output)
        })
    }

    /// Puts `object` in the place of the plain one.
    pub fn install(&self, object: &Object, output: &Path) -> Result<()> {
        // These options make the object name files beside it, so it must be compiled where it belongs.
        let names_files = [
            &b"-gsplit-dwarf"[..],
            b"--coverage",
            b"-ftest-coverage",
            b"-fprofile-arcs",
            b"-fprofile-generate",
        ];
        if self.arguments.has_word(|word| names_files.iter().any(|option| word.starts_with(option))) {
            let done = self.compile(object, output)?;
            ensure!(done.status.success(), "{}", compiler::complaint(&done));
            return Ok(());
        }
        Ok(replace(output, &object.path)?)
    }
}

/// Gives `output` the contents of `object`.
pub(super) fn replace(output: &Path, object: &Path) -> std::io::Result<()> {
    interruption::unless_interrupted(|| {
        // A compiler cache may have made the plain one a link to its own copy.
        if output.exists() {
            fs::remove_file(output)?;
        }
        fs::copy(object, output).map(drop)
    })
}

/// See [`vali_model::Unit::object_tree`]. Of a relative path such as `../obj/io/read.o`, it is the first named folder.
fn object_tree(output: &Path) -> Option<String> {
    let folder = output.parent()?;
    let first_name = folder.components().position(|part| matches!(part, Component::Normal(_)));
    let top = match first_name.filter(|_| folder.is_relative()) {
        Some(position) => PathBuf::from_iter(folder.components().take(position + 1)),
        None => folder.into(),
    };
    let top = top.canonicalize().ok()?;
    (!top.starts_with(std::env::current_dir().ok()?)).then(|| top.to_string_lossy().into())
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

/// Whether gcc or clang made it for link-time optimisation.
pub(super) fn is_for_lto(object: &[u8]) -> bool {
    is_bitcode(object) || object.windows(9).any(|name| name == b".gnu.lto_")
}

/// Whether clang made it for LTO, which its `-v` doesn't show. The linker would mix up the assembly of two such.
fn is_bitcode(object: &[u8]) -> bool {
    !object.starts_with(b"\x7fELF") || object.windows(10).any(|bytes| bytes == b".llvm.lto\0")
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
