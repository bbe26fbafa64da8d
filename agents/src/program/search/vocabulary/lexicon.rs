//! Holds the options and keys that a search knows, with what it has learnt about each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::documents::{choices_in, described_options};
use super::literals::{Mentions, SourceLiterals};
use crate::program::search::inputs::{Key, Number, Setting, Source, is_option};

/// How many options and keys a lexicon holds.
const MAX_TERMS: usize = 3_000;
/// How many words, and how many examples, one term holds.
const MAX_VALUES: usize = 60;
/// A name that more terms than this mention, such as `argv`, says nothing about any of them.
const MAX_TERMS_OF_NAME: usize = 8;

/// An option, a key of a deck, an environment variable, or a setting that has only a position.
#[derive(Clone, Default)]
pub struct Term {
    /// How many values it takes, if that is known.
    pub value_count: Option<usize>,
    /// The positions of the values that are read as decimals.
    pub decimals: BTreeSet<usize>,
    /// Values that samples and documents give it.
    pub examples: Vec<Vec<String>>,
    /// Words that a value may be, each with that value's position.
    pub words: Vec<(usize, String)>,
    /// The numbers in the code around it, such as its default.
    pub numbers: Vec<Number>,
}

/// Something that a search has not tried yet.
#[derive(Clone, Debug, PartialEq)]
pub enum Discovery {
    Term(Key),
    /// The value at this position may be this word.
    Word(Key, usize, String),
    Example(Key, Vec<String>),
    /// See [`Lexicon::commands`].
    Command(String),
}

#[derive(Default)]
pub struct Lexicon {
    pub terms: BTreeMap<Key, Term>,
    /// The words that may stand alone on a line of standard input, as the letters of a menu do. The program may
    /// ask for a value on the next line, and may do something else when it gets the same word again.
    pub commands: Vec<String>,
    pub(super) literals: SourceLiterals,
    /// For each name, the terms whose code or description mentions it.
    terms_of_name: HashMap<String, BTreeSet<Key>>,
    /// The [bare names](Key::bare_name) of the terms that have several letters, in lower case.
    bare_names: HashSet<String>,
    /// The settings, and the comparisons of a run, that have been taken in.
    seen_values: HashSet<(Key, Vec<String>)>,
    pub(super) seen_comparisons: HashSet<(String, String)>,
    /// What has been added since the caller last took this list.
    pub discoveries: Vec<Discovery>,
}

impl Lexicon {
    /// Starts with the options that the source spells out or describes.
    pub fn new(mut literals: SourceLiterals) -> Lexicon {
        let options: Vec<String> = literals.words().filter(|word| is_option(word)).cloned().collect();
        let sentences = std::mem::take(&mut literals.sentences);
        let mut lexicon = Lexicon { literals, ..Lexicon::default() };
        for option in options {
            let name = option.split_inclusive('=').next().unwrap_or_default();
            lexicon.add_term(Key::new(&Source::Arguments, name));
        }
        for sentence in &sentences {
            lexicon.add_help(sentence);
        }
        lexicon
    }

    /// Adds a term unless it is known, and returns its key. `--steps` and `--steps=` are one term.
    pub fn add_term(&mut self, key: Key) -> Option<Key> {
        let other_spelling = match key.name.strip_suffix('=') {
            Some(name) => Key::new(&key.source, name),
            None => Key::new(&key.source, format!("{}=", key.name)),
        };
        if let Some(known) = [&key, &other_spelling].into_iter().find(|key| self.terms.contains_key(key)) {
            return Some(known.clone());
        }
        self.insert(key)
    }

