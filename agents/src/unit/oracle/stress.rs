//! The test in which threads really overlap: a large input, repeated, whose results must agree.

use anyhow::Result;

use super::recorded_case::{Expected, FILLERS, RecordedCase};
use crate::unit::plan::{LARGE_LENGTHS, Purpose};
use crate::unit::run::case::Case;
use crate::unit::run::case_runner::{CaseResult, CaseRunner};
use crate::unit::run::driver_output::Ending;

/// A call that takes this much processor time, in microseconds, is long enough for threads to meet.
const LONG_ENOUGH: u64 = 400;
const TOO_LONG: u64 = 150_000;
const ROUNDS: u32 = 20;
/// For a race that is known to be there.
const RACING_ROUNDS: u32 = 200;
/// The processor time of all of a test's rounds at one thread count, in microseconds.
const TIME: [u64; 2] = [150_000, 1_500_000];

/// `case` with each length at `LARGE_LENGTHS[step]`, or only the one at `only`.
fn enlarged(runner: &CaseRunner, case: &Case, step: usize, only: Option<usize>) -> Case {
    let mut large = Case { order: String::new(), ..case.clone() };
    for (index, input) in runner.plans[case.plan].inputs.iter().enumerate() {
        match input.purpose {
            Purpose::Length if only.is_none_or(|only| only == index) => {
                large.choices[index] = input.searched_count + step
            }
            Purpose::UnknownCapacity => {
                large.choices[index] = case.choices[index].max(input.searched_count - 1 - step)
            }
            _ => {}
        }
    }
    large
}

fn has_team(runner: &CaseRunner, tried: &CaseResult) -> bool {
    runner.targets.iter().any(|own| own.criterion == "all-omp-constructs" && tried.hits.contains(&own.id))
}

/// The smallest valid input that keeps threads busy, as far as the function's lengths allow, and its time.
fn large(runner: &mut CaseRunner, base: &CaseResult) -> Result<(CaseResult, u64)> {
    let inputs = runner.plans[base.case.plan].inputs.iter().enumerate();
    let lengths = Vec::from_iter(
        inputs.filter(|(_, input)| input.purpose == Purpose::Length).map(|(index, _)| Some(index)),
    );
    let (mut best, mut in_call) = ((base.clone(), 0), 0);
    for step in (0..LARGE_LENGTHS.len()).rev().filter(|_| !lengths.is_empty()) {
        let singly = lengths.iter().copied().take(if lengths.len() > 1 { 3 } else { 0 });
        for only in [None].into_iter().chain(singly) {
            let case = enlarged(runner, &best.0.case, step, only);
            // The first call pays for starting threads and for fresh pages.
            let timed = [Case { threads: 1, ..case.clone() }, Case { threads: 1, ..case.clone() }];
            let readings = runner.batch(&timed, 0, Some(std::time::Duration::from_secs(1)), 0)?;
            let ended = readings.get(1).filter(|all| all.iter().all(|own| own.ending == Ending::Returned));
            let Some(fastest) = ended
                .and_then(|all| all.iter().min_by_key(|own| own.microseconds))
                .filter(|own| own.microseconds < TOO_LONG)
            else {
                continue;
            };
            let tried = runner.measure(&case)?;
            if tried.fault.is_none() {
                (best, in_call) = ((tried, fastest.microseconds), fastest.in_call);
                break;
            }
        }
        if in_call >= LONG_ENOUGH && has_team(runner, &best.0) {
            break;
        }
    }
    Ok(best)
}

/// Without `has_race`, it holds only what agrees in all its rounds, and is `None` if nothing does.
pub fn record(runner: &mut CaseRunner, base: &CaseResult, has_race: bool) -> Result<Option<RecordedCase>> {
    let (tried, time) = large(runner, base)?;
    if !has_race && !has_team(runner, &tried) {
        return Ok(None);
    }
    let Some(readings) =
        runner.batch(&[Case { threads: 1, ..tried.case.clone() }], 0, None, FILLERS[0])?.pop()
    else {
        return Ok(None);
    };
    let mut recorded = RecordedCase::new(&tried, Expected::of(&runner.plans[tried.case.plan], &readings));
    let most = if has_race { RACING_ROUNDS } else { ROUNDS };
    recorded.threads = Vec::from([tried.case.threads.max(2), 1]);
    recorded.threads.extend((recorded.threads[0] != 4).then_some(4));
    (recorded.expected.sent, recorded.rounds, recorded.microseconds) = (None, 2, time);
    // With a race, one thread still shows what varies for other reasons.
    let steady = Vec::from_iter(recorded.calls().into_iter().filter(|case| !has_race || case.threads == 1));
    let readings = runner.batch(&steady, 0, None, FILLERS[1])?;
    readings.iter().for_each(|own| recorded.expected.narrow(own));
    let has_ended =
        readings.len() == steady.len() && readings.iter().all(|own| recorded.expected.ends_like(own));
    // A power of two keeps the count the same from one run of vali to the next.
    let affordable = TIME[usize::from(has_race)] / time.max(1).next_power_of_two();
    recorded.rounds = affordable.clamp(2, most.into()) as u32;
    Ok((has_race || has_ended && !recorded.expected.values.is_empty()).then_some(recorded))
}
