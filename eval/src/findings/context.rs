//! What the checks of one job share, so that its traces are matched only once.

use crate::matching::collective_matching::CollectiveMatching;
use crate::matching::unmatched::Unmatched;
use crate::{Finding, FindingKind, FindingSite, Job, Layouts, Pairing, Run};

pub struct JobContext<'a> {
    /// The run that the job belongs to.
    pub run: &'a Run,
    pub job: &'a Job,
    pub layouts: &'a Layouts<'a>,
    pub pairing: &'a Pairing,
    pub unmatched: Unmatched<'a>,
    pub collectives: CollectiveMatching<'a>,
}

impl<'a> JobContext<'a> {
    pub fn new(run: &'a Run, job: &'a Job, layouts: &'a Layouts<'a>, pairing: &'a Pairing) -> Self {
        let unmatched = Unmatched::new(job, pairing);
        JobContext { run, job, layouts, pairing, unmatched, collectives: CollectiveMatching::new(job) }
    }

    /// A finding of this run.
    pub fn finding(
        &self,
        kind: FindingKind,
        message: String,
        sites: impl IntoIterator<Item = FindingSite>,
    ) -> Finding {
        Finding::new(kind, message, &self.run.id, sites.into_iter().collect())
    }
}
