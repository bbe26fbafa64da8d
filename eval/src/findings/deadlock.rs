//! `deadlock`: a run was stopped because its ranks waited for each other, as when two each receive first.

use vali_runtime_shim::trace::{Operation, Pending, Trace};

use super::{Finding, FindingKind, FindingSite, sites};
use crate::standstill::Stuck;
use crate::{DeadlockCheck, Ending, Job, Layouts, Run};

fn standstill(run: &Run) -> Option<(&Job, DeadlockCheck)> {
    let job = run.job().filter(|_| run.ending == Some(Ending::Stalled))?;
    Some((job, DeadlockCheck::of(job)?))
}

/// Whether no rank could have gone on by itself.
pub fn is_stuck(run: &Run) -> bool {
    let waits = |trace: &Trace| trace.header.exited() || trace.header.blocked;
    run.ending == Some(Ending::Stalled) && run.ranks_reported() == run.ranks && run.traces().all(waits)
}

/// Whether the run was stopped with a forced receive still waiting. That is the schedule's fault.
pub fn is_impossible_schedule(run: &Run) -> bool {
    let is_forced = || {
        let is_waiting = |form: &Operation| {
            !form.void && form.receive().is_some_and(|receive| receive.forced && receive.arrival.is_none())
        };
        run.traces().any(|trace| trace.operations.indices(is_waiting).next().is_some())
    };
    matches!(run.ending, Some(Ending::Stalled | Ending::TimedOut))
        && standstill(run).map_or_else(is_forced, |(_, standstill)| standstill.is_imposed)
}

pub fn find(run: &Run, layouts: &Layouts) -> Option<Finding> {
    if !is_stuck(run) || is_impossible_schedule(run) {
        return None;
    }
    let Some((job, DeadlockCheck { mut stuck, .. })) = standstill(run) else {
        let (message, sites) = sites::whereabouts(run.traces(), layouts);
        return Some(Finding::new(FindingKind::Deadlock, message, run, sites));
    };
    stuck.sort_by_key(|own| own.on.is_none());
    let (phrases, places): (Vec<_>, Vec<_>) = stuck.iter().map(|own| explain(job, own, layouts)).unzip();
    Some(Finding::new(FindingKind::Deadlock, sites::list(phrases.into_iter()), run, places.concat()))
}

fn explain(job: &Job, stuck: &Stuck, layouts: &Layouts) -> (String, Vec<FindingSite>) {
    let trace = &job.traces[stuck.trace];
    let Some(on) = stuck.on else { return (format!("rank {} is in MPI_Finalize", trace.rank), Vec::new()) };
    let whom = match (&stuck.awaited[..], on) {
        ([], Pending::Collective(_)) => "a matching call".into(),
        ([], _) => "any rank".into(),
        (ranks, _) => sites::ranks(ranks),
    };
    let (poster, what) = (sites::chain(trace, on)[0], sites::describe(layouts, trace, on));
    // With several threads, the latest call may be another's.
    let waiter = if trace.header.threaded() { poster } else { trace.header.call };
    let miss = stuck
        .near_miss
        .and_then(|send| Some(format!("; rank {} sent tag {} instead", send.rank(job), send.get(job).tag?)));
    let verb = if waiter == poster { "waits in" } else { "posted" };
    let posted = sites::posted(layouts, trace, on, format!("{verb} {what}{}", miss.unwrap_or_default()));
    let waiting = sites::place(layouts, trace, waiter).filter(|_| waiter != poster);
    let waiting = waiting.map(|site| FindingSite {
        note: format!("waits for {what}"),
        iteration: posted.as_ref().and_then(|own| own.iteration),
        ..site
    });
    let call = sites::name(layouts, trace, waiter).unwrap_or("MPI");
    (format!("rank {} waits for {whom} in {call}", trace.rank), waiting.into_iter().chain(posted).collect())
}
