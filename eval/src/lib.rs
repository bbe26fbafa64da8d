//! From traces to paired messages, coverage, findings and alternative matches. Pure.

mod attribution;
mod causality;
mod choices;
mod coverage;
mod divergence;
mod events;
pub mod findings;
mod loose;
mod meetings;
mod numbering;
mod observe;
mod pairing;
pub mod reference;
mod row;
mod run;
mod signatures;
mod smallest;
mod standstill;
pub mod timeline;
mod unbuffered;

pub use attribution::{Attribution, RunSet};
pub use choices::{Alternative, Choices, Difference};
pub use coverage::{Coverage, Covered};
pub use divergence::divergence;
pub use events::{Event, Events};
pub use findings::{Finding, FindingKind, FindingSite};
pub use numbering::{Changed, Layouts};
pub use pairing::{OperationRef, Pairing};
pub use row::{Row, Status, Tally};
pub use run::{Ending, Job, Run};
pub use smallest::{Smallest, smallest};
pub use standstill::Standstill;
pub use vali_runtime_shim::Schedule;
