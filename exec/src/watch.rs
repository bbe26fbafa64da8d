//! Decides, from the headers of its traces, when a running job has to be stopped.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vali_eval::{DeadlockCheck, Ending, Job};
use vali_runtime_shim::trace::{self, Header};

use crate::{processes, store};

/// No transfer is taken to be slower than this, in bytes a second.
const SLOWEST: f64 = 20e6;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub time: Option<Duration>,
    /// How long all ranks may wait inside MPI with nothing moving, if they are shown to wait for each other.
    pub stall: Option<Duration>,
    /// Whether a rank that keeps testing or probing in vain counts as waiting.
    pub polling_waits: bool,
    /// Resident bytes, over all ranks.
    pub memory: Option<u64>,
    /// Bytes of traces and captured output.
    pub disk: Option<u64>,
}

impl Limits {
    /// Enough for a small message to arrive on a busy machine.
    pub const STALL: Duration = Duration::from_millis(600);
}

struct Process {
    header: Header,
    /// It was seen on this host.
    is_local: bool,
    still_since: Instant,
    is_polling: bool,
}

pub struct Watch<'a> {
    limits: Limits,
    folder: &'a Path,
    pub started: Instant,
    processes: BTreeMap<PathBuf, Process>,
    /// For each job, the standstill that was last looked into, and how long it may last; `None` is for ever.
    verdicts: HashMap<u32, (Instant, Option<Duration>)>,
    pub peak_memory: u64,
}

/// A job that can't go on: a part of its id, and its processes.
pub type Stalled = (u32, Vec<u32>);

pub(crate) fn header(path: &Path) -> Option<Header> {
    let mut bytes = [0; Header::SIZE];
    File::open(path).ok()?.read_exact(&mut bytes).ok()?;
    Header::parse(&bytes).ok()
}

impl<'a> Watch<'a> {
    pub fn new(limits: Limits, folder: &'a Path) -> Self {
        Watch {
            limits,
            folder,
            started: Instant::now(),
            processes: BTreeMap::new(),
            verdicts: HashMap::new(),
            peak_memory: 0,
        }
    }

    /// Whether a limit is passed. `outputs` holds captured output, if any.
    pub fn check(&mut self, outputs: Option<&Path>) -> Option<Ending> {
        if self.limits.time.is_some_and(|time| self.started.elapsed() >= time) {
            return Some(Ending::TimedOut);
        }
        store::trace_files(self.folder).into_iter().for_each(|path| _ = self.update(path));
        if self.limits.memory.is_none() && self.limits.disk.is_none() {
            return None;
        }
        let local = self.processes.values().filter(|process| process.is_local);
        let memory = local.map(|process| processes::resident_memory(process.header.pid)).sum();
        self.peak_memory = self.peak_memory.max(memory);
        let files =
            [Some(self.folder), outputs].into_iter().flatten().flat_map(fs::read_dir).flatten().flatten();
        let disk: u64 = files.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum();
        let is_over = self.limits.memory.is_some_and(|most| self.peak_memory > most)
            || self.limits.disk.is_some_and(|most| disk > most);
        is_over.then_some(Ending::OverLimit)
    }

    fn update(&mut self, path: PathBuf) -> Option<()> {
        let known = self.processes.get(&path).map(|process| process.header);
        let now = known.filter(|header| header.exited() && header.finalized()).or_else(|| header(&path))?;
        let new = || Process {
            header: now,
            is_local: processes::records_in(now.pid, self.folder),
            still_since: Instant::now(),
            is_polling: false,
        };
        let process = self.processes.entry(path).or_insert_with(new);
        process.is_polling = self.limits.polling_waits && now.polls != process.header.polls;
        if now.progress != process.header.progress || !(now.finalized() || now.blocked || process.is_polling)
        {
            process.still_since = Instant::now();
        }
        process.header = now;
        Some(())
    }

    /// Each job is given once.
    pub fn stalled(&mut self) -> Option<Stalled> {
        let stall = self.limits.stall?;
        let mut jobs = BTreeMap::<(u32, u32), Vec<(&PathBuf, &Process)>>::new();
        self.processes.iter().for_each(|own| jobs.entry(own.1.header.job).or_default().push(own));
        for ((job, _), ranks) in jobs.into_iter().filter(|((_, size), ranks)| *size as usize == ranks.len()) {
            let since = ranks.iter().map(|(_, process)| process.still_since).max()?;
            let active =
                || ranks.iter().map(|(_, process)| process).filter(|process| !process.header.finalized());
            // Traces that are copied to their files may only seem to stand still.
            let stall = stall + 3 * active().map(|process| process.header.lag()).max().unwrap_or_default();
            if since.elapsed() < stall || active().all(|process| process.header.finalizing()) {
                continue;
            }
            if self.verdicts.get(&job).is_none_or(|(judged, _)| *judged != since) {
                let allowed = match active().any(|process| process.is_polling && !process.header.blocked) {
                    true => Some(stall),
                    false => standstill(&ranks)
                        .map(|own| stall + Duration::from_secs_f64(own.in_flight as f64 / SLOWEST)),
                };
                self.verdicts.insert(job, (since, allowed));
            }
            let is_due = self.verdicts[&job].1.is_some_and(|allowed| since.elapsed() >= allowed);
            if is_due && active().all(|process| process.waits()) {
                self.verdicts.insert(job, (since, None));
                return Some((job, active().map(|process| process.header.pid).collect()));
            }
        }
        None
    }
}

impl Process {
    /// A rank that has died is its launcher's affair, and one with a thread outside MPI may yet go on.
    fn waits(&self) -> bool {
        let header = &self.header;
        let has_ended = header.exited()
            || header.aborted()
            || header.crash().is_some()
            || (self.is_local && !processes::is_alive(header.pid));
        let is_idle = || {
            self.is_local
                && processes::threads(header.pid)
                    .into_iter()
                    .all(|own| header.is_in_mpi(own) || processes::is_parked(header.pid, own))
        };
        !has_ended && (!header.threaded() || is_idle())
    }
}

fn standstill(ranks: &[(&PathBuf, &Process)]) -> Option<DeadlockCheck> {
    let read = |(path, _): &(&PathBuf, &Process)| trace::parse(&fs::read(path).ok()?).ok();
    let mut traces: Vec<_> = ranks.iter().map(read).collect::<Option<_>>()?;
    traces.sort_by_key(|trace| trace.rank);
    DeadlockCheck::of(&Job { size: traces.len() as u32, traces })
}
