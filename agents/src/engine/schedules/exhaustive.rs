//! Gives every schedule of one input, unless too many are waiting. The *promising* schedules come first:
//! those that would match a send and a receive for the first time.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;

use vali_eval::{Alternative, Choices, ElementAt, Schedule};

use super::log::ScheduleLog;

/// How many schedules may wait for their turn. More are dropped.
const MAX_WAITING: usize = 200_000;

/// A schedule that waits for its turn.
enum Waiting {
    /// The schedule is worked out only when it is needed, since it can be as long as the run.
    Alternative(Rc<Choices>, Alternative),
    Ready(Schedule),
}

impl Waiting {
    fn schedule(&self) -> Schedule {
        match self {
            Waiting::Alternative(choices, alternative) => choices.schedule_for(alternative),
            Waiting::Ready(schedule) => schedule.clone(),
        }
    }
}

pub struct ExhaustiveQueue {
    /// The schedules that were promising when they were found.
    promising: VecDeque<Waiting>,
    others: VecDeque<Waiting>,
    /// The pairs of a send and a receive that some run has matched, at their iterations.
    matched: HashSet<ElementAt>,
    log: ScheduleLog,
    /// Whether a schedule was dropped because too many were waiting.
    pub has_overflowed: bool,
}

impl ExhaustiveQueue {
    /// A queue whose first schedule forces nothing.
    pub fn new() -> ExhaustiveQueue {
        ExhaustiveQueue {
            promising: [Waiting::Ready(Schedule::default())].into(),
            others: VecDeque::new(),
            matched: HashSet::new(),
            log: ScheduleLog::default(),
            has_overflowed: false,
        }
    }

    /// An upper bound on the schedules that are left, since some will turn out to have run already.
    pub fn waiting_count(&self) -> usize {
        self.promising.len() + self.others.len()
    }

    /// Takes in a run: what its wildcards took and could have taken, and the pairs of a send and a receive
    /// that it `matched`.
    pub fn add(&mut self, choices: &Rc<Choices>, matched: impl IntoIterator<Item = ElementAt>) {
        self.log.note_observed(choices.schedule());
        self.matched.extend(matched);
        let alternatives = choices.alternatives.iter();
        let alternatives = alternatives.map(|other| Waiting::Alternative(Rc::clone(choices), *other));
        for waiting in alternatives.chain(choices.open_schedules().map(Waiting::Ready)) {
            if self.waiting_count() >= MAX_WAITING {
                self.has_overflowed = true;
            } else if self.is_promising(&waiting) {
                self.promising.push_back(waiting);
            } else {
                self.others.push_back(waiting);
            }
        }
    }

    fn is_promising(&self, waiting: &Waiting) -> bool {
        match waiting {
            Waiting::Alternative(_, alternative) => {
                alternative.covers().is_some_and(|pair| !self.matched.contains(&pair))
            }
            Waiting::Ready(_) => true,
        }
    }

    /// The next schedule that has not run.
    pub fn pop(&mut self) -> Option<Schedule> {
        loop {
            let waiting = match self.promising.pop_front() {
                Some(waiting) if !self.is_promising(&waiting) => {
                    self.others.push_back(waiting);
                    continue;
                }
                Some(waiting) => waiting,
                None => self.others.pop_front()?,
            };
            let schedule = waiting.schedule();
            if self.log.claim(&schedule) {
                return Some(schedule);
            }
        }
    }

    /// The schedules that [`Self::pop`] will give if no run changes the order. Only the first `depth`
    /// promising schedules and the first `depth` others are looked at.
    pub fn forecast(&self, depth: usize) -> impl Iterator<Item = Schedule> {
        let promising = self.promising.iter().take(depth).filter(|waiting| self.is_promising(waiting));
        let mut seen = HashSet::new();
        promising
            .chain(self.others.iter().take(depth))
            .map(Waiting::schedule)
            .filter(move |schedule| self.log.is_new(schedule) && seen.insert(schedule.clone()))
    }
}
