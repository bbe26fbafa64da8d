//! Why a call can't become a passing test.
//!
//! Most faults come from the arguments that vali made up, and not from the function. `bugs` tells them apart.

use std::fmt;

use vali_eval::Finding;
use vali_exec::Violation;

use super::driver_output::{Ending, Reading};
use crate::unit::plan::Plan;

/// AddressSanitizer's names for an access past the end of a buffer.
const BUFFER_OVERFLOWS: [&str; 5] = [
    "heap-buffer-overflow",
    "stack-buffer-overflow",
    "dynamic-stack-buffer-overflow",
    "global-buffer-overflow",
    "container-overflow",
];

/// It is shown as the end of a sentence that starts with "the call".
#[derive(Clone, Debug, PartialEq)]
pub enum CallFault {
    DoesNotStart,
    Hangs,
    FailsInSetUp,
    Crashes,
    EndsDifferentlyByRank,
    LeavesRequestsOpen,
    /// It throws an exception of this type, though its own code has no `throw`.
    Throws(String),
    EndsTheJob,
    FailsAfterwards,
    /// A sanitizer stopped it, and reported this kind of error.
    Sanitizer(String),
    Finding(Box<Finding>),
    Confined(Violation),
}

impl CallFault {
    /// The fault that the ranks' readings of one call show.
    pub fn in_readings(plan: &Plan, readings: &[Reading]) -> Option<CallFault> {
        let Some(first) = readings.first() else { return Some(CallFault::DoesNotStart) };
        let on_any_rank = |holds: &dyn Fn(&Reading) -> bool| readings.iter().any(holds);
        Some(match &first.ending {
            _ if on_any_rank(&|reading| reading.ending == Ending::Stuck) => CallFault::Hangs,
            _ if on_any_rank(&|reading| !reading.was_called) => CallFault::FailsInSetUp,
            _ if on_any_rank(&|reading| reading.ending == Ending::Unfinished) => CallFault::Crashes,
            _ if on_any_rank(&|reading| reading.ending != first.ending) => CallFault::EndsDifferentlyByRank,
            _ if on_any_rank(&|reading| reading.open_requests > 0) => CallFault::LeavesRequestsOpen,
            Ending::Threw(name) if !plan.usage.throws => CallFault::Throws(name.clone()),
            Ending::Exited(None) => CallFault::EndsTheJob,
            _ => return None,
        })
    }

    /// The error that AddressSanitizer or UndefinedBehaviorSanitizer has printed to a job's standard error.
    pub fn in_stderr(stderr: &str) -> Option<CallFault> {
        let after = |mark: &str| stderr.split_once(mark).map(|(_, rest)| rest);
        let memory_error = after("AddressSanitizer: ").and_then(|rest| rest.split_whitespace().next());
        let undefined_behaviour = after("runtime error: ").and_then(|rest| rest.split([':', '\n']).next());
        memory_error.or(undefined_behaviour).map(|kind| CallFault::Sanitizer(kind.into()))
    }

    /// Whether a longer buffer might make the call work.
    pub fn is_buffer_overflow(&self) -> bool {
        matches!(self, CallFault::Sanitizer(kind) if BUFFER_OVERFLOWS.contains(&kind.as_str()))
    }
}

impl fmt::Display for CallFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CallFault::DoesNotStart => write!(f, "does not start"),
            CallFault::Hangs => write!(f, "does not end in time"),
            CallFault::FailsInSetUp => write!(f, "fails while its arguments are made"),
            CallFault::Crashes => write!(f, "crashes or aborts"),
            CallFault::EndsDifferentlyByRank => write!(f, "ends differently on each rank"),
            CallFault::LeavesRequestsOpen => write!(f, "leaves requests open"),
            CallFault::Throws(name) => write!(f, "throws {name}"),
            CallFault::EndsTheJob => write!(f, "ends the job"),
            CallFault::FailsAfterwards => write!(f, "fails after the call"),
            CallFault::Sanitizer(kind) => write!(f, "crashes ({kind})"),
            CallFault::Finding(finding) => {
                write!(f, "ends in a finding ({}: {})", finding.kind, finding.message)
            }
            CallFault::Confined(violation) => write!(f, "{violation}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_access_past_a_buffer_calls_for_a_longer_one() {
        let faults = [
            "==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x602",
            "==7==ERROR: AddressSanitizer: stack-overflow on address 0x7ff",
            "sum.c:4:9: runtime error: signed integer overflow: 2147483647 + 1",
        ]
        .map(|messages| CallFault::in_stderr(messages).unwrap());
        assert_eq!(faults.each_ref().map(CallFault::is_buffer_overflow), [true, false, false]);
        assert_eq!(faults[2].to_string(), "crashes (signed integer overflow)");
    }
}
