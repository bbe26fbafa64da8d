//! The two outputs of `vali runs`: what each run adds, and which runs covered one element.
//! `docs/schemas/runs.json` is generated from their types.

mod contributions;
mod covering;

pub use contributions::{Contribution, Runs};
pub use covering::Covering;
