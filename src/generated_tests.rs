//! Collects the tests that `vali gen` wrote to a folder, for the HTML report to show.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use vali_agents::program::{Case, cases_in};
use vali_agents::unit::Suite;
use vali_report::html;

/// The cases in `folder`, and then its files of unit tests. A case that can't be read costs a warning.
pub fn generated_tests(folder: &Path, warnings: &mut Vec<String>) -> Result<Vec<html::GeneratedTest>> {
    let mut tests = Vec::new();
    for path in cases_in(folder)? {
        match Case::read(&path) {
            Ok(case) => tests.push(html::GeneratedTest::new(&path, case.purpose, &fs::read(&path)?)),
            Err(error) => warnings.push(format!("{error:#}")),
        }
    }
    for path in files_in(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        match Suite::at(&path) {
            Ok(suite) if suite.is_empty() => {}
            Ok(_) => tests.push(html::GeneratedTest::new(&path, "Unit tests".into(), &fs::read(&path)?)),
            Err(error) => tracing::debug!("the page leaves out {}: {error:#}", path.display()),
        }
    }
    Ok(tests)
}

fn files_in(folder: &Path) -> std::io::Result<BTreeSet<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<BTreeSet<_>>>()?;
    paths.retain(|path| path.is_file());
    Ok(paths)
}
