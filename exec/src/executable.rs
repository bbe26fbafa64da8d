//! A program on disk: its embedded models and the libraries that it loads.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use vali_model::{Unit, UnitHash, blob};

use crate::python::Python;
use crate::{Mpi, binaries, build_tree};

#[derive(Clone)]
pub struct Executable {
    /// Absolute.
    pub path: PathBuf,
    pub libraries: Vec<PathBuf>,
    sections: Vec<Vec<u8>>,
    /// The runtime library, where the program is an interpreter that would load it too late.
    preload: Option<PathBuf>,
}

impl Executable {
    /// The file that a command's first word names. One in the working folder needs no `./`.
    pub fn locate(name: &OsStr) -> Result<PathBuf> {
        let path = Path::new(name);
        if path.is_file() && (name.as_bytes().contains(&b'/') || which::which(name).is_err()) {
            return Ok(std::path::absolute(path)?);
        }
        which::which(name).ok().with_context(|| format!("cannot find the program {}", path.display()))
    }

    /// With or without probes.
    pub fn any(path: &Path) -> Result<Executable> {
        let read = binaries::models(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut executable =
            Executable { path: path.into(), libraries: Vec::new(), sections: Vec::new(), preload: None };
        let Some((_, models)) = read else { return Ok(executable) };
        let mut libraries = libraries(path);
        let mut runtime = binaries::restored_runtime(path)?;
        executable.sections.extend(Some(models).filter(|models| !models.is_empty()));
        for library in &libraries {
            if let Ok(Some((_, models))) = binaries::models(library)
                && !models.is_empty()
            {
                executable.sections.push(models);
                runtime = runtime.or(binaries::restored_runtime(library)?);
            }
        }
        // The loader has not seen what a runtime needs that was only just put back.
        if runtime.is_some_and(|runtime| !libraries.contains(&runtime)) {
            libraries = self::libraries(path);
        }
        Ok(Executable { libraries, ..executable })
    }

    /// Python or a Python script, with the measured libraries that it may load from `folder` or its search paths.
    /// It is `None` for any other program.
    pub fn python(path: &Path, folder: &Path) -> Result<Option<Executable>> {
        let Some(python) = Python::behind(path, folder) else { return Ok(None) };
        let mut executable =
            Executable { path: path.into(), libraries: Vec::new(), sections: Vec::new(), preload: None };
        executable.libraries.extend(python.mpi4py.iter().flat_map(|module| libraries(module)));
        let mpi_of = |executable: &Executable| {
            Mpi::of(executable).and_then(|(_, library)| library.canonicalize().ok())
        };
        for path in &python.libraries {
            let library = Executable::any(path)?;
            let mpi = mpi_of(&library);
            if mpi.is_some() && mpi_of(&executable).is_some_and(|chosen| Some(chosen) != mpi) {
                continue;
            }
            if executable.preload.is_none() && mpi.is_some() {
                executable.preload = binaries::restored_runtime(path)?;
            }
            let is_new = |section: &Vec<u8>| !executable.sections.contains(section);
            let sections = Vec::from_iter(library.sections.into_iter().filter(is_new));
            executable.sections.extend(sections);
            executable.libraries.extend(library.libraries.into_iter().chain([library.path]));
        }
        Ok(Some(executable))
    }

    /// What goes before an interpreter in its command, so that the runtime sees its MPI calls from the first on.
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

    /// The variables of the environment whose names are strings in the program, and which it may therefore read.
    pub(crate) fn variables_named(&self) -> BTreeMap<OsString, OsString> {
        let constants = binaries::constants(&self.path);
        // The linker may store a string as the end of a longer one.
        let is_named =
            |name: &OsStr| memchr::memmem::find(&constants, &[name.as_bytes(), b"\0"].concat()).is_some();
        std::env::vars_os().filter(|(name, _)| name.len() > 1 && is_named(name)).collect()
    }

    pub fn has_probes(&self) -> bool {
        !self.sections.is_empty()
    }

    /// Fails unless it, or a library of its, was built with `vali-cc`.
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

    pub fn units(&self) -> Result<Vec<(UnitHash, Unit)>> {
        let decoded = self.sections.iter().map(|bytes| blob::decode(bytes)).collect::<Result<Vec<_>>>();
        Ok(decoded
            .with_context(|| format!("cannot read the model in {}; rebuild it", self.path.display()))?
            .concat())
    }
}

/// Puts back the runtime that a program was linked with. Any other file needs none.
pub fn restore_runtime_of(path: &Path) -> Result<()> {
    binaries::restored_runtime(path).map(drop)
}

/// Puts back the runtime for whatever was built around `folder`, for a command that may start any of it.
pub fn restore_runtimes(folder: &Path) -> Result<()> {
    let binaries = build_tree::binaries_in(&[build_tree::top_of(folder)].into(), true);
    binaries.iter().try_for_each(|binary| restore_runtime_of(&binary.path))
}

/// As the dynamic loader finds them, in its order.
fn libraries(path: &Path) -> Vec<PathBuf> {
    let listing = Command::new("ldd")
        .arg(path)
        .stdin(Stdio::null())
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let library = |line: &[u8]| {
        let end = line.windows(4).rposition(|window| window == b" (0x")?;
        let start = line.windows(4).position(|window| window == b" => ").map_or(0, |arrow| arrow + 4);
        Some(PathBuf::from(OsStr::from_bytes(line.get(start..end)?.trim_ascii())))
            .filter(|path| path.is_file())
    };
    listing.split(|byte| *byte == b'\n').filter_map(library).collect()
}
