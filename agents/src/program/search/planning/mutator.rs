//! Makes random changes to the inputs that have run, as a fuzzer does, but in whole settings.

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;

use super::knowledge::Knowledge;
use super::plan::{Aim, Parent, Plan, Purpose, RunResult};
use super::values::{changed_value, near, pick_weighted, plain_values};
use crate::program::search::inputs::{Edit, Key, Number, Setting, Source};
use crate::program::search::vocabulary::{Mentions, Term};

/// How many refused inputs wait for a repair.
const MAX_NEAR_MISSES: usize = 200;

/// An input that took new branches, and was then refused or did not end.
pub struct NearMiss {
    /// The input itself, from which a repair starts.
    pub input: Rc<Parent>,
    /// The input that it was made from, and the edits that made it.
    pub origin: Rc<Parent>,
    pub edits: Vec<Edit>,
    pub result: RunResult,
    /// What its new conditions and its last messages mention.
    pub complaint: Mentions,
    pub new_branches: usize,
    pub tries: u32,
}

#[derive(Clone, Copy)]
enum Move {
    Aim,
    Change,
    Combine,
    Command,
    Repair,
    Rescale,
}

pub struct Mutator {
    pub random: Rng,
    /// Each aim, with the terms that it seems to be about.
    aims: Vec<(Aim, Vec<(Key, f64)>)>,
    /// How many inputs have been made for each aim, by its id.
    tries_of_aim: HashMap<String, u32>,
    near_misses: Vec<NearMiss>,
    /// Some send or receive has run, but not as often as the loop criteria require.
    pub needs_more_iterations: bool,
}

fn numbers_of(settings: &[Setting]) -> Vec<Number> {
    settings.iter().flat_map(|setting| &setting.values).filter_map(|value| Number::parse(value)).collect()
}

/// The first thing to try for a condition with one number, such as `solver == 8`: that number as the only value of
/// the likeliest of its `terms`.
fn plain_guess(aim: &Aim, terms: &[(Key, f64)], knowledge: &Knowledge) -> Option<Edit> {
    let number = *aim.condition.numbers.first()?;
    let takes_one_value =
        |key: &Key| knowledge.lexicon.terms.get(key).is_some_and(|term| term.value_count == Some(1));
    let (key, _) = terms.iter().filter(|(key, _)| takes_one_value(key)).max_by(|a, b| a.1.total_cmp(&b.1))?;
    aim.condition
        .numbers
        .iter()
        .all(|other| *other == number)
        .then(|| Edit::set(key, vec![number.to_string()]))
}

impl Mutator {
    pub fn new(seed: u64) -> Mutator {
        Mutator {
            random: Rng::with_seed(seed),
            aims: Vec::new(),
            tries_of_aim: HashMap::new(),
            near_misses: Vec::new(),
            needs_more_iterations: false,
        }
    }

    pub fn set_aims(&mut self, aims: Vec<Aim>, knowledge: &Knowledge) {
        let with_terms = |aim: Aim| {
            let mut terms = knowledge.lexicon.terms_about(&aim.condition);
            terms.extend(
                knowledge
                    .lexicon
                    .terms_about(&aim.set_by)
                    .into_iter()
                    .map(|(key, weight)| (key, weight / 2.0)),
            );
            (aim, terms)
        };
        self.aims = aims.into_iter().map(with_terms).collect();
    }

    /// For each term, how much lies behind the aims that it seems to be about.
    pub fn stakes(&self) -> HashMap<Key, f64> {
        let mut stakes = HashMap::<Key, f64>::new();
        for (aim, terms) in &self.aims {
            for (key, weight) in terms {
                *stakes.entry(key.clone()).or_default() += aim.weight * weight;
            }
        }
        stakes
    }

    pub fn add_near_miss(&mut self, near_miss: NearMiss) {
        if self.near_misses.len() == MAX_NEAR_MISSES {
            let most_tried =
                (0..MAX_NEAR_MISSES).max_by_key(|index| self.near_misses[*index].tries).unwrap_or(0);
            self.near_misses.remove(most_tried);
        }
        self.near_misses.push(near_miss);
    }

