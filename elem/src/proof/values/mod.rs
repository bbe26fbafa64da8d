//! The abstract values of the proofs: what can be known of an integer, a communicator or a count before a
//! run. Each stands for a set of concrete values, and every operation gives a superset of the true results.

mod communicator;
mod constraints;
mod form;
mod int;
mod strided;
mod truth;

pub use communicator::Communicator;
pub use constraints::Constraints;
pub use form::{Form, G, R, T};
pub use int::{Int, implied_comparisons};
pub use strided::StridedInterval;
pub use truth::Truth;
