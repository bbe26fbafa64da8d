//! Runs one command to its end, or to a limit, and leaves nothing of it running.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use vali_eval::{Ending, Job};
use vali_runtime_shim::format::env;
use vali_runtime_shim::outcomes_for_shim;

use crate::processes::Family;
use crate::watch::Watch;
use crate::{Launcher, Limits, Recording, launcher};

/// It holds the key to a language model's endpoint, and no job inherits it.
pub const KEY_VARIABLE: &str = "VALI_API_KEY";

const POLL: Duration = Duration::from_millis(3);
const CHECK: Duration = Duration::from_millis(20);

/// The signal that asked vali to stop, if one has. From the first call on, such signals no longer
/// end vali by themselves, so that it can end its job first.
pub fn interrupted() -> Option<u8> {
    static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(|| {
        let flag = Arc::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            let _ = signal_hook::flag::register_usize(signal, Arc::clone(&flag), signal as usize);
        }
        flag
    });
    Some(SIGNAL.load(Ordering::Relaxed) as u8).filter(|signal| *signal != 0)
}

/// A command that is ready to start. The caller may still set its streams, folder and environment.
pub struct Launch<'a> {
    pub command: Command,
    pub limits: Limits,
    recording: &'a Recording,
    /// Otherwise the command starts its own jobs, and one that is deadlocked is ended alone.
    is_one_job: bool,
    /// The folder of its captured output. Such a job has all its files in scratch folders, so it
    /// needs no time to clean up.
    pub(crate) outputs: Option<&'a Path>,
    pub(crate) launcher: Option<Launcher>,
    /// The program and its arguments. They join the command last, after any options for the launcher.
    rest: Vec<OsString>,
    /// Set once nobody waits for the job any more.
    pub(crate) is_abandoned: Option<&'a AtomicBool>,
}

impl<'a> Launch<'a> {
    /// `words` are the program and its arguments; with `job`, they go to a launcher with that many ranks.
    pub fn new(
        words: &[OsString],
        job: Option<(&Launcher, u32)>,
        threads: Option<u32>,
        recording: &'a Recording,
    ) -> Result<Self> {
        let mut all = job.map(|(launcher, ranks)| launcher.prefix(ranks)).unwrap_or_default();
        let rest = if all.is_empty() { Vec::new() } else { words.to_vec() };
        if rest.is_empty() {
            all = words.into();
        }
        let (program, arguments) = all.split_first().context("there is no command to run")?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env(env::STORE, &recording.store)
            .env(env::RUN, &recording.folder)
            .env_remove(KEY_VARIABLE)
            .env_remove(env::SCHEDULE)
            .env_remove(env::OUTCOMES);
        command.envs(recording.has_failed.then_some((env::WARNED, "1")));
        command.envs(threads.map(|threads| ("OMP_NUM_THREADS", threads.to_string())));
        let ranks = job.map_or(1, |(_, ranks)| ranks);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Slurm gives each rank its processors, however few this host has.
        let is_placed = job.is_some_and(|(launcher, _)| launcher.is_slurm());
        launcher::prepare(&mut command, !is_placed && ranks as usize * threads.unwrap_or(1) as usize > cores);
        Ok(Launch {
            command,
            limits: Limits::default(),
            recording,
            is_one_job: job.is_some(),
            outputs: None,
            launcher: job.map(|(launcher, _)| launcher.clone()),
            rest,
            is_abandoned: None,
        })
    }

    pub fn check_buffers(&mut self) {
        self.command.env(env::CHECK_BUFFERS, "1");
    }

    /// Has the job make the MPI choices that `job` made.
    pub fn repeat(&mut self, job: &Job) -> Result<()> {
        for (variable, text) in
            [(env::SCHEDULE, job.schedule().for_shim()), (env::OUTCOMES, outcomes_for_shim(&job.traces))]
        {
            let path = self.recording.folder.join(variable.to_lowercase());
            std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            self.command.env(variable, path);
        }
        Ok(())
    }

    /// How it ended, and the most memory that it was seen to use.
    pub fn run(self) -> Result<(Ending, u64)> {
        self.run_timed().map(|(ending, memory, _)| (ending, memory))
    }

    /// Also gives how long it ran. A trial's time in Slurm's queue doesn't count.
    pub(crate) fn run_timed(mut self) -> Result<(Ending, u64, Duration)> {
        if let Some(signal) = interrupted() {
            return Ok((Ending::Interrupted(signal), 0, Duration::ZERO));
        }
        self.launcher.iter().for_each(|launcher| launcher.pass_variables(&mut self.command));
        self.command.args(&self.rest);
        let (family, mut child) =
            Family::start(&mut self.command, &self.recording.folder, self.outputs.is_some())?;
        let is_srun = self.launcher.as_ref().is_some_and(Launcher::is_slurm);
        let mut awaited = self.outputs.filter(|_| is_srun).map(|folder| folder.join("0.out"));
        let (mut watch, mut checked) = (Watch::new(self.limits, &self.recording.folder), Instant::now());
        // A job of the user's own may be long, and share the cores with vali.
        let interval = if self.outputs.is_some() { CHECK } else { 5 * CHECK };
        let ending = loop {
            if let Some(signal) = interrupted() {
                break Ok(Ending::Interrupted(signal));
            }
            if self.is_abandoned.is_some_and(|flag| flag.load(Ordering::Relaxed)) {
                break Ok(Ending::Interrupted(SIGTERM as u8));
            }
            match child.try_wait() {
                Ok(Some(status)) => {
                    break Ok(Ending::Exited(
                        status.code().or(status.signal().map(|s| 128 + s)).unwrap_or(1) as u8,
                    ));
                }
                Ok(None) => std::thread::sleep(POLL),
                Err(error) => break Err(error),
            }
            if checked.elapsed() >= interval {
                checked = Instant::now();
                awaited.take_if(|first_output| first_output.exists());
                if awaited.is_some() {
                    watch.started = checked;
                }
                if let Some(ending) = watch.check(self.outputs) {
                    break Ok(ending);
                }
                match watch.stalled() {
                    Some(_) if self.is_one_job => break Ok(Ending::Stalled),
                    Some((job, pids)) => {
                        self.recording.mark_stalled(job);
                        family.kill(&pids);
                    }
                    None => {}
                }
            }
        };
        // Only the launcher can end the ranks on other hosts.
        family.end(
            &mut child,
            self.outputs.is_none() || self.launcher.as_ref().is_some_and(Launcher::is_remote),
        );
        let has_stalled =
            |ending: &Ending| matches!(ending, Ending::Exited(1..)) && !self.recording.stalled().is_empty();
        Ok((
            ending.map(|ending| if has_stalled(&ending) { Ending::Stalled } else { ending })?,
            watch.peak_memory,
            watch.started.elapsed(),
        ))
    }
}
