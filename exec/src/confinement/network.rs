//! Gives a job on one host a network namespace that holds only a loopback interface.
//!
//! The launcher is inside it too, since ranks reach their launcher over TCP.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustix::fs::{Mode, OFlags};
use rustix::process::{getegid, geteuid};

use crate::system::commands::command_line;

/// Whether the kernel lets this user make such a namespace.
pub(crate) fn can_isolate() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let mut command = Command::new("/bin/sh");
        isolate(command.args(["-c", ":"]).stdin(Stdio::null()));
        tracing::debug!("trying {} in a network namespace", command_line(&command));
        let works = command.status().is_ok_and(|status| status.success());
        if works {
            tracing::debug!("each job gets a network of its own");
        } else {
            tracing::debug!("jobs keep the host's network, since this user can't make a network namespace");
        }
        works
    });
    *WORKS
}

/// Has `command` start in a new network namespace.
pub(crate) fn isolate(command: &mut Command) {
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
        bring_up_loopback()
    };
    // SAFETY: the closure only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    // The host's name may stand for an address that the namespace doesn't have.
    command.env("HYDRA_IFACE", "lo").env("I_MPI_HYDRA_IFACE", "lo");
    // Open MPI reaches spawned ranks over TCP, and by default not over loopback.
    command.env("OMPI_MCA_btl_tcp_if_include", "lo").env_remove("OMPI_MCA_btl_tcp_if_exclude");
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
