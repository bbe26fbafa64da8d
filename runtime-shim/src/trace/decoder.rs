//! Turns the tokens of a trace's body back into records, by making the same predictions as the writer.
//! `core/codec.rs` explains the tokens. Every function here gives `None` for bytes that are damaged.

use super::records::RecordReader;
use crate::codec::{self, Change, History, Slot, WIDTH, take_varint, token};
use crate::format::{self, kind};

enum Token<'a> {
    /// This many pieces came as predicted.
    Run(u32),
    /// A piece with a change that has occurred before, by the change's number.
    Known(usize),
    /// A piece with a new change, and the shape of its slot if that is new too.
    New(&'a Change, Option<u32>),
    /// The kind and the payload of a plain record.
    Plain(u32, &'a [u8]),
}

/// A plain record's first word and its payload.
fn take_plain<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let head = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
    Some((head, rest.split_off(..4 * (head >> 8) as usize)?))
}

/// Whether a plain record's payload is in the checksum. Cells change after they are committed, and padding
/// is never written.
fn is_summed(head: u32) -> bool {
    !matches!(head & 0xff, kind::PADDING | kind::CELLS)
}

/// Calls `visit` on each token, and checks them all against the header's `commit` field.
fn scan(body: &[u8], commit: u64, visit: impl FnMut(Token) -> Option<()>) -> Option<()> {
    (tokens(body, commit, visit)? == commit).then_some(())
}

/// The `commit` field with which `body` passes its check.
pub fn recommit(body: &[u8], commit: u64) -> Option<u64> {
    tokens(body, commit, |_| Some(()))
}

/// Calls `visit` on each token, and gives the `commit` field that they add up to. Of `commit`, it uses only
/// the count of the predicted pieces that follow the last token.
fn tokens(body: &[u8], commit: u64, mut visit: impl FnMut(Token) -> Option<()>) -> Option<u64> {
    let sum =
        |checksum, bytes: &[u8]| bytes.iter().fold(checksum, |sum, byte| format::mix(sum, (*byte).into()));
    let mut rest = body;
    let mut checksum = 0;
    let mut slots = 0;
    while !rest.is_empty() {
        let start = rest;
        let first = take_varint(&mut rest)?;
        visit(Token::Run(first & token::MAX_RUN))?;
        let token_kind = first >> token::RUN_BITS;
        if token_kind == token::CHANGE {
            let mut change =
                Change { by: [0; WIDTH], slot: take_varint(&mut rest).filter(|slot| *slot <= slots)? };
            let shape = if change.slot == slots { Some(take_varint(&mut rest)?) } else { None };
            slots += u32::from(shape.is_some());
            let mask = take_varint(&mut rest)?;
            for index in (0..WIDTH).filter(|index| mask >> index & 1 != 0) {
                change.by[index] = codec::unzigzag(take_varint(&mut rest)?);
            }
            visit(Token::New(&change, shape))?;
        } else if token_kind >= token::KNOWN {
            visit(Token::Known((token_kind - token::KNOWN) as usize))?;
        }
        checksum = sum(checksum, &start[..start.len() - rest.len()]);
        if token_kind == token::PLAIN {
            rest = body.get((body.len() - rest.len()).next_multiple_of(4)..)?;
            let (head, payload) = take_plain(&mut rest)?;
            checksum = sum(sum(checksum, &head.to_le_bytes()), if is_summed(head) { payload } else { &[] });
            visit(Token::Plain(head & 0xff, payload))?;
        }
    }
    let run = commit as u32 & token::MAX_RUN;
    visit(Token::Run(run))?;
    Some(codec::commit(body.len(), run, checksum))
}

/// Reads only the plain records, which describe the process. Gives about how many other records there are.
pub fn skim(body: &[u8], commit: u64, reader: &mut RecordReader) -> Option<u64> {
    let mut pieces = 0;
    scan(body, commit, |token| {
        match token {
            Token::Plain(kind, payload) => reader.plain(kind, payload)?,
            Token::Run(count) => pieces += u64::from(count),
            _ => pieces += 1,
        }
        Some(())
    })?;
    Some(pieces)
}

/// Reads the records that [`skim`] leaves out.
pub fn decode(body: &[u8], commit: u64, reader: &mut RecordReader) -> Option<()> {
    let mut decoder = Decoder { history: History::default(), unfinished: Vec::new(), reader };
    scan(body, commit, |token| {
        let history = &mut decoder.history;
        let (count, change) = match token {
            Token::Plain(..) => return Some(()),
            Token::Run(count) => (count, None),
            Token::Known(change) if change < history.changes.len() => (1, Some(change)),
            Token::Known(_) => return None,
            Token::New(change, shape) => {
                history.slots.extend(shape.map(|shape| Slot { words: [0; WIDTH], key: shape.into() }));
                (1, Some(history.add(*change)))
            }
        };
        if let Some(change) = change {
            history.correct(change);
        }
        decoder.follow(count)
    })?;
    decoder.unfinished.is_empty().then_some(())
}

struct Decoder<'a> {
    history: History,
    /// The words so far of a record that takes several pieces.
    unfinished: Vec<u32>,
    reader: &'a mut RecordReader,
}

impl Decoder<'_> {
    /// Applies the next `count` predicted changes, and hands each finished record to the reader.
    #[inline(never)]
    fn follow(&mut self, count: u32) -> Option<()> {
        for _ in 0..count {
            let number = self.history.predicted();
            self.history.follow(number);
            let change = self.history.changes.get(number)?;
            let slot = self.history.slots.get_mut(change.slot as usize)?;
            slot.words = std::array::from_fn(|index| slot.words[index].wrapping_add(change.by[index]));
            let [kind, length, has_more, ..] = slot.key.to_le_bytes();
            let mut words = slot.words.get(..length.into())?;
            if has_more != 0 || !self.unfinished.is_empty() {
                self.unfinished.extend(words);
                words = Some(&self.unfinished).filter(|record| record.len() <= format::MAX_RECORD_WORDS)?;
            }
            if has_more == 0 {
                self.reader.record(kind.into(), words)?;
                self.unfinished.clear();
            }
        }
        Some(())
    }
}
