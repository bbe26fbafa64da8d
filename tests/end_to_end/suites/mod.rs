//! Other projects' tests, from Debian's packages: whatever passes plainly passes under vali.
//! `scripts/suites` runs those that are ignored here.

mod hosts;
mod large;
mod mbi;
mod mpich;
mod scale;
mod slurm;
mod sundials;
mod units;

use std::process::Command;

use crate::support::Project;

/// The folder with a package's source.
pub fn debian_source(package: &str) -> String {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/debian-source"))
        .arg(package)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// What is wrong with the report on a project's store, which is then emptied.
fn faults(project: &Project) -> Vec<String> {
    let done = project.try_sh("vali report --format json; rm -rf .vali");
    let Ok(report) = serde_json::from_str::<serde_json::Value>(&done.stdout) else {
        return vec![done.stderr];
    };
    let notes = report["not_measured"].as_array().unwrap().iter().filter(|note| note["what"] == "code");
    report["warnings"].as_array().unwrap().iter().chain(notes).map(|fault| fault.to_string()).collect()
}
