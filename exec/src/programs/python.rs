//! Finds the libraries built with `vali-cc` that a Python driver may load, and the MPI that it will use.
//!
//! An interpreter has no probes and links no MPI, so its executable tells neither.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::binaries::BinaryKind;
use super::build_tree;
use crate::system::commands::logged_output;

/// A script that prints the path of mpi4py's extension module, without loading it, and then the module search
/// path.
const PATHS_SCRIPT: &str = "import importlib.util, sys
try: print(importlib.util.find_spec('mpi4py.MPI').origin)
except Exception: print()
print(*sys.path, sep='\\n')";

/// The native code that a Python program may load.
pub(crate) struct Python {
    /// The extension module, which links mpi4py's MPI.
    pub mpi4py: Option<PathBuf>,
    /// The shared libraries that were built with `vali-cc`, the newest first.
    pub libraries: Vec<PathBuf>,
}

/// Whether a path has a name such as `python`, `python3.11` or `pypy3`.
fn is_interpreter(word: &OsStr) -> bool {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    let version = ["python", "pypy"].iter().find_map(|stem| name.strip_prefix(stem));
    version.is_some_and(|version| {
        version.is_empty() || version.starts_with(|first: char| first.is_ascii_digit())
    })
}

/// `program` itself if it is Python, or the Python that its first line names.
fn interpreter(program: &Path) -> Option<OsString> {
    if is_interpreter(program.as_os_str()) {
        return Some(program.into());
    }
    let first_line = BufReader::new(File::open(program).ok()?.take(4096)).lines().next()?.ok()?;
    first_line.strip_prefix("#!")?.split_whitespace().map(OsString::from).find(|word| is_interpreter(word))
}

/// The shared libraries below `folders` that were built with `vali-cc`, the newest first.
fn measured_libraries(folders: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let tops = BTreeSet::from_iter(folders.filter(|folder| folder.is_absolute()));
    let binaries = build_tree::binaries_in(&tops, true).into_iter();
    let shared = binaries.filter(|binary| binary.kind == BinaryKind::SharedLibrary);
    let mut libraries: Vec<_> = shared.map(|binary| binary.path).collect();
    libraries
        .sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().and_then(|file| file.modified()).ok()));
    libraries
}

impl Python {
    /// `None` unless `program` is Python or a Python script. `folder` is its working folder.
    pub fn behind(program: &Path, folder: &Path) -> Option<Python> {
        let mut command = Command::new(interpreter(program)?);
        let answer = logged_output(command.args(["-B", "-c", PATHS_SCRIPT]).current_dir(folder)).ok()?;
        let mut paths =
            answer.stdout.split(|byte| *byte == b'\n').map(|line| PathBuf::from(OsStr::from_bytes(line)));
        let mpi4py = paths.next().filter(|path| path.is_file());

        let listed = ["PYTHONPATH", "LD_LIBRARY_PATH"].map(|name| std::env::var_os(name).unwrap_or_default());
        let near = listed.iter().flat_map(std::env::split_paths).map(|path| folder.join(path));
        let mut libraries = measured_libraries(near.chain([build_tree::top_of(folder)]));
        // The folders of installed packages are large, so they are searched last.
        if libraries.is_empty() {
            libraries = measured_libraries(paths);
        }
        Some(Python { mpi4py, libraries })
    }
}
