//! Finds the user's other files that a test program needs, from the symbols that its link lacks. The files whose
//! text has a symbol's name are compiled, likeliest first, until one's object defines the symbol.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cpp_demangle::{DemangleOptions, Symbol};
use object::{Object, ObjectSymbol};
use vali_front::compile_db::BuildSettings;
use vali_model::mpi;

use super::compiler::BuildCache;
use super::error::BuildError;
use super::link_inputs::{LinkInputs, SourceFile};
use crate::unit::cxx::{mentions, words};

/// How many files are compiled in search of one symbol.
const MAX_TRIES: usize = 24;
/// How many of the user's files one test program may be linked with.
const MAX_SOURCES: usize = 500;

/// How likely a file is to define a name, to judge by its text. The likeliest comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likelihood {
    /// The name is on a line that is not indented, as in a definition.
    AtTopLevel,
    Mentioned,
    /// It may still define it, since a macro can paste a name together.
    Absent,
}

/// What an object's symbol table says.
struct Symbols {
    defined: HashSet<String>,
    calls_mpi: bool,
}

pub struct DependencyFinder<'a> {
    sources: &'a BuildSettings,
    /// The user's files other than the file under test.
    other_files: Vec<PathBuf>,
    /// The texts of the files that have been read.
    texts: HashMap<PathBuf, String>,
}

impl<'a> DependencyFinder<'a> {
    pub fn new(sources: &'a BuildSettings, subject: &Path) -> DependencyFinder<'a> {
        DependencyFinder { sources, other_files: sources.other_sources(subject), texts: HashMap::new() }
    }

    /// Adds to `link_inputs` the files that define what the failed link lacks.
    /// Returns whether there is a file for every symbol, so that the link is worth another try.
    pub fn add_missing(
        &mut self,
        build_cache: &BuildCache,
        link_inputs: &mut LinkInputs,
        error: &BuildError,
    ) -> Result<bool> {
        let mut defined = HashSet::new();
        for symbol in error.undefined_symbols() {
            if defined.contains(symbol) || link_inputs.sources.len() >= MAX_SOURCES {
                continue;
            }
            match self.add_definition(build_cache, link_inputs, symbol)? {
                Some(symbols) => defined.extend(symbols),
                None => return Ok(false),
            }
        }
        Ok(!defined.is_empty())
    }

    /// Adds the file that defines `symbol`, if there is one, and returns all that it defines.
    fn add_definition(
        &mut self,
        build_cache: &BuildCache,
        link_inputs: &mut LinkInputs,
        symbol: &str,
    ) -> Result<Option<HashSet<String>>> {
        for file in self.likeliest_files(&word_to_look_for(symbol)) {
            if let Some(defined) =
                self.add_if(build_cache, link_inputs, &file, &|defined| defined.contains(symbol))?
            {
                return Ok(Some(defined));
            }
        }
        Ok(None)
    }

    /// Adds `file` if it is new, compiles, and defines symbols that are wanted. It then returns those symbols.
    pub fn add_if(
        &self,
        build_cache: &BuildCache,
        link_inputs: &mut LinkInputs,
        file: &Path,
        is_wanted: &dyn Fn(&HashSet<String>) -> bool,
    ) -> Result<Option<HashSet<String>>> {
        if link_inputs.sources.iter().any(|source| source.file == file) {
            return Ok(None);
        }
        let log = |error: &anyhow::Error| tracing::debug!("{} is not linked in: {error:#}", file.display());
        let Ok(compilation) = self.sources.compilation(file).inspect_err(log) else { return Ok(None) };
        // A file that doesn't compile is of no use, and the build cache has logged why.
        let Ok(object) = build_cache.object(link_inputs, &SourceFile::new(&compilation, false))? else {
            return Ok(None);
        };
        let symbols =
            read_symbols(&object).inspect_err(log).ok().filter(|symbols| is_wanted(&symbols.defined));
        let Some(Symbols { defined, calls_mpi }) = symbols else { return Ok(None) };
        link_inputs.add(SourceFile::new(&compilation, defined.contains("main")), calls_mpi);
        Ok(Some(defined))
    }

    fn likeliest_files(&mut self, word: &str) -> Vec<PathBuf> {
        let mut files = self.other_files.clone();
        files.sort_by_cached_key(|file| {
            likelihood(self.texts.entry(file.clone()).or_insert_with(|| read_or_empty(file)), word)
        });
        files.truncate(MAX_TRIES);
        files
    }
}

fn read_or_empty(file: &Path) -> String {
    let bytes =
        std::fs::read(file).inspect_err(|error| tracing::debug!("cannot read {}: {error}", file.display()));
    vali_model::decode_text(&bytes.unwrap_or_default()).into_owned()
}

fn likelihood(text: &str, word: &str) -> Likelihood {
    let may_define =
        |line: &str| !line.starts_with([' ', '\t']) && !line.starts_with("extern") && mentions(line, word);
    if !text.contains(word) {
        Likelihood::Absent
    } else if text.lines().any(may_define) {
        Likelihood::AtTopLevel
    } else {
        Likelihood::Mentioned
    }
}

fn read_symbols(object: &Path) -> Result<Symbols> {
    let bytes = std::fs::read(object)?;
    let file = object::File::parse(&*bytes).context("its object can't be parsed")?;
    let mut symbols = Symbols { defined: HashSet::new(), calls_mpi: false };
    for symbol in file.symbols().filter(ObjectSymbol::is_global) {
        let Ok(name) = symbol.name() else { continue };
        if symbol.is_undefined() {
            symbols.calls_mpi |= mpi::is_mpi_name(name);
        } else {
            symbols.defined.insert(name.into());
        }
    }
    Ok(symbols)
}

/// A symbol as source code names it, with its namespaces and class but without its parameters.
pub fn source_name(symbol: &str) -> String {
    // Without this prefix, a C function such as `f` would be read as the mangled type `float`.
    let mangled =
        Some(symbol).filter(|symbol| symbol.starts_with("_Z")).and_then(|symbol| Symbol::new(symbol).ok());
    let options = DemangleOptions::new().no_params().no_return_type();
    mangled.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| symbol.into())
}

