//! `collective-mismatch`: ranks disagree on a collective, its root, operation or amount of data, or a rank
//! never calls it. Where they disagree on the data's types, it is a `type-mismatch`.
//!
//! A *group* is the calls, one on each rank, that MPI matches. See `matching/collective_matching.rs`.

use std::collections::HashSet;

use vali_runtime_shim::trace::Pending;

use super::context::JobContext;
use super::describe;
use crate::matching::collective_matching::{CollectiveCall, Disagreement, collective_name};
use crate::{Finding, FindingKind, FindingSite};

/// The calls of a group, each as the position of its trace and the id of its form there. Calls with one form
/// have the same place and arguments.
type Forms = Vec<(usize, usize)>;

pub fn find(context: &JobContext) -> Vec<Finding> {
    let JobContext { job, collectives, .. } = context;
    let mut found = Vec::new();
    if !job.is_fully_traced() {
        return found;
    }
    // Once a communicator's calls are out of step, its later calls are matched wrongly, so they are not
    // checked.
    let mut out_of_step = HashSet::new();
    let mut reported_calls = HashSet::new();
    // A loop repeats the same calls, which need no second look. This holds the latest group that agreed, by the
    // trace and the form of its first call.
    let mut agreed: Vec<Vec<Forms>> = vec![Vec::new(); job.traces.len()];
    let form_of = |call: CollectiveCall| job.traces[call.trace].collectives.form_id(call.index);

    for group in 0..collectives.group_count() {
        let first = collectives.first_call(group);
        let forms = || collectives.calls(group).map(|call| (call.trace, form_of(call)));
        let agreed_by_form = &mut agreed[first.trace];
        agreed_by_form.resize(agreed_by_form.len().max(form_of(first) + 1), Vec::new());
        let latest_agreed = &mut agreed_by_form[form_of(first)];
        if forms().eq(latest_agreed.iter().copied()) {
            continue;
        }
        let collective = collectives.get(first);
        if out_of_step.contains(&collective.comm) || collective.function == 0 {
            continue;
        }

        let disagreement = collectives.disagreement(group);
        let agrees = disagreement.is_none();
        if let Some(disagreement) = disagreement
            && reported_calls.insert(disagreement.calls.map(|call| collectives.get(call).chain[0]))
        {
            found.push(mismatch(context, disagreement));
        }
        if collectives.calls(group).any(|call| collectives.get(call).function != collective.function) {
            out_of_step.insert(collective.comm);
        } else if let Some(finding) = missed_by_a_rank(context, first) {
            out_of_step.insert(collective.comm);
            found.push(finding);
        } else if agrees {
            *latest_agreed = forms().collect();
        }
    }
    found
}

fn site(context: &JobContext, call: CollectiveCall, note: String) -> Option<FindingSite> {
    describe::posting_site(
        context.layouts,
        &context.job.traces[call.trace],
        Pending::Collective(call.index),
        note,
    )
}

fn mismatch(context: &JobContext, Disagreement { calls, phrases, in_types }: Disagreement) -> Finding {
    let [one, other] =
        [0, 1].map(|side| format!("rank {} {}", context.job.traces[calls[side].trace].rank, phrases[side]));
    let kind = if in_types { FindingKind::TypeMismatch } else { FindingKind::CollectiveMismatch };
    let sites = calls.into_iter().zip(phrases).filter_map(|(call, phrase)| site(context, call, phrase));
    context.finding(kind, format!("{one}, but {other}"), sites)
}

/// The finding for a rank that has gone on to `MPI_Finalize` without matching `call`, if there is such a rank.
fn missed_by_a_rank(context: &JobContext, call: CollectiveCall) -> Option<Finding> {
    let JobContext { job, collectives, layouts, .. } = context;
    let finished = (collectives.absent_ranks(call).into_iter())
        .filter_map(|rank| Some(&job.traces[job.position(rank)?]))
        .find(|trace| trace.header.finalizing() || trace.header.finalized())?;
    let name = collective_name(collectives.get(call));
    let message = format!(
        "rank {} calls {name}, but rank {} reaches MPI_Finalize without it",
        job.traces[call.trace].rank, finished.rank
    );
    let calling = site(context, call, format!("calls {name}"));
    let finalizing = describe::site_of_call(layouts, finished, finished.header.call)
        .map(|site| FindingSite { note: "ends without it".into(), ..site });
    Some(context.finding(FindingKind::CollectiveMismatch, message, calling.into_iter().chain(finalizing)))
}
