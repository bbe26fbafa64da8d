//! The list of everything that `vali-cc` has built for the project, so that code which no test links counts too.
//!
//! It is read from the build trees of the programs that have run. The store keeps a copy, with the models, for
//! reports that are made where those trees are not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vali_eval::Run;
use vali_model::{Moves, Unit, UnitHash, blob};
use vali_runtime_shim::format::store;

use crate::binaries::BinaryKind;
use crate::build_tree::{self, Binary};
use crate::{ConfigFile, Store};

/// In the store.
pub(crate) const FILE: &str = "built.json";
const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    kind: BinaryKind,
    /// The hashes of its units, in hexadecimal.
    units: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inventory {
    format: u32,
    /// By their absolute paths.
    binaries: BTreeMap<String, Entry>,
}

/// The units that a look through the build trees has found.
pub(crate) struct Survey {
    tops: BTreeSet<PathBuf>,
    binaries: BTreeMap<String, Entry>,
    /// Each unit that was not known before, with its model as the store holds it.
    pub new_units: BTreeMap<UnitHash, (Unit, Vec<u8>)>,
}

fn spelled(hash: UnitHash) -> String {
    format!("{:016x}", hash.0)
}

impl Entry {
    fn hashes(&self) -> impl Iterator<Item = UnitHash> {
        self.units.iter().filter_map(|text| u64::from_str_radix(text, 16).ok().map(UnitHash))
    }
}

/// A reader finds the whole file or none.
fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let partial = path.with_extension(format!("{:016x}", fastrand::u64(..)));
    let written = fs::File::create(&partial).and_then(|mut file| file.write_all(bytes));
    written.and_then(|()| fs::rename(&partial, path)).inspect_err(|_| _ = fs::remove_file(&partial))
}

/// The folders to look through: the build trees of the code that has run, and the project around the store.
fn tops(store: &Store, runs: &[Run], units: &BTreeMap<UnitHash, Unit>) -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for recorded in runs.iter().flat_map(Run::traces).flat_map(|trace| &trace.units) {
        let built_in = Vec::from_iter(units.get(&recorded.hash).into_iter().flat_map(Unit::build_folders));
        // A model of an earlier release doesn't say where it was built.
        let beside_module =
            recorded.module.as_ref().filter(|_| built_in.is_empty()).and_then(|path| path.parent());
        folders.extend(built_in.into_iter().map(Path::new).chain(beside_module));
    }
    let mut tops = BTreeSet::from_iter(folders.into_iter().map(build_tree::top_of));
    let around_store = store.path.parent().filter(|_| store.path.ends_with(".vali")).map(PathBuf::from);
    let around_config = ConfigFile::locate().ok().flatten().and_then(|file| Some(file.path.parent()?.into()));
    tops.extend(around_store.into_iter().chain(around_config));
    tops
}

impl Survey {
    /// `units` are those of `runs`.
    pub fn of(store: &Store, runs: &[Run], units: &BTreeMap<UnitHash, Unit>) -> Survey {
        let tops = tops(store, runs, units);
        let found = build_tree::binaries_in(&tops, false);
        let split = |binary: &'_ Binary| {
            Vec::from_iter(blob::split(&binary.models).unwrap_or_default().into_iter().map(|(hash, _)| hash))
        };
        let payloads = found.iter().flat_map(|binary| blob::split(&binary.models).unwrap_or_default());
        let unknown = BTreeMap::from_iter(payloads.filter(|(hash, _)| !units.contains_key(hash)));
        // An object may outlive its source.
        let decode = |(hash, payload): (UnitHash, &[u8])| {
            let unit = blob::unpack(payload).ok().filter(|unit| Path::new(&unit.source).exists())?;
            Some((hash, (unit, blob::wrap(payload).ok()?.1)))
        };
        let new_units: BTreeMap<_, _> = unknown.into_par_iter().filter_map(decode).collect();
        let entry = |binary: &Binary| {
            let hashes = split(binary)
                .into_iter()
                .filter(|hash| units.contains_key(hash) || new_units.contains_key(hash));
            (
                binary.path.to_string_lossy().into(),
                Entry { kind: binary.kind, units: hashes.map(spelled).collect() },
            )
        };
        let binaries = found.iter().map(entry).collect();
        Survey { tops, binaries, new_units }
    }

    fn covers(&self, path: &str) -> bool {
        self.tops.iter().any(|top| Path::new(path).starts_with(top))
    }
}

