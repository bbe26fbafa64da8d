//! Joins the models of translation units into one [`Program`], as the linker joins objects. An *image* is a
//! set of units that are linked together: a program with its libraries, or a library by itself.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use rayon::prelude::*;
use vali_model::{Program, Unit, UnitHash};

use super::binaries::{Binary, BinaryKind};
use super::build_tree;
use super::executable::Executable;

/// Links the images, and tells the program which version of each source file is on disk now. A file that is
/// gone has none.
pub(crate) fn link(images: &[Vec<(UnitHash, &Unit)>]) -> Program {
    let files = BTreeSet::from_iter(images.iter().flatten().flat_map(|(_, unit)| unit.versions.keys()));
    let version = |file: &String| Some((file.clone(), Unit::version(&fs::read(file).ok()?)));
    Program::link_for(images, &files.into_par_iter().filter_map(version).collect())
}

/// The program of one executable. It knows which of its files were edited after the build.
pub fn program_of(units: &[(UnitHash, Unit)]) -> Program {
    link(&[units.iter().map(|(hash, unit)| (*hash, unit)).collect()])
}

/// Like [`program_of`], but each library that it uses is also an image by itself, since other programs may
/// call that too.
pub fn program_and_libraries(executable: &Executable) -> Result<Program> {
    let units = executable.units()?;
    let folders = units.iter().flat_map(|(_, unit)| unit.build_folders());
    let tops = BTreeSet::from_iter(folders).into_iter().map(|folder| build_tree::top_of(folder.as_ref()));
    let built = build_tree::binaries_in(&tops.collect(), false).into_iter();
    let archives = built.filter(|binary| binary.kind == BinaryKind::Archive);
    let shared = executable.libraries.iter().filter_map(|path| Binary::with_models(path));

    let all_units = || units.iter().map(|(hash, unit)| (*hash, unit));
    let mut images = vec![Vec::from_iter(all_units())];
    for library in archives.chain(shared) {
        let hashes: BTreeSet<_> = library.packed_units().into_iter().map(|(hash, _)| hash).collect();
        let image: Vec<_> = all_units().filter(|(hash, _)| hashes.contains(hash)).collect();
        if !image.is_empty() {
            images.push(image);
        }
    }
    Ok(link(&images))
}
