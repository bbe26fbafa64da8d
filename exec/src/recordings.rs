//! Reads a store. A damaged file costs what it held, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use vali_eval::{Job, Run};
use vali_model::{Moves, Program, Unit, UnitHash, blob, join_twins};
use vali_runtime_shim::format::{LOST, RACES, store};
use vali_runtime_shim::trace::{self, Header, Trace};

use crate::builds::Builds;
use crate::inventory::{Inventory, Survey};
use crate::store::{Manifest, Store, entries, has_file, job_name, stalled_jobs, trace_files};
use crate::{Executable, moved};

#[derive(Default)]
pub struct Recordings {
    /// Oldest first.
    pub runs: Vec<Run>,
    pub units: BTreeMap<UnitHash, Unit>,
    pub warnings: Vec<String>,
    builds: Builds,
    inventory: Inventory,
    /// The units that were merged from other checkouts.
    moved: BTreeSet<UnitHash>,
}

/// How traces are read.
struct Reading {
    outlines: bool,
    /// The distinct cells of units. Most ranks, and many runs, have the same.
    cells: Mutex<foldhash::HashSet<Arc<[bool]>>>,
}

impl Recordings {
    /// Fails if the store holds no trace at all.
    pub fn read(store: &Store) -> Result<Recordings> {
        Ok(Recordings::read_runs(store, false)?.joined(store, true))
    }

    /// Like [`Recordings::read`], but of the programs that ran, whatever has been built since.
    pub fn as_recorded(store: &Store) -> Result<Recordings> {
        Ok(Recordings::read_runs(store, false)?.joined(store, false))
    }

    /// Like [`Recordings::read`], or unless `as_built` like [`Recordings::as_recorded`], but with
    /// [outlines](trace::outline) for traces. [`crate::Summaries`] reads the rest where it is needed.
    pub fn outlines(store: &Store, as_built: bool) -> Result<Recordings> {
        Ok(Recordings::read_runs(store, true)?.joined(store, as_built))
    }

    /// Adds the code that was built and has not run.
    fn joined(mut self, store: &Store, as_built: bool) -> Recordings {
        self.inventory = Inventory::read(store).unwrap_or_else(|error| {
            self.warnings.push(format!("{error:#}; files that no test links may be missing"));
            Inventory::default()
        });
        if as_built {
            let survey = Survey::of(store, &self.runs, &self.units);
            if self.inventory.update(&survey) {
                // Jobs that vali did not start have left no list. A store that can't be written does without.
                let _ = self.inventory.save(store, &survey);
            }
            self.units.extend(survey.new_units.into_iter().map(|(hash, (unit, _))| (hash, unit)));
            self.builds = Builds::on_disk(&self.runs, &mut self.units);
        }
        let mut missing = self.inventory.units();
        missing.retain(|hash| !self.units.contains_key(hash));
        // The loss of a model that a run needs has been reported.
        self.runs
            .iter()
            .flat_map(|run| &run.jobs)
            .flat_map(Job::units)
            .for_each(|hash| _ = missing.remove(&hash));
        for (_, trouble) in self.read_models(store, missing) {
            self.warnings.push(format!("{trouble}; a file that no test links is left out"));
        }
        join_twins(&mut self.units, &self.moved);
        self
    }

    fn read_runs(store: &Store, outlines: bool) -> Result<Recordings> {
        let reading = Reading::new(outlines);
        let read = |folder: PathBuf| {
            let mut warnings = Vec::new();
            (reading.folder(&folder, &mut warnings), warnings)
        };
        let (runs, warnings): (Vec<_>, Vec<_>) = entries(&store.runs()).into_par_iter().map(read).unzip();
        let (runs, warnings) = (Vec::from_iter(runs.into_iter().flatten()), warnings.concat());
        if runs.iter().all(|run| run.jobs.is_empty()) {
            match warnings.first() {
                Some(warning) => bail!("no trace in {} can be read: {warning}", store.path.display()),
                None => bail!(
                    "there are no runs in {}; record one with `vali run -n RANKS -- PROGRAM`",
                    store.path.display()
                ),
            }
        }
        Ok(Recordings::with_units(store, runs, warnings))
    }

