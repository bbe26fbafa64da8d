//! Decides when a running job has to be stopped: when it passes a limit, or when it is deadlocked.
//!
//! Each process keeps its state in the header of its trace, which is cheap to read. Only when no rank of a
//! job has made progress for a while are the whole traces read, to check that no pending operation can still
//! match.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vali_eval::{DeadlockCheck, Ending, Job};
use vali_runtime_shim::trace::{self, Header};

use super::clock::{JobClock, SharedLoad};
use crate::store::layout::trace_files;
use crate::store::run_folder::read_header;
use crate::system::files::{log_failure, unsorted_entries};
use crate::system::processes;

/// No transfer of a message is taken to be slower than this.
const SLOWEST_BYTES_PER_SECOND: f64 = 20e6;

/// When vali stops a job. `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub time: Option<Duration>,
    /// How long all ranks may wait inside MPI with nothing moving, if they are shown to wait for each other.
    pub stall: Option<Duration>,
    /// Whether a rank that keeps calling `MPI_Test` or `MPI_Iprobe` in vain counts as waiting. Such a job is
    /// stopped after `stall` without proof that its ranks wait for each other.
    pub polling_waits: bool,
    /// The most resident bytes, over all ranks on this host.
    pub memory: Option<u64>,
    /// The most bytes of traces and captured output.
    pub disk: Option<u64>,
}

impl Limits {
    /// The usual [`Limits::stall`], which is enough for a small message to arrive on a busy machine.
    pub const STALL: Duration = Duration::from_millis(600);
}

/// What was last seen of one process.
struct WatchedProcess {
    header: Header,
    /// Whether the process runs on this host.
    is_local: bool,
    /// When it last made progress, or was seen outside a wait.
    still_since: Instant,
    /// Whether it has tested or probed since the check before, and the limits count that as waiting.
    is_polling: bool,
}

/// What the traces have shown about a job whose ranks make no progress.
struct StallVerdict {
    /// Since when the ranks have made no progress. The verdict holds until that changes.
    since: Instant,
    /// How long this may last before the job is stopped. `None` is for ever: it is no deadlock, or has been
    /// reported.
    allowed: Option<Duration>,
}

/// Watches the jobs that record in one run's folder.
pub struct Watch<'a> {
    limits: Limits,
    folder: &'a Path,
    /// The clock for the time limit.
    pub(crate) clock: JobClock<'a>,
    /// The processes, by the paths of their traces.
    processes: BTreeMap<PathBuf, WatchedProcess>,
    /// The latest verdict for each job, by its short id.
    verdicts: HashMap<u32, StallVerdict>,
    /// The most resident bytes that the ranks on this host were seen to use together. It stays 0 unless there
    /// is a limit on memory or disk space.
    pub peak_memory: u64,
}

/// A job that can't go on.
pub struct StalledJob {
    /// Its *short id*: the low half of the job's id, which the headers of its traces hold.
    pub id: u32,
    /// Its processes that have not finalized MPI.
    pub pids: Vec<u32>,
}

impl<'a> Watch<'a> {
    pub fn new(limits: Limits, folder: &'a Path, load: Option<SharedLoad<'a>>) -> Self {
        Watch {
            limits,
            folder,
            clock: JobClock::start(load),
            processes: BTreeMap::new(),
            verdicts: HashMap::new(),
            peak_memory: 0,
        }
    }

    /// Reads the traces' headers again, and returns the ending if a limit is passed. `outputs` is the folder
    /// of captured output, if there is one.
    pub fn check_limits(&mut self, outputs: Option<&Path>) -> Option<Ending> {
        if self.limits.time.is_some_and(|time| self.clock.read() >= time) {
            return Some(Ending::TimedOut);
        }
        for path in trace_files(self.folder) {
            self.update(path);
        }
        if self.limits.memory.is_none() && self.limits.disk.is_none() {
            return None;
        }
        let local = self.processes.values().filter(|process| process.is_local);
        let memory = local.map(|process| processes::resident_memory(process.header.pid)).sum();
        self.peak_memory = self.peak_memory.max(memory);
        let files = [Some(self.folder), outputs].into_iter().flatten().flat_map(unsorted_entries);
        let disk: u64 = files.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum();
        let is_over = self.limits.memory.is_some_and(|most| self.peak_memory > most)
            || self.limits.disk.is_some_and(|most| disk > most);
        is_over.then_some(Ending::OverLimit)
    }

