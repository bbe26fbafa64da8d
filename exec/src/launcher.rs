//! Finds the launcher that belongs to a program's MPI. The other MPI's would start one-rank jobs, silently.

use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::{Executable, slurm};

/// Launchers give a process its rank in one of these. An earlier one overrides a later one.
pub(crate) const RANK_VARIABLES: [&str; 4] =
    ["PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    Mpich,
    OpenMpi,
}

impl Mpi {
    /// The compiler options that keep each MPI's `mpi.h` from declaring its C++ bindings, which would need a
    /// library that C programs don't link.
    pub const OPTIONS_TO_SKIP_CXX_BINDINGS: [&str; 2] = ["-DMPICH_SKIP_MPICXX", "-DOMPI_SKIP_MPICXX"];
    /// What to tell a user who has no working MPI compiler.
    pub const COMPILER_REMEDY: &str = "Install an MPI (sudo apt-get install gcc mpich libmpich-dev), or set VALI_CC to your MPI's compiler.";
    /// What to tell a user whose MPI programs can't be launched.
    pub const LAUNCHER_REMEDY: &str =
        "Install the launcher of that MPI (sudo apt-get install mpich, or openmpi-bin), or pass --launcher.";

    /// The two MPIs that a program loads, if its parts were built with different ones. It can't run then.
    pub fn conflict_in(executable: &Executable) -> Option<(Mpi, Mpi)> {
        let loads = |prefix: &str| {
            let mut names = executable.libraries.iter().filter_map(|library| library.file_name());
            names.any(|name| name.to_string_lossy().starts_with(prefix))
        };
        (loads("libmpich") && loads("libopen-pal")).then_some((Mpi::Mpich, Mpi::OpenMpi))
    }

    pub fn name(self) -> &'static str {
        match self {
            Mpi::Mpich => "MPICH",
            Mpi::OpenMpi => "Open MPI",
        }
    }

    /// The MPI that a program loads, and its library.
    pub fn of(executable: &Executable) -> Option<(Mpi, &Path)> {
        let named = |prefixes: &[&str]| {
            let fits = |path: &&PathBuf| {
                path.file_name()
                    .is_some_and(|name| prefixes.iter().any(|p| name.to_string_lossy().starts_with(p)))
            };
            executable.libraries.iter().find(fits).map(PathBuf::as_path)
        };
        let library = named(&["libmpich.so", "libmpi.so"])?;
        Some((if named(&["libopen-pal"]).is_some() { Mpi::OpenMpi } else { Mpi::Mpich }, library))
    }

    pub(crate) fn owns(self, launcher: &Path) -> bool {
        let Ok(output) = Command::new(launcher).arg("--version").stdin(Stdio::null()).output() else {
            return false;
        };
        let version = String::from_utf8_lossy(&output.stdout);
        let marks: &[&str] =
            if self == Mpi::Mpich { &["HYDRA", "Intel"] } else { &["Open MPI", "OpenRTE", "open-mpi"] };
        marks.iter().any(|mark| version.contains(mark))
    }
}

#[derive(Clone, Debug)]
pub struct Launcher {
    /// Followed by `-n RANKS` and the program. Empty for a program that needs none.
    pub words: Vec<OsString>,
    /// The user's own command for it, if it is that.
    pub named: Option<String>,
}

impl Launcher {
    /// No launcher: the program is started directly, as one process.
    pub fn none() -> Launcher {
        Launcher { words: Vec::new(), named: None }
    }

    /// The launcher that the user has named, or else the one that [`Launcher::find`] gives.
    pub fn named_or_found(
        named: Option<Launcher>,
        executable: &Executable,
        most_ranks: u32,
    ) -> Result<Launcher> {
        named.map_or_else(|| Launcher::find(executable, most_ranks), Ok)
    }

    /// The first word of the launcher's command, for messages. It is empty for [`Launcher::none`].
    pub fn program_name(&self) -> String {
        self.words.first().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// From the user's `--launcher`.
    pub fn named(command: &str) -> Result<Launcher> {
        let words = shlex::split(command)
            .filter(|words| !words.is_empty())
            .context("--launcher needs a command with balanced quotes")?;
        Ok(Launcher { words: words.into_iter().map(OsString::from).collect(), named: Some(command.into()) })
    }

    /// With no MPI to be seen, one rank needs no launcher.
    pub fn find(executable: &Executable, most_ranks: u32) -> Result<Launcher> {
        let path = match Mpi::of(executable) {
            Some((mpi, library)) => {
                // An MPI with a prefix of its own has its launcher there, whatever is on the PATH.
                let beside = library
                    .ancestors()
                    .skip(2)
                    .take(2)
                    .map(|prefix| prefix.join("bin/mpiexec"))
                    .filter(|path| !path.starts_with("/bin") && !path.starts_with("/usr/bin"));
                let names = if mpi == Mpi::Mpich {
                    ["mpiexec.mpich", "mpiexec.hydra"]
                } else {
                    ["mpiexec.openmpi", "mpirun.openmpi"]
                };
                let on_path = names
                    .into_iter()
                    .chain(["mpiexec", "mpirun"])
                    .filter_map(|name| which::which_all(name).ok())
                    .flatten();
                beside.chain(on_path).find(|path| mpi.owns(path)).with_context(|| {
                    format!(
                        "{} uses {}, whose mpiexec is not on the PATH; name it with --launcher",
                        executable.path.display(),
                        mpi.name()
                    )
                })?
            }
            None if most_ranks == 1 => return Ok(Launcher { words: Vec::new(), named: None }),
            None => which::which("mpiexec")
                .ok()
                .context("mpiexec is not on the PATH; name a launcher with --launcher")?,
        };
        Ok(Launcher { words: vec![path.into()], named: None })
    }

    /// With the options that it needs for the program's MPI, if the user has left them out.
    pub fn suited_to(mut self, executable: &Executable) -> Launcher {
        if let Some((mpi, _)) = Mpi::of(executable) {
            slurm::choose_plugin(&mut self, mpi);
        }
        self
    }

    pub(crate) fn prefix(&self, ranks: u32) -> Vec<OsString> {
        let count = (!self.words.is_empty()).then(|| ["-n".into(), ranks.to_string().into()]);
        self.words.iter().cloned().chain(count.into_iter().flatten()).collect()
    }
}

/// Input that never comes, for as long as its writer is kept. MPICH's launcher passes on the end of its input,
/// and dies of `SIGPIPE` if a short job has ended by then.
pub(crate) fn silence() -> std::io::Result<(PipeReader, PipeWriter)> {
    std::io::pipe()
}

/// Lets Open MPI run as root and with more ranks than cores. If `crowded`, ranks and threads that wait
/// give up their core. What the user has set stays.
pub(crate) fn prepare(command: &mut Command, crowded: bool) {
    let always = [
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ];
    let as_root = [("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")];
    let sharing = [
        ("VALI_YIELD", "1"),
        ("OMP_WAIT_POLICY", "passive"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ];
    let is_root = rustix::process::geteuid().is_root();
    let wanted =
        always.iter().chain(as_root.iter().filter(|_| is_root)).chain(sharing.iter().filter(|_| crowded));
    command.envs(wanted.copied().filter(|(name, _)| std::env::var_os(name).is_none()));
}
