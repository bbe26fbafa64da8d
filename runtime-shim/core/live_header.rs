//! The header of the trace that this process is writing. Signal handlers and hot paths change its fields
//! without a lock, and `vali` reads them from the file while the process runs.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use crate::format::header;

/// Null while there is no trace.
static HEADER: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// # Safety
/// `start` points to an aligned header that stays mapped for the life of the process.
pub unsafe fn attach(start: *mut u8) {
    HEADER.store(start, Ordering::Release);
}

/// Stops all writes to the header, as a forked child must, which shares its parent's.
pub fn detach() {
    HEADER.store(null_mut(), Ordering::Release);
}

/// The header's 32-bit field at `offset`, while there is a trace.
#[inline(always)]
pub fn field(offset: usize) -> Option<&'static AtomicU32> {
    let header = HEADER.load(Ordering::Acquire);
    // SAFETY: the header is mapped for the life of the process, and its fields are aligned.
    (!header.is_null()).then(|| unsafe { AtomicU32::from_ptr(header.add(offset).cast()) })
}

/// Adds a thread to the header's list of blocked threads, or removes it. A full list stays as it is.
pub fn set_blocked(thread: u32, is_blocked: bool) {
    let (old, new) = if is_blocked { (0, thread) } else { (thread, 0) };
    let mut places = (header::THREADS..header::SIZE).step_by(4).filter_map(field);
    // `any` stops at the first place that held `old` and has been changed.
    places.any(|place| place.compare_exchange(old, new, Ordering::Relaxed, Ordering::Relaxed).is_ok());
}
