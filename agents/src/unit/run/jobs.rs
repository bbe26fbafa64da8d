//! Starts a test program: confined to a scratch folder, and under limits on time and memory.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use vali_eval::{Ending, Schedule};
use vali_exec::{
    Campaign, Executable, Invocation, JobSpec, Launcher, Limits, Mpi, ResultFile, Store, Trial, TrialRunner,
};

use crate::engine::execution::DISK_LIMIT;

/// How long ranks may be seen to wait for each other before the job is stopped.
const STALL: Duration = Duration::from_millis(200);
/// The time for a job to start and to end, on a busy machine.
const LAUNCH_TIME: Duration = Duration::from_secs(20);

/// What the user has said about running tests.
#[derive(Clone)]
pub struct Rules {
    pub campaign: Campaign,
    /// The launcher that the user named, if any.
    pub launcher: Option<Launcher>,
    /// The time limit of one call or one test.
    pub timeout: Duration,
    /// The memory limit of one rank, in bytes.
    pub memory: u64,
    /// Whether code that a model wrote may run outside bubblewrap.
    pub trusts_model: bool,
}

/// One run of a test program, which may go through several cases or tests.
#[derive(Clone, Default)]
pub struct Job<'a> {
    /// The rank count. With 0, one process runs, and MPI is not started.
    pub ranks: u32,
    pub arguments: Vec<String>,
    /// The time limit of each case or test, if it is not that of the [`Rules`].
    pub timeout: Option<Duration>,
    /// How many times that limit the whole job may take, besides the time to launch it. 0 counts as 1.
    pub steps: u32,
    /// The number of the mutant that is switched on. With 0, the original code runs.
    pub mutant: usize,
    pub schedule: Schedule,
    /// The store that the run goes into, and its name there.
    pub record: Option<(&'a Store, &'a str)>,
    /// Whether the program holds code that a model wrote.
    pub has_model_code: bool,
    /// `malloc` fills fresh memory according to this byte, which shows results that were never set. With 0,
    /// it leaves the memory alone.
    pub filler: u8,
    /// The threads of a test that sets none itself. `None` means 2.
    pub threads: Option<u32>,
    /// Whether a test that loads a recorded state prints its results.
    pub reports_results: bool,
    /// Whether MPI may buffer sends in spite of a test's `vali::Unbuffered`. With probes, it always may.
    pub buffers_sends: bool,
}

/// Runs the jobs of one test program.
pub struct JobRunner<'a> {
    pub executable: Executable,
    trials: TrialRunner,
    rules: &'a Rules,
}

impl<'a> JobRunner<'a> {
    /// Each job runs in a mirror of `folder`.
    pub fn new(program: &Path, folder: &Path, rules: &'a Rules) -> Result<JobRunner<'a>> {
        let executable = Executable::any(program)?;
        if let Some((first, second)) = Mpi::conflict_in(&executable) {
            bail!(
                "the tests load both {} and {}; set VALI_CC to the wrapper that the libraries were built with",
                first.name(),
                second.name()
            );
        }
        let launcher = Launcher::named_or_found(rules.launcher.clone(), &executable, 1)?;
        let trials = TrialRunner::new(
            &rules.campaign,
            &executable,
            launcher,
            folder,
            &Invocation::default(),
            Path::new(""),
        )?;
        Ok(JobRunner { executable, trials, rules })
    }

    pub fn run(&self, job: Job) -> Result<Trial> {
        let trial = self.trials.run_spec(&self.spec(&job)?, job.record)?;
        if let Ending::Interrupted(_) = trial.ending {
            bail!("interrupted");
        }
        Ok(trial)
    }

    /// Announces the jobs that are likely to be run next, so that they can start early. A job that can't
    /// start is passed over here, and gives its error when it is run.
    pub fn prefetch<'j, I: IntoIterator<Item = Job<'j>>>(&self, jobs: impl FnOnce() -> I) {
        self.rules.campaign.prefetch(|| jobs().into_iter().filter_map(|job| self.spec(&job).ok()));
    }

    fn spec(&self, job: &Job) -> Result<JobSpec> {
        let has_probes = self.executable.has_probes();
        let timeout = job.timeout.unwrap_or(self.rules.timeout);
        let is_untrusted = job.has_model_code && !self.rules.trusts_model;
        // Untrusted ranks have process ids of their own namespace, by which vali can't watch them.
        let is_watched = has_probes && !is_untrusted;
        let limits = Limits {
            time: Some(LAUNCH_TIME + timeout * job.steps.max(1)),
            stall: is_watched.then_some(STALL),
            memory: is_watched.then_some(self.rules.memory * u64::from(job.ranks.max(1))),
            disk: Some(DISK_LIMIT),
            ..Limits::default()
        };
        let invocation = Invocation {
            ranks: job.ranks.max(1),
            threads: job.threads.or(Some(2)),
            arguments: job.arguments.clone(),
            ..Invocation::default()
        };
        let mut spec = self.trials.job_spec(&invocation, &job.schedule, limits);
        spec.place_unit_test(&self.executable, job.ranks, is_untrusted)?;
        spec.test_time = Some(timeout);
        spec.result_file = Some(ResultFile { variable: "GTEST_OUTPUT", prefix: "json:" });
        // A program with probes may have a sanitizer, which reserves terabytes and has a limit of its own.
        spec.data_limit = (!has_probes).then_some(self.rules.memory);
        let mebibytes = self.rules.memory >> 20;
        let sanitizer_options = format!(
            "detect_leaks=0:symbolize=0:verify_asan_link_order=0:alloc_dealloc_mismatch=0:\
             hard_rss_limit_mb={mebibytes}:max_allocation_size_mb={mebibytes}"
        );
        spec.environment = vec![
            ("VALI_TEST_RANKS", job.ranks.to_string()),
            ("VALI_MUTANT", job.mutant.to_string()),
            ("MALLOC_PERTURB_", job.filler.to_string()),
            ("ASAN_OPTIONS", sanitizer_options),
            ("GTEST_COLOR", "no".into()),
        ];
        if job.reports_results {
            spec.environment.push(("VALI_STATE_REPORT", "1".into()));
        }
        if has_probes || job.buffers_sends {
            spec.environment.push(("VALI_TEST_MEASURED", "1".into()));
        }
        Ok(spec)
    }
}
