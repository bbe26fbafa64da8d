//! The prediction by which a trace stays small. The writer and the reader both keep a [`History`] and update
//! it alike, so only a wrong prediction has to be written.
//!
//! A record is cut into *pieces* of up to [`WIDTH`] words. A *slot* holds the latest piece of one kind from
//! one MPI call in the source, and a new piece is taken as a [`Change`] to its slot. Counters change alike in
//! every iteration of a loop, so there are few distinct changes, and the last two changes predict the next.
//!
//! ```text
//! tags sent by one call:  7   8   9   10  11
//! changes:                +7  +1  +1  +1  +1    once the pattern is learnt, only a count is written
//! ```

pub const WIDTH: usize = 16;
pub type Words = [u32; WIDTH];

/// A token is a varint. Its low bits count the pieces before it that came as predicted, which is a *run*.
/// The other bits are one of the kinds below.
pub mod token {
    pub const RUN_BITS: u32 = 4;
    /// It bounds the work that a byte of trace can ask of a reader.
    pub const MAX_RUN: u32 = (1 << RUN_BITS) - 1;

    /// The token only ends a run.
    pub const NOTHING: u32 = 0;
    /// A new change: its slot, which is followed by its shape if it is new too; a mask of the words that
    /// change; and the difference of each, zigzagged. All are varints.
    pub const CHANGE: u32 = 1;
    /// Zeros up to a multiple of four bytes, and then a record as it is.
    pub const PLAIN: u32 = 2;
    /// `KNOWN + n` is the known change with the number `n`.
    pub const KNOWN: u32 = 3;
}

/// Once there are this many changes, all are forgotten, which bounds the memory of writer and reader.
const MAX_CHANGES: usize = 1 << 14;

/// A piece's *shape*: its kind in the low byte, its length in the next, and then whether its record goes on.
pub fn shape(kind: u32, length: usize, has_more: bool) -> u32 {
    kind | (length as u32) << 8 | u32::from(has_more) << 16
}

pub struct Slot {
    pub words: Words,
    /// The shape of its pieces in the low half. The high half is the call, which only the writer knows.
    pub key: u64,
}

/// The difference between a piece and the one before it in its slot, word by word.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Change {
    pub by: Words,
    pub slot: u32,
}

pub struct History {
    pub slots: Vec<Slot>,
    pub changes: Vec<Change>,
    /// For each context, the change that came next the last time.
    next: Box<[u16; MAX_CHANGES]>,
    /// A hash of the last two changes.
    context: usize,
    /// The last change.
    latest: usize,
}

impl Default for History {
    fn default() -> History {
        History {
            slots: Vec::new(),
            changes: Vec::new(),
            next: Box::new([0; MAX_CHANGES]),
            context: 0,
            latest: 0,
        }
    }
}

impl History {
    /// The number of the change that is expected. There may be no such change.
    #[inline(always)]
    pub fn predicted(&self) -> usize {
        self.next[self.context % MAX_CHANGES].into()
    }

    /// Notes that this change has occurred.
    #[inline(always)]
    pub fn follow(&mut self, change: usize) {
        self.context = change + 130 * self.latest;
        self.latest = change;
    }

    /// Makes `change` the prediction in the present context. Call it before following a change that was
    /// not predicted.
    pub fn correct(&mut self, change: usize) {
        self.next[self.context % MAX_CHANGES] = change as u16;
    }

    /// Adds a new change and gives its number. That is 0 if all others have just been forgotten.
    pub fn add(&mut self, change: Change) -> usize {
        if self.changes.len() == MAX_CHANGES {
            self.changes.clear();
        }
        self.changes.push(change);
        self.changes.len() - 1
    }
}

/// Maps 0, -1, 1, -2… to 0, 1, 2, 3…, so that a small negative difference is a short varint too.
pub fn zigzag(difference: u32) -> u32 {
    difference << 1 ^ (difference as i32 >> 31) as u32
}

pub fn unzigzag(number: u32) -> u32 {
    number >> 1 ^ (number & 1).wrapping_neg()
}

/// Appends a number seven bits at a time, the lowest first. The top bit of a byte says that more follow.
pub fn put_varint(bytes: &mut Vec<u8>, mut number: u32) {
    while number > 0x7f {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.split_off_first()?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte <= 0x7f {
            return Some(number);
        }
    }
    None
}

/// The header's commit field. Its high half counts the bytes of tokens. Its low half has `run`, the count of
/// the predicted pieces after those tokens, below a checksum of the tokens and of `run`.
#[inline(always)]
pub fn commit(bytes: usize, run: u32, checksum: u32) -> u64 {
    (bytes as u64) << 32 | u64::from((checksum ^ run << token::RUN_BITS) & !token::MAX_RUN | run)
}
