//! What a file of tests must declare for a state to load, and which of a program's names a test can use at all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use vali_front::compile_db::{is_header, is_source};

use super::types::{Global, Linkage, ProgramTypes, Record, Shape};

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The used fields of each record, with their offsets.
    pub records: BTreeMap<String, BTreeSet<(u64, String)>>,
    pub globals: BTreeMap<String, Global>,
    pub symbols: BTreeSet<String>,
    /// The files that define those records, and the headers of a set-up.
    pub files: IndexSet<PathBuf>,
    /// The `#include` lines of system headers, and the `#define` lines, that a set-up needs.
    pub directives: IndexSet<String>,
}

impl Needs {
    pub fn add(&mut self, other: &Needs) {
        for (name, fields) in &other.records {
            self.records.entry(name.clone()).or_default().extend(fields.iter().cloned());
        }
        self.globals.extend(other.globals.clone());
        self.symbols.extend(other.symbols.iter().cloned());
        self.directives.extend(other.directives.iter().cloned());
        self.files.extend(other.files.iter().cloned());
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

    /// Whether a test can give the global a value.
    pub fn has_global(self, types: &ProgramTypes, global: &Global) -> bool {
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
        let is_nameable = match global.linkage {
            Linkage::External => is_declared || can_be_declared,
            Linkage::Member => is_declared && !global.name.contains([',', ' ']),
            Linkage::File => is_in(&|file| file == self.subject),
            Linkage::Function => false,
        };
        is_nameable
            && !global.is_const
            && !is_reference
            && !matches!(types.types[global.ty].shape, Shape::Untouchable)
    }
}
