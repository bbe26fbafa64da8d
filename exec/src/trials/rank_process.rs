//! Starts one rank of a trial: confined, under limits, and with files for its input and output.
//!
//! The launcher runs vali's own executable in the place of the program, so this works on any host and under
//! any launcher. That process is the rank's *wrapper*. It stays as the program's parent, runs the
//! [monitor](crate::confinement::monitor), and ends as the program does. Its standard error is the job's, so
//! nothing here may log.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Seek;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use vali_runtime_shim::format::env;

use super::rank_files::{RankFiles, RankSetup};
use crate::confinement::enforcement::{self, Mechanism};
use crate::confinement::monitor::Listener;
use crate::confinement::policy::SHARED_FOLDERS;
use crate::confinement::violation::Violation;
use crate::launching::mpi_environment::{RANK_VARIABLES, avoid_cross_memory_attach, is_job_on_one_host};
use crate::launching::slurm;
use crate::programs::executable::Executable;
use crate::system::host;

/// The first argument that makes vali's executable start a rank. The trial's folder and the program follow.
pub(crate) const COMMAND: &str = "__rank";
/// Takes the place of [`COMMAND`] when the process has started itself again inside bubblewrap.
pub(crate) const INNER_COMMAND: &str = "__rank-in-bubblewrap";
/// Precedes the program of a rank that `MPI_Comm_spawn` starts, whose input and output stay the launcher's.
const SPAWNED_MARK: &str = "--spawned";
/// No file may grow past this. It is large because Intel MPI's shared memory takes over a GiB for each rank.
const MAX_FILE_BYTES: u64 = 64 << 30;

/// The folders that a launcher has made for its ranks, as `srun --mpi=pmix` does in Slurm's spool.
fn launcher_folders(slurm_folders: &[String]) -> impl Iterator<Item = PathBuf> {
    let variables = ["PMIX_SERVER_TMPDIR", "PMIX_DSTORE_21_BASE_PATH", "PMIX_DSTORE_ESH_BASE_PATH"];
    let named = variables.into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let folders =
        named.chain(slurm::step_folders(slurm_folders)).filter_map(|folder| folder.canonicalize().ok());
    // A folder that everybody shares, such as /tmp, is not the launcher's.
    folders.filter(|folder| folder.metadata().is_ok_and(|folder| folder.mode() & libc::S_ISVTX == 0))
}

/// The main function of a rank's wrapper. `arguments` follow [`COMMAND`], or [`INNER_COMMAND`] if the wrapper
/// `is_in_bubblewrap`. It returns the program's exit status, or dies of the signal that ended the program.
pub(crate) fn run(arguments: &[OsString], is_in_bubblewrap: bool) -> Result<u8> {
    let (folder, command) = arguments.split_first().context("a rank needs its trial's folder")?;
    let files = RankFiles { folder: folder.into() };
    let mut setup: RankSetup = serde_json::from_slice(&fs::read(files.setup())?)?;
    let RankSetup { policy, slurm_folders, .. } = &mut setup;
    // A folder of the launcher's that holds the working folder would open the user's files to the job.
    policy
        .scratch
        .extend(launcher_folders(slurm_folders).filter(|folder| !policy.working_folder.starts_with(folder)));
    let setup = Arc::new(setup);
    let policy = &setup.policy;
    File::create(files.hosts().join(host::name()))?;
    // If even this file can't be written, the error still reaches the job's standard error.
    let note_failure = |error: &anyhow::Error| _ = fs::write(files.failure(), format!("{error:#}"));

    let shared = SHARED_FOLDERS.iter().map(Path::new).filter(|folder| folder.is_dir());
    let writable = policy.scratch.iter().chain(&policy.writable).map(PathBuf::as_path);
    let writable = Vec::from_iter(writable.chain(shared));
    let mechanism = match setup.mechanism {
        _ if !policy.is_enforced || is_in_bubblewrap => None,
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
    let monitor = start_monitor(Arc::clone(&setup), files.clone());
    if mechanism == Some(Mechanism::Landlock) {
        enforcement::restrict_this_thread(&writable)
            .context("cannot confine a rank")
            .inspect_err(note_failure)?;
    }
    match Listener::install() {
        Ok(listener) => monitor.send(listener).ok().context("the monitor has stopped")?,
        Err(_) => drop(File::create(files.unmonitored())?),
    }

    let status =
        program.status().with_context(|| format!("cannot run {}", program.get_program().display()))?;
    // The program shares the file's position with this process. Without the position, vali keeps the whole
    // input.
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

/// Starts the monitor's thread, which waits until it is sent the listener of the seccomp filter.
fn start_monitor(setup: Arc<RankSetup>, files: RankFiles) -> mpsc::Sender<Listener> {
    let (sender, receiver) = mpsc::channel::<Listener>();
    std::thread::spawn(move || {
        let report = |violation: Violation| {
            if !files.violation().exists() {
                // The call is refused whether or not this can be written.
                let _ = files.write_violation(&violation);
            }
        };
        receiver.recv().map(|listener| listener.serve(&setup.policy, report))
    });
    sender
}

/// The program's command, and its input if it has one.
fn command_for(words: &[OsString], files: &RankFiles, setup: &RankSetup) -> Result<(Command, Option<File>)> {
    let RankSetup { ref policy, data_limit, .. } = *setup;
    let is_spawned = words.first().is_some_and(|word| word == SPAWNED_MARK);
    let (program, arguments) =
        words[usize::from(is_spawned)..].split_first().context("there is no program")?;
    let mut command = Command::new(Executable::locate(program)?);
    command.arg0(program).args(arguments);
    // The runtime puts these words before the command of `MPI_Comm_spawn`, which the launcher would not
    // confine.
    let prefix =
        [std::env::current_exe()?.into(), COMMAND.into(), files.folder.clone().into(), SPAWNED_MARK.into()];
    command.env(env::SPAWN_PREFIX, <[OsString]>::join(&prefix, "\n".as_ref()));
    let is_on_one_host = setup.is_singleton || is_job_on_one_host();
    if policy.is_enforced {
        avoid_cross_memory_attach(&mut command, is_on_one_host);
    }
    if is_on_one_host {
        // The user may have set one through the launcher's options.
        let unset = setup.one_host_settings.iter().filter(|(name, _)| std::env::var_os(name).is_none());
        command.envs(unset.cloned());
    }
    command.envs(&setup.environment).env_remove(env::OBSERVE);
    if policy.is_enforced {
        // Where ranks are on other hosts, the launcher has kept its own temporary folder.
        command.env("TMPDIR", &policy.scratch[0]);
    }

    lower_limit(Resource::Core, 0);
    lower_limit(Resource::Fsize, MAX_FILE_BYTES);
    let limit_child = move || {
        if let Some(bytes) = data_limit {
            lower_limit(Resource::Data, bytes);
        }
        Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(limit_child) };
    if is_spawned {
        return Ok((command, None));
    }

    let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()).unwrap_or(0);
    if setup.observes && rank == 0 {
        command.env(env::OBSERVE, files.observation_log());
    }
    command.stdout(File::options().append(true).create(true).open(files.output(rank))?);
    let input = File::open(if rank == 0 { files.input() } else { "/dev/null".into() })?;
    command.stdin(input.try_clone()?);
    let has_input = input.metadata()?.len() > 0;
    Ok((command, has_input.then_some(input)))
}

/// Lowers a limit of this process for good. It never raises one, and so it does not fail.
fn lower_limit(resource: Resource, bytes: u64) {
    let limit = getrlimit(resource).current.map_or(bytes, |current| current.min(bytes));
    let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
}
