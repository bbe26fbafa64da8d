//! What one tool achieved on one program.

use serde::{Deserialize, Serialize};

/// Counts of lines and of branch outcomes.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Coverage {
    pub lines: usize,
    pub branches: usize,
}

/// What the runs that exited with 0 had covered at one time of a search.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Point {
    pub seconds: f64,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Deserialize, Serialize)]
pub struct Measurement {
    pub timeline: Vec<Point>,
    /// What the tool's output covers: vali's cases, or the whole queue of AFL++ whatever the exit status.
    pub delivered: Coverage,
    pub runs: u64,
    /// The time from the tool's start to its end.
    pub wall_seconds: f64,
}

impl Measurement {
    /// What the search had covered after this long.
    pub fn at(&self, seconds: f64) -> Coverage {
        let reached = self.timeline.iter().rfind(|point| point.seconds <= seconds);
        reached.map(|point| point.coverage).unwrap_or_default()
    }
}

/// The results of all tools on one program.
pub struct Comparison {
    pub program: &'static str,
    /// All the lines and branch outcomes of the program, feasible or not.
    pub total: Coverage,
    pub seed: Coverage,
    /// Each tool's title and its results.
    pub tools: Vec<(&'static str, Measurement)>,
}
