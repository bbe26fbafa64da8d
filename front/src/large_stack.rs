//! A thread with room for deeply nested code.

use anyhow::{Result, anyhow};

/// Walking a function recurses as deeply as it nests, and so does clang.
const STACK: usize = 1 << 29;

/// For whatever makes, walks or drops a function's tree.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|_| Err(anyhow!("vali failed on it")))
    })
}
