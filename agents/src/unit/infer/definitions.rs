//! Finds the definition of a called function, in the file under test or in the files that it is linked with.

use std::collections::HashMap;

use vali_front::{Definition, Parsed};

/// The functions that some files define, each with its file, by [`vali_model::Function::key`].
pub struct Definitions<'a>(HashMap<&'a str, (&'a Parsed, &'a Definition)>);

impl<'a> Definitions<'a> {
    /// Where several files define one key, the earliest file wins.
    pub fn new(files: &[&'a Parsed]) -> Definitions<'a> {
        let mut by_key = HashMap::new();
        for &file in files.iter().rev() {
            by_key.extend(file.functions.iter().map(|function| (&*function.key, (file, function))));
        }
        Definitions(by_key)
    }

    pub fn get(&self, key: &str) -> Option<(&'a Parsed, &'a Definition)> {
        self.0.get(key).copied().or_else(|| self.by_name_and_arity(key))
    }

    /// A call in a template is not resolved yet, so its key is only a name and a number of arguments: `dot/3`.
    fn by_name_and_arity(&self, key: &str) -> Option<(&'a Parsed, &'a Definition)> {
        let (name, arity) = key.split_once('/')?;
        let fits = |function: &Definition| {
            function.name.rsplit("::").next() == Some(name) && arity.parse() == Ok(function.parameters.len())
        };
        let fitting = self.0.values().filter(|(_, function)| fits(function));
        fitting.min_by_key(|(_, function)| function.offset).copied()
    }
}
