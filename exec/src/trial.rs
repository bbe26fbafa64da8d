//! One run of a candidate: in a scratch folder, under limits, with each rank's output apart.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::Hash;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use vali_eval::{Ending, Schedule};
use vali_runtime_shim::format::{env, store};
use xxhash_rust::xxh3::Xxh3;

use crate::campaign::Home;
use crate::confinement::enforcement::Mechanism;
use crate::confinement::network;
use crate::confinement::policy::SHARED_FOLDERS;
use crate::input::ReadWatch;
use crate::mirror::Mirror;
use crate::rank::{self, RankFiles, RankSetup};
use crate::store::entries;
use crate::workspace::Workspace;
use crate::{Confinement, Invocation, Launch, Launcher, Limits, Recording, Setting, Store, Violation};
use crate::{Executable, cleanup, interrupted, jail, launcher, locked, slurm};

/// A scheduler signals a job's steps a moment before the script that vali runs in.
const SIGNAL_DELAY: Duration = Duration::from_millis(300);

/// What the trials of one program share.
pub(crate) struct Site {
    pub program: PathBuf,
    /// The words that go before it.
    pub prefix: Vec<OsString>,
    pub workspace: Workspace,
    /// Of the program and the files that it is given.
    pub hash: u128,
    pub scratch: TempDir,
    /// The mirrors that no trial is using, each with the folder that holds it.
    pub idle_mirrors: Mutex<Vec<(TempDir, Mirror)>>,
    pub confinement: Confinement,
    /// What confines its ranks, if they run on this host.
    pub mechanism: Option<Mechanism>,
    pub home: Option<Arc<Home>>,
    pub is_abandoned: AtomicBool,
    /// The store has been told what was built beside its program.
    pub has_noted_builds: AtomicBool,
}

/// A trial that is yet to run. Its fields are those of its [`crate::Sandbox`].
pub struct JobSpec {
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
    #[serde(rename = "accidents")]
    pub volatile_strings: Vec<String>,
    pub messages: String,
    pub elapsed: Duration,
    pub peak_memory: u64,
    #[serde(default)]
    pub violation: Option<Violation>,
    /// It is absent where that is not known.
    #[serde(default)]
    pub input_read: Option<usize>,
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

    /// A mirror that shows nothing of earlier trials.
    fn take_mirror(&self) -> io::Result<(TempDir, Mirror)> {
        let idle = locked(&self.idle_mirrors).pop();
        if let Some(restored) = idle.filter(|(_, mirror)| mirror.restore(&self.workspace).is_ok()) {
            return Ok(restored);
        }
        let folder = tempfile::tempdir_in(self.scratch.path().canonicalize()?)?;
        let mirror = Mirror::new(folder.path(), &self.workspace)?;
        Ok((folder, mirror))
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

impl JobSpec {
    /// Makes this the job of a unit test, which uses `mpi_ranks` ranks, or no MPI at all if that is 0.
    /// `is_untrusted` code runs without a network, so it can't reach Slurm and runs on this host. Other tests go
    /// to Slurm's nodes even if they need no MPI. Without Slurm, such a test needs no launcher.
    pub fn place_unit_test(
        &mut self,
        executable: &Executable,
        mpi_ranks: u32,
        is_untrusted: bool,
    ) -> Result<()> {
        let uses_slurm = self.launcher.is_slurm();
        if mpi_ranks == 0 && (is_untrusted || !uses_slurm) {
            self.launcher = Launcher::none();
        } else if is_untrusted && uses_slurm {
            self.launcher = Launcher::find(executable, mpi_ranks)?;
        }
        self.is_jailed = is_untrusted;
        Ok(())
    }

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
        let Invocation { ranks, threads, arguments, .. } = &self.invocation;
        let shown = [program.to_string_lossy().into_owned()].into_iter().chain(arguments.iter().cloned());
        let setting = Setting {
            folder: Some(workspace.folder.to_string_lossy().into()),
            threads: *threads,
            launcher: self.launcher.named.clone(),
        };
        // To name a run, vali starts the ctest that a note in its folder gives, and jailed code can write there.
        self.site.store("store").begin(Some("trial".into()), shown.collect(), Some(*ranks), setting)
    }

    /// Whether its job gets a network of its own. A jail has one already, and Slurm is reached over the real one.
    fn is_offline(&self) -> bool {
        self.site.mechanism.is_some()
            && !self.is_jailed
            && !slurm::is_in_allocation()
            && network::can_isolate()
    }

    /// `scratch` are the folders that its ranks may change.
    fn rank_setup(&self, scratch: [&Path; 4], mirror: &Mirror) -> io::Result<RankSetup> {
        let Site { workspace, confinement, mechanism, .. } = &*self.site;
        let canonical = |folder: &Path| folder.canonicalize().map(OsString::from);
        Ok(RankSetup {
            is_confined: !confinement.is_off,
            mechanism: *mechanism,
            is_offline: self.is_offline(),
            scratch: scratch.into_iter().map(canonical).collect::<io::Result<_>>()?,
            writable: confinement.writable.iter().map(OsString::from).collect(),
            mirror: mirror.root.clone().into(),
            working_folder: workspace.folder.clone().into(),
            named: workspace.named.iter().map(OsString::from).collect(),
            slurm_folders: slurm::temporary_folders(&self.launcher),
            data_limit: self.data_limit,
        })
    }

    /// `files` is the folder of its input and output.
    fn launch<'a>(&'a self, files: &'a Path, recording: &'a Recording, crowd: usize) -> Result<Launch<'a>> {
        let mut starter = self.launcher.clone();
        let vali = match self.site.home.as_ref().filter(|_| starter.is_remote()) {
            Some(home) => home.shared_executable(),
            None => std::env::current_exe(),
        };
        let vali = vali.context("cannot give the ranks vali's executable")?;
        let mut words: Vec<OsString> = vec![vali.into(), rank::COMMAND.into(), files.into()];
        words.extend(self.site.prefix.iter().cloned());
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
        if self.is_offline() {
            network::isolate(command);
        }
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
        let files = RankFiles(trial.path().join("files"));
        let temporary = trial.path().join("tmp");
        let (mirror_folder, mirror) = self.site.take_mirror().context("cannot mirror the working folder")?;
        let folder = mirror.path_of(&self.site.workspace.folder);
        let mut recording = self.begin()?;
        let prepare = || {
            [&files.hosts(), &files.shared_entries(), &temporary]
                .into_iter()
                .try_for_each(fs::create_dir_all)?;
            let setup =
                self.rank_setup([&temporary, &files.0, mirror_folder.path(), &recording.store], &mirror)?;
            fs::write(files.setup(), serde_json::to_vec(&setup)?)?;
            fs::write(files.input(), &self.invocation.stdin)?;
            fs::write(files.0.join("schedule"), self.schedule.for_shim())?;
            File::options().append(true).create(true).open(files.0.join("messages"))
        };
        let messages = prepare().with_context(|| format!("cannot write to {}", trial.path().display()))?;
        let is_input_watched = !self.invocation.stdin.is_empty() && !self.launcher.is_remote();
        let input_watch = is_input_watched.then(|| ReadWatch::start(&files.input()).ok()).flatten();
        let mut launch = self.launch(&files.0, &recording, crowd)?;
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
        let violation = self.review_confinement(&files, ending)?;
        locked(&self.site.idle_mirrors).push((mirror_folder, mirror));
        let input_read = self.input_read(&files, input_watch);
        recording.keep_input(&self.invocation.stdin[..input_read]);
        recording.finish(ending)?;

