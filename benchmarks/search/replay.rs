//! Runs inputs on the build of `vali-cc`, so that vali counts the coverage of AFL++ as it counts its own.
//!
//! The queue is cut into intervals of time. Each interval has a store of its own, so no run is evaluated twice.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::afl::{Campaign, Entry};
use crate::measurement::{Coverage, Measurement, Point};
use crate::process::{confined, output};
use crate::programs::{Input, Program};

/// The ends of the intervals, in percent of the budget. Coverage grows fastest at the start.
const INTERVAL_ENDS: [u32; 12] = [1, 2, 5, 10, 15, 20, 30, 40, 50, 65, 80, 100];

/// Twenty times the longest time that AFL++ gives a run, since this build is slower.
const TIMEOUT_SECONDS: &str = "10";

/// Lines and branch outcomes, each as its file and its place in an LCOV record.
#[derive(Default)]
struct Elements {
    lines: HashSet<String>,
    branches: HashSet<String>,
}

impl Elements {
    /// Adds the elements of an LCOV tracefile whose execution count is accepted by `is_wanted`.
    fn add(&mut self, tracefile: &str, is_wanted: fn(&str) -> bool) {
        let mut file = "";
        for (kind, fields) in tracefile.lines().filter_map(|record| record.split_once(':')) {
            let elements = match kind {
                "DA" => &mut self.lines,
                "BRDA" => &mut self.branches,
                "SF" => {
                    file = fields;
                    continue;
                }
                _ => continue,
            };
            if let Some((place, _)) = fields.rsplit_once(',').filter(|(_, count)| is_wanted(count)) {
                elements.insert(format!("{file}:{place}"));
            }
        }
    }

    fn add_covered(&mut self, tracefile: &str) {
        self.add(tracefile, |count| !matches!(count, "0" | "-"));
    }

    fn counts(&self) -> Coverage {
        Coverage { lines: self.lines.len(), branches: self.branches.len() }
    }
}

/// Splits an input into arguments, as `afl_adapter.c` does.
fn words(input: &[u8]) -> impl Iterator<Item = &OsStr> {
    input.split(|byte| b" \t\r\n\0".contains(byte)).filter(|word| !word.is_empty()).map(OsStr::from_bytes)
}

pub struct Replayer<'a> {
    pub program: &'a Program,
    /// The build of `vali-cc`.
    pub executable: &'a Path,
    /// An empty folder for the stores.
    pub folder: &'a Path,
}

impl Replayer<'_> {
    /// The models that the run of the seed wrote. Later stores link to them, so that no run writes them again.
    fn models(&self) -> PathBuf {
        self.folder.join("models")
    }

    /// What the seed covers on the fewest ranks, and all that the program has. This comes before any other replay.
    pub fn seed_and_total(&self) -> Result<(Coverage, Coverage)> {
        let input = self.folder.join("seed");
        fs::write(&input, self.program.seed()?)?;
        let (has_passed, store) = self.run(&input)?;
        ensure!(has_passed, "the seed of {} fails", self.program.name);
        fs::rename(store.join("models"), self.models())?;
        let tracefile = self.tracefile(&[store])?;
        let mut covered = Elements::default();
        covered.add_covered(&tracefile);
        let mut all = Elements::default();
        all.add(&tracefile, |_| true);
        Ok((covered.counts(), all.counts()))
    }

    pub fn measure(&self, campaign: &Campaign, budget: u32) -> Result<Measurement> {
        eprintln!("{}: replaying {} inputs", self.program.name, campaign.queue.len());
        let jobs = std::thread::available_parallelism()?.get().div_ceil(self.program.min_ranks);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs).build()?;
        let mut covered = Elements::default();
        let mut timeline = Vec::new();
        let mut failed_stores = Vec::new();
        let mut remaining: &[Entry] = &campaign.queue;
        for percent in INTERVAL_ENDS {
            let seconds = f64::from(budget * percent) / 100.0;
            // AFL++ may overrun its budget a little, and what it finds then counts too.
            let count = remaining.partition_point(|entry| entry.seconds <= seconds || percent == 100);
            let (entries, later) = remaining.split_at(count);
            remaining = later;

            let runs: Result<Vec<_>> =
                pool.install(|| entries.par_iter().map(|entry| self.run(&entry.path)).collect());
            let mut passed_stores = Vec::new();
            for (has_passed, store) in runs? {
                let stores = if has_passed { &mut passed_stores } else { &mut failed_stores };
                stores.push(store);
            }
            covered.add_covered(&self.tracefile(&passed_stores)?);
            timeline.push(Point { seconds, coverage: covered.counts() });
        }
        eprintln!("{}: {} of them did not exit with 0", self.program.name, failed_stores.len());
        covered.add_covered(&self.tracefile(&failed_stores)?);
        let Campaign { runs, wall_seconds, .. } = *campaign;
        Ok(Measurement { timeline, delivered: covered.counts(), runs, wall_seconds })
    }

    /// Runs one input, confined. Returns whether it exited with 0, and a new store with its traces.
    fn run(&self, input: &Path) -> Result<(bool, PathBuf)> {
        let program = self.program;
        let store = tempfile::tempdir_in(self.folder)?.keep();
        if self.models().exists() {
            symlink(self.models(), store.join("models"))?;
        }
        let input_file = match program.input {
            Input::File(name) => Some((input, name)),
            Input::Arguments | Input::Stdin(_) => None,
        };
        let mut command = confined(program, &store, input_file);
        command.args(["timeout", "--signal=KILL", TIMEOUT_SECONDS]).env("VALI_DIR", &store);
        if program.min_ranks > 1 {
            command.args(["mpiexec.mpich", "-hosts", "localhost", "-n", &program.min_ranks.to_string()]);
        }
        command.arg(self.executable).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        match program.input {
            Input::Arguments => command.args(words(&fs::read(input)?)),
            Input::File(_) => command.args(program.arguments),
            Input::Stdin(_) => command.args(program.arguments).stdin(fs::File::open(input)?),
        };
        let status = command.status().with_context(|| format!("cannot replay {}", input.display()))?;
        Ok((status.success(), store))
    }

    /// The coverage of some stores together, in LCOV's format. Takes their traces away.
    fn tracefile(&self, stores: &[PathBuf]) -> Result<String> {
        let merged = tempfile::tempdir_in(self.folder)?;
        symlink(self.models(), merged.path().join("models"))?;
        let runs = merged.path().join("runs");
        fs::create_dir(&runs)?;
        // All confined jobs have the same process ids, so each keeps a folder of its own.
        let jobs: Vec<_> =
            stores.iter().map(|store| store.join("runs/direct")).filter(|job| job.exists()).collect();
        if jobs.is_empty() {
            return Ok(String::new());
        }
        for (index, job) in jobs.iter().enumerate() {
            fs::rename(job, runs.join(format!("direct-{index:016x}")))?;
        }
        let mut report = Command::new(env!("CARGO_BIN_EXE_vali"));
        report.args(["report", "--format", "lcov", "--proof-budget", "0"]);
        output(report.current_dir(merged.path()).env("VALI_DIR", merged.path()))
    }
}
