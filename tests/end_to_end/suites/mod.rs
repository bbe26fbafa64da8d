//! The long suites behind the figures in `docs/`: other projects' tests, large inputs, several hosts and Slurm.
//! They are ignored by default, and `scripts/suites` runs them one at a time, so that they can measure times.

mod compile_cost;
mod hosts;
mod large;
mod matrix;
mod mbi;
mod mpich;
mod scale;
mod slurm;
mod sundials;
mod trackers;
mod units;

use std::process::Command;

use crate::support::Project;

/// The folder with the source of a Debian package, which is downloaded the first time.
pub fn debian_source(package: &str) -> String {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/debian-source"))
        .arg(package)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// The report on a project's store, or else what vali has said. Empties the store.
fn take_report(project: &Project) -> Result<serde_json::Value, String> {
    let done = project.try_sh("vali report --format json; rm -rf .vali");
    serde_json::from_str(&done.stdout).map_err(|_| done.stderr)
}

/// The warnings of a report, and the code that it could not measure.
fn problems_in(report: &serde_json::Value) -> Vec<String> {
    let notes = report["not_measured"].as_array().unwrap().iter().filter(|note| note["what"] == "code");
    report["warnings"].as_array().unwrap().iter().chain(notes).map(|problem| problem.to_string()).collect()
}

fn take_report_problems(project: &Project) -> Vec<String> {
    take_report(project).map_or_else(|error| vec![error], |report| problems_in(&report))
}
