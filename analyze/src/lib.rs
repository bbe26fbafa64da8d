//! Finds likely bugs in MPI and OpenMP code without running it.
//!
//! ```text
//! tree -> outline -> rank_taint, simulate -> checks -> facts -> pattern_match
//! ```
//!
//! Each function's syntax tree becomes an `outline` of its reads, writes and calls. `rank_taint` finds the
//! values that differ between ranks, and `simulate` matches the messages of a few ranks. From these, the
//! `checks` record `facts` about *constructs*, which are calls and directives. A `pattern` is a TOML file
//! that names a kind of construct and the facts that make it a bug. Users know the patterns as the bug
//! knowledge graph, and their matches as testing areas.

mod analyze_files;
mod check_context;
mod checks;
mod condition;
mod constants;
mod construct;
mod facts;
mod file_outlines;
mod linear_sum;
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
pub use pattern_match::{PatternMatch, Related, find_matches};
pub use pattern_set::PatternSet;
pub use sharing::Basis;
pub use tidy::{Tidy, TidyDiagnostic};

#[cfg(test)]
mod tests;
