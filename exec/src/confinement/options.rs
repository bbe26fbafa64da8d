//! The options `--writable` and `--unconfined`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::enforcement;

/// What the user has said about confining jobs. The default confines them to their scratch folders.
#[derive(Clone, Debug, Default, Hash)]
pub struct Confinement {
    pub(crate) is_off: bool,
    /// Canonical paths of the further folders that jobs may change.
    pub(crate) writable: Vec<PathBuf>,
}

impl Confinement {
    /// It fails unless each of `writable` is an existing folder. `is_off` is `--unconfined`.
    pub fn new(writable: &[PathBuf], is_off: bool) -> Result<Confinement> {
        let canonical = |folder: &PathBuf| {
            let path = folder
                .canonicalize()
                .with_context(|| format!("cannot find the --writable folder {}", folder.display()))?;
            ensure!(path.is_dir(), "--writable takes a folder, and {} is a file", folder.display());
            Ok(path)
        };
        Ok(Confinement { is_off, writable: writable.iter().map(canonical).collect::<Result<_>>()? })
    }

    /// Names what confines writes on this host, or says why nothing can.
    pub fn mechanism() -> Result<&'static str> {
        Ok(enforcement::available()?.name())
    }
}
