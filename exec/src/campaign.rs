//! The many trials of one command: how many run at a time, and where their progress is kept.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3;

use crate::journal::Journal;
use crate::slots::Slots;
use crate::trial::{Finished, JobSpec};
use crate::{Confinement, KEY_VARIABLE, Store, cleanup, interrupted, locked};

/// In the store.
pub(crate) const CAMPAIGNS: &str = "campaigns";
const SCRATCH: &str = "scratch";
const LOCK: &str = "lock";
/// As the main thread has.
const STACK: usize = 8 << 20;

/// The default runs one confined trial at a time, and keeps nothing.
#[derive(Clone)]
pub struct Campaign {
    pub(crate) slots: Arc<Slots>,
    pub(crate) home: Option<Arc<Home>>,
    pub confinement: Confinement,
    is_crowded: Arc<AtomicBool>,
}

pub(crate) struct Home {
    folder: PathBuf,
    pub store: PathBuf,
    /// The folders above it that were made for it.
    made: Vec<PathBuf>,
    _lock: File,
    /// A launcher failed, which is no fault of the trials so far.
    pub is_unfinished: AtomicBool,
    /// A confined rank has run on a kernel that can't report what it refuses.
    pub has_unmonitored_ranks: AtomicBool,
    /// The copy of vali's executable that other hosts run, once it is made.
    shared_executable: Mutex<Option<PathBuf>>,
}

/// What became of an earlier campaign like it.
pub enum Start {
    New,
    /// With so many trials done.
    Resumed(usize),
    /// Its trials are dropped, since this file has changed.
    Outdated(String),
    /// Progress can't be kept, for this reason.
    Unkept(String),
}

impl Default for Campaign {
    fn default() -> Campaign {
        Campaign {
            slots: Arc::new(Slots::new(1, None)),
            home: None,
            confinement: Confinement::default(),
            is_crowded: Arc::default(),
        }
    }
}

/// `None` while another vali has the folder. Some shared file systems have no locks.
fn claim(folder: &Path) -> std::io::Result<Option<File>> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join(LOCK))?;
    Ok((flock(&lock, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)).then_some(lock))
}

/// Whether a campaign that no longer runs has left this folder, or a run on its way to the store.
pub(crate) fn is_left(folder: &Path) -> bool {
    match File::options().write(true).open(folder.join(LOCK)) {
        Ok(lock) => flock(&lock, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK),
        Err(_) => folder.join(crate::store::MANIFEST).exists(),
    }
}

impl Home {
    fn new(parent: &Path, name: u64, store: &Store) -> std::io::Result<Home> {
        let made = Vec::from_iter(parent.ancestors().take_while(|own| !own.exists()).map(PathBuf::from));
        let mut folder = parent.join(format!("{name:016x}"));
        let lock = loop {
            match claim(&folder)? {
                Some(lock) => break lock,
                None => folder.set_file_name(format!("{:016x}", fastrand::u64(..))),
            }
        };
        let _ = cleanup::remove_tree(&folder.join(SCRATCH));
        fs::create_dir_all(folder.join(SCRATCH))?;
        cleanup::adopt_folder(&folder.join(SCRATCH))?;
        Ok(Home {
            folder,
            store: store.path.clone(),
            made,
            _lock: lock,
            is_unfinished: false.into(),
            has_unmonitored_ranks: false.into(),
            shared_executable: Mutex::default(),
        })
    }

    /// vali's executable, at a path that every node sees.
    pub fn shared_executable(&self) -> std::io::Result<PathBuf> {
        let mut made = locked(&self.shared_executable);
        let copy = self.folder.join(SCRATCH).join("vali");
        if made.is_none() {
            let original = std::env::current_exe()?;
            fs::hard_link(&original, &copy).or_else(|_| fs::copy(&original, &copy).map(drop))?;
        }
        Ok(made.insert(copy).clone())
    }
}

impl Campaign {
    /// Takes over from an interrupted campaign with the same `purpose` in this folder, unless it is to be
    /// `fresh`. Call [`Campaign::end`] after its last sandbox has gone.
    pub fn begin(
        store: &Store,
        purpose: impl Hash,
        jobs: usize,
        fresh: bool,
        confinement: Confinement,
    ) -> Result<(Campaign, Start)> {
        let mut settings = BTreeMap::from_iter(std::env::vars_os());
        settings.retain(|name, _| {
            name != KEY_VARIABLE
                && name != cleanup::OWNER_VARIABLE
                && ["VALI_", "OMP_"].iter().any(|own| name.to_string_lossy().starts_with(own))
        });
        let mut name = Xxh3::new();
        (purpose, &confinement, std::env::current_dir().ok(), settings, env!("CARGO_PKG_VERSION"))
            .hash(&mut name);
        let (home, trouble) = match Home::new(&store.path.join(CAMPAIGNS), name.digest(), store) {
            Ok(home) => (home, None),
            Err(error) => {
                let parent = std::env::temp_dir().join(format!("vali-{:016x}", fastrand::u64(..)));
                let home = Home::new(&parent, 0, store).context("cannot create a scratch folder")?;
                cleanup::adopt_folder(&parent).context("cannot create a scratch folder")?;
                (home, Some(format!("cannot write to the store {}: {error}", store.path.display())))
            }
        };
        let (journal, changed) = Journal::open(&home.folder, fresh);
        let start = match (trouble, changed, journal.inherited()) {
            (Some(reason), ..) => Start::Unkept(reason),
            (_, Some(file), _) => Start::Outdated(file),
            (.., 0) => Start::New,
            (.., trials) => Start::Resumed(trials),
        };
        let slots = Arc::new(Slots::new(jobs.max(1), Some(journal)));
        Ok((Campaign { slots, home: Some(home.into()), confinement, is_crowded: Arc::default() }, start))
    }

