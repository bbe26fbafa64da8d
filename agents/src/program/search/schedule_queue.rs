//! What to try next: a new input, or another schedule of a known one.

use std::collections::HashSet;
use std::rc::Rc;

use fastrand::Rng;
use vali_eval::{Alternative, Choices, Event, Schedule};

use super::analyzer::Analyzer;

/// Of one run's alternatives that cover nothing new, so many are kept for each other purpose.
const SPARES: usize = 4;
const MAX_WAITING: usize = 4_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// The other match is itself an uncovered element.
    Element,
    /// It changes a required iteration, so uncovered elements may lie behind it.
    Frontier,
    /// It keeps taking one sender, so that another's message comes late.
    Starve,
    /// It may change the result.
    Race,
}

pub struct Recipe {
    pub input: usize,
    pub schedule: Schedule,
    /// The messages that compete at the changed choice differ.
    pub differs: bool,
}

#[derive(Clone)]
struct Waiting {
    input: usize,
    choices: Rc<Choices>,
    alternative: Alternative,
    aim: Aim,
}

/// The schedules that runs so far have suggested.
#[derive(Clone)]
pub struct ScheduleQueue {
    random: Rng,
    waiting: Vec<Waiting>,
    tried: HashSet<(usize, Schedule)>,
    /// The whole schedules that runs took. Forcing a part of one would show nothing new.
    taken: Vec<(usize, Schedule)>,
    /// The sends that a schedule has been planned to hold back.
    starved: HashSet<Event>,
    /// For each input, how many schedules have been forced on it.
    effort: Vec<u32>,
}

impl ScheduleQueue {
    pub fn new(seed: u64) -> ScheduleQueue {
        ScheduleQueue {
            random: Rng::with_seed(seed),
            waiting: Vec::new(),
            tried: HashSet::new(),
            taken: Vec::new(),
            starved: HashSet::new(),
            effort: Vec::new(),
        }
    }

    /// Takes in the alternatives of a run. Only one that `gained` coverage is worth exploring around.
    pub fn add(&mut self, input: usize, choices: Choices, gained: bool, analyzer: &Analyzer) {
        self.effort.resize(self.effort.len().max(input + 1), 0);
        self.taken.push((input, choices.schedule()));
        let choices = Rc::new(choices);
        let iterations = |alternative: &Alternative| {
            alternative.receive.map(|r| (r.iteration.0, analyzer.pcfg.iterations(&r.end.site)))
        };
        let (wanted, mut others): (Vec<&Alternative>, Vec<_>) =
            choices.alternatives.iter().partition(|a| a.covers().is_some_and(|c| analyzer.wants(&c)));
        let mut picked = Vec::from_iter(wanted.into_iter().map(|alternative| (Aim::Element, alternative)));
        if gained {
            let early = others.iter().filter(|a| iterations(a).is_some_and(|(own, last)| own <= last));
            picked.extend(early.take(2 * SPARES).map(|alternative| (Aim::Frontier, *alternative)));
        }
        // Only a receive that runs on past its required iterations can hold a required message back for long.
        let is_late = |a: &&Alternative| iterations(a).is_some_and(|(own, last)| own > last);
        let lasting: HashSet<_> =
            choices.alternatives.iter().filter(is_late).filter_map(|a| Some(a.receive?.end)).collect();
        for alternative in
            choices.alternatives.iter().filter(|a| a.receive.is_some_and(|r| lasting.contains(&r.end)))
        {
            let is_required = |send: &Event| send.iteration.0 <= analyzer.pcfg.iterations(&send.end.site);
            if alternative.displaced.is_some_and(|send| is_required(&send) && self.starved.insert(send)) {
                picked.push((Aim::Starve, alternative));
            }
        }
        // A race shows most often at the first or the last choice, but may be at any.
        let last = others.len().saturating_sub(1);
        if last > 1 {
            self.random.shuffle(&mut others[1..last]);
            others.swap(1, last);
        }
        others.sort_by_key(|alternative| !alternative.differs);
        picked.extend(others.into_iter().take(SPARES).map(|alternative| (Aim::Race, alternative)));

        let room = MAX_WAITING.saturating_sub(self.waiting.len());
        self.waiting.extend(picked.into_iter().take(room).map(|(aim, alternative)| Waiting {
            input,
            choices: Rc::clone(&choices),
            alternative: *alternative,
            aim,
        }));
    }

    /// An untried schedule with one of `aims`. Among them, those whose messages differ go first, and
    /// then inputs that have had the least effort; `weight` breaks ties in favour of an input.
    pub fn next(
        &mut self,
        aims: &[Aim],
        only_differing: bool,
        analyzer: &Analyzer,
        weight: impl Fn(usize) -> usize,
    ) -> Option<Recipe> {
        for waiting in self.waiting.iter_mut().filter(|waiting| waiting.aim == Aim::Element) {
            if !waiting.alternative.covers().is_some_and(|covered| analyzer.wants(&covered)) {
                waiting.aim = Aim::Race;
            }
        }
        loop {
            let eligible = self
                .waiting
                .iter()
                .enumerate()
                .filter(|(_, w)| aims.contains(&w.aim) && (w.alternative.differs || !only_differing));
            let key = |(_, w): &(usize, &Waiting)| {
                (
                    w.aim != Aim::Starve,
                    !w.alternative.differs,
                    self.effort[w.input],
                    std::cmp::Reverse(weight(w.input)),
                )
            };
            let Waiting { input, choices, alternative, aim } =
                self.waiting.remove(eligible.min_by_key(key)?.0);
            let schedule = if aim == Aim::Starve {
                choices.schedule_favouring(&alternative)
            } else {
                choices.schedule_for(&alternative)
            };
            let is_known = self.taken.iter().any(|(own, taken)| *own == input && schedule.is_part_of(taken));
            if !is_known && self.tried.insert((input, schedule.clone())) {
                self.effort[input] += 1;
                return Some(Recipe { input, schedule, differs: alternative.differs });
            }
        }
    }
}
