//! The inputs that are worth trying once each: other rank counts, each option, each keyword, each sample.

use std::collections::VecDeque;
use std::rc::Rc;

use super::grid::ways_to_agree;
use super::knowledge::Knowledge;
use super::plan::{Parent, Plan, Purpose};
use super::values::plain_values;
use crate::program::search::inputs::{Edit, InputSpace, Key, Number, Setting, Source};
use crate::program::search::vocabulary::{Discovery, Lexicon, MARKERS, UNKNOWN_WORD};

/// How many rank counts and lines the plain changes at the start touch. They also try the highest rank count.
const FIRST_CHANGES: usize = 6;
/// How many examples of one term are tried as they are.
const MAX_EXAMPLES: usize = 4;

/// What is to be tried, and with which input. Its values are made up only when its turn comes, since more may be
/// known by then.
enum Item {
    Ready(Plan),
    /// The first use of a term, after a probe if the count of its values is unknown.
    Term {
        key: Key,
        parent: Option<Rc<Parent>>,
        is_probed: bool,
    },
    Word {
        key: Key,
        position: usize,
        word: String,
        parent: Option<Rc<Parent>>,
    },
}

/// The queues, of which an earlier one is emptied before a later one gets a turn.
#[derive(Clone, Copy)]
enum Priority {
    /// What makes later runs possible or cheap, or teaches the vocabulary.
    Preparation,
    /// Keywords and samples, which mostly have much code behind them.
    Choice,
    Term,
    /// Further values of a term.
    Value,
}

#[derive(Default)]
pub struct Agenda {
    queues: [VecDeque<Item>; 4],
}

/// `values`, with no integer larger than its counterpart in `limits`, so that a sample runs as briefly.
fn no_larger_than(values: &[String], limits: &[String]) -> Vec<String> {
    let limited = |(position, value): (usize, &String)| match (Number::parse(value), limits.get(position)) {
        (Some(Number::Integer(number)), Some(limit))
            if limit.parse().is_ok_and(|limit: i64| number > limit.max(8)) =>
        {
            limit.clone()
        }
        _ => value.clone(),
    };
    values.iter().enumerate().map(limited).collect()
}

fn find<'a>(settings: &'a [Setting], key: &Key) -> Option<&'a Setting> {
    settings.iter().find(|setting| setting.key == *key)
}

impl Agenda {
    fn add(&mut self, priority: Priority, plan: Plan) {
        self.queues[priority as usize].push_back(Item::Ready(plan));
    }

    pub fn add_preparation(&mut self, plan: Plan) {
        self.add(Priority::Preparation, plan);
    }

    pub fn add_choice(&mut self, plan: Plan) {
        self.add(Priority::Choice, plan);
    }

    /// Whether the next plan should run before any random one.
    pub fn is_urgent(&self) -> bool {
        !self.queues[Priority::Preparation as usize].is_empty()
    }

    /// Takes the first plan that is a form of the user's invocation.
    pub fn next_form_of_given(&mut self) -> Option<Plan> {
        let queue = &mut self.queues[Priority::Preparation as usize];
        let position = queue
            .iter()
            .position(|item| matches!(item, Item::Ready(plan) if plan.purpose.is_form_of_given()))?;
        if let Item::Ready(plan) = queue.remove(position)? { Some(plan) } else { None }
    }

    /// Plans the user's invocation, `given`, at the other rank and thread counts.
    pub fn add_other_counts(&mut self, given: &Rc<Parent>, space: &InputSpace) {
        let ranks = space.ranks.clone().take(FIRST_CHANGES).chain([*space.ranks.end()]).map(Edit::Ranks);
        let threads =
            space.threads.clone().take(FIRST_CHANGES).chain([*space.threads.end()]).map(Edit::Threads);
        for edit in ranks.chain(threads) {
            self.add_preparation(Plan::on(given, vec![edit], Purpose::Given));
        }
    }

