//! A program on disk: the models that `vali-cc` has embedded in it and in its libraries, and the MPI that it
//! loads. A Python script counts too, if it can load a *measured* library, which is one built with `vali-cc`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use tracing::debug;
use vali_model::{Unit, UnitHash, blob};

use super::binaries::{self, Binary};
use super::build_tree;
use super::mpi::Mpi;
use super::python::Python;
use crate::system::commands::logged_output;

#[derive(Clone)]
pub struct Executable {
    /// The absolute path of the program.
    pub path: PathBuf,
    /// The shared libraries that it loads, in the loader's order.
    pub libraries: Vec<PathBuf>,
    /// The encoded models of the program and of each measured library.
    model_sections: Vec<Vec<u8>>,
    /// The runtime library, where the program is an interpreter that would load it too late.
    preload: Option<PathBuf>,
}

impl Mpi {
    /// The MPI that a program loads, and its library.
    pub fn of(executable: &Executable) -> Option<(Mpi, &Path)> {
        Mpi::among(&executable.libraries)
    }

    /// The two MPIs that a program loads, if its parts were built with different ones. It can't run then.
    pub fn conflict_in(executable: &Executable) -> Option<(Mpi, Mpi)> {
        Mpi::conflict_among(&executable.libraries)
    }
}

impl Executable {
    pub(crate) fn without_models(path: &Path) -> Executable {
        Executable { path: path.into(), libraries: Vec::new(), model_sections: Vec::new(), preload: None }
    }

    /// The file that a command's first word names. One in the working folder needs no `./`.
    pub fn locate(name: &OsStr) -> Result<PathBuf> {
        let path = Path::new(name);
        if path.is_file() && (name.as_bytes().contains(&b'/') || which::which(name).is_err()) {
            return Ok(std::path::absolute(path)?);
        }
        which::which(name).ok().with_context(|| format!("cannot find the program {}", path.display()))
    }

    /// Reads a program whether or not it was built with `vali-cc`. A runtime library that it needs is put
    /// back if it has gone from the cache.
    pub fn any(path: &Path) -> Result<Executable> {
        let binary = Binary::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut executable = Executable::without_models(path);
        let Some(binary) = binary else { return Ok(executable) };
        let mut libraries = loaded_libraries(path);
        let mut runtime = binaries::restored_runtime(path)?;
        if !binary.models.is_empty() {
            executable.model_sections.push(binary.models);
        }
        for library in libraries.iter().filter_map(|library| Binary::with_models(library)) {
            executable.model_sections.push(library.models);
            runtime = runtime.or(binaries::restored_runtime(&library.path)?);
        }
        // If the runtime was only just put back, the loader could not list it, nor the libraries that it
        // needs.
        if runtime.is_some_and(|runtime| !libraries.contains(&runtime)) {
            libraries = loaded_libraries(path);
        }
        Ok(Executable { libraries, ..executable })
    }

    /// Python or a Python script, with the measured libraries that it may load from `folder` or its search
    /// paths. It is `None` for any other program.
    pub fn python(path: &Path, folder: &Path) -> Result<Option<Executable>> {
        let Some(python) = Python::behind(path, folder) else { return Ok(None) };
        let mut executable = Executable::without_models(path);
        executable.libraries.extend(python.mpi4py.iter().flat_map(|module| loaded_libraries(module)));
        let mpi_of = |executable: &Executable| {
            Mpi::of(executable).and_then(|(_, library)| library.canonicalize().ok())
        };
        for path in &python.libraries {
            let library = Executable::any(path)?;
            let mpi = mpi_of(&library);
            if mpi.is_some() && mpi_of(&executable).is_some_and(|chosen| Some(chosen) != mpi) {
                debug!("{} is skipped, since it was built for another MPI than the script's", path.display());
                continue;
            }
            if executable.preload.is_none() && mpi.is_some() {
                executable.preload = binaries::restored_runtime(path)?;
            }
            let is_new = |section: &Vec<u8>| !executable.model_sections.contains(section);
            let model_sections = Vec::from_iter(library.model_sections.into_iter().filter(is_new));
            executable.model_sections.extend(model_sections);
            executable.libraries.extend(library.libraries.into_iter().chain([library.path]));
        }
        Ok(Some(executable))
    }

