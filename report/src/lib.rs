//! One result model, and its forms for people and for CI. The same store gives the same bytes.

pub mod analysis;
pub mod cobertura;
pub mod dot;
mod explanation;
mod files;
mod findings;
pub mod html;
pub mod junit;
mod kinds;
pub mod lcov;
pub mod loops;
pub mod markdown;
mod model;
mod notes;
pub mod runs;
pub mod sarif;
mod stale;
pub mod text;
mod unexpected;
mod xml;

pub use explanation::Explanation;
pub use model::{Counts, Listed, Report, RunSummary, json};
pub use notes::{missing_files_warning, not_measured_warnings, run_warnings};

// REMOVE-AFTER-MERGE: other crates import these from `vali_eval`.
pub use vali_eval::text::printable;
// REMOVE-AFTER-MERGE: other crates import these from `vali_eval`.
pub use vali_eval::{
    Baseline, Changes, Chosen, Comparison, Evidence, Names, Reported, Scope, Status, find_element,
    findings_of, findings_with,
};

// REMOVE-AFTER-MERGE: callers use `vali_eval::with_waivers`.
pub fn with_waivers(pcfg: vali_elem::Pcfg, waivers: Vec<vali_elem::Waiver>) -> vali_elem::Pcfg {
    vali_eval::with_waivers(pcfg, waivers, &|path| std::fs::read(path).ok())
}
