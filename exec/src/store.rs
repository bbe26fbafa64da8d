//! The folder that holds runs and the models of their programs. `docs/formats.md` describes it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use vali_eval::{Ending, Finding, Run};
use vali_runtime_shim::format::{self, store};
use vali_runtime_shim::trace;

use crate::{ctest, recordings};

pub(crate) const MANIFEST: &str = "run.json";
pub(crate) const INPUT: &str = "stdin";
/// Of an empty file, named after a job that was ended for a deadlock while its command went on.
pub(crate) const STALLED: &str = "stalled";
const FORMAT: u32 = 1;

pub struct Store {
    pub path: PathBuf,
}

/// What vali knows of a run beyond its traces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u32,
    pub name: Option<String>,
    pub command: Vec<String>,
    /// Absent for a command that starts its own jobs.
    pub ranks: Option<u32>,
    pub started: u64,
    pub ending: Option<Ending>,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub setting: Setting,
}

/// What a replay needs besides the command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setting {
    pub folder: Option<String>,
    pub threads: Option<u32>,
    /// The user's `--launcher`.
    pub launcher: Option<String>,
}

/// How to start a recorded job again.
pub struct Origin {
    pub command: Vec<OsString>,
    pub setting: Setting,
    /// The copy of its standard input.
    pub input: Option<PathBuf>,
}

/// A run that is being recorded.
pub struct Recording {
    pub id: String,
    pub(crate) store: PathBuf,
    pub(crate) folder: PathBuf,
    manifest: Manifest,
    /// The store could not be written when the run began.
    pub(crate) has_failed: bool,
}

impl Store {
    pub fn locate() -> Result<Store> {
        Ok(Store { path: store::locate().context("cannot find the working folder")? })
    }

    pub(crate) fn runs(&self) -> PathBuf {
        self.path.join(store::RUNS)
    }

    pub fn begin(
        &self,
        name: Option<String>,
        command: Vec<String>,
        ranks: Option<u32>,
        setting: Setting,
    ) -> Result<Recording> {
        let (recording, begun) = self.begin_anyway(name, command, ranks, setting);
        begun.map(|()| recording)
    }

    /// For a job of the user's own, which runs whether or not the store can be written.
    pub fn begin_anyway(
        &self,
        name: Option<String>,
        command: Vec<String>,
        ranks: Option<u32>,
        setting: Setting,
    ) -> (Recording, Result<()>) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let id = format!("{:x}{:06x}", now.as_secs(), fastrand::u32(..1 << 24));
        let folder = self.runs().join(&id);
        let manifest = Manifest {
            format: FORMAT,
            name,
            command,
            ranks,
            setting,
            started: now.as_nanos() as u64,
            ..Manifest::default()
        };
        let begun = fs::create_dir_all(self.runs())
            .and_then(|()| fs::create_dir(&folder))
            .with_context(|| format!("cannot write to the store {}", self.path.display()))
            .and_then(|()| manifest.write(&folder));
        (Recording { id, store: self.path.clone(), folder, manifest, has_failed: begun.is_err() }, begun)
    }

    /// The run with this id, or the latest with this name. Only its own folder is read.
    pub fn find(&self, wanted: &str) -> Result<(Run, Origin)> {
        let is_named = |folder: &PathBuf| {
            Manifest::read(folder)
                .ok()
                .flatten()
                .filter(|own| own.name.as_deref() == Some(wanted))
                .map(|own| own.started)
        };
        let folders = entries(&self.runs());
        let by_id = folders
            .iter()
            .find(|folder| folder.file_name().is_some_and(|id| wanted.split('.').next() == id.to_str()));
        let by_name = folders
            .iter()
            .filter_map(|folder| Some((is_named(folder)?, folder)))
            .max()
            .map(|(_, folder)| folder);
        let may_hold = |folder: &&PathBuf| {
            folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(store::DIRECT))
                || trace_files(folder).iter().any(|trace| job_name(trace).as_deref() == Some(wanted))
        };
        let found =
            by_id.or(by_name).into_iter().chain(folders.iter().rev().filter(may_hold)).find_map(|folder| {
                let mut runs = recordings::read_folder(folder, &mut Vec::new()).into_iter();
                Some((runs.rfind(|run| run.id == wanted || run.name.as_deref() == Some(wanted))?, folder))
            });
        let (run, folder) = found.with_context(|| {
            format!("there is no run `{wanted}` in {}; `vali runs` lists them", self.path.display())
        })?;

        let manifest = Manifest::read(folder)?.unwrap_or_default();
        let first = run.job().and_then(|job| job.traces.first());
        let start = first.and_then(|trace| trace.start.clone());
        let input = Some(folder.join(INPUT)).filter(|path| path.exists());
        let origin = match (manifest.ranks, first.zip(start)) {
            (Some(_), _) => Origin {
                command: manifest.command.iter().map(OsString::from).collect(),
                setting: manifest.setting,
                input,
            },
            // Of a command that starts its own jobs, only that one job is repeated.
            (None, Some((trace, start))) => Origin {
                command: [trace.executable.clone().into()]
                    .into_iter()
                    .chain(start.arguments.into_iter().skip(1))
                    .collect(),
                setting: Setting {
                    folder: Some(start.folder.to_string_lossy().into()),
                    threads: start.threads,
                    launcher: None,
                },
                input,
            },
            (None, None) => anyhow::bail!("the run `{wanted}` does not say how it was started"),
        };
        Ok((run, origin))
    }

    /// For a run that turned out not to be worth keeping.
    pub fn remove(&self, run: &str) {
        if !run.is_empty() {
            let _ = fs::remove_dir_all(self.runs().join(run));
        }
    }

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