    /// A random plan. It is `None` if the move that was drawn has nothing to work on.
    pub fn next(&mut self, knowledge: &mut Knowledge) -> Option<Plan> {
        let moves = [
            (Move::Aim, 8.0),
            (Move::Change, 7.0),
            (Move::Combine, 2.0),
            (Move::Command, if knowledge.lexicon.commands.is_empty() { 0.0 } else { 12.0 }),
            (Move::Repair, 2.0),
            (Move::Rescale, 1.5),
        ];
        match pick_weighted(&mut self.random, moves)? {
            Move::Aim => self.aim(knowledge),
            Move::Change => self.change(knowledge),
            Move::Combine => self.combine(knowledge),
            Move::Command => self.add_commands(knowledge),
            Move::Repair => self.repair(knowledge),
            Move::Rescale => self.rescale(knowledge),
        }
    }

    /// An input to change. Those that gained much, run briefly and have had few children are likelier.
    fn pick_parent(&mut self, knowledge: &mut Knowledge, among: Option<&[usize]>) -> Rc<Parent> {
        let eligible =
            knowledge.promising.iter().filter(|(input, _)| among.is_none_or(|among| among.contains(input)));
        let weighted = eligible.map(|(input, promising)| {
            let merit = (0.2 + promising.gain as f64).sqrt() * (promising.parent.probes as f64 + 1.0);
            (
                *input,
                merit
                    / knowledge.cost(&promising.parent).powf(0.7)
                    / f64::from(1 + promising.children).sqrt(),
            )
        });
        let Some(promising) =
            pick_weighted(&mut self.random, weighted).and_then(|input| knowledge.promising.get_mut(&input))
        else {
            return Rc::clone(&knowledge.base);
        };
        promising.children += 1;
        Rc::clone(&promising.parent)
    }

    /// A place for a new setting. An option mostly goes last, where it overrides the others.
    fn position_for(&mut self, key: &Key) -> Option<usize> {
        (key.source.is_deck() || self.random.u8(..4) == 0).then(|| self.random.usize(..1 << 16))
    }

    /// Changes, adds, drops or repeats the setting with this key. `hints` are numbers and words that may fit it.
    fn edit_of(
        &mut self,
        key: &Key,
        settings: &[Setting],
        hints: &Mentions,
        knowledge: &Knowledge,
    ) -> Option<Edit> {
        let unknown = Term::default();
        let term = knowledge.lexicon.terms.get(key).unwrap_or(&unknown);
        let present =
            self.random.choice(settings.iter().filter(|setting| setting.key == *key).collect::<Vec<_>>());
        let mut values = match present {
            Some(setting)
                if setting.values.is_empty() || self.random.u8(..10) == 0 && !key.is_positional() =>
            {
                let repeat = Edit::Repeat { key: key.clone(), occurrence: setting.occurrence };
                return Some(if self.random.u8(..3) == 0 { repeat } else { setting.removed() });
            }
            Some(setting) => setting.values.clone(),
            None if key.is_positional() => return None,
            None => {
                let accepted =
                    knowledge.records.get(key).map(|record| &record.accepted[..]).unwrap_or_default();
                let known =
                    self.random.choice(accepted.iter().chain(&term.examples).collect::<Vec<_>>()).cloned();
                let count = term
                    .value_count
                    .unwrap_or_else(|| usize::from(key.source.is_deck() || self.random.bool()));
                known.unwrap_or_else(|| plain_values(term, count, 1))
            }
        };
        let is_hinted = !hints.numbers.is_empty() || !hints.words.is_empty();
        let change_count = match values.len() {
            0 => 0,
            _ if present.is_none() && !is_hinted && self.random.bool() => 0,
            1 | 2 => 1,
            count => [1, 1, 2, count / 2][self.random.usize(..4)],
        };
        for _ in 0..change_count {
            // The first value often says what kind of thing the others describe.
            let position = if self.random.u8(..4) == 0 { 0 } else { self.random.usize(..values.len()) };
            let hinted =
                self.hinted_value(&values[position], hints, knowledge).filter(|_| self.random.u8(..4) > 0);
            let others = numbers_of(settings);
            let mut tries = (0..4)
                .filter_map(|_| changed_value(&mut self.random, term, position, &values[position], &others));
            let is_cheap = |value: &String| knowledge.bounds.allow(key, position, value);
            // A number that the program compares with is worth a run, whatever its neighbours have cost.
            if let Some(value) = hinted.or_else(|| tries.find(is_cheap)) {
                values[position] = value;
            }
        }
        // Sizes along several axes tend to go together.
        if let [first, _, ..] = &values[..]
            && present.is_some_and(|old| {
                old.values[0] != *first && old.values.iter().all(|value| *value == old.values[0])
            })
            && self.random.bool()
        {
            values = vec![first.clone(); values.len()];
        }
        let occurrence = present.map_or(0, |setting| setting.occurrence);
        Some(Edit::Set { key: key.clone(), occurrence, values, before: self.position_for(key) })
    }

