//! Remembers the schedules of one input, so that none is run twice.

use std::collections::HashSet;

use vali_eval::Schedule;

#[derive(Clone, Default)]
pub struct ScheduleLog {
    /// The schedules that have been forced. They may leave some wildcards to MPI.
    forced: HashSet<Schedule>,
    /// What every wildcard took in each run. Forcing a part of such a schedule could only repeat that run.
    observed: Vec<Schedule>,
}

impl ScheduleLog {
    pub fn note_observed(&mut self, schedule: Schedule) {
        self.observed.push(schedule);
    }

    pub fn is_new(&self, schedule: &Schedule) -> bool {
        !self.forced.contains(schedule) && !self.observed.iter().any(|whole| schedule.is_part_of(whole))
    }

    /// Notes that `schedule` is about to be forced. Returns false, and notes nothing, if it is not new.
    pub fn claim(&mut self, schedule: &Schedule) -> bool {
        self.is_new(schedule) && self.forced.insert(schedule.clone())
    }

    /// How many schedules have been forced.
    pub fn forced_count(&self) -> usize {
        self.forced.len()
    }
}

#[cfg(test)]
mod tests {
    use vali_model::Rank;

    use super::*;

    fn senders(senders: &[u32]) -> Schedule {
        let mut schedule = Schedule::default();
        for (wildcard, sender) in senders.iter().enumerate() {
            schedule.force(Rank(0), wildcard, Rank(*sender));
        }
        schedule
    }

    #[test]
    fn a_schedule_is_claimed_once_and_never_as_the_start_of_one_that_ran() {
        let mut log = ScheduleLog::default();
        log.note_observed(senders(&[1, 2, 3]));
        let claims = [&[1, 2][..], &[1, 3], &[1, 3]].map(|schedule| log.claim(&senders(schedule)));
        assert_eq!((claims, log.forced_count()), ([false, true, false], 1));
    }
}
