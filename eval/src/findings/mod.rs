//! Faults of the program that runs have shown. One file for each kind, or for kinds that are found together.

mod collectives;
mod crash;
mod data_race;
mod deadlock;
mod local;
mod message_race;
mod messages;
mod potential_deadlock;
mod reported;
pub(crate) mod sites;
mod timeout;

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vali_model::Rank;

pub use deadlock::{is_impossible_schedule, is_stuck};
pub use message_race::message_race;
pub use reported::{Reported, findings_of, findings_with};
pub(crate) use sites::place;

use crate::loose::Loose;
use crate::meetings::Meetings;
use crate::{Events, Job, Layouts, Pairing, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Crash,
    Deadlock,
    MessageRace,
    Timeout,
    PotentialDeadlock,
    UnreceivedMessage,
    TypeMismatch,
    Truncation,
    CollectiveMismatch,
    RequestLeak,
    ResourceLeak,
    BufferInFlight,
    InvalidArgument,
    CallOrder,
    ThreadLevel,
    DataRace,
}

impl std::fmt::Display for FindingKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct FindingSite {
    pub file: String,
    pub line: u32,
    #[schemars(with = "u32")]
    pub rank: Rank,
    /// Which of the call's executions on that rank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iteration: Option<u32>,
    /// What the rank does there.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    pub run: String,
    pub sites: Vec<FindingSite>,
    /// The file of the test case that reproduces it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
}

/// Equal for findings that are one fault seen again, on whichever ranks.
pub type Identity = (FindingKind, BTreeSet<(String, u32)>);

impl Finding {
    fn new(kind: FindingKind, message: String, run: &Run, sites: Vec<FindingSite>) -> Finding {
        Finding { kind, message, run: run.id.clone(), sites, case: None }
    }

    pub fn identity(&self) -> Identity {
        (self.kind, self.sites.iter().map(|site| (site.file.clone(), site.line)).collect())
    }
}

/// One job, as the checks see it.
struct Scene<'a> {
    run: &'a Run,
    job: &'a Job,
    layouts: &'a Layouts<'a>,
    pairing: &'a Pairing,
    loose: Loose<'a>,
    meetings: Meetings<'a>,
}

/// What ended a run, if a fault did.
pub fn of(run: &Run, layouts: &Layouts) -> Option<Finding> {
    [crash::find, deadlock::find, timeout::find].iter().find_map(|find| find(run, layouts))
}

/// All that a run shows by itself, causes first. `known` may hold its jobs, which spares pairing them again.
pub fn all(run: &Run, layouts: &Layouts, known: &[Events]) -> Vec<Finding> {
    if run.is_too_long() {
        // Only these need nothing of its MPI calls.
        return [crash::find, timeout::find].iter().find_map(|find| find(run, layouts)).into_iter().collect();
    }
    let mut found = Vec::new();
    for job in &run.jobs {
        let own = known.iter().find(|events| std::ptr::eq(events.job, job)).map(|events| &events.pairing);
        let new = own.is_none().then(|| Pairing::new(job));
        let Some(pairing) = own.or(new.as_ref()) else { continue };
        let scene = Scene {
            run,
            job,
            layouts,
            pairing,
            loose: Loose::new(job, pairing),
            meetings: Meetings::new(job),
        };
        let local = local::find(&scene);
        // A call that MPI refused has done nothing for the other ranks to agree with.
        let is_refused = local.iter().any(|finding| {
            let is_late =
                finding.kind == FindingKind::CallOrder && finding.message.ends_with("after MPI_Finalize");
            finding.kind == FindingKind::InvalidArgument || is_late
        });
        let mismatches = if is_refused { Vec::new() } else { collectives::find(&scene) };
        let (hazards, messages) = rayon::join(
            || if mismatches.is_empty() { potential_deadlock::find(&scene) } else { Vec::new() },
            || messages::find(&scene),
        );
        found.extend([local, mismatches, messages, hazards, data_race::find(&scene)].concat());
    }
    // MPI's answer to these is often to abort from inside the call.
    let explains_crash = |finding: &Finding| {
        use FindingKind::*;
        matches!(finding.kind, InvalidArgument | Truncation | CollectiveMismatch)
            && run.traces().any(|trace| trace.header.blocked && trace.header.crash().is_some())
    };
    let ending = of(run, layouts)
        .filter(|ending| ending.kind != FindingKind::Crash || !found.iter().any(explains_crash));
    found.extend(ending);
    merged(found).into_iter().map(|(finding, _)| finding).collect()
}

/// Each fault once, as it was first seen, with the number of runs that showed it.
pub fn merged(findings: impl IntoIterator<Item = Finding>) -> Vec<(Finding, usize)> {
    let (mut all, mut places) = (Vec::<(Finding, BTreeSet<String>)>::new(), HashMap::new());
    for finding in findings {
        let place = *places.entry(finding.identity()).or_insert(all.len());
        if place == all.len() {
            all.push((finding.clone(), BTreeSet::new()));
        }
        all[place].0.case = all[place].0.case.take().or(finding.case);
        all[place].1.insert(finding.run);
    }
    all.into_iter().map(|(finding, runs)| (finding, runs.len())).collect()
}
