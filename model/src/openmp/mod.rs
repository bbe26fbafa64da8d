//! OpenMP as plain data: directives, the rules by which they share variables, and the constructs of a
//! function. `vali_front::pragma` reads directives from source text.

mod construct;
mod directive;
pub mod sharing;

pub use construct::{Construct, Declarative, Load};
pub use directive::{Clause, Directive};
