//! Reads what the driver printed on one rank: how each call ended, and the values that it left.
//!
//! The driver (`harness/vali_driver.cpp`) prints a line for each step, so a crash loses nothing before it:
//!
//! ```text
//! case
//! calling
//! called 3                    microseconds in the call
//! looking 0                   observation 0 is about to be read
//! numbers 0 0 1 42 42 42      its tolerance, count, checksum and magnitude, then the numbers
//! end 10                      microseconds in all
//! ```

use std::collections::BTreeMap;

/// The longest text that a test expects, in bytes.
const MAX_TEXT: usize = 600;

/// What one observation, such as the result or a buffer, held after a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Numbers {
        /// The relative error that suits their type. It is 0 for integers.
        tolerance: f64,
        count: usize,
        checksum: f64,
        /// The scale that the checksum's error is relative to.
        magnitude: f64,
        /// The numbers as they were printed. It is empty where there are too many, and the checksum stands for them.
        listed: Vec<String>,
    },
    Text(Vec<u8>),
}

/// How a call ended on one rank.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    /// The rank crashed, or was ended because another did.
    #[default]
    Unfinished,
    /// The call ran past its time limit.
    Stuck,
    Returned,
    /// It threw an exception of this type.
    Threw(String),
    /// It called `exit`, with this status if that is known.
    Exited(Option<u8>),
}

/// What the driver saw of one case on one rank.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub ending: Ending,
    /// Whether the arguments were made, and the call began.
    pub was_called: bool,
    /// The observed values, by the position of their observation in the plan.
    pub values: BTreeMap<usize, Value>,
    /// The observation that the driver began to read and did not finish.
    pub unfinished_observation: Option<usize>,
    pub open_requests: u64,
    pub messages_sent: u64,
    pub bytes_sent: u64,
    /// The processor time of the whole case.
    pub microseconds: u64,
    /// The processor time of the call alone.
    pub microseconds_in_call: u64,
}

impl Value {
    /// The numbers that a test compares: the listed ones, or else their checksum.
    fn numbers(&self) -> Vec<f64> {
        match self {
            Value::Numbers { count, checksum, listed, .. } if listed.len() != *count => vec![*checksum],
            Value::Numbers { listed, .. } => {
                listed.iter().map(|number| number.parse().unwrap_or(f64::NAN)).collect()
            }
            Value::Text(_) => Vec::new(),
        }
    }

    /// How far each of its numbers may be off. The harness's `difference` allows the same.
    pub fn slack(&self) -> f64 {
        match self {
            Value::Numbers { tolerance, count, magnitude, listed, .. } if listed.len() != *count => {
                tolerance.max(1e-15) * magnitude.max(1e-3)
            }
            Value::Numbers { tolerance, .. } => {
                tolerance * self.numbers().iter().fold(1e-3, |largest, number| number.abs().max(largest))
            }
            Value::Text(_) => 0.0,
        }
    }

    /// Whether a test can expect it. Tiny numbers are what is left in memory that was never set.
    pub fn is_recordable(&self) -> bool {
        match self {
            Value::Text(text) => text.len() <= MAX_TEXT,
            _ => self
                .numbers()
                .iter()
                .all(|number| number.is_finite() && (*number == 0.0 || number.abs() > 1e-290)),
        }
    }

    /// Whether a test that expects this value accepts `other`.
    pub fn accepts(&self, other: &Value) -> bool {
        let (
            Value::Numbers { count, listed, .. },
            Value::Numbers { count: other_count, listed: other_listed, .. },
        ) = (self, other)
        else {
            return self == other;
        };
        let slack = self.slack();
        if slack == 0.0 {
            // Integers are compared as text, since a double can't hold all of 64 bits.
            return count == other_count && listed == other_listed;
        }
        count == other_count
            && self
                .numbers()
                .iter()
                .zip(other.numbers())
                .all(|(wanted, found)| (wanted - found).abs() <= slack)
    }
}

/// Reads the rest of a `text` or `numbers` line: the observation's position, and its value.
fn parse_value(kind: &str, rest: &str) -> Option<(usize, Value)> {
    let mut words = rest.split(' ');
    let position = words.next()?.parse().ok()?;
    if kind == "text" {
        return Some((position, Value::Text(words.map(|code| code.parse().ok()).collect::<Option<_>>()?)));
    }
    let mut number = || words.next()?.parse::<f64>().ok();
    let tolerance = number()?;
    let count = number()? as usize;
    let checksum = number()?;
    let magnitude = number()?;
    Some((
        position,
        Value::Numbers { tolerance, count, checksum, magnitude, listed: words.map(String::from).collect() },
    ))
}

/// A reading for each case that the rank began. `status` is the job's exit status if the job is this one
/// process, and otherwise `None`.
pub fn readings(output: &[u8], status: Option<u8>) -> Vec<Reading> {
    let mut readings = Vec::<Reading>::new();
    let mut thrown = None;
    for line in String::from_utf8_lossy(output).lines() {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        if kind == "case" {
            readings.push(Reading::default());
        }
        let Some(reading) = readings.last_mut().filter(|reading| reading.ending == Ending::Unfinished) else {
            continue;
        };
        match kind {
            "calling" => reading.was_called = true,
            "looking" => reading.unfinished_observation = rest.parse().ok(),
            "numbers" | "text" => {
                reading.values.extend(parse_value(kind, rest));
                reading.unfinished_observation = None;
            }
            "called" => reading.microseconds_in_call = rest.parse().unwrap_or(0),
            "threw" => thrown = Some(rest.to_owned()),
            "mpi" => {
                let mut counts = rest.split(' ').map(|count| count.parse().unwrap_or(0));
                reading.open_requests = counts.next().unwrap_or(0);
                reading.messages_sent = counts.next().unwrap_or(0);
                reading.bytes_sent = counts.next().unwrap_or(0);
            }
            "end" => {
                reading.microseconds = rest.parse().unwrap_or(0);
                reading.ending = thrown.take().map_or(Ending::Returned, Ending::Threw);
            }
            "stuck" => reading.ending = Ending::Stuck,
            "exit" => reading.ending = Ending::Exited(status),
            _ => {}
        }
    }
    readings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_while_observing_keeps_what_came_before() {
        let output = "case\ncalling\ncalled 3\nlooking 0\nnumbers 0 0 1 42 42 42\nmpi 0 2 16\nend 10\n\
                      case\ncalling\nlooking 0\ntext 0 111 107\nlooking 1\n";
        let [first, second] = &readings(output.as_bytes(), None)[..] else { panic!("there are two cases") };
        assert_eq!(
            (&first.ending, first.values[&0].numbers(), first.bytes_sent),
            (&Ending::Returned, vec![42.0], 16)
        );
        assert_eq!((&second.ending, second.unfinished_observation), (&Ending::Unfinished, Some(1)));
        assert_eq!(second.values[&0], Value::Text(b"ok".into()));
    }

    #[test]
    fn reals_have_a_tolerance_and_integers_have_none() {
        let value = |tolerance: &str, number: &str| {
            parse_value("numbers", &format!("0 {tolerance} 1 0 0 {number}")).unwrap().1
        };
        assert!(value("1e-9", "0.3").accepts(&value("1e-9", "0.30000000000000004")));
        assert!(!value("1e-9", "0.3").accepts(&value("1e-9", "0.31")));
        assert!(!value("0", "9007199254740993").accepts(&value("0", "9007199254740992")));
    }
}
