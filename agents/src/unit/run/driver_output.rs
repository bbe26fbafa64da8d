//! What the driver saw of a case on one rank.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// `listed` is empty where there are too many, and their checksum stands for them.
    Numbers {
        tolerance: f64,
        count: usize,
        checksum: f64,
        magnitude: f64,
        listed: Vec<String>,
    },
    Text(Vec<u8>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    /// It crashed, or was ended with another rank.
    #[default]
    Unfinished,
    Stuck,
    Returned,
    Threw(String),
    /// It called `exit`, with this status if that is known.
    Exited(Option<u8>),
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub ending: Ending,
    /// Its arguments were made.
    pub was_called: bool,
    /// By the position of their observation.
    pub values: BTreeMap<usize, Value>,
    /// The observation that it began and did not finish.
    pub looking: Option<usize>,
    pub open_requests: u64,
    pub messages_sent: u64,
    pub bytes_sent: u64,
    /// Of processor time.
    pub microseconds: u64,
    /// The part of that in the call itself.
    pub in_call: u64,
}

impl Value {
    fn numbers(&self) -> Vec<f64> {
        match self {
            Value::Numbers { count, checksum, listed, .. } if listed.len() != *count => vec![*checksum],
            Value::Numbers { listed, .. } => {
                listed.iter().map(|own| own.parse().unwrap_or(f64::NAN)).collect()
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
                tolerance * self.numbers().iter().fold(1e-3, |most, own| own.abs().max(most))
            }
            Value::Text(_) => 0.0,
        }
    }

    /// Whether a test can hold it. Tiny numbers are what is left in memory that was never set.
    pub fn is_recordable(&self) -> bool {
        match self {
            Value::Text(text) => text.len() <= 600,
            _ => self.numbers().iter().all(|own| own.is_finite() && (*own == 0.0 || own.abs() > 1e-290)),
        }
    }

    /// Whether a test that expects it accepts `other`.
    pub fn accepts(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Numbers { count, listed, .. }, Value::Numbers { count: theirs, listed: found, .. }) => {
                let (slack, own) = (self.slack(), self.numbers());
                let is_near =
                    || own.iter().zip(other.numbers()).all(|(wanted, found)| (wanted - found).abs() <= slack);
                count == theirs && if slack == 0.0 { listed == found } else { is_near() }
            }
            _ => self == other,
        }
    }
}

fn value(kind: &str, rest: &str) -> Option<(usize, Value)> {
    let mut words = rest.split(' ');
    let index = words.next()?.parse().ok()?;
    if kind == "text" {
        return Some((index, Value::Text(words.map(|code| code.parse().ok()).collect::<Option<_>>()?)));
    }
    let mut number = || words.next()?.parse::<f64>().ok();
    let (tolerance, count, checksum, magnitude) = (number()?, number()? as usize, number()?, number()?);
    Some((
        index,
        Value::Numbers { tolerance, count, checksum, magnitude, listed: words.map(String::from).collect() },
    ))
}

/// One for each case that the rank began. `status` is that of a job that is one process.
pub fn readings(output: &[u8], status: Option<u8>) -> Vec<Reading> {
    let (mut all, mut thrown) = (Vec::<Reading>::new(), None);
    for line in String::from_utf8_lossy(output).lines() {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        all.extend((kind == "case").then(Reading::default));
        let Some(reading) = all.last_mut().filter(|own| own.ending == Ending::Unfinished) else { continue };
        match kind {
            "calling" => reading.was_called = true,
            "looking" => reading.looking = rest.parse().ok(),
            "numbers" | "text" => {
                reading.values.extend(value(kind, rest));
                reading.looking = None;
            }
            "called" => reading.in_call = rest.parse().unwrap_or(0),
            "threw" => thrown = Some(rest.to_owned()),
            "mpi" => {
                let mut counts = rest.split(' ').map(|own| own.parse().unwrap_or(0));
                [reading.open_requests, reading.messages_sent, reading.bytes_sent] =
                    [(); 3].map(|()| counts.next().unwrap_or(0));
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
    all
}
