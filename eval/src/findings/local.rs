//! The faults that a rank sees by itself: `invalid-argument`, `call-order`, `thread-level`,
//! `buffer-in-flight`, `request-leak` and `resource-leak`. `runtime-shim/c/checks.h` finds most of them.

use std::collections::HashSet;

use vali_runtime_shim::trace::{Fault, Trace};

use super::{Finding, FindingKind, Scene, sites};

/// In the order of `__vali_fault_kind`.
const KINDS: [FindingKind; 6] = {
    use FindingKind::*;
    [InvalidArgument, CallOrder, ThreadLevel, BufferInFlight, RequestLeak, ResourceLeak]
};

pub fn find(scene: &Scene) -> Vec<Finding> {
    scene.job.traces.iter().flat_map(|trace| of_rank(scene, trace)).collect()
}

fn of_rank(scene: &Scene, trace: &Trace) -> Vec<Finding> {
    let (layouts, header) = (scene.layouts, &trace.header);
    let finding = |kind, text: &str, sites| {
        Finding::new(kind, format!("on rank {}, {text}", trace.rank), scene.run, sites)
    };
    let places =
        |calls: &[u32]| calls.iter().filter_map(|call| sites::place(layouts, trace, *call)).collect();
    let is_sure = |kind: &&FindingKind| match kind {
        // Things may have been completed and freed out of sight.
        FindingKind::RequestLeak | FindingKind::ResourceLeak => !header.has_unseen_calls(),
        // A program that catches MPI's errors and goes on has provoked them on purpose.
        FindingKind::InvalidArgument => !header.recovered_from_error(),
        _ => true,
    };
    let logged = |fault: &Fault| {
        Some(finding(*KINDS.get(fault.kind as usize).filter(is_sure)?, &fault.text, places(&fault.calls)))
    };
    let mut found = Vec::from_iter(trace.faults.iter().filter_map(logged));

    let mut seen = HashSet::new();
    for &leak in trace
        .leaks
        .iter()
        .filter(|leak| !header.has_unseen_calls() && seen.insert(sites::chain(trace, **leak)[0]))
    {
        let text =
            format!("{} is never completed by a wait or a test", sites::describe(layouts, trace, leak));
        found.push(finding(
            FindingKind::RequestLeak,
            &text,
            Vec::from_iter(sites::posted(layouts, trace, leak, String::new())),
        ));
    }
    if trace.initialized
        && header.exited_with_zero()
        && !header.finalized()
        && !header.blocked
        && !header.bypassed()
    {
        found.push(finding(
            FindingKind::CallOrder,
            "the program ends without MPI_Finalize",
            places(&[header.call]),
        ));
    }
    found
}
