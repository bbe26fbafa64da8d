//! One run of a candidate: in a scratch folder, under limits, with each rank's output apart.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::Hash;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use vali_eval::{Ending, Schedule};
use vali_runtime_shim::format::{env, store};
use xxhash_rust::xxh3::Xxh3;

use crate::campaign::Home;
use crate::store::entries;
use crate::workspace::Workspace;
use crate::{Invocation, Launch, Launcher, Limits, Recording, Setting, Store};
use crate::{interrupted, jail, launcher, slurm};

/// Starts a rank. Launchers mix the ranks' lines, and MPICH's fails if input is left unread, so each
/// rank gets files instead. Its first argument is their folder. No file may grow past 2 GiB.
const RANK_SCRIPT: &str = r#"files=$1; shift
rank=${PMI_RANK:-${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${SLURM_PROCID:-0}}}}
if [ "$rank" = 0 ]; then input=$files/stdin; else input=/dev/null; fi
ulimit -c 0; ulimit -f 4194304 2>/dev/null
if [ -n "$VALI_DATA_LIMIT" ]; then ulimit -d "$VALI_DATA_LIMIT" 2>/dev/null; fi
exec "$@" <"$input" >>"$files/$rank.out""#;
/// Goes first on other hosts, whose names may be in the output.
const HOST_SCRIPT: &str = r#"true >"$1/$(uname -n).host""#;
/// A scheduler signals a job's steps a moment before the script that vali runs in.
const SIGNAL_DELAY: Duration = Duration::from_millis(300);

/// What the trials of one program share.
pub(crate) struct Site {
    pub program: PathBuf,
    pub workspace: Workspace,
    /// Of the program and the files that it is given.
    pub hash: u128,
    pub scratch: TempDir,
    pub home: Option<Arc<Home>>,
    pub is_abandoned: AtomicBool,
}

/// A trial that is yet to run. Its fields are those of its [`crate::Sandbox`].
pub struct Order {
    pub(crate) site: Arc<Site>,
    pub(crate) invocation: Invocation,
    pub(crate) schedule: Schedule,
    pub(crate) limits: Limits,
    pub(crate) label: String,
    pub launcher: Launcher,
    pub environment: Vec<(&'static str, String)>,
    pub data_limit: Option<u64>,
    pub is_jailed: bool,
    /// What the harness of unit tests allows each of them.
    pub test_time: Option<Duration>,
}

/// See [`crate::Trial`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Note {
    /// The id of its run.
    pub run: String,
    pub ending: Ending,
    pub accidents: Vec<String>,
    pub messages: String,
    pub elapsed: Duration,
    pub peak_memory: u64,
}

/// All that a trial left, before it is in any store.
pub(crate) struct Finished {
    pub note: Note,
    pub outputs: Vec<Vec<u8>>,
    /// Those of its run's folder, by name.
    pub files: Vec<(String, Vec<u8>)>,
    /// A folder with the models that they need.
    pub models: PathBuf,
}

impl Finished {
    pub fn is_cut_short(&self) -> bool {
        matches!(self.note.ending, Ending::Interrupted(_))
    }
}

impl Site {
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn store(&self, name: &str) -> Store {
        Store { path: self.scratch.path().join(name) }
    }
}

/// Jailed code may have left links and pipes.
fn plain_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    entries(folder).into_iter().filter(|path| path.symlink_metadata().is_ok_and(|own| own.is_file()))
}

/// Adds those that are missing.
pub(crate) fn copy_models(from: &Path, to: &Path) -> io::Result<()> {
    for model in plain_files(from).filter(|path| path.extension().is_some_and(|own| own == "unit")) {
        let target = to.join(model.file_name().unwrap_or_default());
        if !target.exists() {
            let partial = target.with_extension(format!("{:016x}", fastrand::u64(..)));
            fs::create_dir_all(to)?;
            fs::copy(&model, &partial).inspect_err(|_| _ = fs::remove_file(&partial))?;
            fs::rename(partial, target)?;
        }
    }
    Ok(())
}

