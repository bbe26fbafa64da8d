//! `built.json`, the list of everything that `vali-cc` has built for the project, so that code which no test
//! links counts too.
//!
//! It is read from the build trees of the programs that have run. The store keeps a copy, with the models,
//! for reports that are made where those trees are not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::debug;
use vali_eval::Run;
use vali_model::{Moves, Unit, UnitHash, blob};

use super::layout::{INVENTORY, Store, ensure_format};
use crate::config::file::ConfigFile;
use crate::programs::binaries::{Binary, BinaryKind};
use crate::programs::build_tree;
use crate::system::files::{FileAccess, log_failure, write_atomically};

const FORMAT: u32 = 1;

/// One object, library or program.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
struct ListedBinary {
    kind: BinaryKind,
    /// The hashes of its translation units, in hexadecimal. Each names a file in `models/`.
    #[schemars(inner(pattern("^[0-9a-f]{16}$")))]
    units: BTreeSet<String>,
}

/// Everything that vali-cc has built for the project.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "built.json in the store")]
pub(crate) struct Inventory {
    /// The version of this file's format.
    #[schemars(extend("const" = FORMAT))]
    format: u32,
    /// The binaries, by their absolute paths.
    binaries: BTreeMap<String, ListedBinary>,
}

/// What one look through the build trees has found.
pub(crate) struct BuildSurvey {
    /// The folders that were looked through.
    tops: BTreeSet<PathBuf>,
    binaries: BTreeMap<String, ListedBinary>,
    /// The units that were built, and that no run has loaded.
    pub new_units: BTreeMap<UnitHash, NewUnit>,
}

pub(crate) struct NewUnit {
    pub unit: Unit,
    /// The bytes of its file in the store.
    encoded: Vec<u8>,
}

impl NewUnit {
    /// It is `None` if the model is damaged, or if its object has outlived its source.
    fn unpack(payload: &[u8]) -> Option<NewUnit> {
        let unit = log_failure(blob::unpack(payload), "a model in the build tree is skipped")?;
        if !Path::new(&unit.source).exists() {
            debug!("{} was built but is skipped, since it is gone", unit.source);
            return None;
        }
        let (_, encoded) = log_failure(blob::wrap(payload), format_args!("{} is skipped", unit.source))?;
        Some(NewUnit { unit, encoded })
    }
}

impl ListedBinary {
    fn hashes(&self) -> impl Iterator<Item = UnitHash> {
        self.units.iter().filter_map(|text| u64::from_str_radix(text, 16).ok().map(UnitHash))
    }
}

/// The folders to look through: the build trees of the code that has run, and the project around the store.
fn folders_to_survey(store: &Store, runs: &[Run], units: &BTreeMap<UnitHash, Unit>) -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for recorded in runs.iter().flat_map(Run::traces).flat_map(|trace| &trace.units) {
        let built_in = Vec::from_iter(units.get(&recorded.hash).into_iter().flat_map(Unit::build_folders));
        // Where a model doesn't say where it was built, the folder of its program or library stands in.
        let beside_module =
            recorded.module.as_ref().filter(|_| built_in.is_empty()).and_then(|path| path.parent());
        folders.extend(built_in.into_iter().map(Path::new).chain(beside_module));
    }
    let mut tops = BTreeSet::from_iter(folders.into_iter().map(build_tree::top_of));
    let around_store = store.path.parent().filter(|_| store.path.ends_with(".vali")).map(PathBuf::from);
    let config = log_failure(ConfigFile::locate(), "no build tree is looked for beside vali.toml").flatten();
    let around_config = config.and_then(|file| Some(file.path.parent()?.into()));
    tops.extend(around_store.into_iter().chain(around_config));
    tops
}

impl BuildSurvey {
    /// Looks through the build trees of `runs`, whose models are `units`.
    pub fn of(store: &Store, runs: &[Run], units: &BTreeMap<UnitHash, Unit>) -> BuildSurvey {
        let tops = folders_to_survey(store, runs, units);
        let found = build_tree::binaries_in(&tops, false);
        let packed_by_binary: Vec<_> = found.iter().map(Binary::packed_units).collect();
        let unknown: BTreeMap<_, _> = packed_by_binary
            .iter()
            .flatten()
            .copied()
            .filter(|(hash, _)| !units.contains_key(hash))
            .collect();
        let new_units: BTreeMap<_, _> = unknown
            .into_par_iter()
            .filter_map(|(hash, payload)| Some((hash, NewUnit::unpack(payload)?)))
            .collect();

        let mut binaries = BTreeMap::new();
        for (binary, packed) in found.iter().zip(&packed_by_binary) {
            let hashes = packed.iter().map(|(hash, _)| hash);
            let usable = hashes.filter(|hash| units.contains_key(hash) || new_units.contains_key(hash));
            let listed = ListedBinary {
                kind: binary.kind,
                units: usable.map(|hash| format!("{:016x}", hash.0)).collect(),
            };
            binaries.insert(binary.path.to_string_lossy().into(), listed);
        }
        BuildSurvey { tops, binaries, new_units }
    }

