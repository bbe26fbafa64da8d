//! Turns a trace's committed bytes back into records. Every function gives `None` for bytes that are damaged.

use super::records::Reader;
use crate::codec::{self, Change, History, Slot, WIDTH, take_varint, token};
use crate::format::{self, kind};

enum Token<'a> {
    /// So many pieces that came as predicted.
    Run(u32),
    Known(usize),
    /// With its slot's shape, if that is new.
    New(&'a Change, Option<u32>),
    Plain(u32, &'a [u8]),
}

/// A plain record's first word and its payload.
fn take_plain<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let head = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
    Some((head, rest.split_off(..4 * (head >> 8) as usize)?))
}

/// Cells change after they are committed, and padding is never written.
fn is_summed(head: u32) -> bool {
    !matches!(head & 0xff, kind::PADDING | kind::CELLS)
}

/// Hands over each token, and checks them against the header's `commit` field.
fn scan(body: &[u8], commit: u64, visit: impl FnMut(Token) -> Option<()>) -> Option<()> {
    (tokens(body, commit, visit)? == commit).then_some(())
}

/// The `commit` field with which `body` passes its check.
pub fn recommit(body: &[u8], commit: u64, is_first_format: bool) -> Option<u64> {
    match is_first_format {
        true => Some((body.len() as u64 / 4) << 32 | u64::from(first_records(body, |_, _, _| Some(()))?)),
        false => tokens(body, commit, |_| Some(())),
    }
}

/// Gives the `commit` field that they add up to.
fn tokens(body: &[u8], commit: u64, mut visit: impl FnMut(Token) -> Option<()>) -> Option<u64> {
    let sum =
        |checksum, bytes: &[u8]| bytes.iter().fold(checksum, |sum, byte| format::mix(sum, (*byte).into()));
    let (mut rest, mut checksum, mut slots) = (body, 0, 0);
    while !rest.is_empty() {
        let start = rest;
        let first = take_varint(&mut rest)?;
        visit(Token::Run(first & token::MAX_RUN))?;
        let what = first >> token::RUN_BITS;
        if what == token::CHANGE {
            let mut change =
                Change { by: [0; WIDTH], slot: take_varint(&mut rest).filter(|own| *own <= slots)? };
            let shape = if change.slot == slots { Some(take_varint(&mut rest)?) } else { None };
            slots += u32::from(shape.is_some());
            let mask = take_varint(&mut rest)?;
            for index in (0..WIDTH).filter(|index| mask >> index & 1 != 0) {
                change.by[index] = codec::unzigzag(take_varint(&mut rest)?);
            }
            visit(Token::New(&change, shape))?;
        } else if what >= token::KNOWN {
            visit(Token::Known((what - token::KNOWN) as usize))?;
        }
        checksum = sum(checksum, &start[..start.len() - rest.len()]);
        if what == token::PLAIN {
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

/// Reads only the plain records, and gives about how many others there are.
pub fn skim(body: &[u8], commit: u64, reader: &mut Reader) -> Option<u64> {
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
pub fn decode(body: &[u8], commit: u64, reader: &mut Reader) -> Option<()> {
    let mut decoder = Decoder { history: History::default(), begun: Vec::new(), reader };
    scan(body, commit, |token| {
        let history = &mut decoder.history;
        let (count, change) = match token {
            Token::Plain(..) => return Some(()),
            Token::Run(count) => (count, None),
            Token::Known(change) => (1, Some(change).filter(|own| *own < history.changes.len())?.into()),
            Token::New(change, shape) => {
                history.slots.extend(shape.map(|shape| Slot { words: [0; WIDTH], key: shape.into() }));
                (1, Some(history.add(*change)))
            }
        };
        change.into_iter().for_each(|change| history.correct(change));
        decoder.follow(count)
    })?;
    decoder.begun.is_empty().then_some(())
}

struct Decoder<'a> {
    history: History,
    /// The pieces so far of a long record.
    begun: Vec<u32>,
    reader: &'a mut Reader,
}

impl Decoder<'_> {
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
            if has_more != 0 || !self.begun.is_empty() {
                self.begun.extend(words);
                words = Some(&self.begun).filter(|all| all.len() <= format::MAX_RECORD_WORDS)?;
            }
            if has_more == 0 {
                self.reader.record(kind.into(), words)?;
                self.begun.clear();
            }
        }
        Some(())
    }
}

/// Reads the first format, or with `skims` only what [`skim`] would. Gives how many records there are.
pub fn first_format(body: &[u8], commit: u64, reader: &mut Reader, skims: bool) -> Option<u64> {
    let mut count = 0;
    let checksum = first_records(body, |kind, payload, words| {
        count += 1;
        match kind {
            kind if format::is_plain(kind) => reader.plain(kind, payload),
            _ if skims => Some(()),
            kind => reader.record(kind, words),
        }
    })?;
    (checksum == commit as u32).then_some(count)
}

/// Hands over each record's kind, and its payload as bytes and as words. Gives their checksum.
fn first_records(mut body: &[u8], mut visit: impl FnMut(u32, &[u8], &[u32]) -> Option<()>) -> Option<u32> {
    let (mut checksum, mut words) = (0, Vec::new());
    while !body.is_empty() {
        let (head, payload) = take_plain(&mut body)?;
        words.clear();
        if is_summed(head) {
            words.extend(payload.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
        }
        checksum = words.iter().fold(format::mix(checksum, head), |sum, word| format::mix(sum, *word));
        visit(head & 0xff, payload, &words)?;
    }
    Some(checksum)
}
