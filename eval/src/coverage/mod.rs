//! Coverage: which elements runs have exercised, which runs did so, and how few runs would be enough.

mod attribution;
mod covered_set;
mod measure;
mod minimal_runs;
pub mod reference;

pub use attribution::{Attribution, RunSet};
pub use covered_set::Coverage;
pub use minimal_runs::{MinimalRuns, minimal_runs};
