//! The test in which threads really overlap: a large input, repeated on several thread counts, whose results
//! must agree.
//!
//! On a small input one thread finishes before the next has started, so a missing `reduction` or `critical`
//! would go unnoticed.

use std::time::Duration;

use anyhow::Result;

use super::expected::Expected;
use super::recorded_case::{FILLERS, RecordedCase};
use crate::unit::plan::{LARGE_LENGTHS, Purpose};
use crate::unit::run::case::Case;
use crate::unit::run::case_runner::{Batch, CaseResult, CaseRunner};
use crate::unit::run::driver_output::{Ending, Reading};

/// A call that takes this much processor time, in microseconds, is long enough for threads to overlap.
const LONG_ENOUGH: u64 = 400;
/// A case that takes this much is too slow to be repeated.
const TOO_LONG: u64 = 150_000;
/// Of several lengths, how many are also tried as the only large one.
const MAX_SINGLE_LENGTHS: usize = 3;

/// How much a test may repeat its call on one thread count.
struct Effort {
    max_rounds: u32,
    /// The processor time of all rounds.
    microseconds: u64,
}

const ORDINARY: Effort = Effort { max_rounds: 20, microseconds: 150_000 };
/// The test of a known data race must be nearly sure to fail.
const FOR_KNOWN_RACE: Effort = Effort { max_rounds: 200, microseconds: 1_500_000 };

/// `case` with every length at `LARGE_LENGTHS[size]`, or with only the input at `only_input` changed to that.
/// Buffers of unknown length grow to match.
fn enlarged(runner: &CaseRunner, case: &Case, size: usize, only_input: Option<usize>) -> Case {
    let mut large = case.without_order();
    for (position, input) in runner.plans[case.plan].inputs.iter().enumerate() {
        match input.purpose {
            Purpose::Length if only_input.is_none_or(|only| only == position) => {
                large.choices[position] = input.searched_count + size;
            }
            Purpose::UnknownCapacity => {
                large.choices[position] = case.choices[position].max(input.searched_count - 1 - size);
            }
            _ => {}
        }
    }
    large
}

fn has_team(runner: &CaseRunner, result: &CaseResult) -> bool {
    runner.targets.iter().any(|target| target.is_thread_team() && result.hits.contains(&target.id))
}

/// The reading of the fastest rank when `case` runs on one thread, unless the case fails or is too slow.
fn timed(runner: &mut CaseRunner, case: &Case) -> Result<Option<Reading>> {
    // The second of two calls is timed, since the first pays for starting threads and for fresh pages.
    let twice = [case.with_threads(1), case.with_threads(1)];
    let readings =
        runner.run_batch(&Batch { timeout: Some(Duration::from_secs(1)), ..Batch::of(twice, 0) })?;
    let second =
        readings.get(1).filter(|ranks| ranks.iter().all(|reading| reading.ending == Ending::Returned));
    let fastest = second.and_then(|ranks| ranks.iter().min_by_key(|reading| reading.microseconds));
    Ok(fastest.filter(|reading| reading.microseconds < TOO_LONG).cloned())
}

/// The smallest valid input that keeps threads busy, as far as the function's lengths allow, and its
/// processor time in microseconds.
fn large_input(runner: &mut CaseRunner, base: &CaseResult) -> Result<(CaseResult, u64)> {
    let inputs = &runner.plans[base.case.plan].inputs;
    let lengths: Vec<usize> =
        (0..inputs.len()).filter(|position| inputs[*position].purpose == Purpose::Length).collect();
    let ways_to_enlarge: Vec<Option<usize>> = match lengths.len() {
        0 => Vec::new(),
        1 => vec![None],
        _ => std::iter::once(None).chain(lengths.into_iter().take(MAX_SINGLE_LENGTHS).map(Some)).collect(),
    };
    let mut best = base.clone();
    let mut timing = Reading::default();
    // The sizes are listed from the largest down.
    for size in (0..LARGE_LENGTHS.len()).rev() {
        for only_input in &ways_to_enlarge {
            let case = enlarged(runner, &best.case, size, *only_input);
            let Some(reading) = timed(runner, &case)? else { continue };
            let result = runner.measure(&case)?;
            if result.fault.is_none() {
                best = result;
                timing = reading;
                break;
            }
        }
        if timing.microseconds_in_call >= LONG_ENOUGH && has_team(runner, &best) {
            break;
        }
    }
    Ok((best, timing.microseconds))
}

/// The stress test that grows from `base`. `has_race` says that the function is known to have a data race.
/// Otherwise, the test expects only the values that have agreed in a few rounds, and there is no test if no
/// value has.
pub fn record(runner: &mut CaseRunner, base: &CaseResult, has_race: bool) -> Result<Option<RecordedCase>> {
    let (result, microseconds) = large_input(runner, base)?;
    if !has_race && !has_team(runner, &result) {
        return Ok(None);
    }
    let on_one_thread = runner.run_single(&Batch::of([result.case.with_threads(1)], FILLERS[0]))?;
    if on_one_thread.is_empty() {
        return Ok(None);
    }
    let expected = Expected { sent: None, ..Expected::of(&runner.plans[result.case.plan], &on_one_thread) };
    let mut threads = vec![result.case.threads.max(2), 1];
    if threads[0] != 4 {
        threads.push(4);
    }
    let mut recorded =
        RecordedCase { threads, rounds: 2, microseconds, ..RecordedCase::new(&result, expected) };

    // With a race, only the calls on one thread show what varies for other reasons.
    let trial_calls = recorded.calls().into_iter().filter(|case| !has_race || case.threads == 1);
    let trial = Batch::of(trial_calls, FILLERS[1]);
    let readings = runner.run_batch(&trial)?;
    for call in &readings {
        recorded.expected.narrow(call);
    }
    let has_ended =
        readings.len() == trial.cases.len() && readings.iter().all(|call| recorded.expected.ends_like(call));
    let effort = if has_race { FOR_KNOWN_RACE } else { ORDINARY };
    // Rounding the time to a power of two mostly keeps the count the same from one run of vali to the next.
    let affordable = effort.microseconds / microseconds.max(1).next_power_of_two();
    recorded.rounds = affordable.clamp(2, effort.max_rounds.into()) as u32;
    Ok((has_race || (has_ended && !recorded.expected.values.is_empty())).then_some(recorded))
}
