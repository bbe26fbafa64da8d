//! Finds how source files are compiled: from `compile_commands.json`, and the flags that the user adds.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::{Compilation, Compiler, Language, canonical};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

const DATABASE: &str = "compile_commands.json";
const HEADERS: [&str; 7] = ["h", "hpp", "hh", "hxx", "H", "ipp", "tcc"];
const SOURCES: [&str; 7] = ["c", "cc", "cpp", "cxx", "c++", "C", "cp"];

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

/// The user's build, as far as it is known.
#[derive(Default)]
pub struct Sources {
    /// The folder of the compilation database.
    pub build: Option<PathBuf>,
    entries: Vec<Entry>,
    flags: Vec<OsString>,
}

fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension().is_some_and(|extension| known.iter().any(|own| extension == *own))
}

pub fn is_header(path: &Path) -> bool {
    has_extension(path, &HEADERS)
}

/// Whether it is named like a C or C++ file.
pub fn is_source(path: &Path) -> bool {
    has_extension(path, &SOURCES) || is_header(path)
}

impl Sources {
    /// `build` is the database or its folder. Without it, one in the working folder or its `build` is used.
    pub fn new(build: Option<&Path>, flags: &[OsString]) -> Result<Sources> {
        let found = || {
            [Path::new(DATABASE).into(), Path::new("build").join(DATABASE)]
                .into_iter()
                .find(|own| own.is_file())
        };
        let named = build.map(|build| if build.is_file() { build.into() } else { build.join(DATABASE) });
        let Some(path) = named.or_else(found) else {
            return Ok(Sources { flags: flags.into(), ..Sources::default() });
        };
        let bytes = std::fs::read(&path).with_context(|| {
            format!(
                "cannot read {} (CMake writes it with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)",
                path.display()
            )
        })?;
        let text = String::from_utf8_lossy(&bytes);
        let mut entries: Vec<Entry> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not a compilation database", path.display()))?;
        let folder = canonical(&path).parent().map(Path::to_path_buf).unwrap_or_default();
        for entry in &mut entries {
            entry.directory = folder.join(&entry.directory);
            entry.file = canonical(&entry.directory.join(&entry.file));
        }
        entries.retain(|entry| is_source(&entry.file));
        Ok(Sources { build: Some(folder), entries, flags: flags.into() })
    }

    /// A file that the database lacks, such as a header, is compiled like its nearest neighbour there.
    pub fn compilation(&self, file: &Path) -> Result<Compilation> {
        ensure!(file.is_file(), "cannot find the source file {}", file.display());
        ensure!(is_source(file), "{} is not named like a C or C++ file", file.display());
        let (file, here) =
            (canonical(file), std::env::current_dir().context("cannot find the working folder")?);
        let is_c = |path: &Path| has_extension(path, &["c"]);
        let nearness = |entry: &&Entry| {
            let shared = entry.file.components().zip(file.components()).take_while(|(a, b)| a == b).count();
            (
                entry.file == file,
                is_c(&entry.file) == is_c(&file) || has_extension(&file, &["h"]),
                shared,
                entry.file.file_stem() == file.file_stem(),
            )
        };
        let entry = self.entries.iter().rev().max_by_key(nearness);
        let (compiler, words) = entry.map(Entry::command).transpose()?.unwrap_or_default();
        let is_cxx = match entry {
            Some(entry) if entry.file == file || has_extension(&file, &["h"]) => {
                !is_c(&entry.file) || ["++", "cxx"].iter().any(|mark| name_of(&compiler).contains(mark))
            }
            _ => has_extension(&file, &["h"]) && looks_like_cxx(&file),
        };
        let mut own = Compilation::new(&file, is_cxx, &words, entry.map_or(&here, |entry| &entry.directory));
        let added = Compilation::new(&file, own.language == Language::Cxx, &self.flags, &here);
        own.options.extend(added.options);
        (own.language, own.libraries) = (added.language, added.libraries);
        own.options.retain(|option| {
            let word = option[0].to_string_lossy();
            !word.starts_with("-std=") || word.contains("++") == (own.language == Language::Cxx)
        });
        // Without its build's word, a file that has directives is taken to want them.
        let has_openmp = own.options.iter().any(|option| option[0].to_string_lossy().contains("openmp"));
        if entry.is_none() && !has_openmp && mentions_openmp(&file) {
            own.options.push(vec!["-fopenmp".into()]);
        }
        own.compiler = wrapper(own.language, &compiler, &mut own.options);
        Ok(own)
    }

    /// The files that may define what `file` uses: those of the database, or else those beside it.
    pub fn others(&self, file: &Path) -> Vec<PathBuf> {
        let beside = || {
            file.parent().into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|own| own.path())
        };
        let mut others = match self.entries.is_empty() {
            true => Vec::from_iter(beside()),
            false => self.entries.iter().map(|entry| entry.file.clone()).collect(),
        };
        others.retain(|other| has_extension(other, &SOURCES) && other != file);
        let shared =
            |other: &Path| other.components().zip(file.components()).take_while(|(a, b)| a == b).count();
        others.sort_by_cached_key(|other| (usize::MAX - shared(other), other.clone()));
        others.dedup();
        others
    }
}

