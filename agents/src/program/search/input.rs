//! The parts of an invocation that a search may change: its numbers, its input lines and its rank count.

use std::ops::Range;

use vali_exec::Invocation;

/// Only the start of a long input is searched.
const MAX_NUMBERS: usize = 256;

/// Which number of an invocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    Argument(usize),
    /// Counted through standard input.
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
    pub fn like(self, value: f64) -> Number {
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Set(Position, Number),
    RepeatLine(usize),
    DeleteLine(usize),
    Ranks(u32),
}

fn numbers_in(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Number)> {
    let mut next = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let words = text[next..].split(|byte| byte.is_ascii_whitespace() || b",;=:()[]{}".contains(byte));
    words.filter_map(move |word| {
        let span = next..next + word.len();
        next = span.end + 1;
        Some((span, Number::parse(word)?))
    })
}

/// An argument counts only if all of it is a number.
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

pub fn line_count(invocation: &Invocation) -> usize {
    invocation.stdin.split_inclusive(|byte| *byte == b'\n').count()
}

/// The number on the first line that says how many lines follow, if there is one.
fn announced_lines(stdin: &[u8]) -> Option<(Position, i64)> {
    let mut lines = stdin.split_inclusive(|byte| *byte == b'\n');
    let (first, following) = (lines.next()?, lines.count() as i64);
    let index = numbers_in(first).position(|(_, number)| number == Number::Integer(following))?;
    Some((Position::Input(index), following))
}

impl Change {
    /// An input that starts with the count of its lines keeps that count right.
    pub fn apply(self, invocation: &mut Invocation) {
        let recount = match (self, announced_lines(&invocation.stdin)) {
            (Change::RepeatLine(1..), Some((at, count))) => Some(Change::Set(at, Number::Integer(count + 1))),
            (Change::DeleteLine(1..), Some((at, count))) => Some(Change::Set(at, Number::Integer(count - 1))),
            _ => None,
        };
        [self].into_iter().chain(recount).for_each(|change| change.edit(invocation));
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
                let (span, mut copy) = (line(index), invocation.stdin[line(index)].to_vec());
                copy.extend((!copy.ends_with(b"\n")).then_some(b'\n'));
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
        Change::RepeatLine(2).apply(&mut changed);
        assert_eq!(changed.stdin, b"9 3\na\nb\nb\n");
        Change::DeleteLine(1).apply(&mut changed);
        assert_eq!(changed.stdin, b"9 2\nb\nb\n");
    }

    #[test]
    fn changes_leave_the_other_bytes_alone() {
        let mut changed = invocation(&[], b"\xef\xbb\xbf1 caf\xe9\r\n2");
        Change::Set(Position::Input(0), Number::Integer(-40)).apply(&mut changed);
        Change::RepeatLine(1).apply(&mut changed);
        assert_eq!(changed.stdin, b"\xef\xbb\xbf-40 caf\xe9\r\n2\n2");
        Change::DeleteLine(0).apply(&mut changed);
        assert_eq!(changed.stdin, b"2\n2");
    }
}
