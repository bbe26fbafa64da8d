//! Turns pieces of records into the tokens of `codec`.

use crate::codec::{self, Change, History, Slot, WIDTH, put_varint, token};
use crate::hashing::Map;

#[derive(Default)]
pub struct Encoder {
    history: History,
    slots: Map<u64, u32>,
    changes: Map<Change, usize>,
    /// The predicted pieces since the last token.
    pub run: u32,
    /// Tokens that have yet to be written.
    pub tokens: Vec<u8>,
}

impl Encoder {
    /// `call` keeps it apart from the pieces of other places in the program.
    #[inline(always)]
    pub fn piece(&mut self, kind: u32, call: u32, words: &[u32], has_more: bool) {
        let key = u64::from(call) << 32 | u64::from(codec::shape(kind, words.len(), has_more));
        let predicted = self.history.predicted();
        if let Some(change) = self.history.changes.get(predicted)
            && let Some(slot) = self.history.slots.get_mut(change.slot as usize)
            && slot.key == key
            && (0..words.len()).fold(0, |all, i| all | slot.words[i].wrapping_add(change.by[i]) ^ words[i])
                == 0
        {
            slot.words[..words.len()].copy_from_slice(words);
            self.history.follow(predicted);
            self.run += 1;
            if self.run == token::MAX_RUN {
                self.token(token::NOTHING);
            }
        } else {
            let mut all = [0; WIDTH];
            all[..words.len()].copy_from_slice(words);
            self.surprise(key, all);
        }
    }

    #[inline(never)]
    pub fn token(&mut self, what: u32) {
        put_varint(&mut self.tokens, what << token::RUN_BITS | std::mem::take(&mut self.run));
    }

    #[inline(never)]
    fn surprise(&mut self, key: u64, words: codec::Words) {
        let known = self.history.slots.len() as u32;
        let slot = *self.slots.entry(key).or_insert(known);
        if slot == known {
            self.history.slots.push(Slot { words: [0; WIDTH], key });
        }
        let last = std::mem::replace(&mut self.history.slots[slot as usize].words, words);
        let change = Change { by: std::array::from_fn(|i| words[i].wrapping_sub(last[i])), slot };
        let number = match self.changes.get(&change) {
            Some(&number) => {
                self.token(token::KNOWN + number as u32);
                number
            }
            None => self.spell(change, (slot == known).then_some(key as u32)),
        };
        self.history.correct(number);
        self.history.follow(number);
    }

    fn spell(&mut self, change: Change, new_shape: Option<u32>) -> usize {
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