    /// Plans ways to make `passing` agree with a rank count at which the program has refused it.
    pub fn add_grids(&mut self, passing: &Rc<Parent>, refused_ranks: u32, knowledge: &Knowledge) {
        for (fields, edits) in
            ways_to_agree(&knowledge.settings(passing), passing.invocation.ranks, refused_ranks)
        {
            let plan = Item::Ready(Plan::on(passing, edits, Purpose::Grid(fields)));
            // Fewer ranks make all later runs cheaper, so they go first.
            let queue = &mut self.queues[Priority::Preparation as usize];
            if refused_ranks < passing.invocation.ranks {
                queue.push_front(plan)
            } else {
                queue.push_back(plan)
            }
        }
    }

    /// Plans the base with each of its numbers smaller.
    pub fn add_speedups(&mut self, knowledge: &Knowledge) {
        for setting in knowledge.settings(&knowledge.base) {
            let smaller = |value: &String| match Number::parse(value) {
                Some(Number::Integer(number @ 4..)) => (number / if number < 32 { 2 } else { 4 }).to_string(),
                _ => value.clone(),
            };
            let values: Vec<String> = setting.values.iter().map(smaller).collect();
            if values != setting.values {
                self.add_preparation(Plan::on_base(vec![setting.with_values(values)], Purpose::Speedup));
            }
        }
    }

    /// Plans the probes that show a program's options.
    pub fn add_option_probes(&mut self) {
        let option = |name: &str| vec![Edit::set(&Key::new(&Source::Arguments, name), Vec::new())];
        for help in ["--help", "-h", "-help"] {
            self.add_preparation(Plan::on_base(option(help), Purpose::Help));
        }
        for dashes in ["--", "-"] {
            self.add_preparation(Plan::on_base(option(&format!("{dashes}{UNKNOWN_WORD}")), Purpose::Help));
        }
    }

    /// Plans the first changes to `settings`, which `parent` has: probes for their keys and words, and then each
    /// of them repeated, doubled or dropped.
    pub fn add_given_settings(
        &mut self,
        settings: &[Setting],
        parent: Option<&Rc<Parent>>,
        lexicon: &Lexicon,
    ) {
        let plan = |edit: Edit, purpose| Plan { parent: parent.cloned(), edits: vec![edit], purpose };
        let mut probed_sources = Vec::new();
        for (index, setting) in settings.iter().enumerate() {
            let key = &setting.key;
            if !key.is_positional() && !key.name.starts_with('-') && !probed_sources.contains(&&key.source) {
                probed_sources.push(&key.source);
                let unknown = Edit::set(&key.renamed(UNKNOWN_WORD), vec!["1".into()]);
                self.add_preparation(plan(unknown, Purpose::Probe));
            }
            let first_word = setting.values.iter().position(|value| Number::all_in(value).is_empty());
            if let Some(position) = first_word {
                // A word that is compared with nothing is more likely a name or data than a choice.
                let priority = if lexicon.is_compared(&setting.values[position]) {
                    Priority::Choice
                } else {
                    Priority::Value
                };
                self.add(priority, plan(setting.with_value(position, UNKNOWN_WORD.into()), Purpose::Probe));
            }
            if key.source == Source::Stdin && index < FIRST_CHANGES {
                let repeat = Edit::Repeat { key: key.clone(), occurrence: setting.occurrence };
                self.add(Priority::Choice, plan(repeat, Purpose::Other));
            }
            for (position, value) in setting.values.iter().enumerate().take(FIRST_CHANGES) {
                if let Some(number) = Number::parse(value) {
                    let doubled = number.with_value((2.0 * number.value()).max(1.0)).to_string();
                    self.add(Priority::Value, plan(setting.with_value(position, doubled), Purpose::Other));
                }
            }
            if !key.is_positional() {
                self.add(Priority::Value, plan(setting.removed(), Purpose::Other));
            }
        }
    }

