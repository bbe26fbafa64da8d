//! Compiles and links test programs in a scratch folder. Each object is compiled once.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use tempfile::TempDir;
use vali_exec::Campaign;
use xxhash_rust::xxh3::xxh3_64;

use super::harness::{self, Main};
use super::link_inputs::{LinkInputs, Part};
use vali_mutate::{Mutant, schemata};

/// Runs a compiler with a limit of ten minutes on its processor time.
const LIMITED: &str = r#"ulimit -t 600 2>/dev/null; exec "$@""#;
/// An input that makes the code do any of these is no valid input.
const SANITIZERS: [&str; 2] = [
    "-fsanitize=address,signed-integer-overflow,integer-divide-by-zero,shift-exponent,float-cast-overflow,bounds",
    "-fno-sanitize-recover=all",
];

#[derive(Clone, Copy)]
pub enum Variant<'a> {
    /// As the user will build it.
    Plain,
    /// With probes in the subject.
    Measured,
    /// With probes, and checks on memory and arithmetic.
    Asan,
    /// With probes and ThreadSanitizer.
    Tsan,
    /// `VALI_MUTANT` picks one of these, counted from 1.
    Mutated(&'a [Mutant]),
}

/// What the compiler or linker said.
#[derive(Clone, Debug)]
pub struct BuildError {
    pub messages: String,
    pub is_link: bool,
}

pub type Built<T> = std::result::Result<T, BuildError>;

pub struct TestProgram {
    pub path: PathBuf,
    /// An empty folder. Each run of the program works in a copy of it.
    pub work_folder: PathBuf,
    /// The numbers of the mutants that don't compile.
    pub stillborn: BTreeSet<usize>,
}

/// Locked while the compiler runs, so that a second thread waits for it.
type Made = Mutex<Option<Built<PathBuf>>>;

pub struct BuildCache {
    scratch: TempDir,
    harness: PathBuf,
    objects: Mutex<HashMap<u64, Arc<Made>>>,
}

impl BuildError {
    /// The first complaint, without its place.
    pub fn summary(&self) -> String {
        let after = |mark: &str| self.messages.lines().find_map(|line| line.find(mark).map(|at| &line[at..]));
        let error = after("undefined ")
            .filter(|_| self.is_link)
            .or_else(|| after("multiple definition"))
            .or_else(|| after("cannot find"))
            .or_else(|| after("error: "));
        vali_model::excerpt(
            error.or(self.messages.lines().next()).unwrap_or_default().trim_start_matches("error: "),
        )
    }

    /// The first complaint, with its place.
    pub fn summary_with_location(&self) -> String {
        self.messages
            .lines()
            .find(|line| !self.is_link && line.contains("error: "))
            .map_or_else(|| self.summary(), String::from)
    }

    /// The numbers in each file name that starts with `prefix`, as `#line` gives them.
    pub fn marks(&self, prefix: &str) -> BTreeSet<Vec<usize>> {
        let numbers = |rest: &str| {
            let name = rest.split(|c: char| !c.is_ascii_digit() && c != '-').next().unwrap_or_default();
            Vec::from_iter(name.split('-').map_while(|number| number.parse().ok()))
        };
        let is_cause = |line: &&str| {
            ["error: ", "required from", "requested here"].iter().any(|mark| line.contains(mark))
        };
        let named = self.messages.lines().filter(is_cause).filter_map(|line| line.split_once(prefix));
        named.map(|(_, rest)| numbers(rest)).filter(|own| !own.is_empty()).collect()
    }
}

impl Variant<'_> {
    fn has_probes(self) -> bool {
        matches!(self, Variant::Measured | Variant::Asan | Variant::Tsan)
    }
}

impl BuildCache {
    /// `harness` is the user's copy, if the tests have been delivered.
    pub fn new(harness: Option<&Path>, campaign: &Campaign) -> Result<BuildCache> {
        let scratch = campaign.scratch(Some("build"))?;
        let build_cache =
            BuildCache { harness: scratch.path().join(harness::FOLDER), scratch, objects: Mutex::default() };
        for (name, text) in harness::DELIVERED.iter().chain(&harness::OWN) {
            let edited = harness.and_then(|folder| fs::read(folder.join(name)).ok());
            write(&build_cache.harness.join(name), edited.as_deref().unwrap_or(text.as_bytes()))?;
        }
        fs::create_dir(build_cache.empty())?;
        Ok(build_cache)
    }

