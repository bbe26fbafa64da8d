//! `timeout`: a run was stopped at its time limit. It says where each rank was, not whose fault that is.

use super::deadlock::is_impossible_schedule;
use super::describe;
use crate::{Ending, Finding, FindingKind, Layouts, Run};

pub fn find(run: &Run, layouts: &Layouts) -> Option<Finding> {
    if run.ending != Some(Ending::TimedOut) || is_impossible_schedule(run) {
        return None;
    }
    let (activities, sites) = describe::activities(run.traces(), layouts);
    let message = if activities.is_empty() {
        "stopped at the time-out".into()
    } else {
        format!("stopped at the time-out: {activities}")
    };
    Some(Finding::new(FindingKind::Timeout, message, &run.id, sites))
}
