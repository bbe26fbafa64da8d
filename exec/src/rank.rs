//! Starts one rank of a trial: confined, under limits, and with files for its input and output.
//!
//! The launcher runs vali's own executable in the place of the program, so this works on any host and under
//! any launcher. That process stays as the rank's parent, monitors it, and ends as it does.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use vali_runtime_shim::format::env;

use crate::confinement::enforcement::{self, Mechanism};
use crate::confinement::monitor::Listener;
use crate::confinement::policy::{Policy, SHARED_FOLDERS};
use crate::launcher::RANK_VARIABLES;
use crate::{Executable, Violation, slurm};

/// The first argument that makes vali's executable start a rank. The trial's folder and the program follow.
pub(crate) const COMMAND: &str = "__rank";
/// The same, when it has started itself again inside bubblewrap.
pub(crate) const INNER_COMMAND: &str = "__rank-in-bubblewrap";
/// Precedes the program of a rank that `MPI_Comm_spawn` starts, whose input and output stay the launcher's.
const SPAWNED_MARK: &str = "--spawned";
/// No file may grow past this. Intel MPI's shared memory takes over a GiB for each rank.
const MAX_FILE_BYTES: u64 = 64 << 30;

/// What every rank of a trial needs to know. Paths are `OsString`s, which need not be UTF-8 in JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct RankSetup {
    pub is_confined: bool,
    /// `None` leaves the choice to each host.
    pub mechanism: Option<Mechanism>,
    /// See [`Policy`] for these.
    pub is_offline: bool,
    pub scratch: Vec<OsString>,
    pub writable: Vec<OsString>,
    pub mirror: OsString,
    pub working_folder: OsString,
    pub named: Vec<OsString>,
    /// See [`slurm::temporary_folders`].
    pub slurm_folders: Vec<String>,
    /// The most bytes that the rank can allocate.
    pub data_limit: Option<u64>,
}

/// The folder through which a trial and its ranks exchange files.
#[derive(Clone)]
pub(crate) struct RankFiles(pub PathBuf);

impl RankFiles {
    pub fn setup(&self) -> PathBuf {
        self.0.join("setup.json")
    }

    /// Rank 0's standard input. MPICH's launcher fails if input that it forwards is left unread.
    pub fn input(&self) -> PathBuf {
        self.0.join("stdin")
    }

    /// Holds rank 0's position in its input at its end, unless the launcher killed it.
    pub fn input_position(&self) -> PathBuf {
        self.0.join("stdin-position")
    }

    /// A rank's standard output. Launchers would mix the ranks' lines.
    pub fn output(&self, rank: u32) -> PathBuf {
        self.0.join(format!("{rank}.out"))
    }

    /// Holds the job's first [`Violation`].
    pub fn violation(&self) -> PathBuf {
        self.0.join("violation.json")
    }

    /// A reader finds the whole file or none.
    fn note_violation(&self, violation: &Violation) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(&serde_json::to_vec(violation)?)?;
        Ok(file.persist(self.violation()).map(drop)?)
    }

    /// Holds the reason why a rank could not be confined.
    pub fn failure(&self) -> PathBuf {
        self.0.join("failure")
    }

    /// Exists if a rank has run without the monitor.
    pub fn unmonitored(&self) -> PathBuf {
        self.0.join("unmonitored")
    }

    /// Holds an empty file for each host that has started a rank, named after it.
    pub fn hosts(&self) -> PathBuf {
        self.0.join("hosts")
    }

    /// See [`Policy::shared_entries`].
    pub fn shared_entries(&self) -> PathBuf {
        self.0.join("shared")
    }
}

/// The folders that a launcher has made for its ranks, as `srun --mpi=pmix` does in Slurm's spool.
fn launcher_folders(slurm_folders: &[String]) -> impl Iterator<Item = PathBuf> {
    let variables = ["PMIX_SERVER_TMPDIR", "PMIX_DSTORE_21_BASE_PATH", "PMIX_DSTORE_ESH_BASE_PATH"];
    let named = variables.into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let folders =
        named.chain(slurm::step_folders(slurm_folders)).filter_map(|folder| folder.canonicalize().ok());
    // A folder that everybody shares, such as /tmp, is not the launcher's.
    folders.filter(|folder| folder.metadata().is_ok_and(|folder| folder.mode() & libc::S_ISVTX == 0))
}

impl RankSetup {
    fn policy(&self, files: &RankFiles) -> Policy {
        let paths = |all: &[OsString]| Vec::from_iter(all.iter().map(PathBuf::from));
        let working_folder = PathBuf::from(&self.working_folder);
        let launchers =
            launcher_folders(&self.slurm_folders).filter(|folder| !working_folder.starts_with(folder));
        Policy {
            is_enforced: self.is_confined,
            is_offline: self.is_offline,
            scratch: paths(&self.scratch).into_iter().chain(launchers).collect(),
            writable: paths(&self.writable),
            mirror: PathBuf::from(&self.mirror),
            named: paths(&self.named),
            shared_entries: files.shared_entries(),
            working_folder,
        }
    }
}

