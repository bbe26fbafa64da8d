//! The writer's half of `codec`: turns pieces of records into tokens. A piece that comes as predicted costs
//! one comparison and writes nothing, which is the usual case in a loop.

use crate::codec::{self, Change, History, Slot, WIDTH, put_varint, token};
use crate::hashing::Map;

#[derive(Default)]
pub struct Encoder {
    history: History,
    /// The index in `history` of each slot, by its key, and of each change.
    slots: Map<u64, u32>,
    changes: Map<Change, usize>,
    /// The predicted pieces since the last token.
    pub run: u32,
    /// Tokens that have yet to be written.
    pub tokens: Vec<u8>,
}

impl Encoder {
    /// Encodes one piece. `call` keeps it apart from the pieces of other places in the program.
    #[inline(always)]
    pub fn piece(&mut self, kind: u32, call: u32, words: &[u32], has_more: bool) {
        let key = u64::from(call) << 32 | u64::from(codec::shape(kind, words.len(), has_more));
        let predicted = self.history.predicted();
        if let Some(change) = self.history.changes.get(predicted)
            && let Some(slot) = self.history.slots.get_mut(change.slot as usize)
            && slot.key == key
            && (0..words.len())
                .fold(0, |differences, i| differences | slot.words[i].wrapping_add(change.by[i]) ^ words[i])
                == 0
        {
            slot.words[..words.len()].copy_from_slice(words);
            self.history.follow(predicted);
            self.run += 1;
            if self.run == token::MAX_RUN {
                self.token(token::NOTHING);
            }
        } else {
            let mut padded = [0; WIDTH];
            padded[..words.len()].copy_from_slice(words);
            self.mispredicted(key, padded);
        }
    }

    /// Adds a token of this kind, which ends the present run.
    #[inline(never)]
    pub fn token(&mut self, token_kind: u32) {
        put_varint(&mut self.tokens, token_kind << token::RUN_BITS | std::mem::take(&mut self.run));
    }

    #[inline(never)]
    fn mispredicted(&mut self, key: u64, words: codec::Words) {
        let new_slot = self.history.slots.len() as u32;
        let slot = *self.slots.entry(key).or_insert(new_slot);
        if slot == new_slot {
            self.history.slots.push(Slot { words: [0; WIDTH], key });
        }
        let last = std::mem::replace(&mut self.history.slots[slot as usize].words, words);
        let change = Change { by: std::array::from_fn(|i| words[i].wrapping_sub(last[i])), slot };
        let number = match self.changes.get(&change) {
            Some(&number) => {
                self.token(token::KNOWN + number as u32);
                number
            }
            None => self.write_change(change, (slot == new_slot).then_some(key as u32)),
        };
        self.history.correct(number);
        self.history.follow(number);
    }

    /// Writes a change that is not known yet, and gives its number.
    fn write_change(&mut self, change: Change, new_shape: Option<u32>) -> usize {
        self.token(token::CHANGE);
        let mask = change.by.iter().rev().fold(0, |mask, by| mask << 1 | u32::from(*by != 0));
        let differences = change.by.into_iter().filter(|by| *by != 0).map(codec::zigzag);
        for number in [change.slot].into_iter().chain(new_shape).chain([mask]).chain(differences) {
            put_varint(&mut self.tokens, number);
        }
        let number = self.history.add(change);
        if number == 0 {
            self.changes.clear();
        }
        self.changes.insert(change, number);
        number
    }
}
