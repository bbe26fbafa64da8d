//! What the interpreters of all ranks share: the file, its taints, and which parts of the code communicate.
//! Code that doesn't communicate is mostly skipped, which is what keeps the simulation cheap.

use std::ops::Range;

use vali_model::mpi::{self, Kind};

use crate::file_outlines::{FileOutlines, StepRef};
use crate::rank_taint::RankTaint;

pub struct SimContext<'a, 'f> {
    pub file: &'f FileOutlines<'a>,
    pub rank_taint: &'f RankTaint,
    /// For each function and each of its steps, how many earlier steps communicate, also through callees.
    communicating_before: Vec<Vec<usize>>,
    /// For each function, whether it or one of its callees calls code that can't be followed.
    pub reaches_unknown_code: Vec<bool>,
}

/// Whether a step is an MPI call that involves a communicator's ranks. That includes asking for the rank,
/// and calls that the table lacks, such as one-sided ones.
fn is_communication(file: &FileOutlines, site: StepRef) -> bool {
    match file.mpi_call(site) {
        Some(call) => !matches!(call.function.kind, Kind::Local | Kind::Lifecycle | Kind::Unwrapped),
        None => file.call(site).is_some_and(|call| mpi::unmeasured_kind(&call.callee.name).is_some()),
    }
}

impl<'a, 'f> SimContext<'a, 'f> {
    pub fn new(file: &'f FileOutlines<'a>, rank_taint: &'f RankTaint) -> Self {
        let first_communication = file.first_where(|site| is_communication(file, site));
        let running_counts = |function| {
            let mut count = 0;
            let mut counts = vec![count];
            for site in file.step_refs(function) {
                let callee_communicates =
                    file.callee(site).is_some_and(|callee| first_communication[callee].is_some());
                count += usize::from(callee_communicates || is_communication(file, site));
                counts.push(count);
            }
            counts
        };
        let first_unknown_call = file.first_where(|site| file.calls_unknown_code(site));
        SimContext {
            file,
            rank_taint,
            communicating_before: (0..file.outlines.len()).map(running_counts).collect(),
            reaches_unknown_code: first_unknown_call.iter().map(Option::is_some).collect(),
        }
    }

    /// Whether any of these steps communicates.
    pub fn communicates(&self, function: usize, steps: Range<usize>) -> bool {
        let counts = &self.communicating_before[function];
        counts[steps.end] > counts[steps.start]
    }
}
