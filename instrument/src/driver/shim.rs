//! Builds the shim once for each MPI with the user's compiler, and keeps it in the cache.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use vali_runtime_shim::glue;
use vali_runtime_shim::spare_copy::{self, LIBRARY};
use xxhash_rust::xxh3::Xxh3;

use super::mpi_flags::MpiFlags;
use super::sanitizer;
use crate::probes::Runtime;
use vali_front::arguments::Arguments;
use vali_front::compiler::{self, Compiler};

/// The same without MPI, which any process can load.
const SERIAL_LIBRARY: &str = "libvali-serial.so";
/// It is there only if the compiler could build against an MPI.
const MPI_OBJECT: &str = "mpi.o";
/// It holds a copy of the library, from which vali restores a cache that was deleted.
const SPARE_COPY: &str = "spare-copy.o";
const OBJECTS: [&str; 3] = ["process.o", MPI_OBJECT, glue::CORE];

/// The linker's arguments for the shim. They go first, since PMPI sees nothing unless it precedes libmpi.
pub fn link_arguments(compiler: &Compiler, arguments: &Arguments) -> Result<Vec<OsString>> {
    let build = |mpi: &MpiFlags| build(compiler, mpi);
    let mut folder = build(&MpiFlags::default())?;
    if let Some(mpi) = (!folder.join(MPI_OBJECT).exists()).then(|| MpiFlags::find(arguments)).flatten() {
        folder = build(&mpi)?;
    }
    if arguments.has_word(|word| word == b"-static" || word == b"-static-pie") {
        return Ok(OBJECTS
            .iter()
            .map(|name| folder.join(name))
            .filter(|path| path.exists())
            .map(Into::into)
            .collect());
    }
    // The library has no soname, so the program records its full path and needs no run path.
    Ok(vec![
        "-Wl,--push-state,--no-as-needed".into(),
        folder.join(LIBRARY).into(),
        "-Wl,--pop-state".into(),
        folder.join(SPARE_COPY).into(),
    ])
}

/// What an object needs to load the shim by itself. `mpi` is the folder of its `mpi.h`.
pub fn runtime(compiler: &Compiler, arguments: &Arguments, mpi: Option<&Path>) -> Result<Runtime> {
    let mut folder = build(compiler, &MpiFlags::default())?;
    // The program has the MPI library by then, so the glue needs only its header.
    if let Some(mpi) = mpi.filter(|_| !folder.join(MPI_OBJECT).exists()) {
        folder = build(compiler, &MpiFlags { compile: vec!["-I".into(), mpi.into()], link: Vec::new() })?;
    }
    let keeps_races = sanitizer::is_wanted()?;
    Ok(Runtime {
        is_watched: keeps_races || sanitizer::is_named(arguments),
        keeps_races,
        paths: std::env::var_os("VALI_TRACE").is_some_and(|value| value == "paths"),
        library: folder.join(SERIAL_LIBRARY),
        glue: (mpi.is_some() && folder.join(MPI_OBJECT).exists()).then(|| folder.join(LIBRARY)),
    })
}

/// `$VALI_CACHE`, else the user's cache folder, else one of the user's own under the temporary folder.
pub fn cache() -> Result<PathBuf> {
    let named = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(folder) = named("VALI_CACHE") {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        return Ok(std::path::absolute(folder)?);
    }
    let usual = named("XDG_CACHE_HOME")
        .or(named("HOME").map(|home| home.join(".cache")))
        .map(|base| base.join("vali"));
    if let Some(folder) = usual.filter(|folder| folder.is_absolute() && fs::create_dir_all(folder).is_ok()) {
        return Ok(folder);
    }
    let user = fs::metadata("/proc/self")?.uid();
    let folder = std::env::temp_dir().join(format!("vali-cache-{user}"));
    fs::create_dir_all(&folder)?;
    ensure!(
        fs::symlink_metadata(&folder)?.uid() == user,
        "{} is another user's; set VALI_CACHE",
        folder.display()
    );
    Ok(folder)
}

