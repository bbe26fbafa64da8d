//! Reads a *deck*, a text of settings, and edits it in place.
//!
//! Programs parse their decks in ways of their own, and many bend the format that they claim. So this reads no
//! grammar. It finds keys and values by the punctuation that keyword decks, Fortran namelists, INI, JSON, YAML
//! and XML have in common. In a deck whose lines mostly start with numbers, each line is a setting with no key.

use std::ops::Range;

use super::number::Number;
use super::setting::{Edit, Key, Setting, Source, count_occurrences};

/// Only this many settings at the start of a deck are searched.
const MAX_SETTINGS: usize = 256;
/// Only this many values of one setting are searched.
const MAX_VALUES: usize = 256;

type Span = Range<usize>;

/// How a setting is written, which is also how a new one beside it is.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// Values on a line, with no key.
    Positional,
    /// `key 1 2`, `key = 1` or `key: 1`, on a line of its own.
    Line,
    /// `key=1, other=2`, as in a namelist.
    Inline,
    /// `"key": 1,`
    Json,
    /// `key="1"`
    XmlAttribute,
    /// `<key>1</key>`
    XmlElement,
}

struct Entry {
    setting: Setting,
    syntax: Syntax,
    /// The line that holds it, with its line break.
    line: Span,
    /// Its key, without quotes. For a positional entry it is empty.
    key: Span,
    values: Vec<Span>,
    /// The text from the start of its key to the end of its values, with their quotes, brackets and tags.
    whole: Span,
}

fn text_of(deck: &[u8], span: &Span) -> String {
    String::from_utf8_lossy(&deck[span.clone()]).into()
}

/// The lines of a deck. A byte order mark is no part of the first.
fn lines(deck: &[u8]) -> impl Iterator<Item = Span> {
    let mut start = if deck.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    deck[start..].split_inclusive(|byte| *byte == b'\n').map(move |line| {
        start += line.len();
        start - line.len()..start
    })
}

/// The words of a line up to its comment. A quoted string is one word, without its quotes.
fn words(deck: &[u8], line: &Span) -> Vec<Span> {
    let is_separator = |byte: u8| byte.is_ascii_whitespace() || b",;=:()[]{}<>\"".contains(&byte);
    let mut words = Vec::new();
    let mut at = line.start;
    while at < line.end && words.len() <= MAX_VALUES {
        let rest = &deck[at..line.end];
        let starts_comment = [&b"#"[..], b"!", b"//", b"<!", b"<?"].iter().any(|mark| rest.starts_with(mark));
        if starts_comment || (words.is_empty() && matches!(rest[0], b';' | b'%')) {
            break;
        }
        let quoted_length =
            rest[1..].iter().position(|byte| *byte == rest[0]).filter(|_| b"\"'".contains(&rest[0]));
        if let Some(length) = quoted_length {
            words.push(at + 1..at + 1 + length);
            at += length + 2;
        } else if is_separator(rest[0]) {
            at += 1;
        } else {
            let length = rest.iter().take_while(|byte| !is_separator(**byte)).count();
            words.push(at..at + length);
            at += length;
        }
    }
    words
}

/// Whether the settings of this deck are known by their position.
fn is_positional(deck: &[u8]) -> bool {
    let first_words: Vec<Span> =
        lines(deck).take(MAX_SETTINGS).filter_map(|line| words(deck, &line).into_iter().next()).collect();
    let numbers = first_words.iter().filter(|word| Number::parse(&text_of(deck, word)).is_some()).count();
    let first_byte = deck.iter().find(|byte| byte.is_ascii_graphic());
    2 * numbers >= first_words.len() && !first_byte.is_some_and(|byte| b"{<&[".contains(byte))
}

fn is_quote(deck: &[u8], at: usize) -> bool {
    matches!(deck.get(at), Some(b'"' | b'\''))
}

/// The first byte after a word and its closing quote, spaces aside.
fn byte_after(deck: &[u8], word: &Span) -> Option<u8> {
    deck[word.end + usize::from(is_quote(deck, word.end))..]
        .iter()
        .copied()
        .find(|byte| !b" \t".contains(byte))
}

struct Reader<'a> {
    deck: &'a [u8],
    source: &'a Source,
    is_xml: bool,
    entries: Vec<Entry>,
}

