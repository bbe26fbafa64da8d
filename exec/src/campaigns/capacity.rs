//! How many trials of a campaign run at a time. Each trial has a *weight*, and the weights of the running
//! trials add up to no more than the campaign's capacity.

use crate::system::host;
use crate::trials::job_spec::JobSpec;

/// How many jobs run at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    /// This many jobs, whatever their size. 0 counts as 1.
    Jobs(usize),
    /// As many as keep this host's cores busy. A job that may use other hosts, or disturb another job, runs
    /// alone.
    FillCores,
}

/// A starting job often waits for its launcher, so this many more jobs than cores may run.
const SPARE_JOBS: usize = 2;
/// For the same reason, the jobs may have an eighth more threads than there are cores, or this many more.
const SPARE_THREADS: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    pub max_jobs: usize,
    pub max_weight: usize,
    /// The cores to fill. Without them, each trial weighs 1.
    cores: Option<usize>,
}

impl Capacity {
    pub fn new(concurrency: Concurrency) -> Capacity {
        match concurrency {
            Concurrency::Jobs(jobs) => {
                Capacity { max_jobs: jobs.max(1), max_weight: jobs.max(1), cores: None }
            }
            Concurrency::FillCores => Capacity::filling(host::cores()),
        }
    }

    fn filling(cores: usize) -> Capacity {
        let max_weight = cores + SPARE_THREADS.max(cores / 8);
        Capacity { max_jobs: cores + SPARE_JOBS, max_weight, cores: Some(cores) }
    }

    pub fn fills_cores(&self) -> bool {
        self.cores.is_some()
    }

    pub fn weight(&self, spec: &JobSpec) -> usize {
        self.weight_of(spec.threads_in_all(), spec.can_share_host())
    }

    fn weight_of(&self, threads: usize, can_share_host: bool) -> usize {
        match self.cores {
            None => 1,
            Some(cores) if can_share_host => threads.clamp(1, cores),
            Some(_) => self.max_weight,
        }
    }

    /// How many trials of this weight run at a time.
    pub fn jobs_of_weight(&self, weight: usize) -> usize {
        self.max_jobs.min(self.max_weight / weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_overlap_on_a_small_host_and_barely_oversubscribe_a_large_one() {
        let jobs = |cores, threads, can_share_host| {
            let capacity = Capacity::filling(cores);
            capacity.jobs_of_weight(capacity.weight_of(threads, can_share_host))
        };
        assert_eq!([1, 4, 100].map(|threads| jobs(2, threads, true)), [4, 3, 3]);
        assert_eq!([1, 4, 64, 256].map(|threads| jobs(64, threads, true)), [66, 18, 1, 1]);
        assert_eq!(jobs(64, 1, false), 1);
    }

    #[test]
    fn the_users_number_of_jobs_holds_whatever_their_size() {
        let capacity = Capacity::new(Concurrency::Jobs(5));
        assert_eq!(capacity.jobs_of_weight(capacity.weight_of(256, false)), 5);
    }
}
