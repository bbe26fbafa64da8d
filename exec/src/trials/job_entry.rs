//! The first process of a trial that has a network of its own. It joins that network, and then becomes the
//! launcher, or the wrapper of the only rank:
//!
//! ```text
//! vali __job SCRATCH/files USER_NAMESPACE NETWORK_NAMESPACE  mpiexec -n 2 ...
//! ```
//!
//! vali could do this between fork and exec, but forking a process as large as a search costs more than a
//! short job does. Standard error is the job's, so nothing here may log.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::rank_files::RankFiles;
use super::rank_process;
use crate::confinement::network;

/// The first argument that makes vali's executable start a job.
pub(crate) const COMMAND: &str = "__job";

/// The main function of that process. `arguments` follow [`COMMAND`].
pub(crate) fn run(arguments: &[OsString]) -> Result<u8> {
    let [folder, user_namespace, network_namespace, program, arguments @ ..] = arguments else {
        bail!("a job needs its trial's folder, its namespaces and a command");
    };
    let files = RankFiles { folder: folder.into() };
    // If even this file can't be written, the error still reaches the job's standard error.
    let note_failure = |error: &anyhow::Error| _ = fs::write(files.failure(), format!("{error:#}"));
    network::join(user_namespace.as_ref(), network_namespace.as_ref())
        .context("cannot give a job its own network")
        .inspect_err(note_failure)?;
    set_parent_process_death_signal(Some(Signal::TERM))?;
    if program == rank_process::COMMAND {
        return rank_process::run(arguments, false);
    }
    let error = Command::new(program).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display())).inspect_err(note_failure)
}
