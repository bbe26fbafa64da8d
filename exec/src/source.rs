//! The source files that models name, as they are now.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use vali_model::{Program, Unit, UnitHash};

use crate::store::entries;

/// Models hold text, so bytes of a name that are not UTF-8 have been replaced there.
pub fn read_source(path: &str) -> Option<Vec<u8>> {
    let mut real = PathBuf::new();
    for part in Path::new(path) {
        let next = real.join(part);
        let is_it = |entry: &PathBuf| {
            entry.file_name().is_some_and(|name| name.to_string_lossy() == part.to_string_lossy())
        };
        real = if next.exists() { next } else { entries(&real).into_iter().find(is_it)? };
    }
    real.is_file().then(|| fs::read(real).ok())?
}

pub(crate) fn link(images: &[Vec<(UnitHash, &Unit)>]) -> Program {
    let files = BTreeSet::from_iter(images.iter().flatten().flat_map(|(_, unit)| unit.versions.keys()));
    let version = |file: &String| Some((file.clone(), Unit::version(&fs::read(file).ok()?)));
    Program::link_for(images, &files.into_par_iter().filter_map(version).collect())
}

/// The program of one executable. It knows which of its files were edited after the build.
pub fn program_of(units: &[(UnitHash, Unit)]) -> Program {
    link(&[units.iter().map(|(hash, unit)| (*hash, unit)).collect()])
}
