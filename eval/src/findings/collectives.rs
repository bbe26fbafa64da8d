//! `collective-mismatch`: ranks disagree on a collective, its root, operation or amount of data, or one
//! never calls it. Where they disagree on the data's types, it is a `type-mismatch`.

use std::collections::HashSet;

use vali_runtime_shim::trace::Pending;

use super::{Finding, FindingKind, FindingSite, Scene, sites};
use crate::meetings::{self, Attendee};

pub fn find(scene: &Scene) -> Vec<Finding> {
    let (mut found, mut spoilt, mut seen) = (Vec::new(), HashSet::new(), HashSet::new());
    // A meeting whose ranks make the very calls of an earlier one that they agreed in needs no second look.
    let mut agreed = vec![Vec::new(); scene.job.traces.len()];
    for number in 0..if scene.job.is_whole() { scene.meetings.count() } else { 0 } {
        let attendees = scene.meetings.attendees(number);
        let first = scene.meetings.first(number);
        let forms = || {
            attendees
                .clone()
                .map(|(trace, index)| (trace, scene.job.traces[trace].collectives.form_id(index)))
        };
        let (all, form) = (&mut agreed[first.0], scene.job.traces[first.0].collectives.form_id(first.1));
        all.resize(all.len().max(form + 1), Vec::new());
        if forms().eq(all[form].iter().copied()) {
            continue;
        }
        let call = scene.meetings.call(first);
        if spoilt.contains(&call.comm) || call.function == 0 {
            continue;
        }
        let disagreement = scene.meetings.disagreement(number);
        let agrees = disagreement.is_none();
        // Once the calls are out of step, the later ones on that communicator say nothing.
        let is_out_of_step =
            attendees.clone().any(|other| scene.meetings.call(other).function != call.function);
        if let Some(own) =
            disagreement.filter(|own| seen.insert(own.calls.map(|call| scene.meetings.call(call).chain[0])))
        {
            let [one, other] = [0, 1].map(|side| {
                format!("rank {} {}", scene.job.traces[own.calls[side].0].rank, own.phrases[side])
            });
            let kind = if own.in_types { FindingKind::TypeMismatch } else { FindingKind::CollectiveMismatch };
            let places = own
                .calls
                .into_iter()
                .zip(own.phrases)
                .filter_map(|(call, phrase)| place(scene, call, phrase));
            found.push(Finding::new(kind, format!("{one}, but {other}"), scene.run, places.collect()));
        }
        let missed = (!is_out_of_step).then(|| missed(scene, first)).flatten();
        spoilt.extend((is_out_of_step || missed.is_some()).then_some(call.comm));
        if agrees && missed.is_none() {
            all[form] = forms().collect();
        }
        found.extend(missed);
    }
    found
}

fn place(scene: &Scene, (trace, index): Attendee, note: String) -> Option<FindingSite> {
    sites::posted(scene.layouts, &scene.job.traces[trace], Pending::Collective(index), note)
}

fn missed(scene: &Scene, attendee: Attendee) -> Option<Finding> {
    let absent = scene.meetings.absent(attendee).into_iter().filter_map(|rank| scene.job.position(rank));
    let gone = absent
        .map(|position| &scene.job.traces[position])
        .find(|trace| trace.header.finalizing() || trace.header.finalized())?;
    let (rank, name) = (scene.job.traces[attendee.0].rank, meetings::name(scene.meetings.call(attendee)));
    let end = sites::place(scene.layouts, gone, gone.header.call)
        .map(|site| FindingSite { note: "ends without it".into(), ..site });
    let message = format!("rank {rank} calls {name}, but rank {} reaches MPI_Finalize without it", gone.rank);
    let places = place(scene, attendee, format!("calls {name}")).into_iter().chain(end).collect();
    Some(Finding::new(FindingKind::CollectiveMismatch, message, scene.run, places))
}