        let read = |path: &Path| {
            if ending == Ending::OverLimit { Vec::new() } else { fs::read(path).unwrap_or_default() }
        };
        let messages = String::from_utf8_lossy(&read(&files.0.join("messages"))).into_owned();
        let hosts = entries(&files.hosts());
        let hosts = Vec::from_iter(hosts.iter().filter_map(|path| Some(path.file_name()?.to_str()?.into())));
        self.check_launcher(ending, &hosts, &messages)?;
        let own_host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let volatile_strings = [self.site.program.to_string_lossy().into(), folder.to_string_lossy().into()];
        let volatile_strings = Vec::from_iter(volatile_strings.into_iter().chain(hosts).chain([own_host]));
        let kept = plain_files(&recording.folder)
            .filter(|path| ending != Ending::OverLimit || path.ends_with(crate::store::MANIFEST))
            .map(|path| {
                Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), fs::read(&path)?))
            });
        let finished = Finished {
            note: Note {
                run: recording.id.clone(),
                ending,
                volatile_strings,
                messages,
                elapsed,
                peak_memory,
                violation,
                input_read: Some(input_read),
            },
            outputs: (0..self.invocation.ranks).map(|rank| read(&files.output(rank))).collect(),
            files: kept.collect::<io::Result<_>>().context("cannot read a trial's traces")?,
            models: recording.store.join(store::MODELS),
        };
        recording.discard();
        Ok(finished)
    }

    /// Gives what the ranks were refused, and removes the shared memory that they left. It fails if a rank
    /// could not be confined.
    fn review_confinement(&self, files: &RankFiles, ending: Ending) -> Result<Option<Violation>> {
        if let Ok(reason) = fs::read_to_string(files.failure()) {
            bail!(reason);
        }
        if let Some(home) = &self.site.home
            && !self.site.confinement.is_off
            && files.unmonitored().exists()
        {
            home.has_unmonitored_ranks.store(true, Relaxed);
        }
        // A job that ends well has removed its own, and another job may have their names by now. A jail has
        // shared folders of its own.
        if ending != Ending::Exited(0) && !self.launcher.is_remote() && !self.is_jailed {
            for name in entries(&files.shared_entries()).iter().filter_map(|note| note.file_name()) {
                SHARED_FOLDERS
                    .iter()
                    .for_each(|folder| _ = cleanup::remove_tree(&Path::new(folder).join(name)));
            }
        }
        Ok(fs::read(files.violation()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// How many bytes of its standard input the program has read. In doubt, it has read all.
    fn input_read(&self, files: &RankFiles, watch: Option<ReadWatch>) -> usize {
        let length = self.invocation.stdin.len();
        let position = fs::read_to_string(files.input_position()).ok().and_then(|text| text.parse().ok());
        match (watch.map(|watch| watch.has_seen_a_read()), position) {
            (Some(false), _) => 0,
            // A program that opens /dev/stdin has a position of its own.
            (Some(true), Some(0)) | (_, None) => length,
            (_, Some(position)) => length.min(position),
        }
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
