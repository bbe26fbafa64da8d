//! Decides what a case's test can assert: the values that stay the same from run to run, and under which
//! threads, ranks and arrival orders they do.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::unit::plan::{PRINTED, Plan, ValueKind};
use crate::unit::run::case::Case;
use crate::unit::run::case_runner::{CaseResult, CaseRunner, order_of};
use crate::unit::run::case_space::rank_counts;
use crate::unit::run::coverage_goals::Hits;
use crate::unit::run::driver_output::{Ending, Reading, Value};

/// What these give belongs to the machine or the moment, and so may anything that is computed from it.
const ACCIDENTAL: [&str; 9] = [
    "omp_get_num_procs",
    "sysconf",
    "gethostname",
    "MPI_Get_processor_name",
    "time",
    "getpid",
    "getcwd",
    "MPI_Get_version",
    "MPI_Get_library_version",
];
/// With these, how many messages go out may depend on timing.
const POLLS: [&str; 7] =
    ["MPI_Test", "MPI_Testany", "MPI_Testsome", "MPI_Testall", "MPI_Iprobe", "MPI_Waitsome", "MPI_Wtime"];
const AGREEING_THREADS: [u32; 2] = [1, 4];
/// `MALLOC_PERTURB_` for two runs. The first makes a double that was never set too large for a checksum to hide.
pub const FILLERS: [u8; 2] = [0xa5, 0xc3];

#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub ending: Ending,
    /// For each observation, its value on each rank where it is steady.
    pub values: BTreeMap<usize, Vec<Option<Value>>>,
    /// Each rank's messages and their bytes, where what it gives back doesn't show them.
    pub sent: Option<Vec<[u64; 2]>>,
}

fn sent_in(readings: &[Reading]) -> Vec<[u64; 2]> {
    readings.iter().map(|own| [own.messages_sent, own.bytes_sent]).collect()
}

impl Expected {
    pub fn of(plan: &Plan, readings: &[Reading]) -> Expected {
        let steady = |reading: &Reading, index| {
            reading.values.get(&index).filter(|value| value.is_recordable()).cloned()
        };
        let count = if plan.usage.calls_any(&ACCIDENTAL).is_some() { 0 } else { plan.observations.len() };
        let values = (0..count).map(|index| (index, readings.iter().map(|own| steady(own, index)).collect()));
        let ending = readings.first().map(|own| own.ending.clone()).unwrap_or_default();
        let sent = sent_in(readings);
        let shows_sends = plan.observations.iter().all(|own| own.kind != ValueKind::Numbers)
            && plan.usage.calls_any(&POLLS).is_none()
            && sent.iter().any(|own| own[0] > 0);
        let mut expected = Expected {
            sent: (shows_sends && ending == Ending::Returned).then_some(sent),
            ending,
            values: values.collect(),
        };
        expected.narrow(readings);
        // That nothing is printed is worth saying only where nothing else is.
        let is_silent =
            |values: &Vec<Option<Value>>| values.iter().all(|own| *own == Some(Value::Text(Vec::new())));
        if expected.values.len() > 1
            && plan.observations[0].expression == PRINTED
            && expected.values.get(&0).is_some_and(is_silent)
        {
            expected.values.remove(&0);
        }
        expected
    }

    /// The observations and ranks at which `readings` differ. With other ranks, all are held to the first.
    pub fn differences(&self, readings: &[Reading]) -> Vec<(usize, usize)> {
        let differs = |index: usize, values: &[Option<Value>], rank: usize| {
            let wanted = &values[if values.len() == readings.len() { rank } else { 0 }];
            wanted.as_ref().is_some_and(|wanted| {
                !readings[rank].values.get(&index).is_some_and(|found| wanted.accepts(found))
            })
        };
        let all = self
            .values
            .iter()
            .flat_map(|(index, values)| (0..readings.len()).map(move |rank| (*index, values, rank)));
        all.filter(|(index, values, rank)| differs(*index, values, *rank))
            .map(|(index, _, rank)| (index, rank))
            .collect()
    }

    /// Forgets what differs in `readings`.
    pub fn narrow(&mut self, readings: &[Reading]) {
        for (index, rank) in self.differences(readings) {
            self.values
                .entry(index)
                .and_modify(|values| values.get_mut(rank).into_iter().for_each(|value| *value = None));
        }
        self.values.retain(|_, values| values.iter().any(Option::is_some));
        self.sent = self.sent.take().filter(|sent| *sent == sent_in(readings));
    }

    pub fn ends_like(&self, readings: &[Reading]) -> bool {
        !readings.is_empty() && readings.iter().all(|own| own.ending == self.ending && own.open_requests == 0)
    }

    /// Whether its test would pass.
    pub fn holds(&self, readings: &[Reading]) -> bool {
        let sends_alike = self.sent.as_ref().is_none_or(|sent| *sent == sent_in(readings));
        self.ends_like(readings) && sends_alike && self.differences(readings).is_empty()
    }

