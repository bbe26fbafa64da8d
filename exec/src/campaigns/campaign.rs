//! The handle that a command holds on its campaign: how many trials run at a time, how they are confined, and
//! where their progress is kept. The same command in the same folder finds that progress again, by a hash of
//! its purpose.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tracing::debug;
use xxhash_rust::xxh3::Xxh3;

use super::capacity::{Capacity, Concurrency};
use super::journal::Journal;
use super::scheduler::Scheduler;
use crate::confinement::options::Confinement;
use crate::store::campaign_folder::CampaignFolder;
use crate::store::layout::{CAMPAIGNS, Store};
use crate::system::cleanup_process;
use crate::system::commands::KEY_VARIABLE;
use crate::system::signals::interrupted;
use crate::trials::job_spec::JobSpec;
use crate::trials::result::TrialResult;

/// The size of a worker thread's stack, which is that of the main thread.
const STACK_BYTES: usize = 8 << 20;
/// At least this many trials may be announced by [`Campaign::prefetch`].
const MIN_PREFETCHED: usize = 32;

/// A campaign. Its clones share their scheduler and their folder. The default runs one confined trial at a
/// time, and keeps nothing.
#[derive(Clone)]
pub struct Campaign {
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) folder: Option<Arc<CampaignFolder>>,
    pub confinement: Confinement,
    /// It is set while several threads ask for trials, in [`Campaign::for_each_in_order`].
    has_several_askers: Arc<AtomicBool>,
}

/// How a campaign starts, which depends on whether an earlier campaign with the same purpose was interrupted.
pub enum CampaignStart {
    New,
    /// It takes over this many finished trials.
    Resumed(usize),
    /// The earlier trials are dropped, since this file has changed.
    Outdated(String),
    /// Progress can't be kept, for this reason.
    NotResumable(String),
}

impl Default for Campaign {
    fn default() -> Campaign {
        Campaign {
            scheduler: Arc::new(Scheduler::new(Capacity::new(Concurrency::Jobs(1)), None)),
            folder: None,
            confinement: Confinement::default(),
            has_several_askers: Arc::default(),
        }
    }
}

