//! The *monitor* sees each system call by which a rank would change a file or connect a socket, through
//! seccomp's user notifications. It is a thread in the rank's wrapper process, so it must not log.
//!
//! The monitor lets the call go on, or fails it and notes the path. It is not what keeps files safe: a
//! call that it lets through still has to pass Landlock or the read-only mounts.
//!
//! It also answers the calls that would show a rank that an entry of the [mirror](super::mirror) is a link to
//! its original.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, poll};

use super::policy::{Denial, Policy};
use super::system_calls::{self, Change, Effect, Follows, PathArguments, WRITE_FLAGS};
use super::violation::Violation;

/// libc asks these ports for names of hosts and users (DNS, NIS and LDAP), and does without an answer.
const NAME_SERVICE_PORTS: [u16; 4] = [53, 111, 389, 636];

/// The kernel's end of the filter. Each system call that the filter reports waits until it is answered here.
pub(crate) struct Listener(OwnedFd);

/// A system call that is waiting for the monitor's answer.
struct PendingCall {
    notification: seccomp_notif,
    /// The memory of the process that made the call.
    memory: File,
}

/// What the monitor tells the kernel to do with a call.
enum Answer {
    /// The kernel carries out the call as usual.
    Proceed,
    /// The call fails, and the violation is reported.
    Refuse(Violation),
    /// The call fails with this error, as it would without vali.
    Fail(i32),
    /// The monitor has carried out the call itself, and the call returns 0.
    Done,
    /// The call returns a descriptor of this file, with these flags of `open`.
    Give(File, i32),
}

impl Listener {
    /// Installs the filter on this thread, and so on the processes that it starts.
    pub fn install() -> io::Result<Listener> {
        // Linux 5.0 to 5.4 report calls, but can't let one go on.
        let release = rustix::system::uname().release().to_string_lossy().into_owned();
        if (0..=4).any(|minor| release.starts_with(&format!("5.{minor}."))) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        rustix::thread::set_no_new_privs(true)?;
        let mut filter = system_calls::filter();
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // The second flag leaves speculative execution, and so the program's speed, as it is.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // From Linux 5.19, a signal need not interrupt a call that the monitor is looking at.
        for flags in [flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, flags] {
            // SAFETY: `program` and its instructions outlive the call.
            let result =
                unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
            if result >= 0 {
                // SAFETY: the result is a new descriptor that has no other owner.
                return Ok(Listener(unsafe { OwnedFd::from_raw_fd(result as i32) }));
            }
        }
        Err(io::Error::last_os_error())
    }

    /// Answers calls for as long as any process has the filter. The calling thread must not have it.
    pub fn serve(&self, policy: &Policy, mut report: impl FnMut(Violation)) {
        while let Some(notification) = self.next() {
            // A process whose memory can't be read has ended, or is left to the kernel's own check.
            let call = File::options()
                .read(true)
                .write(true)
                .open(format!("/proc/{}/mem", notification.pid))
                .map(|memory| PendingCall { notification, memory });
            let answer = call.ok().and_then(|call| call.answer(policy)).unwrap_or(Answer::Proceed);
            let mut response = seccomp_notif_resp { id: notification.id, val: 0, error: 0, flags: 0 };
            match answer {
                Answer::Proceed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
                Answer::Done => {}
                Answer::Fail(error) => response.error = -error,
                Answer::Refuse(violation) => {
                    response.error = match violation {
                        Violation::Write(_) => -libc::EACCES,
                        Violation::Connection(_) => -libc::ENETUNREACH,
                    };
                    report(violation);
                }
                Answer::Give(file, flags) => match self.add_descriptor(notification.id, &file, flags) {
                    Some(descriptor) => response.val = descriptor.into(),
                    None => response.error = -libc::EOPNOTSUPP,
                },
            }
            // SAFETY: the request takes this struct. It fails only if the caller was killed meanwhile.
            unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
        }
    }

