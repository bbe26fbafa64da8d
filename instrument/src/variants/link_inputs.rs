//! Finds the objects and archives that a recorded link reads, and the units that each holds now.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use object::read::archive::ArchiveFile;
use vali_model::{UnitHash, blob};

use crate::build_record::{LinkArgument, LinkRecord};

/// An object or an archive among the inputs of a link.
pub struct LinkInput {
    /// The index of the argument that names it.
    pub argument: usize,
    pub path: PathBuf,
    pub is_archive: bool,
    /// The units of the object, or of each member of the archive.
    pub units_by_object: Vec<BTreeSet<UnitHash>>,
}

/// The words that an option such as `-Wl,--whole-archive,libsolver.a` hands to the linker.
pub fn linker_words(option: &[OsString]) -> Vec<&OsStr> {
    match option {
        [name, word] if name == "-Xlinker" => vec![word],
        [word] => {
            let lists = word.as_bytes().strip_prefix(b"-Wl,").into_iter();
            lists.flat_map(|list| list.split(|byte| *byte == b',')).map(OsStr::from_bytes).collect()
        }
        _ => Vec::new(),
    }
}

/// The value of an option that starts with `name`: `m` for both `-lm` and `-l m`.
fn value_of<'a>(option: &'a [OsString], name: &str) -> Option<&'a OsStr> {
    let joined = option.first()?.as_bytes().strip_prefix(name.as_bytes())?;
    Some(option.get(1).map_or(OsStr::from_bytes(joined), OsString::as_os_str))
}

/// The inputs that hold units. It fails if a file that the link names is gone.
pub fn with_units(link: &LinkRecord) -> Result<Vec<LinkInput>> {
    let folder = link.compiler.folder();
    let mut library_folders = Vec::new();
    for argument in &link.arguments {
        if let LinkArgument::Option(option) = argument {
            library_folders.extend(value_of(option, "-L").map(PathBuf::from));
        }
    }
    library_folders
        .extend(link.compiler.variables.get("LIBRARY_PATH").into_iter().flat_map(std::env::split_paths));
    let find_archive = |name: &OsStr| {
        let file_name = match name.as_bytes().strip_prefix(b":") {
            Some(exact) => OsStr::from_bytes(exact).into(),
            None => OsString::from_iter([OsStr::new("lib"), name, ".a".as_ref()]),
        };
        library_folders
            .iter()
            .map(|library| folder.join(library).join(&file_name))
            .find(|path| path.is_file())
    };

    let mut inputs = Vec::new();
    for (index, argument) in link.arguments.iter().enumerate() {
        let paths = match argument {
            LinkArgument::Binary(path) if !folder.join(path).exists() => {
                bail!("{}, which it was linked from, is gone", folder.join(path).display())
            }
            LinkArgument::Binary(path) => vec![folder.join(path)],
            LinkArgument::Option(option) => {
                let named = linker_words(option).into_iter().map(|word| folder.join(word));
                named.chain(value_of(option, "-l").and_then(find_archive)).collect()
            }
            LinkArgument::Source { .. } | LinkArgument::OtherSource(_) => Vec::new(),
        };
        for path in paths.into_iter().filter(|path| path.is_file()) {
            let (objects, is_archive) = objects_in(&path)?;
            let units_by_object: Vec<BTreeSet<_>> =
                objects.iter().map(|object| blob::hashes_in(object).collect()).collect();
            if units_by_object.iter().any(|units| !units.is_empty()) {
                inputs.push(LinkInput { argument: index, path, is_archive, units_by_object });
            }
        }
    }
    Ok(inputs)
}

/// The bytes of each member if the file is an archive, and otherwise of the file itself, and whether it is an
/// archive. A shared library has no objects.
pub fn objects_in(path: &Path) -> Result<(Vec<Vec<u8>>, bool)> {
    let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let bytes = read(path)?;
    let Ok(archive) = ArchiveFile::parse(&*bytes) else {
        let is_shared = object::File::parse(&*bytes)
            .is_ok_and(|elf| object::Object::kind(&elf) == object::ObjectKind::Dynamic);
        return Ok((if is_shared { Vec::new() } else { vec![bytes] }, false));
    };
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.with_context(|| format!("{} is damaged", path.display()))?;
        members.push(if member.is_thin() {
            // A thin archive holds only the names of its objects.
            read(&path.with_file_name(OsStr::from_bytes(member.name())))?
        } else {
            member.data(&*bytes).with_context(|| format!("{} is damaged", path.display()))?.to_vec()
        });
    }
    Ok((members, true))
}
