//! Compiles one source file with probes.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Output;

use anyhow::{Result, bail, ensure};
use vali_front::Preprocessor;
use vali_model::blob;

use super::{sanitizer, shim, single_pass};
use crate::translate::Translation;
use vali_front::Selection;
use vali_front::arguments::{Arguments, Role};
use vali_front::compiler::{self, Compiler, Language};
use vali_front::interruption;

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
    /// The preprocessor for the source at `path`.
    fn preprocessor(&self, path: &Path) -> Preprocessor<'_> {
        let Build { compiler, arguments, selection, input, is_sanitized, writes_dependencies } = *self;
        let dependency_options = if writes_dependencies {
            single_pass::dependency_options(arguments, &arguments.object_of(path))
        } else {
            Vec::new()
        };
        Preprocessor { compiler, arguments, selection, input, is_sanitized, dependency_options }
    }

    /// Makes an object in `folder`.
    pub fn object(&self, path: &Path, language: Language, folder: &Path) -> Result<Object> {
        let (compiler, arguments) = (self.compiler, self.arguments);
        let [text, object] = ["probed.i", "probed.o"].map(|name| folder.join(name));
        let mut translation = Translation::of_file(&self.preprocessor(path), path, language, folder)?;
        let source = &translation.source;
        let runtime =
            shim::runtime(compiler, arguments, source.mpi_folder.as_deref().filter(|_| source.has_mpi))?;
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
        let (source, _) = build.preprocessor(empty).run(empty, language, folder)?;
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

/// Whether gcc or clang made it for link-time optimisation.
pub(super) fn is_for_lto(object: &[u8]) -> bool {
    is_bitcode(object) || object.windows(9).any(|name| name == b".gnu.lto_")
}

/// Whether clang made it for LTO, which its `-v` doesn't show. The linker would mix up the assembly of two such.
fn is_bitcode(object: &[u8]) -> bool {
    !object.starts_with(b"\x7fELF") || object.windows(10).any(|bytes| bytes == b".llvm.lto\0")
}