impl Manifest {
    /// `None` for the folder of jobs that vali did not start.
    pub(crate) fn read(folder: &Path) -> Result<Option<Manifest>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = folder.join(MANIFEST);
        let read = || {
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                bytes => bytes?,
            };
            let version = serde_json::from_slice::<Versioned>(&bytes)?.format;
            ensure!(version == FORMAT, "it has format {version}, and this vali reads {FORMAT}");
            Ok(Some(serde_json::from_slice(&bytes)?))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// A reader finds the old file or the new one, never a part.
    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let (partial, path) = (folder.join(format!("{MANIFEST}.new")), folder.join(MANIFEST));
        let write = || {
            let mut file = File::create(&partial)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            fs::rename(&partial, &path)
        };
        let written = write().inspect_err(|_: &io::Error| drop(fs::remove_file(&partial)));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Recording {
    /// Call it once every process of the run has ended.
    pub fn finish(&mut self, ending: Ending) -> Result<()> {
        // A trace that can't be sealed is still as readable as it was.
        trace_files(&self.folder).iter().for_each(|path| _ = seal(path));
        files_with_extension(&self.folder, format::UNREAD).iter().for_each(|note| _ = fs::remove_file(note));
        ctest::name_jobs(&self.folder, self.manifest.name.is_some());
        self.manifest.ending = Some(ending);
        self.manifest.write(&self.folder)
    }

    /// Whether the user has been told that the recording stopped.
    pub fn has_warned(&self) -> bool {
        self.has_failed || has_file(&self.folder, format::WARNED)
    }

    /// Keeps what the program has read of its standard input. In a store that can't take it, there is no copy.
    pub(crate) fn keep_input(&self, bytes: &[u8]) {
        let path = self.folder.join(INPUT);
        let _ = fs::write(&path, bytes).or_else(|_| fs::remove_file(&path));
    }

    pub(crate) fn mark_stalled(&self, job: u32) {
        let _ = File::create(self.folder.join(format!("{job}.{STALLED}")));
    }

    pub(crate) fn stalled(&self) -> Vec<u32> {
        stalled_jobs(&self.folder)
    }

    /// One run for each job, unless ranks were asked for. One that is too long to read stays an outline.
    pub fn read(&self, warnings: &mut Vec<String>) -> Vec<Run> {
        let outlines = recordings::outline_folder(&self.folder, warnings);
        outlines.into_iter().map(|run| run.read_whole(warnings).unwrap_or(run)).collect()
    }

    /// For a run that recorded nothing.
    pub fn discard(self) {
        let _ = fs::remove_dir_all(self.folder);
    }
}

pub(crate) fn stalled_jobs(folder: &Path) -> Vec<u32> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.strip_suffix(STALLED)?.strip_suffix('.')?.parse().ok()).collect()
}

/// In order. A folder that can't be read has none.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths =
        Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
    paths.sort();
    paths
}

pub(crate) fn has_file(folder: &Path, extension: &str) -> bool {
    let mut all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.any(|entry| entry.path().extension().is_some_and(|own| own == extension))
}

pub(crate) fn files_with_extension(folder: &Path, wanted: &str) -> Vec<PathBuf> {
    let mut files = entries(folder);
    files.retain(|path| path.extension().is_some_and(|extension| extension == wanted));
    files
}

pub(crate) fn trace_files(folder: &Path) -> Vec<PathBuf> {
    files_with_extension(folder, format::EXTENSION)
}

/// The name of the test that started a trace's job, if that is known.
pub(crate) fn job_name(trace: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(trace.with_extension(format::NAME)).ok()?).into())
}

fn seal(path: &Path) -> Result<()> {
    let (header, length) = trace::seal(&fs::read(path)?)?;
    let file = File::options().write(true).open(path)?;
    file.write_all_at(&header, 0)?;
    Ok(file.set_len(length)?)
}
