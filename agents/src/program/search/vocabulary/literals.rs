//! The string and character literals of a program's source, and the code around each.
//!
//! ```c
//! if (!strcmp(argv[i], "--grid")) { nx = atoi(argv[++i]); dx = atof(argv[++i]); }
//! ```
//!
//! The code around `"--grid"` shows that the option takes an integer and a decimal, and that it bears on `nx`
//! and `dx`. All of this is a guess from tokens, and a wrong guess costs only a run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use vali_model::source_text::{is_word, token_length};

use crate::program::search::inputs::Number;

/// How many tokens before and after a literal may belong to the code around it.
const MAX_TOKENS_BEFORE: usize = 40;
const MAX_TOKENS_AFTER: usize = 500;
/// How many of the places that have one literal are read.
const MAX_PLACES: usize = 6;
/// A longer literal is no keyword.
const LONGEST_WORD: usize = 60;

/// The names, numbers and keywords in a piece of code or of a message.
#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// In lower case and without underscores, so that `num_steps` and `numSteps` are one name.
    pub names: BTreeSet<String>,
    pub numbers: Vec<Number>,
    /// The literals that have no space.
    pub words: Vec<String>,
}

/// What the code around a literal says about the option or key that it spells.
#[derive(Default)]
pub struct Surroundings {
    pub mentions: Mentions,
    /// For each argument that the code takes after the option, whether it is read as a decimal. It is `None`
    /// if the code does not show that.
    pub decimal_values: Option<Vec<bool>>,
}

struct File {
    text: String,
    tokens: Vec<Range<u32>>,
}

/// A literal's file and token, by their positions.
type Place = (usize, usize);

#[derive(Default)]
pub struct SourceLiterals {
    files: Vec<File>,
    /// The places of the literals that have no space, by their contents.
    words: BTreeMap<String, Vec<Place>>,
    /// The literals that have a space, which include the program's help.
    pub sentences: Vec<String>,
}

/// The tokens of C or C++ text, without comments and spaces. A decimal is one token.
fn tokens(text: &str) -> Vec<Range<u32>> {
    let bytes = text.as_bytes();
    let mut tokens = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let mut end = start + token_length(&bytes[start..]);
        if bytes[start].is_ascii_digit() {
            let continues = |end: usize| match bytes.get(end) {
                Some(b'-' | b'+') => matches!(bytes[end - 1], b'e' | b'E'),
                next => next.is_some_and(|byte| *byte == b'.' || byte.is_ascii_alphanumeric()),
            };
            while continues(end) {
                end += 1;
            }
        }
        if !bytes[start].is_ascii_whitespace() && !matches!(bytes[start..end], [b'/', _, ..]) {
            tokens.push(start as u32..end as u32);
        }
        start = end;
    }
    tokens
}

/// What is between the quotes of a literal, with its line breaks and tabs as such.
fn contents(token: &str) -> Option<String> {
    let quote = token.chars().next().filter(|first| ['"', '\''].contains(first))?;
    let inside = token[1..].strip_suffix(quote)?;
    Some(inside.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\""))
}

fn is_keyword(text: &str) -> bool {
    (1..=LONGEST_WORD).contains(&text.len())
        && text.contains(char::is_alphanumeric)
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "%\\\"".contains(c))
}

fn is_identifier(token: &str) -> bool {
    token.as_bytes().first().is_some_and(|first| is_word(*first) && !first.is_ascii_digit())
}

fn number_of(token: &str) -> Option<Number> {
    let digits = token.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x") {
        Some(hexadecimal) => i64::from_str_radix(hexadecimal, 16).ok().map(Number::Integer),
        None => Number::parse(digits.trim_end_matches(['f', 'F'])),
    }
}

impl Mentions {
    pub fn of(text: &str) -> Mentions {
        let mut mentions = Mentions::default();
        mentions.add(text);
        mentions
    }

    pub fn add(&mut self, text: &str) {
        let tokens = tokens(text);
        self.add_tokens(tokens.iter().filter_map(|token| text.get(token.start as usize..token.end as usize)));
    }

    pub fn add_name(&mut self, name: &str) {
        self.names.insert(name.to_lowercase().replace(['_', '-'], ""));
    }

    fn add_tokens<'a>(&mut self, tokens: impl Iterator<Item = &'a str>) {
        let mut previous = "";
        for token in tokens {
            if is_identifier(token) {
                self.add_name(token);
            } else if let Some(word) = contents(token).filter(|word| is_keyword(word)) {
                if !self.words.contains(&word) {
                    self.words.push(word);
                }
            } else if let Some(number) = number_of(token).filter(|_| previous != "[") {
                let number = if previous == "-" { number.with_value(-number.value()) } else { number };
                if !self.numbers.contains(&number) {
                    self.numbers.push(number);
                }
            }
            previous = token;
        }
    }
}

