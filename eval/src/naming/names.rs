//! How files and functions are named. Reports name a file by its path from a base folder. Element ids name a
//! function by a key such as `gcd.c:master#1`, which holds neither a folder nor a line.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use vali_model::{FileId, Function, FunctionId, Place, Program, Table};

use crate::text::file_name;

/// Names the files, functions and elements of one program.
pub struct Names<'a> {
    pub program: &'a Program,
    /// Files below this folder are named relative to it.
    base: PathBuf,
    /// Each function's key. It stays the same when other functions are edited or the checkout moves, but its
    /// number may change when a function of the same name is added or removed.
    function_keys: Table<FunctionId, String>,
    /// The functions by the file and the line at which they start.
    function_starts: BTreeMap<(FileId, u32), FunctionId>,
}

impl<'a> Names<'a> {
    /// `base` must be a canonical path, as the paths in `program` are.
    pub fn relative_to(program: &'a Program, base: &Path) -> Self {
        // Overloads, and functions in files of the same name, are told apart by a number.
        let mut counts = HashMap::<String, usize>::new();
        let key = |function: &Function| {
            let key = format!("{}:{}", file_name(&function.files[0]), function.name);
            let count = counts.entry(key.clone()).or_default();
            *count += 1;
            format!("{key}#{count}")
        };
        let function_starts = (program.functions.entries())
            .map(|(id, function)| ((program.file_of(id, Place::default()), function.line), id))
            .collect();
        Names {
            program,
            base: base.into(),
            function_keys: program.functions.iter().map(key).collect(),
            function_starts,
        }
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    /// An absolute path as reports give it: relative to the base folder, if it lies below that.
    pub fn path(&self, path: &str) -> String {
        Path::new(path)
            .strip_prefix(&self.base)
            .map_or_else(|_| path.into(), |relative| relative.to_string_lossy().into())
    }

    /// The name in reports of the file in which a place of `function` lies.
    pub fn file(&self, function: FunctionId, place: Place) -> String {
        self.path(&self.program.files[self.program.file_of(function, place)])
    }

    /// A place as `file:line`.
    pub fn at(&self, function: FunctionId, place: Place) -> String {
        format!("{}:{}", self.file(function, place), place.line)
    }

    pub(crate) fn function_key(&self, function: FunctionId) -> &str {
        &self.function_keys[function]
    }

    /// The last function of a file that starts at or above a line.
    pub(crate) fn function_above(&self, file: FileId, line: u32) -> Option<FunctionId> {
        self.function_starts.range((file, 0)..=(file, line)).next_back().map(|(_, function)| *function)
    }
}
