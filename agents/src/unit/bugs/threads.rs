//! Looks for data races in a function's cases, with ThreadSanitizer.

use anyhow::Result;

use super::bug::Bug;
use crate::unit::oracle::stress;
use crate::unit::run::case_runner::{CaseResult, CaseRunner};

/// How many of a function's cases run under ThreadSanitizer.
const MAX_SANITIZED: usize = 8;

pub enum DataRaces {
    None,
    Found(Box<Bug>),
    /// ThreadSanitizer doesn't work here.
    Unknown,
}

/// Looks at the first few of `results`, of which the very first is the most typical. A later case may race
/// only because an index occurs twice in an array that vali made up. If no bug is found, such cases are
/// removed from `results`.
pub fn in_threads(runner: &mut CaseRunner, results: &mut Vec<CaseResult>) -> Result<DataRaces> {
    let mut doubtful = Vec::new();
    for (position, result) in results.iter().enumerate().take(MAX_SANITIZED) {
        if result.case.threads == 0 {
            continue;
        }
        let Some(races) = runner.data_races(&result.case)? else { return Ok(DataRaces::Unknown) };
        let Some(finding) = races.into_iter().next() else { continue };
        if position > 0 && runner.plans[result.case.plan].has_index_array() {
            doubtful.push(position);
        } else if let Some(recorded) = stress::record(runner, result, true)? {
            return Ok(DataRaces::Found(Bug { finding, recorded }.into()));
        }
    }
    for position in doubtful.into_iter().rev() {
        results.remove(position);
    }
    Ok(DataRaces::None)
}
