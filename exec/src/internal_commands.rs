//! vali starts its own executable for three internal purposes: as the first process of a trial (`job_entry`),
//! as the wrapper around each rank of a trial (`rank_process`), and as the process that cleans up after vali
//! (`cleanup_process`). A first argument such as `__rank` selects the purpose, and `main` asks here before it
//! parses the user's options.

use std::ffi::OsString;

use anyhow::Result;

use crate::system::cleanup_process;
use crate::trials::{job_entry, rank_process};

/// Does the work of an internal command and returns its exit status. It is `None` if `arguments` name none.
pub fn run_internal_command(arguments: &[OsString]) -> Option<Result<u8>> {
    let (command, arguments) = arguments.split_first()?;
    match command.to_str()? {
        job_entry::COMMAND => Some(job_entry::run(arguments)),
        rank_process::COMMAND => Some(rank_process::run(arguments, false)),
        rank_process::INNER_COMMAND => Some(rank_process::run(arguments, true)),
        cleanup_process::COMMAND => {
            cleanup_process::run(arguments.first()?.to_str()?);
            Some(Ok(0))
        }
        _ => None,
    }
}