impl File {
    fn token(&self, index: usize) -> &str {
        let span = self.tokens.get(index).map_or(0..0, |token| token.start as usize..token.end as usize);
        self.text.get(span).unwrap_or_default()
    }

    /// The first token of the statement, or of the row of a table, that holds a token.
    fn statement_start(&self, index: usize) -> usize {
        let mut before = (index.saturating_sub(MAX_TOKENS_BEFORE)..index).rev();
        let end_of_previous = before.find(|index| matches!(self.token(*index), ";" | "{" | "}" | "case"));
        end_of_previous.map_or(index.saturating_sub(MAX_TOKENS_BEFORE), |end| end + 1)
    }

    /// The end of the statement, block, row or `case` that a literal governs.
    fn statement_end(&self, literal: usize) -> usize {
        let is_case = literal > 0 && self.token(literal - 1) == "case";
        let last = self.tokens.len().min(literal + MAX_TOKENS_AFTER);
        let mut depth = 0;
        for index in literal..last {
            match self.token(index) {
                "{" => depth += 1,
                "}" if depth <= 1 => return index,
                "}" => depth -= 1,
                ";" if depth == 0
                    && (!is_case || matches!(self.token(index + 1), "case" | "break" | "default")) =>
                {
                    return index;
                }
                _ => {}
            }
        }
        last
    }

    /// Whether a literal is compared with something, or is the first or second item of a row or a call.
    fn is_leading(&self, literal: usize) -> bool {
        let before = |distance: usize| literal.checked_sub(distance).map_or("", |index| self.token(index));
        before(1) != "," || matches!(before(3), "(" | "{") || self.token(literal + 1) == ")"
    }

    /// The name that a literal is compared with or passed to: `key` in `strcmp(key, "steps")`, `getInt` in
    /// `getInt("steps")` and `case` in `case 'e'`. Literals with the same one are alternatives.
    fn partner(&self, literal: usize) -> &str {
        let mut before = (literal.saturating_sub(8)..literal).rev().map(|index| self.token(index));
        let name =
            before.find(|token| is_identifier(token) || matches!(*token, "{" | ";")).unwrap_or_default();
        // The order may be the other one, as in `strcmp("steps", key)`.
        let is_comparison = name.starts_with("str") && name.ends_with("cmp");
        if is_comparison { self.token(literal + 2) } else { name }
    }

    fn surroundings(&self, literal: usize) -> Surroundings {
        let start = self.statement_start(literal);
        let end = self.statement_end(literal);
        let mut surroundings = Surroundings::default();
        surroundings.mentions.add_tokens((start..end).map(|index| self.token(index)));

        // The arguments are an array that the condition subscripts, or else have their usual name.
        let subscripted = (start..literal + 4).find(|index| self.token(index + 1) == "[");
        let array =
            subscripted.map(|index| self.token(index)).filter(|name| name.contains("arg") || *name == "av");
        let mut open_parentheses = 0;
        let mut condition_end = end;
        for index in start..end {
            open_parentheses += i32::from(self.token(index) == "(") - i32::from(self.token(index) == ")");
            if index > literal && open_parentheses <= 0 {
                condition_end = index;
                break;
            }
        }
        let mut reads = Vec::new();
        let mut subscripts = BTreeSet::new();
        for index in condition_end..end {
            if self.token(index) == array.unwrap_or("argv") && self.token(index + 1) == "[" {
                let subscript: String = (index + 2..end)
                    .map(|index| self.token(index))
                    .take_while(|token| *token != "]")
                    .collect();
                // `argv[i + 1]` is one value however often it is read, and each `argv[++i]` is another. An `argv[i++]`
                // reads the value that an `argv[i]` before it has read.
                let is_another = match subscript.strip_suffix("++") {
                    Some(index) => !subscripts.remove(index),
                    None => subscript.contains("++") || subscripts.insert(subscript),
                };
                if is_another {
                    let converter = self.token(index.saturating_sub(2));
                    reads.push(matches!(converter, "atof" | "strtod" | "strtof" | "stod" | "stof"));
                }
            }
        }
        surroundings.decimal_values = (array.is_some() || !reads.is_empty()).then_some(reads);
        surroundings
    }
}