impl Order {
    /// How soon a standstill is noticed changes no result, and follows the speed of the latest trials.
    pub(crate) fn hash(&self) -> u128 {
        let (Limits { time, polling_waits, memory, disk, .. }, mut hasher) = (self.limits, Xxh3::new());
        (self.site.hash, &self.label, &self.invocation, &self.schedule, &self.launcher.words)
            .hash(&mut hasher);
        (&self.environment, self.data_limit, self.is_jailed, self.test_time).hash(&mut hasher);
        (time, polling_waits, memory, disk).hash(&mut hasher);
        hasher.digest128()
    }

    /// How much slower it may be as one of `crowd` on this host's cores.
    fn slowdown(&self, crowd: usize) -> f64 {
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        let load = f64::from(self.invocation.ranks) * f64::from(self.invocation.threads.unwrap_or(1)) / cores;
        if self.launcher.is_remote() { 1.0 } else { (crowd as f64 * load).max(1.0) / load.max(1.0) }
    }

    fn begin(&self) -> Result<Recording> {
        let Site { program, workspace, .. } = &*self.site;
        let Invocation { ranks, threads, arguments, stdin } = &self.invocation;
        let shown = [program.to_string_lossy().into_owned()].into_iter().chain(arguments.iter().cloned());
        let setting = Setting {
            folder: Some(workspace.folder.to_string_lossy().into()),
            threads: *threads,
            launcher: self.launcher.named.clone(),
        };
        // To name a run, vali starts the ctest that a note in its folder gives, and jailed code can write there.
        let recording =
            self.site.store("store").begin(Some("trial".into()), shown.collect(), Some(*ranks), setting)?;
        fs::write(recording.input(), stdin)
            .with_context(|| format!("cannot write to {}", recording.store.display()))?;
        Ok(recording)
    }

