//! Measures `vali gen`, which reports its own coverage over time.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::measurement::{Coverage, Measurement, Point};
use crate::programs::{Input, Program};

const MAX_RANKS: usize = 4;

/// The part of the output of `vali gen --format json` that the benchmark reads.
#[derive(Deserialize)]
struct Summary {
    timeline: Vec<Point>,
    criteria: Criteria,
    runs: u64,
}

#[derive(Deserialize)]
struct Criteria {
    lines: Counts,
    branches: Counts,
}

#[derive(Deserialize)]
struct Counts {
    covered: usize,
}

/// Searches for `budget` seconds. The empty `folder` gets the cases, the store and the log.
pub fn measure(
    program: &Program,
    executable: &Path,
    folder: &Path,
    budget: u32,
    options: &[&str],
) -> Result<Measurement> {
    let working_folder = folder.join("work");
    fs::create_dir(&working_folder)?;
    let copy = |name: &str| fs::copy(program.seed_file(name), working_folder.join(name));
    for name in program.files {
        copy(name)?;
    }

    let mut command = Command::new(env!("CARGO_BIN_EXE_vali"));
    command.args(["gen", "-n", &format!("{}..{MAX_RANKS}", program.min_ranks)]);
    command.args(["--budget", &budget.to_string(), "--format", "json"]).args(options);
    match program.input {
        Input::Arguments => {}
        Input::File(name) => {
            copy(name)?;
        }
        Input::Stdin(name) => {
            command.arg("--stdin").arg(program.seed_file(name));
        }
    }
    command.arg("--").arg(executable).args(program.arguments);
    let log = folder.join("log");
    command.current_dir(&working_folder).env("VALI_DIR", folder.join("store"));

    let start = Instant::now();
    let done = command.stderr(fs::File::create(&log)?).output()?;
    let wall_seconds = start.elapsed().as_secs_f64();
    // The status is 1 if there are findings.
    ensure!(matches!(done.status.code(), Some(0 | 1)), "{command:?} failed; see {}", log.display());
    fs::write(folder.join("summary.json"), &done.stdout)?;
    let Summary { timeline, criteria, runs } =
        serde_json::from_slice(&done.stdout).context("cannot read the summary of vali gen")?;
    let delivered = Coverage { lines: criteria.lines.covered, branches: criteria.branches.covered };
    Ok(Measurement { timeline, delivered, runs, wall_seconds })
}
