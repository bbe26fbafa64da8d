//! Ends vali's jobs and removes its scratch folders once vali itself has gone, even by `SIGKILL`.
//!
//! A second process, in a session of its own, reads a pipe from vali. It learns of each scratch folder
//! through that pipe, and starts its work when the pipe closes. It knows vali's jobs by a variable in their
//! environment. It has no standard error, so it can neither report nor log a failure.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tracing::debug;
use vali_runtime_shim::format::env;

use super::commands::{KEY_VARIABLE, command_line};
use super::files::{log_failure, remove_tree};
use super::locks::locked;
use super::processes::{GRACE_PERIOD, KILL_TIMEOUT, children, has_variable, is_alive, with_descendants};
use super::signals::interrupted;

/// The first argument that makes vali's executable the cleanup process.
pub(crate) const COMMAND: &str = "__cleanup";
/// In a job's environment, the id of the vali process that started it.
pub(crate) const OWNER_VARIABLE: &str = "VALI_OWNER";

/// It is `None` where no [`CleanupGuard`] exists, as in the tests of this crate.
static CLEANUP: Mutex<Option<Cleanup>> = Mutex::new(None);

/// vali's handle on the cleanup process.
struct Cleanup {
    /// A random id of this vali process, which marks its jobs and folders.
    owner: String,
    /// The process is started when it is first needed.
    process: Option<Child>,
}

/// While it exists, jobs and scratch folders are handed to the cleanup process. Dropping it has that process
/// end those jobs and remove those folders, and waits until it is done. Only one guard may exist at a time.
pub struct CleanupGuard(());

impl Default for CleanupGuard {
    fn default() -> CleanupGuard {
        *locked(&CLEANUP) = Some(Cleanup { owner: format!("{:016x}", fastrand::u64(..)), process: None });
        CleanupGuard(())
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        if let Some(mut process) = locked(&CLEANUP).take().and_then(|cleanup| cleanup.process) {
            // Waiting closes the pipe first.
            log_failure(process.wait(), "cannot wait for the cleanup process");
        }
    }
}

impl Cleanup {
    fn process(&mut self) -> io::Result<&mut Child> {
        let process = match self.process.take() {
            Some(process) => process,
            None => {
                let mut command = Command::new("/proc/self/exe");
                command.arg0("vali").args([COMMAND, &self.owner]).current_dir("/");
                command.env_remove(OWNER_VARIABLE).env_remove(env::RUN).env_remove(KEY_VARIABLE);
                command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
                // SAFETY: the closure makes one system call, and neither allocates nor locks.
                unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
                debug!("running {}", command_line(&command));
                command.spawn()?
            }
        };
        Ok(self.process.insert(process))
    }
}

/// The empty file that says which vali a folder belongs to. A campaign that resumes uses its folder's name
/// again, and the earlier vali's cleanup process must not remove the new folder.
fn owner_mark(folder: &Path, owner: &str) -> PathBuf {
    folder.join(format!(".owner-{owner}"))
}

/// Marks `command`, so that the cleanup process ends all that it starts.
pub(crate) fn adopt_job(command: &mut Command) -> Result<()> {
    if let Some(cleanup) = locked(&CLEANUP).as_mut() {
        cleanup.process().context("cannot start the process that cleans up after vali")?;
        command.env(OWNER_VARIABLE, &cleanup.owner);
    }
    Ok(())
}

/// Tells the cleanup process to remove this folder.
pub(crate) fn adopt_folder(folder: &Path) -> io::Result<()> {
    let mut cleanup = locked(&CLEANUP);
    let Some(cleanup) = cleanup.as_mut() else { return Ok(()) };
    File::create(owner_mark(folder, &cleanup.owner))?;
    let message = [std::path::absolute(folder)?.as_os_str().as_bytes(), b"\0"].concat();
    cleanup.process()?.stdin.iter_mut().try_for_each(|pipe| pipe.write_all(&message))
}

/// A folder under the temporary folder that goes when it is dropped, or else when vali has gone.
pub fn scratch_folder() -> Result<TempDir> {
    let create = || {
        let folder =
            tempfile::Builder::new().prefix("vali-").tempdir_in(std::env::temp_dir().canonicalize()?)?;
        adopt_folder(folder.path()).map(|()| folder)
    };
    create().context("cannot create a scratch folder")
}

/// The main function of the cleanup process.
pub(crate) fn run(owner: &str) {
    // The process takes another name and catches interrupts, so it survives `pkill vali` and a scheduler's
    // warning.
    let _ = rustix::thread::set_name(c"cleanup");
    interrupted();
    let folders: Vec<_> = io::stdin().lock().split(0).map_while(Result::ok).collect();
    end_all_with(OWNER_VARIABLE, owner.as_ref());
    for folder in folders.iter().map(|bytes| Path::new(OsStr::from_bytes(bytes))) {
        if owner_mark(folder, owner).exists() {
            let _ = remove_tree(folder);
        }
    }
}

/// Ends every process that has this variable, and its descendants. Launchers get a grace period, in which
/// they can end their ranks on other hosts.
fn end_all_with(name: &str, value: &OsStr) {
    let start = Instant::now();
    // A descendant without the variable is remembered, since it can't be found once its parent has ended.
    let mut known = HashSet::<Pid>::new();
    while start.elapsed() < KILL_TIMEOUT {
        let mut children = children();
        let is_root = |pid: &i32| {
            Pid::from_raw(*pid).is_some_and(|pid| known.contains(&pid))
                || has_variable(*pid as u32, name, value)
        };
        let roots = children.values().flatten().copied().filter(is_root).collect();
        let mut members = HashSet::<Pid>::from_iter(with_descendants(roots, |pid| {
            children.remove(&pid).unwrap_or_default()
        }));
        members.retain(|pid| is_alive(pid.as_raw_pid() as u32));
        if members.is_empty() {
            return;
        }
        for pid in &members {
            if start.elapsed() > GRACE_PERIOD {
                let _ = kill_process(*pid, Signal::KILL);
            } else if !known.contains(pid) {
                let _ = kill_process(*pid, Signal::TERM);
            }
        }
        known = members;
        std::thread::sleep(Duration::from_millis(10));
    }
}
