//! The table of the system calls that change files, look at links or connect, and the seccomp filter that
//! reports them to the [monitor](super::monitor). A number in the table is the position of an argument, from
//! 0. So `Opens(at(0), 2)` describes `openat(folder, path, flags)`.

use libc::{c_long, sock_filter};

/// What a system call does to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Opens a file for writing, and may create it.
    Contents,
    /// Opens a file for writing, may create it, and throws its old contents away.
    Replacement,
    /// Changes a mode, an owner, a time or an extended attribute.
    Metadata,
    /// Makes an entry, and fails if there is one.
    Creation,
    /// Deletes an entry, moves it, links to it, or moves another onto it.
    Entry,
    /// Makes a folder the working folder.
    WorkingFolder,
}

/// Whether a call follows a symbolic link at the end of its path.
#[derive(Clone, Copy)]
pub(crate) enum Follows {
    Always,
    Never,
    /// Unless the argument at this position has `AT_SYMLINK_NOFOLLOW`.
    ByDefault(usize),
    /// If the argument at this position has `AT_SYMLINK_FOLLOW`.
    OnRequest(usize),
}

/// The positions of the arguments that name a file. A descriptor without a path names the file itself.
#[derive(Clone, Copy)]
pub(crate) struct PathArguments {
    pub descriptor: Option<usize>,
    pub path: Option<usize>,
}

/// What a system call does, and where its arguments are.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    /// The flags of `open` are at this position.
    Opens(PathArguments, usize),
    /// The flags of `open` start the struct that this position points to.
    OpensByStruct(PathArguments, usize),
    /// It makes one change to one path.
    Changes(PathArguments, Change, Follows),
    /// A rename or a hard link: its source, whether a link there is followed, its destination, and what
    /// happens to that.
    Links(PathArguments, Follows, PathArguments, Change),
    /// It connects a socket.
    Connects,
    /// It reads the target of a symbolic link.
    ReadsLink(PathArguments),
    /// Like `lstat`, with the position of the result. If the call has flags, the last field is their
    /// position, and it follows links unless they say otherwise.
    Stats(PathArguments, usize, Option<usize>),
}

/// A path by itself.
const fn path(path: usize) -> PathArguments {
    PathArguments { descriptor: None, path: Some(path) }
}

/// A folder's descriptor, and after it a path.
const fn at(descriptor: usize) -> PathArguments {
    PathArguments { descriptor: Some(descriptor), path: Some(descriptor + 1) }
}

/// An open file, as the first argument.
const DESCRIPTOR: PathArguments = PathArguments { descriptor: Some(0), path: None };
/// Calls that were added since Linux 5.1 have the same number on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

/// Any of these flags makes an `open` more than a read.
pub(crate) const WRITE_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

const TABLE: &[(c_long, Effect)] = {
    use {Change::*, Effect::*, Follows::*};
    &[
        (libc::SYS_openat, Opens(at(0), 2)),
        (libc::SYS_openat2, OpensByStruct(at(0), 2)),
        (libc::SYS_truncate, Changes(path(0), Contents, Always)),
        (libc::SYS_unlinkat, Changes(at(0), Entry, Never)),
        (libc::SYS_mkdirat, Changes(at(0), Creation, Never)),
        (libc::SYS_mknodat, Changes(at(0), Creation, Never)),
        (libc::SYS_symlinkat, Changes(at(1), Creation, Never)),
        (libc::SYS_linkat, Links(at(0), OnRequest(4), at(2), Creation)),
        #[cfg(not(any(target_arch = "riscv64", target_arch = "loongarch64")))]
        (libc::SYS_renameat, Links(at(0), Never, at(2), Entry)),
        (libc::SYS_renameat2, Links(at(0), Never, at(2), Entry)),
        (libc::SYS_fchmod, Changes(DESCRIPTOR, Metadata, Always)),
        (libc::SYS_fchmodat, Changes(at(0), Metadata, Always)),
        (FCHMODAT2, Changes(at(0), Metadata, ByDefault(3))),
        (libc::SYS_fchown, Changes(DESCRIPTOR, Metadata, Always)),
        (libc::SYS_fchownat, Changes(at(0), Metadata, ByDefault(4))),
        (libc::SYS_utimensat, Changes(at(0), Metadata, ByDefault(3))),
        (libc::SYS_setxattr, Changes(path(0), Metadata, Always)),
        (libc::SYS_lsetxattr, Changes(path(0), Metadata, Never)),
        (libc::SYS_fsetxattr, Changes(DESCRIPTOR, Metadata, Always)),
        (SETXATTRAT, Changes(at(0), Metadata, ByDefault(2))),
        (libc::SYS_removexattr, Changes(path(0), Metadata, Always)),
        (libc::SYS_lremovexattr, Changes(path(0), Metadata, Never)),
        (libc::SYS_fremovexattr, Changes(DESCRIPTOR, Metadata, Always)),
        (REMOVEXATTRAT, Changes(at(0), Metadata, ByDefault(2))),
        (libc::SYS_chdir, Changes(path(0), WorkingFolder, Always)),
        (libc::SYS_connect, Connects),
        (libc::SYS_readlinkat, ReadsLink(at(0))),
        (libc::SYS_newfstatat, Stats(at(0), 2, Some(3))),
        (libc::SYS_statx, Stats(at(0), 4, Some(2))),
    ]
};