    /// Plans a sample in the place of the deck that `parent` reads from `source`. The sample gets the deck's
    /// smaller sizes, and the deck's integers that it lacks, such as a limit on the steps.
    pub fn add_sample(&mut self, sample: Vec<u8>, source: &Source, parent: &Rc<Parent>, space: &InputSpace) {
        let given = space.settings_in(&parent.invocation, source);
        let settings = InputSpace::settings_of_text(&sample, source);
        let mut edits = vec![Edit::Replace { source: source.clone(), text: sample }];
        for setting in &given {
            match find(&settings, &setting.key) {
                Some(other) => edits.push(other.with_values(no_larger_than(&other.values, &setting.values))),
                None if matches!(&setting.values[..], [value] if value.parse::<u32>().is_ok()) => {
                    edits.push(Edit::set(&setting.key, setting.values.clone()));
                }
                None => {}
            }
        }
        self.add_choice(Plan::on(parent, edits, Purpose::FirstUse));
    }

    /// Plans the options of an example command that the base lacks: all together, and each with the one before it,
    /// which it may depend on.
    pub fn add_example_command(&mut self, settings: &[Setting], knowledge: &Knowledge) {
        let given = knowledge.settings(&knowledge.base);
        let is_new =
            |setting: &&Setting| !setting.key.is_positional() && find(&given, &setting.key).is_none();
        let edits: Vec<Edit> = settings
            .iter()
            .filter(is_new)
            .map(|setting| setting.with_values(setting.values.clone()))
            .collect();
        // An option with many values is the likeliest to need another, such as a count of its occurrences.
        let has_many_values = |edit: &Edit| matches!(edit, Edit::Set { values, .. } if values.len() > 2);
        for pair in edits.windows(2) {
            let priority = if has_many_values(&pair[1]) { Priority::Choice } else { Priority::Value };
            self.add(priority, Plan::on_base(pair.to_vec(), Purpose::FirstUse));
        }
        self.add(Priority::Value, Plan::on_base(edits, Purpose::FirstUse));
    }

    /// Plans the first uses of what the lexicon has gained. `parent` is the input whose run has shown it, if the
    /// base may not get that far.
    pub fn add_discoveries(&mut self, knowledge: &mut Knowledge, parent: Option<&Rc<Parent>>) {
        let discoveries = std::mem::take(&mut knowledge.lexicon.discoveries);
        for discovery in discoveries {
            let parent = parent.cloned();
            match discovery {
                Discovery::Term(key) => {
                    let parent = parent.filter(|_| key.source != Source::Arguments);
                    self.queues[Priority::Term as usize].push_back(Item::Term {
                        key,
                        parent,
                        is_probed: false,
                    });
                }
                Discovery::Word(key, position, word) => {
                    self.queues[Priority::Choice as usize].push_back(Item::Word {
                        key,
                        position,
                        word,
                        parent,
                    });
                }
                Discovery::Command(word) => self.add_command(&word, parent, knowledge),
                Discovery::Example(key, values) => {
                    let examples = &knowledge.lexicon.terms[&key].examples;
                    if examples.iter().take(MAX_EXAMPLES).any(|example| *example == values) {
                        let given = knowledge.settings(parent.as_ref().unwrap_or(&knowledge.base));
                        let limits =
                            find(&given, &key).map(|setting| &setting.values[..]).unwrap_or_default();
                        let edits = vec![Edit::set(&key, no_larger_than(&values, limits))];
                        self.add(Priority::Value, Plan { parent, edits, purpose: Purpose::FirstUse });
                    }
                }
            }
        }
    }

