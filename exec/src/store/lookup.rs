//! Finds one run by its id or name, with all that `vali replay` needs to start it again.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use vali_eval::Run;
use vali_runtime_shim::format::store;

use super::layout::{INPUT, Store, job_name, trace_files};
use super::manifest::{Manifest, RunSetting};
use super::run_folder;
use crate::system::files::{entries, log_failure};

/// How to start a recorded job again.
pub struct ReplayCommand {
    pub command: Vec<OsString>,
    pub setting: RunSetting,
    /// The copy of its standard input.
    pub input: Option<PathBuf>,
}

/// The folders that may hold the run `wanted`, the likeliest first. The iterator is lazy, since its end opens
/// many files.
fn candidate_folders<'a>(folders: &'a [PathBuf], wanted: &'a str) -> impl Iterator<Item = &'a PathBuf> {
    // The second job of the run `ID` has the id `ID.2`.
    let has_id =
        |folder: &&PathBuf| folder.file_name().is_some_and(|id| wanted.split('.').next() == id.to_str());
    let start_if_named = |folder: &'a PathBuf| {
        let manifest = log_failure(Manifest::read(folder), "a run's name is unknown")??;
        (manifest.name.as_deref() == Some(wanted)).then_some((manifest.started, folder))
    };
    let latest_named = folders.iter().filter_map(start_if_named).max().map(|(_, folder)| folder);
    // A job that vali did not start, or that ctest did, has its name beside its traces.
    let may_hold_job = move |folder: &&PathBuf| {
        folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(store::DIRECT))
            || trace_files(folder).iter().any(|trace| job_name(trace).as_deref() == Some(wanted))
    };
    folders.iter().find(has_id).or(latest_named).into_iter().chain(folders.iter().rev().filter(may_hold_job))
}

impl Store {
    /// The run with this id, or the latest with this name. Only its own folder is read.
    pub fn find(&self, wanted: &str) -> Result<(Run, ReplayCommand)> {
        let folders = entries(&self.runs());
        let found = candidate_folders(&folders, wanted).find_map(|folder| {
            let mut runs = run_folder::read_logging_warnings(folder).into_iter();
            Some((runs.rfind(|run| run.id == wanted || run.name.as_deref() == Some(wanted))?, folder))
        });
        let (run, folder) = found.with_context(|| {
            format!("there is no run `{wanted}` in {}; `vali runs` lists them", self.path.display())
        })?;
        let Some(origin) = replay_command(&run, folder)? else {
            bail!("the run `{wanted}` does not say how it was started");
        };
        Ok((run, origin))
    }
}

fn replay_command(run: &Run, folder: &Path) -> Result<Option<ReplayCommand>> {
    let manifest = Manifest::read(folder)?.unwrap_or_default();
    let input = Some(folder.join(INPUT)).filter(|path| path.exists());
    if manifest.ranks.is_some() {
        let command = manifest.command.iter().map(OsString::from).collect();
        return Ok(Some(ReplayCommand { command, setting: manifest.setting, input }));
    }
    // Of a command that starts its own jobs, only this one job is repeated, as its first trace describes it.
    let Some(trace) = run.main_job().and_then(|job| job.traces.first()) else { return Ok(None) };
    let Some(start) = trace.start.clone() else { return Ok(None) };
    let mut command = vec![trace.executable.clone().into()];
    command.extend(start.arguments.into_iter().skip(1));
    let setting = RunSetting {
        folder: Some(start.folder.to_string_lossy().into()),
        threads: start.threads,
        ..RunSetting::default()
    };
    Ok(Some(ReplayCommand { command, setting, input }))
}
