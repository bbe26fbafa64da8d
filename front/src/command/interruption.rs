//! Cleans up when a signal ends `vali-cc`: no compiler runs on, and no scratch folder or unfinished output stays.
//! Otherwise `make` could take a half-made object, or one without probes, for an up-to-date one.
//!
//! Errors in the clean-up are ignored, since the process is dying and has nowhere to report them.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

/// How long compilers get to remove their own temporary files, before they are killed.
const GRACE: Duration = Duration::from_secs(2);

/// A file's inode and the time of its last change, which tell whether something has written it. It is `None`
/// if there is no such regular file.
type Stamp = Option<(u64, i64, i64)>;

/// What a signal has to remove: scratch folders, and outputs with their stamps from before the compiler ran.
struct Leftovers {
    folders: Vec<PathBuf>,
    outputs: Vec<(PathBuf, Stamp)>,
}

static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { folders: Vec::new(), outputs: Vec::new() });
static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

fn lock() -> MutexGuard<'static, Leftovers> {
    LEFTOVERS.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Starts watching for SIGINT, SIGTERM and SIGHUP. When such a signal comes, each file in `outputs` that has
/// been written since this call is removed.
pub fn watch(outputs: Vec<PathBuf>) -> io::Result<()> {
    lock().outputs = outputs.into_iter().map(|path| (path.clone(), stamp(&path))).collect();
    // A signal that is ignored, as under `nohup`, stays so.
    let ignored = ignored_signals();
    let watched = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| ignored & 1 << (signal - 1) == 0);
    let mut signals = Signals::new(watched.clone())?;
    for signal in watched {
        signal_hook::flag::register(signal, Arc::clone(&IS_INTERRUPTED))?;
    }
    std::thread::Builder::new().spawn(move || signals.forever().next().map(clean_up_and_die))?;
    Ok(())
}

/// Runs `step`, which starts a process or writes a file, so that it can't overlap with the clean-up. After a
/// signal this never returns, since the process is about to die. With a `step` that does nothing, it is a
/// checkpoint that an interrupted process doesn't pass.
///
/// `step` runs under the lock, so it must call neither this function nor [`scratch_folder`].
pub fn unless_interrupted<T>(step: impl FnOnce() -> T) -> T {
    let leftovers = lock();
    if IS_INTERRUPTED.load(Ordering::SeqCst) {
        drop(leftovers);
        loop {
            std::thread::park();
        }
    }
    step()
}

/// A temporary folder in `parent` that a signal removes too.
pub fn scratch_folder(prefix: &str, parent: &Path) -> io::Result<TempDir> {
    let mut leftovers = lock();
    let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?;
    leftovers.folders.push(folder.path().into());
    Ok(folder)
}

fn stamp(path: &Path) -> Stamp {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

/// The mask of the signals that this process ignores. Bit `n - 1` stands for signal `n`.
fn ignored_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

fn clean_up_and_die(signal: i32) {
    let leftovers = lock();
    end_descendants();
    for (output, before) in &leftovers.outputs {
        if stamp(output).is_some_and(|now| Some(now) != *before) {
            let _ = fs::remove_file(output);
        }
    }
    for folder in &leftovers.folders {
        // The main thread may write one more file into the folder while it is being emptied.
        let _ = fs::remove_dir_all(folder).or_else(|_| fs::remove_dir_all(folder));
    }
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// An MPI wrapper passes no signal on to its compiler, which would then write an object without probes.
/// So this process adopts each orphan, and ends its children until it has none.
fn end_descendants() {
    let _ = process::set_child_subreaper(Some(process::getpid()));
    let start = Instant::now();
    let mut signalled = Vec::new();
    while start.elapsed() < 2 * GRACE {
        for child in children() {
            if start.elapsed() > GRACE {
                let _ = process::kill_process(child, Signal::KILL);
            } else if !signalled.contains(&child) {
                let _ = process::kill_process(child, Signal::TERM);
                signalled.push(child);
            }
        }
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => std::thread::sleep(Duration::from_millis(2)),
            Err(_) => return,
        }
    }
}

/// The processes whose parent is this one.
fn children() -> Vec<Pid> {
    let this_process = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read(entry.path().join("stat")).ok()?;
        // The parent follows the command's name, which is in parentheses, and the state.
        let status = String::from_utf8_lossy(&status);
        let parent = status.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        (parent == this_process).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