impl Inventory {
    /// A store without one has an empty one.
    pub fn read(store: &Store) -> Result<Inventory> {
        let path = store.path.join(FILE);
        let read = || {
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Inventory::default()),
                bytes => bytes?,
            };
            let inventory: Inventory = serde_json::from_slice(&bytes)?;
            ensure!(
                inventory.format == FORMAT,
                "it has format {}, and this vali reads {FORMAT}",
                inventory.format
            );
            Ok(inventory)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn write(&self, store: &Store) -> Result<()> {
        let path = store.path.join(FILE);
        write_whole(&path, &serde_json::to_vec(self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn units(&self) -> BTreeSet<UnitHash> {
        self.binaries.values().flat_map(Entry::hashes).collect()
    }

    /// Takes in what is on disk now, and tells whether that has changed it. A binary that has gone stays listed,
    /// as after `make clean`.
    pub fn update(&mut self, survey: &Survey) -> bool {
        let before = self.binaries.clone();
        self.binaries.retain(|path, _| !Path::new(path).exists() || !survey.covers(path));
        self.binaries.extend(survey.binaries.clone());
        self.binaries != before
    }

    /// Writes it to the store, with the models that `survey` has found.
    pub fn save(&self, store: &Store, survey: &Survey) -> Result<()> {
        for (hash, (_, model)) in &survey.new_units {
            let path = store.path.join(store::MODELS).join(store::model_name(hash.0));
            if !path.exists() {
                write_whole(&path, model).with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        self.write(store)
    }

    /// Brings the store's copy up to date, if `runs` have code that it doesn't list. `units` are theirs.
    pub fn refresh(store: &Store, runs: &[Run], units: &BTreeMap<UnitHash, Unit>) -> Result<()> {
        let mut inventory = Inventory::read(store).unwrap_or_default();
        let listed = inventory.units();
        if units.keys().all(|hash| listed.contains(hash)) {
            return Ok(());
        }
        let survey = Survey::of(store, runs, units);
        inventory.binaries.retain(|path, _| !survey.covers(path));
        inventory.update(&survey);
        inventory.save(store, &survey)
    }

    /// Adds the binaries that another store lists to the list of `store`.
    pub fn merge(store: &Store, other: &Store, moves: &Moves) -> Result<()> {
        let theirs = Inventory::read(other)?;
        if theirs.binaries.is_empty() {
            return Ok(());
        }
        let mut inventory = Inventory::read(store)?;
        for (path, entry) in theirs.binaries {
            inventory.binaries.entry(moves.name(&path)).or_insert(entry);
        }
        inventory.write(store)
    }

    /// The images to add to `recorded`, which are those of the jobs. Each library is one by itself, since any
    /// program may call it. A program or an object is one if it has a source file that no earlier image has.
    ///
    /// A file that was compiled in several ways counts in those that have run, or else in the first.
    pub fn images(
        &self,
        recorded: &[BTreeSet<UnitHash>],
        units: &BTreeMap<UnitHash, Unit>,
    ) -> Vec<BTreeSet<UnitHash>> {
        let source_of = |hash: &UnitHash| units.get(hash).map(|unit| unit.source.as_str());
        let has_run = BTreeSet::from_iter(recorded.iter().flatten().copied());
        let mut chosen = HashMap::<&str, UnitHash>::new();
        for hash in recorded.iter().flatten() {
            source_of(hash).into_iter().for_each(|source| _ = chosen.entry(source).or_insert(*hash));
        }
        // In a checkout that lacks a whole folder, as the one of a build's generated files, nothing was deleted.
        let is_deleted = |source: &Path| !source.exists() && source.parent().is_some_and(Path::exists);

        let mut entries = Vec::from_iter(self.binaries.values());
        entries.sort_by_key(|entry| entry.kind);
        let mut images = Vec::new();
        for entry in entries {
            let known_sources = chosen.len();
            let mut image = BTreeSet::new();
            for hash in entry.hashes() {
                match source_of(&hash) {
                    _ if has_run.contains(&hash) => image.insert(hash),
                    Some(source) if !is_deleted(source.as_ref()) => {
                        image.insert(*chosen.entry(source).or_insert(hash))
                    }
                    _ => false,
                };
            }
            let is_library = entry.kind <= BinaryKind::SharedLibrary;
            let is_wanted = (is_library && !image.is_empty()) || chosen.len() > known_sources;
            if is_wanted && !images.contains(&image) && !recorded.contains(&image) {
                images.push(image);
            }
        }
        images
    }
}

impl Default for Inventory {
    fn default() -> Inventory {
        Inventory { format: FORMAT, binaries: BTreeMap::new() }
    }
}
