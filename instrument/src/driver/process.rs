//! Starts the compiler commands whose output the user sees. The hidden ones go through [`Compiler::quietly`].

use std::ffi::OsStr;
use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes};
use vali_front::{Compiler, interruption};

/// Starts a `command` of `compiler`. After a signal it never returns, since this process is about to die.
pub fn start(compiler: &Compiler, command: &mut Command) -> Result<Child> {
    let arguments: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
    tracing::debug!("running {} {}", command.get_program().display(), arguments.join(" "));
    interruption::unless_interrupted(|| command.spawn()).with_context(|| compiler.not_found())
}

/// A running command whose standard error is passed on, and may be kept too.
pub struct ShownCommand {
    child: Child,
    relay: Option<JoinHandle<Vec<u8>>>,
}

impl ShownCommand {
    pub fn start(
        compiler: &Compiler,
        command: &mut Command,
        keeps_diagnostics: bool,
    ) -> Result<ShownCommand> {
        if !keeps_diagnostics {
            return Ok(ShownCommand { child: start(compiler, command)?, relay: None });
        }
        // A compiler colours its diagnostics only for a terminal.
        let terminal = std::io::stderr().is_terminal().then(pseudo_terminal).and_then(Result::ok);
        let (reader, writer) = match terminal {
            Some(ends) => ends,
            None => std::io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        let child = start(compiler, command.stderr(writer))?;
        // The reader sees the end only once this process has closed its own copy of the writer.
        command.stderr(Stdio::null());
        Ok(ShownCommand { child, relay: Some(std::thread::spawn(|| relay(reader.into()))) })
    }

    /// Gives the command's status, and what has been kept of its standard error.
    pub fn wait(mut self) -> Result<(ExitStatus, Vec<u8>)> {
        let status = self.child.wait()?;
        let kept = self.relay.map_or(Ok(Vec::new()), JoinHandle::join);
        Ok((status, kept.ok().context("cannot read the compiler's diagnostics")?))
    }
}

/// Copies `reader` to standard error, and gives its bytes. A pseudo-terminal ends with an error.
fn relay(mut reader: File) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = reader.read(&mut buffer) {
        kept.extend(&buffer[..length]);
        // The compile goes on even if nobody reads its diagnostics.
        let _ = std::io::stderr().write_all(&buffer[..length]);
    }
    kept
}

/// The reading and the writing end of a terminal that has the size of this one, and changes no byte.
fn pseudo_terminal() -> std::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut settings = termios::tcgetattr(&writer)?;
    settings.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(std::io::stderr())?)?;
    Ok((reader, writer))
}

/// The status that a shell would report.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