    fn insert(&mut self, key: Key) -> Option<Key> {
        if self.terms.len() >= MAX_TERMS {
            return None;
        }
        let mut surroundings = self.literals.surroundings(&key.name);
        let is_spelled_out = !surroundings.mentions.names.is_empty();
        if !is_spelled_out {
            surroundings = self.literals.surroundings(key.bare_name());
        }
        let decimal_values = surroundings.decimal_values.filter(|_| key.source == Source::Arguments);
        let takes_one_value = key.name.ends_with('=') || key.source == Source::Environment;
        let term = Term {
            value_count: if takes_one_value { Some(1) } else { decimal_values.as_ref().map(Vec::len) },
            decimals: (0..)
                .zip(decimal_values.unwrap_or_default())
                .filter(|(_, is)| *is)
                .map(|(at, _)| at)
                .collect(),
            numbers: surroundings.mentions.numbers.clone(),
            ..Term::default()
        };
        let takes_words = term.value_count != Some(0);
        self.terms.insert(key.clone(), term);
        if key.bare_name().len() > 1 {
            self.bare_names.insert(key.bare_name().to_lowercase());
        }
        self.discoveries.push(Discovery::Term(key.clone()));
        surroundings.mentions.add_name(key.bare_name());
        self.add_names(&key, &surroundings.mentions);
        // A literal of one letter is more often the option's other name than a value.
        let is_value = |word: &&String| !is_option(word) && *word != key.bare_name() && word.len() > 1;
        if takes_words && (key.bare_name().len() > 1 || is_spelled_out) {
            for word in surroundings.mentions.words.iter().filter(is_value).take(8) {
                self.add_word(&key, 0, word);
            }
        }
        Some(key)
    }

    fn add_names(&mut self, key: &Key, mentions: &Mentions) {
        for name in &mentions.names {
            self.terms_of_name.entry(name.clone()).or_default().insert(key.clone());
        }
    }

    pub fn add_word(&mut self, key: &Key, position: usize, word: &str) {
        let entry = (position, word.to_owned());
        // A made-up path must not lead out of the working folder.
        let leaves_folder = word.starts_with(['/', '~']) || word.contains("..");
        if let Some(term) = self.terms.get_mut(key)
            && !leaves_folder
            && !term.words.contains(&entry)
            && term.words.len() < MAX_VALUES
        {
            term.words.push(entry);
            self.discoveries.push(Discovery::Word(key.clone(), position, word.into()));
        }
    }

    /// Whether a word is the name of an option or a key, and so is unlikely to be a value.
    pub fn is_term(&self, word: &str) -> bool {
        is_option(word) || self.bare_names.contains(&word.to_lowercase())
    }

    /// Takes in a text that may describe options.
    pub fn add_help(&mut self, help: &str) {
        for option in described_options(help) {
            let Some(key) = self.add_term(option.key) else { continue };
            if let Some(term) = self.terms.get_mut(&key).filter(|_| option.takes_value) {
                term.value_count.get_or_insert(1);
            }
            for choice in &option.choices {
                self.add_word(&key, 0, choice);
            }
            // The first words of a description are often the name of the option's variable.
            let start: Vec<&str> = option.description.split_whitespace().take(3).collect();
            self.add_names(&key, &Mentions::of(&start.join(" ")));
        }
    }

    /// Takes in a setting of the user's invocation, of a sample deck or of an example command. The source's
    /// alternatives to its key and to its words come with it.
    pub fn add_example(&mut self, setting: &Setting) {
        let Setting { key, values, comment, .. } = setting;
        if !self.seen_values.insert((key.clone(), values.clone())) {
            return;
        }
        if !self.terms.contains_key(key) && self.insert(key.clone()).is_none() {
            return;
        }
        let is_first = self.terms[key].examples.is_empty();
        if let Some(term) = self.terms.get_mut(key).filter(|term| term.examples.len() < MAX_VALUES) {
            term.value_count.get_or_insert(values.len());
            let is_decimal = |value: &String| matches!(Number::parse(value), Some(Number::Decimal(_)));
            term.decimals.extend((0..values.len()).filter(|position| is_decimal(&values[*position])));
            term.examples.push(values.clone());
            self.discoveries.push(Discovery::Example(key.clone(), values.clone()));
        }
        if is_first {
            self.add_names(key, &Mentions::of(comment));
        }
        let is_named_without_dashes = !key.is_positional() && !key.name.starts_with('-');
        if is_first && is_named_without_dashes && key.source == Source::Stdin && values.is_empty() {
            self.add_commands_like(&key.name);
        } else if is_first && is_named_without_dashes {
            let names = self.literals.alternatives(key.bare_name(), true);
            for other in names.into_iter().map(|name| key.renamed(name)).collect::<Vec<_>>() {
                self.add_term(other);
            }
        }
        for (position, value) in values.iter().enumerate().filter(|(_, value)| Number::parse(value).is_none())
        {
            let mut words: Vec<String> =
                self.literals.alternatives(value, false).into_iter().cloned().collect();
            if words.len() > MAX_VALUES / 3 {
                words.clear();
            }
            for word in words.iter().chain(&choices_in(comment)).filter(|word| !is_option(word)) {
                self.add_word(key, position, word);
            }
        }
    }