/// Older architectures also have these forms, which take no folder.
#[cfg(any(target_arch = "x86_64", target_arch = "powerpc64", target_arch = "s390x"))]
const OLDER_FORMS: &[(c_long, Effect)] = {
    use {Change::*, Effect::*, Follows::*};
    &[
        (libc::SYS_open, Opens(path(0), 1)),
        (libc::SYS_readlink, ReadsLink(path(0))),
        (libc::SYS_lstat, Stats(path(0), 1, None)),
        (libc::SYS_creat, Changes(path(0), Replacement, Always)),
        (libc::SYS_unlink, Changes(path(0), Entry, Never)),
        (libc::SYS_rmdir, Changes(path(0), Entry, Never)),
        (libc::SYS_mkdir, Changes(path(0), Creation, Never)),
        (libc::SYS_mknod, Changes(path(0), Creation, Never)),
        (libc::SYS_symlink, Changes(path(1), Creation, Never)),
        (libc::SYS_link, Links(path(0), Never, path(1), Creation)),
        (libc::SYS_rename, Links(path(0), Never, path(1), Entry)),
        (libc::SYS_chmod, Changes(path(0), Metadata, Always)),
        (libc::SYS_chown, Changes(path(0), Metadata, Always)),
        (libc::SYS_lchown, Changes(path(0), Metadata, Never)),
        (libc::SYS_utime, Changes(path(0), Metadata, Always)),
        (libc::SYS_utimes, Changes(path(0), Metadata, Always)),
        (libc::SYS_futimesat, Changes(at(0), Metadata, Always)),
    ]
};
#[cfg(not(any(target_arch = "x86_64", target_arch = "powerpc64", target_arch = "s390x")))]
const OLDER_FORMS: &[(c_long, Effect)] = &[];

fn all_calls() -> impl Iterator<Item = &'static (c_long, Effect)> {
    TABLE.iter().chain(OLDER_FORMS)
}

pub(crate) fn effect_of(number: c_long) -> Option<Effect> {
    all_calls().find(|(known, _)| *known == number).map(|(_, effect)| *effect)
}

/// The BPF program that hands these calls to the monitor. A call that only reads, and that follows links,
/// goes straight through.
pub(crate) fn filter() -> Vec<sock_filter> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data};
    use std::mem::offset_of;
    /// The bit of an architecture's audit number that says it has 64 bits. Others number their calls
    /// differently.
    const IS_64_BIT: u32 = 0x8000_0000;

    let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let allow = instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let notify = instruction(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let low_word_of_argument = |position: usize| {
        offset_of!(seccomp_data, args) + 8 * position + if cfg!(target_endian = "big") { 4 } else { 0 }
    };

    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        instruction(BPF_JMP | BPF_JSET, IS_64_BIT, 1, 0),
        allow,
        load(offset_of!(seccomp_data, nr)),
    ];
    for (number, effect) in all_calls() {
        let notify_if_any = |position: usize, flags: i32| {
            let test = instruction(BPF_JMP | BPF_JSET, flags as u32, 0, 1);
            vec![load(low_word_of_argument(position)), test, notify, allow]
        };
        let decision = match effect {
            Effect::Opens(_, flags) => notify_if_any(*flags, WRITE_FLAGS | libc::O_NOFOLLOW),
            Effect::Stats(_, _, Some(flags)) => notify_if_any(*flags, libc::AT_SYMLINK_NOFOLLOW),
            _ => vec![notify],
        };
        program.push(instruction(BPF_JMP | BPF_JEQ, *number as u32, 0, decision.len() as u8));
        program.extend(decision);
    }
    program.push(allow);
    program
}
