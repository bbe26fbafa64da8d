//! Records what a case gives, and finds the threads, ranks and arrival orders under which it gives the same.

use anyhow::Result;

use super::expected::Expected;
use crate::unit::run::arrival_order::order_of;
use crate::unit::run::case::Case;
use crate::unit::run::case_runner::{Batch, CaseResult, CaseRunner};
use crate::unit::run::case_space::rank_counts;
use crate::unit::run::coverage_goals::Hits;
use crate::unit::run::driver_output::{Ending, Reading};

/// The other thread counts on which a test repeats its call, if the results agree.
const OTHER_THREADS: [u32; 2] = [1, 4];
/// Two values of `MALLOC_PERTURB_`, under which a result that was never set comes out differently. The first
/// makes such a double too large for a checksum to hide.
pub const FILLERS: [u8; 2] = [0xa5, 0xc3];

/// All that a test consists of, before it is written as C++. The first of its rank counts, thread counts and
/// arrival orders are those of its case. As in [`Case`], a count of 0 means no MPI, or no OpenMP.
#[derive(Clone)]
pub struct RecordedCase {
    pub case: Case,
    pub ranks: Vec<u32>,
    pub threads: Vec<u32>,
    pub orders: Vec<String>,
    /// How often the test repeats each call. With more than one round, the results are compared with each
    /// other and not with recorded values.
    pub rounds: u32,
    pub expected: Expected,
    pub hits: Hits,
    /// The processor time of one run of the case, with the making of its arguments.
    pub microseconds: u64,
}

impl RecordedCase {
    pub fn new(result: &CaseResult, expected: Expected) -> RecordedCase {
        let case = result.case.clone();
        RecordedCase {
            ranks: vec![case.ranks],
            threads: vec![case.threads],
            orders: vec![case.order.clone()],
            rounds: 1,
            case,
            expected,
            hits: result.hits.clone(),
            microseconds: result.readings.iter().map(|reading| reading.microseconds).max().unwrap_or(0),
        }
    }

    /// A test that only expects the call to return, for a case that shows a bug.
    pub fn expecting_return(result: &CaseResult) -> RecordedCase {
        RecordedCase::new(result, Expected { ending: Ending::Returned, ..Expected::default() })
    }

    /// Whether the test compares repeated calls with each other.
    pub fn is_agreement(&self) -> bool {
        self.rounds > 1
    }

    /// The calls that the test makes on its first rank count, in their order.
    pub fn calls(&self) -> Vec<Case> {
        let mut thread_counts = self.threads.clone();
        thread_counts.sort_unstable();
        let mut calls = Vec::new();
        for threads in thread_counts {
            for order in &self.orders {
                let call = self.case.with_threads(threads).with_order(order);
                calls.extend(std::iter::repeat_n(call, self.rounds as usize));
            }
        }
        calls
    }

    /// Whether the test passes, given the readings of its calls.
    fn holds(&self, readings: &[Vec<Reading>]) -> bool {
        readings.len() == self.calls().len() && readings.iter().all(|call| self.expected.holds(call))
    }
}

/// Runs a measured case again without probes and with other contents in fresh memory, and keeps the values
/// that are the same. It is `None` if the call then ends in another way.
pub fn record(runner: &mut CaseRunner, result: &CaseResult) -> Result<Option<RecordedCase>> {
    let mut expected = Expected::of(&runner.plans[result.case.plan], &result.readings);
    let plain = runner.run_single(&Batch::of([result.case.clone()], FILLERS[0]))?;
    expected.narrow(&plain);
    Ok(expected.ends_like(&plain).then(|| RecordedCase::new(result, expected)))
}

/// A passing run of the same case in which its messages arrive in another order, if there is one.
pub fn other_order(runner: &mut CaseRunner, result: &CaseResult) -> Result<Option<CaseResult>> {
    let Some(alternative) = result.choices.alternatives.first() else { return Ok(None) };
    let other =
        runner.measure(&result.case.with_order(order_of(&result.choices.schedule_for(alternative))))?;
    Ok((other.fault.is_none() && other.case.order != result.case.order).then_some(other))
}

/// Makes the test repeat its call in another arrival order, and on other thread counts if its values stay the same.
pub fn widen(
    runner: &mut CaseRunner,
    result: &CaseResult,
    mut recorded: RecordedCase,
) -> Result<RecordedCase> {
    if let Some(other) = other_order(runner, result)? {
        recorded.expected.narrow(&other.readings);
        recorded.orders.push(other.case.order);
        recorded.hits.extend(other.hits);
    }
    let mut wider = recorded.clone();
    let Expected { ending, values, .. } = &recorded.expected;
    if recorded.case.threads > 0 && *ending == Ending::Returned && !values.is_empty() {
        wider.threads.extend(OTHER_THREADS.into_iter().filter(|threads| *threads != recorded.case.threads));
    }
    if wider.calls().len() == 1 {
        return Ok(recorded);
    }
    let readings = runner.run_batch(&Batch::of(wider.calls(), FILLERS[1]))?;
    Ok(if wider.holds(&readings) { wider } else { recorded })
}

/// Makes the test run on each further rank count at which all ranks get the values that it expects.
pub fn widen_ranks(runner: &mut CaseRunner, recorded: &mut RecordedCase) -> Result<()> {
    // An arrival order names ranks, so it fits one rank count only.
    if !recorded.expected.is_uniform() || !recorded.case.order.is_empty() {
        return Ok(());
    }
    for ranks in rank_counts(runner, &runner.plans[recorded.case.plan]) {
        if ranks == recorded.case.ranks {
            continue;
        }
        let other = runner.measure(&Case { ranks, ..recorded.case.clone() })?;
        if other.fault.is_none() && other.case.order.is_empty() && recorded.expected.holds(&other.readings) {
            recorded.ranks.push(ranks);
            recorded.hits.extend(other.hits);
        }
    }
    Ok(())
}
