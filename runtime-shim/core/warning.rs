//! Says that the recording has stopped: once for a job, however many of its ranks run into the same trouble.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use crate::format;

#[derive(Default)]
struct Setting {
    store: PathBuf,
    folder: PathBuf,
    rank: u32,
    /// What the job has been called: before `MPI_Init`, and since. A run has just one name for all its jobs.
    names: Vec<u64>,
    has_warned: bool,
}

static SETTING: LazyLock<Mutex<Setting>> = LazyLock::new(Mutex::default);

pub fn place(store: PathBuf, folder: PathBuf) {
    if let Ok(mut setting) = SETTING.lock() {
        (setting.store, setting.folder) = (store, folder);
    }
}

pub fn identify(job: u64, rank: u32) {
    if let Ok(mut setting) = SETTING.lock() {
        let name = if std::env::var_os(format::env::RUN).is_some() { 0 } else { job };
        setting.names.retain(|own| *own != name);
        setting.names.push(name);
        setting.rank = rank;
    }
}

/// The rank that is first to leave an empty file speaks for all. Where none can, rank 0 does.
pub fn give(error: &io::Error) {
    let Ok(mut setting) = SETTING.lock() else { return };
    if std::mem::replace(&mut setting.has_warned, true) || std::env::var_os(format::env::WARNED).is_some() {
        return;
    }
    let claim = |name: &u64| match std::fs::File::create_new(
        setting.folder.join(format!("{name:016x}.{}", format::WARNED)),
    ) {
        Ok(_) => true,
        Err(error) => error.kind() != io::ErrorKind::AlreadyExists && setting.rank == 0,
    };
    if setting.names.iter().all(claim) {
        let message = format!(
            "vali: warning: cannot record in {}: {error}; the program goes on, and its coverage is partial\n",
            setting.store.display()
        );
        let _ = io::stderr().write_all(message.as_bytes());
    }
}
