//! Names the jobs that ctest started after their tests, by matching the shim's notes with ctest's list.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::Value;
use vali_runtime_shim::format;

use crate::store::trace_files;

const TEST_FILE: &str = "CTestTestfile.cmake";
/// A job that could be of more tests than this gets no name.
const MOST_ALIKE: usize = 3;

/// See [`format::CTEST`].
struct Note {
    ctest: String,
    configuration: Option<String>,
    folder: PathBuf,
    command: Vec<String>,
    variables: Vec<u32>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Value>,
}

impl Note {
    fn parse(mut bytes: &[u8]) -> Option<Note> {
        let mut part = || {
            let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
            bytes.split_off(..length as usize)
        };
        let text = |part: &[u8]| String::from_utf8_lossy(part).into_owned();
        let words = |part: &[u8]| Vec::from_iter(text(part).split_terminator('\0').map(String::from));
        let (ctest, options) = (text(part()?), words(part()?));
        let named =
            options.iter().skip_while(|word| !["-C", "--build-config"].contains(&word.as_str())).nth(1);
        Some(Note {
            ctest,
            configuration: named.cloned(),
            folder: text(part()?).into(),
            command: words(part()?),
            variables: part()?.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect(),
        })
    }

    /// The tops of the build trees around the test's folder, around what its command names, and around us.
    fn builds(&self) -> impl Iterator<Item = PathBuf> {
        let named = self.command.iter().map(PathBuf::from).filter(|path| path.is_absolute());
        [self.folder.clone()].into_iter().chain(named).chain(std::env::current_dir()).filter_map(|start| {
            let inside = start.ancestors().skip_while(|folder| !folder.join(TEST_FILE).is_file());
            inside.take_while(|folder| folder.join(TEST_FILE).is_file()).last().map(PathBuf::from)
        })
    }

    /// ctest is asked from another folder, since even listing overwrites its log of the last run.
    fn tests(&self, build: &Path) -> Option<Vec<Test>> {
        let scratch = crate::scratch_folder().ok()?;
        fs::write(scratch.path().join(TEST_FILE), format!("subdirs([====[{}]====])\n", build.to_str()?))
            .ok()?;
        let mut command = Command::new(&self.ctest);
        command.arg("--show-only=json-v1").args(self.configuration.iter().flat_map(|name| ["-C", name]));
        let output = command.current_dir(&scratch).stdin(Stdio::null()).output().ok()?;
        serde_json::from_value(serde_json::from_slice::<Value>(&output.stdout).ok()?.get_mut("tests")?.take())
            .ok()
    }

    /// Greater for a likelier test, and `None` for one that it can't be.
    fn fit(&self, test: &Test) -> Option<(usize, bool, usize)> {
        let (_, arguments) = test.command.split_first()?;
        let split = |word: &String| shlex::split(word).unwrap_or_default();
        let holds =
            |words: &[String]| words.windows(self.command.len().max(1)).any(|own| own == self.command);
        let ways = [
            // The kernel puts a script's interpreter in front, with one option at most.
            self.command.ends_with(&test.command) && self.command.len() <= test.command.len() + 2,
            // A shell or `env` gives way to its last command.
            holds(arguments) || arguments.iter().any(|word| holds(&split(word))),
            self.command == test.command,
        ];
        let closeness = ways.iter().rposition(|fits| *fits)?;
        let property =
            |name: &str| test.properties.iter().find(|own| own["name"] == name).map(|own| &own["value"]);
        let list = |name: &str| {
            property(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
        };
        let folder = property("WORKING_DIRECTORY")
            .and_then(Value::as_str)
            .and_then(|path| fs::canonicalize(path).ok());
        let modified = list("ENVIRONMENT_MODIFICATION")
            .filter(|own| own.contains("=set:"))
            .map(|own| own.replacen("=set:", "=", 1));
        let variables = Vec::from_iter(list("ENVIRONMENT").map(String::from).chain(modified));
        let present =
            variables.iter().filter(|own| self.variables.contains(&format::digest(own.as_bytes()))).count();
        let agreement = if present == variables.len() { 1 + present } else { 0 };
        Some((closeness, folder.as_ref() == Some(&self.folder), agreement))
    }
}

/// Turns each note in a run's folder into a name, or only removes it if the run `has_name`.
pub(crate) fn name_jobs(folder: &Path, has_name: bool) {
    let mut lists = HashMap::new();
    for trace in trace_files(folder) {
        let path = trace.with_extension(format::CTEST);
        let Some(note) = fs::read(&path).ok().and_then(|bytes| Note::parse(&bytes)) else { continue };
        let _ = fs::remove_file(path);
        let name = note.builds().filter(|_| !has_name).find_map(|build| {
            let tests = lists.entry(build).or_insert_with_key(|build| note.tests(build).unwrap_or_default());
            let fits = Vec::from_iter(tests.iter().filter_map(|test| Some((note.fit(test)?, &*test.name))));
            let best = fits.iter().map(|(fit, _)| fit).max()?;
            let names = Vec::from_iter(fits.iter().filter(|(fit, _)| fit == best).map(|(_, name)| *name));
            (names.len() <= MOST_ALIKE).then(|| names.join(" or "))
        });
        let _ = name.map(|name| fs::write(trace.with_extension(format::NAME), name));
    }
}
