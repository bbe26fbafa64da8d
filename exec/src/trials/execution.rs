//! Runs one trial, from vali's side: it prepares a mirror and the ranks' files, launches the job, and
//! collects what the job has left. Each rank's command is wrapped, so that [`rank_process`] confines it on
//! its own host:
//!
//! ```text
//! mpiexec -n 2  vali __rank SCRATCH/files  ./solve 100
//! ```

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tracing::debug;
use vali_eval::Ending;
use vali_runtime_shim::format::{env, store};

use super::context::TrialContext;
use super::job_entry;
use super::job_files::GivenFiles;
use super::job_spec::{Invocation, JobSpec, ResultFile};
use super::rank_files::{RankFiles, RankSetup, read_job_file};
use super::rank_process;
use super::result::{TrialFacts, TrialResult};
use crate::confinement::mirror::Mirror;
use crate::confinement::network::{self, Network};
use crate::confinement::policy::{Policy, SHARED_FOLDERS};
use crate::confinement::untrusted;
use crate::confinement::violation::Violation;
use crate::launching::clock::{self, SharedLoad};
use crate::launching::input::ReadWatch;
use crate::launching::launch::{Launch, LaunchOutcome, TrialControl};
use crate::launching::launcher::Launcher;
use crate::launching::watch::Limits;
use crate::launching::{mpi_environment, quick_start, slurm};
use crate::store::layout::MANIFEST;
use crate::store::manifest::RunSetting;
use crate::store::recording::Recording;
use crate::system::files::{entries, log_failed_removal, log_failure, regular_files, remove_tree};
use crate::system::host;
use crate::system::locks::locked;
use crate::system::signals::interrupted;

/// A cluster's scheduler signals a job's steps a moment before the script that vali runs in. So when a signal
/// has ended a remote job, vali waits this long to see whether it gets a signal too.
const SIGNAL_DELAY: Duration = Duration::from_millis(300);

/// The jobs that may run beside a trial, for which its time limits allow.
#[derive(Clone, Copy)]
pub(crate) struct Concurrent<'a> {
    /// The most jobs of its size that run at a time, itself included.
    pub jobs: usize,
    /// The threads of the jobs that are running at each moment. With these, [`Limits::time`] stretches by the
    /// actual load, and not by the most that there can be.
    pub threads: Option<&'a AtomicUsize>,
}

/// The folders of one trial.
struct TrialFolders<'a> {
    files: RankFiles,
    /// The ranks' `TMPDIR`.
    temporary: PathBuf,
    /// The folder that holds the mirror.
    mirror_folder: &'a Path,
    mirror: &'a Mirror,
    /// The job's working folder, in the mirror.
    working: PathBuf,
}

impl JobSpec {
    /// Runs the trial.
    pub(crate) fn execute(&self, concurrent: Concurrent) -> Result<TrialResult> {
        let context = &*self.context;
        for (name, value) in &self.invocation.environment {
            let is_valid = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
            ensure!(is_valid, "{name:?} with the value {value:?} can't be an environment variable");
        }
        let scratch = tempfile::tempdir_in(&context.scratch).context("cannot create a scratch folder")?;
        let (mirror_folder, mut mirror) =
            context.take_mirror().context("cannot mirror the working folder")?;
        let folders = TrialFolders {
            files: RankFiles { folder: scratch.path().join("files") },
            temporary: scratch.path().join("tmp"),
            mirror_folder: mirror_folder.path(),
            mirror: &mirror,
            working: mirror.path_of(&context.mirror_plan.folder),
        };
        let given = GivenFiles::put(&mirror, &folders.working, &self.invocation.files)?;
        let mut recording = self.begin_recording()?;
        let messages = self
            .write_rank_files(&folders, &recording)
            .with_context(|| format!("cannot write to {}", scratch.path().display()))?;
        let input_watch = self.watch_input(&folders.files);
        let outcome = self.run_job(&folders, &recording, messages, concurrent)?;

        let TrialFolders { files, working, .. } = folders;
        let ending = outcome.ending;
        let violation = self.review_confinement(&files, ending)?;
        let written = given.written_since(&mut mirror, &working);
        locked(&context.idle_mirrors).push((mirror_folder, mirror));
        let input_read = self.input_read(&files, input_watch);
        recording.keep_input(&self.invocation.stdin[..input_read]);
        recording.finish(ending)?;

        // The files of a job that passed a limit may be huge, and are not read.
        let read = |path: &Path| if ending == Ending::OverLimit { None } else { read_job_file(path) };
        let messages = String::from_utf8_lossy(&read(&files.stderr()).unwrap_or_default()).into_owned();
        let hosts = entries(&files.hosts());
        let hosts = Vec::from_iter(hosts.iter().filter_map(|path| Some(path.file_name()?.to_str()?.into())));
        self.check_launcher(ending, &hosts, &messages)?;
        let mut volatile_strings =
            vec![context.program.to_string_lossy().into(), working.to_string_lossy().into()];
        volatile_strings.extend(hosts);
        volatile_strings.push(host::name());
        let result = TrialResult {
            facts: TrialFacts {
                run: recording.id.clone(),
                ending,
                volatile_strings,
                stderr: messages,
                elapsed: outcome.elapsed,
                peak_memory: outcome.peak_memory,
                violation,
                input_read: Some(input_read),
                time_limit: self.limits.time,
            },
            outputs: (0..self.invocation.ranks)
                .map(|rank| read(&files.output(rank)).unwrap_or_default())
                .collect(),
            result_file: self.result_file.and_then(|_| read(&files.result())),
            written,
            observation_log: self
                .observes
                .then(|| read(&files.observation_log()))
                .flatten()
                .unwrap_or_default(),
            files: read_run_files(&recording, ending).context("cannot read a trial's traces")?,
            models: recording.store.join(store::MODELS),
        };
        recording.discard();
        Ok(result)
    }