impl Reader<'_> {
    fn add(&mut self, syntax: Syntax, line: &Span, key: Span, values: &[Span]) {
        let deck = self.deck;
        let has_opening = syntax == Syntax::XmlElement || syntax == Syntax::Json;
        let mut end = values.last().unwrap_or(&key).end;
        let closers: &[u8] = if deck[key.end..end].contains(&b'[') { b"\"'] " } else { b"\"'" };
        end += deck[end..line.end].iter().take_while(|byte| closers.contains(byte)).count();
        if syntax == Syntax::XmlElement {
            end += deck[end..line.end].iter().position(|byte| *byte == b'>').map_or(0, |length| length + 1);
        }
        let name = match syntax {
            Syntax::Positional => Key::positional(self.source, self.entries.len()),
            _ => Key::new(self.source, text_of(deck, &key)),
        };
        let comment =
            if matches!(syntax, Syntax::Positional | Syntax::Line) { end..line.end } else { end..end };
        self.entries.push(Entry {
            setting: Setting {
                key: name,
                occurrence: 0,
                values: values.iter().map(|value| text_of(deck, value)).collect(),
                comment: text_of(deck, &comment).trim().into(),
            },
            syntax,
            line: line.clone(),
            whole: key.start - usize::from(has_opening)..end,
            key,
            values: values.to_vec(),
        });
    }

    /// The values end at a word that a wide space sets off, as in `32 32 32     size of problem`.
    fn read_positional_line(&mut self, line: &Span, words: &[Span]) {
        let starts_label = |pair: &[Span]| {
            let space = &self.deck[pair[0].end..pair[1].start];
            (space.len() >= 2 || space.contains(&b'\t'))
                && space.iter().all(u8::is_ascii_whitespace)
                && self.deck.get(pair[1].start).is_some_and(u8::is_ascii_alphabetic)
        };
        let count = words.windows(2).position(starts_label).map_or(words.len(), |last| last + 1);
        self.add(Syntax::Positional, line, words[0].start..words[0].start, &words[..count]);
    }

    /// The syntax of the setting that `word` is the key of, if punctuation shows it to be a key.
    fn syntax_of_key(&self, word: &Span) -> Option<Syntax> {
        let deck = self.deck;
        let before = word.start.checked_sub(1).map(|at| deck[at]);
        if !deck.get(word.start).is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'_') {
            return None;
        }
        match (before, byte_after(deck, word)?) {
            (Some(b'"'), b':') => Some(Syntax::Json),
            (Some(b'<'), b'>') => Some(Syntax::XmlElement),
            (_, b'=') if self.is_xml => Some(Syntax::XmlAttribute),
            (_, b'=' | b':') if !self.is_xml => Some(Syntax::Inline),
            _ => None,
        }
    }

    fn read_keyed_line(&mut self, line: &Span, words: &[Span]) {
        let deck = self.deck;
        let keys: Vec<(usize, Syntax)> = words
            .iter()
            .enumerate()
            .filter_map(|(index, word)| Some((index, self.syntax_of_key(word)?)))
            .collect();
        // A tag, the name or end of a namelist, and the dash of a list are no values.
        let is_value = |word: &&Span| {
            let word_text = &deck[(*word).clone()];
            !deck[..word.start].ends_with(b"<")
                && !matches!(word_text, b"/" | b"-")
                && !word_text.starts_with(b"&")
        };
        let opening = deck[line.start..words[0].start].trim_ascii();
        if keys.is_empty() {
            let values: Vec<Span> = words.iter().filter(is_value).cloned().collect();
            let is_keyword =
                opening.is_empty() && deck.get(words[0].start).is_some_and(u8::is_ascii_alphabetic);
            let is_section = opening == b"[" && words.len() == 1;
            if is_keyword {
                self.add(Syntax::Line, line, words[0].clone(), &words[1..]);
            } else if !values.is_empty() && !is_section && !deck[words[0].clone()].starts_with(b"&") {
                self.add(Syntax::Positional, line, values[0].start..values[0].start, &values);
            }
        }
        for (position, &(index, syntax)) in keys.iter().enumerate() {
            let end = keys.get(position + 1).map_or(words.len(), |(next, _)| *next);
            let values: Vec<Span> = words[index + 1..end].iter().take_while(is_value).cloned().collect();
            let fills_line = keys.len() == 1 && index == 0 && opening.is_empty() && end == 1 + values.len();
            let syntax = if syntax == Syntax::Inline && fills_line { Syntax::Line } else { syntax };
            // A key without values opens a section, which is left as it is.
            if !values.is_empty() {
                self.add(syntax, line, words[index].clone(), &values);
            }
        }
    }
}

