//! `crash`: a rank was ended by a fault of its own, such as a segmentation fault or a failed `assert`.
//!
//! It is read from the trace's header, since the exit status can't tell: launchers report a signal and
//! `exit(11)` alike.

use super::describe;
use crate::{Finding, FindingKind, Layouts, Run};

pub fn find(run: &Run, layouts: &Layouts) -> Option<Finding> {
    // An MPI library may itself die when a peer vanishes, so a rank outside MPI is the likelier cause.
    let crashed = run.traces().filter_map(|trace| Some((trace, trace.header.crash()?)));
    let (trace, signal) = crashed.min_by_key(|(trace, _)| trace.header.blocked)?;
    if trace.header.blocked && run.traces().any(|other| other.header.aborted()) {
        return None;
    }
    let cause = match signal {
        4 => "an illegal instruction",
        5 => "a trap",
        6 => "abort() or a failed assertion",
        7 => "a bus error",
        8 => "an arithmetic fault",
        _ => "a segmentation fault",
    };
    let mut message = format!("rank {} died of {cause} (signal {signal})", trace.rank);
    let latest_call = trace.header.call;
    if let Some(name) = describe::callee(layouts, trace, latest_call) {
        message += &format!(" {} its {name}", if trace.header.blocked { "in" } else { "after" });
    }
    let sites = describe::site_of_call(layouts, trace, latest_call).into_iter().collect();
    Some(Finding::new(FindingKind::Crash, message, &run.id, sites))
}
