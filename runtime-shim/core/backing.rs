//! The memory that holds a trace, which grows a chunk at a time. Where that is safe it is a mapping of the
//! file, so that even a killed process loses nothing. Elsewhere it is plain memory, which `copying` writes out.

use std::ffi::{CString, c_char, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{copying, format};

/// File systems on which a mapping is the page cache of a local disk, and room for it can be reserved: ext4,
/// XFS, tmpfs, overlayfs, F2FS and ramfs. On a network file system, other hosts don't see what is stored in a
/// mapping. There, and on a file system that copies on write such as Btrfs, a full disk or a lost server is a
/// SIGBUS in the user's program.
const LOCAL: [u32; 6] = [0xef53, 0x5846_5342, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x8584_58f6];
const DEFAULT_LIMIT: usize = 1 << 30;
/// The header counts bytes in 32 bits.
const HIGHEST_LIMIT: usize = 4095 << 20;

unsafe extern "C" {
    fn mmap(
        at: *mut c_void,
        length: usize,
        protection: i32,
        flags: i32,
        file: i32,
        offset: i64,
    ) -> *mut c_void;
    fn posix_fallocate(file: i32, offset: i64, length: i64) -> i32;
    fn statfs(path: *const c_char, file_system: &mut [u64; 32]) -> i32;
    fn getrlimit(resource: i32, limits: &mut [u64; 2]) -> i32;
    pub safe fn getpagesize() -> i32;
}

/// How long a file may be. A write past that would end the program with SIGXFSZ.
pub fn longest_file() -> usize {
    const FILE_SIZE: i32 = 1;
    let mut limits = [u64::MAX; 2];
    // SAFETY: `limits` is as large as a `struct rlimit`.
    unsafe { getrlimit(FILE_SIZE, &mut limits) };
    limits[0] as usize
}

fn is_safe_to_map(path: &CString) -> bool {
    match std::env::var(format::env::MMAP).as_deref() {
        Ok("0") => false,
        Ok("1") => true,
        _ => {
            let mut file_system = [0; 32];
            // SAFETY: `file_system` is larger than a `struct statfs`, which starts with the type.
            unsafe {
                statfs(path.as_ptr(), &mut file_system) == 0 && LOCAL.contains(&(file_system[0] as u32))
            }
        }
    }
}

/// The user's limit on a trace's size: bytes, or a number with K, M or G. It is clamped to [`HIGHEST_LIMIT`].
fn limit() -> io::Result<usize> {
    let Some(text) = std::env::var_os(format::env::LIMIT).filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_LIMIT);
    };
    let text = text.to_string_lossy().to_ascii_uppercase();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    match digits.parse::<usize>().ok().zip(["", "K", "M", "G"].iter().position(|known| *known == unit)) {
        Some((number, power)) => Ok(number.saturating_mul(1 << (10 * power)).min(HIGHEST_LIMIT)),
        None => Err(io::Error::other(format!("{} must be a size such as 64M", format::env::LIMIT))),
    }
}

pub struct Backing {
    /// The file is opened anew for each chunk, since programs close descriptors that they don't know.
    path: PathBuf,
    limit: usize,
    pub is_mapped: bool,
    pub length: usize,
}

impl Backing {
    /// Creates the file, and gives its first `needed` bytes or more.
    pub fn create(path: &Path, needed: usize) -> io::Result<(Backing, &'static mut [u8])> {
        let name = CString::new(path.as_os_str().as_bytes())?;
        let limit = limit()?;
        File::create_new(path)?;
        let mut backing = Backing { path: path.into(), limit, is_mapped: is_safe_to_map(&name), length: 0 };
        if !backing.is_mapped {
            copying::prepare(name);
        }
        let first = backing.grow(needed).inspect_err(|_| drop(std::fs::remove_file(path)))?;
        Ok((backing, first))
    }

    /// Adds a chunk of `needed` bytes or more, all zero. The trace doubles in size until a step is 4 MiB.
    pub fn grow(&mut self, needed: usize) -> io::Result<&'static mut [u8]> {
        const LARGEST_STEP: usize = 1 << 22;
        let page = getpagesize() as usize;
        let most = self.limit.min(longest_file());
        let room = most.saturating_sub(self.length) / page * page;
        let size = self.length.min(LARGEST_STEP).max(needed).next_multiple_of(page).min(room);
        if size < needed {
            let cause = if most < self.limit { "ulimit -f" } else { format::env::LIMIT };
            return Err(io::Error::other(format!(
                "the trace has reached its limit of {most} bytes ({cause})"
            )));
        }
        let chunk = if self.is_mapped {
            let file = File::options().read(true).write(true).open(&self.path)?;
            // The blocks come first: touching a hole on a full disk would raise SIGBUS in the user's program.
            // SAFETY: the descriptor is open.
            match unsafe { posix_fallocate(file.as_raw_fd(), self.length as i64, size as i64) } {
                0 => map(Some((&file, self.length)), size)?,
                error => return Err(io::Error::from_raw_os_error(error)),
            }
        } else {
            let chunk = map(None, size)?;
            copying::add_chunk(self.length, chunk)?;
            chunk
        };
        self.length += size;
        Ok(chunk)
    }
}

/// Maps `size` bytes of a file from an offset, or else new memory. That memory is shared too, so that a forked
/// child sets its parent's cells.
fn map(file: Option<(&File, usize)>, size: usize) -> io::Result<&'static mut [u8]> {
    const READ_WRITE: i32 = 3;
    const SHARED: i32 = 1;
    const ANONYMOUS: i32 = 0x20;
    let (flags, descriptor, offset) =
        file.map_or((SHARED | ANONYMOUS, -1, 0), |(file, offset)| (SHARED, file.as_raw_fd(), offset));
    // SAFETY: the mapping is new, and never unmapped.
    unsafe {
        let start = mmap(std::ptr::null_mut(), size, READ_WRITE, flags, descriptor, offset as i64);
        if start as isize == -1 {
            return Err(io::Error::last_os_error());
        }
        Ok(std::slice::from_raw_parts_mut(start.cast(), size))
    }
}
