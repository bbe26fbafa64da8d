//! How files and functions are named in reports and in element ids.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use vali_model::{FileId, FunctionId, Place, Program, Table};

pub struct Names<'a> {
    pub program: &'a Program,
    /// Files below it are named relative to it.
    base: PathBuf,
    /// Stays the same when other functions are edited, or the checkout moves.
    keys: Table<FunctionId, String>,
    starts: BTreeMap<(FileId, u32), FunctionId>,
}

impl<'a> Names<'a> {
    // REMOVE-AFTER-MERGE: this touches the file system; callers canonicalize the folder and use `relative_to`.
    pub fn new(program: &'a Program, base: &Path) -> Self {
        Names::relative_to(program, &base.canonicalize().unwrap_or_else(|_| base.into()))
    }

    /// `base` must be a canonical path, as the paths in `program` are.
    pub fn relative_to(program: &'a Program, base: &Path) -> Self {
        let mut taken = HashMap::<String, usize>::new();
        let key = |function: &vali_model::Function| {
            let key =
                format!("{}:{}", function.files[0].rsplit('/').next().unwrap_or_default(), function.name);
            let count = taken.entry(key.clone()).or_default();
            *count += 1;
            format!("{key}#{count}")
        };
        let starts = program
            .functions
            .entries()
            .map(|(id, f)| ((program.file_of(id, Place::default()), f.line), id))
            .collect();
        Names { program, base: base.into(), keys: program.functions.iter().map(key).collect(), starts }
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    pub fn path(&self, path: &str) -> String {
        Path::new(path)
            .strip_prefix(&self.base)
            .map_or_else(|_| path.into(), |relative| relative.to_string_lossy().into())
    }

    pub fn file(&self, function: FunctionId, place: Place) -> String {
        self.path(&self.program.files[self.program.file_of(function, place)])
    }

    /// `file:line`.
    pub fn at(&self, function: FunctionId, place: Place) -> String {
        format!("{}:{}", self.file(function, place), place.line)
    }

    pub fn key(&self, function: FunctionId) -> &str {
        &self.keys[function]
    }

    pub fn function_above(&self, file: FileId, line: u32) -> Option<FunctionId> {
        self.starts.range((file, 0)..=(file, line)).next_back().map(|(_, function)| *function)
    }

    /// A line, counted from the start of the function above it.
    pub fn line_key(&self, file: FileId, line: u32) -> String {
        match self.function_above(file, line) {
            Some(id) => format!("{}+{}", self.keys[id], line - self.program.functions[id].line),
            None => format!("{}:{line}", self.program.files[file].rsplit('/').next().unwrap_or_default()),
        }
    }
}
