//! Studies source files without running them, and matches the bug knowledge graph against what it finds.
//!
//! A function becomes an `outline`. The `checks` note `facts` about its calls and directives, and a
//! pattern of the `graph` is a kind of construct with the facts that must hold of it.

mod analyze_files;
mod checks;
mod condition;
mod constants;
mod construct;
mod facts;
mod file_outlines;
mod mpi_call;
mod names;
mod outline;
mod pattern;
mod pattern_match;
mod pattern_set;
mod place;
mod rank_taint;
mod sharing;
mod simulate;
mod subscripts;
pub mod summary;
mod team;
mod tidy;

pub use analyze_files::{Analysis, analyze};
pub use pattern::{Pattern, Severity, Standard};
pub use pattern_match::{PatternMatch, Related, areas};
pub use pattern_set::PatternSet;
pub use sharing::{Basis, Sharing};
pub use tidy::{Diagnostic, Tidy};

#[cfg(test)]
mod tests;
