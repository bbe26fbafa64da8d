//! Keeps each run's [`Summary`], which is what evaluating the run has found, in the store. So a report
//! evaluates only the runs that are new.
//!
//! A file holds a checksum of eight bytes, and then JSON. The checksum also covers all that the summary
//! depends on, so a file that is out of date looks like a damaged one, and both are made again. Nothing is
//! lost without these files.

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use tracing::debug;
use vali_elem::View;
use vali_eval::{Events, Finding, Layouts, Run, Summary};

use super::layout::{SUMMARIES, Store};
use crate::system::files::{
    FileAccess, entries, is_partial_file, log_failed_removal, log_failure, write_atomically,
};

const EXTENSION: &str = "summary";
const FORMAT: u32 = 1;

/// The cache of summaries in one store.
pub struct Summaries {
    folder: PathBuf,
    /// Whether new summaries are stored, and old ones removed.
    writes: bool,
    /// Tells this build of vali from others, which may evaluate differently.
    build: u64,
}

/// The evaluation of some runs.
#[derive(Default)]
pub struct EvaluatedRuns<'a> {
    /// What happened in each job, in the order of the runs.
    pub jobs: Vec<Events<'a>>,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
}

/// All that a summary depends on: the build of vali, and [`Summary::key`].
type CacheKey = (u64, u64);

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Whether a file in the folder of summaries is one, or one that a killed vali left half written.
pub(crate) fn is_summary(name: &str) -> bool {
    name.rsplit('.').next() == Some(EXTENSION) || is_partial_file(name)
}

impl Summaries {
    /// Opens the cache. Unless it `writes`, the store stays as it is.
    pub fn of(store: &Store, writes: bool) -> Summaries {
        let program = std::env::current_exe().and_then(fs::metadata).ok();
        let build =
            hash((FORMAT, env!("CARGO_PKG_VERSION"), program.map(|file| (file.len(), file.modified().ok()))));
        Summaries { folder: store.path.join(SUMMARIES), writes, build }
    }

    /// The evaluation of all `runs`. Only those without an up-to-date summary for `view` are evaluated anew,
    /// and their summaries are stored if the cache `writes`.
    pub fn evaluate<'a>(
        &self,
        runs: &'a [Run],
        layouts: &'a Layouts<'a>,
        view: &View,
    ) -> Result<EvaluatedRuns<'a>> {
        let evaluate = |run: &'a Run| self.evaluate_run(run, layouts, view);
        // Short runs are evaluated side by side. Long ones take much memory, and are evaluated one at a time.
        let short: Vec<_> = runs.par_iter().map(|run| (!run.is_long()).then(|| evaluate(run))).collect();
        let mut all = EvaluatedRuns::default();
        for (run, evaluated) in runs.iter().zip(short) {
            let evaluated = evaluated
                .unwrap_or_else(|| evaluate(run))
                .with_context(|| format!("cannot evaluate run {}", run.id))?;
            all.jobs.extend(evaluated.jobs);
            all.findings.extend(evaluated.findings);
            all.warnings.extend(evaluated.warnings);
        }
        Ok(all)
    }

    fn evaluate_run<'a>(
        &self,
        run: &'a Run,
        layouts: &'a Layouts<'a>,
        view: &View,
    ) -> Option<EvaluatedRuns<'a>> {
        let view_hash = hash((view.ranks.is_some(), view.context, view.k, view.max_depth)) as u32;
        let path = self.folder.join(format!("{}.{view_hash:08x}.{EXTENSION}", run.id));
        let key = Summary::key(run, layouts, view).map(|key| (self.build, key));
        if let Some((jobs, findings)) = key.and_then(|key| read(&path, key)?.recall(run, layouts)) {
            return Some(EvaluatedRuns { jobs, findings, warnings: Vec::new() });
        }
        debug!("evaluating run {}, which has no summary that is up to date", run.id);
        let mut summary = Summary::of(run, layouts, view);
        let warnings = std::mem::take(&mut summary.warnings);
        if let Some(key) = key.filter(|_| self.writes && warnings.is_empty()) {
            // A store that is full or read-only is only slower.
            log_failure(
                self.write(&path, key, &summary),
                format_args!("the summary of run {} is not kept", run.id),
            );
        }
        let (jobs, findings) = summary.recall(run, layouts)?;
        Some(EvaluatedRuns { jobs, findings, warnings })
    }

    fn write(&self, path: &Path, key: CacheKey, summary: &Summary) -> Result<()> {
        let json = serde_json::to_vec(summary)?;
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        anyhow::ensure!(limit.is_none_or(|limit| json.len() as u64 + 8 <= limit), "it would raise SIGXFSZ");
        fs::create_dir_all(&self.folder)?;
        let checksum = hash((key, &json[..])).to_le_bytes();
        Ok(write_atomically(path, FileAccess::Usual, &[&checksum, &json])?)
    }

    /// Removes the summaries of all runs but these.
    pub fn keep_only(&self, runs: &[Run]) {
        if !self.writes {
            return;
        }
        let ids = HashSet::<&str>::from_iter(runs.iter().map(|run| &*run.id));
        for path in entries(&self.folder) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if is_summary(&name) && name.rsplitn(3, '.').nth(2).is_none_or(|id| !ids.contains(id)) {
                log_failed_removal(fs::remove_file(&path), &path);
            }
        }
    }
}

/// It is `None` for a file that is missing, damaged or out of date.
fn read(path: &Path, key: CacheKey) -> Option<Summary> {
    let bytes = fs::read(path).ok()?;
    let (checksum, json) = bytes.split_first_chunk()?;
    if u64::from_le_bytes(*checksum) != hash((key, json)) {
        return None;
    }
    serde_json::from_slice(json).ok()
}