/// The name of a campaign's folder: a hash of its `purpose` and of the circumstances that change what trials
/// do.
fn folder_name(purpose: impl Hash, confinement: &Confinement) -> u64 {
    let mut settings = BTreeMap::from_iter(std::env::vars_os());
    settings.retain(|name, _| {
        name != KEY_VARIABLE
            && name != cleanup_process::OWNER_VARIABLE
            && ["VALI_", "OMP_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
    });
    let mut name = Xxh3::new();
    (purpose, confinement, std::env::current_dir().ok(), settings, env!("CARGO_PKG_VERSION")).hash(&mut name);
    name.digest()
}

impl Campaign {
    /// Begins a campaign. Unless it is to be `fresh`, it takes over from an interrupted campaign with the same
    /// `purpose`. Call [`Campaign::end`] after its last trial runner has gone.
    pub fn begin(
        store: &Store,
        purpose: impl Hash,
        concurrency: Concurrency,
        fresh: bool,
        confinement: Confinement,
    ) -> Result<(Campaign, CampaignStart)> {
        let name = folder_name(purpose, &confinement);
        let (folder, trouble) = match CampaignFolder::new(&store.path.join(CAMPAIGNS), name, store) {
            Ok(folder) => (folder, None),
            Err(error) => {
                let parent = std::env::temp_dir().join(format!("vali-{:016x}", fastrand::u64(..)));
                let folder =
                    CampaignFolder::new(&parent, 0, store).context("cannot create a scratch folder")?;
                cleanup_process::adopt_folder(&parent).context("cannot create a scratch folder")?;
                (folder, Some(format!("cannot write to the store {}: {error}", store.path.display())))
            }
        };
        debug!("the campaign keeps its progress in {}", folder.path.display());
        let (journal, changed) = Journal::open(&folder.path, fresh);
        let start = match (trouble, changed, journal.inherited()) {
            (Some(reason), ..) => CampaignStart::NotResumable(reason),
            (_, Some(file), _) => CampaignStart::Outdated(file),
            (.., 0) => CampaignStart::New,
            (.., trials) => CampaignStart::Resumed(trials),
        };
        let scheduler = Arc::new(Scheduler::new(Capacity::new(concurrency), Some(journal)));
        Ok((
            Campaign {
                scheduler,
                folder: Some(folder.into()),
                confinement,
                has_several_askers: Arc::default(),
            },
            start,
        ))
    }

    /// Removes the campaign's progress, unless a signal or a failing launcher cut it short. Returns whether
    /// it can be resumed.
    pub fn end(&self) -> bool {
        let Some(folder) = &self.folder else { return false };
        let is_cut_short = interrupted().is_some() || folder.has_launcher_failed.load(Relaxed);
        let is_kept = is_cut_short && folder.path.starts_with(&folder.store);
        folder.remove(is_kept);
        is_kept
    }

    /// Whether a confined rank has run without the [monitor](crate::confinement::monitor), so that vali can't
    /// know what the kernel refused it.
    pub fn has_unmonitored_ranks(&self) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.has_unmonitored_ranks.load(Relaxed))
    }

    /// How many trials may run at a time.
    pub fn jobs(&self) -> usize {
        self.scheduler.capacity.max_jobs
    }

    /// The clock for budgets. It runs ahead by the time that the trials from before an interruption had
    /// taken, so a resumed search gets only what was left of its budget.
    pub fn now(&self) -> Instant {
        Instant::now() + self.scheduler.journal.as_ref().map(Journal::time_saved).unwrap_or_default()
    }

    /// A scratch folder that every node sees. With a `name`, its path is the same when the campaign resumes.
    pub fn scratch(&self, name: Option<&str>) -> Result<TempDir> {
        let mut builder = tempfile::Builder::new();
        let made = match (&self.folder, name) {
            (None, _) => return cleanup_process::scratch_folder(),
            (Some(folder), None) => builder.prefix("jobs-").tempdir_in(folder.scratch()),
            (Some(folder), Some(name)) => builder.prefix(name).rand_bytes(0).tempdir_in(folder.scratch()),
        };
        made.context("cannot create a scratch folder")
    }

    /// Whether `path` is in the campaign's folder, like the programs that the campaign builds.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.folder.as_ref().is_some_and(|folder| path.starts_with(&folder.path))
    }

    /// Says which trials are likely to be asked for next, in that order, so that they can start now. The list
    /// replaces the previous one, and is cut to 32 trials or four times [`Campaign::jobs`], whichever is more.
    /// If only one trial runs at a time, `specs` is not called.
    pub fn prefetch<I: IntoIterator<Item = JobSpec>>(&self, specs: impl FnOnce() -> I) {
        if self.jobs() > 1 {
            self.scheduler.prefetch(specs().into_iter().take(MIN_PREFETCHED.max(4 * self.jobs())));
        }
    }

    pub(crate) fn obtain(&self, spec: &JobSpec) -> Result<TrialResult> {
        self.scheduler.obtain(spec, self.has_several_askers.load(Relaxed))
    }

    /// Does `work` on up to [`Campaign::jobs`] items at a time. The calling thread `take`s the results in the
    /// order of the items, up to the first error.
    pub fn for_each_in_order<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
        mut take: impl FnMut(&T, R) -> Result<()>,
    ) -> Result<()> {
        let threads = self.jobs().min(items.len());
        if threads < 2 {
            return items.iter().try_for_each(|item| take(item, work(item)?));
        }
        let next_index = &AtomicUsize::new(0);
        let work = &work;
        self.has_several_askers.store(true, Relaxed);
        let taken = std::thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, threads) {
                let worker = move || {
                    loop {
                        let index = next_index.fetch_add(1, Relaxed);
                        let Some(item) = items.get(index) else { return };
                        let result = work(item);
                        if result.is_err() {
                            next_index.store(items.len(), Relaxed);
                        }
                        if sender.send((index, result)).is_err() {
                            return;
                        }
                    }
                };
                let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, worker).context("cannot start a thread; try fewer --jobs")?;
            }
            // Results that come before their turn wait here.
            let mut early = BTreeMap::new();
            let mut due = 0;
            for (index, result) in results {
                early.insert(index, result);
                while let Some(result) = early.remove(&due) {
                    take(&items[due], result?)?;
                    due += 1;
                }
            }
            Ok(())
        });
        self.has_several_askers.store(false, Relaxed);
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
        let campaign = Campaign {
            scheduler: Arc::new(Scheduler::new(Capacity::new(Concurrency::Jobs(3)), None)),
            ..Campaign::default()
        };
        let together = Barrier::new(3);
        let mut taken = Vec::new();
        let work = |item: &u32| {
            // The first three pass only if they are worked on at once.
            if *item < 3 {
                together.wait();
            }
            ensure!(*item < 20, "{item} is too large");
            Ok(2 * item)
        };
        let ended = campaign.for_each_in_order(&Vec::from_iter(0..50), work, |_, double| {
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
        let [first, second] = [(); 2].map(|()| {
            Campaign::begin(&store, "test", Concurrency::Jobs(1), false, Confinement::default()).unwrap().0
        });
        let scratches = [&first, &second].map(|campaign| campaign.scratch(Some("build")).unwrap());
        assert!(!second.end() && scratches[0].path().exists() && !scratches[1].path().exists());
        assert!(!first.end() && !store.path.exists());
    }
}
