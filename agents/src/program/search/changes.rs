//! The parts of an invocation that a search may change: its numbers, its input lines and its rank count.
//!
//! A change leaves every other byte alone, so an input in any encoding stays valid.

use std::ops::Range;

use vali_exec::Invocation;

/// How many numbers of standard input may be changed. Only the start of a long input is searched.
const MAX_NUMBERS: usize = 256;

/// Where a number stands in an invocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    Argument(usize),
    /// The number with this index among the numbers in standard input.
    Input(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Decimal(f64),
}

impl Number {
    fn parse(word: &[u8]) -> Option<Number> {
        let word =
            std::str::from_utf8(word).ok().filter(|word| word.contains(|c: char| c.is_ascii_digit()))?;
        let decimal = || {
            word.parse()
                .ok()
                .filter(|value: &f64| value.is_finite() && word.contains(['.', 'e', 'E']))
                .map(Number::Decimal)
        };
        word.parse().ok().map(Number::Integer).or_else(decimal)
    }

    pub fn value(self) -> f64 {
        match self {
            Number::Integer(value) => value as f64,
            Number::Decimal(value) => value,
        }
    }

    /// `value` as a number of the same kind, so that an integer stays one.
    pub fn with_value(self, value: f64) -> Number {
        match self {
            Number::Integer(_) => Number::Integer(value as i64),
            Number::Decimal(_) => Number::Decimal(format!("{value:.9e}").parse().unwrap_or(value)),
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Number::Integer(value) => write!(f, "{value}"),
            Number::Decimal(value) => write!(f, "{value:?}"),
        }
    }
}

/// One edit of an invocation. The lines are those of standard input, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Set(Position, Number),
    RepeatLine(usize),
    DeleteLine(usize),
    /// Sets the rank count.
    Ranks(u32),
}

/// The numbers in `text`, each with its range of bytes. A byte order mark is no part of the first number.
fn numbers_in(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Number)> {
    let mut next = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let words = text[next..].split(|byte| byte.is_ascii_whitespace() || b",;=:()[]{}".contains(byte));
    words.filter_map(move |word| {
        let span = next..next + word.len();
        next = span.end + 1;
        Some((span, Number::parse(word)?))
    })
}

/// The numbers that may be changed. An argument counts only if all of it is a number.
pub fn numbers(invocation: &Invocation) -> Vec<(Position, Number)> {
    let arguments = invocation
        .arguments
        .iter()
        .enumerate()
        .filter_map(|(i, word)| Some((Position::Argument(i), Number::parse(word.as_bytes())?)));
    let input = numbers_in(&invocation.stdin)
        .take(MAX_NUMBERS)
        .enumerate()
        .map(|(i, (_, number))| (Position::Input(i), number));
    arguments.chain(input).collect()
}

/// The changes that would give each number of `changed` the value that it has in `original`.
pub fn resets(changed: &Invocation, original: &Invocation) -> Vec<Change> {
    // Once lines have been repeated or deleted, a position no longer means the same number in both.
    let has_same_lines = line_count(changed) == line_count(original);
    let changed_numbers = numbers(changed);
    let is_changed = |(position, number): &(Position, Number)| {
        (has_same_lines || matches!(position, Position::Argument(_)))
            && changed_numbers.iter().any(|(at, other)| at == position && other != number)
    };
    numbers(original)
        .into_iter()
        .filter(is_changed)
        .map(|(position, number)| Change::Set(position, number))
        .collect()
}

pub fn line_count(invocation: &Invocation) -> usize {
    invocation.stdin.split_inclusive(|byte| *byte == b'\n').count()
}

/// The number on the first line that says how many lines follow, with its position, if there is such a
/// number.
fn announced_lines(stdin: &[u8]) -> Option<(Position, i64)> {
    let mut lines = stdin.split_inclusive(|byte| *byte == b'\n');
    let first = lines.next()?;
    let following = lines.count() as i64;
    let index = numbers_in(first).position(|(_, number)| number == Number::Integer(following))?;
    Some((Position::Input(index), following))
}

