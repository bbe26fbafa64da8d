//! Runs a test program: in a scratch folder, under limits on time and memory.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use vali_eval::{Ending, Schedule};
use vali_exec::{Campaign, Executable, Invocation, JobSpec, Launcher, Limits, Sandbox, Store, Trial};

use crate::engine::execution::DISK_LIMIT;

/// How long ranks that are shown to wait for each other are left to do so.
const STALL: Duration = Duration::from_millis(200);
/// For a job to start and end, on a busy machine.
const LAUNCH: Duration = Duration::from_secs(20);

/// What the user has said about running tests.
#[derive(Clone)]
pub struct Rules {
    pub campaign: Campaign,
    pub launcher: Option<Launcher>,
    /// For one call or one test.
    pub timeout: Duration,
    /// For one rank, in bytes.
    pub memory: u64,
    /// Code that a model wrote may run outside bubblewrap.
    pub trusts_model: bool,
}

#[derive(Default)]
pub struct Job<'a> {
    /// 0 starts no MPI.
    pub ranks: u32,
    pub arguments: Vec<String>,
    /// For each of its cases or tests, in the place of the rules'.
    pub timeout: Option<Duration>,
    /// How many of those it has at most.
    pub steps: u32,
    pub mutant: usize,
    pub schedule: Schedule,
    pub record: Option<(&'a Store, &'a str)>,
    /// It has code that a model wrote.
    pub is_foreign: bool,
    /// Memory from `malloc` is filled with this byte, which shows results that were never set.
    pub filler: u8,
}

pub struct Jobs<'a> {
    pub executable: Executable,
    sandbox: Sandbox,
    rules: &'a Rules,
}

impl<'a> Jobs<'a> {
    /// `folder` is what each run gets a copy of.
    pub fn new(program: &Path, folder: &Path, rules: &'a Rules) -> Result<Jobs<'a>> {
        let executable = Executable::any(program)?;
        let loads = |start: &str| {
            executable
                .libraries
                .iter()
                .any(|own| own.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start)))
        };
        ensure!(
            !(loads("libmpich") && loads("libopen-pal")),
            "the tests load both MPICH and Open MPI; set VALI_CC to the wrapper that the libraries were built with"
        );
        let launcher = rules.launcher.clone().map_or_else(|| Launcher::find(&executable, 1), Ok)?;
        let sandbox = Sandbox::within(
            &rules.campaign,
            &executable,
            launcher,
            folder,
            &Invocation::default(),
            Path::new(""),
        )?;
        Ok(Jobs { executable, sandbox, rules })
    }

    pub fn run(&self, job: Job) -> Result<Trial> {
        let trial = self.sandbox.perform(&self.order(&job)?, job.record)?;
        if let Ending::Interrupted(_) = trial.ending {
            bail!("interrupted");
        }
        Ok(trial)
    }

    /// Says which jobs are likely to be run next, so that they can start now.
    pub fn expect<'j, I: IntoIterator<Item = Job<'j>>>(&self, jobs: impl FnOnce() -> I) {
        self.rules.campaign.prefetch(|| jobs().into_iter().filter_map(|job| self.order(&job).ok()));
    }

    fn order(&self, job: &Job) -> Result<JobSpec> {
        let (has_probes, timeout) = (self.executable.has_probes(), job.timeout.unwrap_or(self.rules.timeout));
        let is_jailed = job.is_foreign && !self.rules.trusts_model;
        // In a jail, ranks have process ids that mean nothing out here.
        let is_watched = has_probes && !is_jailed;
        let limits = Limits {
            time: Some(LAUNCH + timeout * job.steps.max(1)),
            stall: is_watched.then_some(STALL),
            memory: is_watched.then_some(self.rules.memory * u64::from(job.ranks.max(1))),
            disk: Some(DISK_LIMIT),
            ..Limits::default()
        };
        let invocation = Invocation {
            ranks: job.ranks.max(1),
            threads: Some(2),
            arguments: job.arguments.clone(),
            stdin: Vec::new(),
        };
        let mut order = self.sandbox.order(&invocation, &job.schedule, limits);
        // A jail has no network to reach Slurm by. Without one, tests that need no MPI go to its nodes too.
        if job.ranks == 0 && (is_jailed || !order.launcher.is_slurm()) {
            order.launcher = Launcher { words: Vec::new(), named: None };
        } else if is_jailed && order.launcher.is_slurm() {
            order.launcher = Launcher::find(&self.executable, job.ranks)?;
        }
        (order.is_jailed, order.test_time) = (is_jailed, Some(timeout));
        // A sanitizer reserves terabytes, and has a limit of its own.
        order.data_limit = (!has_probes).then_some(self.rules.memory);
        let mebibytes = self.rules.memory >> 20;
        let sanitizer = format!(
            "detect_leaks=0:symbolize=0:verify_asan_link_order=0:alloc_dealloc_mismatch=0:hard_rss_limit_mb={mebibytes}:max_allocation_size_mb={mebibytes}"
        );
        order.environment = Vec::from([
            ("VALI_TEST_RANKS", job.ranks.to_string()),
            ("VALI_MUTANT", job.mutant.to_string()),
            ("MALLOC_PERTURB_", job.filler.to_string()),
            ("ASAN_OPTIONS", sanitizer),
            ("GTEST_COLOR", "no".into()),
        ]);
        order.environment.extend(has_probes.then(|| ("VALI_TEST_MEASURED", "1".into())));
        Ok(order)
    }
}
