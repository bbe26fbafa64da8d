//! One result model, and its forms for people and for CI. The same store gives the same bytes.

mod changes;
pub mod cobertura;
mod comparison;
pub mod dot;
mod ends;
mod files;
mod findings;
pub mod html;
pub mod junit;
mod kinds;
pub mod lcov;
pub mod loops;
pub mod markdown;
mod model;
mod names;
mod notes;
pub mod runs;
pub mod sarif;
mod scope;
mod sentences;
mod stale;
mod suggestions;
pub mod text;
mod xml;

pub use changes::Changes;
pub use comparison::{Baseline, Comparison};
pub use findings::{Reported, findings_of};
pub use model::{Counts, Evidence, Listed, Report, RunSummary, json};
pub use names::{Names, printable};
pub use notes::run_warnings;
pub use scope::Scope;
pub use vali_eval::Status;