    /// Begins the trial's run, in a store in the scratch folder.
    fn begin_recording(&self) -> Result<Recording> {
        let TrialContext { program, mirror_plan, .. } = &*self.context;
        let Invocation { ranks, threads, arguments, environment, files, .. } = &self.invocation;
        let shown = [program.to_string_lossy().into_owned()].into_iter().chain(arguments.iter().cloned());
        let setting = RunSetting {
            folder: Some(mirror_plan.folder.to_string_lossy().into()),
            threads: *threads,
            launcher: self.launcher.named.clone(),
            is_trial: true,
            environment: environment.clone(),
            changed_files: files.keys().cloned().collect(),
        };
        // The run needs a name. Without one, `Recording::finish` would start the ctest that a file in the
        // run's folder names, and untrusted code can write that file.
        self.context.scratch_store("store").begin(
            Some("trial".into()),
            shown.collect(),
            Some(*ranks),
            setting,
        )
    }

    /// Whether the job gets a network of its own here. An untrusted job has one already, and Slurm is reached
    /// over the host's network.
    fn is_offline(&self) -> bool {
        self.context.mechanism.is_some()
            && !self.is_untrusted
            && !slurm::is_in_allocation()
            && network::can_isolate()
    }

    /// Writes what the ranks' wrappers need, and opens the file for the job's standard error.
    fn write_rank_files(&self, folders: &TrialFolders, recording: &Recording) -> io::Result<File> {
        let TrialFolders { files, temporary, .. } = folders;
        for folder in [&files.hosts(), &files.shared_entries(), temporary] {
            fs::create_dir_all(folder)?;
        }
        let TrialContext { mirror_plan, confinement, mechanism, .. } = &*self.context;
        // The first of these takes temporary files.
        let scratch = [temporary, &files.folder, folders.mirror_folder, &recording.store];
        let setup = RankSetup {
            policy: Policy {
                is_enforced: !confinement.is_off,
                is_offline: self.is_offline(),
                scratch: scratch.into_iter().map(Path::canonicalize).collect::<io::Result<_>>()?,
                writable: confinement.writable.clone(),
                mirror: folders.mirror.root.clone(),
                working_folder: mirror_plan.folder.clone(),
                named: mirror_plan.named.clone(),
                shared_entries: files.shared_entries(),
            },
            mechanism: *mechanism,
            slurm_folders: self.launcher.srun().map(slurm::temporary_folders).unwrap_or_default(),
            data_limit: self.data_limit,
            is_singleton: self.is_singleton(),
            one_host_settings: quick_start::one_host_settings(self.context.needs),
            environment: self.invocation.environment.clone(),
            observes: self.observes,
        };
        if self.observes {
            File::create(files.observation_log())?;
        }
        fs::write(files.setup(), serde_json::to_vec(&setup)?)?;
        fs::write(files.input(), &self.invocation.stdin)?;
        fs::write(files.schedule(), self.schedule.for_shim())?;
        File::options().append(true).create(true).open(files.stderr())
    }

    /// Starts to watch whether the program reads its input. That can be seen only on this host.
    fn watch_input(&self, files: &RankFiles) -> Option<ReadWatch> {
        if self.invocation.stdin.is_empty() || self.launcher.is_remote() {
            return None;
        }
        log_failure(ReadWatch::start(&files.input()), "vali can't see whether the program reads its input")
    }

