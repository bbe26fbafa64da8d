//! Walks memory whose type is not known, and tells the strings and the pointers in it.

use std::ops::Range;

use super::{Keep, WORD, Walker};
use crate::unit::state::types::NumberKind;
use crate::unit::state::value::{Key, Value, bytes_word};

impl Walker<'_> {
    /// The end of the C string at the start of `range`, after its zero byte. It is the start if there is no string.
    pub(super) fn end_of_string(&self, range: Range<u64>) -> u64 {
        let is_text = |at: &u64| {
            matches!(self.image.bytes(*at, 1), Some([b'\t' | b'\n' | b'\r' | b' '..=0xA4 | 0xA6..]))
        };
        let end = range.clone().find(|at| !is_text(at));
        end.filter(|end| *end > range.start && self.image.bytes(*end, 1) == Some(&[0]))
            .map_or(range.start, |end| end + 1)
    }

    /// Whether a word among bytes is taken for a pointer. No number that programs use lies among the same values.
    fn is_pointer(&self, word: u64) -> bool {
        let is_in_program = self.types.global_at(word).is_some()
            || self.types.symbol_at(word).is_some()
            || self.types.static_functions.contains_key(&word);
        self.image.block_at(word).is_some()
            || is_in_program
            || word >> 32 > 0 && self.image.bytes(word, 1).is_some()
    }

    /// The runs of bytes and the pointers in `range`, by their offsets from `origin`. A short string can look like a
    /// pointer, and is taken for a string if `is_text` says that the bytes are declared as characters.
    pub(super) fn bytes(
        &mut self,
        range: Range<u64>,
        origin: u64,
        keep: Keep,
        is_text: bool,
    ) -> Vec<(Key, Value)> {
        let key = |address: u64| Key::Index(address as i64 - origin as i64);
        let mut items = Vec::new();
        for target in self.ownership.targets_in(range.clone()).to_vec() {
            let label = self.ownership.take_label(target);
            items.extend(label.map(|_| (key(target), Value { label, ..Value::word("_") })));
        }
        let string = if self.is_before() { origin..self.end_of_string(origin..range.end) } else { 0..0 };
        let passed = self.first_passed(range.clone()).filter(|_| self.is_before()).unwrap_or(u64::MAX);
        for part in Vec::from_iter(self.image.parts_of(range)) {
            let mut runs = Vec::<Range<u64>>::new();
            let mut at = part.start;
            while at < part.end && !self.is_too_large {
                let word = self
                    .image
                    .word(at)
                    .filter(|word| at % WORD == 0 && at + WORD <= part.end && self.is_pointer(*word));
                if let Some(pointer) = word.filter(|_| !(is_text && string.contains(&at))) {
                    let is_followed = keep == Keep::Deep || self.is_used(at..at + WORD);
                    let value = is_followed
                        .then(|| self.within("[]", |walker| walker.pointer(pointer, None, false, keep)));
                    items.extend(value.flatten().map(|value| (key(at), value)));
                    at += WORD;
                    continue;
                }
                if string.contains(&at)
                    || self.keeps(at..at + 1, if at >= passed { Keep::Whole } else { keep })
                {
                    match runs.last_mut().filter(|run| run.end == at) {
                        Some(run) => run.end += 1,
                        None => runs.push(at..at + 1),
                    }
                }
                at += 1;
            }
            for run in runs {
                let bytes = self.image.bytes(run.start, run.end - run.start).unwrap_or_default();
                if self.is_before() {
                    items.push((key(run.start), Value::word(bytes_word(bytes))));
                } else {
                    let marks = self.within("[]", |walker| {
                        Vec::from_iter(run.clone().map(|at| walker.number(at..at + 1, NumberKind::Unsigned)))
                    });
                    items.extend(run.zip(marks).filter_map(|(at, mark)| Some((key(at), mark?))));
                }
            }
        }
        items
    }
}
