//! Decides what the test of a case can assert: recorded values, or agreement between repeated calls.

mod recorded_case;
mod selected_case;
pub mod stress;

pub use recorded_case::{Expected, FILLERS, RecordedCase, other_order, record, widen, widen_ranks};
pub use selected_case::SelectedCase;
