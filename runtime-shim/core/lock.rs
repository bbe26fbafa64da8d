//! A lock that costs its first thread no atomic instruction, until a second thread wants it.
//!
//! Most programs call MPI from one thread, where a mutex would be a good part of a message's latency. So the
//! first thread becomes the *owner*, and only sets a flag while it is inside. A second thread takes the
//! ownership away, with `membarrier` in place of the fence that the owner saved. Then all use the mutex.

use std::cell::UnsafeCell;
use std::ffi::c_long;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard};

unsafe extern "C" {
    safe fn pthread_self() -> usize;
    fn syscall(number: c_long, ...) -> c_long;
}

// Commands of `membarrier`.
const BARRIER: c_long = 1 << 3;
const REGISTER: c_long = 1 << 4;

fn membarrier(command: c_long) -> bool {
    let number = match std::env::consts::ARCH {
        "x86_64" => 324,
        "aarch64" | "riscv64" => 283,
        _ => return false,
    };
    // SAFETY: the call takes three integers, and touches no memory.
    unsafe { syscall(number, command, 0 as c_long, 0 as c_long) == 0 }
}

/// A number that tells this thread from the others. It is never 0.
#[inline(always)]
fn thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI has the thread's control block start with its own address.
    unsafe {
        let address: usize;
        std::arch::asm!("mov {}, fs:0", out(reg) address, options(nostack, pure, readonly, preserves_flags));
        address
    }
    #[cfg(not(target_arch = "x86_64"))]
    pthread_self()
}

/// A value that a [`Lock`] guards.
pub trait Guarded {
    /// Makes the value, when the lock is first taken.
    fn start() -> Self;
    /// Tells the value that `thread` is about to use it, and that another thread may have used it last.
    fn pass_to(&mut self, thread: usize);
}

pub struct Lock<T> {
    /// The thread that needs no mutex, or 0.
    owner: AtomicUsize,
    owner_is_inside: AtomicBool,
    is_closed: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: one thread at a time reaches the value, and nothing that the core keeps in it is tied to a thread.
unsafe impl<T> Sync for Lock<T> {}

impl<T: Guarded> Lock<T> {
    pub const fn new() -> Self {
        Lock {
            owner: AtomicUsize::new(0),
            owner_is_inside: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            mutex: Mutex::new(()),
            value: UnsafeCell::new(None),
        }
    }

    /// Makes [`Lock::with`] skip all later actions.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.owner.store(0, Relaxed);
    }

    /// Runs `action` under the lock. The action is skipped, and the result is the default, if the lock is
    /// closed or if this is a signal handler that has interrupted the owner inside the lock. Once the mutex
    /// is in use, a thread that is inside and enters again deadlocks.
    #[inline(always)]
    pub fn with<R: Default>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let Some(guard) = self.enter() else { return R::default() };
        // SAFETY: this thread is the owner, whom any other waits for, or else it has the mutex and there is none.
        let result = unsafe { &mut *self.value.get() }.as_mut().map(action);
        match guard {
            None => self.owner_is_inside.store(false, Release),
            Some(guard) => unlock(guard),
        }
        result.unwrap_or_default()
    }

    /// Takes the lock. Gives `None` if it can't, `Some(None)` to the owner, and the mutex's guard to others.
    #[inline(always)]
    fn enter(&self) -> Option<Option<MutexGuard<'_, ()>>> {
        let this_thread = thread();
        if self.owner.load(Relaxed) == this_thread {
            if self.owner_is_inside.load(Relaxed) {
                return None;
            }
            self.owner_is_inside.store(true, Relaxed);
            // A thread that takes the lock away makes this a real barrier.
            compiler_fence(SeqCst);
            if self.owner.load(Relaxed) == this_thread {
                return Some(None);
            }
            self.owner_is_inside.store(false, Release);
        }
        self.enter_by_mutex()
    }

    #[cold]
    #[inline(never)]
    fn enter_by_mutex(&self) -> Option<Option<MutexGuard<'_, ()>>> {
        if self.is_closed.load(Relaxed) {
            return None;
        }
        let guard = self.mutex.lock().ok()?;
        if self.owner.load(Relaxed) != 0 {
            self.owner.store(0, SeqCst);
            membarrier(BARRIER);
            while self.owner_is_inside.load(Acquire) {
                std::thread::yield_now();
            }
        }
        // SAFETY: there is no owner, and this thread has the mutex.
        let value = unsafe { &mut *self.value.get() };
        // Registering is quick while the process has one thread, so it comes first.
        let becomes_owner = value.is_none() && membarrier(REGISTER);
        value.get_or_insert_with(T::start).pass_to(pthread_self());
        if becomes_owner {
            self.owner_is_inside.store(true, Relaxed);
            self.owner.store(thread(), Relaxed);
        }
        Some((!becomes_owner).then_some(guard))
    }
}

#[cold]
#[inline(never)]
fn unlock(guard: MutexGuard<'_, ()>) {
    drop(guard);
}
