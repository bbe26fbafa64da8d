//! How long a search may go on: in seconds, in runs, or both.
//!
//! Nothing here reads a clock. The caller passes in what it has spent, so a budget of runs alone makes a
//! search independent of the machine's speed.

use std::time::Duration;

/// The limits of one search, which ends at the first limit that it reaches. `None` means no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub time: Option<Duration>,
    pub runs: Option<usize>,
}

/// The time and the runs that a search has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    pub time: Duration,
    pub runs: usize,
}

impl Budget {
    /// The limits that the user gave. `default_time` applies only if the user gave neither.
    pub fn new(time: Option<Duration>, runs: Option<usize>, default_time: Duration) -> Budget {
        match (time, runs) {
            (None, None) => Budget { time: Some(default_time), runs: None },
            _ => Budget { time, runs },
        }
    }

    pub fn is_used_up(self, spent: Spent) -> bool {
        self.time.is_some_and(|time| spent.time >= time) || self.runs.is_some_and(|runs| spent.runs >= runs)
    }

    /// How much of the budget `spent` is, from 0 to 1, by the limit that is nearest.
    pub fn fraction(self, spent: Spent) -> f64 {
        let of_time = self.time.map_or(0.0, |time| spent.time.div_duration_f64(time));
        let of_runs = self.runs.map_or(0.0, |runs| spent.runs as f64 / runs as f64);
        of_time.max(of_runs).min(1.0)
    }
}

impl Spent {
    /// What has been spent since the count stood at `start`.
    pub fn since(self, start: Spent) -> Spent {
        Spent { time: self.time.saturating_sub(start.time), runs: self.runs - start.runs }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: Duration = Duration::from_secs(30);

    fn spent(seconds: u64, runs: usize) -> Spent {
        Spent { time: Duration::from_secs(seconds), runs }
    }

    #[test]
    fn a_limit_on_runs_alone_ignores_the_time() {
        let budget = Budget::new(None, Some(10), DEFAULT);
        assert!(!budget.is_used_up(spent(86_400, 9)));
        assert!(budget.is_used_up(spent(0, 10)));
    }

    #[test]
    fn with_both_limits_the_nearer_one_counts() {
        let budget = Budget::new(Some(Duration::from_secs(8)), Some(10), DEFAULT);
        assert!(budget.is_used_up(spent(8, 1)) && budget.is_used_up(spent(1, 10)));
        assert_eq!([budget.fraction(spent(2, 5)), budget.fraction(spent(6, 5))], [0.5, 0.75]);
    }

    #[test]
    fn with_no_limit_the_default_time_applies() {
        let budget = Budget::new(None, None, DEFAULT);
        assert!(!budget.is_used_up(spent(29, 1_000_000)) && budget.is_used_up(spent(30, 0)));
    }
}