    /// Adds the models that `runs` need.
    pub fn with_units(store: &Store, mut runs: Vec<Run>, warnings: Vec<String>) -> Recordings {
        runs.sort_by(|a, b| (a.started, &a.id).cmp(&(b.started, &b.id)));
        let hashes = runs.iter().flat_map(|run| &run.jobs).flat_map(Job::units).collect();
        let mut recordings = Recordings { runs, warnings, ..Recordings::default() };
        let lost = recordings.read_models(store, hashes);
        let Recordings { runs, units, warnings, .. } = &mut recordings;
        // The executable has a copy, unless it was rebuilt or removed.
        let executables: BTreeSet<_> =
            runs.iter().flat_map(Run::traces).map(|trace| &trace.executable).collect();
        let copies = executables
            .into_iter()
            .filter(|_| !lost.is_empty())
            .filter_map(|path| Executable::open(path.as_os_str()).ok()?.units().ok());
        units.extend(copies.flatten().filter(|(hash, _)| lost.iter().any(|(own, _)| own == hash)));
        for (hash, trouble) in lost {
            let outcome = if units.contains_key(&hash) {
                "the program's own copy is used"
            } else {
                "its code is left out until the program runs again"
            };
            warnings.push(format!("{trouble}; {outcome}"));
        }
        recordings
    }

    /// Has the store note what else was built beside the programs of these runs, for reports that are made elsewhere.
    pub fn note_builds(&self, store: &Store) -> Result<()> {
        Inventory::refresh(store, &self.runs, &self.units)
    }

    /// Gives the models that can't be read, each with the reason.
    fn read_models(&mut self, store: &Store, hashes: BTreeSet<UnitHash>) -> Vec<(UnitHash, String)> {
        let read = |hash: UnitHash| {
            let path = store.path.join(store::MODELS).join(store::model_name(hash.0));
            let unit = fs::read(&path)
                .map_err(Into::into)
                .and_then(|bytes| blob::decode(&bytes)?.pop().context("it is empty"))
                .and_then(|(hash, unit)| match moved::read(&moved::of_model(&path))? {
                    moves if moves.0.is_empty() => Ok((hash, unit, false)),
                    moves => Ok((hash, moves.unit(&unit)?, true)),
                });
            unit.map_err(|error: anyhow::Error| format!("{}: {error:#}", path.display()))
        };
        let mut lost = Vec::new();
        for (hash, result) in hashes.into_par_iter().map(|hash| (hash, read(hash))).collect::<Vec<_>>() {
            match result {
                Ok((hash, unit, is_moved)) => {
                    self.units.insert(hash, unit);
                    self.moved.extend(is_moved.then_some(hash));
                }
                Err(trouble) => lost.push((hash, trouble)),
            }
        }
        lost
    }

    /// Each program as it is built now, or else as its latest run had it, and all else that was built.
    pub fn program(&self) -> Program {
        let known = |hashes: BTreeSet<UnitHash>| {
            hashes.into_iter().filter_map(|hash| Some((hash, self.units.get(&hash)?))).collect()
        };
        let mut images = self.builds.images(&self.runs);
        images.extend(self.inventory.images(&images, &self.units));
        let images = Vec::<Vec<(UnitHash, &Unit)>>::from_iter(images.into_iter().map(known));
        let mut program = crate::source::link(&images);
        for job in self.runs.iter().flat_map(|run| &run.jobs).filter(|job| job.is_mixed()) {
            program.mark_mixed(&job.units());
        }
        program
    }
}

pub(crate) fn read_folder(folder: &Path, warnings: &mut Vec<String>) -> Vec<Run> {
    Reading::new(false).folder(folder, warnings)
}

pub(crate) fn outline_folder(folder: &Path, warnings: &mut Vec<String>) -> Vec<Run> {
    Reading::new(true).folder(folder, warnings)
}

/// The error is a warning.
fn read_trace(path: &Path, moves: &Arc<Moves>, outlines: bool) -> Result<Trace, String> {
    let parse = |bytes: Vec<u8>| {
        if !outlines {
            return trace::parse(&bytes);
        }
        let (path, moves) = (path.to_owned(), Arc::clone(moves));
        trace::outline(&bytes, move || read_trace(&path, &moves, false))
    };
    let trace = read_committed(path).map_err(Into::into).and_then(parse);
    let trace = trace.map_err(|error| format!("{} is left out: {error:#}", path.display()))?;
    let reports = fs::read(path.with_extension(format!("{RACES}.{}", trace.header.pid))).unwrap_or_default();
    let name = (trace.rank.0 == 0).then(|| job_name(path)).flatten();
    let mut trace = Trace { races: String::from_utf8_lossy(&reports).into(), name, ..trace };
    moved::apply(moves, &mut trace);
    Ok(trace)
}

/// The header comes first, so that a process which is still running has written all that it commits.
fn read_committed(path: &Path) -> std::io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
    file.by_ref().take(Header::SIZE as u64).read_to_end(&mut bytes)?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

impl Reading {
    fn new(outlines: bool) -> Reading {
        Reading { outlines, cells: Mutex::default() }
    }

