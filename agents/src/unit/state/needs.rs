//! What a file of tests must declare for a state to load, and which of a program's names a test can use at all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use vali_front::compile_db::{is_header, is_source};

use super::types::{Global, Linkage, ProgramTypes, Record, Shape, Type};
use crate::unit::build::exports::Export;

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The used fields of each record, with their offsets.
    pub records: BTreeMap<String, BTreeSet<(u64, String)>>,
    pub globals: BTreeMap<String, Global>,
    pub symbols: BTreeSet<String>,
    /// The static names among those globals and symbols, apart from the variables of the subject.
    pub exports: BTreeSet<Export>,
    /// The files that define those records, and the headers of a set-up.
    pub files: IndexSet<PathBuf>,
    /// The `#include` lines of system headers, and the `#define` lines, that a set-up needs.
    pub directives: IndexSet<String>,
    /// The declarations of what a set-up uses, and only a source other than the subject declares.
    pub declarations: IndexSet<String>,
    /// The contents of the decks that a set-up writes, by the names of their constants.
    pub decks: BTreeMap<String, Vec<u8>>,
}

impl Needs {
    pub fn add(&mut self, other: &Needs) {
        for (name, fields) in &other.records {
            self.records.entry(name.clone()).or_default().extend(fields.iter().cloned());
        }
        self.globals.extend(other.globals.clone());
        self.symbols.extend(other.symbols.iter().cloned());
        self.declarations.extend(other.declarations.iter().cloned());
        self.decks.extend(other.decks.clone());
        self.directives.extend(other.directives.iter().cloned());
        self.exports.extend(other.exports.iter().cloned());
        self.files.extend(other.files.iter().cloned());
    }

    /// Adds a global as [`Visibility::global`] gives it.
    pub fn add_global(&mut self, global: Global) {
        self.exports.extend(global.export.clone());
        self.globals.insert(global.name.clone(), global);
    }

    /// Whether a test has to see inside `subject`, for a type or a static variable that only that file has.
    pub fn has_private_part_of(&self, subject: &Path) -> bool {
        let is_declared_there = |global: &Global| global.file.as_ref().is_some_and(|file| **file == subject);
        self.files.contains(subject) || self.globals.values().any(is_declared_there)
    }
}

/// The names that a test of one file, the subject, can use.
#[derive(Clone, Copy)]
pub struct Visibility<'a> {
    pub subject: &'a Path,
}

impl Visibility<'_> {
    pub fn has_record(self, record: &Record) -> bool {
        let is_includable = |file: &Path| file == self.subject || is_header(file) || !is_source(file);
        record.name.is_none() || record.file.as_ref().is_some_and(|file| is_includable(file))
    }

    /// The global as a test knows it, if a test can give it a value. A static variable of another source then has the name
    /// of its export, and any other has no export.
    pub fn global(self, types: &ProgramTypes, global: &Global) -> Option<Global> {
        let is_in = |test: &dyn Fn(&Path) -> bool| global.file.as_ref().is_some_and(|file| test(file));
        let is_declared = is_in(&|file| file == self.subject || is_header(file));
        let mut innermost = global.ty;
        for _ in 0..8 {
            if let Shape::Pointer { target: inner, .. } | Shape::Array(inner) = types.types[innermost].shape {
                innermost = inner;
            }
        }
        let can_be_declared = global.declaration.is_some()
            && !matches!(&types.types[innermost].shape, Shape::Record(record) if !self.has_record(record));
        let is_reference = matches!(types.types[global.ty].shape, Shape::Pointer { is_reference: true, .. });
        if global.is_const || is_reference || matches!(types.types[global.ty].shape, Shape::Untouchable) {
            return None;
        }
        let is_nameable = match global.linkage {
            Linkage::External => is_declared || can_be_declared,
            Linkage::Member => is_declared && !global.name.contains([',', ' ']),
            Linkage::File => is_in(&|file| file == self.subject),
            Linkage::Function => false,
        };
        if is_nameable {
            return Some(Global { export: None, ..global.clone() });
        }
        let export = global.export.as_ref().filter(|_| global.linkage == Linkage::File)?;
        let (alias, plain_name) = (export.alias(), global.name.rsplit("::").next()?);
        let declaration = match (&global.declaration, &types.types[global.ty]) {
            (Some(declaration), _) if can_be_declared => with_name(declaration, plain_name, &alias)?,
            // A type that only that source has is kept as bytes.
            (_, Type { shape: Shape::Pointer { offset: 0, .. }, size: 8, .. }) => format!("char *{alias}"),
            (_, Type { shape: Shape::Record(_) | Shape::Array(_), size, .. }) => {
                format!("char {alias}[{size}]")
            }
            _ => return None,
        };
        Some(Global {
            name: alias,
            declaration: Some(declaration),
            linkage: Linkage::External,
            ..global.clone()
        })
    }
}

/// A declaration with another name for what it declares. A struct may have the old name too, and comes earlier.
fn with_name(declaration: &str, old: &str, new: &str) -> Option<String> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole = |at: &usize| {
        !declaration[..*at].ends_with(is_word) && !declaration[at + old.len()..].starts_with(is_word)
    };
    let at = declaration.rmatch_indices(old).map(|(at, _)| at).find(is_whole)?;
    Some(format!("{}{new}{}", &declaration[..at], &declaration[at + old.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_declared_name_is_replaced() {
        let renamed =
            ["timer timer[2]", "int (*timer)(timer_t)"].map(|text| with_name(text, "timer", "x").unwrap());
        assert_eq!(renamed, ["timer x[2]", "int (*x)(timer_t)"]);
    }
}
