//! Makes the next input by changing a known one, as a fuzzer does.
//!
//! A few plain changes to the user's input come first: other rank counts, each of the first lines repeated,
//! and each of the first numbers doubled. After that the changes are random, and favour the analyzer's hints
//! and the numbers whose changes have gained coverage before.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::RangeInclusive;

use fastrand::Rng;
use vali_exec::Invocation;

use super::analyzer::{Hint, Needs};
use super::changes::{self, Change, Number, Position};

/// How often the mutator tries to make an input that has not been run, before it says that it has none.
const MAX_ATTEMPTS: usize = 200;
/// How many rank counts, lines and numbers the plain changes at the start touch. They also try the highest
/// rank count.
const FIRST_CHANGES: usize = 6;
/// By how many bytes standard input may grow.
const MAX_INPUT_GROWTH: usize = 1 << 20;

/// How changes to one number have fared.
#[derive(Clone, Copy, Default)]
struct Record {
    tries: u32,
    gains: u32,
}

#[derive(Clone)]
pub struct InputMutator {
    random: Rng,
    ranks: RangeInclusive<u32>,
    /// The user's invocation.
    start: Invocation,
    /// The changes to the user's invocation that are tried before any random ones.
    first_changes: VecDeque<Change>,
    /// Every invocation that has been run or handed out.
    known: HashSet<Invocation>,
    records: HashMap<Position, Record>,
    /// The changes that made the latest input.
    latest_changes: Vec<Change>,
    /// Whether repeating or deleting a line, with no other change, has ever gained coverage.
    lines_matter: bool,
}

impl InputMutator {
    pub fn new(start: &Invocation, ranks: RangeInclusive<u32>, seed: u64) -> InputMutator {
        let rank_counts = ranks.clone().take(FIRST_CHANGES).chain([*ranks.end()]).map(Change::Ranks);
        let repeated_lines = (0..changes::line_count(start).min(FIRST_CHANGES)).map(Change::RepeatLine);
        let doubled_numbers = changes::numbers(start)
            .into_iter()
            .take(FIRST_CHANGES)
            .map(|(position, number)| Change::Set(position, number.with_value(2.0 * number.value())));
        InputMutator {
            random: Rng::with_seed(seed),
            ranks,
            start: start.clone(),
            first_changes: rank_counts.chain(repeated_lines).chain(doubled_numbers).collect(),
            known: HashSet::from([start.clone()]),
            records: HashMap::new(),
            latest_changes: Vec::new(),
            lines_matter: false,
        }
    }

    /// Notes an input that came from elsewhere, so that the mutator does not make it again.
    pub fn remember(&mut self, invocation: &Invocation) {
        self.known.insert(invocation.clone());
    }

    /// Tells the mutator whether its latest input has gained coverage.
    pub fn learn(&mut self, has_gained: bool) {
        let changed_one_line =
            matches!(self.latest_changes[..], [Change::RepeatLine(_) | Change::DeleteLine(_)]);
        self.lines_matter |= has_gained && changed_one_line;
        for change in self.latest_changes.drain(..) {
            if let Change::Set(position, _) = change {
                let record = self.records.entry(position).or_default();
                record.tries += 1;
                record.gains += u32::from(has_gained);
            }
        }
    }

    /// An input that has not been run, or `None` if none was found. `inputs` are the corpus's inputs, in
    /// order. `parents` are the positions in `inputs` of those that are worth changing, the oldest first.
    pub fn next_input(
        &mut self,
        inputs: &[&Invocation],
        parents: &[usize],
        needs: &Needs,
    ) -> Option<Invocation> {
        for _ in 0..MAX_ATTEMPTS {
            self.latest_changes.clear();
            let input = self.mutate(inputs, parents, needs);
            if input.stdin.len() <= self.start.stdin.len() + MAX_INPUT_GROWTH
                && self.known.insert(input.clone())
            {
                return Some(input);
            }
        }
        None
    }

    fn mutate(&mut self, inputs: &[&Invocation], parents: &[usize], needs: &Needs) -> Invocation {
        // The larger of two draws favours the newer parents.
        let choices = ..parents.len().max(1);
        let parent = parents.get(self.random.usize(choices).max(self.random.usize(choices)));
        if let Some(change) = self.first_changes.pop_front() {
            return self.apply(change, &self.start.clone());
        }
        if let Some(hint) = self.random.choice(&needs.hints)
            && self.random.u8(..5) < 2
        {
            return self.follow_hint(*hint, inputs[hint.input]);
        }
        let mut input = parent.map_or(&self.start, |parent| inputs[*parent]).clone();
        let change_count = [1, 1, 1, 2, 2, 3][self.random.usize(..6)];
        for _ in 0..change_count {
            let Some(change) = self.random_change(&input, needs) else { continue };
            input = self.apply(change, &input);
            // A repeated line mostly stays the only change, so that the mutator can learn whether lines matter.
            if !self.lines_matter && matches!(change, Change::RepeatLine(_)) && self.random.u8(..4) > 0 {
                break;
            }
        }
        input
    }