    /// Adds the words that the source treats as it treats the command `known`.
    fn add_commands_like(&mut self, known: &str) {
        let others = self.literals.alternatives(known, true).into_iter().map(String::as_str);
        for word in others.chain([known]) {
            // A menu mostly takes a letter in either case.
            let is_known = self.commands.iter().any(|command| command.eq_ignore_ascii_case(word));
            let is_other_case = word != word.to_lowercase() && self.literals.has(&word.to_lowercase());
            if !is_known && !is_other_case && self.commands.len() < MAX_VALUES {
                self.commands.push(word.into());
                self.discoveries.push(Discovery::Command(word.into()));
            }
        }
    }

    /// Whether the source has this word as a literal, or a run has compared it with another.
    pub fn is_compared(&self, word: &str) -> bool {
        self.literals.has(word)
            || self.seen_comparisons.iter().any(|(left, right)| left == word || right == word)
    }

    /// The terms that a condition or a message is likely to be about, each with a weight.
    pub fn terms_about(&self, mentions: &Mentions) -> Vec<(Key, f64)> {
        let mut literals = Mentions::default();
        for word in &mentions.words {
            literals.add_name(word.trim_end_matches('='));
        }
        let mut weights = BTreeMap::<&Key, f64>::new();
        for (names, weight) in [(&mentions.names, 1.0), (&literals.names, 2.0)] {
            let lists = names.iter().filter_map(|name| self.terms_of_name.get(name));
            for keys in lists.filter(|keys| keys.len() <= MAX_TERMS_OF_NAME) {
                for key in keys {
                    *weights.entry(key).or_default() += weight / keys.len() as f64;
                }
            }
        }
        weights.into_iter().map(|(key, weight)| (key.clone(), weight)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::search::inputs::InputSpace;

    #[test]
    fn the_letters_of_a_menu_are_commands() {
        let mut literals = SourceLiterals::default();
        literals.add_file("switch (getchar()) { case 'y': case 'Y': return; case 'k': case 'K': mode++; break; case 'm': ask(); }".into());
        let mut lexicon = Lexicon::new(literals);
        lexicon.add_example(&InputSpace::settings_of_text(b"y\n", &Source::Stdin)[0]);
        assert_eq!(lexicon.commands, ["k", "m", "y"]);
    }

    #[test]
    fn a_condition_leads_to_the_option_that_sets_its_variable() {
        let mut literals = SourceLiterals::default();
        literals.add_file(
            r#"if (!strcmp(argv[i], "--overlap")) opts.use_overlap = 1;
               if (!strcmp(argv[i], "--steps")) opts.steps = atoi(argv[++i]);"#
                .into(),
        );
        let lexicon = Lexicon::new(literals);
        let terms = lexicon.terms_about(&Mentions::of("run->useOverlap && ready"));
        assert_eq!(terms, [(Key::new(&Source::Arguments, "--overlap"), 1.0)]);
        let counts: Vec<_> = lexicon.terms.values().map(|term| term.value_count).collect();
        assert_eq!(counts, [Some(0), Some(1)]);
    }
}
