//! Copies the runs of another store into this one. Traces and models stay as they were recorded, with a
//! note of where their paths are now. A run that is there already gains only the files that it lacks, so
//! the stores of a job's nodes add up to one run.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use vali_model::{Moves, Unit, blob};
use vali_runtime_shim::format::store;

use crate::checkouts::{self, Sources};
use crate::inventory::{self, Inventory};
use crate::store::{MANIFEST, Manifest, entries, trace_files};
use crate::{Recordings, Store, moved, recordings, watch};

#[derive(Default)]
pub struct Merged {
    pub added: usize,
    /// Folders of runs that the store had.
    pub known: usize,
    /// Traces that joined a run which the store had.
    pub joined: usize,
    pub moves: Moves,
    pub warnings: Vec<String>,
}

impl Store {
    /// A store, or a folder that holds one as `.vali`.
    pub fn open(path: &Path) -> Result<Store> {
        let found =
            [path.join(".vali"), path.into()].into_iter().find(|path| path.join(store::RUNS).is_dir());
        let found = found.with_context(|| format!("there is no store in {}", path.display()))?;
        Ok(Store { path: found.canonicalize()? })
    }

    fn models(&self) -> Vec<PathBuf> {
        let mut all = entries(&self.path.join(store::MODELS));
        all.retain(|path| path.extension().is_some_and(|extension| extension == "unit"));
        all
    }

    /// A model that can't be read has none. Reports warn of it.
    fn sources(&self) -> Sources {
        let of = |model: &PathBuf| {
            let (_, unit) = blob::decode(&fs::read(model).ok()?).ok()?.pop()?;
            let moves = moved::read(&moved::of_model(model)).ok()?;
            Some(unit.versions.into_iter().map(move |(file, version)| (moves.name(&file), version)))
        };
        self.models().par_iter().filter_map(of).flatten_iter().collect()
    }

    /// Its source files that the checkout around the working folder has unchanged, each with its path there.
    pub fn unchanged_sources(&self) -> Result<BTreeMap<String, String>> {
        let here = std::env::current_dir().context("cannot find the working folder")?;
        let sources = self.sources();
        let moves = checkouts::moves(&sources, &here, &Sources::new());
        let unchanged = |(file, version): (String, u64)| {
            let path = moves.name(&file);
            (Unit::version(&fs::read(&path).ok()?) == version).then_some((file, path))
        };
        Ok(sources.into_iter().filter_map(unchanged).collect())
    }

    /// Without `moves`, they are worked out from the sources in and around the working folder.
    pub fn merge(&self, other: &Store, moves: Option<&Moves>) -> Result<Merged> {
        ensure!(
            self.path.canonicalize().ok().as_ref() != Some(&other.path),
            "it is the store that is merged into"
        );
        let here = std::env::current_dir().context("cannot find the working folder")?;
        let (theirs, ours) = (other.sources(), self.sources());
        let moves = moves.cloned().unwrap_or_else(|| checkouts::moves(&theirs, &here, &ours));
        let mut merged = Merged { moves, ..Merged::default() };
        let placed =
            Sources::from_iter(theirs.iter().map(|(file, version)| (merged.moves.name(file), *version)));
        let is_lost = |(file, _): &(String, u64)| !Path::new(file).exists();
        if let Some((file, _)) =
            placed.first().filter(|_| placed.is_disjoint(&ours) && placed.iter().all(is_lost))
        {
            merged.warnings.push(format!(
                "its sources, such as {file}, are not here; merge in a checkout of the same commit, or use --map"
            ));
        }

        for folder in [self.runs(), self.path.join(store::MODELS)] {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot write to the store {}", self.path.display()))?;
        }
        // A reader finds each file and each run whole, or not at all.
        let staging = tempfile::tempdir_in(&self.path).context("cannot write to the store")?;
        for model in other.models() {
            let name = model.file_name().unwrap_or_default();
            let target = self.path.join(store::MODELS).join(name);
            if !target.exists() {
                carry_note(&moved::of_model(&model), &moved::of_model(&target), &merged.moves)?;
                copy(&model, &staging.path().join(name))?;
                fs::rename(staging.path().join(name), target)?;
            }
        }
        if let Err(error) = Inventory::merge(self, other, &merged.moves) {
            merged.warnings.push(format!("{error:#}; files that no test links may be missing from reports"));
        }
        // Jobs that vali did not start have left no such list, but their build tree may be here.
        if merged.moves.0.is_empty() && !other.path.join(inventory::FILE).exists() {
            let _ = Recordings::outlines(other, false).and_then(|recordings| recordings.note_builds(self));
        }
        let traces = entries(&self.runs()).into_iter().flat_map(|folder| trace_files(&folder));
        let present = HashSet::from_iter(traces.filter_map(|path| Some(path.file_stem()?.to_owned())));
        for folder in entries(&other.runs()).into_iter().filter(|folder| folder.is_dir()) {
            self.add_folder(&folder, &staging.path().join("run"), &present, &mut merged)?;
        }
        Ok(merged)
    }