    /// What goes before an interpreter in its command, so that the runtime sees its MPI calls from the first
    /// on. It is empty for a compiled program.
    pub fn prefix(&self) -> Vec<OsString> {
        let Some((folder, name)) = self.preload.as_ref().and_then(|path| path.parent().zip(path.file_name()))
        else {
            return Vec::new();
        };
        let prepended = |variable: &str, first: &OsStr| {
            let rest = std::env::var_os(variable).filter(|rest| !rest.is_empty());
            let mut setting = OsString::from(format!("{variable}="));
            setting.push(Vec::from_iter([first].into_iter().chain(rest.as_deref())).join(":".as_ref()));
            setting
        };
        // LD_PRELOAD can't hold a path with a space.
        vec!["env".into(), prepended("LD_LIBRARY_PATH", folder.as_os_str()), prepended("LD_PRELOAD", name)]
    }

    /// The variables of the environment whose names are strings in the program, and which it may therefore
    /// read.
    pub(crate) fn variables_named(&self) -> BTreeMap<OsString, OsString> {
        let constants = binaries::constants(&self.path);
        // The linker may store a string as the end of a longer one.
        let is_named =
            |name: &OsStr| memchr::memmem::find(&constants, &[name.as_bytes(), b"\0"].concat()).is_some();
        std::env::vars_os().filter(|(name, _)| name.len() > 1 && is_named(name)).collect()
    }

    /// Whether it, or one of its libraries, was built with `vali-cc`.
    pub fn has_probes(&self) -> bool {
        !self.model_sections.is_empty()
    }

    /// Finds and reads the program that a command's first word names. It fails unless the program, or one of
    /// its libraries, was built with `vali-cc`.
    pub fn open(name: &OsStr) -> Result<Executable> {
        Self::open_in(name, &std::env::current_dir().context("cannot find the working folder")?)
    }

    /// Like [`Executable::open`], for a program that will run in `folder`.
    pub fn open_in(name: &OsStr, folder: &Path) -> Result<Executable> {
        let executable = Self::any(&Self::locate(name)?)?;
        if !executable.has_probes()
            && let Some(python) = Self::python(&executable.path, folder)?
        {
            ensure!(
                python.has_probes(),
                "no library that was built with vali-cc for {}'s MPI is below {}, on PYTHONPATH or on LD_LIBRARY_PATH",
                Path::new(name).display(),
                folder.display()
            );
            return Ok(python);
        }
        if !executable.has_probes() {
            bail!(
                "{} was not built with vali-cc; compile and link it with vali-cc in place of mpicc",
                Path::new(name).display()
            );
        }
        Ok(executable)
    }

    /// Decodes the models of all its translation units.
    pub fn units(&self) -> Result<Vec<(UnitHash, Unit)>> {
        let decoded = self.model_sections.iter().map(|bytes| blob::decode(bytes)).collect::<Result<Vec<_>>>();
        Ok(decoded
            .with_context(|| format!("cannot read the model in {}; rebuild it", self.path.display()))?
            .concat())
    }
}

/// Puts back the runtime library that a program was linked with, if it has gone from the cache. For any other
/// file this does nothing.
pub fn restore_runtime_of(path: &Path) -> Result<()> {
    binaries::restored_runtime(path).map(drop)
}

/// Puts back the runtime for whatever was built around `folder`, for a command that may start any of it.
pub fn restore_runtimes(folder: &Path) -> Result<()> {
    let binaries = build_tree::binaries_in(&[build_tree::top_of(folder)].into(), true);
    binaries.iter().try_for_each(|binary| restore_runtime_of(&binary.path))
}

/// The shared libraries that `ldd` finds for a program, in the loader's order. Its lines look like
/// `libm.so.6 => /lib/libm.so.6 (0x7f00)`.
fn loaded_libraries(path: &Path) -> Vec<PathBuf> {
    let Ok(Output { stdout: listing, .. }) = logged_output(Command::new("ldd").arg(path)) else {
        return Vec::new();
    };
    let library = |line: &[u8]| {
        let end = line.windows(4).rposition(|window| window == b" (0x")?;
        let start = line.windows(4).position(|window| window == b" => ").map_or(0, |arrow| arrow + 4);
        Some(PathBuf::from(OsStr::from_bytes(line.get(start..end)?.trim_ascii())))
            .filter(|path| path.is_file())
    };
    listing.split(|byte| *byte == b'\n').filter_map(library).collect()
}
