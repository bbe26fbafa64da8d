//! `potential-deadlock`: a run passed only because MPI buffered a send, or let a rank leave a collective early.
//!
//! Two ranks that each send and then receive pass with one `int`, and hang with a few kilobytes.

use std::collections::{BTreeSet, HashSet};

use vali_runtime_shim::trace::Pending;

use super::{Finding, FindingKind, Scene, sites};
use crate::unbuffered;

pub fn find(scene: &Scene) -> Vec<Finding> {
    let Scene { job, layouts, .. } = *scene;
    // Threads of one rank wait side by side, which one trace doesn't show.
    if !job.is_whole()
        || !job.traces.iter().all(|trace| trace.header.finalized() && !trace.header.has_mpi_threads())
    {
        return Vec::new();
    }
    let mut seen = HashSet::new();
    let mut cycles = unbuffered::cycles(job, scene.pairing, &scene.meetings);
    cycles.retain(|cycle| {
        seen.insert(BTreeSet::from_iter(
            cycle.iter().map(|(trace, on)| sites::chain(&job.traces[*trace], *on)[0]),
        ))
    });
    let finding = |cycle: Vec<(usize, Pending)>| {
        let own = || cycle.iter().map(|(trace, on)| (&job.traces[*trace], *on));
        let sends = own().any(|(trace, on)| matches!(on, Pending::Operation(index) if trace.operations.form(index).receive().is_none()));
        let cause =
            if sends { "if MPI did not buffer a send" } else { "if a collective waited for all its ranks" };
        let who = match &cycle[..] {
            [(only, _)] => format!("rank {} would wait for itself", job.traces[*only].rank),
            _ => format!(
                "{} would wait for each other",
                sites::ranks(&Vec::from_iter(own().map(|(trace, _)| trace.rank)))
            ),
        };
        let places = own().filter_map(|(trace, on)| {
            sites::posted(
                layouts,
                trace,
                on,
                format!("would wait for {}", sites::describe(layouts, trace, on)),
            )
        });
        Finding::new(FindingKind::PotentialDeadlock, format!("{who} {cause}"), scene.run, places.collect())
    };
    cycles.into_iter().map(finding).collect()
}