    fn add_folder(
        &self,
        folder: &Path,
        staged: &Path,
        present: &HashSet<OsString>,
        merged: &mut Merged,
    ) -> Result<()> {
        let is_new =
            |file: &PathBuf| file.is_file() && file.file_stem().is_none_or(|stem| !present.contains(stem));
        let (name, mut files) = (folder.file_name().unwrap_or_default(), entries(folder));
        files.retain(is_new);
        if !name.to_string_lossy().starts_with(store::DIRECT) {
            return self.add_files(folder, files, staged, &self.runs().join(name), merged);
        }
        // Every store has a folder of jobs that vali did not start, and it grows.
        let traces = Vec::from_iter(trace_files(folder).into_iter().filter(is_new));
        merged.known += usize::from(traces.is_empty());
        let (own, mut parts) = (self.runs().join(store::DIRECT), jobs_of(&traces));
        parts.retain(|(_, size), stems| stems.len() < *size as usize);
        let ours = if parts.is_empty() { BTreeMap::new() } else { jobs_of(&trace_files(&own)) };
        for (job @ (id, size), stems) in parts {
            let is_its = |file: &mut PathBuf| stems.contains(&stem_of(file));
            let apart = self.runs().join(format!("{}-{id:08x}{size:08x}", store::DIRECT));
            let target = if ours.contains_key(&job) { &own } else { &apart };
            self.add_files(folder, files.extract_if(.., is_its).collect(), staged, target, merged)?;
        }
        let Some(first) = traces.iter().find(|trace| files.contains(trace)) else { return Ok(()) };
        let name = format!("{}-{}", store::DIRECT, first.file_stem().unwrap_or_default().display());
        self.add_files(folder, files, staged, &self.runs().join(name), merged)
    }

    /// `files` are of the other store's `folder`.
    fn add_files(
        &self,
        folder: &Path,
        mut files: Vec<PathBuf>,
        staged: &Path,
        target: &Path,
        merged: &mut Merged,
    ) -> Result<()> {
        let place = |file: &Path| target.join(file.file_name().unwrap_or_default());
        files.retain(|file| !place(file).exists());
        let traces = HashSet::<PathBuf>::from_iter(trace_files(folder));
        let ranks = files.iter().filter(|file| traces.contains(*file)).count();
        if target.exists() && ranks == 0 && files.iter().all(|file| !file.ends_with(MANIFEST)) {
            merged.known += 1;
            return Ok(());
        }
        fs::create_dir(staged)?;
        for file in files {
            copy(&file, &staged.join(file.file_name().unwrap_or_default()))?;
        }
        carry_note(&moved::of_run(folder), &moved::of_run(staged), &merged.moves)?;
        if let Ok(Some(mut manifest)) = Manifest::read(staged) {
            let findings = manifest.findings.iter_mut();
            let paths =
                findings.flat_map(|own| own.sites.iter_mut().map(|site| &mut site.file).chain(&mut own.case));
            let all = paths.chain(&mut manifest.setting.folder).chain(&mut manifest.command);
            all.for_each(|path| *path = merged.moves.name(path));
            manifest.write(staged)?;
        }
        // Other nodes may be merging their parts of the job at this moment.
        match fs::rename(staged, target) {
            Ok(()) => merged.added += recordings::outline_folder(target, &mut merged.warnings).len(),
            Err(_) if target.is_dir() => {
                for file in entries(staged).into_iter().filter(|file| *file != moved::of_run(staged)) {
                    fs::rename(&file, place(&file))
                        .with_context(|| format!("cannot write to {}", target.display()))?;
                }
                fs::remove_dir_all(staged)?;
                merged.joined += ranks;
            }
            Err(error) => return Err(error).with_context(|| format!("cannot write {}", target.display())),
        }
        Ok(())
    }
}

/// The stems of each job's traces, by a part of its id and its size. Processes that never reached `MPI_Init` have size 0.
fn jobs_of(traces: &[PathBuf]) -> BTreeMap<(u32, u32), HashSet<OsString>> {
    let mut jobs = BTreeMap::<_, HashSet<_>>::new();
    for (header, stem) in traces.iter().filter_map(|path| watch::header(path).zip(path.file_stem())) {
        jobs.entry(header.job).or_default().insert(stem.into());
    }
    jobs
}

/// What a file's name has before its first dot, as a trace's notes have in common with it.
fn stem_of(file: &Path) -> OsString {
    file.file_name().unwrap_or_default().to_string_lossy().split('.').next().unwrap_or_default().into()
}

/// What was merged before moves again.
fn carry_note(old: &Path, new: &Path, moves: &Moves) -> Result<()> {
    moved::write(new, Moves([moved::read(old)?.0, moves.0.clone()].concat()))
}

/// The copy can be written, even if the original came in an archive without write bits.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let copy = || std::io::copy(&mut fs::File::open(from)?, &mut fs::File::create(to)?);
    copy().map(drop).with_context(|| format!("cannot copy {}", from.display()))
}
