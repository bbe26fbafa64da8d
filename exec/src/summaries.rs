//! Keeps each run's summary in the store, so that a report evaluates only the runs that are new.
//!
//! A file is the hash of the rest, and then JSON. Its key is in that hash, so one that is out of date looks
//! like one that is damaged, and both are made again. Nothing is lost without them.

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use vali_elem::View;
use vali_eval::{Events, Finding, Layouts, Run, Summary};

use crate::Store;
use crate::store::entries;

pub(crate) const FOLDER: &str = "summaries";
const EXTENSION: &str = "summary";
const FORMAT: u32 = 1;

pub struct Summaries {
    folder: PathBuf,
    writes: bool,
    /// Tells this build of vali from others, which may evaluate differently.
    build: u64,
}

/// What some runs come to.
#[derive(Default)]
pub struct Summed<'a> {
    /// Those of each run in turn.
    pub jobs: Vec<Events<'a>>,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Also one that a killed vali left half written.
pub(crate) fn is_summary(name: &str) -> bool {
    name.rsplit('.').next() == Some(EXTENSION)
}

impl Summaries {
    /// Unless it `writes`, the store stays as it is.
    pub fn of(store: &Store, writes: bool) -> Summaries {
        let program = std::env::current_exe().and_then(fs::metadata).ok();
        let build =
            hash((FORMAT, env!("CARGO_PKG_VERSION"), program.map(|own| (own.len(), own.modified().ok()))));
        Summaries { folder: store.path.join(FOLDER), writes, build }
    }

    /// Evaluates those of `runs` that have no summary for `view`, and keeps theirs.
    pub fn sum<'a>(&self, runs: &'a [Run], layouts: &'a Layouts<'a>, view: &View) -> Result<Summed<'a>> {
        let one = |run: &'a Run| self.one(run, layouts, view);
        let short: Vec<_> = runs.par_iter().map(|run| (!run.is_long()).then(|| one(run))).collect();
        let mut all = Summed::default();
        for (run, own) in runs.iter().zip(short) {
            let own =
                own.unwrap_or_else(|| one(run)).with_context(|| format!("cannot evaluate run {}", run.id))?;
            all.jobs.extend(own.jobs);
            all.findings.extend(own.findings);
            all.warnings.extend(own.warnings);
        }
        Ok(all)
    }

    fn one<'a>(&self, run: &'a Run, layouts: &'a Layouts<'a>, view: &View) -> Option<Summed<'a>> {
        let way = hash((view.ranks.is_some(), view.context, view.k, view.max_depth)) as u32;
        let path = self.folder.join(format!("{}.{way:08x}.{EXTENSION}", run.id));
        let key = Summary::key(run, layouts, view).map(|key| (self.build, key));
        if let Some((jobs, findings)) = key.and_then(|key| read(&path, key)?.recall(run, layouts)) {
            return Some(Summed { jobs, findings, warnings: Vec::new() });
        }
        let mut summary = Summary::of(run, layouts, view);
        let warnings = std::mem::take(&mut summary.warnings);
        if let Some(key) = key.filter(|_| self.writes && warnings.is_empty()) {
            // A store that is full or read-only is only slower.
            let _ = self.write(&path, key, &summary);
        }
        let (jobs, findings) = summary.recall(run, layouts)?;
        Some(Summed { jobs, findings, warnings })
    }

    fn write(&self, path: &Path, key: (u64, u64), summary: &Summary) -> Result<()> {
        let json = serde_json::to_vec(summary)?;
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        anyhow::ensure!(limit.is_none_or(|limit| json.len() as u64 + 8 <= limit), "it would raise SIGXFSZ");
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::Builder::new()
            .suffix(&format!(".{EXTENSION}"))
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(&self.folder)?;
        file.write_all(&hash((key, &json[..])).to_le_bytes())?;
        file.write_all(&json)?;
        Ok(file.persist(path).map(drop)?)
    }

    /// Removes those of runs that are no longer among `runs`.
    pub fn keep_only(&self, runs: &[Run]) {
        let ids = HashSet::<&str>::from_iter(runs.iter().map(|run| &*run.id));
        for path in entries(&self.folder).into_iter().filter(|_| self.writes) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if is_summary(&name) && name.rsplitn(3, '.').nth(2).is_none_or(|id| !ids.contains(id)) {
                let _ = fs::remove_file(&path);
            }
        }
    }
}

fn read(path: &Path, key: (u64, u64)) -> Option<Summary> {
    let bytes = fs::read(path).ok()?;
    let (sum, json) = bytes.split_first_chunk()?;
    (u64::from_le_bytes(*sum) == hash((key, json))).then(|| serde_json::from_slice(json).ok())?
}
