//! Reads the folder of one run: it parses each process's trace, groups the traces into jobs, and makes runs
//! of the jobs. A damaged file costs what it held, with a warning, and nothing else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rayon::prelude::*;
use tracing::debug;
use vali_eval::{Ending, Job, Run};
use vali_model::Moves;
use vali_runtime_shim::format::{CRASH, EXTENSION, LOST, NAME, RACES};
use vali_runtime_shim::trace::{self, Header, Trace};

use super::layout::{MANIFEST, job_name, stalled_jobs, trace_files};
use super::manifest::Manifest;
use super::{crashes, moved};
use crate::system::files::{has_extension, has_file_with_extension, log_failure};
use crate::system::locks::locked;

/// How much of each trace is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Whole,
    /// Only its [outline](trace::outline): the process and its coverage cells. The rest is read when it is
    /// needed.
    Outline,
}

/// Reads the folders of runs, from several threads at once.
pub(super) struct RunReader {
    detail: Detail,
    /// Each distinct array of coverage cells that has been read. Most ranks, and many runs, have the same,
    /// and share it.
    known_cells: Mutex<foldhash::HashSet<Arc<[bool]>>>,
}

/// Reads a folder whole, for a caller that has no way to warn the user.
pub(crate) fn read_logging_warnings(folder: &Path) -> Vec<Run> {
    let mut warnings = Vec::new();
    let runs = RunReader::new(Detail::Whole).read(folder, &mut warnings);
    for warning in warnings {
        debug!("{warning}");
    }
    runs
}

/// Reads the run of a trial that is in no store. `files` are the names and contents of those in its folder.
pub(crate) fn read_from_memory(id: &str, files: &[(String, Vec<u8>)]) -> Result<Run> {
    let contents =
        |wanted: &Path| files.iter().find(|(name, _)| Path::new(name) == wanted).map(|(_, bytes)| bytes);
    let text = |name: PathBuf| Some(String::from_utf8_lossy(contents(&name)?).into_owned());
    let manifest = contents(MANIFEST.as_ref()).with_context(|| format!("a run has no {MANIFEST}"))?;
    let manifest = Manifest { name: None, ..serde_json::from_slice(manifest)? };
    let reader = RunReader::new(Detail::Whole);
    let mut traces = Vec::new();
    for (name, bytes) in files.iter().filter(|(name, _)| has_extension(name.as_ref(), EXTENSION)) {
        let Some(trace) = log_failure(trace::parse(bytes), format_args!("{name} is left out")) else {
            continue;
        };
        let path = Path::new(name);
        let races = text(path.with_extension(format!("{RACES}.{}", trace.header.pid))).unwrap_or_default();
        let name = text(path.with_extension(NAME)).filter(|_| trace.rank.0 == 0);
        let crash = trace.header.crash().and(contents(&path.with_extension(CRASH)));
        let crash = crash.and_then(|bytes| log_failure(crashes::parse(bytes), "a crash has no place"));
        traces.push(reader.share_cells(Trace { races, crash, name, ..trace }));
    }
    let jobs = group_into_jobs(traces, manifest.ranks);
    Ok(runs_of_command(id.as_ref(), manifest, jobs).pop().unwrap_or_default())
}

pub(crate) fn read_outlines(folder: &Path, warnings: &mut Vec<String>) -> Vec<Run> {
    RunReader::new(Detail::Outline).read(folder, warnings)
}

/// Reads only the header of a trace. It is `None` until the process has written one.
pub(crate) fn read_header(path: &Path) -> Option<Header> {
    let mut bytes = [0; Header::SIZE];
    File::open(path).ok()?.read_exact(&mut bytes).ok()?;
    Header::parse(&bytes).ok()
}

/// Reads a trace with the small files beside it. The error is a warning for the user.
fn read_trace(path: &Path, moves: &Arc<Moves>, detail: Detail) -> Result<Trace, String> {
    let parse = |bytes: Vec<u8>| {
        if detail == Detail::Whole {
            return trace::parse(&bytes);
        }
        let path = path.to_owned();
        let moves = Arc::clone(moves);
        trace::outline(&bytes, move || read_trace(&path, &moves, Detail::Whole))
    };
    let trace = read_committed(path).map_err(Into::into).and_then(parse);
    let trace = trace.map_err(|error| format!("{} is left out: {error:#}", path.display()))?;
    // The file of ThreadSanitizer's reports exists only if it has seen a race.
    let reports = fs::read(path.with_extension(format!("{RACES}.{}", trace.header.pid))).unwrap_or_default();
    let name = if trace.rank.0 == 0 { job_name(path) } else { None };
    let crash = trace.header.crash().and_then(|_| crashes::read(path));
    let mut trace = Trace { races: String::from_utf8_lossy(&reports).into(), crash, name, ..trace };
    moved::apply(moves, &mut trace);
    Ok(trace)
}

