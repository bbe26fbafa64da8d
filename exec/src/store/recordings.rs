//! Reads a whole store: its runs, the models that they need, and the models of code that was built and has
//! not run. A damaged file costs what it held, with a warning, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use vali_eval::{Job, Run};
use vali_model::{Program, Unit, UnitHash, blob, join_twins};

use super::builds::Builds;
use super::inventory::{BuildSurvey, Inventory};
use super::layout::Store;
use super::moved;
use super::run_folder::{Detail, RunReader};
use crate::programs::executable::Executable;
use crate::programs::linking::link;
use crate::system::files::{entries, log_failure};

/// The contents of a store, in memory.
#[derive(Default)]
pub struct Recordings {
    /// The runs, the oldest first.
    pub runs: Vec<Run>,
    /// The model of each translation unit.
    pub units: BTreeMap<UnitHash, Unit>,
    pub warnings: Vec<String>,
    builds: Builds,
    inventory: Inventory,
    /// The units that were merged from other checkouts.
    moved: BTreeSet<UnitHash>,
}

impl Recordings {
    /// Reads the store for a report on the programs as they are built now. It fails if the store holds no
    /// trace at all.
    pub fn read(store: &Store) -> Result<Recordings> {
        Ok(Recordings::read_runs(store, Detail::Whole)?.with_unrun_code(store, true))
    }

    /// Like [`Recordings::read`], but of each trace only the outline is read: its process and its coverage
    /// cells. [`crate::Summaries`] reads the rest where it is needed. Unless `as_built`, the programs count as
    /// they ran, whatever has been built since.
    pub fn read_without_mpi_calls(store: &Store, as_built: bool) -> Result<Recordings> {
        Ok(Recordings::read_runs(store, Detail::Outline)?.with_unrun_code(store, as_built))
    }

    /// Adds the code that was built and has not run: what the store's [`Inventory`] lists and, if `as_built`,
    /// what is in the build trees now. With `as_built`, the inventory on disk is brought up to date too.
    fn with_unrun_code(mut self, store: &Store, as_built: bool) -> Recordings {
        self.inventory = Inventory::read(store).unwrap_or_else(|error| {
            self.warnings.push(format!("{error:#}; files that no test links may be missing"));
            Inventory::default()
        });
        if as_built {
            let survey = BuildSurvey::of(store, &self.runs, &self.units);
            if self.inventory.update(&survey) {
                // A report saves the list too, since jobs that vali did not start have left none.
                log_failure(self.inventory.save(store, &survey), "the list of what was built is not saved");
            }
            self.units.extend(survey.new_units.into_iter().map(|(hash, new)| (hash, new.unit)));
            self.builds = Builds::on_disk(&self.runs, &mut self.units);
        }
        let mut missing = self.inventory.units();
        missing.retain(|hash| !self.units.contains_key(hash));
        // If a model that a run needs is missing, there is a warning about it already.
        for hash in self.runs.iter().flat_map(|run| &run.jobs).flat_map(Job::units) {
            missing.remove(&hash);
        }
        for (_, trouble) in self.read_models(store, missing) {
            self.warnings.push(format!("{trouble}; a file that no test links is left out"));
        }
        join_twins(&mut self.units, &self.moved);
        self
    }

    fn read_runs(store: &Store, detail: Detail) -> Result<Recordings> {
        let reader = RunReader::new(detail);
        let read = |folder: PathBuf| {
            let mut warnings = Vec::new();
            (reader.read(&folder, &mut warnings), warnings)
        };
        let (runs, warnings): (Vec<_>, Vec<_>) = entries(&store.runs()).into_par_iter().map(read).unzip();
        let runs: Vec<_> = runs.into_iter().flatten().collect();
        let warnings = warnings.concat();
        if runs.iter().all(|run| run.jobs.is_empty()) {
            match warnings.first() {
                Some(warning) => bail!("no trace in {} can be read: {warning}", store.path.display()),
                None => bail!(
                    "there are no runs in {}; record one with `vali run -n RANKS -- PROGRAM`",
                    store.path.display()
                ),
            }
        }
        Ok(Recordings::of_runs(store, runs, warnings))
    }

