//! Keeps one kind of run from taking the time of all others.

use std::time::Duration;

/// The expected times of the runs that have been planned, and of those among them that are limited.
pub struct TimeShare {
    /// The part of all time that the limited runs may have.
    share: f64,
    limited: Duration,
    all: Duration,
}

impl TimeShare {
    pub fn new(share: f64) -> TimeShare {
        TimeShare { share, limited: Duration::ZERO, all: Duration::ZERO }
    }

    /// Whether another limited run may be planned.
    pub fn has_room(&self) -> bool {
        self.limited <= self.all.mul_f64(self.share)
    }

    pub fn add(&mut self, time: Duration, is_limited: bool) {
        self.all += time;
        if is_limited {
            self.limited += time;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_followed_by_short_ones_until_they_have_had_their_share() {
        let mut share = TimeShare::new(0.25);
        share.add(Duration::from_secs(1), true);
        let mut short_runs = 0;
        while !share.has_room() {
            share.add(Duration::from_millis(100), false);
            short_runs += 1;
        }
        assert_eq!(short_runs, 30);
    }
}
