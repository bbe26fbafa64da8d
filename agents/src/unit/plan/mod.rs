//! Plans how a test calls a function. A [`Plan`] is C++ that makes the arguments, makes the call, and names what
//! to look at afterwards. The values in it are left open as [`InputParameter`]s, for the search to choose.
//!
//! ```text
//! const int n = «n»;                             «n»:    6 | 3 | 1 | 0 | ...
//! vali::Buffer<double> x(n);
//! for (int i = 0; i < n; ++i) x[i] = «x[i]»;     «x[i]»: vali::positive(i, 1) | 0 | ...
//! scale(n, x.data());                            observe x
//! ```
//!
//! `assemble` has the steps in order. Most other files add methods to the `PlanBuilder` of `builder`.

mod arguments;
mod assemble;
mod builder;
mod call_plan;
mod call_sequence;
mod candidates;
mod fill;
mod input;
mod lengths;
mod library;
mod observe;
mod placeholder;
mod pointers;
mod release;
mod style;
mod subject;
#[cfg(test)]
mod tests;
mod types;
mod unmakeable;

pub use call_plan::{CAPTURE, PRINTED, Plan, ValueKind};
pub use input::{ChoiceVector, InputParameter, LARGE_LENGTHS, Purpose};
pub use style::Style;
pub use subject::Subject;
pub use types::is_number;
pub use unmakeable::UnmakeableParameter;