    fn is_uniform(&self) -> bool {
        let is_uniform = |values: &Vec<Option<Value>>| values.iter().all(|value| *value == values[0]);
        !self.values.is_empty() && self.sent.is_none() && self.values.values().all(is_uniform)
    }
}

/// A test, before it has words. The first of its ranks, threads and orders are its case's.
#[derive(Clone)]
pub struct RecordedCase {
    pub case: Case,
    pub ranks: Vec<u32>,
    pub threads: Vec<u32>,
    pub orders: Vec<String>,
    /// With more than one, its results are held to each other and not to recorded values.
    pub rounds: u32,
    pub expected: Expected,
    pub hits: Hits,
    /// The processor time of one call.
    pub microseconds: u64,
}

impl RecordedCase {
    pub fn new(tried: &CaseResult, expected: Expected) -> RecordedCase {
        let case = tried.case.clone();
        let microseconds = tried.readings.iter().map(|own| own.microseconds).max().unwrap_or(0);
        RecordedCase {
            ranks: vec![case.ranks],
            threads: vec![case.threads],
            orders: vec![case.order.clone()],
            rounds: 1,
            case,
            expected,
            hits: tried.hits.clone(),
            microseconds,
        }
    }

    /// One that only expects the call to return.
    pub fn unrecorded(tried: &CaseResult) -> RecordedCase {
        RecordedCase::new(tried, Expected { ending: Ending::Returned, ..Expected::default() })
    }

    /// Its calls on its first rank count, in their order.
    pub fn calls(&self) -> Vec<Case> {
        let mut threads = self.threads.clone();
        threads.sort_unstable();
        let all = threads.into_iter().flat_map(|threads| {
            self.orders.iter().map(move |order| Case { threads, order: order.clone(), ..self.case.clone() })
        });
        all.flat_map(|case| std::iter::repeat_n(case, self.rounds as usize)).collect()
    }

    /// Whether its test passes, given the readings of its calls.
    pub fn holds(&self, readings: &[Vec<Reading>]) -> bool {
        readings.len() == self.calls().len() && readings.iter().all(|own| self.expected.holds(own))
    }
}

/// The values that a case gives with and without probes, whatever its memory held; `None` if it fails so.
pub fn record(runner: &mut CaseRunner, tried: &CaseResult) -> Result<Option<RecordedCase>> {
    let mut expected = Expected::of(&runner.plans[tried.case.plan], &tried.readings);
    let plain =
        runner.batch(std::slice::from_ref(&tried.case), 0, None, FILLERS[0])?.pop().unwrap_or_default();
    expected.narrow(&plain);
    Ok(expected.ends_like(&plain).then(|| RecordedCase::new(tried, expected)))
}

/// Another order in which the messages of `tried` can arrive, as a whole run has it.
pub fn other_order(runner: &mut CaseRunner, tried: &CaseResult) -> Result<Option<CaseResult>> {
    let Some(other) = tried.choices.alternatives.first() else { return Ok(None) };
    let other = runner
        .measure(&Case { order: order_of(&tried.choices.schedule_for(other)), ..tried.case.clone() })?;
    Ok(Some(other).filter(|other| other.fault.is_none() && other.case.order != tried.case.order))
}

/// Has the test repeat its call with other threads and another order, where its values stay the same.
pub fn widen(
    runner: &mut CaseRunner,
    tried: &CaseResult,
    mut recorded: RecordedCase,
) -> Result<RecordedCase> {
    if let Some(other) = other_order(runner, tried)? {
        recorded.expected.narrow(&other.readings);
        recorded.orders.push(other.case.order);
        recorded.hits.extend(other.hits);
    }
    let mut wider = recorded.clone();
    let varies_threads = recorded.case.threads > 0
        && recorded.expected.ending == Ending::Returned
        && !recorded.expected.values.is_empty();
    wider
        .threads
        .extend(AGREEING_THREADS.iter().filter(|own| varies_threads && **own != recorded.case.threads));
    if wider.calls().len() == 1 {
        return Ok(recorded);
    }
    let readings = runner.batch(&wider.calls(), 0, None, FILLERS[1])?;
    Ok(if wider.holds(&readings) { wider } else { recorded })
}

/// Has the test run on each rank count at which all ranks get the same values.
pub fn widen_ranks(runner: &mut CaseRunner, recorded: &mut RecordedCase) -> Result<()> {
    for ranks in rank_counts(runner, &runner.plans[recorded.case.plan]) {
        if ranks != recorded.case.ranks && recorded.expected.is_uniform() && recorded.case.order.is_empty() {
            let other = runner.measure(&Case { ranks, ..recorded.case.clone() })?;
            if other.fault.is_none()
                && other.case.order.is_empty()
                && recorded.expected.holds(&other.readings)
            {
                recorded.ranks.push(ranks);
                recorded.hits.extend(other.hits);
            }
        }
    }
    Ok(())
}
