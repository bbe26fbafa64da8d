//! Lets tests reach the static variables and functions of any source, which a recorded state may need. Such a source is
//! compiled through an *access file*, which includes it and gives each of those names a second, external one:
//!
//! ```c
//! #include "parallel.c"
//! extern __typeof__(myRank) myRank_in_parallel __attribute__((alias("myRank")));
//! ```

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::link_inputs::{SourceFile, stem};

/// A static variable or function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Export {
    /// The source that defines it.
    pub file: PathBuf,
    /// Its name with its namespaces.
    pub name: String,
    /// The linker's name for it.
    pub symbol: String,
}

impl Export {
    /// The name by which tests know it.
    pub fn alias(&self) -> String {
        format!("{}_in_{}", self.name.replace("::", "_"), stem(&self.file))
    }

    fn definition(&self, is_cxx: bool) -> String {
        let Export { name, symbol, .. } = self;
        let linkage = if is_cxx { " \"C\"" } else { "" };
        format!("extern{linkage} __typeof__({name}) {} __attribute__((alias(\"{symbol}\")));\n", self.alias())
    }
}

/// The lines that export those of `exports` that `file` defines. They must come after its own text.
pub fn definitions(exports: &BTreeSet<Export>, file: &Path, is_cxx: bool) -> String {
    exports.iter().filter(|export| export.file == file).map(|export| export.definition(is_cxx)).collect()
}

/// The start of the access file of `file`.
pub fn access_file_head(file: &str) -> String {
    format!("/* Lets the tests reach what is static in {file}. */\n#include \"{file}\"\n\n")
}

impl SourceFile {
    /// How `access_file` is compiled in the place of this file.
    pub fn replaced_by(&self, access_file: PathBuf) -> SourceFile {
        let mut source = SourceFile { file: access_file, ..self.clone() };
        let folder = self.file.parent().unwrap_or(&self.file);
        source.options.push(vec!["-iquote".into(), folder.to_string_lossy().into()]);
        source
    }

    /// The ending of the name of its access file.
    pub fn access_ending(&self) -> &'static str {
        if self.is_cxx { "_access.cpp" } else { "_access.c" }
    }
}
