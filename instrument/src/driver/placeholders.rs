//! Handles the sources that can get no probes, such as Fortran or assembly. Each gets a *placeholder*: an
//! object with no code, whose model has the source's name and the reason, so that reports can list it as not
//! measured.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use vali_front::arguments::{Argument, Role};
use vali_front::{Language, canonical, compiler, interruption};

use super::object::{Build, Object, is_for_lto, replace};
use super::process::start;

/// Why vali can't measure an input, if that is source code. It is `None` for objects and libraries, and for C
/// and C++ that don't come from a pipe.
pub fn reason_not_to_measure(argument: &Argument) -> Option<&'static str> {
    if argument.role != Role::Input {
        return None;
    }
    let kind = argument.language.as_deref().or(argument.path().extension())?.to_str()?.to_ascii_lowercase();
    Some(match &*kind {
        "i" | "ii" | "cpp-output" | "c++-cpp-output" => "it is preprocessed already",
        "s" | "sx" | "assembler" | "assembler-with-cpp" => "it is assembly",
        "f" | "for" | "ftn" | "fpp" | "f77" | "f90" | "f95" | "f03" | "f08" => "it is Fortran",
        "f77-cpp-input" | "f95-cpp-input" => "it is Fortran",
        "cu" | "cuda" | "hip" | "m" | "mm" | "objective-c" | "objective-c++" => "it is neither C nor C++",
        "c" | "cc" | "cpp" | "cxx" | "c++" if is_pipe(argument) => {
            "it comes from a pipe, which can be read only once"
        }
        _ => return None,
    })
}

fn is_pipe(argument: &Argument) -> bool {
    fs::metadata(argument.path()).is_ok_and(|metadata| metadata.file_type().is_fifo())
}

pub fn is_piped_source(argument: &Argument) -> bool {
    reason_not_to_measure(argument).is_some() && is_pipe(argument)
}

impl Build<'_> {
    /// Compiles one input of a link command to `object`, without probes and with its diagnostics.
    pub fn compile_plain(&self, source: &Argument, object: &Path) -> Result<ExitStatus> {
        let mut command = self.compiler.command();
        command.args(self.arguments.words(&[Role::General, Role::Preprocessor, Role::Report]));
        command.args(source.language.iter().flat_map(|language| ["-x".as_ref(), language.as_os_str()]));
        command.arg("-c").arg(source.path()).arg("-o").arg(object);
        Ok(start(self.compiler, &mut command)?.wait()?)
    }

    /// Compiles the placeholder for `source` in `folder`. There is none if the user's filters leave `source`
    /// out.
    pub fn placeholder(&self, source: &Path, reason: &str, folder: &Path) -> Result<Option<Object>> {
        let name = if source.is_file() { canonical(source) } else { std::path::absolute(source)? };
        if !self.selection.measures(&name) {
            return Ok(None);
        }
        let empty = folder.join("note.c");
        interruption::unless_interrupted(|| fs::create_dir_all(folder).and_then(|()| fs::write(&empty, "")))?;
        let build = Build { input: None, is_single_pass: false, ..*self };
        // Options such as `-std=c++17` suit only one of the two languages.
        let compile = |language| build.object_without_code(&empty, language, folder, &name, reason);
        compile(Language::C).or_else(|_| compile(Language::Cxx)).map(Some)
    }
}

/// Adds `placeholder` to the plain object at `output`, by a partial link. That object stays as it is on
/// failure.
pub fn attach(placeholder: &Object, output: &Path) -> Result<()> {
    for object in [output, &placeholder.path] {
        ensure!(!is_for_lto(&fs::read(object)?), "it is compiled for link-time optimisation");
    }
    let joined = placeholder.path.with_file_name("joined.o");
    let mut linker = Command::new("ld");
    linker.arg("-r").arg(std::path::absolute(output)?).arg(&placeholder.path).arg("-o").arg(&joined);
    let linked = compiler::output_of(&mut linker)?;
    ensure!(linked.status.success(), "{}", compiler::failure_line(&linked));
    Ok(replace(output, &joined)?)
}
