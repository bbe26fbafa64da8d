//! Starts the compiler commands whose output the user sees. The hidden ones go through [`Compiler::quietly`].

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use vali_front::{Compiler, interruption};

/// Starts a `command` of `compiler`, unless a signal has come.
pub fn start(compiler: &Compiler, command: &mut Command) -> Result<Child> {
    tracing::debug!("running {:?} with {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    interruption::unless_interrupted(|| command.spawn()).with_context(|| compiler.not_found())
}

/// The status that a shell would report.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
