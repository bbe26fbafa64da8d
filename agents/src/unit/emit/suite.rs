//! The folder of unit tests. Files are only ever added to it, and lines to its CMakeLists.txt.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use vali_front::canonical;

use super::code::{Test, Writer};
use super::recipe::{self, Recipes};
use super::review::Review;
use crate::unit::build::compiler::write;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::build::link_inputs::{LinkInputs, stem};
use crate::unit::build::{cmake, harness};
use crate::unit::cxx::mentions;

const MANIFEST: &str = "vali-units.json";
const FORMAT: u32 = 1;
/// Paths below these are the machine's, and stay absolute.
const SYSTEM: [&str; 5] = ["/usr", "/opt", "/lib", "/lib64", "/nix"];

/// One file of tests.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeliveredProgram {
    /// The file's, without `.cpp`.
    pub name: String,
    /// The keys of the functions that it tests.
    pub functions: Vec<String>,
    /// A language model wrote some of its statements.
    pub has_model_code: bool,
    /// Its paths are relative to the folder.
    #[serde(rename = "assembly")]
    link_inputs: LinkInputs,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    programs: Vec<DeliveredProgram>,
}

pub struct Suite {
    pub(crate) folder: PathBuf,
    pub(crate) programs: Vec<DeliveredProgram>,
}

fn add(path: &Path, text: &str) -> Result<()> {
    let add = || File::create_new(path)?.write_all(text.as_bytes());
    add().with_context(|| format!("cannot write {}", path.display()))
}

impl Suite {
    /// It is empty if the folder has no unit tests, or doesn't exist.
    pub fn open(folder: &Path) -> Result<Suite> {
        let path = folder.join(MANIFEST);
        ensure!(folder.is_dir() || !folder.exists(), "{} is not a folder", folder.display());
        let read = || {
            let text = String::from_utf8_lossy(&fs::read(&path)?).trim_start_matches('\u{feff}').to_owned();
            let format = serde_json::from_str::<serde_json::Value>(&text)?["format"].clone();
            ensure!(format == FORMAT, "it has format {format}, and this vali reads format {FORMAT}");
            let programs = serde_json::from_str::<Manifest>(&text)?.programs;
            let is_whole = |own: &DeliveredProgram| {
                let LinkInputs { subject, compiler, options, parts, libraries, includes_subject, .. } =
                    &own.link_inputs;
                let mut all = parts
                    .iter()
                    .chain([subject])
                    .flat_map(|part| &part.options)
                    .chain(options)
                    .chain(libraries);
                !compiler.is_empty()
                    && (*includes_subject || !parts.is_empty())
                    && all.all(|option| !option.is_empty())
            };
            ensure!(
                programs.iter().all(is_whole),
                "it has an empty list where a command, an option or a file belongs"
            );
            Ok(programs)
        };
        let programs = if path.exists() {
            read().with_context(|| format!("cannot read {}", path.display()))?
        } else {
            Vec::new()
        };
        Ok(Suite { folder: folder.into(), programs })
    }

