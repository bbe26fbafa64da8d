//! What the rest of the crate needs from the operating system: files, commands, processes and signals.

pub(crate) mod cleanup_process;
pub(crate) mod commands;
pub(crate) mod files;
pub(crate) mod host;
pub(crate) mod job_processes;
pub(crate) mod locks;
pub(crate) mod processes;
pub(crate) mod signals;