impl Entry {
    /// The compiler, behind any launchers, and its arguments.
    fn command(&self) -> Result<(OsString, Vec<OsString>)> {
        let split = || shlex::split(self.command.as_deref()?);
        let words = self.arguments.clone().or_else(split);
        let words =
            words.with_context(|| format!("{DATABASE} has no command for {}", self.file.display()))?;
        let is_launcher =
            |word: &&String| ["ccache", "sccache", "distcc"].contains(&&*name_of(word.as_ref()));
        // A response file is named from the command's own folder.
        let word = |word: &String| match word.strip_prefix('@') {
            Some(file) => [OsStr::new("@"), self.directory.join(file).as_os_str()].into_iter().collect(),
            None => OsString::from(word),
        };
        let mut words = words.iter().skip_while(is_launcher).map(word);
        Ok((words.next().unwrap_or_default(), words.collect()))
    }
}

fn name_of(program: &OsStr) -> String {
    Path::new(program).file_name().unwrap_or_default().to_string_lossy().into()
}

fn lines_of(file: &Path) -> Vec<String> {
    let bytes = std::fs::read(file).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().map(|line| line.split_whitespace().collect()).collect()
}

fn mentions_openmp(file: &Path) -> bool {
    lines_of(file)
        .iter()
        .any(|line| ["#pragmaomp", "<omp.h>", "_Pragma(\"omp"].iter().any(|mark| line.contains(mark)))
}

fn looks_like_cxx(header: &Path) -> bool {
    let is_cxx = |line: &String| {
        line.starts_with("template<") || line.starts_with("namespace") || line.contains("std::")
    };
    lines_of(header).iter().any(is_cxx)
}

/// The same wrapper's name for the other language, or this one's.
pub fn sibling(compiler: &Compiler, language: Language) -> Compiler {
    const PAIRS: [(&str, &str); 7] = [
        ("mpicc", "mpicxx"),
        ("mpicc", "mpic++"),
        ("mpicc", "mpiCC"),
        ("mpiicx", "mpiicpx"),
        ("clang", "clang++"),
        ("gcc", "g++"),
        ("cc", "c++"),
    ];
    let variable = if language == Language::C { "VALI_CC" } else { "VALI_CXX" };
    let [program] = compiler.words() else { return Compiler::from_environment(language) };
    let name = name_of(program);
    let renamed = PAIRS.iter().find_map(|(c, cxx)| {
        let rest =
            name.strip_prefix(cxx).or(name.strip_prefix(c)).filter(|rest| !rest.starts_with(['+', 'x']))?;
        Some(format!("{}{rest}", if language == Language::C { c } else { cxx }))
    });
    match renamed.filter(|_| std::env::var_os(variable).is_none()) {
        Some(name) => Compiler::named(language, Path::new(program).with_file_name(name).as_os_str()),
        None => Compiler::from_environment(language),
    }
}

/// The MPI wrapper to compile with: the user's choice, else the build's, else the one whose header the build
/// names. The wrapper then brings its own header, so `options` lose that.
fn wrapper(language: Language, build: &OsStr, options: &mut Vec<Vec<OsString>>) -> Compiler {
    let is_mpi = |option: &Vec<OsString>| {
        option.get(1).map(Path::new).is_some_and(|folder| {
            folder.join("mpi.h").is_file()
                && (folder.join("mpio.h").is_file() || folder.join("mpi-ext.h").is_file())
        })
    };
    let header = options.iter().find(|option| is_mpi(option)).map(|option| PathBuf::from(&option[1]));
    let brings_header = |name: &PathBuf| {
        let shown = Compiler::named(Language::C, name.as_os_str()).quietly(|command| command.arg("-show"));
        let shown =
            shown.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        shown
            .split_whitespace()
            .filter_map(|word| word.strip_prefix("-I"))
            .any(|own| Some(canonical(own.as_ref())) == header)
    };
    let beside = header.iter().map(|folder| folder.with_file_name("bin").join("mpicc"));
    let mut known = ["mpicc", "mpicc.mpich", "mpicc.openmpi"].map(PathBuf::from).into_iter().chain(beside);
    let chosen = match ["VALI_CC", "VALI_CXX"].map(|name| std::env::var_os(name).is_some()) {
        [true, _] => Compiler::from_environment(Language::C),
        [_, true] => Compiler::from_environment(Language::Cxx),
        _ if name_of(build).starts_with("mpi") => Compiler::named(language, build),
        _ => {
            let own = header.as_ref().and_then(|_| known.find(brings_header));
            let usual = || if which::which("mpicc").is_ok() { "mpicc" } else { "cc" }.into();
            Compiler::named(Language::C, own.unwrap_or_else(usual).as_os_str())
        }
    };
    if name_of(&chosen.words()[0]).starts_with("mpi") {
        let is_below = |option: &Vec<OsString>| {
            option.get(1).zip(header.as_ref()).is_some_and(|(own, header)| Path::new(own).starts_with(header))
        };
        // A folder that MPI shares with other libraries stays.
        let is_shared = header.as_ref().is_some_and(|header| !header.to_string_lossy().contains("mpi"));
        options.retain(|option| is_shared || !is_below(option));
    }
    sibling(&chosen, language)
}