    /// Launches the job and waits for it.
    fn run_job(
        &self,
        folders: &TrialFolders,
        recording: &Recording,
        messages: File,
        concurrent: Concurrent,
    ) -> Result<LaunchOutcome> {
        let network =
            self.is_offline().then(Network::take).transpose().context("cannot give a job its own network")?;
        let mut launch = self.launch(&folders.files, recording, network.as_ref(), concurrent)?;
        let (no_input, _kept_open) = mpi_environment::endless_empty_input()?;
        let command = launch.command.current_dir(&folders.working).env("PWD", &folders.working);
        command.stdin(no_input).stdout(messages.try_clone()?).stderr(messages);
        if !self.launcher.is_remote() {
            mpi_environment::keep_local(command, &folders.temporary);
            quick_start::tune_job(command, self.context.needs);
        }
        if self.is_singleton() {
            quick_start::tune_singleton(command);
        }
        let mut outcome = launch.run_measured()?;
        if let Some(network) = network {
            network.release();
        }
        // These are the statuses for SIGKILL and SIGTERM.
        if self.launcher.is_remote() && matches!(outcome.ending, Ending::Exited(137 | 143)) {
            std::thread::sleep(SIGNAL_DELAY);
        }
        // A signal that vali has got may be what ended the job.
        outcome.ending = interrupted().map_or(outcome.ending, Ending::Interrupted);
        Ok(outcome)
    }