/// The word that the definition of `symbol` must have: its last name. For an operator of a class, it is the class.
fn word_to_look_for(symbol: &str) -> String {
    // Template arguments and tags such as `[abi:cxx11]` are not in the definition's text.
    let mut name = String::new();
    let mut depth = 0;
    for c in source_name(symbol).chars() {
        match c {
            '<' | '[' => depth += 1,
            '>' | ']' => depth -= 1,
            _ if depth == 0 => name.push(c),
            _ => {}
        }
    }
    words(&name).take_while(|word| *word != "operator").last().unwrap_or("operator").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_named_as_in_the_source() {
        assert_eq!(source_name("_Z4ddotiPK6Matrix"), "ddot");
        assert_eq!(source_name("_ZNK4grid5Field4normEv"), "grid::Field::norm");
        assert_eq!(source_name("halo_2d"), "halo_2d");
        assert_eq!(source_name("f"), "f");
    }

    #[test]
    fn a_definition_is_looked_for_by_its_last_name_or_by_its_class() {
        for (symbol, word) in [
            ("_ZNK4grid5Field4normEv", "norm"),
            ("_ZN4MeshC1Ei", "Mesh"),
            ("_ZN4MeshD1Ev", "Mesh"),
            ("_ZTV4Mesh", "Mesh"),
            ("_Z5labelB5cxx11i", "label"),
            ("_Z3sumI4CellEvPT_", "sum"),
            ("_ZN3BoxIiE3getEv", "get"),
            ("_ZNK3VecltERKS_", "Vec"),
            ("_ZplRK3VecS1_", "operator"),
        ] {
            assert_eq!(word_to_look_for(symbol), word, "{symbol}");
        }
    }
}