    /// A number or a word of `hints` that may take the place of `old`.
    fn hinted_value(&mut self, old: &str, hints: &Mentions, knowledge: &Knowledge) -> Option<String> {
        let words: Vec<&String> = hints
            .words
            .iter()
            .filter(|word| !knowledge.lexicon.is_term(word) && !word.starts_with('/') && !word.contains(".."))
            .collect();
        let number = Number::parse(old);
        if !words.is_empty() && (number.is_none() || self.random.u8(..6) == 0) {
            return self.random.choice(words).cloned();
        }
        let hint = *self.random.choice(&hints.numbers)?;
        // An option may take a word such as `none`, or else a number.
        (number.is_some() || words.is_empty() && self.random.bool())
            .then(|| near(&mut self.random, hint, number).to_string())
    }

    /// One of the keys of `settings`. With `wants_number`, one that has a number among its values, and otherwise
    /// one that has a word.
    fn pick_present(
        &mut self,
        settings: &[Setting],
        wants_number: Option<bool>,
        knowledge: &Knowledge,
    ) -> Option<Key> {
        let weighted = settings.iter().map(|setting| {
            let is_number = |value: &&String| !Number::all_in(value).is_empty();
            let fitting = setting
                .values
                .iter()
                .filter(|value| wants_number.is_none_or(|wanted| is_number(value) == wanted));
            let count = fitting.count().max(usize::from(wants_number.is_none()));
            (&setting.key, (count as f64).sqrt() * knowledge.weight(&setting.key))
        });
        pick_weighted(&mut self.random, weighted).cloned()
    }

    /// A term that `parent` lacks.
    fn pick_absent(&mut self, parent: &Parent, settings: &[Setting], knowledge: &Knowledge) -> Option<Key> {
        let is_absent = |key: &&Key| {
            !key.is_positional()
                && knowledge.reads(parent, key)
                && settings.iter().all(|setting| setting.key != **key)
        };
        let weighted =
            knowledge.lexicon.terms.keys().filter(is_absent).map(|key| (key, knowledge.weight(key)));
        pick_weighted(&mut self.random, weighted).cloned()
    }

    /// Changes an input that reaches a gap's condition, in a setting that the condition seems to depend on.
    fn aim(&mut self, knowledge: &mut Knowledge) -> Option<Plan> {
        let weighted = self.aims.iter().enumerate().map(|(index, (aim, terms))| {
            let tries = self.tries_of_aim.get(&aim.id).copied().unwrap_or(0);
            (index, aim.weight * if terms.is_empty() { 1.0 } else { 3.0 } / f64::from(2 + tries).powf(1.5))
        });
        let (aim, terms) = &self.aims[pick_weighted(&mut self.random, weighted)?];
        let tries = self.tries_of_aim.entry(aim.id.clone()).or_default();
        *tries += 1;
        let plain_guess = plain_guess(aim, terms, knowledge).filter(|_| *tries == 1);
        let mut hints = aim.condition.clone();
        if hints.words.is_empty() && self.random.bool() {
            hints.words.clone_from(&aim.set_by.words);
        }
        let terms = terms.clone();
        let reached_by = aim.reached_by.clone();
        let parent = self.pick_parent(knowledge, Some(&reached_by));
        if let Some(edit) =
            plain_guess.filter(|edit| edit.key().is_some_and(|key| knowledge.reads(&parent, key)))
        {
            return Some(Plan::on(&parent, vec![edit], Purpose::Other));
        }
        let settings = knowledge.settings(&parent);

        let mut edits = Vec::new();
        for _ in 0..[1, 1, 1, 2][self.random.usize(..4)] {
            let related = terms.iter().filter(|(key, _)| knowledge.reads(&parent, key));
            let weighted = related.map(|(key, weight)| (key.clone(), weight * knowledge.weight(key).sqrt()));
            let related = pick_weighted(&mut self.random, weighted).filter(|_| self.random.u8(..6) > 0);
            let edit = match related {
                Some(key) => self.edit_of(&key, &settings, &hints, knowledge),
                None => self.unrelated_edit(&parent, &settings, &hints, knowledge),
            };
            edits.extend(edit);
        }
        Some(Plan::on(&parent, edits, Purpose::Other))
    }