    /// The suite that `path` is, or the part of one that is in that file of tests.
    pub fn at(path: &Path) -> Result<Suite> {
        if !path.is_file() {
            return Suite::open(path);
        }
        let is_tests = path.extension().is_some_and(|own| own == "cpp");
        let folder = path.parent().filter(|own| !own.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut suite = if is_tests {
            Suite::open(folder)?
        } else {
            Suite { folder: folder.into(), programs: Vec::new() }
        };
        suite.programs.retain(|own| path.file_stem().is_some_and(|stem| stem == &*own.name));
        ensure!(
            !is_tests || !suite.is_empty(),
            "{} is not among the tests that {MANIFEST} lists",
            path.display()
        );
        Ok(suite)
    }

    pub fn is_empty(&self) -> bool {
        self.present().next().is_none()
    }

    /// Those whose file the user has not deleted.
    pub(crate) fn present(&self) -> impl Iterator<Item = &DeliveredProgram> {
        self.programs.iter().filter(|own| self.file(&own.name).is_file())
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.cpp"))
    }

    pub(crate) fn harness(&self) -> PathBuf {
        self.folder.join(harness::FOLDER)
    }

    /// With absolute paths.
    pub(crate) fn link_inputs(&self, program: &DeliveredProgram) -> LinkInputs {
        let folder = canonical(&self.folder);
        program.link_inputs.relocated(&|path| canonical(&folder.join(path)))
    }

    pub(crate) fn has_tests(&self, subject: &Path, function: &str) -> bool {
        self.present().any(|own| {
            own.functions.iter().any(|key| key == function) && self.link_inputs(own).subject.file == subject
        })
    }

    /// A name that no file or CMake target here has.
    pub(crate) fn free_name(&self, subject: &Path) -> String {
        let listed = String::from_utf8_lossy(&fs::read(self.folder.join(cmake::FILE)).unwrap_or_default())
            .into_owned();
        let is_taken = |name: &String| {
            mentions(&listed, name)
                || [".cpp", ".recipes.json", "_access.c"]
                    .iter()
                    .any(|end| self.folder.join(format!("{name}{end}")).exists())
        };
        let name = |number: u32| {
            format!("{}_test{}", stem(subject), if number > 1 { format!("_{number}") } else { String::new() })
        };
        (1..).map(name).find(|name| !is_taken(name)).unwrap_or_default()
    }

    /// Gives the path of the file of tests.
    pub(crate) fn deliver(
        &mut self,
        tested_file: &FileUnderTest,
        name: &str,
        text: &str,
        tests: &[&Test],
        functions: Vec<String>,
    ) -> Result<PathBuf> {
        for (file, text) in harness::DELIVERED.iter().filter(|(file, _)| !self.harness().join(file).exists())
        {
            write(&self.harness().join(file), text.as_bytes())?;
        }
        let (folder, mut link_inputs) = (canonical(&self.folder), tested_file.link_inputs.clone());
        if !link_inputs.includes_subject {
            match tested_file.preamble.access(&|name| mentions(text, name)) {
                Some(access) => {
                    link_inputs.parts[0].file = folder.join(format!("{name}_access.c"));
                    add(&link_inputs.parts[0].file, &access)?;
                }
                None => link_inputs.parts[0] = link_inputs.subject.clone(),
            }
        }
        let is_system =
            |path: &Path| SYSTEM.iter().any(|root| path.starts_with(root) && !folder.starts_with(root));
        let link_inputs = link_inputs.relocated(&|path| {
            pathdiff::diff_paths(path, &folder)
                .filter(|_| !is_system(path))
                .map_or(path.into(), |own| if own.as_os_str().is_empty() { ".".into() } else { own })
        });
        let recipes = Recipes {
            format: recipe::FORMAT,
            recipes: tests.iter().map(|test| test.recipe.clone()).collect(),
        };
        add(&self.file(name), text)?;
        add(&folder.join(format!("{name}.recipes.json")), &(serde_json::to_string_pretty(&recipes)? + "\n"))?;
        cmake::append(&folder, name, &link_inputs)?;

        let has_model_code = tests.iter().any(|test| test.writer == Writer::Body);
        self.programs = Suite::open(&self.folder)?.programs;
        self.programs.retain(|own| own.name != name);
        self.programs.push(DeliveredProgram { name: name.into(), functions, has_model_code, link_inputs });
        let manifest =
            serde_json::to_string_pretty(&Manifest { format: FORMAT, programs: self.programs.clone() })?
                + "\n";
        let fresh = folder.join(format!(".{MANIFEST}"));
        write(&fresh, manifest.as_bytes())?;
        fs::rename(&fresh, folder.join(MANIFEST))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(self.file(name))
    }

    /// Gives the path of the review list, if there is one.
    pub(crate) fn write_reviews(&self, name: &str, reviews: &[Review]) -> Result<Option<PathBuf>> {
        if reviews.is_empty() {
            return Ok(None);
        }
        let text =
            serde_json::to_string_pretty(&serde_json::json!({ "format": FORMAT, "reviews": reviews }))?
                + "\n";
        let path = |number: u32| {
            self.folder.join(format!(
                "{name}.review{}.json",
                if number > 1 { number.to_string() } else { String::new() }
            ))
        };
        let path = (1..)
            .map(path)
            .find(|path| !path.exists() || fs::read(path).is_ok_and(|own| own == text.as_bytes()))
            .unwrap_or_default();
        write(&path, text.as_bytes()).map(|()| Some(path))
    }
}