    fn share_cells(&self, mut trace: Trace) -> Trace {
        if let Ok(mut known) = self.cells.lock() {
            for unit in &mut trace.units {
                match known.get(&unit.cells) {
                    Some(same) => unit.cells = Arc::clone(same),
                    None => _ = known.insert(Arc::clone(&unit.cells)),
                }
            }
        }
        trace
    }

    fn folder(&self, folder: &Path, warnings: &mut Vec<String>) -> Vec<Run> {
        let manifest = Manifest::read(folder).unwrap_or_else(|error| {
            warnings.push(format!("{error:#}; its traces still count"));
            None
        });
        let moves = Arc::new(moved::read(&moved::of_run(folder)).unwrap_or_else(|error| {
            warnings.push(format!("{error:#}; its paths stay as they were recorded"));
            Default::default()
        }));
        if has_file(folder, LOST) {
            warnings.push(format!(
                "not every process could record in {}, so the coverage is partial",
                folder.display()
            ));
        }
        let read =
            |path: &PathBuf| read_trace(path, &moves, self.outlines).map(|trace| self.share_cells(trace));
        let mut traces = Vec::new();
        for result in trace_files(folder).par_iter().map(read).collect::<Vec<_>>() {
            result.map_or_else(|warning| warnings.push(warning), |trace| traces.push(trace));
        }
        runs(folder, manifest, traces)
    }
}

fn runs(folder: &Path, manifest: Option<Manifest>, traces: Vec<Trace>) -> Vec<Run> {
    let jobs = jobs(traces, manifest.as_ref().and_then(|manifest| manifest.ranks));
    let started = |job: &Job| job.traces.iter().map(|trace| trace.started).min().unwrap_or(0);
    let id = folder.file_name().unwrap_or_default().to_string_lossy();
    let Some(Manifest { name, ranks, started: begun, ending, findings, .. }) = manifest else {
        let run = |job: Job| Run {
            id: format!("{:014x}", job.traces[0].job >> 8),
            name: job.traces[0].name.clone(),
            started: started(&job),
            ranks: job.size,
            jobs: vec![job],
            ..Run::default()
        };
        return jobs.into_iter().map(run).collect();
    };
    if let Some(ranks) = ranks {
        let name = name.or_else(|| jobs.iter().find_map(|job| job.traces[0].name.clone()));
        return vec![Run { id: id.into(), name, started: begun, ranks, ending, jobs, findings }];
    }
    // The status of a command with several jobs is no one job's, unless it is 0 or it stopped the last.
    let (count, stalled) = (jobs.len(), stalled_jobs(folder));
    let run = |(index, job): (usize, Job)| {
        let id = if index == 0 { id.to_string() } else { format!("{id}.{}", index + 1) };
        let is_own = count == 1
            || ending.is_some_and(|ending| {
                ending.status() == 0 || (ending == vali_eval::Ending::TimedOut && index + 1 == count)
            });
        Run {
            id,
            name: name.clone().or_else(|| job.traces[0].name.clone()),
            started: started(&job),
            ranks: job.size,
            ending: if stalled.contains(&job.traces[0].header.job.0) {
                Some(vali_eval::Ending::Stalled)
            } else {
                ending.filter(|_| is_own)
            },
            jobs: vec![job],
            findings: Vec::new(),
        }
    };
    jobs.into_iter().enumerate().map(run).collect()
}

/// Oldest first. With `ranks`, processes of that job size that ended before `MPI_Init` join the main job.
fn jobs(mut traces: Vec<Trace>, ranks: Option<u32>) -> Vec<Job> {
    traces.sort_by_key(|trace| (!trace.initialized, trace.started));
    let main = traces.iter().find(|trace| Some(trace.size) == ranks).map(|trace| trace.job);
    let mut by_job = BTreeMap::<(u64, usize), BTreeMap<_, Trace>>::new();
    for mut trace in traces {
        let job = main.filter(|_| !trace.initialized && Some(trace.size) == ranks).unwrap_or(trace.job);
        // A helper that a rank started has that rank's variables, but is a job of its own.
        let copy =
            (0..).find(|copy| by_job.get(&(job, *copy)).is_none_or(|taken| !taken.contains_key(&trace.rank)));
        let copy = copy.unwrap_or(0);
        // A launcher may give a later job the same id. Each still needs its own, whose high bits name its run.
        trace.job = trace.job.wrapping_add((copy as u64) << 32);
        by_job.entry((job, copy)).or_default().insert(trace.rank, trace);
    }
    let job = |traces: Vec<Trace>| Job { size: traces[0].size, traces };
    let mut jobs = Vec::from_iter(by_job.into_values().map(|traces| job(traces.into_values().collect())));
    jobs.sort_by_key(|job| job.traces[0].started);
    jobs
}
