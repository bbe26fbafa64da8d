//! `run.json`, which holds what vali knows of a run beyond its traces. Jobs that vali did not start have
//! none. The comments on the stored types are the descriptions in `docs/schemas/run.json`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vali_eval::{Ending, Finding};

use super::layout::{MANIFEST, Store, ensure_format};
use crate::system::files::{FileAccess, write_atomically};

pub(super) const FORMAT: u32 = 1;

/// What vali knows of a run beyond its traces.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "run.json in the store")]
pub(crate) struct Manifest {
    /// The version of this file's format.
    #[schemars(extend("const" = FORMAT))]
    pub format: u32,
    /// The name that the user or a generator gave the run.
    pub name: Option<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How many ranks vali asked for. It is null for a command that starts its own jobs.
    pub ranks: Option<u32>,
    /// When the run began, in nanoseconds since 1970.
    pub started: u64,
    /// How the command ended. It is null while it runs, and if vali was killed.
    pub ending: Option<Ending>,
    /// The findings that the traces alone don't show, such as a race that took two runs to establish.
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub setting: RunSetting,
}

/// What a replay needs besides the command.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunSetting {
    /// The working folder.
    pub folder: Option<String>,
    /// The number of OpenMP threads, if one was set.
    pub threads: Option<u32>,
    /// The user's `--launcher`.
    pub launcher: Option<String>,
    /// Whether vali chose the run's input, as under `gen` or `test`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_trial: bool,
    /// The variables that vali set as a part of the input.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    /// The files that had other contents than the user's. Such a run can't be replayed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<String>,
}

impl Manifest {
    /// Reads the manifest in a run's folder. It is `None` for a folder of jobs that vali did not start.
    pub(crate) fn read(folder: &Path) -> Result<Option<Manifest>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = folder.join(MANIFEST);
        let read = || -> Result<_> {
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                bytes => bytes?,
            };
            // The version is checked first, since another format may not parse.
            ensure_format(serde_json::from_slice::<Versioned>(&bytes)?.format, FORMAT)?;
            Ok(Some(serde_json::from_slice(&bytes)?))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(MANIFEST);
        write_atomically(&path, FileAccess::Usual, &[&serde_json::to_vec_pretty(self)?])
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Store {
    /// Adds a finding to the run that it names.
    pub fn add_finding(&self, finding: &Finding) -> Result<()> {
        let folder = self.runs().join(&finding.run);
        let mut manifest =
            Manifest::read(&folder)?.with_context(|| format!("the run {} is gone", finding.run))?;
        // A campaign that resumes comes to its findings again.
        manifest.findings.retain(|known| known != finding);
        manifest.findings.push(finding.clone());
        manifest.write(&folder)
    }
}
