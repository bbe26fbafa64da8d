//! Reads a finished run: its coverage, its findings, and the choices that its wildcard receives made.

use vali_elem::{Pcfg, View};
use vali_eval::{Choices, Coverage, Events, Finding, Layouts, Run, findings};
use vali_exec::Suppressions;

/// The most bytes of output and traces that one generated run may write.
pub const DISK_LIMIT: u64 = 256 << 20;

/// What is needed to make sense of the traces of one program.
#[derive(Clone, Copy)]
pub struct RunReader<'a> {
    pub layouts: &'a Layouts<'a>,
    pub view: &'a View,
    pub suppressions: &'a Suppressions,
}

/// What a run shows, whatever the search is aiming at.
#[derive(Default)]
pub struct Observations {
    /// The findings that the user has not suppressed.
    pub findings: Vec<Finding>,
    /// What each wildcard of the run's main job took, and what else it could have taken.
    pub choices: Choices,
}

impl<'a> RunReader<'a> {
    /// The sends and receives of the run's main job, paired up. It is `None` if the run left no trace.
    pub fn events<'run>(&self, run: &'run Run) -> Option<Events<'run>>
    where
        'a: 'run,
    {
        run.main_job().map(|job| Events::new(job, self.layouts, self.view))
    }

    pub fn observe(&self, run: &Run) -> Observations {
        let events = self.events(run);
        let mut findings = findings::all(run, self.layouts, events.as_slice());
        findings.retain(|finding| !self.is_suppressed(finding));
        Observations { findings, choices: events.as_ref().map(Choices::new).unwrap_or_default() }
    }

    /// The elements of `pcfg` that any job of the run covers.
    pub fn coverage(&self, pcfg: &Pcfg, run: &Run) -> Coverage {
        Coverage::of_all(pcfg, &Events::of_runs(std::slice::from_ref(run), self.layouts, self.view))
    }

    pub fn is_suppressed(&self, finding: &Finding) -> bool {
        self.suppressions.reason(finding).is_some()
    }
}
