//! Formats the results of `vali_eval` and `vali_analyze` for people and for CI: text, JSON, HTML, Markdown, LCOV,
//! Cobertura, SARIF, JUnit and Graphviz. It decides no status and does no I/O, and the same store gives the same bytes.
//!
//! Most formats start from a [`Report`]. Those that need every element also take the [`Scope`] that it was made from.

pub mod analysis;
pub mod cobertura;
mod counts;
pub mod dot;
mod explanation;
mod finding_help;
mod findings_sarif;
pub mod html;
mod json;
pub mod junit;
pub mod lcov;
mod line_coverage;
pub mod loops;
pub mod markdown;
mod not_measured;
mod report;
pub mod runs;
mod sarif;
mod stale;
pub mod text;
mod warnings;
mod xml;

pub use counts::{Counts, ListedElement};
pub use explanation::Explanation;
pub use json::json;
pub use not_measured::not_measured_warnings;
pub use report::{Report, RunSummary};
pub use warnings::{missing_files_warning, run_warnings};