    /// The job's command, with its environment and its limits.
    fn launch<'a>(
        &'a self,
        files: &'a RankFiles,
        recording: &'a Recording,
        network: Option<&Network>,
        concurrent: Concurrent<'a>,
    ) -> Result<Launch<'a>> {
        let mut words = self.rank_command(files)?;
        let launcher = if self.is_singleton() { Launcher::none() } else { self.launcher.clone() };
        let mut wrapped_launcher = launcher.clone();
        if self.is_untrusted {
            let outermost = if wrapped_launcher.is_none() { &mut words } else { &mut wrapped_launcher.words };
            outermost.splice(0..0, untrusted::prefix(&[self.context.scratch.path()])?);
        }
        if let Some(network) = network {
            let entry = [std::env::current_exe()?.into(), job_entry::COMMAND.into(), (&files.folder).into()];
            let entry = entry.into_iter().chain(network.paths());
            if launcher.is_none() {
                // The entry takes the place of vali's executable, and goes on as the rank's wrapper.
                words.splice(..1, entry);
            } else {
                wrapped_launcher.words.splice(0..0, entry);
            }
        }
        let Invocation { ranks, threads, .. } = self.invocation;
        let mut launch = Launch::new(&words, Some((&wrapped_launcher, ranks)), threads, recording)?;
        // With other words in front, the launcher would look like an unknown one, which may be remote.
        launch.launcher = Some(launcher);
        let load = concurrent
            .threads
            .map(|all_threads| SharedLoad { own_threads: self.threads_in_all(), all_threads });
        launch.trial = Some(TrialControl {
            output_folder: &files.folder,
            first_output: files.output(0),
            is_abandoned: &self.context.is_abandoned,
            load,
            ends_with_vali: network.is_some(),
        });
        launch.check_buffers();

        let slowdown = self.slowdown(concurrent.jobs);
        let Limits { time, stall, polling_waits, .. } = self.limits;
        launch.limits = Limits {
            time: time.map(|time| if load.is_some() { time } else { time.mul_f64(slowdown) }),
            stall: stall.map(|stall| if polling_waits { stall.mul_f64(slowdown) } else { stall }),
            ..self.limits
        };
        let command = &mut launch.command;
        command.envs(self.environment.iter().cloned());
        if network.is_some() {
            network::use_loopback(command);
        }
        if let Some(time) = self.test_time.map(|time| time.mul_f64(slowdown)) {
            command.env("VALI_TEST_TIMEOUT", time.as_secs_f64().to_string());
            command.env("VALI_CASE_MILLISECONDS", time.as_millis().to_string());
        }
        if let Some(ResultFile { variable, prefix }) = self.result_file {
            let mut value = OsString::from(prefix);
            value.push(std::path::absolute(files.result())?);
            command.env(variable, value);
        }
        command.env(env::SCHEDULE, files.schedule()).env("VALI_DIGESTS", "1");
        mpi_environment::end_promptly(command);
        mpi_environment::allow_oversubscription(command, true);
        if concurrent.jobs > 1 && self.launcher.is_slurm() {
            slurm::share_allocation(command);
        }
        Ok(launch)
    }

    /// What the launcher starts as each rank: vali's own executable, followed by the program and its
    /// arguments.
    fn rank_command(&self, files: &RankFiles) -> Result<Vec<OsString>> {
        let vali = match self.context.campaign_folder.as_ref().filter(|_| self.launcher.is_remote()) {
            Some(campaign_folder) => campaign_folder.shared_executable(),
            None => std::env::current_exe(),
        };
        let vali = vali.context("cannot give the ranks vali's executable")?;
        let mut words: Vec<OsString> =
            vec![vali.into(), rank_process::COMMAND.into(), (&files.folder).into()];
        words.extend(self.context.prefix.iter().cloned());
        words.push((&self.context.program).into());
        words.extend(self.invocation.arguments.iter().map(OsString::from));
        Ok(words)
    }

    /// The factor by which the time limits stretch when the trial is one of `concurrent_jobs`.
    fn slowdown(&self, concurrent_jobs: usize) -> f64 {
        if self.launcher.is_remote() {
            1.0
        } else {
            let threads = self.threads_in_all();
            clock::slowdown(threads, threads.saturating_mul(concurrent_jobs), host::cores())
        }
    }

    /// Returns what the ranks were refused, and removes the shared memory that they left. It fails if a rank
    /// could not be confined.
    fn review_confinement(&self, files: &RankFiles, ending: Ending) -> Result<Option<Violation>> {
        if let Some(reason) = read_job_file(&files.failure()) {
            bail!(String::from_utf8_lossy(&reason).into_owned());
        }
        if let Some(campaign_folder) = &self.context.campaign_folder
            && !self.context.confinement.is_off
            && files.unmonitored().exists()
        {
            campaign_folder.has_unmonitored_ranks.store(true, Relaxed);
        }
        // A job that ends well has removed its entries, and another job may have their names by now. An
        // untrusted job has shared folders of its own.
        if ending != Ending::Exited(0) && !self.launcher.is_remote() && !self.is_untrusted {
            for name in entries(&files.shared_entries()).iter().filter_map(|marker| marker.file_name()) {
                for folder in SHARED_FOLDERS {
                    let entry = Path::new(folder).join(name);
                    log_failed_removal(remove_tree(&entry), &entry);
                }
            }
        }
        let Some(bytes) = read_job_file(&files.violation()) else { return Ok(None) };
        let violation: Option<Violation> =
            log_failure(serde_json::from_slice(&bytes), "a refusal can't be read");
        Ok(violation.inspect(|violation| debug!("the job {violation}, so it says nothing about the program")))
    }

    /// How many bytes of its standard input the program has read. In doubt, it has read all.
    fn input_read(&self, files: &RankFiles, watch: Option<ReadWatch>) -> usize {
        let length = self.invocation.stdin.len();
        let position = read_job_file(&files.input_position())
            .and_then(|bytes| str::from_utf8(&bytes).ok()?.parse().ok());
        match (watch.map(|watch| watch.has_seen_a_read()), position) {
            (Some(false), _) => 0,
            // A program that opens /dev/stdin has a position of its own.
            (Some(true), Some(0)) | (_, None) => length,
            (_, Some(position)) => length.min(position),
        }
    }

    /// Fails if a scheduler refused the job or took it away, since such a job says nothing about the program.
    /// `hosts` are those on which a rank has started, and `messages` is the job's standard error.
    fn check_launcher(&self, ending: Ending, hosts: &[String], messages: &str) -> Result<()> {
        if !self.launcher.is_remote() || !matches!(ending, Ending::Exited(_)) {
            return Ok(());
        }
        let trouble = match slurm::cancellation(messages) {
            Some(line) => format!("ended the job: {line}"),
            None if hosts.is_empty() => {
                let first_lines = Vec::from_iter(
                    messages.lines().filter(|line| line.contains(char::is_alphabetic)).take(3),
                );
                let folder = self.context.scratch.path().display();
                format!("started no rank that sees {folder}: {}", first_lines.join("; "))
            }
            None => return Ok(()),
        };
        if let Some(campaign_folder) = &self.context.campaign_folder {
            campaign_folder.has_launcher_failed.store(true, Relaxed);
        }
        bail!("{} {trouble}", self.launcher.program_name())
    }
}

/// The name and contents of each file in the run's folder. Of a job that passed a limit, only the manifest is
/// read.
fn read_run_files(recording: &Recording, ending: Ending) -> io::Result<Vec<(String, Vec<u8>)>> {
    regular_files(&recording.folder)
        .filter(|path| ending != Ending::OverLimit || path.ends_with(MANIFEST))
        .map(|path| Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), fs::read(&path)?)))
        .collect()
}
