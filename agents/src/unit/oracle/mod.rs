//! Decides what the test of a case can assert: recorded values, or agreement between repeated calls.
//!
//! Nobody tells vali what a function should return. So a test expects what the function returned when the test
//! was made, but only the values that stayed the same in every run of the case.

mod expected;
mod recorded_case;
mod selected_case;
pub mod stress;

pub use expected::Expected;
pub use recorded_case::{FILLERS, RecordedCase, other_order, record, widen, widen_ranks};
pub use selected_case::SelectedCase;
