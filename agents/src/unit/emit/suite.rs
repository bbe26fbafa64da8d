//! The folder of unit tests, and its manifest `vali-units.json`, which says how to build each file of tests.
//! The user owns the folder and may edit it, so vali rewrites only the manifest. Otherwise it adds files to
//! the folder, and lines to its `CMakeLists.txt`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use vali_front::canonical;

use super::code::{Test, Writer};
use super::fixture::STATE_FOLDER_ENDING;
use super::recipe::{self, Recipes};
use super::review::Review;
use crate::unit::build::compiler::write;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::build::link_inputs::{LinkInputs, stem};
use crate::unit::build::{cmake, harness};
use crate::unit::cxx::mentions;

const MANIFEST: &str = "vali-units.json";
/// The version of the manifest and of the list of reviews.
const FORMAT: u32 = 1;
/// Paths below these belong to the machine and don't move with the project, so they stay absolute.
const SYSTEM_FOLDERS: [&str; 5] = ["/usr", "/opt", "/lib", "/lib64", "/nix"];

/// The manifest's entry for one file of tests, which is built into a program of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeliveredProgram {
    /// The file's name, without `.cpp`.
    pub name: String,
    /// The functions that it tests, each by its [`vali_model::Function::key`].
    pub functions: Vec<String>,
    /// What its tests achieve for those of `functions` that a later run should try to improve on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    weak: BTreeMap<String, Achieved>,
    /// A language model wrote some of its statements.
    pub has_model_code: bool,
    /// Its paths are relative to the folder.
    #[serde(rename = "assembly")]
    link_inputs: LinkInputs,
}

/// The ids of the mutants that a function's tests kill, and of the lines and branches that they cover.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Achieved {
    pub killed: BTreeSet<String>,
    pub covered: BTreeSet<String>,
}

/// The key of a function that has got tests, and what they achieve if they are weak.
pub type TestedFunction = (String, Option<Achieved>);

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    programs: Vec<DeliveredProgram>,
}

pub struct Suite {
    pub(crate) folder: PathBuf,
    programs: Vec<DeliveredProgram>,
}

impl Suite {
    /// Reads a folder's manifest. The suite is empty if the folder has no unit tests, or doesn't exist.
    pub fn open(folder: &Path) -> Result<Suite> {
        ensure!(folder.is_dir() || !folder.exists(), "{} is not a folder", folder.display());
        let manifest = folder.join(MANIFEST);
        let mut programs = Vec::new();
        if manifest.exists() {
            programs =
                read_manifest(&manifest).with_context(|| format!("cannot read {}", manifest.display()))?;
        }
        Ok(Suite { folder: folder.into(), programs })
    }

    /// The suite in the folder `path`, or the part of a suite that is in the file of tests `path`. A `.cpp`
    /// file that the manifest doesn't list is an error, and a file with any other extension gives an empty
    /// suite.
    pub fn at(path: &Path) -> Result<Suite> {
        if !path.is_file() {
            return Suite::open(path);
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if path.extension().is_none_or(|extension| extension != "cpp") {
            return Ok(Suite { folder: folder.into(), programs: Vec::new() });
        }
        let mut suite = Suite::open(folder)?;
        suite.programs.retain(|program| path.file_stem().is_some_and(|stem| stem == &*program.name));
        ensure!(!suite.is_empty(), "{} is not among the tests that {MANIFEST} lists", path.display());
        Ok(suite)
    }

    pub fn is_empty(&self) -> bool {
        self.present().next().is_none()
    }

    /// The programs whose file the user has not deleted.
    pub(crate) fn present(&self) -> impl Iterator<Item = &DeliveredProgram> {
        self.programs.iter().filter(|program| self.file(&program.name).is_file())
    }

    /// The path of the file of tests for the program `name`.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.cpp"))
    }

    /// The folder with the suite's copy of the harness.
    pub(crate) fn harness(&self) -> PathBuf {
        self.folder.join(harness::FOLDER)
    }

    /// What `program` is built from, with absolute paths.
    pub(crate) fn link_inputs(&self, program: &DeliveredProgram) -> LinkInputs {
        let folder = canonical(&self.folder);
        program.link_inputs.relocated(&|path| canonical(&folder.join(path)))
    }

    /// What the tests of the function of `subject` with the key `function` achieve, which is nothing if it has none. It
    /// is `None` if they need no improvement.
    pub(crate) fn to_improve_on(&self, subject: &Path, function: &str) -> Option<Achieved> {
        let mut all = Achieved::default();
        let has_tests = |program: &&DeliveredProgram| {
            program.functions.iter().any(|key| key == function)
                && self.link_inputs(program).subject.file == subject
        };
        for program in self.present().filter(has_tests) {
            let Achieved { killed, covered } = program.weak.get(function)?.clone();
            all.killed.extend(killed);
            all.covered.extend(covered);
        }
        Some(all)
    }

    /// A name for new tests of `subject` that no file or CMake target here has: `halo_test`, then `halo_test_2`.
    pub(crate) fn free_name(&self, subject: &Path) -> String {
        // If the file can't be read, that is reported when the tests are delivered.
        let cmake_text = cmake::read(&self.folder).unwrap_or_default();
        let is_taken = |name: &String| {
            let exists = |ending: &&str| self.folder.join(format!("{name}{ending}")).exists();
            mentions(&cmake_text, name)
                || [".cpp", ".recipes.json", "_access.c", "_access.cpp", STATE_FOLDER_ENDING]
                    .iter()
                    .any(exists)
        };
        let first = format!("{}_test", stem(subject));
        let later = (2..).map(|number| format!("{first}_{number}"));
        [first.clone()].into_iter().chain(later).find(|name| !is_taken(name)).unwrap_or_default()
    }