fn entries(deck: &[u8], source: &Source) -> Vec<Entry> {
    let is_xml = deck.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'<');
    let mut reader = Reader { deck, source, is_xml, entries: Vec::new() };
    let is_positional = is_positional(deck);
    for line in lines(deck) {
        let words = words(deck, &line);
        if reader.entries.len() >= MAX_SETTINGS {
            break;
        } else if words.is_empty() {
            continue;
        } else if is_positional {
            reader.read_positional_line(&line, &words);
        } else {
            reader.read_keyed_line(&line, &words);
        }
    }
    count_occurrences(reader.entries.iter_mut().map(|entry| &mut entry.setting));
    reader.entries
}

pub fn settings(deck: &[u8], source: &Source) -> Vec<Setting> {
    entries(deck, source).into_iter().map(|entry| entry.setting).collect()
}

fn line_break(deck: &[u8]) -> &'static str {
    if deck.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" }
}

fn json_value(values: &[String]) -> String {
    let is_bare = |value: &str| Number::parse(value).is_some() || matches!(value, "true" | "false" | "null");
    let spelled =
        |value: &String| if is_bare(value) { value.clone() } else { serde_json::json!(value).to_string() };
    let spelled: Vec<String> = values.iter().map(spelled).collect();
    match &spelled[..] {
        [] => "true".into(),
        [only] => only.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}

impl Entry {
    /// A new setting in this one's syntax, and where it goes so that it comes just before this one.
    fn new_neighbour(&self, deck: &[u8], key: &Key, values: &[String]) -> (Span, Vec<u8>) {
        let name = if key.is_positional() { "" } else { &key.name };
        let joined = values.join(" ");
        let text = match self.syntax {
            Syntax::Json => format!("\"{name}\": {}, ", json_value(values)),
            Syntax::XmlAttribute => format!("{name}=\"{joined}\" "),
            Syntax::XmlElement => format!("<{name}>{joined}</{name}>"),
            Syntax::Inline => {
                let after = deck[self.key.end..self.values[0].start].trim_ascii_start();
                let separator = if after.starts_with(b":") { ": " } else { "=" };
                let comma = if deck[self.line.clone()].contains(&b',') { "," } else { "" };
                format!("{name}{separator}{}{comma} ", values.join(","))
            }
            Syntax::Line | Syntax::Positional => {
                let indent = text_of(deck, &(self.line.start..self.whole.start));
                let between = self
                    .values
                    .first()
                    .map_or(" ".into(), |first| text_of(deck, &(self.key.end..first.start)));
                let separator = between.trim_end_matches(['"', '\'', '[', '(', '{']);
                let separator = if separator.trim().is_empty() { " " } else { separator };
                let line = format!("{name}{separator}{joined}");
                let text = format!("{indent}{}{}", line.trim(), line_break(deck));
                return (self.line.start..self.line.start, text.into());
            }
        };
        (self.whole.start..self.whole.start, text.into())
    }

    /// The text that goes when the setting does.
    fn removable_span(&self, deck: &[u8]) -> Span {
        if matches!(self.syntax, Syntax::Positional | Syntax::Line) {
            return self.line.clone();
        }
        let Span { start, end } = self.whole.clone();
        let after = deck[end..].trim_ascii_start();
        let before = deck[..start].trim_ascii_end();
        // JSON allows no comma after the last member.
        match (after.first(), before.last()) {
            (Some(b','), _) => start..deck.len() - after.len() + 1,
            (_, Some(b',')) => before.len() - 1..end,
            _ => start..end,
        }
    }

    /// The replacements that give the setting these values, the last in the text first.
    fn replacements(&self, deck: &[u8], values: &[String]) -> Vec<(Span, Vec<u8>)> {
        if values.len() == self.values.len() {
            let changed =
                (0..values.len()).rev().filter(|index| values[*index] != self.setting.values[*index]);
            return changed.map(|index| (self.values[index].clone(), values[index].clone().into())).collect();
        }
        let text = match (self.syntax, &self.values[..]) {
            (Syntax::Json, _) => {
                let member = format!("\"{}\": {}", self.setting.key.name, json_value(values));
                return vec![(self.whole.clone(), member.into())];
            }
            (_, []) => return vec![(self.key.end..self.key.end, format!(" {}", values.join(" ")).into())],
            (_, [first, second, ..]) => values.join(&text_of(deck, &(first.end..second.start))),
            (_, [_]) => values.join(" "),
        };
        vec![(self.values[0].start..self.values[self.values.len() - 1].end, text.into())]
    }
}

/// The number on the first line that says how many lines follow, with its place, if there is such a number.
fn announced_lines(deck: &[u8]) -> Option<(Span, usize)> {
    let first = lines(deck).next()?;
    let following = lines(deck).count() - 1;
    let count = words(deck, &first).into_iter().find(|word| text_of(deck, word) == following.to_string())?;
    Some((count, following))
}

/// Applies an edit to a deck. It gives `None` if the setting to remove or repeat is not there. A deck of
/// numbers that starts with the count of its lines keeps that count right.
pub fn edit(deck: &mut Vec<u8>, source: &Source, edit: &Edit) -> Option<()> {
    let entries = entries(deck, source);
    let find = |key: &Key, occurrence: usize| {
        entries.iter().find(|entry| entry.setting.key == *key && entry.setting.occurrence == occurrence)
    };
    let ended = |line: &str| format!("{line}{}", line_break(deck)).into_bytes();
    let mut replacements = match edit {
        Edit::Remove { key, occurrence } => vec![(find(key, *occurrence)?.removable_span(deck), Vec::new())],
        Edit::Repeat { key, occurrence } => {
            let entry = find(key, *occurrence)?;
            let mut line = deck[entry.line.clone()].to_vec();
            if !line.ends_with(b"\n") {
                line.extend(line_break(deck).bytes());
            }
            match entry.syntax {
                Syntax::Positional | Syntax::Line => vec![(entry.line.start..entry.line.start, line)],
                _ => vec![entry.new_neighbour(deck, key, &entry.setting.values)],
            }
        }
        Edit::InsertLines { before, lines, .. } => {
            let start = entries.get(before % entries.len().max(1)).map_or(0, |entry| entry.line.start);
            vec![(start..start, lines.iter().flat_map(|line| ended(line)).collect())]
        }
        Edit::Set { key, occurrence, values, before } => match find(key, *occurrence) {
            Some(entry) => entry.replacements(deck, values),
            None if key.is_positional() => return None,
            None if entries.is_empty() => vec![(0..0, ended(&format!("{} {}", key.name, values.join(" "))))],
            None => {
                // The last setting may be one that ends the deck, such as `run`, so a new one goes before it.
                let index = before.unwrap_or(entries.len() - 1) % entries.len();
                vec![entries[index].new_neighbour(deck, key, values)]
            }
        },
        _ => return None,
    };
    if let (Some((count, following)), [(span, text)]) = (announced_lines(deck), &replacements[..])
        && is_count_of_lines(deck, &count, span)
    {
        let breaks = |text: &[u8]| text.split_inclusive(|byte| *byte == b'\n').count();
        if matches!(edit, Edit::Remove { .. } | Edit::Repeat { .. } | Edit::InsertLines { .. }) {
            let lines_now = (following + breaks(text)).saturating_sub(breaks(&deck[span.clone()]));
            replacements.push((count, lines_now.to_string().into()));
        }
    }
    for (span, text) in replacements {
        deck.splice(span, text);
    }
    Some(())
}

/// Whether the number at `count` stands on a line of numbers, before the `edited` text. In `steps 1`, the
/// number is the value of its key.
fn is_count_of_lines(deck: &[u8], count: &Span, edited: &Span) -> bool {
    edited.start > count.end && !deck[..count.start].iter().any(u8::is_ascii_alphabetic)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &Source = &Source::Stdin;

    fn shown(deck: &str) -> String {
        let settings = settings(deck.as_bytes(), SOURCE);
        let each =
            settings.iter().map(|setting| format!("{}={}", setting.key.name, setting.values.join("|")));
        each.collect::<Vec<_>>().join(" ")
    }

    fn edited(deck: &[u8], change: Edit) -> Vec<u8> {
        let mut deck = deck.to_vec();
        edit(&mut deck, SOURCE, &change).unwrap();
        deck
    }

    fn with(deck: &str, name: &str, values: &[&str]) -> String {
        let change =
            Edit::set(&Key::new(SOURCE, name), values.iter().map(|value| value.to_string()).collect());
        String::from_utf8(edited(deck.as_bytes(), change)).unwrap()
    }

    fn without(deck: &str, name: &str) -> String {
        let change = Edit::Remove { key: Key::new(SOURCE, name), occurrence: 0 };
        String::from_utf8(edited(deck.as_bytes(), change)).unwrap()
    }

    #[test]
    fn each_format_gives_its_keys_and_values() {
        assert_eq!(shown("# a mesh\nmesh rect\nsize 9 9 # cells\nplot\n"), "mesh=rect size=9|9 plot=");
        assert_eq!(shown("lj     units (lj or metal)\n32 32\tsize\n100   steps\n"), "#0=lj #1=32|32 #2=100");
        assert_eq!(shown("&run n=4, dt=1.d-3,\n name='a b' /\n"), "n=4 dt=1.d-3 name=a b");
        assert_eq!(shown("[grid]\n; cells\nn = 4\n"), "n=4");
        assert_eq!(shown(r#"{"grid": {"n": [4, 8], "kind": "hex"}}"#), "n=4|8 kind=hex");
        assert_eq!(shown("grid:\n  n: 4\n  sides:\n    - 1.5\n"), "n=4 #1=1.5");
        assert_eq!(
            shown("<?xml version=\"1.0\"?>\n<run n=\"4\">\n<kind>hex</kind>\n</run>\n"),
            "n=4 kind=hex"
        );
    }

    #[test]
    fn a_new_setting_is_written_like_its_neighbour() {
        assert_eq!(with("steps 2\r\nrun\r\n", "plot", &["1"]), "steps 2\r\nplot 1\r\nrun\r\n");
        assert_eq!(with("[grid]\nn = 4\n", "m", &["2"]), "[grid]\nm = 2\nn = 4\n");
        assert_eq!(with("grid:\n  n: 4\n", "m", &["2"]), "grid:\n  m: 2\n  n: 4\n");
        assert_eq!(with("&run a=1, n=4 /\n", "m", &["2"]), "&run a=1, m=2, n=4 /\n");
        assert_eq!(with(r#"{"n": 4}"#, "kind", &["hex"]), r#"{"kind": "hex", "n": 4}"#);
        assert_eq!(with("<run n=\"4\"/>", "m", &["2"]), "<run m=\"2\" n=\"4\"/>");
        assert_eq!(with("<run><n>4</n></run>", "m", &["2"]), "<run><m>2</m><n>4</n></run>");
    }

    #[test]
    fn a_removed_setting_leaves_a_valid_deck() {
        assert_eq!(without(r#"{"a": [1, 2], "b": "x"}"#, "a"), r#"{ "b": "x"}"#);
        assert_eq!(without("{\"a\": 1,\n \"b\": \"x\"\n}", "b"), "{\"a\": 1\n}");
        assert_eq!(without("<r><a>1</a><b>2</b></r>", "a"), "<r><b>2</b></r>");
    }

    #[test]
    fn a_leading_count_follows_its_lines() {
        let key = |position| Key::positional(SOURCE, position);
        let deck = edited(b"9 2\n5 a\n6 b\n", Edit::Repeat { key: key(2), occurrence: 0 });
        assert_eq!(deck, b"9 3\n5 a\n6 b\n6 b\n");
        assert_eq!(edited(&deck, Edit::Remove { key: key(1), occurrence: 0 }), b"9 2\n6 b\n6 b\n");
        assert_eq!(with("steps 1\nmesh a\n", "plot", &[]), "steps 1\nplot\nmesh a\n");
    }

    #[test]
    fn the_other_bytes_stay_as_they_are() {
        let change = Edit::set(&Key::positional(SOURCE, 0), vec!["-40".into(), "caf\u{fffd}".into()]);
        assert_eq!(edited(b"\xef\xbb\xbf1 caf\xe9\r\n2", change), b"\xef\xbb\xbf-40 caf\xe9\r\n2");
    }

    #[test]
    fn no_text_and_no_edit_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "a", "1", " ", "\n", "\"", "'", "=", ":", ",", "<", ">", "/", "[", "]", "{", "&", "#", "é", "  ",
        ];
        for _ in 0..5_000 {
            let deck: String =
                (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            for Setting { key, occurrence, .. } in settings(deck.as_bytes(), SOURCE) {
                let values = vec!["7".to_string(); random.usize(..3)];
                let changes = [
                    Edit::set(&Key::new(SOURCE, "new"), values.clone()),
                    Edit::Set { key: key.clone(), occurrence, values, before: None },
                    Edit::Repeat { key: key.clone(), occurrence },
                    Edit::Remove { key, occurrence },
                ];
                for change in changes {
                    assert!(edit(&mut deck.clone().into_bytes(), SOURCE, &change).is_some(), "{deck:?}");
                }
            }
        }
    }
}
