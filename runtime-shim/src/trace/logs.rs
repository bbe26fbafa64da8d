//! Two compact lists in a trace that is in memory: the rank's events in order, and the outcomes of its calls
//! such as `MPI_Test`. Entries take a few bytes and vary in length, so a list can only be read from the
//! start.

use super::calls::{Event, Pending};
use crate::codec::{put_varint, take_varint};

// An event's first byte has one of these kinds in its low three bits. The other five bits say how far back
// its operation or collective lies. If that is `FAR` or more, they hold `FAR` and a varint follows.
const POSTED: u8 = 0;
const COMPLETED: u8 = 1;
const COLLECTIVE: u8 = 2;
const AWAITED_OPERATION: u8 = 3;
const AWAITED_COLLECTIVE: u8 = 4;
const NODE: u8 = 5;
const BRANCH: u8 = 6;
const FAR: usize = 31;

/// What a rank did, in order.
#[derive(Debug, Default)]
pub struct EventLog {
    bytes: Vec<u8>,
    /// How many operations and collectives the log holds, which gives the next one its index.
    operations: usize,
    collectives: usize,
}

#[derive(Clone)]
pub struct EventIter<'a> {
    rest: &'a [u8],
    operations: usize,
    collectives: usize,
}

impl EventLog {
    #[inline(always)]
    pub(super) fn push(&mut self, event: Event) {
        let (kind, back) = match event {
            Event::Posted(_) => {
                self.operations += 1;
                (POSTED, 0)
            }
            Event::Collective(_) => {
                self.collectives += 1;
                (COLLECTIVE, 0)
            }
            Event::Completed(index) => (COMPLETED, self.operations - index),
            Event::Awaited(Pending::Operation(index)) => (AWAITED_OPERATION, self.operations - index),
            Event::Awaited(Pending::Collective(index)) => (AWAITED_COLLECTIVE, self.collectives - index),
            Event::Node { frame, number } | Event::Branch { frame, number } => {
                self.bytes.push(if matches!(event, Event::Node { .. }) { NODE } else { BRANCH });
                put_varint(&mut self.bytes, frame);
                put_varint(&mut self.bytes, number);
                return;
            }
        };
        self.bytes.push(kind | (back.min(FAR) as u8) << 3);
        if back >= FAR {
            put_varint(&mut self.bytes, back as u32);
        }
    }

    pub fn iter(&self) -> EventIter<'_> {
        EventIter { rest: &self.bytes, operations: 0, collectives: 0 }
    }
}

impl<'a> IntoIterator for &'a EventLog {
    type Item = Event;
    type IntoIter = EventIter<'a>;

    fn into_iter(self) -> EventIter<'a> {
        self.iter()
    }
}

impl Iterator for EventIter<'_> {
    type Item = Event;

    #[inline(always)]
    fn next(&mut self) -> Option<Event> {
        let byte = *self.rest.split_off_first()?;
        let mut number = || take_varint(&mut self.rest);
        let back = if usize::from(byte >> 3) == FAR { number()? as usize } else { usize::from(byte >> 3) };
        Some(match byte & 7 {
            POSTED => {
                self.operations += 1;
                Event::Posted(self.operations - 1)
            }
            COLLECTIVE => {
                self.collectives += 1;
                Event::Collective(self.collectives - 1)
            }
            COMPLETED => Event::Completed(self.operations - back),
            AWAITED_OPERATION => Event::Awaited(Pending::Operation(self.operations - back)),
            AWAITED_COLLECTIVE => Event::Awaited(Pending::Collective(self.collectives - back)),
            NODE => Event::Node { frame: number()?, number: number()? },
            _ => Event::Branch { frame: number()?, number: number()? },
        })
    }
}

/// The calls that succeeded, among those whose outcome depends on timing: tests, probes that don't block,
/// and waits for any or some. A call's *ordinal* counts all such calls of its rank, from 1.
#[derive(Debug, Default)]
pub struct Outcomes {
    /// For each outcome, as varints: how many words follow its ordinal, the ordinal's distance from the one
    /// before, and those words.
    bytes: Vec<u8>,
    latest: u32,
}

impl Outcomes {
    pub(super) fn push(&mut self, ordinal: u32, rest: &[u32]) {
        let head = [rest.len() as u32, ordinal.wrapping_sub(self.latest)];
        for word in head.iter().chain(rest) {
            put_varint(&mut self.bytes, *word);
        }
        self.latest = ordinal;
    }

    /// The ordinal of the last outcome, or 0.
    pub fn latest(&self) -> u32 {
        self.latest
    }

    /// For each outcome: its ordinal, its kind of call, and the indices of the requests that it completed.
    pub fn iter(&self) -> impl Iterator<Item = Vec<u32>> {
        let mut rest = &self.bytes[..];
        let mut ordinal = 0u32;
        std::iter::from_fn(move || {
            let length = take_varint(&mut rest)?;
            ordinal = ordinal.wrapping_add(take_varint(&mut rest)?);
            [Some(ordinal)].into_iter().chain((0..length).map(|_| take_varint(&mut rest))).collect()
        })
    }
}
