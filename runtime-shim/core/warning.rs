//! Warns that the recording has stopped. All ranks of a job tend to run into the same trouble, such as a full
//! disk, so they agree through marker files that only one of them prints the warning.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use crate::format;

#[derive(Default)]
struct Context {
    store: PathBuf,
    folder: PathBuf,
    rank: u32,
    /// The ids that the job has had, before `MPI_Init` and since. Each names a marker file. Under `vali run`,
    /// all jobs of the run share the id 0.
    names: Vec<u64>,
    has_warned: bool,
}

static CONTEXT: LazyLock<Mutex<Context>> = LazyLock::new(Mutex::default);

/// Notes the store, which the warning names, and the folder of the trace, where the marker files go.
pub fn set_folders(store: PathBuf, folder: PathBuf) {
    if let Ok(mut context) = CONTEXT.lock() {
        context.store = store;
        context.folder = folder;
    }
}

pub fn identify(job: u64, rank: u32) {
    if let Ok(mut context) = CONTEXT.lock() {
        let name = if std::env::var_os(format::env::RUN).is_some() { 0 } else { job };
        context.names.retain(|known| *known != name);
        context.names.push(name);
        context.rank = rank;
    }
}

/// Prints the warning if this rank is the first to create the marker files. Where no file can be created,
/// rank 0 prints it.
pub fn give(error: &io::Error) {
    let Ok(mut context) = CONTEXT.lock() else { return };
    if std::mem::replace(&mut context.has_warned, true) || std::env::var_os(format::env::WARNED).is_some() {
        return;
    }
    let claim = |name: &u64| match std::fs::File::create_new(
        context.folder.join(format!("{name:016x}.{}", format::WARNED)),
    ) {
        Ok(_) => true,
        Err(error) => error.kind() != io::ErrorKind::AlreadyExists && context.rank == 0,
    };
    if context.names.iter().all(claim) {
        let message = format!(
            "vali: warning: cannot record in {}: {error}; the program goes on, and its coverage is partial\n",
            context.store.display()
        );
        let _ = io::stderr().write_all(message.as_bytes());
    }
}