    /// Adds the file of tests `name`, with all that builds it, and returns its path.
    /// `text` holds `tests`, and `functions` are those that they test.
    pub(crate) fn deliver(
        &mut self,
        tested_file: &FileUnderTest,
        name: &str,
        text: &str,
        tests: &[&Test],
        functions: Vec<TestedFunction>,
    ) -> Result<PathBuf> {
        let states = Vec::from_iter(tests.iter().filter_map(|test| test.state.as_ref()));
        let for_state = harness::FOR_STATE.into_iter().filter(|_| !states.is_empty());
        for (file, contents) in harness::DELIVERED.into_iter().chain(for_state) {
            if !self.harness().join(file).exists() {
                write(&self.harness().join(file), contents.as_bytes())?;
            }
        }
        let folder = canonical(&self.folder);
        for state in &states {
            write(&folder.join(&state.path), state.text.as_bytes())?;
        }
        let link_inputs =
            LinkInputs { loads_state: !states.is_empty(), ..tested_file.link_inputs_to_deliver(text)? };
        // The delivered access files export only the names that the tests use.
        let exports = states.iter().flat_map(|state| &state.needs.exports).cloned().collect();
        let subject = link_inputs.subject.file.clone();
        let link_inputs = tested_file.with_access_files(
            &link_inputs,
            &|name| mentions(text, name),
            &exports,
            &mut |source, text| {
                let of_other =
                    if source.file == subject { String::new() } else { format!("_{}", stem(&source.file)) };
                // Sources in different folders may have one name.
                let paths = (1..).map(|count| {
                    folder.join(format!("{name}{}{}", of_other.repeat(count), source.access_ending()))
                });
                let path = paths
                    .take(link_inputs.sources.len())
                    .find(|path| !path.exists())
                    .context("an access file exists already")?;
                create(&path, text).map(|()| path)
            },
        )?;
        let link_inputs = link_inputs.relocated(&|path| portable_path(path, &folder));
        let recipes = Recipes {
            format: recipe::FORMAT,
            recipes: tests.iter().map(|test| test.recipe.clone()).collect(),
        };
        create(&self.file(name), text)?;
        create(&folder.join(format!("{name}.recipes.json")), &json_text(&recipes)?)?;
        cmake::append(&folder, name, &link_inputs)?;

        let has_model_code = tests.iter().any(|test| test.writer == Writer::Body);
        let weak =
            functions.iter().filter_map(|(key, achieved)| Some((key.clone(), achieved.clone()?))).collect();
        let functions = functions.into_iter().map(|(key, _)| key).collect();
        self.add_to_manifest(DeliveredProgram {
            name: name.into(),
            functions,
            weak,
            has_model_code,
            link_inputs,
        })?;
        Ok(self.file(name))
    }

    fn add_to_manifest(&mut self, program: DeliveredProgram) -> Result<()> {
        // Another vali may have added to the folder since it was opened.
        self.programs = Suite::open(&self.folder)?.programs;
        self.programs.retain(|earlier| earlier.name != program.name);
        self.programs.push(program);
        let manifest = json_text(&Manifest { format: FORMAT, programs: self.programs.clone() })?;
        let folder = canonical(&self.folder);
        let partial = folder.join(format!(".{MANIFEST}"));
        write(&partial, manifest.as_bytes())?;
        fs::rename(&partial, folder.join(MANIFEST))
            .with_context(|| format!("cannot write to {}", folder.display()))
    }

    /// Writes the list of `reviews`, if there are any, and returns its path. An earlier list that differs is kept.
    pub(crate) fn write_reviews(&self, name: &str, reviews: &[Review]) -> Result<Option<PathBuf>> {
        if reviews.is_empty() {
            return Ok(None);
        }
        let text = json_text(&serde_json::json!({ "format": FORMAT, "reviews": reviews }))?;
        let suffixes = [String::new()].into_iter().chain((2..).map(|number: u32| number.to_string()));
        let path = suffixes
            .map(|suffix| self.folder.join(format!("{name}.review{suffix}.json")))
            .find(|path| !path.exists() || fs::read(path).is_ok_and(|earlier| earlier == text.as_bytes()))
            .unwrap_or_default();
        write(&path, text.as_bytes())?;
        Ok(Some(path))
    }
}

fn read_manifest(path: &Path) -> Result<Vec<DeliveredProgram>> {
    let bytes = fs::read(path)?;
    let text = vali_model::decode_text(&bytes);
    // The version is checked first, since another version may not parse.
    let format = serde_json::from_str::<serde_json::Value>(&text)?["format"].clone();
    ensure!(format == FORMAT, "it has format {format}, and this vali reads format {FORMAT}");
    let programs = serde_json::from_str::<Manifest>(&text)?.programs;
    ensure!(
        programs.iter().all(|program| program.link_inputs.is_well_formed()),
        "it has an empty list where a command, an option or a file belongs"
    );
    Ok(programs)
}

/// `path` relative to `folder`, so that the project can be moved, unless it belongs to the machine.
fn portable_path(path: &Path, folder: &Path) -> PathBuf {
    let is_system = SYSTEM_FOLDERS.iter().any(|root| path.starts_with(root) && !folder.starts_with(root));
    match pathdiff::diff_paths(path, folder).filter(|_| !is_system) {
        Some(relative) if relative.as_os_str().is_empty() => ".".into(),
        Some(relative) => relative,
        None => path.into(),
    }
}

fn json_text(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Writes a new file. It fails rather than overwrite one.
fn create(path: &Path, text: &str) -> Result<()> {
    let create = || File::create_new(path)?.write_all(text.as_bytes());
    create().with_context(|| format!("cannot write {}", path.display()))
}
