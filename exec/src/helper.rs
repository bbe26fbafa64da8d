//! The other processes that vali's executable can be: a rank's parent, and the one that cleans up.

use std::ffi::OsString;

use anyhow::Result;

use crate::{cleanup, rank};

/// Does the work of such a process and gives its exit status, if `arguments` ask for one.
pub fn run_helper(arguments: &[OsString]) -> Option<Result<u8>> {
    let (command, arguments) = arguments.split_first()?;
    match command.to_str()? {
        rank::COMMAND => Some(rank::run(arguments, false)),
        rank::INNER_COMMAND => Some(rank::run(arguments, true)),
        cleanup::COMMAND => {
            cleanup::run(arguments.first()?.to_str()?);
            Some(Ok(0))
        }
        _ => None,
    }
}
