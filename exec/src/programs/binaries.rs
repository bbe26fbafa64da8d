//! Reads what `vali-cc` has put into objects, archives, libraries and programs: the models of their source
//! files, and a spare copy of vali's runtime library.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, ReadCache, ReadRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vali_model::blob;
use vali_runtime_shim::spare_copy::{self, SpareCopy};

use crate::system::files::{FileAccess, log_failure, write_atomically};

/// What a compiled file is. Libraries sort first, since their code may have callers that no program of the
/// build has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum BinaryKind {
    Archive,
    SharedLibrary,
    Program,
    Object,
}

/// A compiled file.
pub(crate) struct Binary {
    pub path: PathBuf,
    pub kind: BinaryKind,
    /// The encoded models of its units, one after another. It is empty unless `vali-cc` built the file.
    pub models: Vec<u8>,
}

impl Binary {
    /// It is `None` for a file that is not compiled code.
    pub fn read(path: &Path) -> io::Result<Option<Binary>> {
        Ok(kind_and_models(path)?.map(|(kind, models)| Binary { path: path.into(), kind, models }))
    }

    /// Reads a file that vali can do without. It is `None` unless the file can be read and holds models.
    pub fn with_models(path: &Path) -> Option<Binary> {
        let binary = log_failure(Binary::read(path), format_args!("{} is skipped", path.display()))??;
        (!binary.models.is_empty()).then_some(binary)
    }

    /// The hash and the still encoded model of each translation unit. A file whose models are damaged has
    /// none.
    pub fn packed_units(&self) -> Vec<(vali_model::UnitHash, &[u8])> {
        let units = blob::split(&self.models);
        log_failure(units, format_args!("the models in {} are skipped", self.path.display()))
            .unwrap_or_default()
    }
}

fn section<'a, R: ReadRef<'a>>(elf: &object::File<'a, R>, name: &str) -> Option<&'a [u8]> {
    elf.section_by_name(name)?.data().ok()
}

/// The model at the end of an object that was compiled for link-time optimisation. The last 12 bytes give its
/// length.
fn trailer<'a>(data: impl ReadRef<'a>) -> Option<&'a [u8]> {
    let end = data.len().ok()?.checked_sub(12)?;
    let length = blob::trailer_length(data.read_bytes_at(end, 12).ok()?.try_into().ok()?)?;
    data.read_bytes_at(end.checked_sub(length)?, length).ok()
}

/// The kind of a file that is no archive, and the models in it, which may be none.
fn object_models<'a>(data: impl ReadRef<'a>) -> Option<(BinaryKind, Vec<u8>)> {
    if let Some(model) = trailer(data) {
        return Some((BinaryKind::Object, model.into()));
    }
    let elf = object::File::parse(data).ok()?;
    let kind = match elf.kind() {
        ObjectKind::Relocatable => BinaryKind::Object,
        // A position-independent program has the type of a library, but names a loader.
        ObjectKind::Dynamic if section(&elf, ".interp").is_none() => BinaryKind::SharedLibrary,
        _ => BinaryKind::Program,
    };
    Some((kind, section(&elf, blob::SECTION).unwrap_or_default().into()))
}

fn kind_and_models(path: &Path) -> io::Result<Option<(BinaryKind, Vec<u8>)>> {
    let file = ReadCache::new(File::open(path)?);
    let Ok(archive) = ArchiveFile::parse(&file) else { return Ok(object_models(&file)) };
    let mut all_models = Vec::new();
    for member in archive.members().map_while(Result::ok) {
        let (offset, size) = member.file_range();
        let found = if member.is_thin() {
            // A thin archive holds only the names of its objects.
            let member_path = path.with_file_name(&*String::from_utf8_lossy(member.name()));
            let object =
                log_failure(File::open(&member_path), format_args!("{} is skipped", member_path.display()));
            object.and_then(|object| object_models(&ReadCache::new(object)))
        } else {
            object_models(file.range(offset, size))
        };
        all_models.extend(found.into_iter().flat_map(|(_, models)| models));
    }
    Ok(Some((BinaryKind::Archive, all_models)))
}

/// The read-only data of an ELF file, which holds its string literals. Any other file has none.
pub(crate) fn constants(path: &Path) -> Vec<u8> {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return Vec::new() };
    object::File::parse(&file).ok().and_then(|elf| section(&elf, ".rodata")).unwrap_or_default().into()
}

/// The names of the functions and variables that an ELF file takes from shared libraries. Any other file has
/// none.
pub(crate) fn imports(path: &Path) -> Vec<String> {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return Vec::new() };
    let Ok(elf) = object::File::parse(&file) else { return Vec::new() };
    let undefined = elf.dynamic_symbols().filter(ObjectSymbol::is_undefined);
    undefined.filter_map(|symbol| Some(symbol.name().ok()?.into())).collect()
}

/// The runtime library that a program or library was linked with. It is put back if it has gone from the
/// cache.
pub(crate) fn restored_runtime(binary: &Path) -> Result<Option<PathBuf>> {
    let Ok(file) = File::open(binary).map(ReadCache::new) else { return Ok(None) };
    let Ok(elf) = object::File::parse(&file) else { return Ok(None) };
    let Some(copy) = section(&elf, spare_copy::SECTION).and_then(SpareCopy::parse) else { return Ok(None) };
    let write = || {
        ensure!(copy.path.ends_with(spare_copy::LIBRARY), "its path is damaged");
        let folder = copy.path.parent().context("its path is damaged")?;
        fs::create_dir_all(folder)?;
        let library = copy.library().context("the copy is damaged")?;
        anyhow::Ok(write_atomically(copy.path, FileAccess::Executable, &[&library])?)
    };
    if !copy.path.exists() {
        tracing::debug!("putting back {} from the copy in {}", copy.path.display(), binary.display());
        write().with_context(|| {
            let (binary, runtime) = (binary.display(), copy.path.display());
            format!(
                "{binary} needs {runtime}, which is gone and can't be put back; link it again with vali-cc"
            )
        })?;
    }
    Ok(Some(copy.path.into()))
}