    /// Whether `path` is in a folder that was looked through.
    fn covers(&self, path: &str) -> bool {
        self.tops.iter().any(|top| Path::new(path).starts_with(top))
    }
}

impl Inventory {
    /// Reads the store's list. It is empty if the store has none.
    pub fn read(store: &Store) -> Result<Inventory> {
        let path = store.path.join(INVENTORY);
        let read = || -> Result<_> {
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Inventory::default()),
                bytes => bytes?,
            };
            let inventory: Inventory = serde_json::from_slice(&bytes)?;
            ensure_format(inventory.format, FORMAT)?;
            Ok(inventory)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn write(&self, store: &Store) -> Result<()> {
        let path = store.path.join(INVENTORY);
        write_atomically(&path, FileAccess::Usual, &[&serde_json::to_vec(self)?])
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn units(&self) -> BTreeSet<UnitHash> {
        self.binaries.values().flat_map(ListedBinary::hashes).collect()
    }

    /// Takes in what is on disk now, and returns whether that has changed the list. A binary that has gone,
    /// as after `make clean`, stays listed.
    pub fn update(&mut self, survey: &BuildSurvey) -> bool {
        let before = self.binaries.clone();
        self.binaries.retain(|path, _| !Path::new(path).exists() || !survey.covers(path));
        self.binaries.extend(survey.binaries.clone());
        self.binaries != before
    }

    /// Writes the list to the store, with the models that `survey` has found.
    pub fn save(&self, store: &Store, survey: &BuildSurvey) -> Result<()> {
        for (hash, new) in &survey.new_units {
            let path = store.model_path(*hash);
            if !path.exists() {
                write_atomically(&path, FileAccess::Usual, &[&new.encoded])
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        self.write(store)
    }

    /// Brings the store's list up to date, if `runs`, whose models are `units`, have code that it lacks.
    /// Unlike [`Inventory::update`], this drops the binaries that have gone from the surveyed folders.
    pub fn refresh(store: &Store, runs: &[Run], units: &BTreeMap<UnitHash, Unit>) -> Result<()> {
        let mut inventory = log_failure(Inventory::read(store), "the list is made anew").unwrap_or_default();
        let listed = inventory.units();
        if units.keys().all(|hash| listed.contains(hash)) {
            return Ok(());
        }
        let survey = BuildSurvey::of(store, runs, units);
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

    /// The images (sets of units that are linked together) to add to the `recorded` images, which are those
    /// of the jobs. Each library is an image by itself, since any program may call it. A program or an object
    /// is an image if it has a source file that no earlier image has.
    ///
    /// A file that was compiled in several ways counts in those ways that have run, or else in the first.
    pub fn images(
        &self,
        recorded: &[BTreeSet<UnitHash>],
        units: &BTreeMap<UnitHash, Unit>,
    ) -> Vec<BTreeSet<UnitHash>> {
        let source_of = |hash: &UnitHash| units.get(hash).map(|unit| unit.source.as_str());
        let has_run = BTreeSet::from_iter(recorded.iter().flatten().copied());
        // The unit that stands for each source file.
        let mut chosen = HashMap::<&str, UnitHash>::new();
        for hash in recorded.iter().flatten() {
            if let Some(source) = source_of(hash) {
                chosen.entry(source).or_insert(*hash);
            }
        }
        // A file whose whole folder is missing, such as that of a build's generated files, was not deleted by
        // the user.
        let is_deleted = |source: &Path| !source.exists() && source.parent().is_some_and(Path::exists);

        let mut entries = Vec::from_iter(self.binaries.values());
        entries.sort_by_key(|entry| entry.kind);
        let mut images = Vec::new();
        for entry in entries {
            let known_sources = chosen.len();
            let mut image = BTreeSet::new();
            for hash in entry.hashes() {
                if has_run.contains(&hash) {
                    image.insert(hash);
                } else if let Some(source) = source_of(&hash).filter(|source| !is_deleted(source.as_ref())) {
                    image.insert(*chosen.entry(source).or_insert(hash));
                }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_stays_listed_when_it_is_gone_but_not_when_it_has_lost_its_models() {
        let folder = tempfile::tempdir().unwrap();
        let [gone, plain] =
            ["gone.o", "plain.o"].map(|name| folder.path().join(name).to_string_lossy().into_owned());
        fs::write(&plain, "").unwrap();
        let listed = |hash: &str| ListedBinary { kind: BinaryKind::Object, units: [hash.into()].into() };
        let mut inventory =
            Inventory { format: FORMAT, binaries: [(gone, listed("01")), (plain, listed("02"))].into() };
        let tops = [folder.path().into()].into();
        let empty_survey = BuildSurvey { tops, binaries: BTreeMap::new(), new_units: BTreeMap::new() };
        assert!(inventory.update(&empty_survey));
        assert_eq!(inventory.units(), [UnitHash(1)].into());
        assert!(!inventory.update(&empty_survey));
    }
}
