//! Gives a job on one host a network namespace that holds only a loopback interface.
//!
//! The launcher is inside it too, since ranks reach their launcher over TCP. The kernel takes longer to make
//! and remove a namespace than a short job takes, so one job after another uses the same.

use std::ffi::{CStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::move_into_link_name_space;

use crate::system::commands::command_line;
use crate::system::locks::locked;

/// The networks that no job is using.
static IDLE: Mutex<Vec<Network>> = Mutex::new(Vec::new());

/// A network namespace, and the user namespace that owns it.
pub(crate) struct Network {
    user_namespace: File,
    network_namespace: File,
}

/// Whether the kernel lets this user make such a namespace.
pub(crate) fn can_isolate() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let made = Network::new().map(Network::release);
        match &made {
            Ok(()) => tracing::debug!("each job gets a network of its own"),
            Err(error) => tracing::debug!(
                "jobs keep the host's network, since this user can't make a network namespace: {error}"
            ),
        }
        made.is_ok()
    });
    *WORKS
}

impl Network {
    /// A network that no other job is using.
    pub fn take() -> io::Result<Network> {
        let idle = locked(&IDLE).pop();
        idle.map_or_else(Network::new, Ok)
    }

    /// Leaves it to a later job. Call it once every process of this job has ended.
    pub fn release(self) {
        locked(&IDLE).push(self);
    }

    /// Starts a shell in new namespaces, which lives until they have been opened.
    fn new() -> io::Result<Network> {
        let mut command = Command::new("/bin/sh");
        start_in_new_network(command.args(["-c", "read line"]).stdin(Stdio::piped()));
        tracing::debug!("running {} to make a network namespace", command_line(&command));
        let mut shell = command.spawn()?;
        let [user, network] =
            ["user", "net"].map(|kind| File::open(format!("/proc/{}/ns/{kind}", shell.id())));
        // Waiting closes the shell's input first.
        shell.wait()?;
        Ok(Network { user_namespace: user?, network_namespace: network? })
    }

    /// The paths by which another process can [`join`] it.
    pub fn paths(&self) -> [OsString; 2] {
        [&self.user_namespace, &self.network_namespace]
            .map(|file| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into())
    }
}

/// Moves this process, which must have one thread, into the namespaces of a [`Network`].
pub(crate) fn join(user_namespace: &Path, network_namespace: &Path) -> io::Result<()> {
    let user_namespace = File::open(user_namespace)?;
    let network_namespace = File::open(network_namespace)?;
    if user_namespace.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
        move_into_link_name_space(user_namespace.as_fd(), None)?;
    }
    Ok(move_into_link_name_space(network_namespace.as_fd(), None)?)
}

/// Has the launcher and the ranks of `command` reach each other over loopback.
pub(crate) fn use_loopback(command: &mut Command) {
    // The host's name may stand for an address that the namespace doesn't have.
    command.env("HYDRA_IFACE", "lo").env("I_MPI_HYDRA_IFACE", "lo");
    // Open MPI reaches spawned ranks over TCP, and by default not over loopback.
    command.env("OMPI_MCA_btl_tcp_if_include", "lo").env_remove("OMPI_MCA_btl_tcp_if_exclude");
}

fn start_in_new_network(command: &mut Command) {
    let user_map = format!("{0} {0} 1", geteuid().as_raw());
    let group_map = format!("{0} {0} 1", getegid().as_raw());
    let enter = move || {
        // Without privileges, a network namespace needs a user namespace, in which the user keeps their ids.
        if unshare(libc::CLONE_NEWNET).is_err() {
            unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET)?;
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &user_map)?;
            write(c"/proc/self/gid_map", &group_map)?;
        }
        // A closed connection then does not hold its port against the next job. Where a container forbids the
        // setting, only a program that listens on a fixed port can notice.
        let _ = write(c"/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
        bring_up_loopback()
    };
    // SAFETY: the closure only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
}

// The functions below run between fork and exec, where nothing may allocate, lock or log.

/// Turns the result of a libc call into an `io::Result`.
fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn unshare(namespaces: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer, and these namespaces leave descriptors and memory as they are.
    checked(unsafe { libc::unshare(namespaces) }).map(drop)
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, text.as_bytes()).map(drop)?)
}

fn bring_up_loopback() -> io::Result<()> {
    // SAFETY: the new descriptor has no other owner, and the request is a zeroed `ifreq` that outlives the
    // call.
    unsafe {
        let socket = OwnedFd::from_raw_fd(checked(libc::socket(libc::AF_INET, libc::SOCK_DGRAM, 0))?);
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
