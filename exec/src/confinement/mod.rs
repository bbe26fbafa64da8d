//! Keeps a job from changing anything outside its scratch folder.
//!
//! Three parts work together. The kernel enforces the limit on each rank (`enforcement`). A monitor beside
//! the rank sees each system call that would change a file (`monitor`), so that vali knows which path was
//! refused, and can copy a file of the working folder before it is changed (`policy`). A job on one host
//! also gets a network of its own (`network`).

pub(crate) mod enforcement;
pub(crate) mod monitor;
pub(crate) mod network;
pub(crate) mod policy;
mod system_calls;

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// What the user has said about confining jobs. The default confines them to their scratch folders.
#[derive(Clone, Debug, Default, Hash)]
pub struct Confinement {
    pub(crate) is_off: bool,
    /// Canonical paths of the further folders that jobs may change.
    pub(crate) writable: Vec<PathBuf>,
}

impl Confinement {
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

/// The first thing that a job tried to do and was not allowed to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Violation {
    /// It tried to create, change or delete the file at this path.
    Write(String),
    /// It tried to connect to this address.
    Connection(String),
}

impl Violation {
    /// What the job tried, followed by the option that would allow it.
    pub fn with_remedy(&self) -> String {
        format!("{self}; {}", self.remedy())
    }

    /// The option that would allow it, as a clause.
    fn remedy(&self) -> String {
        match self {
            Violation::Write(path) => {
                let folder = std::path::Path::new(path).parent().unwrap_or(path.as_ref()).to_string_lossy();
                let quoted = shlex::try_quote(&folder).unwrap_or(folder.clone());
                format!("--writable {quoted} lets every job change that folder")
            }
            Violation::Connection(_) => "--unconfined lets jobs use the network, and write anywhere".into(),
        }
    }
}

/// A predicate whose subject is the job, such as "tries to change /data/0.dat, outside its scratch folder".
impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Violation::Write(path) => write!(f, "tries to change {path}, outside its scratch folder"),
            Violation::Connection(address) => write!(f, "tries to connect to {address}"),
        }
    }
}