    /// Puts a number or a word of `hints` somewhere, when nothing says where it belongs.
    fn unrelated_edit(
        &mut self,
        parent: &Parent,
        settings: &[Setting],
        hints: &Mentions,
        knowledge: &Knowledge,
    ) -> Option<Edit> {
        let word = self
            .random
            .choice(&hints.words)
            .filter(|_| hints.numbers.is_empty() || self.random.bool())
            .cloned();
        let decks: Vec<&Setting> = settings.iter().filter(|setting| setting.key.source.is_deck()).collect();
        let key = match (word, self.random.choice(decks)) {
            (Some(word), Some(neighbour)) if !knowledge.lexicon.is_term(&word) && self.random.u8(..3) > 0 => {
                let source = neighbour.key.source.clone();
                let number = self.random.u8(..5).to_string();
                let before = self.random.usize(..1 << 16);
                // A menu takes a letter on one line, and may ask for a number on the next.
                return Some(match self.random.u8(..3) {
                    0 => Edit::Set {
                        key: Key::new(&source, word),
                        occurrence: 0,
                        values: vec![number],
                        before: Some(before),
                    },
                    1 => Edit::InsertLines { source, before, lines: vec![word, number] },
                    _ => Edit::InsertLines { source, before, lines: vec![word] },
                });
            }
            (Some(_), _) => self.pick_present(settings, Some(false), knowledge),
            (None, _) if hints.numbers.is_empty() || self.random.u8(..4) == 0 => {
                self.pick_absent(parent, settings, knowledge)
            }
            (None, _) => None,
        };
        let key = key.or_else(|| self.pick_present(settings, Some(true), knowledge))?;
        self.edit_of(&key, settings, hints, knowledge)
    }

    /// A few random edits.
    fn change(&mut self, knowledge: &mut Knowledge) -> Option<Plan> {
        let parent = self.pick_parent(knowledge, None);
        let settings = knowledge.settings(&parent);
        let mut edits = Vec::new();
        for _ in 0..[1, 1, 1, 2, 2, 3, 4][self.random.usize(..7)] {
            let lines: Vec<&Setting> =
                settings.iter().filter(|setting| setting.key.source == Source::Stdin).collect();
            let odds_of_line = if self.needs_more_iterations { 4 } else { 2 };
            if let Some(line) = self.random.choice(lines).filter(|_| self.random.u8(..16) < odds_of_line) {
                let repeat = Edit::Repeat { key: line.key.clone(), occurrence: line.occurrence };
                edits.push(if self.random.u8(..3) == 0 { line.removed() } else { repeat });
                break;
            }
            let absent = self.pick_absent(&parent, &settings, knowledge).filter(|_| self.random.bool());
            let key = absent.or_else(|| self.pick_present(&settings, None, knowledge))?;
            edits.extend(self.edit_of(&key, &settings, &Mentions::default(), knowledge));
        }
        Some(Plan::on(&parent, edits, Purpose::Other))
    }

    /// Puts a few commands before another command of an input, most of them with a number on the next line.
    fn add_commands(&mut self, knowledge: &mut Knowledge) -> Option<Plan> {
        let parent = self.pick_parent(knowledge, None);
        let settings = knowledge.space.settings_in(&parent.invocation, &Source::Stdin);
        let places: Vec<usize> =
            (0..settings.len()).filter(|index| !settings[*index].key.is_positional()).collect();
        // What a command offers may depend on those before it, so new ones mostly come last.
        let before = *if self.random.u8(..4) > 0 { places.last() } else { self.random.choice(&places) }?;
        let mut lines = Vec::new();
        for _ in 0..[1, 1, 2, 2, 3][self.random.usize(..5)] {
            let weighted = knowledge
                .lexicon
                .commands
                .iter()
                .map(|word| (word, knowledge.weight(&Key::new(&Source::Stdin, word))));
            let word = pick_weighted(&mut self.random, weighted)?;
            lines.extend(std::iter::repeat_n(word.clone(), [1, 1, 1, 2, 3][self.random.usize(..5)]));
            let numbers = ["1", "2", "4", "10", "0.5", "0.1"];
            lines.extend(self.random.choice(numbers).filter(|_| self.random.u8(..6) > 0).map(String::from));
        }
        Some(Plan::on(
            &parent,
            vec![Edit::InsertLines { source: Source::Stdin, before, lines }],
            Purpose::Other,
        ))
    }

    /// Gives one input some of the settings in which another differs from the base.
    fn combine(&mut self, knowledge: &mut Knowledge) -> Option<Plan> {
        let parent = self.pick_parent(knowledge, None);
        let other = self.pick_parent(knowledge, None);
        let mut edits = knowledge.space.differences(&knowledge.base.invocation, &other.invocation);
        let takes_all = self.random.bool();
        edits.retain(|edit| edit.key().is_some() && (takes_all || self.random.bool()));
        Some(Plan::on(&parent, edits, Purpose::Other))
    }

