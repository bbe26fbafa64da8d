//! Reads the state of this host's processes from `/proc`. A process may end at any moment, so a file that
//! can't be read counts as empty, and is not logged.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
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

/// Gives a function from a process to its children. It reads the kernel's own lists where there are such,
/// which spares a look at every process of the host.
pub(crate) fn child_lister() -> impl FnMut(i32) -> Vec<i32> {
    static HAS_LISTS: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let mut all_children = (!*HAS_LISTS).then(children);
    move |parent| match &mut all_children {
        Some(children) => children.remove(&parent).unwrap_or_default(),
        None => listed_children(parent),
    }
}

fn listed_children(parent: i32) -> Vec<i32> {
    let mut children = BTreeSet::<i32>::new();
    for thread in threads(parent as u32) {
        let read =
            || fs::read_to_string(format!("/proc/{parent}/task/{thread}/children")).unwrap_or_default();
        let mut list = read();
        // The kernel may skip a child if an earlier one is reaped during the reading.
        if !list.is_empty() {
            list += &read();
        }
        children.extend(list.split(' ').filter_map(|pid| pid.parse::<i32>().ok()));
    }
    children.into_iter().collect()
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
pub fn with_descendants(mut roots: Vec<i32>, mut children_of: impl FnMut(i32) -> Vec<i32>) -> Vec<Pid> {
    let mut next = 0;
    while let Some(pid) = roots.get(next).copied() {
        roots.extend(children_of(pid));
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
