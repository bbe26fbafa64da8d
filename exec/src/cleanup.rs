//! Ends vali's jobs and removes its scratch folders once vali itself has gone, even by `SIGKILL`.
//!
//! A second process, in a session of its own, reads a pipe from vali. It learns of each scratch folder
//! through that pipe, and starts its work when the pipe closes. It knows vali's jobs by a variable in their
//! environment.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result};
use tempfile::TempDir;
use vali_runtime_shim::format::env;

use crate::{KEY_VARIABLE, locked, processes};

/// The first argument that makes vali's executable the cleanup process.
pub(crate) const COMMAND: &str = "__cleanup";
/// In a job's environment, the id of the vali process that started it.
pub(crate) const OWNER_VARIABLE: &str = "VALI_OWNER";

/// It is `None` where no [`CleanupGuard`] exists, as in the tests of this crate.
static CLEANUP: Mutex<Option<Cleanup>> = Mutex::new(None);

struct Cleanup {
    owner: String,
    /// It is started when it is first needed.
    process: Option<Child>,
}

/// While it exists, jobs and scratch folders are handed to the cleanup process. Dropping it waits for that.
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
            let _ = process.wait();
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
                command.spawn()?
            }
        };
        Ok(self.process.insert(process))
    }
}

/// A campaign that resumes uses its folder's name again. This file says whose the folder is now.
fn owner_mark(folder: &Path, owner: &str) -> std::path::PathBuf {
    folder.join(format!(".owner-{owner}"))
}

/// Has the processes that `command` starts ended when vali has gone.
pub(crate) fn adopt_job(command: &mut Command) -> Result<()> {
    if let Some(cleanup) = locked(&CLEANUP).as_mut() {
        cleanup.process().context("cannot start the process that cleans up after vali")?;
        command.env(OWNER_VARIABLE, &cleanup.owner);
    }
    Ok(())
}

/// Has the folder removed when vali has gone.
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

/// Removes a file, a link or a folder, even where a job has taken the permissions off its folders.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| remove_tree(&entry?.path()))?;
    fs::remove_dir(path)
}

/// The whole of the cleanup process.
pub(crate) fn run(owner: &str) {
    // The process takes another name and catches interrupts, so it survives `pkill vali` and a scheduler's warning.
    let _ = rustix::thread::set_name(c"cleanup");
    crate::interrupted();
    let folders = Vec::from_iter(io::stdin().lock().split(0).map_while(Result::ok));
    processes::end_all_with(OWNER_VARIABLE, owner.as_ref());
    for folder in folders.iter().map(|bytes| Path::new(OsStr::from_bytes(bytes))) {
        if owner_mark(folder, owner).exists() {
            let _ = remove_tree(folder);
        }
    }
}
