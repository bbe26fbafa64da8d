//! Takes a trace from memory to its file with plain writes, where mapping the file is unsafe.
//!
//! A thread does so while the program runs, and the program itself as it ends or crashes. The tokens (see
//! `codec`) are written before the header that commits them. The file is closed after either write, which is
//! when NFS reports errors and shows data to other hosts. So the file is a valid trace at every moment.

use std::ffi::{CString, c_char, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use crate::format::{self, header};
use crate::{live_header, warning};

/// The pause between copies grows with the age of the process, from this to [`format::COPY_INTERVAL`].
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

unsafe extern "C" {
    fn open(path: *const c_char, flags: i32, ...) -> i32;
    fn close(file: i32) -> i32;
    fn pthread_sigmask(how: i32, set: &[u64; 16], old: *mut [u64; 16]) -> i32;
    fn pthread_create(
        thread: &mut usize,
        attributes: *const c_void,
        run: extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> i32;
}

/// Memory that is never unmapped, and its place in the file.
#[derive(Clone, Copy)]
struct Region {
    offset: usize,
    address: usize,
    length: usize,
}

struct Copier {
    path: CString,
    chunks: Vec<Region>,
    /// Each unit's cells, and their sum when they were last copied.
    cells: Vec<(Region, u64)>,
    /// The header as the file has it, and the commit field in that header.
    head: [u32; header::SIZE / 4],
    commit: u64,
    /// No more tokens are copied after an error.
    error: Option<i32>,
}

static COPIER: Mutex<Option<Copier>> = Mutex::new(None);

/// Runs `action` on the copier. Gives `None` if the trace is mapped, and so has no copier.
fn with<T>(action: impl FnOnce(&mut Copier) -> T) -> Option<T> {
    COPIER.lock().ok()?.as_mut().map(action)
}

/// Notes that the trace is to be copied to `path`. [`start`] begins the copying.
pub fn prepare(path: CString) {
    if let Ok(mut copier) = COPIER.lock() {
        let head = [0; header::SIZE / 4];
        *copier = Some(Copier { path, chunks: Vec::new(), cells: Vec::new(), head, commit: 0, error: None });
    }
}

/// Notes the memory that holds the file's bytes from `offset` on. Fails once the file can't be written.
pub fn add_chunk(offset: usize, chunk: &[u8]) -> io::Result<()> {
    let error = with(|copier| {
        copier.chunks.push(Region { offset, address: chunk.as_ptr() as usize, length: chunk.len() });
        copier.error
    });
    error.flatten().map_or(Ok(()), |error| Err(io::Error::from_raw_os_error(error)))
}

/// Notes a unit's cells, which change in place and so have to be copied again whenever they have changed.
pub fn add_cells(offset: usize, cells: &[u8]) {
    with(|copier| {
        copier.cells.push((Region { offset, address: cells.as_ptr() as usize, length: cells.len() }, 0))
    });
}

/// Makes the first copy, and starts the thread, which takes none of the program's signals.
pub fn start() -> io::Result<()> {
    const SET_MASK: i32 = 2;
    with(Copier::copy).unwrap_or(Ok(()))?;
    let mut mask = [0; 16];
    // SAFETY: both masks are as large as a `sigset_t`, and the thread uses nothing but statics.
    let error = unsafe {
        pthread_sigmask(SET_MASK, &[u64::MAX; 16], &mut mask);
        let error = pthread_create(&mut 0, std::ptr::null(), keep_copying, std::ptr::null_mut());
        pthread_sigmask(SET_MASK, &mask, std::ptr::null_mut());
        error
    };
    if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}

extern "C" fn keep_copying(_: *mut c_void) -> *mut c_void {
    // This thread can't release a rank from a deadlock, so it counts among the blocked threads.
    let link = std::fs::read_link("/proc/thread-self").ok();
    let thread_id = link.and_then(|path| path.file_name()?.to_str()?.parse().ok());
    live_header::set_blocked(thread_id.unwrap_or(0), true);
    let started = Instant::now();
    loop {
        std::thread::sleep((started.elapsed() / 8).clamp(SHORTEST_PAUSE, format::COPY_INTERVAL));
        copy();
    }
}

/// Brings the file up to date, if it is not mapped.
pub fn copy() {
    if let Err(error) = copy_quietly() {
        warning::give(&error);
    }
}

/// As [`copy`], without the warning. A signal handler may call this: it allocates nothing, and after five seconds
/// it gives up on the lock, which the interrupted code may hold.
pub fn copy_quietly() -> io::Result<()> {
    if live_header::field(header::FLAGS).is_none_or(|flags| flags.load(Relaxed) & format::COPIED == 0) {
        return Ok(());
    }
    for _ in 0..5_000 {
        if let Ok(mut copier) = COPIER.try_lock() {
            return copier.as_mut().map_or(Ok(()), Copier::copy);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

impl Region {
    fn words(self) -> &'static [AtomicU32] {
        // SAFETY: the region is mapped and aligned, and its length is a multiple of four.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU32, self.length / 4) }
    }

    /// Probes only ever set bits, so this changes whenever a cell does.
    fn sum(self) -> u64 {
        self.words().iter().map(|word| u64::from(word.load(Relaxed))).sum()
    }

    /// Writes those of the file's bytes from `start` to `end` that lie in this region.
    fn write(self, file: &File, start: usize, end: usize) -> io::Result<()> {
        let (start, end) = (start.max(self.offset), end.min(self.offset + self.length));
        if start >= end {
            return Ok(());
        }
        // SAFETY: these bytes are in the region. Only the kernel reads them, so probes may set some meanwhile.
        let bytes = unsafe {
            std::slice::from_raw_parts((self.address + start - self.offset) as *const u8, end - start)
        };
        file.write_all_at(bytes, start as u64)
    }
}

/// The offset in the file at which the tokens of this commit field end.
fn end_of(commit: u64) -> usize {
    header::SIZE + (commit >> 32) as usize
}

fn write_to(path: &CString, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    const WRITE_ONLY_CLOSE_ON_EXEC: i32 = 0o2000001;
    let check = |result: i32| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    // SAFETY: the path is a C string, and the descriptor is new.
    let file = unsafe { File::from_raw_fd(check(open(path.as_ptr(), WRITE_ONLY_CLOSE_ON_EXEC))?) };
    write(&file)?;
    // SAFETY: nothing else has the descriptor. Dropping the file would lose the error.
    check(unsafe { close(file.into_raw_fd()) }).map(drop)
}

impl Copier {
    fn copy(&mut self) -> io::Result<()> {
        let Some(first) = self.chunks.first().copied() else { return Ok(()) };
        // The header is read first, so that the tokens are never older than what it says of the process.
        let mut head: [u32; header::SIZE / 4] =
            std::array::from_fn(|index| first.words()[index].load(Acquire));
        // SAFETY: the field is aligned, and only ever used as an atomic.
        let commit =
            unsafe { AtomicU64::from_ptr((first.address + header::COMMIT) as *mut u64) }.load(Acquire);
        let commit = if self.error.is_some() { self.commit } else { commit };
        let body = self.copy_body(end_of(commit));
        match &body {
            Ok(()) => self.commit = commit,
            Err(error) => self.error = error.raw_os_error().or(Some(0)),
        }
        head[header::FLAGS / 4] |= if self.error.is_some() { format::PARTIAL } else { 0 };
        for (at, wide) in [(header::COMMIT, self.commit), (header::LENGTH, end_of(self.commit) as u64)] {
            (head[at / 4], head[at / 4 + 1]) = (wide as u32, (wide >> 32) as u32);
        }
        if head != self.head {
            write_to(&self.path, |file| file.write_all_at(head.map(u32::to_ne_bytes).as_flattened(), 0))?;
            self.head = head;
        }
        body
    }

    /// Writes the cells that have changed, and the new tokens up to the offset `end`.
    fn copy_body(&mut self, end: usize) -> io::Result<()> {
        let start = end_of(self.commit);
        if start == end && self.cells.iter().all(|(cells, sum)| cells.offset >= end || cells.sum() == *sum) {
            return Ok(());
        }
        write_to(&self.path, |file| {
            for (cells, copied) in self.cells.iter_mut().filter(|(cells, _)| cells.offset < end) {
                let sum = cells.sum();
                if std::mem::replace(copied, sum) != sum {
                    cells.write(file, 0, start)?;
                }
            }
            self.chunks.iter().try_for_each(|chunk| chunk.write(file, start, end))
        })
    }
}