    /// A folder with nothing in it, for tests to run in copies of.
    fn empty(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    /// The path of a file of this name and text.
    pub fn write_file(&self, name: &str, text: &[u8]) -> Result<PathBuf> {
        let path = self.scratch.path().join(format!("{:016x}", xxh3_64(text))).join(name);
        write(&path, text).map(|()| path)
    }

    fn command(&self, link_inputs: &LinkInputs, part: &Part, variant: Variant) -> Result<Command> {
        let (compiler, mut command) = (link_inputs.compiler(part.language()), Command::new("/bin/sh"));
        command.args(["-c", LIMITED, "sh"]).stdin(Stdio::null()).current_dir(self.scratch.path());
        command
            .env("LC_ALL", "C")
            .env("CCACHE_DISABLE", "1")
            .env_remove("DEPENDENCIES_OUTPUT")
            .env_remove(vali_exec::KEY_VARIABLE);
        if variant.has_probes() {
            let (name, variable) =
                if part.is_cxx { ("vali-cxx", "VALI_CXX") } else { ("vali-cc", "VALI_CC") };
            command.arg(std::env::current_exe().context("cannot find vali-cc")?.with_file_name(name));
            let words = Vec::from_iter(compiler.words().iter().map(|word| word.to_string_lossy()));
            command.env(variable, shlex::try_join(words.iter().map(|word| &**word))?);
            command.env("VALI_INCLUDE", &link_inputs.subject.file).env_remove("VALI_EXCLUDE");
        } else {
            command.args(compiler.words());
        }
        match variant {
            Variant::Asan => command.args(SANITIZERS).env_remove("VALI_SANITIZE"),
            Variant::Tsan => command.env("VALI_SANITIZE", "thread"),
            _ => &mut command,
        };
        Ok(command)
    }

    fn slot(&self, key: u64) -> Arc<Made> {
        Arc::clone(self.objects.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default())
    }

    fn make(&self, mut command: Command, extension: &str) -> Result<Built<PathBuf>> {
        let key = xxh3_64(format!("{command:?}").as_bytes());
        let slot = self.slot(key);
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = &*slot {
            return Ok(known.clone());
        }
        let path = self.scratch.path().join(format!("{key:016x}.{extension}"));
        let output = command.arg("-o").arg(&path).output().context("cannot run the compiler")?;
        if vali_exec::interrupted().is_some() {
            bail!("interrupted");
        }
        let messages = String::from_utf8_lossy(&output.stderr).into();
        let made = if output.status.success() {
            Ok(path)
        } else {
            Err(BuildError { messages, is_link: extension != "o" })
        };
        Ok(slot.insert(made).clone())
    }

    /// Only a part that `holds` the subject gets probes, but all get the variant's sanitizers.
    fn compile(
        &self,
        link_inputs: &LinkInputs,
        part: &Part,
        variant: Variant,
        holds: bool,
    ) -> Result<Built<PathBuf>> {
        let mut command = self.command(link_inputs, part, if holds { variant } else { Variant::Plain })?;
        command.args(part.options.concat()).args(["-w", "-ffunction-sections", "-fdata-sections", "-c"]);
        match variant {
            Variant::Asan => command.args(SANITIZERS).args(["-O0", "-g1"]),
            Variant::Tsan => command.args(["-fsanitize=thread", "-O0", "-g1"]),
            _ => &mut command,
        };
        let is_preprocessed = part.file.extension().is_some_and(|own| own == "i" || own == "ii");
        command.args(if is_preprocessed {
            &[][..]
        } else if part.is_cxx {
            &["-x", "c++"]
        } else {
            &["-x", "c"]
        });
        command.arg(&part.file);
        self.make(command, "o")
    }

    pub fn object(&self, link_inputs: &LinkInputs, part: &Part) -> Result<Built<PathBuf>> {
        self.compile(link_inputs, part, Variant::Plain, false)
    }

    /// The object of `part` with other preprocessed text.
    pub fn object_from_text(
        &self,
        link_inputs: &LinkInputs,
        part: &Part,
        text: &[u8],
    ) -> Result<Built<PathBuf>> {
        // Another thread may have the same text, and must not remove it under this one's compiler.
        let turn = self.slot(xxh3_64(text));
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut own = Part {
            file: self.write_file(if part.is_cxx { "mutated.ii" } else { "mutated.i" }, text)?,
            ..part.clone()
        };
        own.options.retain(|option| option[0] != "-include" && option[0] != "-imacros");
        let object = self.object(link_inputs, &own);
        let _ = fs::remove_file(own.file);
        object
    }

    /// The part for a file of tests, or a driver.
    pub fn test_part(&self, link_inputs: &LinkInputs, file: &Path) -> Part {
        let mut options = link_inputs.options.clone();
        options.push(vec!["-I".into(), self.harness.to_string_lossy().into()]);
        options.extend(link_inputs.thread_level.iter().map(|level| vec![format!("-DVALI_TEST_MPI={level}")]));
        Part { file: file.into(), is_cxx: true, options }
    }

    fn harness(&self, link_inputs: &LinkInputs, name: &str) -> Part {
        let mut part = self.test_part(link_inputs, &self.harness.join(name));
        // The user's macros and headers are not for the harness, but GoogleTest may be among the folders.
        let is_kept = |word: &str| {
            ["-DVALI", "-D_GLIBCXX", "-std", "-fopenmp", "-isystem"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        part.options.retain(|option| {
            is_kept(&option[0]) || option[0] == "-I" && Path::new(&option[1]).join("gtest").is_dir()
        });
        part
    }

    /// Fails unless GoogleTest can be used.
    pub fn check_harness(&self, link_inputs: &LinkInputs) -> Result<()> {
        let parts = Vec::from_iter(
            [Main::Tests.sources()[0]]
                .into_iter()
                .chain(Main::Driver.sources())
                .map(|name| self.harness(link_inputs, name)),
        );
        let objects =
            parts.par_iter().map(|part| self.object(link_inputs, part)).collect::<Result<Vec<_>>>()?;
        match objects.into_iter().find_map(Built::err) {
            Some(error) if error.messages.contains("gtest/gtest.h") => {
                bail!("unit tests need GoogleTest; install it (Debian: libgtest-dev)")
            }
            Some(error) => bail!(
                "`{}` can't compile the tests' harness: {}",
                link_inputs.compiler.join(" "),
                error.summary()
            ),
            None => Ok(()),
        }
    }

    fn mutated(
        &self,
        link_inputs: &LinkInputs,
        holder: &Part,
        mutants: &[Mutant],
    ) -> Result<Built<(PathBuf, BTreeSet<usize>)>> {
        let source = match link_inputs.compilation(holder).preprocess() {
            Ok(source) => source,
            Err(error) => return Ok(Err(BuildError { messages: format!("{error:#}"), is_link: false })),
        };
        let mut stillborn = BTreeSet::new();
        loop {
            let text = schemata::insert(&source, mutants, &mut stillborn);
            let error = match self.object_from_text(link_inputs, holder, &text)? {
                Ok(object) => return Ok(Ok((object, stillborn))),
                Err(error) => error,
            };
            let before = stillborn.len();
            stillborn.extend(error.marks(schemata::MARK).iter().map(|numbers| numbers[0]));
            if stillborn.len() == before {
                return Ok(Err(error));
            }
        }
    }

    pub fn build(
        &self,
        link_inputs: &LinkInputs,
        file: &Path,
        main: Main,
        variant: Variant,
    ) -> Result<Built<TestProgram>> {
        let own = self.test_part(link_inputs, file);
        let holder = usize::from(!link_inputs.includes_subject);
        let parts = Vec::from_iter(
            [own.clone()]
                .into_iter()
                .chain(link_inputs.parts.iter().cloned())
                .chain(main.sources().map(|name| self.harness(link_inputs, name))),
        );
        let compile = |(index, part): (usize, &Part)| {
            let object = match variant {
                Variant::Mutated(mutants) if index == holder && !mutants.is_empty() => {
                    return self.mutated(link_inputs, part, mutants);
                }
                _ if index > link_inputs.parts.len() => self.object(link_inputs, part),
                Variant::Tsan if index == 0 && holder == 1 => self.object(link_inputs, part),
                _ => self.compile(link_inputs, part, variant, index == holder),
            };
            Ok(object?.map(|object| (object, BTreeSet::new())))
        };
        let objects = parts.par_iter().enumerate().map(compile).collect::<Result<Vec<_>>>()?;
        let objects = match objects.into_iter().collect::<Built<Vec<_>>>() {
            Ok(objects) => objects,
            Err(error) => return Ok(Err(error)),
        };
        let mut command = self.command(link_inputs, &own, variant)?;
        command.args(objects.iter().map(|(object, _)| object)).args(link_inputs.link_options().concat());
        command.args((main == Main::Tests).then_some("-lgtest")).args([
            "-pthread",
            "-ldl",
            "-Wl,--gc-sections,--no-demangle",
        ]);
        // Sanitizers keep tables alive, and with them functions that no test reaches.
        command.args(variant.has_probes().then_some("-Wl,--warn-unresolved-symbols"));
        let stillborn = objects.into_iter().flat_map(|(_, stillborn)| stillborn).collect();
        Ok(self.make(command, "program")?.map(|path| TestProgram {
            path,
            work_folder: self.empty(),
            stillborn,
        }))
    }
}

pub fn write(path: &Path, text: &[u8]) -> Result<()> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