    /// `files` is the folder of its input and output.
    fn launch<'a>(&'a self, files: &'a Path, recording: &'a Recording, crowd: usize) -> Result<Launch<'a>> {
        let mut starter = self.launcher.clone();
        let script =
            if starter.is_remote() { format!("{HOST_SCRIPT}\n{RANK_SCRIPT}") } else { RANK_SCRIPT.into() };
        let mut words: Vec<OsString> =
            vec!["/bin/sh".into(), "-c".into(), script.into(), "sh".into(), files.into()];
        words.push((&self.site.program).into());
        words.extend(self.invocation.arguments.iter().map(OsString::from));
        if self.is_jailed {
            let inner = if starter.words.is_empty() { &mut words } else { &mut starter.words };
            inner.splice(0..0, jail::prefix(&[self.site.scratch.path()])?);
        }
        let Invocation { ranks, threads, .. } = self.invocation;
        let mut launch = Launch::new(&words, Some((&starter, ranks)), threads, recording)?;
        launch.launcher = Some(self.launcher.clone());

        let (command, slowdown) = (&mut launch.command, self.slowdown(crowd));
        command.envs(self.environment.iter().cloned());
        command.envs(self.data_limit.map(|bytes| ("VALI_DATA_LIMIT", (bytes >> 10).to_string())));
        if let Some(time) = self.test_time.map(|time| time.mul_f64(slowdown)) {
            command.env("VALI_TEST_TIMEOUT", time.as_secs_f64().to_string());
            command.env("VALI_CASE_MILLISECONDS", time.as_millis().to_string());
        }
        command.env(env::SCHEDULE, files.join("schedule")).env("VALI_DIGESTS", "1");
        // Open MPI doesn't linger after an abort.
        command.env("OMPI_MCA_odls_base_sigkill_timeout", "0");
        launcher::prepare(command, true);
        if crowd > 1 && self.launcher.is_slurm() {
            slurm::share_allocation(command);
        }
        launch.check_buffers();
        let Limits { time, stall, polling_waits, .. } = self.limits;
        launch.limits = Limits {
            time: time.map(|time| time.mul_f64(slowdown)),
            stall: stall.map(|stall| if polling_waits { stall.mul_f64(slowdown) } else { stall }),
            ..self.limits
        };
        (launch.outputs, launch.is_abandoned) = (Some(files), Some(&self.site.is_abandoned));
        Ok(launch)
    }

    /// Runs it, as one of `crowd` at a time.
    pub(crate) fn execute(&self, crowd: usize) -> Result<Finished> {
        let trial = tempfile::tempdir_in(&self.site.scratch).context("cannot create a scratch folder")?;
        let [files, temporary] = ["files", "tmp"].map(|name| trial.path().join(name));
        let folder = self.site.workspace.copy_to(&trial.path().join("root"))?;
        let prepare = || {
            [&files, &temporary].into_iter().try_for_each(fs::create_dir)?;
            fs::write(files.join("stdin"), &self.invocation.stdin)?;
            fs::write(files.join("schedule"), self.schedule.for_shim())?;
            File::options().append(true).create(true).open(files.join("messages"))
        };
        let messages = prepare().with_context(|| format!("cannot write to {}", trial.path().display()))?;
        let mut recording = self.begin()?;
        let mut launch = self.launch(&files, &recording, crowd)?;
        let (silence, _open) = launcher::silence()?;
        let command = launch.command.current_dir(&folder).env("PWD", &folder);
        command.stdin(silence).stdout(messages.try_clone()?).stderr(messages);
        if !self.launcher.is_remote() {
            // Open MPI's files go where they are removed even if it is killed.
            command.envs(
                ["TMPDIR", "OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory"]
                    .map(|name| (name, &temporary)),
            );
            // Probing for fast networks is two thirds of a short job's time.
            command.envs(std::env::var_os("OMPI_MCA_pml").is_none().then_some(("OMPI_MCA_pml", "ob1")));
        }
        let (mut ending, peak_memory, elapsed) = launch.run_timed()?;
        if self.launcher.is_remote() && matches!(ending, Ending::Exited(137 | 143)) {
            std::thread::sleep(SIGNAL_DELAY);
        }
        // The signal may be what ended it.
        ending = interrupted().map_or(ending, Ending::Interrupted);
        recording.finish(ending)?;

        let read = |path: &Path| {
            if ending == Ending::OverLimit { Vec::new() } else { fs::read(path).unwrap_or_default() }
        };
        let messages = String::from_utf8_lossy(&read(&files.join("messages"))).into_owned();
        let hosts = Vec::from_iter(
            entries(&files)
                .iter()
                .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".host")?.into())),
        );
        self.check_launcher(ending, &hosts, &messages)?;
        let own_host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let accidents = [self.site.program.to_string_lossy().into(), folder.to_string_lossy().into()];
        let accidents = Vec::from_iter(accidents.into_iter().chain(hosts).chain([own_host]));
        let kept = plain_files(&recording.folder)
            .filter(|path| ending != Ending::OverLimit || path.ends_with(crate::store::MANIFEST))
            .map(|path| {
                Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), fs::read(&path)?))
            });
        let finished = Finished {
            note: Note { run: recording.id.clone(), ending, accidents, messages, elapsed, peak_memory },
            outputs: (0..self.invocation.ranks)
                .map(|rank| read(&files.join(format!("{rank}.out"))))
                .collect(),
            files: kept.collect::<io::Result<_>>().context("cannot read a trial's traces")?,
            models: recording.store.join(store::MODELS),
        };
        recording.discard();
        Ok(finished)
    }

    /// A job that a scheduler refused or took away says nothing about the program.
    fn check_launcher(&self, ending: Ending, hosts: &[String], messages: &str) -> Result<()> {
        if !self.launcher.is_remote() || !matches!(ending, Ending::Exited(_)) {
            return Ok(());
        }
        let trouble = match slurm::cancellation(messages) {
            Some(line) => format!("ended the job: {line}"),
            None if hosts.is_empty() => {
                let said = Vec::from_iter(
                    messages.lines().filter(|line| line.contains(char::is_alphabetic)).take(3),
                );
                let folder = self.site.scratch.path().display();
                format!("started no rank that sees {folder}: {}", said.join("; "))
            }
            None => return Ok(()),
        };
        self.site.home.iter().for_each(|home| home.is_unfinished.store(true, Relaxed));
        bail!("{} {trouble}", self.launcher.words[0].display())
    }
}
