//! `crash`: a rank was ended by a fault of its own, such as a segmentation fault or a failed `assert`.
//!
//! It is read from the trace's header, since the exit status can't tell: launchers report a signal and
//! `exit(11)` alike. Its one site is the [place](crash_place) of the crash, or else the rank's last MPI call.

use vali_runtime_shim::trace::{Crash, Trace};

use super::crash_place::{self, Assertion, CrashPlace};
use super::describe;
use crate::{Finding, FindingKind, FindingSite, Layouts, Run};

const ABORT_SIGNAL: i32 = 6;

/// The trace of the crash that ended the run, and its signal.
fn first_crash(run: &Run) -> Option<(&Trace, i32)> {
    // An MPI library may itself die when a peer vanishes, so a rank outside MPI is the likelier cause. A rank
    // without a stack was killed as it wrote one, because another had died before.
    let crashed = run.traces().filter_map(|trace| Some((trace, trace.header.crash()?)));
    let (trace, signal) = crashed.min_by_key(|(trace, _)| (trace.header.blocked, trace.crash.is_none()))?;
    let is_effect_of_abort = trace.header.blocked && run.traces().any(|other| other.header.aborted());
    (!is_effect_of_abort).then_some((trace, signal))
}

pub fn find(run: &Run, layouts: &Layouts) -> Option<Finding> {
    let (trace, signal) = first_crash(run)?;
    Some(finding(run, layouts, trace, signal))
}

/// The crashes of ranks whose own code has faulted at a known place. These are no effect of another rank's
/// crash. That of [`find`] may be among them.
pub fn find_further(run: &Run, layouts: &Layouts) -> Vec<Finding> {
    let is_in_own_code = |trace: &&Trace| {
        let place = crash_place::find(layouts, trace);
        !trace.header.blocked && place.is_some_and(|place| !is_in_mpi(trace, &place))
    };
    let crashed = run.traces().filter(is_in_own_code);
    crashed.filter_map(|trace| Some(finding(run, layouts, trace, trace.header.crash()?))).collect()
}

/// Whether the run ended because measured code itself called `abort` or `std::terminate`, or threw an
/// exception that nothing caught. Programs refuse bad input in those ways. A failed assertion, a heap check
/// and an exception from a library don't count.
pub fn is_deliberate_abort(run: &Run, layouts: &Layouts) -> bool {
    let Some((trace, ABORT_SIGNAL)) = first_crash(run) else { return false };
    let has_exception = trace.crash.as_ref().is_some_and(|crash| crash.exception.is_some());
    match crash_place::find(layouts, trace).and_then(|place| place.callee) {
        Some("abort" | "__cxa_throw") => true,
        // With an exception, the call is the compiler's, and the exception may have come from anywhere.
        Some("std::terminate") => !has_exception,
        _ => false,
    }
}

fn is_in_mpi(trace: &Trace, place: &CrashPlace) -> bool {
    trace.header.blocked || place.callee.is_some_and(|name| name.trim_start_matches('P').starts_with("MPI_"))
}

/// What the process died of, and the text that goes with that.
fn cause(signal: i32, crash: Option<&Crash>, place: Option<&CrashPlace>) -> (String, Option<String>) {
    let text = crash.and_then(|crash| crash.text.clone());
    let calls_abort = place.is_some_and(|place| place.callee == Some("abort"));
    if let Some(assertion) = crash.and_then(Assertion::of) {
        return ("a failed assertion".into(), Some(assertion.condition.into()));
    }
    if let Some(exception) = crash.and_then(|crash| crash.exception.as_ref()) {
        let lead = if calls_abort { "abort() after an exception" } else { "an uncaught exception" };
        let is_string = exception.starts_with("std::__cxx11::basic_string<char,");
        return (format!("{lead} of type {}", if is_string { "std::string" } else { exception }), text);
    }
    let cause = match signal {
        4 => "an illegal instruction",
        5 => "a trap",
        ABORT_SIGNAL if crash.is_some() => "abort()",
        ABORT_SIGNAL => "abort() or a failed assertion",
        7 => "a bus error",
        8 => "an arithmetic fault",
        _ => "a segmentation fault",
    };
    (cause.into(), text)
}

fn finding(run: &Run, layouts: &Layouts, trace: &Trace, signal: i32) -> Finding {
    let place = crash_place::find(layouts, trace);
    let (cause, text) = cause(signal, trace.crash.as_ref(), place.as_ref());
    let mut message = format!("rank {} died of {cause} (signal {signal})", trace.rank);
    let latest_call = describe::callee(layouts, trace, trace.header.call);
    let function = place.as_ref().map(|place| place.function).filter(|name| !name.is_empty());
    match (latest_call, function) {
        (Some(call), _) if trace.header.blocked => message += &format!(" in its {call}"),
        (_, Some(function)) => message += &format!(" in {function}"),
        (Some(call), None) if place.is_none() => message += &format!(" after its {call}"),
        _ => {}
    }
    // The text is the program's, and may have several lines or a terminal's escapes.
    let words = text.iter().flat_map(|text| text.split(|c: char| c.is_control() || c == ' '));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    if !words.is_empty() {
        message += &format!(": {}", words.join(" "));
    }

    let site_at = |place: &CrashPlace| FindingSite {
        file: place.file.into(),
        line: place.line,
        rank: trace.rank,
        iteration: None,
        note: String::new(),
    };
    let call_site = describe::site_of_call(layouts, trace, trace.header.call);
    let site = match (place, call_site) {
        (Some(place), _) if place.is_line_exact => Some(site_at(&place)),
        (_, Some(call_site)) if trace.header.blocked => Some(call_site),
        (Some(place), _) => {
            message +=
                "; the line is only where that function begins, so build with -g to get the crash's own";
            Some(site_at(&place))
        }
        (None, Some(call_site)) => {
            message += "; the line is only that of the rank's last MPI call";
            Some(call_site)
        }
        (None, None) => None,
    };
    Finding::new(FindingKind::Crash, message, &run.id, site.into_iter().collect())
}
