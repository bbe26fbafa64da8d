//! Names the jobs that ctest started after their tests.
//!
//! ctest does not tell a test its name. So the runtime notes, beside the trace, the command that ctest ran
//! for it. After the run, vali asks ctest for its list of tests, and picks the one that fits that command
//! best.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use tracing::debug;
use vali_runtime_shim::format;

use super::layout::trace_files;
use crate::system::cleanup_process::scratch_folder;
use crate::system::commands::logged_output;
use crate::system::files::{log_failed_removal, log_failure};

const TEST_FILE: &str = "CTestTestfile.cmake";
/// A job that fits more tests than this equally well gets no name.
const MOST_ALIKE: usize = 3;

/// How ctest started a job, as the runtime has noted it. [`format::CTEST`] describes the file.
struct CtestChild {
    /// The path of the ctest that started it.
    ctest: String,
    /// The value of that ctest's `-C`.
    configuration: Option<String>,
    folder: PathBuf,
    command: Vec<String>,
    /// A digest of each `NAME=VALUE` in its environment.
    variables: Vec<u32>,
}

/// An entry of ctest's list.
#[derive(Deserialize)]
struct Test {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Value>,
}

/// How well a job fits a test. The greater is the likelier, and an earlier field outweighs the later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// 2 if the commands are equal, 1 if the test's command holds the job's, and 0 if the job's ends with the
    /// test's.
    command_closeness: usize,
    has_same_folder: bool,
    /// 0 if the job lacks a variable that the test sets, and otherwise one more than the number that it sets.
    variable_agreement: usize,
}

impl CtestChild {
    fn parse(mut bytes: &[u8]) -> Option<CtestChild> {
        let mut part = || {
            let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
            bytes.split_off(..length as usize)
        };
        let text = |part: &[u8]| String::from_utf8_lossy(part).into_owned();
        let words = |part: &[u8]| Vec::from_iter(text(part).split_terminator('\0').map(String::from));
        let ctest = text(part()?);
        let options = words(part()?);
        let named =
            options.iter().skip_while(|word| !["-C", "--build-config"].contains(&word.as_str())).nth(1);
        Some(CtestChild {
            ctest,
            configuration: named.cloned(),
            folder: text(part()?).into(),
            command: words(part()?),
            variables: part()?.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect(),
        })
    }

    /// The tops of the CMake build trees around the job's folder, the paths in its command, and vali's
    /// working folder.
    fn build_trees(&self) -> impl Iterator<Item = PathBuf> {
        let named = self.command.iter().map(PathBuf::from).filter(|path| path.is_absolute());
        [self.folder.clone()].into_iter().chain(named).chain(std::env::current_dir()).filter_map(|start| {
            let inside = start.ancestors().skip_while(|folder| !folder.join(TEST_FILE).is_file());
            inside.take_while(|folder| folder.join(TEST_FILE).is_file()).last().map(PathBuf::from)
        })
    }

    /// The tests of a build tree. ctest is asked from another folder, since even listing overwrites its log
    /// of the last run.
    fn list_tests(&self, build: &Path) -> Result<Vec<Test>> {
        #[derive(Deserialize)]
        struct Listing {
            tests: Vec<Test>,
        }
        let scratch = scratch_folder()?;
        let build = build.to_str().context("its path is not UTF-8")?;
        fs::write(scratch.path().join(TEST_FILE), format!("subdirs([====[{build}]====])\n"))?;
        let mut command = Command::new(&self.ctest);
        command.arg("--show-only=json-v1").args(self.configuration.iter().flat_map(|name| ["-C", name]));
        let output = logged_output(command.current_dir(&scratch))?;
        Ok(serde_json::from_slice::<Listing>(&output.stdout)?.tests)
    }