impl SourceLiterals {
    pub fn add_file(&mut self, text: String) {
        // Token places have 32 bits.
        if u32::try_from(text.len()).is_err() {
            return;
        }
        let file = File { tokens: tokens(&text), text };
        for index in 0..file.tokens.len() {
            let is_header = index > 0 && file.token(index - 1) == "include";
            match contents(file.token(index)).filter(|_| !is_header) {
                // A letter in the midst of a table's row is more often a type than an option.
                Some(word) if word.len() == 1 && !file.is_leading(index) => {}
                Some(word) if is_keyword(&word) => {
                    self.words.entry(word).or_default().push((self.files.len(), index))
                }
                Some(sentence) if sentence.contains(' ') => self.sentences.push(sentence),
                _ => {}
            }
        }
        self.files.push(file);
    }

    /// The literals that have no space.
    pub fn words(&self) -> impl Iterator<Item = &String> {
        self.words.keys()
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.contains_key(word)
    }

    fn places(&self, word: &str) -> impl Iterator<Item = &Place> {
        self.words.get(word).into_iter().flatten().take(MAX_PLACES)
    }

    /// What the code says around the places that have this literal.
    pub fn surroundings(&self, word: &str) -> Surroundings {
        let mut all = Surroundings::default();
        for (file, literal) in self.places(word) {
            let Surroundings { mentions, decimal_values } = self.files[*file].surroundings(*literal);
            all.mentions.names.extend(mentions.names);
            all.mentions.numbers.extend(mentions.numbers);
            all.mentions.words.extend(mentions.words);
            all.decimal_values = all.decimal_values.into_iter().chain(decimal_values).max_by_key(Vec::len);
        }
        all
    }

    /// The other literals that the code uses as it uses this one. Unless they may be `in_any_file`, they are in
    /// a file that has `word`.
    pub fn alternatives(&self, word: &str, in_any_file: bool) -> Vec<&String> {
        let usage = |(file, literal): &Place| {
            let partner = self.files[*file].partner(*literal);
            let is_general = !is_identifier(partner) || partner == "case";
            (partner, (is_general || !in_any_file).then_some(*file))
        };
        let mut usages: BTreeSet<_> = self.places(word).map(usage).collect();
        // A word that is only printed has no alternatives.
        usages.retain(|(partner, _)| {
            !["print", "puts", "cout", "cerr", "out", "err"].iter().any(|output| partner.contains(output))
        });
        if usages.is_empty() {
            return Vec::new();
        }
        let is_alike = |(other, places): &(&String, &Vec<Place>)| {
            *other != word && places.iter().any(|place| usages.contains(&usage(place)))
        };
        self.words.iter().filter(is_alike).map(|(other, _)| other).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn literals(source: &str) -> SourceLiterals {
        let mut literals = SourceLiterals::default();
        literals.add_file(source.into());
        literals
    }

    #[test]
    fn the_code_after_an_option_shows_its_values_and_variables() {
        let literals = literals(
            r#"for (;;) { /* "--old" */
                 if (!strcmp(argv[i], "--grid") || !strcmp(argv[i], "-g")) { n_x = atoi(argv[++i]); dx = atof(argv[++i]); }
                 else if (!strcmp(argv[i], "--plot")) plot = 1;
                 else if (!strcmp(argv[i], "--id")) { i++; if (!strcmp(argv[i], "none")) i++; else id = atoi(argv[i++]); }
                 else if (!strcmp(argv[i], "--force")) { eam = !strcmp(argv[i + 1], "eam"); puts(argv[i + 1]); }
               }
               switch (c) { case 'e': a = 1; b = 2.5e-1; break; case 'f': other = 1; }"#,
        );
        let values = |option| literals.surroundings(option).decimal_values;
        assert_eq!([values("--grid"), values("-g")], [Some(vec![false, true]), Some(vec![false, true])]);
        assert_eq!(
            [values("--plot"), values("--force"), values("e")],
            [Some(vec![]), Some(vec![false]), None]
        );
        assert_eq!(values("--id"), Some(vec![false]));
        let names = literals.surroundings("--grid").mentions.names;
        assert!(names.contains("nx") && !names.contains("plot"));
        assert_eq!(literals.surroundings("--force").mentions.words, ["--force", "eam"]);
        assert_eq!(literals.surroundings("e").mentions.numbers, [Number::Integer(1), Number::Decimal(0.25)]);
        assert!(literals.words().all(|word| word != "--old"));
    }

    #[test]
    fn literals_that_are_compared_with_the_same_name_are_alternatives() {
        let literals = literals(
            r#"n = in.getInt("steps"); m = in.getInt("plot"); puts("done");
               if (mesh == "rect") {} else if (!strcmp("hex", mesh)) {}"#,
        );
        assert_eq!(literals.alternatives("steps", true), ["plot"]);
        assert_eq!(literals.alternatives("rect", false), ["hex"]);
        assert!(literals.alternatives("done", true).is_empty());
    }
}
