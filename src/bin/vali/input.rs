//! Opens or reads what the user's program is to get as its standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use vali_exec::MAX_INPUT;

pub fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads all of the input, so that each run of a search can be given a copy. The input comes from `file`, or
/// else from vali's standard input. It is empty if standard input is a terminal, or a pipe that stays silent
/// for a second. More than `MAX_INPUT` bytes are an error.
pub fn whole(file: Option<&Path>) -> Result<Vec<u8>> {
    let stdin = io::stdin();
    let is_ready = || {
        poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec { tv_sec: 1, tv_nsec: 0 }))
            .is_ok_and(|ready| ready > 0)
    };
    let source: Box<dyn Read> = match file {
        Some(path) => Box::new(open(path)?),
        None if !stdin.is_terminal() && is_ready() => Box::new(stdin),
        None => {
            tracing::debug!("the program gets no input, since standard input is a terminal or a silent pipe");
            return Ok(Vec::new());
        }
    };
    let mut bytes = Vec::new();
    source.take(MAX_INPUT + 1).read_to_end(&mut bytes).context("cannot read the program's input")?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT,
        "the program's input is larger than {} MiB; start from a smaller one",
        MAX_INPUT >> 20
    );
    Ok(bytes)
}