    /// It is `None` for a test that can't have started this job.
    fn fit(&self, test: &Test) -> Option<Fit> {
        let (_, arguments) = test.command.split_first()?;
        let split = |word: &String| shlex::split(word).unwrap_or_default();
        let holds =
            |words: &[String]| words.windows(self.command.len().max(1)).any(|window| window == self.command);
        let ways = [
            // The kernel puts a script's interpreter in front, with one option at most.
            self.command.ends_with(&test.command) && self.command.len() <= test.command.len() + 2,
            // A shell or `env` replaces itself by its last command.
            holds(arguments) || arguments.iter().any(|word| holds(&split(word))),
            self.command == test.command,
        ];
        let command_closeness = ways.iter().rposition(|fits| *fits)?;
        let property = |name: &str| {
            test.properties.iter().find(|entry| entry["name"] == name).map(|entry| &entry["value"])
        };
        let list = |name: &str| {
            property(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
        };
        let folder = property("WORKING_DIRECTORY")
            .and_then(Value::as_str)
            .and_then(|path| fs::canonicalize(path).ok());
        let modified = list("ENVIRONMENT_MODIFICATION")
            .filter(|setting| setting.contains("=set:"))
            .map(|setting| setting.replacen("=set:", "=", 1));
        let variables = Vec::from_iter(list("ENVIRONMENT").map(String::from).chain(modified));
        let present = variables
            .iter()
            .filter(|setting| self.variables.contains(&format::digest(setting.as_bytes())))
            .count();
        let variable_agreement = if present == variables.len() { 1 + present } else { 0 };
        Some(Fit {
            command_closeness,
            has_same_folder: folder.as_ref() == Some(&self.folder),
            variable_agreement,
        })
    }

    /// The name of the test that fits best, or the names of a few that fit equally well.
    fn best_name(&self, tests: &[Test]) -> Option<String> {
        let fits: Vec<_> = tests.iter().filter_map(|test| Some((self.fit(test)?, &*test.name))).collect();
        let best = fits.iter().map(|(fit, _)| fit).max()?;
        let names = Vec::from_iter(fits.iter().filter(|(fit, _)| fit == best).map(|(_, name)| *name));
        (names.len() <= MOST_ALIKE).then(|| names.join(" or "))
    }
}

/// Replaces each [`CtestChild`] file in a run's folder by a file with the test's name. If the run `has_name`,
/// those files are only removed, and ctest is not started.
pub(crate) fn name_jobs(folder: &Path, has_name: bool) {
    let mut tests_by_build = HashMap::new();
    for trace in trace_files(folder) {
        let path = trace.with_extension(format::CTEST);
        let Some(child) = fs::read(&path).ok().and_then(|bytes| CtestChild::parse(&bytes)) else { continue };
        log_failed_removal(fs::remove_file(&path), &path);
        if has_name {
            continue;
        }
        let name = child.build_trees().find_map(|build| {
            let tests = tests_by_build.entry(build).or_insert_with_key(|build| {
                log_failure(
                    child.list_tests(build),
                    format_args!("ctest lists no tests in {}", build.display()),
                )
                .unwrap_or_default()
            });
            child.best_name(tests)
        });
        match name {
            Some(name) => {
                _ = log_failure(fs::write(trace.with_extension(format::NAME), name), "a job gets no name")
            }
            None => debug!(
                "the job of {} gets no name, since it fits no test of ctest's, or many",
                trace.display()
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The name for a job that ctest started as `./solve 3`, with `MODE=fast` in its environment.
    fn name_among(tests: Value) -> Option<String> {
        let child = CtestChild {
            ctest: String::new(),
            configuration: None,
            folder: PathBuf::new(),
            command: vec!["./solve".into(), "3".into()],
            variables: vec![format::digest(b"MODE=fast")],
        };
        child.best_name(&serde_json::from_value::<Vec<Test>>(tests).unwrap())
    }

    #[test]
    fn an_equal_command_beats_one_inside_a_shell() {
        let other = json!({ "name": "other", "command": ["./solve", "4"] });
        let shell = json!({ "name": "shell", "command": ["sh", "-c", "cd x && ./solve 3"] });
        let equal = json!({ "name": "equal", "command": ["./solve", "3"] });
        assert_eq!(name_among(json!([other])), None);
        assert_eq!(name_among(json!([other, shell])).unwrap(), "shell");
        assert_eq!(name_among(json!([other, shell, equal])).unwrap(), "equal");
    }

    #[test]
    fn tests_with_one_command_are_told_apart_by_their_environment_or_named_together() {
        let test = |name: &str, variable: &str| {
            let properties = json!([{ "name": "ENVIRONMENT", "value": [variable] }]);
            json!({ "name": name, "command": ["./solve", "3"], "properties": properties })
        };
        let fast = |name: &str| test(name, "MODE=fast");
        assert_eq!(name_among(json!([test("slow", "MODE=slow"), fast("a")])).unwrap(), "a");
        assert_eq!(name_among(json!([fast("a"), fast("b")])).unwrap(), "a or b");
        assert_eq!(name_among(json!([fast("a"), fast("b"), fast("c"), fast("d")])), None);
    }
}
