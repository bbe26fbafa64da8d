//! Starts the compiler commands whose output the user sees. The hidden ones go through [`Compiler::quietly`].

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use vali_front::{Compiler, interruption};

/// Starts a `command` of `compiler`. After a signal it never returns, since this process is about to die.
pub fn start(compiler: &Compiler, command: &mut Command) -> Result<Child> {
    let arguments: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
    tracing::debug!("running {} {}", command.get_program().display(), arguments.join(" "));
    interruption::unless_interrupted(|| command.spawn()).with_context(|| compiler.not_found())
}

/// The status that a shell would report.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
