//! Fuzzes the reader of traces, and the evaluation of a job. An input is the traces of one job, one after another.
//! Each unit that they name gets the seed of the `models` target that has as many cells.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use vali_eval::{DeadlockCheck, Ending, Job, Run};
use vali_model::{Unit, blob};
use vali_runtime_shim::format::MAGIC;
use vali_runtime_shim::trace::{self, Trace};

use crate::reports;
use crate::seeds::seeds;

static MODELS: LazyLock<Vec<Unit>> =
    LazyLock::new(|| seeds("models").iter().filter_map(|(_, bytes)| blob::from_json(bytes).ok()).collect());

/// The fuzzer's edits break the checksum, so it is mended before the last, full reading.
fn parse(file: &[u8]) -> Option<Trace> {
    let _ = (trace::seal(file), trace::outline(file, || Err(String::new())));
    let mut file = file.to_vec();
    trace::mend(&mut file)?;
    trace::parse(&file).ok()
}

pub fn read(bytes: &[u8]) -> bool {
    let starts: Vec<_> = (0..bytes.len()).filter(|offset| bytes[*offset..].starts_with(MAGIC)).collect();
    let ends = starts.iter().skip(1).copied().chain([bytes.len()]);
    let traces = starts.iter().zip(ends).map(|(start, end)| parse(&bytes[*start..end]));
    let Some(traces) = traces.collect::<Option<Vec<_>>>() else { return false };
    let by_rank: BTreeMap<_, _> = traces.into_iter().map(|trace| (trace.rank, trace)).collect();
    let traces: Vec<Trace> = by_rank.into_values().collect();
    let Some(size) = traces.first().map(|trace| trace.size) else { return false };

    let cells = traces.iter().flat_map(|trace| &trace.units).map(|unit| (unit.hash, unit.cells.len()));
    let model = |(hash, span)| Some((hash, MODELS.iter().find(|model| model.span() as usize == span)?));
    let units: Vec<_> = BTreeMap::from_iter(cells).into_iter().filter_map(model).collect();
    let endings = [Ending::Exited(0), Ending::Exited(1), Ending::Stalled, Ending::TimedOut];
    let variant = reports::variant(bytes);
    let job = Job { size, traces };
    let _ = (DeadlockCheck::of(&job), job.schedule().for_shim());
    let run =
        Run { ranks: size, ending: endings.get(variant % 5).copied(), jobs: vec![job], ..Run::default() };
    reports::make(&units, &[run], size.min(8), variant);
    true
}
