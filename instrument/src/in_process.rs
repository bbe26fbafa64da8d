//! Gives the model of one source file without building an object. Tests in other crates use it to get
//! a [`Unit`] from real C or C++ in a fraction of a second.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use vali_front::{Arguments, Compiler, Language, Preprocessor, Selection, on_large_stack};
use vali_model::Unit;

use crate::translate::Translation;

/// The model that `vali-cc FLAGS -c PATH` would embed in its object, if every function compiled with probes.
///
/// A file whose name ends in `.c` is C, and any other is C++. The compiler that `VALI_CC` or `VALI_CXX` names
/// preprocesses it. `VALI_INCLUDE` and `VALI_EXCLUDE` are ignored, and a file that libclang can't parse is an
/// error. Many threads may call this at once, and none needs a large stack.
pub fn model_of_file(path: &Path, flags: &[&str]) -> Result<Unit> {
    with_translation(path, flags, |translation| Ok(translation.unit()))
}

/// Translates a file and hands the result to `inspect`, on a stack that is large enough for its trees.
pub(crate) fn with_translation<T: Send>(
    path: &Path,
    flags: &[&str],
    inspect: impl FnOnce(&mut Translation) -> Result<T> + Send,
) -> Result<T> {
    let is_c = path.extension().is_some_and(|extension| extension == "c");
    let language = if is_c { Language::C } else { Language::Cxx };
    let words: Vec<OsString> = flags.iter().map(OsString::from).collect();
    let preprocessor = Preprocessor {
        compiler: &Compiler::from_environment(language),
        arguments: &Arguments::parse(&words, !is_c),
        selection: &Selection::default(),
        input: None,
        is_sanitized: false,
        dependency_options: Vec::new(),
    };
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    on_large_stack(|| {
        let mut translation = Translation::of_file(&preprocessor, path, language, scratch.path())?;
        if let Some(reason) = &translation.refusal {
            bail!("{reason}");
        }
        inspect(&mut translation)
    })
    .with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_includes_mpi_gives_its_functions_and_constants() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("main.c");
        std::fs::write(&path, "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) + N; }\n").unwrap();
        let unit = model_of_file(&path, &["-DN=1"]).unwrap();
        assert_eq!(unit.functions.len(), 1);
        assert_eq!(unit.functions[0].name, "main");
        assert!(unit.mpi.is_some());
    }
}
