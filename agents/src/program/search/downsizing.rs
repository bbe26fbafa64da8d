//! Makes the numbers of an invocation smaller, as long as the program still takes all the same branches. The sizes of a
//! real run give far more state than a test should hold.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use vali_elem::Pcfg;
use vali_eval::{Coverage, ElementAt, Events, Run, Schedule};
use vali_exec::{Invocation, Limits, is_below_working_folder};

use super::inputs::InputSpace;
use super::request::Request;
use crate::program::runner::Runner;

/// No number is made smaller than this, since smaller sizes have too few inner elements.
const SMALL: u64 = 4;
const MAX_RUNS: usize = 40;
/// A number that can be too small, and otherwise changes no message, is taken for a capacity such as the most blocks. It
/// stays so many times as large as it must be, which leaves room for the larger problems that the search tries.
const HEADROOM: u64 = 4;
/// A longer file is no deck of settings.
const MAX_DECK_BYTES: u64 = 16 << 10;

/// The values to try in the place of `value`, the smallest first.
fn smaller_values(value: &str) -> Vec<u64> {
    let Ok(number) = value.parse::<u64>() else { return Vec::new() };
    let mut values = Vec::from([SMALL, number / 16, number / 4, number / 2]);
    values.retain(|smaller| (SMALL..number).contains(smaller));
    values.dedup();
    values
}

/// How many messages and elements a run has sent and received.
fn traffic(run: &Run) -> u64 {
    let operations = run.jobs.iter().flat_map(|job| &job.traces).flat_map(|trace| trace.operations.iter());
    operations.map(|operation| 1 + u64::from(operation.data.count)).sum()
}

/// The space of the request's invocation, with the decks that its arguments name.
fn space_of(request: &Request) -> (InputSpace, Vec<String>) {
    let start = &request.start;
    let mut space =
        InputSpace::new(start, request.ranks.clone(), request.threads.clone(), request.keep, request.never);
    let mut decks = Vec::new();
    for name in start.arguments.iter().filter_map(|argument| argument.rsplit('=').next()) {
        let path = request.folder.join(Path::new(name));
        let is_deck = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_DECK_BYTES);
        if is_deck
            && is_below_working_folder(name)
            && !space.keeps(name)
            && let Ok(text) = std::fs::read_to_string(path)
        {
            space.add_file(name, text.into());
            decks.push(name.into());
        }
    }
    (space, decks)
}

/// The request's invocation with smaller numbers. One that does not pass is left as it is.
pub fn downsized(request: &Request, runner: &Runner, pcfg: &Pcfg) -> Result<Invocation> {
    let run = |invocation: &Invocation, limits: Limits| -> Result<_> {
        let execution =
            runner.perform(&runner.trials.job_spec(invocation, &Schedule::default(), limits), None)?;
        let jobs =
            Events::of_runs(std::slice::from_ref(&execution.run), runner.reader.layouts, runner.reader.view);
        let covered: HashSet<ElementAt> = Coverage::of_all(pcfg, &jobs).covered(pcfg, request.criteria);
        Ok(execution.has_passed().then_some((covered, traffic(&execution.run), execution.elapsed)))
    };
    let mut invocation = request.start.clone();
    let (space, decks) = space_of(request);
    let settings = space.settings(&invocation, &decks);
    let has_large_number =
        settings.iter().flat_map(|setting| &setting.values).any(|value| !smaller_values(value).is_empty());
    let Some((needed, mut last_traffic, time)) =
        has_large_number.then(|| run(&invocation, runner.limits)).transpose()?.flatten()
    else {
        return Ok(invocation);
    };
    // A smaller number may also be a finer step, which takes longer.
    let limits = Limits { time: Some(std::time::Duration::from_secs(2) + 2 * time), ..runner.limits };
    let mut runs_left = request.budget.runs.map_or(MAX_RUNS, |runs| runs.min(MAX_RUNS));
    for mut setting in settings {
        for position in 0..setting.values.len() {
            let given: u64 = setting.values[position].parse().unwrap_or(0);
            for (failures, value) in
                smaller_values(&setting.values[position]).into_iter().take(runs_left).enumerate()
            {
                runs_left -= 1;
                let with =
                    |value: u64| space.apply(&invocation, [&setting.with_value(position, value.to_string())]);
                let outcome = run(&with(value), limits)?.filter(|(covered, ..)| covered.is_superset(&needed));
                let Some((_, traffic, _)) = outcome else { continue };
                let is_capacity = failures > 0 && traffic > 0 && traffic == last_traffic;
                let value = if is_capacity { given.min(HEADROOM * value) } else { value };
                (invocation, last_traffic) = (with(value), traffic);
                setting.values[position] = value.to_string();
                break;
            }
        }
    }
    Ok(invocation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_numbers_above_four_have_smaller_values() {
        assert_eq!(
            ["1000", "16", "5", "4", "2.5", "-80"].map(smaller_values),
            [vec![4, 62, 250, 500], vec![4, 8], vec![4], vec![], vec![], vec![]]
        );
    }
}
