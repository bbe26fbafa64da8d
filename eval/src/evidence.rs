//! The results of evaluating a program's runs, gathered for reports and for the checks of CI.

use vali_elem::Pcfg;

use crate::findings::Reported;
use crate::{Coverage, Events, Layouts, Run};

/// Gives the contents of a source file by its path, if it is there. Callers pass this in, since this crate does no I/O.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// What a report is made from. Before any run, the slices and the coverage are empty.
pub struct Evidence<'a> {
    pub pcfg: &'a Pcfg<'a>,
    pub layouts: &'a Layouts<'a>,
    pub runs: &'a [Run],
    pub jobs: &'a [Events<'a>],
    pub coverage: &'a Coverage,
    pub findings: &'a [Reported],
    pub warnings: &'a [String],
}
