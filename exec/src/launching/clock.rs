//! The clock against which a job's time limit runs. It goes slower for as long as other jobs of the same vali
//! take cores from the job, so a limit means about the same whether or not the job runs alone.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::system::host;

/// The load that a job shares this host with.
#[derive(Clone, Copy)]
pub(crate) struct SharedLoad<'a> {
    /// The threads of all the job's ranks.
    pub own_threads: usize,
    /// The threads of all running jobs, this one included.
    pub all_threads: &'a AtomicUsize,
}

/// How much slower a job may be among `all_threads` on `cores` cores than it is alone.
pub(crate) fn slowdown(own_threads: usize, all_threads: usize, cores: usize) -> f64 {
    all_threads.max(own_threads).max(cores) as f64 / own_threads.max(cores) as f64
}

pub(crate) struct JobClock<'a> {
    /// Without it, this is an ordinary clock.
    load: Option<SharedLoad<'a>>,
    last_reading: Instant,
    time: Duration,
}

impl<'a> JobClock<'a> {
    pub fn start(load: Option<SharedLoad<'a>>) -> Self {
        JobClock { load, last_reading: Instant::now(), time: Duration::ZERO }
    }

    /// The job's time so far. The load is taken to have been the present one since the last reading.
    pub fn read(&mut self) -> Duration {
        let now = Instant::now();
        let passed = now - std::mem::replace(&mut self.last_reading, now);
        let factor =
            |load: SharedLoad| slowdown(load.own_threads, load.all_threads.load(Relaxed), host::cores());
        self.time += passed.div_f64(self.load.map_or(1.0, factor));
        self.time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_stretches_only_by_the_load_that_other_jobs_add_beyond_the_cores() {
        assert_eq!(slowdown(4, 4, 2), 1.0);
        assert_eq!(slowdown(4, 12, 2), 3.0);
        assert_eq!(slowdown(4, 8, 8), 1.0);
        assert_eq!(slowdown(4, 16, 8), 2.0);
        assert_eq!(slowdown(1, 5, 2), 2.5);
    }
}