/// Reads a trace whose process may still be running. The header says how much is committed, so it is read
/// first, and all that it commits has been written by the time that the rest is read.
fn read_committed(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.by_ref().take(Header::SIZE as u64).read_to_end(&mut bytes)?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl RunReader {
    pub fn new(detail: Detail) -> RunReader {
        RunReader { detail, known_cells: Mutex::default() }
    }

    fn share_cells(&self, mut trace: Trace) -> Trace {
        let mut known = locked(&self.known_cells);
        for unit in &mut trace.units {
            match known.get(&unit.cells) {
                Some(same) => unit.cells = Arc::clone(same),
                None => _ = known.insert(Arc::clone(&unit.cells)),
            }
        }
        trace
    }

    pub fn read(&self, folder: &Path, warnings: &mut Vec<String>) -> Vec<Run> {
        let manifest = Manifest::read(folder).unwrap_or_else(|error| {
            warnings.push(format!("{error:#}; its traces still count"));
            None
        });
        let moves = Arc::new(moved::read(&moved::of_run(folder)).unwrap_or_else(|error| {
            warnings.push(format!("{error:#}; its paths stay as they were recorded"));
            Default::default()
        }));
        if has_file_with_extension(folder, LOST) {
            warnings.push(format!(
                "not every process could record in {}, so the coverage is partial",
                folder.display()
            ));
        }
        let read =
            |path: &PathBuf| read_trace(path, &moves, self.detail).map(|trace| self.share_cells(trace));
        let mut traces = Vec::new();
        for result in trace_files(folder).par_iter().map(read).collect::<Vec<_>>() {
            match result {
                Ok(trace) => traces.push(trace),
                Err(warning) => warnings.push(warning),
            }
        }
        let jobs = group_into_jobs(traces, manifest.as_ref().and_then(|manifest| manifest.ranks));
        match manifest {
            Some(manifest) => runs_of_command(folder, manifest, jobs),
            None => jobs.into_iter().map(run_of_job).collect(),
        }
    }
}

/// The run of a job as its traces alone describe it.
fn run_of_job(job: Job) -> Run {
    Run {
        id: format!("{:014x}", job.traces[0].job >> 8),
        name: job.traces[0].name.clone(),
        started: job.traces.iter().map(|trace| trace.started).min().unwrap_or(0),
        ranks: job.size,
        jobs: vec![job],
        ..Run::default()
    }
}

/// The runs of a command that vali started. If vali was the one to ask for ranks, that is one run. Otherwise
/// the command has started its own jobs, and each is a run: `ID`, `ID.2`, `ID.3` and so on.
fn runs_of_command(folder: &Path, manifest: Manifest, jobs: Vec<Job>) -> Vec<Run> {
    let id = folder.file_name().unwrap_or_default().to_string_lossy();
    let Manifest { name, ranks, started, ending, findings, .. } = manifest;
    if let Some(ranks) = ranks {
        let name = name.or_else(|| jobs.iter().find_map(|job| job.traces[0].name.clone()));
        return vec![Run { id: id.into(), name, started, ranks, ending, jobs, findings }];
    }
    let count = jobs.len();
    let stalled = stalled_jobs(folder);
    let mut runs = Vec::new();
    for (index, job) in jobs.into_iter().enumerate() {
        // The ending of a command with several jobs is no one job's, unless it is success, or a time-out that
        // stopped the last of them.
        let applies = |ending: &Ending| {
            count == 1 || ending.status() == 0 || (*ending == Ending::TimedOut && index + 1 == count)
        };
        let is_stalled = stalled.contains(&job.traces[0].header.job.0);
        let run = run_of_job(job);
        runs.push(Run {
            id: if index == 0 { id.to_string() } else { format!("{id}.{}", index + 1) },
            name: name.clone().or(run.name),
            ending: if is_stalled { Some(Ending::Stalled) } else { ending.filter(applies) },
            ..run
        });
    }
    runs
}

/// Groups traces into jobs, the oldest first. If vali asked for `ranks`, a process of that job size which
/// ended before `MPI_Init` joins the main job.
fn group_into_jobs(mut traces: Vec<Trace>, ranks: Option<u32>) -> Vec<Job> {
    traces.sort_by_key(|trace| (!trace.initialized, trace.started));
    let main = traces.iter().find(|trace| Some(trace.size) == ranks).map(|trace| trace.job);
    let mut by_job = BTreeMap::<(u64, usize), BTreeMap<_, Trace>>::new();
    for mut trace in traces {
        let job = main.filter(|_| !trace.initialized && Some(trace.size) == ranks).unwrap_or(trace.job);
        // A program that a rank has started inherits that rank's variables, but is a job of its own. So where
        // a rank is taken already, the trace goes to the next copy of the job.
        let copy =
            (0..).find(|copy| by_job.get(&(job, *copy)).is_none_or(|taken| !taken.contains_key(&trace.rank)));
        let copy = copy.unwrap_or(0);
        // A launcher may also give a later job the same id. Each copy needs an id of its own, and the high
        // bits are changed because they name its run.
        trace.job = trace.job.wrapping_add((copy as u64) << 32);
        by_job.entry((job, copy)).or_default().insert(trace.rank, trace);
    }
    let job = |traces: Vec<Trace>| Job { size: traces[0].size, traces };
    let mut jobs = Vec::from_iter(by_job.into_values().map(|traces| job(traces.into_values().collect())));
    jobs.sort_by_key(|job| job.traces[0].started);
    jobs
}
