//! The source files that models name, as they are now.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use vali_model::{Program, Unit, UnitHash, blob};

use crate::binaries::{self, BinaryKind};
use crate::store::entries;
use crate::{Executable, build_tree};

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

/// Like [`program_of`], but each library that it uses is also an image by itself, since other programs may call that too.
pub fn program_and_libraries(executable: &Executable) -> Result<Program> {
    let units = executable.units()?;
    let folders = units.iter().flat_map(|(_, unit)| unit.build_folders());
    let tops = BTreeSet::from_iter(folders).into_iter().map(|folder| build_tree::top_of(folder.as_ref()));
    let built = build_tree::binaries_in(&tops.collect(), false).into_iter();
    let archives = built.filter(|binary| binary.kind == BinaryKind::Archive).map(|binary| binary.models);
    let shared = executable.libraries.iter().filter_map(|path| Some(binaries::models(path).ok()??.1));

    let all = || units.iter().map(|(hash, unit)| (*hash, unit));
    let mut images = vec![Vec::from_iter(all())];
    for models in archives.chain(shared) {
        let hashes =
            BTreeSet::from_iter(blob::split(&models).unwrap_or_default().into_iter().map(|(hash, _)| hash));
        let image = Vec::from_iter(all().filter(|(hash, _)| hashes.contains(hash)));
        if !image.is_empty() {
            images.push(image);
        }
    }
    Ok(link(&images))
}
