//! Learns from the kernel which entries of a [mirror](super::mirror) a job has changed, so that a trial costs
//! the same however many files the mirror has. It sees only what happens on this host.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;

/// A user has 128 instances of inotify by default, and vali leaves half of them to other programs.
const MAX_WATCHES: usize = 64;
/// How many [`MirrorWatch`]es exist.
static WATCHES: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct MirrorWatch {
    events: OwnedFd,
    /// The watched folders, by the kernel's number for each.
    folders_by_number: HashMap<i32, PathBuf>,
    folders: HashSet<PathBuf>,
}

impl MirrorWatch {
    /// Watches the entries of `folders`. It fails where the user's limits on inotify are reached.
    pub fn start(folders: impl Iterator<Item = PathBuf>) -> io::Result<MirrorWatch> {
        if WATCHES.load(Relaxed) >= MAX_WATCHES {
            return Err(io::Error::other("too many mirrors are watched"));
        }
        let changes =
            WatchFlags::ALL_EVENTS - WatchFlags::ACCESS - WatchFlags::OPEN - WatchFlags::CLOSE_NOWRITE;
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let folders = HashSet::from_iter(folders);
        let mut folders_by_number = HashMap::new();
        for folder in &folders {
            let flags = changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            folders_by_number.insert(inotify::add_watch(&events, folder, flags)?, folder.clone());
        }
        WATCHES.fetch_add(1, Relaxed);
        Ok(MirrorWatch { events, folders_by_number, folders })
    }

    /// The entries of the watched folders that were made, changed or removed since the last call. It is `None`
    /// if the kernel has dropped events, or a watched folder has itself changed. The watch is of no use then.
    pub fn take_changed_entries(&self) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        let mut changed = BTreeSet::new();
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Some(changed),
                event => event.ok()?,
            };
            // An event without a name is about a folder itself, or says that the queue was full.
            let name = OsStr::from_bytes(event.file_name()?.to_bytes());
            let entry = self.folders_by_number.get(&event.wd())?.join(name);
            if self.folders.contains(&entry) {
                return None;
            }
            changed.insert(entry);
        }
    }
}

impl Drop for MirrorWatch {
    fn drop(&mut self) {
        WATCHES.fetch_sub(1, Relaxed);
    }
}
