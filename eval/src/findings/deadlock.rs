//! `deadlock`: a run was stopped because its ranks waited for each other, as when two each receive first.
//! [`DeadlockCheck`] works out who waits for whom, and this file puts that in words.

use vali_runtime_shim::trace::{Operation, Pending, Trace};

use super::describe;
use crate::matching::deadlock_check::StuckRank;
use crate::{DeadlockCheck, Ending, Finding, FindingKind, FindingSite, Job, Layouts, Run};

/// The main job of a stalled run, if its traces prove a deadlock.
fn proved_deadlock(run: &Run) -> Option<(&Job, DeadlockCheck)> {
    let job = run.main_job().filter(|_| run.ending == Some(Ending::Stalled))?;
    Some((job, DeadlockCheck::of(job)?))
}

/// Whether the run stalled with every rank either blocked in MPI or gone.
pub fn is_stuck(run: &Run) -> bool {
    let waits = |trace: &Trace| trace.header.exited() || trace.header.blocked;
    run.ending == Some(Ending::Stalled) && run.ranks_reported() == run.ranks && run.traces().all(waits)
}

/// Whether the run was stopped because a wildcard still waited for the sender that a schedule had forced on
/// it. That is the schedule's fault, and not the program's.
pub fn is_impossible_schedule(run: &Run) -> bool {
    if !matches!(run.ending, Some(Ending::Stalled | Ending::TimedOut)) {
        return false;
    }
    let is_forced_and_waiting = |form: &Operation| {
        !form.void && form.receive().is_some_and(|receive| receive.forced && receive.arrival.is_none())
    };
    match proved_deadlock(run) {
        Some((_, deadlock)) => deadlock.is_imposed,
        None => run.traces().any(|trace| trace.operations.indices(is_forced_and_waiting).next().is_some()),
    }
}

pub fn find(run: &Run, layouts: &Layouts) -> Option<Finding> {
    if !is_stuck(run) || is_impossible_schedule(run) {
        return None;
    }
    let (message, sites) = match proved_deadlock(run) {
        Some((job, DeadlockCheck { mut stuck, .. })) => {
            // Ranks in MPI_Finalize say the least, so they come last.
            stuck.sort_by_key(|rank| rank.on.is_none());
            let (phrases, sites): (Vec<_>, Vec<_>) =
                stuck.iter().map(|rank| explain(job, rank, layouts)).unzip();
            (describe::list(phrases.into_iter()), sites.concat())
        }
        None => describe::activities(run.traces(), layouts),
    };
    Some(Finding::new(FindingKind::Deadlock, message, &run.id, sites))
}

/// A phrase for one stuck rank, and its sites: the call that waits and, if a different call posted the
/// request, that call too.
fn explain(job: &Job, stuck: &StuckRank, layouts: &Layouts) -> (String, Vec<FindingSite>) {
    let trace = &job.traces[stuck.trace];
    let Some(on) = stuck.on else { return (format!("rank {} is in MPI_Finalize", trace.rank), Vec::new()) };
    let whom = match (&stuck.awaited[..], on) {
        ([], Pending::Collective(_)) => "a matching call".into(),
        ([], _) => "any rank".into(),
        (ranks, _) => describe::ranks(ranks),
    };
    let what = describe::call_in_words(layouts, trace, on);
    let posting_call = describe::call_number(trace, on);
    // With several threads, the latest call may be another thread's.
    let waiting_call = if trace.header.threaded() { posting_call } else { trace.header.call };
    let is_one_call = waiting_call == posting_call;

    let wrong_tag = (stuck.near_miss)
        .and_then(|send| Some(format!("; rank {} sent tag {} instead", send.rank(job), send.get(job).tag?)));
    let verb = if is_one_call { "waits in" } else { "posted" };
    let posting =
        describe::posting_site(layouts, trace, on, format!("{verb} {what}{}", wrong_tag.unwrap_or_default()));
    let waiting = describe::site_of_call(layouts, trace, waiting_call).filter(|_| !is_one_call).map(|site| {
        FindingSite {
            note: format!("waits for {what}"),
            iteration: posting.as_ref().and_then(|posting| posting.iteration),
            ..site
        }
    });
    let callee = describe::callee(layouts, trace, waiting_call).unwrap_or("MPI");
    (
        format!("rank {} waits for {whom} in {callee}", trace.rank),
        waiting.into_iter().chain(posting).collect(),
    )
}
