//! The faults of single messages: `type-mismatch`, `truncation` and `unreceived-message`.

use std::collections::HashSet;

use rayon::prelude::*;
use vali_runtime_shim::trace::{Data, Pending};

use super::{Finding, FindingKind, FindingSite, Scene, sites};
use crate::signatures::Signature;
use crate::{Ending, Job, OperationRef};

fn place(scene: &Scene, own: OperationRef, note: String) -> Option<FindingSite> {
    sites::posted(
        scene.layouts,
        &scene.job.traces[own.trace as usize],
        Pending::Operation(own.operation as usize),
        note,
    )
}

/// A receive that fails ends the job before it is logged as complete, so its message has to be inferred.
fn unfinished(scene: &Scene) -> Vec<(OperationRef, OperationRef)> {
    let has_failed = matches!(scene.run.ending, Some(Ending::Exited(1..)));
    let messages = |receive: OperationRef| {
        let trace = &scene.job.traces[receive.trace as usize];
        let is_awaited = trace.header.blocked
            && trace.wait.pending.contains(&Pending::Operation(receive.operation as usize));
        let firsts = Some(scene.loose.firsts(receive))
            .filter(|firsts| firsts.len() == 1 || (has_failed && is_awaited));
        firsts.into_iter().flatten().map(move |send| (send, receive))
    };
    scene.loose.receives().into_iter().flat_map(messages).collect()
}

/// One message for each pair of forms and of counts that goes wrong, in order.
fn suspects(scene: &Scene, trace: usize) -> Vec<(OperationRef, OperationRef)> {
    let (job, sent) = (scene.job, &scene.job.traces[trace].operations);
    let (mut latest, mut reported) = (vec![None; sent.forms().len()], HashSet::new());
    let is_suspect = |&(send, receive): &(OperationRef, OperationRef)| {
        let (taken, [from, to]) = (
            &job.traces[receive.trace as usize].operations,
            [send, receive].map(|own| own.operation as usize),
        );
        let (form, way) = (sent.form_id(from), (receive.trace, taken.form_id(to)));
        let own = Some((way, sent.count(from), taken.count(to)));
        if std::mem::replace(&mut latest[form], own) == own {
            return false;
        }
        signature(job, send).zip(signature(job, receive)).is_some_and(|(sent, room)| {
            let faults = (sent.clash(room).is_some(), sent.bytes() > room.bytes());
            faults != (false, false) && reported.insert((form, way, faults))
        })
    };
    scene.pairing.messages_from(job, trace).filter(is_suspect).collect()
}

fn signature(job: &Job, own: OperationRef) -> Option<Signature<'_>> {
    let trace = &job.traces[own.trace as usize];
    Signature::of(trace, Data { count: trace.operations.count(own.operation as usize), ..own.form(job).data })
}

pub fn find(scene: &Scene) -> Vec<Finding> {
    let (job, mut found, mut seen) = (scene.job, Vec::new(), HashSet::new());
    if !job.is_whole() {
        return found;
    }
    let paired: Vec<_> =
        (0..job.traces.len()).into_par_iter().flat_map_iter(|trace| suspects(scene, trace)).collect();
    for (send, receive) in paired.into_iter().chain(unfinished(scene)) {
        let Some((sent, room)) = signature(job, send).zip(signature(job, receive)) else { continue };
        let mismatch = sent
            .clash(room)
            .map(|[own, theirs]| (FindingKind::TypeMismatch, own.into(), format!("receives it as {theirs}")));
        let cut = (sent.bytes() > room.bytes())
            .then(|| (FindingKind::Truncation, sent.to_string(), format!("has room for only {room}")));
        for (kind, data, taken) in mismatch.into_iter().chain(cut) {
            if seen.insert((kind, send.get(job).chain[0], receive.get(job).chain[0])) {
                let message =
                    format!("rank {} sends {data}, but rank {} {taken}", send.rank(job), receive.rank(job));
                let places = [place(scene, receive, taken), place(scene, send, format!("sends {data}"))];
                found.push(Finding::new(kind, message, scene.run, places.into_iter().flatten().collect()));
            }
        }
    }

    let has_ended = job.traces.iter().all(|trace| {
        trace.header.finalized() || (trace.header.finalizing() && scene.run.ending == Some(Ending::TimedOut))
    });
    for send in scene.loose.sends().into_iter().filter(|_| has_ended && scene.pairing.unpaired == 0) {
        if !scene.loose.is_wanted(send)
            && seen.insert((FindingKind::UnreceivedMessage, send.get(job).chain[0], 0))
        {
            let (trace, own) =
                (&job.traces[send.trace as usize], Pending::Operation(send.operation as usize));
            let message = format!(
                "on rank {}, {} is never received",
                trace.rank,
                sites::describe(scene.layouts, trace, own)
            );
            found.push(Finding::new(
                FindingKind::UnreceivedMessage,
                message,
                scene.run,
                Vec::from_iter(place(scene, send, String::new())),
            ));
        }
    }
    found
}