    /// Plans a command once and several times, before the last line of standard input, which may end the dialogue.
    /// A number follows it, in case the program asks for one.
    fn add_command(&mut self, word: &str, parent: Option<Rc<Parent>>, knowledge: &Knowledge) {
        let invocation = &parent.as_ref().unwrap_or(&knowledge.base).invocation;
        let before = knowledge.space.settings_in(invocation, &Source::Stdin).len().saturating_sub(1);
        for (count, priority) in [(1, Priority::Choice), (2, Priority::Term), (3, Priority::Value)] {
            let lines = std::iter::repeat_n([word.to_owned(), "2".into()], count).flatten().collect();
            let edits = vec![Edit::InsertLines { source: Source::Stdin, before, lines }];
            self.add(priority, Plan { parent: parent.clone(), edits, purpose: Purpose::FirstUse });
        }
    }

    /// The next plan. `pick` chooses among the terms that wait for their first use, by their keys.
    pub fn next(&mut self, knowledge: &Knowledge, pick: impl Fn(&[&Key]) -> usize) -> Option<Plan> {
        loop {
            let queue = self.queues.iter_mut().find(|queue| !queue.is_empty())?;
            let keys = queue
                .iter()
                .map_while(|item| if let Item::Term { key, .. } = item { Some(key) } else { None });
            let position = pick(&keys.collect::<Vec<_>>());
            let plan = match queue.remove(position)? {
                Item::Ready(plan) => Some(plan),
                Item::Term { key, parent, is_probed } => self.first_use(key, parent, is_probed, knowledge),
                Item::Word { key, position, word, parent } => {
                    let settings = knowledge.settings(parent.as_ref().unwrap_or(&knowledge.base));
                    let term = &knowledge.lexicon.terms[&key];
                    let mut values = match find(&settings, &key) {
                        Some(setting) => setting.values.clone(),
                        None => plain_values(term, term.value_count.unwrap_or(1), 1),
                    };
                    values.get_mut(position).map(|value| *value = word).map(|()| Plan {
                        parent,
                        edits: vec![Edit::set(&key, values)],
                        purpose: Purpose::FirstUse,
                    })
                }
            };
            if plan.is_some() {
                return plan;
            }
        }
    }

    /// The first plan for a term. Plans with further values join the agenda.
    fn first_use(
        &mut self,
        key: Key,
        parent: Option<Rc<Parent>>,
        is_probed: bool,
        knowledge: &Knowledge,
    ) -> Option<Plan> {
        let term = &knowledge.lexicon.terms[&key];
        let plan = |values: Vec<String>, purpose| Plan {
            parent: parent.clone(),
            edits: vec![Edit::set(&key, values)],
            purpose,
        };
        if key.is_positional() {
            return None;
        }
        if term.value_count.is_none() && !is_probed && !key.source.is_deck() {
            let probe = plan(MARKERS.map(String::from).to_vec(), Purpose::Probe);
            self.queues[Priority::Term as usize].push_back(Item::Term { key, parent, is_probed: true });
            return Some(probe);
        }
        // The keys of `-O key=value` show once the program is given one that it does not know.
        if key.name.contains(' ') {
            let unknown = Edit::set(&key.renamed(UNKNOWN_WORD), vec!["1".into()]);
            self.add_preparation(Plan::on_base(vec![unknown], Purpose::Probe));
        }
        let count = term.value_count.unwrap_or(1);
        let values = |number: u8| plain_values(term, count, number);
        if count > 0 && term.examples.is_empty() {
            for number in [2, 0] {
                self.add(Priority::Value, plan(values(number), Purpose::FirstUse));
            }
        }
        match term.value_count {
            Some(_) => {
                Some(plan(term.examples.first().cloned().unwrap_or_else(|| values(1)), Purpose::FirstUse))
                    .filter(|_| {
                        find(&knowledge.settings(parent.as_ref().unwrap_or(&knowledge.base)), &key).is_none()
                    })
            }
            None if key.source.is_deck() => {
                self.add(Priority::Value, plan(Vec::new(), Purpose::FirstUse));
                Some(plan(values(1), Purpose::FirstUse))
            }
            None => {
                self.add(Priority::Value, plan(values(1), Purpose::FirstUse));
                Some(plan(Vec::new(), Purpose::FirstUse))
            }
        }
    }
}
