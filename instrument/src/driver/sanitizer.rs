//! Implements `VALI_SANITIZE=thread`: builds with ThreadSanitizer, and with Archer, which tells it how OpenMP
//! synchronises. The two are trusted only once they tell the racy run of `sanitizer/trial.c` from its clean
//! run.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use vali_front::arguments::Arguments;
use vali_front::compiler::{self, Compiler};
use xxhash_rust::xxh3::xxh3_64;

use super::cache;

const VARIABLE: &str = "VALI_SANITIZE";
const FLAG: &str = "-fsanitize=thread";
const ARCHER: &str = "libarcher.so";
const START: &str = include_str!("sanitizer/start.c");
const TRIAL: &str = include_str!("sanitizer/trial.c");

/// What a sanitized program is linked with.
struct SanitizerFiles {
    /// The folder of Archer and of LLVM's OpenMP runtime.
    libraries: PathBuf,
    /// The object of `start.c`, which sets the sanitizer's options as the program starts.
    start: PathBuf,
}

/// Whether `VALI_SANITIZE` asks for the sanitizer.
pub fn is_wanted() -> Result<bool> {
    match std::env::var_os(VARIABLE) {
        Some(value) if value == "thread" => Ok(true),
        Some(value) if !value.is_empty() => {
            bail!("{VARIABLE} is `{}`, but it can only be `thread`", value.display())
        }
        _ => Ok(false),
    }
}

/// Whether the user's own options turn on ThreadSanitizer.
pub fn is_in_options(arguments: &Arguments) -> bool {
    let names = |list: &[u8]| list.split(|byte| *byte == b',').any(|name| name == b"thread");
    arguments.has_word(|word| word.strip_prefix(b"-fsanitize=").is_some_and(names))
}

/// The options for compiling. They go before the user's, so that the user's own `-g` wins.
pub fn compile_arguments() -> [&'static str; 2] {
    [FLAG, "-g1"]
}

/// The options for linking. A shared library leaves the rest to the program that loads it.
pub fn link_arguments(compiler: &Compiler, arguments: &Arguments) -> Result<Vec<OsString>> {
    let SanitizerFiles { libraries, start } = set_up(compiler)
        .with_context(|| format!("{VARIABLE}=thread does not work with `{}`", compiler.name()))?;
    Ok(if arguments.has_word(|word| word == b"-shared") {
        vec![FLAG.into()]
    } else {
        for_program(&libraries, &start)
    })
}

/// The options that link a program. Archer knows only LLVM's OpenMP runtime, which serves gcc's code too if
/// it is linked first.
fn for_program(libraries: &Path, start: &Path) -> Vec<OsString> {
    let mut words = Vec::from([FLAG, "-Wl,--push-state,--no-as-needed"].map(OsString::from));
    words.extend([start.into(), libraries.join(ARCHER).into(), libraries.join("libomp.so").into()]);
    words.extend(["-Wl,--pop-state", "-Xlinker", "-rpath", "-Xlinker"].map(OsString::from));
    words.push(libraries.into());
    words
}

/// The first folder that has both Archer and libomp: the compiler's own, one in `LD_LIBRARY_PATH`, that of
/// the latest installed LLVM, or the system's.
fn libraries(compiler: &Compiler) -> Result<PathBuf> {
    let printed = compiler.quietly(|command| command.arg("-print-resource-dir"))?.stdout;
    let resources = PathBuf::from(String::from_utf8_lossy(&printed).trim());
    let compilers_folder = resources.ancestors().nth(2).map(Path::to_path_buf);
    let named = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let installed = (10..=40)
        .rev()
        .map(|version| format!("/usr/lib/llvm-{version}/lib"))
        .chain(["/usr/lib64".into(), "/usr/lib".into()]);
    let folders =
        compilers_folder.into_iter().chain(std::env::split_paths(&named)).chain(installed.map(PathBuf::from));
    folders
        .filter(|folder| folder.is_absolute())
        .find(|folder| folder.join(ARCHER).exists() && folder.join("libomp.so").exists())
        .context(
            "Archer is missing; install libomp-dev, or put the folder of libarcher.so in LD_LIBRARY_PATH",
        )
}

/// The text of `start.c`, with the path of a symbolizer. Debian's clang looks only for the one of its own
/// version.
fn start_source() -> String {
    let found = ["llvm-symbolizer", "addr2line"].into_iter().find_map(|name| which::which(name).ok());
    let option =
        found.map(|path| format!(":external_symbolizer_path='{}'", path.display())).unwrap_or_default();
    format!(
        "#define SYMBOLIZER \"{}\"\n{START}",
        String::from_iter(option.bytes().map(|byte| format!("\\{byte:o}")))
    )
}

/// Finds the libraries and builds the object of `start.c`. The object is kept in the cache, but only if
/// [`try_out`] passes.
fn set_up(compiler: &Compiler) -> Result<SanitizerFiles> {
    let libraries = libraries(compiler)?;
    let cache = cache::folder()?;
    let start = start_source();
    let key =
        [&compiler.identity(), libraries.as_os_str().as_encoded_bytes(), start.as_bytes(), TRIAL.as_bytes()]
            .concat();
    let kept = cache.join(format!("sanitizer-{:016x}.o", xxh3_64(&key)));
    if kept.exists() {
        return Ok(SanitizerFiles { libraries, start: kept });
    }
    let work = vali_front::interruption::scratch_folder(".tmp", &cache)
        .with_context(|| format!("cannot write to {}", cache.display()))?;
    let at = |name: &str| work.path().join(name);
    let run = |words: &[OsString], input: &str, output: &str| {
        let done =
            compiler.quietly(|command| command.args(words).arg(at(input)).arg("-o").arg(at(output)))?;
        ensure!(done.status.success(), "{}", compiler::failure_line(&done));
        Ok(())
    };
    for (name, text, flags) in
        [("start", start.as_str(), &["-fPIC", "-O1"][..]), ("trial", TRIAL, &[FLAG, "-g1", "-fopenmp"])]
    {
        fs::write(at(name), text)?;
        let words: Vec<OsString> = flags.iter().chain(&["-w", "-c", "-x", "c"]).map(OsString::from).collect();
        run(&words, name, &format!("{name}.o"))?;
    }
    run(&for_program(&libraries, &at("start.o")), "trial.o", "program")?;
    try_out(&at("program"))?;
    fs::rename(at("start.o"), &kept)?;
    Ok(SanitizerFiles { libraries, start: kept })
}

/// Runs the trial program once without a race and once with one, and checks the sanitizer's reports.
fn try_out(program: &Path) -> Result<()> {
    let run = |arguments: &[&str]| {
        tracing::debug!("running {} {}", program.display(), arguments.join(" "));
        let mut command = Command::new(program);
        command.env_remove("TSAN_OPTIONS").env_remove("OMP_THREAD_LIMIT").env("OMP_DYNAMIC", "false");
        let output =
            command.args(arguments).stdin(Stdio::null()).output().context("cannot run a trial program")?;
        ensure!(
            output.stdout.starts_with(b"done"),
            "a trial program fails: {}",
            compiler::failure_line(&output)
        );
        Ok(String::from_utf8_lossy(&output.stderr).into_owned())
    };
    let clean = run(&[])?;
    let racy = run(&["racy"])?;
    ensure!(!clean.contains("data race"), "it reports a race in a correct reduction");
    ensure!(racy.contains("data race"), "it misses a known race");
    ensure!(racy.contains("/trial\n"), "it can't name source lines; install binutils or llvm-symbolizer");
    Ok(())
}