    /// Sorts `runs`, and reads the models that they need. Code that has not run is not added.
    pub fn of_runs(store: &Store, mut runs: Vec<Run>, warnings: Vec<String>) -> Recordings {
        runs.sort_by(|left, right| (left.started, &left.id).cmp(&(right.started, &right.id)));
        let hashes = runs.iter().flat_map(|run| &run.jobs).flat_map(Job::units).collect();
        let mut recordings = Recordings { runs, warnings, ..Recordings::default() };
        let lost = recordings.read_models(store, hashes);
        if !lost.is_empty() {
            recordings.recover_models(lost);
        }
        recordings
    }

    /// Takes the models that the store has `lost` from the programs that ran, and warns of each loss. A
    /// program has a copy of its models, unless it was rebuilt or removed.
    fn recover_models(&mut self, lost: Vec<(UnitHash, String)>) {
        let Recordings { runs, units, warnings, .. } = self;
        let executables: BTreeSet<_> =
            runs.iter().flat_map(Run::traces).map(|trace| &trace.executable).collect();
        for path in executables {
            let copies = Executable::open(path.as_os_str()).and_then(|executable| executable.units());
            let copies = log_failure(copies, "lost models can't be taken from a program").unwrap_or_default();
            units.extend(
                copies.into_iter().filter(|(hash, _)| lost.iter().any(|(lost_hash, _)| lost_hash == hash)),
            );
        }
        for (hash, trouble) in lost {
            let outcome = if units.contains_key(&hash) {
                "the program's own copy is used"
            } else {
                "its code is left out until the program runs again"
            };
            warnings.push(format!("{trouble}; {outcome}"));
        }
    }

    /// Lists in the store what else was built beside the programs of these runs, for reports that are made on
    /// a machine without the build tree.
    pub fn update_inventory(&self, store: &Store) -> Result<()> {
        Inventory::refresh(store, &self.runs, &self.units)
    }

    /// Reads these models into `self.units`. It returns those that can't be read, each with the reason.
    fn read_models(&mut self, store: &Store, hashes: BTreeSet<UnitHash>) -> Vec<(UnitHash, String)> {
        let read = |hash: UnitHash| {
            let path = store.model_path(hash);
            StoredModel::read(&path).map_err(|error| format!("{}: {error:#}", path.display()))
        };
        let mut lost = Vec::new();
        for (hash, result) in hashes.into_par_iter().map(|hash| (hash, read(hash))).collect::<Vec<_>>() {
            match result {
                Ok(StoredModel { hash, unit, is_moved }) => {
                    self.units.insert(hash, unit);
                    if is_moved {
                        self.moved.insert(hash);
                    }
                }
                Err(trouble) => lost.push((hash, trouble)),
            }
        }
        lost
    }

    /// Links the units. Each program counts as it is built now, or else as its latest run had it. Code that
    /// was built and is in none of those programs counts too.
    pub fn program(&self) -> Program {
        let known = |hashes: BTreeSet<UnitHash>| {
            hashes.into_iter().filter_map(|hash| Some((hash, self.units.get(&hash)?))).collect()
        };
        let mut images = self.builds.images(&self.runs);
        images.extend(self.inventory.images(&images, &self.units));
        let images = Vec::<Vec<(UnitHash, &Unit)>>::from_iter(images.into_iter().map(known));
        let mut program = link(&images);
        for job in self.runs.iter().flat_map(|run| &run.jobs).filter(|job| job.is_mixed()) {
            program.mark_mixed(&job.units());
        }
        program
    }
}

/// A model from the store, with its paths as they are now.
struct StoredModel {
    hash: UnitHash,
    unit: Unit,
    /// It was merged from another checkout, so its paths have been changed.
    is_moved: bool,
}

impl StoredModel {
    fn read(path: &Path) -> Result<StoredModel> {
        let (hash, unit) = blob::decode(&fs::read(path)?)?.pop().context("it is empty")?;
        let moves = moved::read(&moved::of_model(path))?;
        let is_moved = !moves.0.is_empty();
        let unit = if is_moved { moves.unit(&unit)? } else { unit };
        Ok(StoredModel { hash, unit, is_moved })
    }
}
