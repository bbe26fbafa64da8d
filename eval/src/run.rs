//! What was recorded of one command.

use std::collections::BTreeSet;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vali_model::{Rank, UnitHash};
use vali_runtime_shim::Schedule;
use vali_runtime_shim::trace::Trace;

use crate::{Finding, late_start};

/// The MPI calls of a run with more records are not read. They would take over 8 GB, and are numbered in 32 bits.
const MAX_RECORDS: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// With this status, which is 128 and the signal if one killed the launcher.
    Exited(u8),
    TimedOut,
    /// Every rank was waiting inside MPI, and nothing moved.
    Stalled,
    /// It used more memory, or wrote more output, than allowed.
    OverLimit,
    /// vali itself got this signal.
    Interrupted(u8),
}

impl Ending {
    pub fn status(self) -> u8 {
        match self {
            Ending::Exited(status) => status,
            Ending::Interrupted(signal) => 128 + signal,
            _ => 124,
        }
    }
}

/// The processes of one `MPI_COMM_WORLD`, or one process without MPI.
#[derive(Debug, Default)]
pub struct Job {
    pub size: u32,
    /// In the order of their ranks. Some may be missing.
    pub traces: Vec<Trace>,
}

impl Job {
    /// The position of a rank's trace.
    pub fn position(&self, rank: Rank) -> Option<usize> {
        self.traces.binary_search_by_key(&rank, |trace| trace.rank).ok()
    }

    /// Whether its traces show every MPI call that vali knows, or all since a point that its ranks have in common.
    pub fn is_whole(&self) -> bool {
        self.traces.len() == self.size as usize
            && !self.traces.iter().any(|trace| trace.header.partial() || trace.header.has_unseen_calls())
            && late_start::is_in_step(self)
    }

    /// Whether some rank ran another executable than the rest, or may have, since it left no trace.
    pub fn is_mixed(&self) -> bool {
        let executables = BTreeSet::from_iter(self.traces.iter().map(|trace| &trace.executable));
        executables.len() > 1 || self.traces.len() < self.size as usize
    }

    /// The schedule under which every wildcard takes the same sender again.
    pub fn schedule(&self) -> Schedule {
        let mut schedule = Schedule::default();
        for trace in &self.traces {
            let chosen =
                trace.operations.choices().filter_map(|index| trace.operations.at(index).receive()?.chosen());
            chosen.for_each(|(choice, source)| schedule.force(trace.rank, choice, source));
        }
        schedule
    }

    /// For a job of outlines that is not too long, the same with whole traces. One that can't be read is
    /// left out, with a warning.
    pub fn read_whole(&self, warnings: &mut Vec<String>) -> Option<Job> {
        if self.unread() > MAX_RECORDS {
            return None;
        }
        let all: Vec<_> = self
            .traces
            .par_iter()
            .map(|trace| Some((trace.unread.as_ref()?.read)()))
            .collect::<Option<_>>()?;
        let traces = all.into_iter().filter_map(|trace| trace.map_err(|warning| warnings.push(warning)).ok());
        Some(Job { size: self.size, traces: traces.collect() })
    }

    /// About how many records its outlines leave out.
    fn unread(&self) -> u64 {
        self.traces.iter().flat_map(|trace| &trace.unread).map(|unread| unread.records).sum()
    }

    pub fn units(&self) -> BTreeSet<UnitHash> {
        self.traces.iter().flat_map(|trace| &trace.units).map(|unit| unit.hash).collect()
    }
}

#[derive(Debug, Default)]
pub struct Run {
    pub id: String,
    pub name: Option<String>,
    /// Nanoseconds since 1970.
    pub started: u64,
    /// How many ranks were asked for.
    pub ranks: u32,
    /// Unknown unless vali started it and saw it end.
    pub ending: Option<Ending>,
    /// One, unless the launcher split the ranks into jobs of their own or they started helpers.
    pub jobs: Vec<Job>,
    /// Those that its traces alone don't show.
    pub findings: Vec<Finding>,
}

impl Run {
    /// The job with the most traces.
    pub fn job(&self) -> Option<&Job> {
        self.jobs.iter().max_by_key(|job| job.traces.len())
    }

    /// See [`Job::read_whole`].
    pub fn read_whole(&self, warnings: &mut Vec<String>) -> Option<Run> {
        if self.is_too_long() {
            return None;
        }
        let jobs = self.jobs.iter().map(|job| job.read_whole(warnings)).collect::<Option<_>>()?;
        Some(Run {
            id: self.id.clone(),
            name: self.name.clone(),
            jobs,
            findings: self.findings.clone(),
            ..*self
        })
    }

    /// Whether its traces are so long that only one such run should be in memory at a time.
    pub fn is_long(&self) -> bool {
        self.unread() > 1 << 20
    }

    /// Whether its traces stay outlines, so that only its cells count.
    pub fn is_too_long(&self) -> bool {
        self.unread() > MAX_RECORDS
    }

    fn unread(&self) -> u64 {
        self.jobs.iter().map(Job::unread).sum()
    }

    pub fn ranks_reported(&self) -> u32 {
        self.job().map_or(0, |job| job.traces.len() as u32)
    }

    pub fn traces(&self) -> impl Iterator<Item = &Trace> {
        self.jobs.iter().flat_map(|job| &job.traces)
    }
}

#[cfg(test)]
mod tests {
    use vali_runtime_shim::trace::Unread;

    use super::*;

    #[test]
    fn a_run_is_read_only_up_to_the_limit_over_all_its_jobs() {
        let job = |records| {
            let unread = Unread { fingerprint: 0, records, read: Box::new(|| Ok(Trace::default())) };
            Job { size: 1, traces: vec![Trace { unread: Some(unread), ..Trace::default() }] }
        };
        for (more, is_read) in [(0, true), (1, false)] {
            let run = Run { jobs: vec![job(MAX_RECORDS / 2), job(MAX_RECORDS / 2 + more)], ..Run::default() };
            assert_eq!((run.read_whole(&mut Vec::new()).is_some(), run.is_too_long()), (is_read, !is_read));
        }
    }
}
