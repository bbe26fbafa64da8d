//! Tests of whole programs: the search for them, their files, and running them again.

mod case_file;
mod explore;
mod replay;
mod search;

pub use case_file::{Case, cases_in};
pub use explore::{Exploration, Explored, explore};
pub use replay::{Checker, Outcome};
pub use search::{Generated, Progress, Request, generate};