    /// Waits for the next call. It is `None` once no process has the filter.
    fn next(&self) -> Option<seccomp_notif> {
        loop {
            let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut watched, None)).ok()?;
            if !watched[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: the struct is plain integers, and the request wants it zeroed.
            unsafe {
                let mut notification: seccomp_notif = std::mem::zeroed();
                if libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) == 0 {
                    return Some(notification);
                }
            }
        }
    }

    /// Gives the calling process a descriptor of `file`, and returns its number there.
    fn add_descriptor(&self, id: u64, file: &File, open_flags: i32) -> Option<i32> {
        let request = seccomp_notif_addfd {
            id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: (open_flags & libc::O_CLOEXEC) as u32,
        };
        // SAFETY: the request takes this struct.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) };
        (result >= 0).then_some(result)
    }
}

impl PendingCall {
    fn argument(&self, position: usize) -> u64 {
        self.notification.data.args[position]
    }

    /// The bytes that an argument points to.
    fn bytes<const N: usize>(&self, position: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        // A read that reaches an unmapped page returns what comes before it.
        self.memory.read_at(&mut bytes, self.argument(position)).ok()?;
        Some(bytes)
    }

    /// The absolute path that the arguments name, with its links still unresolved.
    fn path(&self, arguments: PathArguments) -> Option<PathBuf> {
        let descriptor =
            arguments.descriptor.map_or(libc::AT_FDCWD, |position| self.argument(position) as i32);
        let start = match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.notification.pid),
            _ => format!("/proc/{}/fd/{descriptor}", self.notification.pid),
        };
        let name = match arguments.path.filter(|position| self.argument(*position) != 0) {
            Some(position) => {
                let bytes = self.bytes::<{ libc::PATH_MAX as usize }>(position)?;
                PathBuf::from(OsString::from_vec(bytes.split(|byte| *byte == 0).next()?.into()))
            }
            None => PathBuf::new(),
        };
        if name.is_absolute() {
            return Some(name);
        }
        // An empty name stands for the descriptor's own file, and is an error without a descriptor.
        if name.as_os_str().is_empty() && descriptor == libc::AT_FDCWD {
            return None;
        }
        // The descriptor of a pipe or a socket has no path.
        Some(fs::read_link(start).ok().filter(|start| start.is_absolute())?.join(name))
    }

    fn follows(&self, rule: Follows) -> bool {
        let has_flag = |position: usize, flag: i32| self.argument(position) as i32 & flag != 0;
        match rule {
            Follows::Always => true,
            Follows::Never => false,
            Follows::ByDefault(flags) => !has_flag(flags, libc::AT_SYMLINK_NOFOLLOW),
            Follows::OnRequest(flags) => has_flag(flags, libc::AT_SYMLINK_FOLLOW),
        }
    }

    /// Decides the call. `None` lets it go on, as is right wherever its arguments can't be read.
    fn answer(&self, policy: &Policy) -> Option<Answer> {
        let check = |arguments, change, follows| self.check(policy, arguments, change, follows);
        match system_calls::effect_of(self.notification.data.nr.into())? {
            Effect::Opens(arguments, flags) => self.open(policy, arguments, self.argument(flags) as i32),
            Effect::OpensByStruct(arguments, how) => {
                self.open(policy, arguments, u64::from_ne_bytes(self.bytes(how)?) as i32)
            }
            Effect::Changes(arguments, change, rule) => check(arguments, change, self.follows(rule)),
            Effect::Links(source, rule, destination, change) => {
                check(source, Change::Entry, self.follows(rule)).or_else(|| check(destination, change, false))
            }
            // The mirror's link is to look like the file itself, for which `readlink` fails so.
            Effect::ReadsLink(arguments) => {
                policy.linked_original(&self.path(arguments)?).map(|_| Answer::Fail(libc::EINVAL))
            }
            Effect::Stats(arguments, result, _) => self.stat(&self.linked_file(policy, arguments)?, result),
            Effect::Connects => {
                let address = self.address().filter(|_| policy.is_offline)?;
                let host = address.ip().to_canonical();
                let is_refused = !host.is_loopback()
                    && !host.is_unspecified()
                    && !NAME_SERVICE_PORTS.contains(&address.port());
                is_refused.then(|| Answer::Refuse(Violation::Connection(address.to_string())))
            }
        }
    }

    /// Asks the policy about one change to one path. `None` lets the call go on.
    fn check(
        &self,
        policy: &Policy,
        arguments: PathArguments,
        change: Change,
        follows: bool,
    ) -> Option<Answer> {
        Some(match policy.prepare(self.notification.pid, &self.path(arguments)?, change, follows).err()? {
            Denial::Outside(path) => Answer::Refuse(Violation::Write(path.to_string_lossy().into())),
            Denial::Exists => Answer::Fail(libc::EEXIST),
        })
    }

    /// Decides a call of the `open` family. `None` lets it go on.
    fn open(&self, policy: &Policy, arguments: PathArguments, flags: i32) -> Option<Answer> {
        let has = |wanted: i32| flags & wanted == wanted;
        // The filter reports a read only if it has `O_NOFOLLOW`, which would fail on one of the mirror's
        // links.
        if flags & WRITE_FLAGS == 0 {
            let original = self.linked_file(policy, arguments).filter(|_| !has(libc::O_DIRECTORY))?;
            return Some(Answer::Give(File::open(original).ok()?, flags));
        }
        // glibc's `tmpfile` ignores TMPDIR. Its file has no name, so where its folder is refused, it can as
        // well be in the scratch folder.
        if has(libc::O_TMPFILE) {
            self.check(policy, arguments, Change::Contents, true)?;
            return Some(Answer::Give(tempfile::tempfile_in(&policy.scratch[0]).ok()?, flags));
        }
        if has(libc::O_CREAT | libc::O_EXCL) {
            return self.check(policy, arguments, Change::Creation, false);
        }
        let change = if has(libc::O_TRUNC) { Change::Replacement } else { Change::Contents };
        self.check(policy, arguments, change, !has(libc::O_NOFOLLOW))
    }

    /// For a call that follows no link: the original, if it names the mirror's link to a file. A link to a
    /// folder becomes a folder, since the rank is likely to go through its entries next.
    fn linked_file(&self, policy: &Policy, arguments: PathArguments) -> Option<PathBuf> {
        let path = self.path(arguments)?;
        let original = policy.linked_original(&path)?;
        if original.is_dir() {
            // Only the side effect is wanted. If it fails, the rank sees a link.
            let _ = policy.prepare(self.notification.pid, &path, Change::WorkingFolder, true);
        }
        original.is_file().then_some(original)
    }

    /// Makes the rank's call on `original`, and puts the result where the argument at `result` points.
    fn stat(&self, original: &Path, result: usize) -> Option<Answer> {
        const STATX_BYTES: usize = 256;
        let path = CString::new(original.as_os_str().as_bytes()).ok()?;
        let is_statx = libc::c_long::from(self.notification.data.nr) == libc::SYS_statx;
        let mut words = [0u64; STATX_BYTES / 8];
        // SAFETY: the path is a C string, and `words` has room for the result of either call.
        let status = unsafe {
            if is_statx {
                libc::syscall(
                    libc::SYS_statx,
                    libc::AT_FDCWD,
                    path.as_ptr(),
                    0,
                    self.argument(3),
                    words.as_mut_ptr(),
                )
            } else {
                libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path.as_ptr(), words.as_mut_ptr(), 0)
            }
        };
        let bytes = words.map(u64::to_ne_bytes).concat();
        let length = if is_statx { STATX_BYTES } else { size_of::<libc::stat>() };
        (status == 0 && self.memory.write_all_at(&bytes[..length], self.argument(result)).is_ok())
            .then_some(Answer::Done)
    }

    /// The address of a `connect`, if it is an Internet address.
    fn address(&self) -> Option<SocketAddr> {
        let bytes = self.bytes::<{ size_of::<libc::sockaddr_in6>() }>(1)?;
        let host = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET => IpAddr::from(<[u8; 4]>::try_from(&bytes[4..8]).ok()?),
            libc::AF_INET6 => IpAddr::from(<[u8; 16]>::try_from(&bytes[8..24]).ok()?),
            _ => return None,
        };
        Some(SocketAddr::new(host, u16::from_be_bytes([bytes[2], bytes[3]])))
    }
}