    fn update(&mut self, path: PathBuf) {
        let known = self.processes.get(&path).map(|process| process.header);
        // The header of a process that has finalized and exited changes no more.
        let final_header = known.filter(|header| header.exited() && header.finalized());
        let Some(now) = final_header.or_else(|| read_header(&path)) else { return };
        let new = || WatchedProcess {
            header: now,
            is_local: processes::records_in(now.pid, self.folder),
            still_since: Instant::now(),
            is_polling: false,
        };
        let process = self.processes.entry(path).or_insert_with(new);
        process.is_polling = self.limits.polling_waits && now.polls != process.header.polls;
        let is_waiting = now.finalized() || now.blocked || process.is_polling;
        if now.progress != process.header.progress || !is_waiting {
            process.still_since = Instant::now();
        }
        process.header = now;
    }

    /// A job that is deadlocked, by the headers that [`Watch::check_limits`] has read. Each job is returned
    /// once.
    pub fn next_stalled_job(&mut self) -> Option<StalledJob> {
        let stall = self.limits.stall?;
        let mut jobs = BTreeMap::<(u32, u32), Vec<(&PathBuf, &WatchedProcess)>>::new();
        for (path, process) in &self.processes {
            jobs.entry(process.header.job).or_default().push((path, process));
        }
        // Only a job of which every rank has a trace can be judged.
        for ((job, _), ranks) in jobs.into_iter().filter(|((_, size), ranks)| *size as usize == ranks.len()) {
            let since = ranks.iter().map(|(_, process)| process.still_since).max()?;
            let active =
                || ranks.iter().map(|(_, process)| process).filter(|process| !process.header.finalized());
            // A trace that a thread copies to its file lags behind its process, and may only seem to make no
            // progress.
            let stall = stall + 3 * active().map(|process| process.header.lag()).max().unwrap_or_default();
            if since.elapsed() < stall || active().all(|process| process.header.finalizing()) {
                continue;
            }
            if self.verdicts.get(&job).is_none_or(|verdict| verdict.since != since) {
                let allowed = if active().any(|process| process.is_polling && !process.header.blocked) {
                    Some(stall)
                } else {
                    // A message that is on its way gets time to arrive.
                    check_deadlock(&ranks).map(|deadlock| {
                        stall + Duration::from_secs_f64(deadlock.in_flight as f64 / SLOWEST_BYTES_PER_SECOND)
                    })
                };
                self.verdicts.insert(job, StallVerdict { since, allowed });
            }
            let is_due = self.verdicts[&job].allowed.is_some_and(|allowed| since.elapsed() >= allowed);
            if is_due && active().all(|process| process.waits()) {
                self.verdicts.insert(job, StallVerdict { since, allowed: None });
                return Some(StalledJob {
                    id: job,
                    pids: active().map(|process| process.header.pid).collect(),
                });
            }
        }
        None
    }
}

impl WatchedProcess {
    /// Whether the process can only wait. A rank that has died is for its launcher to deal with, and one with
    /// a thread that runs outside MPI may yet go on.
    fn waits(&self) -> bool {
        let header = &self.header;
        let has_ended = header.exited()
            || header.aborted()
            || header.crash().is_some()
            || (self.is_local && !processes::is_alive(header.pid));
        let is_idle = || {
            self.is_local
                && processes::threads(header.pid).into_iter().all(|thread| {
                    header.is_in_mpi(thread) || processes::is_blocked_on_futex(header.pid, thread)
                })
        };
        !has_ended && (!header.threaded() || is_idle())
    }
}

/// Reads the ranks' whole traces. It is `None` unless they show a deadlock.
fn check_deadlock(ranks: &[(&PathBuf, &WatchedProcess)]) -> Option<DeadlockCheck> {
    let read = |path: &Path| trace::parse(&fs::read(path)?);
    let traces: anyhow::Result<Vec<_>> = ranks.iter().map(|(path, _)| read(path)).collect();
    let mut traces = log_failure(traces, "a job that makes no progress can't be checked for a deadlock")?;
    traces.sort_by_key(|trace| trace.rank);
    DeadlockCheck::of(&Job { size: traces.len() as u32, traces })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_stopped_once_its_time_is_up() {
        let folder = tempfile::tempdir().unwrap();
        let ending =
            |time| Watch::new(Limits { time, ..Limits::default() }, folder.path(), None).check_limits(None);
        assert_eq!(ending(Some(Duration::ZERO)), Some(Ending::TimedOut));
        assert_eq!(ending(Some(Duration::MAX)), None);
        assert_eq!(ending(None), None);
    }

    #[test]
    fn the_runs_files_and_its_output_count_together_against_the_disk_limit() {
        let [run, output] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::write(run.path().join("stdin"), [0; 6]).unwrap();
        fs::write(output.path().join("0.out"), [0; 4]).unwrap();
        let ending = |bytes| {
            Watch::new(Limits { disk: Some(bytes), ..Limits::default() }, run.path(), None)
                .check_limits(Some(output.path()))
        };
        assert_eq!(ending(10), None);
        assert_eq!(ending(9), Some(Ending::OverLimit));
    }
}
