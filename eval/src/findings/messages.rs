//! The faults of single messages: `type-mismatch`, `truncation` and `unreceived-message`.
//! Each is reported once for its calls, however many ranks and iterations repeat it.

use std::collections::HashSet;

use rayon::prelude::*;
use vali_runtime_shim::trace::{Data, Pending, Trace};

use super::context::JobContext;
use super::describe;
use crate::matching::signatures::Signature;
use crate::{Ending, Finding, FindingKind, FindingSite, Job, OperationRef};

/// A send, and the receive that takes it.
type Message = (OperationRef, OperationRef);

pub fn find(context: &JobContext) -> Vec<Finding> {
    if !context.job.is_fully_traced() {
        return Vec::new();
    }
    [mismatches(context), unreceived(context)].concat()
}

fn site(context: &JobContext, operation: OperationRef, note: String) -> Option<FindingSite> {
    let trace = &context.job.traces[operation.trace as usize];
    describe::posting_site(context.layouts, trace, Pending::Operation(operation.operation as usize), note)
}

fn signature(job: &Job, operation: OperationRef) -> Option<Signature<'_>> {
    let trace = &job.traces[operation.trace as usize];
    let count = trace.operations.count(operation.operation as usize);
    Signature::of(trace, Data { count, ..operation.form(job).data })
}

/// A receive that fails ends the job before it is logged as complete, so its message has to be inferred.
fn messages_of_unfinished_receives(context: &JobContext) -> Vec<Message> {
    let has_failed = matches!(context.run.ending, Some(Ending::Exited(1..)));
    let mut messages = Vec::new();
    for receive in context.unmatched.receives() {
        let trace = &context.job.traces[receive.trace as usize];
        let is_awaited = trace.header.blocked
            && trace.wait.pending.contains(&Pending::Operation(receive.operation as usize));
        let candidates = context.unmatched.first_candidates(receive);
        // Of several senders, any may be the one that made a failed job fail in this receive.
        if candidates.len() == 1 || (has_failed && is_awaited) {
            messages.extend(candidates.into_iter().map(|send| (send, receive)));
        }
    }
    messages
}

/// The faulty messages that one trace sent. Of the messages that go wrong in the same way, and whose sends
/// and receives have the same [forms](vali_runtime_shim::trace::Operations), only the first is listed.
fn faulty_messages(context: &JobContext, trace: usize) -> Vec<Message> {
    let job = context.job;
    let sends = &job.traces[trace].operations;
    // In a loop, a message is mostly like the last one of its send's form, and then needs no second look.
    let mut latest_of_form = vec![None; sends.forms().len()];
    let mut seen = HashSet::new();
    let mut faulty = Vec::new();
    for (send, receive) in context.pairing.messages_from(job, trace) {
        let receives = &job.traces[receive.trace as usize].operations;
        let [send_index, receive_index] = [send, receive].map(|operation| operation.operation as usize);
        let send_form = sends.form_id(send_index);
        let receive_form = (receive.trace, receives.form_id(receive_index));
        let key = Some((receive_form, sends.count(send_index), receives.count(receive_index)));
        if std::mem::replace(&mut latest_of_form[send_form], key) == key {
            continue;
        }
        let Some((sent, room)) = signature(job, send).zip(signature(job, receive)) else { continue };
        let has_other_type = sent.clash(room).is_some();
        let is_too_long = sent.bytes() > room.bytes();
        if (has_other_type || is_too_long)
            && seen.insert((send_form, receive_form, has_other_type, is_too_long))
        {
            faulty.push((send, receive));
        }
    }
    faulty
}

/// The findings of the kinds `type-mismatch` and `truncation`.
fn mismatches(context: &JobContext) -> Vec<Finding> {
    let job = context.job;
    let paired: Vec<Message> = (0..job.traces.len())
        .into_par_iter()
        .flat_map_iter(|trace| faulty_messages(context, trace))
        .collect();
    let mut found = Vec::new();
    let mut reported_calls = HashSet::new();
    for (send, receive) in paired.into_iter().chain(messages_of_unfinished_receives(context)) {
        let Some((sent, room)) = signature(job, send).zip(signature(job, receive)) else { continue };
        let mut report = |kind, data: &str, complaint: String| {
            if reported_calls.insert((kind, send.get(job).chain[0], receive.get(job).chain[0])) {
                let message = format!(
                    "rank {} sends {data}, but rank {} {complaint}",
                    send.rank(job),
                    receive.rank(job)
                );
                let sites = [site(context, receive, complaint), site(context, send, format!("sends {data}"))];
                found.push(context.finding(kind, message, sites.into_iter().flatten()));
            }
        };
        if let Some([sent_type, received_type]) = sent.clash(room) {
            report(FindingKind::TypeMismatch, sent_type, format!("receives it as {received_type}"));
        }
        if sent.bytes() > room.bytes() {
            report(FindingKind::Truncation, &sent.to_string(), format!("has room for only {room}"));
        }
    }
    found
}

/// The findings of the kind `unreceived-message`. They need a job that has ended, and whose receives are all paired.
fn unreceived(context: &JobContext) -> Vec<Finding> {
    let JobContext { job, run, layouts, pairing, unmatched, .. } = context;
    let has_ended = |trace: &Trace| {
        trace.header.finalized() || (trace.header.finalizing() && run.ending == Some(Ending::TimedOut))
    };
    let mut found = Vec::new();
    if !job.traces.iter().all(has_ended) || pairing.unpaired > 0 {
        return found;
    }
    let mut reported_calls = HashSet::new();
    for send in unmatched.sends() {
        if !unmatched.has_receive_for(send) && reported_calls.insert(send.get(job).chain[0]) {
            let trace = &job.traces[send.trace as usize];
            let what = describe::call_in_words(layouts, trace, Pending::Operation(send.operation as usize));
            let message = format!("on rank {}, {what} is never received", trace.rank);
            found.push(context.finding(
                FindingKind::UnreceivedMessage,
                message,
                site(context, send, String::new()),
            ));
        }
    }
    found
}