    /// Removes its progress, unless it was cut short. Returns whether it can be resumed.
    pub fn end(&self) -> bool {
        let Some(home) = &self.home else { return false };
        let is_cut_short = interrupted().is_some() || home.is_unfinished.load(Relaxed);
        let is_kept = is_cut_short && home.folder.starts_with(&home.store);
        let _ = cleanup::remove_tree(&if is_kept { home.folder.join(SCRATCH) } else { home.folder.clone() });
        let above = home.folder.parent().into_iter().chain(home.made.iter().map(PathBuf::as_path));
        above.for_each(|folder| _ = fs::remove_dir(folder));
        is_kept
    }

    /// Whether a confined rank has run without vali learning what it was refused.
    pub fn has_unmonitored_ranks(&self) -> bool {
        self.home.as_ref().is_some_and(|home| home.has_unmonitored_ranks.load(Relaxed))
    }

    /// How many trials may run at a time.
    pub fn jobs(&self) -> usize {
        self.slots.count
    }

    /// For budgets. It runs ahead by the time that trials from before an interruption had taken.
    pub fn now(&self) -> Instant {
        Instant::now() + self.slots.journal.as_ref().map(Journal::saved).unwrap_or_default()
    }

    /// A folder that every node sees. With a `name`, its path is the same when the campaign resumes.
    pub fn scratch(&self, name: Option<&str>) -> Result<TempDir> {
        let mut builder = tempfile::Builder::new();
        let made = match (&self.home, name) {
            (None, _) => return cleanup::scratch_folder(),
            (Some(home), None) => builder.prefix("jobs-").tempdir_in(home.folder.join(SCRATCH)),
            (Some(home), Some(name)) => {
                builder.prefix(name).rand_bytes(0).tempdir_in(home.folder.join(SCRATCH))
            }
        };
        made.context("cannot create a scratch folder")
    }

    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.home.as_ref().is_some_and(|home| path.starts_with(&home.folder))
    }

    /// Says which trials are likely to be asked for next, the first first, so that they can start now. With
    /// one job, and past the few that are of use, `orders` is not looked at.
    pub fn prefetch<I: IntoIterator<Item = JobSpec>>(&self, orders: impl FnOnce() -> I) {
        if self.jobs() > 1 {
            self.slots.expect(orders().into_iter().take(self.horizon()));
        }
    }

    /// How many trials it is worth expecting.
    fn horizon(&self) -> usize {
        2 * self.jobs()
    }

    pub(crate) fn obtain(&self, order: &JobSpec) -> Result<Finished> {
        self.slots.obtain(order, self.is_crowded.load(Relaxed))
    }

    /// Does `work` on items side by side, and has `take` their results in order, up to the first error.
    pub fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
        mut take: impl FnMut(&T, R) -> Result<()>,
    ) -> Result<()> {
        let threads = self.jobs().min(items.len());
        if threads < 2 {
            return items.iter().try_for_each(|item| take(item, work(item)?));
        }
        let (next, work) = (&AtomicUsize::new(0), &work);
        self.is_crowded.store(true, Relaxed);
        let taken = std::thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, threads) {
                let serve = move || {
                    let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                    turns.map_while(|index| Some((index, items.get(index)?))).try_for_each(|(index, item)| {
                        let result = work(item).inspect_err(|_| next.store(items.len(), Relaxed));
                        sender.send((index, result)).ok()
                    })
                };
                let builder = std::thread::Builder::new().stack_size(STACK);
                builder.spawn_scoped(scope, serve).context("cannot start a thread; try fewer --jobs")?;
            }
            let (mut early, mut due) = (BTreeMap::new(), 0);
            for (index, result) in results {
                early.insert(index, result);
                while let Some(result) = early.remove(&due) {
                    take(&items[due], result?)?;
                    due += 1;
                }
            }
            Ok(())
        });
        self.is_crowded.store(false, Relaxed);
        taken
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use anyhow::ensure;

    use super::*;

    #[test]
    fn results_come_in_order_and_end_at_the_first_error() {
        let campaign = Campaign { slots: Arc::new(Slots::new(3, None)), ..Campaign::default() };
        let (together, mut taken) = (Barrier::new(3), Vec::new());
        let work = |item: &u32| {
            // The first three pass only if they are worked on at once.
            (*item < 3).then(|| together.wait());
            ensure!(*item < 20, "{item} is too large");
            Ok(2 * item)
        };
        let ended = campaign.each(&Vec::from_iter(0..50), work, |_, double| {
            taken.push(double);
            Ok(())
        });
        assert_eq!(ended.unwrap_err().to_string(), "20 is too large");
        assert_eq!(taken, Vec::from_iter((0..40).step_by(2)));
    }

    #[test]
    fn two_campaigns_that_are_alike_keep_apart_and_leave_no_store() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { path: folder.path().join(".vali") };
        let [first, second] =
            [(); 2].map(|()| Campaign::begin(&store, "test", 1, false, Confinement::default()).unwrap().0);
        let scratches = [&first, &second].map(|own| own.scratch(Some("build")).unwrap());
        assert!(!second.end() && scratches[0].path().exists() && !scratches[1].path().exists());
        assert!(!first.end() && !store.path.exists());
    }
}