    /// Sets some number of `parent` to the hint's number, or to one more or one less.
    fn follow_hint(&mut self, hint: Hint, parent: &Invocation) -> Invocation {
        let value = hint.number.saturating_add([0, 0, 0, 1, 1, -1][self.random.usize(..6)]);
        match self.pick_number(parent) {
            Some((position, number)) => {
                self.apply(Change::Set(position, number.with_value(value as f64)), parent)
            }
            None => parent.clone(),
        }
    }

    fn apply(&mut self, change: Change, input: &Invocation) -> Invocation {
        self.latest_changes.push(change);
        change.applied_to(input)
    }

    /// A random number of the invocation. Numbers that are untried, or whose changes have gained, are likelier.
    fn pick_number(&mut self, invocation: &Invocation) -> Option<(Position, Number)> {
        let numbers = changes::numbers(invocation);
        let weight = |position: &Position| {
            let Record { tries, gains } = self.records.get(position).copied().unwrap_or_default();
            f64::from(1 + 2 * gains) / f64::from(1 + tries).sqrt()
        };
        let weights: Vec<f64> = numbers.iter().map(|(position, _)| weight(position)).collect();
        let mut point = self.random.f64() * weights.iter().sum::<f64>();
        numbers.into_iter().zip(weights).find_map(|(number, weight)| {
            point -= weight;
            (point <= 0.0).then_some(number)
        })
    }

    fn random_change(&mut self, invocation: &Invocation, needs: &Needs) -> Option<Change> {
        let lines = changes::line_count(invocation);
        match self.random.u8(..16) {
            0..=1 if self.ranks.start() < self.ranks.end() => {
                Some(Change::Ranks(self.random.u32(self.ranks.clone())))
            }
            // A line that the program doesn't read would only clutter the inputs that descend from this one.
            2..=5 if !self.latest_changes.is_empty() && !self.lines_matter && self.random.u8(..4) > 0 => {
                self.random_number_change(invocation, needs)
            }
            2 if lines > 1 => Some(Change::DeleteLine(self.random.usize(..lines))),
            3 if lines > 0 => Some(Change::RepeatLine(self.random.usize(..lines))),
            4..=5 if lines > 1 && needs.more_iterations => {
                Some(Change::RepeatLine(self.random.usize(..lines)))
            }
            _ => self.random_number_change(invocation, needs),
        }
    }

    fn random_number_change(&mut self, invocation: &Invocation, needs: &Needs) -> Option<Change> {
        let (position, number) = self.pick_number(invocation)?;
        let old = number.value();
        let other = self.pick_number(invocation)?.1.value();
        let scale =
            if matches!(number, Number::Decimal(_)) && old != 0.0 { old.abs() } else { old.abs().max(4.0) };
        // The last three ways all make the number larger, which is what more iterations mostly take.
        let ways = if needs.more_iterations { 18 } else { 15 };
        let new = match self.random.u8(..ways) {
            0 | 15 => old + 1.0,
            1 => old - 1.0,
            2 | 16 => old * 2.0,
            3 => old / 2.0,
            4 => old * 3.0,
            5 => other,
            6 => other * f64::from(self.random.u8(2..4)),
            7..=9 => f64::from(self.random.u8(1..13)),
            10 => [0.0, 1.0, -1.0, -old][self.random.usize(..4)],
            11 => scale * 10.0,
            17 => old + f64::from(self.random.u8(2..9)),
            _ => (self.random.f64() * 3.0 * scale * 1e3).round() / 1e3,
        };
        Some(Change::Set(position, number.with_value(new)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs(seed: u64, needs: &Needs) -> Vec<String> {
        let start =
            Invocation { ranks: 2, arguments: vec!["-n".into(), "5".into()], ..Invocation::default() };
        let mut mutator = InputMutator::new(&start, 2..=3, seed);
        let inputs = std::iter::from_fn(|| mutator.next_input(&[&start], &[0], needs));
        inputs.take(30).map(|input| format!("{} ranks, {}", input.ranks, input.arguments.join(" "))).collect()
    }

    #[test]
    fn the_plain_changes_come_first_and_no_input_comes_twice() {
        let inputs = inputs(1, &Needs::default());
        assert_eq!(inputs[..2], ["3 ranks, -n 5", "2 ranks, -n 10"]);
        assert_eq!(HashSet::<&String>::from_iter(&inputs).len(), 30);
    }

    #[test]
    fn the_seed_decides_the_inputs() {
        assert_eq!(inputs(1, &Needs::default()), inputs(1, &Needs::default()));
        assert_ne!(inputs(1, &Needs::default()), inputs(2, &Needs::default()));
    }

    #[test]
    fn a_hinted_number_is_tried() {
        let needs = Needs { hints: vec![Hint { input: 0, number: 7919 }], ..Needs::default() };
        assert!(inputs(1, &needs).contains(&"2 ranks, -n 7919".to_owned()));
    }
}
