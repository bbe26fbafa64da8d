//! Finds the user's other files that a test program needs, from the symbols that its link lacks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSymbol};

use super::compiler::{BuildCache, BuildError};
use super::link_inputs::{LinkInputs, Part};
use crate::unit::cxx::mentions;
use vali_front::compile_db::Sources;

/// How many files are compiled in search of one symbol.
const MAX_TRIES: usize = 24;
pub const MAX_PARTS: usize = 500;

#[derive(Default)]
struct Symbols {
    defined: HashSet<String>,
    has_mpi: bool,
}

pub struct DependencyFinder<'a> {
    sources: &'a Sources,
    others: Vec<PathBuf>,
    texts: HashMap<PathBuf, String>,
}

/// As GNU's linkers and LLVM's name them.
fn undefined(error: &BuildError) -> BTreeSet<&str> {
    let marks = ["undefined reference to ", "undefined symbol: "];
    let lines = error.messages.lines().filter_map(|line| marks.iter().find_map(|mark| line.split_once(mark)));
    lines.map(|(_, name)| name.trim_matches(['`', '\'', ' '])).collect()
}

/// The symbol itself, or the words that a mangled one starts with: its namespaces, class and name.
fn words(symbol: &str) -> Vec<&str> {
    let Some(mangled) = symbol.strip_prefix("_Z") else { return vec![symbol] };
    let (mut rest, mut words) = (mangled.trim_start_matches(|c: char| !c.is_ascii_digit()), Vec::new());
    loop {
        let tail = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let Some((word, tail)) =
            rest[..rest.len() - tail.len()].parse().ok().and_then(|length| tail.split_at_checked(length))
        else {
            return words;
        };
        words.push(word);
        rest = tail;
        if !mangled.starts_with('N') {
            return words;
        }
    }
}

fn symbols(object: &Path) -> Symbols {
    let bytes = std::fs::read(object).unwrap_or_default();
    let Ok(file) = object::File::parse(&*bytes) else { return Symbols::default() };
    let globals = || file.symbols().filter(ObjectSymbol::is_global);
    Symbols {
        defined: globals()
            .filter(|own| !own.is_undefined())
            .filter_map(|own| own.name().ok().map(String::from))
            .collect(),
        has_mpi: globals()
            .any(|own| own.is_undefined() && own.name().is_ok_and(|name| name.starts_with("MPI_"))),
    }
}

impl<'a> DependencyFinder<'a> {
    pub fn new(sources: &'a Sources, subject: &Path) -> DependencyFinder<'a> {
        DependencyFinder { sources, others: sources.others(subject), texts: HashMap::new() }
    }

    /// The files that name the symbol, first those that do so at the start of a line, as definitions do.
    fn suspects(&mut self, symbol: &str) -> Vec<PathBuf> {
        let Some(word) = words(symbol).pop() else { return Vec::new() };
        let mut found = Vec::new();
        for file in &self.others {
            let read = || String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
            let text = self.texts.entry(file.clone()).or_insert_with(read);
            let is_outer = |line: &str| {
                !line.starts_with([' ', '\t']) && !line.starts_with("extern") && mentions(line, word)
            };
            // A macro may paste a name together, so the other files stay in the list.
            found.push((
                !text.contains(word),
                !text.contains(word) || !text.lines().any(is_outer),
                file.clone(),
            ));
        }
        found.sort_by_key(|(is_absent, is_inner, _)| (*is_absent, *is_inner));
        found.into_iter().take(MAX_TRIES).map(|(.., file)| file).collect()
    }

    /// Adds files that define what the link lacks. Returns whether there were any.
    pub fn extend(
        &mut self,
        build_cache: &BuildCache,
        link_inputs: &mut LinkInputs,
        error: &BuildError,
    ) -> Result<bool> {
        let (before, mut defined) = (link_inputs.parts.len(), HashSet::new());
        for symbol in undefined(error) {
            if defined.contains(symbol) || link_inputs.parts.len() >= MAX_PARTS {
                continue;
            }
            for file in self.suspects(symbol) {
                let compilation = self.sources.compilation(&file).ok();
                let Some(compilation) =
                    compilation.filter(|_| link_inputs.parts.iter().all(|part| part.file != file))
                else {
                    continue;
                };
                let Ok(object) = build_cache.object(link_inputs, &Part::new(&compilation, false))? else {
                    continue;
                };
                let own = symbols(&object);
                if own.defined.contains(symbol) {
                    link_inputs.add(Part::new(&compilation, own.defined.contains("main")), own.has_mpi);
                    defined.extend(own.defined);
                    break;
                }
            }
            if !defined.contains(symbol) {
                return Ok(false);
            }
        }
        Ok(link_inputs.parts.len() > before)
    }
}

/// The first symbol that the link lacks, as its source names it.
pub fn missing(error: &BuildError) -> Option<String> {
    undefined(error).first().map(|symbol| words(symbol).join("::"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mangled_symbol_gives_its_own_name_last() {
        assert_eq!(super::words("_Z4ddotiPK6Matrix"), ["ddot"]);
        assert_eq!(super::words("_ZNK4grid5Field4normEv"), ["grid", "Field", "norm"]);
        assert_eq!(super::words("halo_2d"), ["halo_2d"]);
    }
}