impl Change {
    /// A copy of `original` with this change. An input that starts with the count of its lines keeps that
    /// count right.
    pub fn applied_to(self, original: &Invocation) -> Invocation {
        let mut changed = original.clone();
        self.edit(&mut changed);
        let added_lines = match self {
            Change::RepeatLine(1..) => 1,
            Change::DeleteLine(1..) => -1,
            _ => return changed,
        };
        if let Some((position, count)) = announced_lines(&original.stdin) {
            Change::Set(position, Number::Integer(count + added_lines)).edit(&mut changed);
        }
        changed
    }

    fn edit(self, invocation: &mut Invocation) {
        let line = |index: usize| {
            let mut lengths = invocation.stdin.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::len);
            let start: usize = lengths.by_ref().take(index).sum();
            start..start + lengths.next().unwrap_or(0)
        };
        let (span, new) = match self {
            Change::Ranks(ranks) => return invocation.ranks = ranks,
            Change::Set(Position::Argument(index), number) => {
                return invocation.arguments[index] = number.to_string();
            }
            Change::Set(Position::Input(index), number) => match numbers_in(&invocation.stdin).nth(index) {
                Some((span, _)) => (span, number.to_string().into_bytes()),
                None => return,
            },
            Change::DeleteLine(index) => (line(index), Vec::new()),
            Change::RepeatLine(index) => {
                let span = line(index);
                let mut copy = invocation.stdin[span.clone()].to_vec();
                if !copy.ends_with(b"\n") {
                    copy.push(b'\n');
                }
                (span.start..span.start, copy)
            }
        };
        invocation.stdin.splice(span, new);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invocation(arguments: &[&str], stdin: &[u8]) -> Invocation {
        Invocation {
            arguments: arguments.iter().map(|word| word.to_string()).collect(),
            stdin: stdin.into(),
            ..Invocation::default()
        }
    }

    #[test]
    fn only_whole_words_are_numbers() {
        let found = numbers(&invocation(
            &["-n5", "--size=3", "-2", "a1", "inf", "1e-3", "0x10"],
            b"v2 n=7, 1.5\r\n3rd 1.2.3",
        ));
        let values = Vec::from_iter(found.iter().map(|(_, number)| number.to_string()));
        assert_eq!(values, ["-2", "0.001", "7", "1.5"]);
    }

    #[test]
    fn a_leading_count_follows_its_lines() {
        let mut changed = invocation(&[], b"9 2\na\nb\n");
        changed = Change::RepeatLine(2).applied_to(&changed);
        assert_eq!(changed.stdin, b"9 3\na\nb\nb\n");
        changed = Change::DeleteLine(1).applied_to(&changed);
        assert_eq!(changed.stdin, b"9 2\nb\nb\n");
    }

    #[test]
    fn resets_lead_back_to_the_original() {
        let original = invocation(&["-n", "4", "0.5"], b"1 2\n");
        let changed = invocation(&["-n", "9", "0.5"], b"1 7\n");
        let resets = resets(&changed, &original);
        assert_eq!(resets.len(), 2);
        assert_eq!(resets.iter().fold(changed, |input, reset| reset.applied_to(&input)), original);
    }

    #[test]
    fn changes_leave_the_other_bytes_alone() {
        let mut changed = invocation(&[], b"\xef\xbb\xbf1 caf\xe9\r\n2");
        changed = Change::Set(Position::Input(0), Number::Integer(-40)).applied_to(&changed);
        changed = Change::RepeatLine(1).applied_to(&changed);
        assert_eq!(changed.stdin, b"\xef\xbb\xbf-40 caf\xe9\r\n2\n2");
        changed = Change::DeleteLine(0).applied_to(&changed);
        assert_eq!(changed.stdin, b"2\n2");
    }
}