/// `arguments` follow [`COMMAND`]. Returns the rank's exit status, unless a signal ended it.
pub(crate) fn run(arguments: &[OsString], is_in_bubblewrap: bool) -> Result<u8> {
    let (folder, command) = arguments.split_first().context("a rank needs its trial's folder")?;
    let files = RankFiles(folder.into());
    let setup: RankSetup = serde_json::from_slice(&fs::read(files.setup())?)?;
    let policy = Arc::new(setup.policy(&files));
    File::create(files.hosts().join(&*rustix::system::uname().nodename().to_string_lossy()))?;
    let note_failure = |error: &anyhow::Error| _ = fs::write(files.failure(), format!("{error:#}"));

    let shared = SHARED_FOLDERS.iter().map(Path::new).filter(|folder| folder.is_dir());
    let writable = policy.scratch.iter().chain(&policy.writable).map(PathBuf::as_path);
    let writable = Vec::from_iter(writable.chain(shared));
    let mechanism = match setup.mechanism {
        _ if !setup.is_confined || is_in_bubblewrap => None,
        Some(chosen) => Some(chosen),
        None => Some(enforcement::available().inspect_err(note_failure)?),
    };
    if mechanism == Some(Mechanism::Bubblewrap) {
        let mut inner = enforcement::bubblewrap(&writable);
        let error = inner.arg(std::env::current_exe()?).arg(INNER_COMMAND).args(arguments).exec();
        return Err(error).context("cannot run bubblewrap").inspect_err(note_failure);
    }

    let (mut program, input) = command_for(command, &files, &setup)?;
    // Restrictions pass to the threads and processes that this thread starts, so the monitor starts first.
    let (listeners, listener) = mpsc::channel::<Listener>();
    let violation_files = files.clone();
    let monitor_policy = Arc::clone(&policy);
    std::thread::spawn(move || {
        let report = |violation: Violation| {
            if !violation_files.violation().exists() {
                let _ = violation_files.note_violation(&violation);
            }
        };
        listener.recv().map(|listener| listener.serve(&monitor_policy, report))
    });
    if mechanism == Some(Mechanism::Landlock) {
        enforcement::restrict_this_thread(&writable)
            .context("cannot confine a rank")
            .inspect_err(note_failure)?;
    }
    match Listener::install() {
        Ok(listener) => listeners.send(listener).ok().context("the monitor has stopped")?,
        Err(_) => drop(File::create(files.unmonitored())?),
    }

    let status =
        program.status().with_context(|| format!("cannot run {}", program.get_program().display()))?;
    // The rank shares the file's position with this process.
    if let Some(mut input) = input {
        let _ =
            input.stream_position().and_then(|bytes| fs::write(files.input_position(), bytes.to_string()));
    }
    // The launcher reports a signal only if its own child dies of it.
    if let Some(signal) = status.signal() {
        // SAFETY: neither call takes a pointer, and the process is about to end.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    Ok(status.code().unwrap_or(1) as u8)
}

/// The program's command, and its input if it has one.
fn command_for(words: &[OsString], files: &RankFiles, setup: &RankSetup) -> Result<(Command, Option<File>)> {
    let is_spawned = words.first().is_some_and(|word| word == SPAWNED_MARK);
    let (program, arguments) =
        words[usize::from(is_spawned)..].split_first().context("there is no program")?;
    let mut command = Command::new(Executable::locate(program)?);
    command.arg0(program).args(arguments);
    // The runtime puts these words before the command of `MPI_Comm_spawn`, which the launcher would not confine.
    let prefix =
        [std::env::current_exe()?.into(), COMMAND.into(), files.0.clone().into(), SPAWNED_MARK.into()];
    command.env(env::SPAWN_PREFIX, <[OsString]>::join(&prefix, "\n".as_ref()));
    if setup.is_confined {
        enforcement::avoid_cross_memory_attach(&mut command);
        // Where ranks are on other hosts, the launcher has kept its own temporary folder.
        command.env("TMPDIR", &setup.scratch[0]);
    }

    lower_limit(Resource::Core, 0);
    lower_limit(Resource::Fsize, MAX_FILE_BYTES);
    let data_limit = setup.data_limit;
    let limit_child = move || {
        data_limit.into_iter().for_each(|bytes| lower_limit(Resource::Data, bytes));
        Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(limit_child) };
    if is_spawned {
        return Ok((command, None));
    }

    let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()).unwrap_or(0);
    command.stdout(File::options().append(true).create(true).open(files.output(rank))?);
    let input = File::open(if rank == 0 { files.input() } else { "/dev/null".into() })?;
    command.stdin(input.try_clone()?);
    let has_input = input.metadata()?.len() > 0;
    Ok((command, has_input.then_some(input)))
}

fn lower_limit(resource: Resource, bytes: u64) {
    let limit = getrlimit(resource).current.map_or(bytes, |current| current.min(bytes));
    let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
}
