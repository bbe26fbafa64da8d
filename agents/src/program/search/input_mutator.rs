//! Writes the next input by changing a known one. With no model configured, this is the writer.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::RangeInclusive;

use fastrand::Rng;
use vali_exec::Invocation;

use super::analyzer::Needs;
use super::input::{self, Change, Number, Position};

/// Tries at an input that has not been run, before the writer says that it has none.
const ATTEMPTS: usize = 200;
/// How many of the first lines, and of the first numbers, the opening moves touch.
const OPENING: usize = 6;
const MAX_INPUT_GROWTH: usize = 1 << 20;

#[derive(Clone)]
pub struct Writer {
    random: Rng,
    ranks: RangeInclusive<u32>,
    start: Invocation,
    /// Changes to the user's input that are tried before any random ones.
    opening: VecDeque<Change>,
    written: HashSet<Invocation>,
    /// For each number, how often changing it gained something, and how often it was changed.
    record: HashMap<Position, (u32, u32)>,
    latest: Vec<Change>,
    /// Repeating or deleting a line has, on its own, gained something.
    lines_matter: bool,
}

impl Writer {
    pub fn new(start: &Invocation, ranks: RangeInclusive<u32>, seed: u64) -> Writer {
        let (lowest, highest) = (*ranks.start(), *ranks.end());
        let counts = (lowest..=highest).take(OPENING).chain([highest]).map(Change::Ranks);
        let repeats = (0..input::line_count(start).min(OPENING)).map(Change::RepeatLine);
        let doubled = input::numbers(start)
            .into_iter()
            .take(OPENING)
            .map(|(at, number)| Change::Set(at, number.like(2.0 * number.value())));
        let opening = counts.chain(repeats).chain(doubled).collect();
        let (start, written) = (start.clone(), HashSet::from([start.clone()]));
        Writer {
            random: Rng::with_seed(seed),
            ranks,
            start,
            opening,
            written,
            record: HashMap::new(),
            latest: Vec::new(),
            lines_matter: false,
        }
    }

    /// Notes an input that was run without the writer.
    pub fn remember(&mut self, invocation: &Invocation) {
        self.written.insert(invocation.clone());
    }

    /// Says whether the latest input gained anything.
    pub fn learn(&mut self, gained: bool) {
        self.lines_matter |=
            gained && matches!(self.latest[..], [Change::RepeatLine(_) | Change::DeleteLine(_)]);
        for change in self.latest.drain(..) {
            if let Change::Set(position, _) = change {
                let (gains, tries) = self.record.entry(position).or_default();
                (*gains, *tries) = (*gains + u32::from(gained), *tries + 1);
            }
        }
    }

    /// `inputs` are all that have been run, and `parents` those worth changing, oldest first.
    pub fn write(&mut self, inputs: &[&Invocation], parents: &[usize], needs: &Needs) -> Option<Invocation> {
        for _ in 0..ATTEMPTS {
            self.latest.clear();
            let recent =
                self.random.usize(..parents.len().max(1)).max(self.random.usize(..parents.len().max(1)));
            let mut candidate = parents.get(recent).map_or(&self.start, |parent| inputs[*parent]).clone();
            if let Some(change) = self.opening.pop_front() {
                candidate = self.start.clone();
                self.change(&mut candidate, Some(change));
            } else if let Some(&(parent, constant)) =
                self.random.choice(&needs.constants).filter(|_| self.random.u8(..5) < 2)
            {
                candidate = inputs[parent].clone();
                let near = constant.saturating_add([0, 0, 0, 1, 1, -1][self.random.usize(..6)]);
                let change =
                    self.number(&candidate).map(|(at, number)| Change::Set(at, number.like(near as f64)));
                self.change(&mut candidate, change);
            } else {
                for _ in 0..[1, 1, 1, 2, 2, 3][self.random.usize(..6)] {
                    let change = self.any_change(&candidate, needs);
                    self.change(&mut candidate, change);
                    if !self.lines_matter
                        && matches!(change, Some(Change::RepeatLine(_)))
                        && self.random.u8(..4) > 0
                    {
                        break;
                    }
                }
            }
            if candidate.stdin.len() <= self.start.stdin.len() + MAX_INPUT_GROWTH
                && self.written.insert(candidate.clone())
            {
                return Some(candidate);
            }
        }
        None
    }

    fn change(&mut self, candidate: &mut Invocation, change: Option<Change>) {
        change.into_iter().for_each(|change| change.apply(candidate));
        self.latest.extend(change);
    }

    /// Numbers that have paid off, or are untried, are picked more often.
    fn number(&mut self, invocation: &Invocation) -> Option<(Position, Number)> {
        let numbers = input::numbers(invocation);
        let promise = |position: &Position| {
            self.record
                .get(position)
                .map_or(1.0, |(gains, tries)| f64::from(1 + 2 * gains) / f64::from(1 + tries).sqrt())
        };
        let weights = Vec::from_iter(numbers.iter().map(|(position, _)| promise(position)));
        let mut point = self.random.f64() * weights.iter().sum::<f64>();
        numbers.into_iter().zip(weights).find_map(|(number, weight)| {
            point -= weight;
            (point <= 0.0).then_some(number)
        })
    }

    fn any_change(&mut self, invocation: &Invocation, needs: &Needs) -> Option<Change> {
        let lines = input::line_count(invocation);
        match self.random.u8(..16) {
            0..=1 if self.ranks.start() < self.ranks.end() => {
                return Some(Change::Ranks(self.random.u32(self.ranks.clone())));
            }
            // A line that the program doesn't read would only clutter the cases that descend from this one.
            2..=5 if !self.latest.is_empty() && !self.lines_matter && self.random.u8(..4) > 0 => {}
            2 if lines > 1 => return Some(Change::DeleteLine(self.random.usize(..lines))),
            3 if lines > 0 => return Some(Change::RepeatLine(self.random.usize(..lines))),
            4..=5 if lines > 1 && needs.more_iterations => {
                return Some(Change::RepeatLine(self.random.usize(..lines)));
            }
            _ => {}
        }
        let (position, number) = self.number(invocation)?;
        let (old, other) = (number.value(), self.number(invocation)?.1.value());
        let size =
            if matches!(number, Number::Decimal(_)) && old != 0.0 { old.abs() } else { old.abs().max(4.0) };
        let new = match self.random.u8(..if needs.more_iterations { 18 } else { 15 }) {
            0 | 15 => old + 1.0,
            1 => old - 1.0,
            2 | 16 => old * 2.0,
            3 => old / 2.0,
            4 => old * 3.0,
            5 => other,
            6 => other * f64::from(self.random.u8(2..4)),
            7..=9 => f64::from(self.random.u8(1..13)),
            10 => [0.0, 1.0, -1.0, -old][self.random.usize(..4)],
            11 => size * 10.0,
            17 => old + f64::from(self.random.u8(2..9)),
            _ => (self.random.f64() * 3.0 * size * 1e3).round() / 1e3,
        };
        Some(Change::Set(position, number.like(new)))
    }
}