/// Whether the cache holds no runtime that `vali-cc` has built, as after it was deleted.
pub fn is_cache_empty() -> bool {
    let folders = cache().ok().and_then(|cache| fs::read_dir(cache).ok());
    !folders.into_iter().flatten().flatten().any(|folder| folder.path().join(SPARE_COPY).exists())
}

fn build(compiler: &Compiler, mpi: &MpiFlags) -> Result<PathBuf> {
    build_once(compiler, mpi).context("cannot build vali's runtime library")
}

fn build_once(compiler: &Compiler, mpi: &MpiFlags) -> Result<PathBuf> {
    let files = glue::files();
    let mut key = Xxh3::new();
    key.update(&compiler.identity());
    mpi.compile.iter().chain(&mpi.link).for_each(|word| key.update(word.as_bytes()));
    files.iter().for_each(|(_, contents)| key.update(contents));
    let cache = cache()?;
    let folder = cache.join(format!("shim-{:016x}", key.digest()));
    // A folder that was restored from a program's spare copy has only the library.
    if folder.join(SPARE_COPY).exists() {
        return Ok(folder);
    }

    let work = vali_front::interruption::scratch_folder(".tmp", &cache)
        .with_context(|| format!("cannot write to {}", cache.display()))?;
    let at = |name: &str| work.path().join(name);
    files.iter().try_for_each(|(name, contents)| fs::write(at(name), contents))?;
    fs::write(at("has-mpi.c"), "#include <mpi.h>\nvoid *profiled = (void *)PMPI_Send;\n")?;
    let compile = |source: &str, object: &str| {
        compiler.quietly(|c| {
            c.args(&mpi.compile)
                .args(["-x", "c", "-O2", "-fPIC", "-w", "-c"])
                .arg(at(source))
                .arg("-o")
                .arg(at(object))
        })
    };
    let has_mpi = compile("has-mpi.c", "has-mpi.o")?.status.success();
    for (source, object) in
        [glue::PROCESS_GLUE, glue::MPI_GLUE].into_iter().zip(OBJECTS).take(1 + usize::from(has_mpi))
    {
        let output = compile(source, object)?;
        ensure!(output.status.success(), "{}", compiler::complaint(&output));
    }
    for (library, with_mpi) in [(LIBRARY, has_mpi), (SERIAL_LIBRARY, false)] {
        let output = compiler.quietly(|command| {
            let mut exports = OsString::from("--version-script=");
            exports.push(at(glue::EXPORTS));
            command.args(["-shared", "-Wl,--as-needed"]);
            command.args(OBJECTS.iter().filter(|name| with_mpi || **name != MPI_OBJECT).map(|name| at(name)));
            command.args(&mpi.link).arg("-Xlinker").arg(exports);
            command.args(["-Wl,-z,nodelete", "-pthread", "-ldl", "-o"]).arg(at(library))
        })?;
        ensure!(output.status.success(), "{}", compiler::complaint(&output));
    }

    fs::write(at("spare-copy.c"), spare_copy::c_source(&folder.join(LIBRARY), &fs::read(at(LIBRARY))?))?;
    let output = compile("spare-copy.c", SPARE_COPY)?;
    ensure!(output.status.success(), "{}", compiler::complaint(&output));

    // Under `make -j`, other links do the same. Each file arrives whole, and the one that marks the folder as complete last.
    let install = || {
        fs::create_dir_all(&folder)?;
        let names = OBJECTS.into_iter().chain([LIBRARY, SERIAL_LIBRARY, SPARE_COPY]);
        names.filter(|name| at(name).exists()).try_for_each(|name| {
            match fs::hard_link(at(name), folder.join(name)) {
                Err(_) if folder.join(name).exists() => Ok(()),
                // Some file systems have no hard links.
                linked => linked.or_else(|_| fs::rename(at(name), folder.join(name))),
            }
        })
    };
    install().with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}
