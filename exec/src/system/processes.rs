//! Reads the state of this host's processes from `/proc`. A process may end at any moment, so a file that
//! can't be read counts as empty, and is not logged.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::Pid;
use vali_runtime_shim::format::env;

use super::files::unsorted_entries;

/// How long a launcher gets between `SIGTERM` and `SIGKILL`, to end its ranks and remove its files.
pub(crate) const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How long vali tries to end processes. One that is stuck in the kernel can't be killed, and must not hold
/// vali up.
pub(crate) const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// The fields of `/proc/PID/stat` that follow the command's name, which may hold spaces. The first two are
/// the state and the parent.
fn stat_fields(pid: u32) -> String {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    String::from_utf8_lossy(&stat).rsplit(") ").next().unwrap_or_default().into()
}

/// The ids of each process's children, by its own id.
pub(crate) fn children() -> HashMap<i32, Vec<i32>> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    let pids = unsorted_entries("/proc".as_ref())
        .filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    for pid in pids {
        if let Some(parent) = stat_fields(pid as u32).split(' ').nth(1).and_then(|parent| parent.parse().ok())
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// The process's resident memory in bytes, or 0 once it is gone.
pub fn resident_memory(pid: u32) -> u64 {
    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap_or_default();
    statm.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok()).unwrap_or(0)
        * rustix::param::page_size() as u64
}

/// Whether the process exists and is no zombie.
pub fn is_alive(pid: u32) -> bool {
    stat_fields(pid).starts_with(['R', 'S', 'D', 'T', 't'])
}

/// Whether a process with this id on this host records in the run's `folder`. The id of a rank on another
/// host may be that of any process here.
pub fn records_in(pid: u32, folder: &Path) -> bool {
    has_variable(pid, env::RUN, folder.as_os_str())
}

/// Whether the process was started with this environment variable.
pub fn has_variable(pid: u32, name: &str, value: &OsStr) -> bool {
    let wanted = [name.as_bytes(), b"=", value.as_bytes()].concat();
    let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    variables.split(|byte| *byte == 0).any(|variable| variable == wanted)
}

/// `roots`, followed by their descendants.
pub fn with_descendants(mut roots: Vec<i32>, mut children: HashMap<i32, Vec<i32>>) -> Vec<Pid> {
    let mut next = 0;
    while let Some(pid) = roots.get(next).copied() {
        roots.extend(children.remove(&pid).into_iter().flatten());
        next += 1;
    }
    roots.into_iter().filter_map(Pid::from_raw).collect()
}

/// The ids of the process's threads.
pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Whether a thread sleeps until another wakes it, as in a lock, a barrier or a join.
pub fn is_blocked_on_futex(pid: u32, thread: u32) -> bool {
    let call = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).unwrap_or_default();
    // The fourth argument of a futex is its time-out.
    matches!(Vec::from_iter(call.split(' '))[..], [number, _, _, _, "0x0", ..] if number.parse() == Ok(libc::SYS_futex))
}
