//! The folder in which one campaign keeps its *journal* of finished trials, and the scratch files that every
//! node must see. It is `campaigns/HASH` in the store, and it is locked while the campaign runs.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::layout::{MANIFEST, Store};
use crate::system::cleanup_process;
use crate::system::files::{log_failed_removal, remove_tree};
use crate::system::locks::locked;

const SCRATCH: &str = "scratch";
const LOCK: &str = "lock";

pub(crate) struct CampaignFolder {
    /// It is outside the store only if the store can't be written.
    pub path: PathBuf,
    /// The path of the campaign's store.
    pub store: PathBuf,
    /// The folders above it that were made for it, the lowest first.
    created_parents: Vec<PathBuf>,
    _lock: File,
    /// A launcher has failed. That is no fault of the trials so far, so they are kept for resuming.
    pub has_launcher_failed: AtomicBool,
    /// A confined rank has run on a kernel that can't report what it refuses.
    pub has_unmonitored_ranks: AtomicBool,
    /// The copy of vali's executable that other hosts run, once it is made.
    shared_executable: Mutex<Option<PathBuf>>,
}

/// Locks the folder for as long as the returned file is open. It is `None` while another vali has the lock.
/// On a shared file system without locks it always succeeds.
fn claim(folder: &Path) -> io::Result<Option<File>> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join(LOCK))?;
    Ok((flock(&lock, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)).then_some(lock))
}

/// Whether nothing uses this folder in `campaigns/` any more. Either its campaign has stopped, or it holds a
/// run that was on its way into the store.
pub(crate) fn is_abandoned(folder: &Path) -> bool {
    match File::options().write(true).open(folder.join(LOCK)) {
        Ok(lock) => flock(&lock, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK),
        Err(_) => folder.join(MANIFEST).exists(),
    }
}

impl CampaignFolder {
    /// Takes the folder `name` in `parent`, with whatever an interrupted campaign has left there. If a
    /// campaign of that name is running, it takes a folder with a random name.
    pub fn new(parent: &Path, name: u64, store: &Store) -> io::Result<CampaignFolder> {
        let created_parents =
            parent.ancestors().take_while(|folder| !folder.exists()).map(PathBuf::from).collect();
        let mut path = parent.join(format!("{name:016x}"));
        let lock = loop {
            match claim(&path)? {
                Some(lock) => break lock,
                None => path.set_file_name(format!("{:016x}", fastrand::u64(..))),
            }
        };
        let scratch = path.join(SCRATCH);
        log_failed_removal(remove_tree(&scratch), &scratch);
        fs::create_dir_all(&scratch)?;
        cleanup_process::adopt_folder(&scratch)?;
        Ok(CampaignFolder {
            path,
            store: store.path.clone(),
            created_parents,
            _lock: lock,
            has_launcher_failed: false.into(),
            has_unmonitored_ranks: false.into(),
            shared_executable: Mutex::default(),
        })
    }

    /// The folder for files that don't outlast this process.
    pub fn scratch(&self) -> PathBuf {
        self.path.join(SCRATCH)
    }

    /// vali's executable, at a path that every node sees.
    pub fn shared_executable(&self) -> io::Result<PathBuf> {
        let mut made = locked(&self.shared_executable);
        let copy = self.scratch().join("vali");
        if made.is_none() {
            let original = std::env::current_exe()?;
            fs::hard_link(&original, &copy).or_else(|_| fs::copy(&original, &copy).map(drop))?;
        }
        Ok(made.insert(copy).clone())
    }

    /// Removes the scratch files and, unless it `keeps_journal`, the whole folder. The folders above it go
    /// too if that leaves them empty.
    pub fn remove(&self, keeps_journal: bool) {
        let removed = if keeps_journal { self.scratch() } else { self.path.clone() };
        log_failed_removal(remove_tree(&removed), &removed);
        for folder in self.path.parent().into_iter().chain(self.created_parents.iter().map(PathBuf::as_path))
        {
            // This fails for a folder that still holds something, which then has to stay.
            let _ = fs::remove_dir(folder);
        }
    }
}
