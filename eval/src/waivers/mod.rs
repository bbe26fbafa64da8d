//! Waivers at work: applying them to a PCFG, auditing them after runs, and choosing elements for new ones.
//! `vali_elem` defines a waiver and what its selector matches, and `vali_exec` reads and writes the files.

mod apply;
mod audit;
mod choose;

pub use apply::with_waivers;
pub use audit::{AuditedWaiver, WaiverState, audit};
pub use choose::ElementsToWaive;
