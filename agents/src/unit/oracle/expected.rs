//! The results that a test expects of a call: those of one run, less whatever differed in another run.

use std::collections::BTreeMap;

use crate::unit::plan::{PRINTED, Plan, ValueKind};
use crate::unit::run::driver_output::{Ending, Reading, Value};

/// The results of these functions depend on the machine or the moment, and so may anything that a caller computes.
const VOLATILE_FUNCTIONS: [&str; 9] = [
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
/// In a caller of these functions, how many messages go out may depend on timing.
const TIMING_FUNCTIONS: [&str; 7] =
    ["MPI_Test", "MPI_Testany", "MPI_Testsome", "MPI_Testall", "MPI_Iprobe", "MPI_Waitsome", "MPI_Wtime"];

#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub ending: Ending,
    /// For each observation's position in the plan, its value on each rank. A value that has varied, or that
    /// a test can't expect, is `None`.
    pub values: BTreeMap<usize, Vec<Option<Value>>>,
    /// How many messages and bytes each rank sends. They are expected only of a call that has no buffer to observe.
    pub sent: Option<Vec<[u64; 2]>>,
}

fn sent_in(readings: &[Reading]) -> Vec<[u64; 2]> {
    readings.iter().map(|reading| [reading.messages_sent, reading.bytes_sent]).collect()
}

impl Expected {
    /// All that can be expected after one run, given each rank's reading of it.
    pub fn of(plan: &Plan, readings: &[Reading]) -> Expected {
        let ending = readings.first().map(|reading| reading.ending.clone()).unwrap_or_default();
        let expects_sends = ending == Ending::Returned
            && plan.observations.iter().all(|observation| observation.kind != ValueKind::Numbers)
            && plan.usage.calls_any(&TIMING_FUNCTIONS).is_none()
            && readings.iter().any(|reading| reading.messages_sent > 0);
        let mut expected =
            Expected { ending, values: BTreeMap::new(), sent: expects_sends.then(|| sent_in(readings)) };
        if plan.usage.calls_any(&VOLATILE_FUNCTIONS).is_none() {
            for position in 0..plan.observations.len() {
                let recordable = |reading: &Reading| {
                    reading.values.get(&position).filter(|value| value.is_recordable()).cloned()
                };
                expected.values.insert(position, readings.iter().map(recordable).collect());
            }
        }
        expected.narrow(readings);
        // That a call prints nothing is worth asserting only where there is nothing else to assert.
        let is_silent =
            |values: &Vec<Option<Value>>| values.iter().all(|value| *value == Some(Value::Text(Vec::new())));
        if expected.values.len() > 1
            && plan.observations[0].expression == PRINTED
            && expected.values.get(&0).is_some_and(is_silent)
        {
            expected.values.remove(&0);
        }
        expected
    }

    /// Each observation's position and rank at which `readings` differ from what is expected. Readings of
    /// another rank count are all compared with the expected values of rank 0.
    fn differences(&self, readings: &[Reading]) -> Vec<(usize, usize)> {
        let mut differences = Vec::new();
        for (position, values) in &self.values {
            for (rank, reading) in readings.iter().enumerate() {
                let Some(wanted) = &values[if values.len() == readings.len() { rank } else { 0 }] else {
                    continue;
                };
                if !reading.values.get(position).is_some_and(|found| wanted.accepts(found)) {
                    differences.push((*position, rank));
                }
            }
        }
        differences
    }

    /// Stops expecting whatever differs in `readings`.
    pub fn narrow(&mut self, readings: &[Reading]) {
        for (position, rank) in self.differences(readings) {
            if let Some(value) = self.values.get_mut(&position).and_then(|values| values.get_mut(rank)) {
                *value = None;
            }
        }
        self.values.retain(|_, values| values.iter().any(Option::is_some));
        self.sent = self.sent.take().filter(|sent| *sent == sent_in(readings));
    }

    /// Whether the call ended as expected on every rank, with no request left open.
    pub fn ends_like(&self, readings: &[Reading]) -> bool {
        !readings.is_empty()
            && readings.iter().all(|reading| reading.ending == self.ending && reading.open_requests == 0)
    }

    /// Whether a test that expects this would pass with these readings.
    pub fn holds(&self, readings: &[Reading]) -> bool {
        let sends_alike = self.sent.as_ref().is_none_or(|sent| *sent == sent_in(readings));
        self.ends_like(readings) && sends_alike && self.differences(readings).is_empty()
    }

    /// Whether some values are expected, and the same ones on every rank.
    pub(super) fn is_uniform(&self) -> bool {
        let is_uniform = |values: &Vec<Option<Value>>| values.iter().all(|value| *value == values[0]);
        !self.values.is_empty() && self.sent.is_none() && self.values.values().all(is_uniform)
    }
}
