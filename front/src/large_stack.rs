//! Runs work on a thread whose stack has room for deeply nested code, such as a generated `else if` ladder.

use anyhow::{Result, anyhow};

/// Walking a function recurses as deeply as it nests, and so does clang.
const STACK: usize = 1 << 29;

/// Runs `work`, which makes, walks or drops trees, on such a thread. A panic becomes an error.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|_| Err(anyhow!("vali failed on it")))
    })
}
