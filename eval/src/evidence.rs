//! The results of evaluating a program's runs, gathered for reports and for the checks of CI.

use vali_elem::Pcfg;

use crate::{Coverage, Events, Layouts, ReportedFinding, Run};

/// Gives the contents of a source file by its path, if it is there. Callers pass this in, since this crate does no I/O.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// What a report is made from. Before any run, the slices and the coverage are empty.
pub struct Evidence<'a> {
    /// The required elements, with their proofs and waivers.
    pub pcfg: &'a Pcfg<'a>,
    pub layouts: &'a Layouts<'a>,
    pub runs: &'a [Run],
    /// The events of the jobs of `runs`, in order.
    pub jobs: &'a [Events<'a>],
    pub coverage: &'a Coverage,
    /// These include the suppressed findings.
    pub findings: &'a [ReportedFinding],
    /// What went wrong while the store was read.
    pub warnings: &'a [String],
}
