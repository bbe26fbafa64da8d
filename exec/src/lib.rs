//! Starts, watches and stops jobs, and owns the store. The only crate that knows launchers.

mod binaries;
mod build_tree;
mod builds;
mod campaign;
mod checkouts;
mod cleaning;
mod cleanup;
mod config;
mod confinement;
mod ctest;
mod executable;
mod gathering;
mod git;
mod helper;
mod hosts;
mod input;
mod inventory;
mod jail;
mod job;
mod journal;
mod launcher;
mod merging;
mod mirror;
mod moved;
mod processes;
mod python;
mod rank;
mod recordings;
mod sandbox;
mod slots;
mod slurm;
mod source;
mod store;
mod summaries;
mod suppressions;
mod trial;
mod waiver_comments;
mod waivers;
mod watch;
mod workspace;

pub use campaign::{Campaign, Start};
pub use cleaning::Cleaned;
pub use cleanup::{CleanupGuard, scratch_folder};
pub use config::{ConfigFile, hint};
pub use confinement::{Confinement, Violation};
pub use executable::{Executable, restore_runtime_of, restore_runtimes};
pub use gathering::NodeStore;
pub use git::changed_lines;
pub use helper::run_helper;
pub use input::{JobInput, MAX_INPUT};
pub use jail::check_jail;
pub use job::{KEY_VARIABLE, Launch, interrupted};
pub use launcher::{Launcher, Mpi};
pub use merging::Merged;
pub use recordings::Recordings;
pub use sandbox::{Invocation, Sandbox, Trial};
pub use source::{program_and_libraries, program_of, read_source};
pub use store::{Origin, Recording, Setting, Store};
pub use summaries::{Summaries, Summed};
pub use suppressions::Suppressions;
pub use trial::JobSpec;
pub use waivers::{Addition, element_id, line_range, read_waivers};
pub use watch::Limits;

/// A thread that panics takes the command down, so what it left is never relied on.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
