//! Copies the runs of another store into this one. Traces and models stay as they were recorded, with a
//! note of where their paths are now. A run that is there already is left alone.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use vali_model::{Moves, blob};
use vali_runtime_shim::format::store;

use crate::checkouts::{self, Sources};
use crate::store::{Manifest, entries, trace_files};
use crate::{Store, moved, recordings};

#[derive(Default)]
pub struct Merged {
    pub added: usize,
    /// Folders of runs that the store had.
    pub known: usize,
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
        let mut name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // Every store has a folder of jobs that vali did not start, and it grows.
        if name.starts_with(store::DIRECT) {
            let Some(first) = trace_files(folder).into_iter().find(is_new) else {
                merged.known += 1;
                return Ok(());
            };
            name = format!("{}-{}", store::DIRECT, first.file_stem().unwrap_or_default().display());
        }
        let target = self.runs().join(name);
        if target.exists() {
            merged.known += 1;
            return Ok(());
        }
        fs::create_dir(staged)?;
        for file in entries(folder).into_iter().filter(is_new) {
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
        fs::rename(staged, &target).with_context(|| format!("cannot write {}", target.display()))?;
        merged.added += recordings::outline_folder(&target, &mut merged.warnings).len();
        Ok(())
    }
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
