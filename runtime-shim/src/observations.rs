//! Reads the *observation log*, in which a process notes what it compared, converted, looked up and opened.
//! A search learns from it which options, keywords and files a program understands.
//!
//! `c/observation_log.h` writes the log to the file that [`crate::format::env::OBSERVE`] names. A record is a
//! byte for its kind, a byte for a flag, the lengths of two fields (u16, little-endian), and those fields. Each
//! process starts with a record whose flag is the version of the format.

use foldhash::HashSet;

/// The source that code built with `-fsanitize-coverage=trace-cmp` must be linked with. It is both C and C++.
pub const COMPARISON_CALLBACKS: &str = include_str!("../c/comparison_callbacks.c");

/// Something that measured code did with a value that may have come from its input.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Observation {
    /// Two texts were compared, or `right` was searched for in `left`. Either may be the program's literal.
    /// `right` is empty where `left` was hashed, as for a look-up in a `std::unordered_map`, and `left` is
    /// empty where a text was searched that is too long to log.
    Compared { left: String, right: String },
    /// Two unequal numbers were compared, in code built with `-fsanitize-coverage=trace-cmp`. Where one is a
    /// constant, that is `right`. Floating-point numbers have lost their fractions.
    ComparedNumbers { left: i64, right: i64 },
    /// A word was read as a number, whether or not it is one. The word ends at white space or at one of
    /// `,;)]}"'<`. `is_decimal` says that it was read as a floating-point number.
    Converted { text: String, is_decimal: bool },
    /// An entry of a table that was given to `getopt` or its relatives, such as `-e` or `--steps`. An option
    /// whose value is optional occurs twice, with and without a value.
    Option { name: String, takes_value: bool },
    /// An environment variable was looked up.
    Variable { name: String },
    /// A file was to be opened for reading. `path` is as the program spelled it.
    Opened { path: String, exists: bool },
}

/// The version of the log's format.
const VERSION: u8 = 1;

// The kinds of record.
const START: u8 = 0;
const COMPARED: u8 = 1;
const COMPARED_NUMBERS: u8 = 2;
const CONVERTED: u8 = 3;
const OPTION: u8 = 4;
const VARIABLE: u8 = 5;
const OPENED: u8 = 6;

/// The constants above as C, for the writer.
pub(crate) fn c_constants() -> String {
    format!(
        "enum {{ LOG_VERSION = {VERSION} }};\n\
         enum observation_kind {{ LOG_START = {START}, COMPARED = {COMPARED}, \
         COMPARED_NUMBERS = {COMPARED_NUMBERS}, CONVERTED = {CONVERTED}, OPTION = {OPTION}, \
         VARIABLE = {VARIABLE}, OPENED = {OPENED} }};\n"
    )
}

struct Record<'a> {
    kind: u8,
    flag: u8,
    first: &'a [u8],
    second: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes the record at the start of `log`, if all of it is there.
    fn take(log: &mut &'a [u8]) -> Option<Record<'a>> {
        let head = log.split_off(..6)?;
        let length_at = |offset: usize| usize::from(u16::from_le_bytes([head[offset], head[offset + 1]]));
        let first = log.split_off(..length_at(2))?;
        let second = log.split_off(..length_at(4))?;
        Some(Record { kind: head[0], flag: head[1], first, second })
    }

    /// What the record says. It is `None` for a start, and for a path or name that is not UTF-8.
    fn observation(&self) -> Option<Observation> {
        let text = |field: &[u8]| str::from_utf8(field).ok().map(String::from);
        let number = |field: &[u8]| field.try_into().ok().map(i64::from_le_bytes);
        let flag = self.flag != 0;
        Some(match self.kind {
            COMPARED => Observation::Compared { left: text(self.first)?, right: text(self.second)? },
            COMPARED_NUMBERS => {
                Observation::ComparedNumbers { left: number(self.first)?, right: number(self.second)? }
            }
            CONVERTED => Observation::Converted { text: text(self.first)?, is_decimal: flag },
            OPTION => Observation::Option { name: text(self.first)?, takes_value: flag },
            VARIABLE => Observation::Variable { name: text(self.first)? },
            OPENED => Observation::Opened { path: text(self.first)?, exists: flag },
            _ => return None,
        })
    }
}

/// The distinct observations of a log, in the order of their first occurrence. Reading stops at a record that
/// is cut short, and at a process that wrote another version of the format.
pub fn parse(mut log: &[u8]) -> Vec<Observation> {
    let mut seen = HashSet::default();
    std::iter::from_fn(|| Record::take(&mut log))
        .take_while(|record| record.kind != START || record.flag == VERSION)
        .filter_map(|record| record.observation())
        .filter(|observation| seen.insert(observation.clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const STARTED: &[u8] = b"\0\x01\0\0\0\0";
    const HOME: &[u8] = b"\x05\0\x04\0\0\0HOME";
    const A_WITH_BC: &[u8] = b"\x01\0\x01\0\x02\0abc";

    #[test]
    fn what_two_processes_both_logged_is_given_once() {
        let log = [STARTED, HOME, STARTED, A_WITH_BC, HOME].concat();
        let compared = Observation::Compared { left: "a".into(), right: "bc".into() };
        assert_eq!(parse(&log), [Observation::Variable { name: "HOME".into() }, compared]);
    }

    #[test]
    fn a_log_that_is_cut_short_keeps_its_whole_records() {
        let log = [STARTED, HOME, A_WITH_BC].concat();
        for length in 0..log.len() {
            let has_variable = length >= STARTED.len() + HOME.len();
            assert_eq!(parse(&log[..length]).len(), usize::from(has_variable));
        }
    }

    #[test]
    fn another_version_is_not_read() {
        assert_eq!(parse(&[b"\0\x02\0\0\0\0", HOME].concat()), []);
    }
}
