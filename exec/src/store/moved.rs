//! The `.moved` file beside a merged run or model, which says where the folders that it names are now. Traces
//! and models keep their recorded paths, since those are part of their hashes, and the moves are applied on
//! reading.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vali_model::{Move, Moves};
use vali_runtime_shim::trace::Trace;

use super::layout::ensure_format;

pub(crate) const EXTENSION: &str = "moved";
const FORMAT: u32 = 1;

/// Where the folders that a merged run or model names are now.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(title = "A .moved file in the store")]
pub(super) struct MovedFile {
    /// The version of this file's format.
    #[schemars(extend("const" = FORMAT))]
    format: u32,
    /// The moves, which apply one after another.
    #[serde(default)]
    moves: Vec<StoredMove>,
}

/// What was in one folder is now in another.
#[derive(Serialize, Deserialize, JsonSchema)]
struct StoredMove {
    /// The folder's absolute path as it was.
    from: String,
    /// The folder's absolute path after the move.
    to: String,
}

/// The path of the `.moved` file for a run's folder.
pub(crate) fn of_run(folder: &Path) -> PathBuf {
    folder.join("run").with_extension(EXTENSION)
}

/// The path of the `.moved` file for a model.
pub(crate) fn of_model(model: &Path) -> PathBuf {
    model.with_extension(EXTENSION)
}

/// Reads a `.moved` file. Without one, nothing has moved.
pub(crate) fn read(path: &Path) -> Result<Moves> {
    let read = || -> Result<_> {
        let file: MovedFile = match fs::read(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Moves::default());
            }
            bytes => serde_json::from_slice(&bytes?)?,
        };
        ensure_format(file.format, FORMAT)?;
        Ok(Moves(file.moves.into_iter().map(|StoredMove { from, to }| Move { from, to }).collect()))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a `.moved` file, unless nothing has moved.
pub(crate) fn write(path: &Path, moves: Moves) -> Result<()> {
    if moves.0.is_empty() {
        return Ok(());
    }
    let moves = moves.0.into_iter().map(|Move { from, to }| StoredMove { from, to }).collect();
    fs::write(path, serde_json::to_vec_pretty(&MovedFile { format: FORMAT, moves })?)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Changes every path in a trace to where it is now.
pub(crate) fn apply(moves: &Moves, trace: &mut Trace) {
    let modules = trace.units.iter_mut().filter_map(|unit| unit.module.as_mut());
    let folder = trace.start.as_mut().map(|start| &mut start.folder);
    for path in modules.chain(folder).chain([&mut trace.executable]) {
        *path = moves.path(path);
    }
    trace.races = moves.text(&trace.races);
    let frames = trace.crash.iter_mut().flat_map(|crash| &mut crash.frames);
    for source in frames.filter_map(|frame| frame.source.as_mut()) {
        source.file = moves.path(Path::new(&source.file)).to_string_lossy().into();
    }
}