    /// Changes a near miss: it drops some of its edits, or changes a setting that its complaint mentions.
    fn repair(&mut self, knowledge: &mut Knowledge) -> Option<Plan> {
        let weighted = self.near_misses.iter().enumerate().map(|(index, near_miss)| {
            (index, (near_miss.new_branches as f64).sqrt() / f64::from(1 + near_miss.tries).powi(2))
        });
        // The first tries of a near miss are the likeliest to work, so later ones are mostly skipped.
        let picked = pick_weighted(&mut self.random, weighted)?;
        let near_miss = &mut self.near_misses[picked];
        if self.random.u32(..=near_miss.tries / 8) > 0 {
            return None;
        }
        near_miss.tries += 1;
        if near_miss.edits.len() > 1 && self.random.u8(..3) == 0 {
            let mut edits = near_miss.edits.clone();
            edits.retain(|edit| matches!(edit, Edit::Replace { .. }) || self.random.u8(..3) > 0);
            return Some(Plan::on(&near_miss.origin, edits, Purpose::Repair));
        }
        let input = Rc::clone(&near_miss.input);
        let settings = knowledge.settings(&input);
        if near_miss.result == RunResult::TooLong {
            let smaller = |value: &String| match Number::parse(value) {
                Some(Number::Integer(number @ 3..)) => (number / if number < 16 { 2 } else { 8 }).to_string(),
                _ => value.clone(),
            };
            let picked = settings.iter().filter(|_| self.random.u8(..3) > 0);
            let edits =
                picked.map(|setting| setting.with_values(setting.values.iter().map(smaller).collect()));
            return Some(Plan::on(&input, edits.collect(), Purpose::Repair));
        }
        let complaint = near_miss.complaint.clone();
        let mut suspects = knowledge.lexicon.terms_about(&complaint);
        // A message often quotes the value that it objects to.
        let is_quoted = |value: &String| {
            Number::parse(value).is_none()
                && Mentions::of(value).names.iter().any(|name| complaint.names.contains(name))
        };
        let quoted = settings.iter().filter(|setting| setting.values.iter().any(is_quoted));
        suspects.extend(quoted.map(|setting| (setting.key.clone(), 1.0)));
        suspects.extend(near_miss.edits.iter().filter_map(|edit| Some((edit.key()?.clone(), 0.3))));
        suspects.extend(self.pick_present(&settings, None, knowledge).map(|key| (key, 0.5)));
        let key = pick_weighted(&mut self.random, suspects)?;
        let hints = Mentions { numbers: complaint.numbers, ..Mentions::default() };
        let hints = if self.random.u8(..3) == 0 { hints } else { Mentions::default() };
        let mut edit = self.edit_of(&key, &settings, &hints, knowledge)?;
        // What was refused may need another setting to come before it.
        if let Edit::Set { before, .. } = &mut edit {
            *before = self.random.bool().then_some(0);
        }
        Some(Plan::on(&input, vec![edit], Purpose::Repair))
    }

    /// Runs an input with other ranks or threads. Those that gained much and have had no other counts go first.
    fn rescale(&mut self, knowledge: &mut Knowledge) -> Option<Plan> {
        let weighted = knowledge.promising.iter().map(|(input, promising)| {
            (
                *input,
                (0.2 + promising.gain as f64)
                    / f64::from(1 + promising.rescalings).powi(2)
                    / knowledge.cost(&promising.parent),
            )
        });
        let promising = knowledge.promising.get_mut(&pick_weighted(&mut self.random, weighted)?)?;
        promising.rescalings += 1;
        let parent = Rc::clone(&promising.parent);
        let space = &knowledge.space;
        let mut edits = Vec::new();
        if self.random.u8(..3) == 0 || space.ranks.start() == space.ranks.end() {
            edits.push(Edit::Threads(self.random.u32(space.threads.clone())));
        }
        let ranks =
            if self.random.u8(..3) == 0 { *space.ranks.end() } else { self.random.u32(space.ranks.clone()) };
        let grows =
            !knowledge.grid.fields.is_empty() && ranks > parent.invocation.ranks && self.random.u8(..3) == 0;
        let settings = knowledge.settings(&parent);
        edits.extend(knowledge.grid.rescale(
            &mut self.random,
            &settings,
            [parent.invocation.ranks, ranks],
            grows,
        ));
        Some(Plan::on(&parent, edits, Purpose::Other))
    }
}
