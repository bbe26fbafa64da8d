//! The tests that set a function's cells, and the guards that let a stretch do without them.

use std::collections::BTreeMap;

use vali_model::{UseId, VarId, Watch};

use super::actions::{Actions, Batch};
use super::layout::Mark;
use super::stretches::Stretch;
use super::words::{Entry, Style};
use crate::lower::{BlockId, Form};

/// Locals whose bits don't overlap, so that one word can be tested against them all.
#[derive(Default)]
struct Bin {
    locals: Vec<String>,
    bits: u32,
}

/// Sorts locals, each given with its bits, into as few bins as it can. There is always a first.
#[derive(Default)]
struct Bins {
    bins: Vec<Bin>,
    placed: BTreeMap<String, usize>,
}

impl Bins {
    fn place(&mut self, local: String, bits: u32) -> usize {
        let bins = &mut self.bins;
        *self.placed.entry(local).or_insert_with_key(|local| {
            let index = bins.iter().position(|bin| bin.bits & bits == 0).unwrap_or(bins.len());
            bins.resize_with(bins.len().max(index + 1), Bin::default);
            bins[index].locals.push(local.clone());
            bins[index].bits |= bits;
            index
        })
    }

    fn values(&self) -> Vec<Option<String>> {
        let values = Vec::from_iter(self.bins.iter().map(|bin| Some(bin.locals.join(" | "))));
        if values.is_empty() { vec![None] } else { values }
    }
}

/// The entries of each bin's word.
type Entries = BTreeMap<usize, Vec<Entry>>;

impl Actions<'_> {
    fn style(&self) -> Style {
        match self.shared.style {
            Style::Assembly if self.lowered.form == Form::Expression => Style::Portable,
            style => style,
        }
    }

    fn place(&mut self, bins: &mut Bins, prefix: &str, variable: VarId) -> Option<usize> {
        Some(bins.place(self.bit_local(prefix, variable)?, self.layout.bits[variable]?.all()))
    }

    /// Leaves out the pairs whose variable has no bits, and gives their steps in `others`.
    fn entries(&mut self, marks: &[Mark], bins: &mut Bins, others: &mut Vec<String>) -> Entries {
        let mut entries = Entries::new();
        for mark in marks {
            match *mark {
                Mark::Cell(cell) => {
                    entries.entry(0).or_default().push(Entry::always(self.layout.first + cell))
                }
                Mark::Pair(id) => {
                    match self.place(bins, self.prefix(id), self.layout.function.uses[id].variable) {
                        Some(bin) => entries.entry(bin).or_default().extend(self.layout.entries(id)),
                        None => others.extend(self.mark_by_number(id)),
                    }
                }
            }
        }
        entries
    }

    /// A cell is written only while it is clear, so that threads share it without contention.
    fn mark_by_number(&mut self, id: UseId) -> Option<String> {
        let used = &self.layout.function.uses[id];
        let Watch::Cells { cell, first, count } = used.watch else { return None };
        let def = self.local(&format!("{}d", self.prefix(id)), used.variable);
        let cell = format!("{} + __vali_among({def} - {first}u, {count})", self.layout.first + cell);
        Some(format!("__vali_set_{}({cell})", if self.style() == Style::Unseen { "unseen" } else { "cell" }))
    }

    pub(super) fn mark(&mut self, marks: &[Mark]) -> Vec<String> {
        let (mut bins, mut steps) = (Bins::default(), Vec::new());
        let (entries, values) = (self.entries(marks, &mut bins, &mut steps), bins.values());
        for (bin, entries) in entries {
            steps.push(self.style().test(self.shared.words.add(entries), None, values[bin].as_deref()));
        }
        if steps.is_empty() || !marks.iter().all(|mark| self.stretches.skipped.contains(mark)) {
            return steps;
        }
        let is_known = format!("__builtin_constant_p(!__vali_is_set({}))", self.layout.first);
        vec![format!("({is_known} ? (void)0 : (void)({}))", steps.join(", "))]
    }

    /// For a branch that the compiler may do without a jump: the local that is to take 1 or 0 for its
    /// outcome, the tests that mark either one, and the other steps of each.
    pub fn mark_either(
        &mut self,
        yes: BlockId,
        no: BlockId,
    ) -> Option<(String, Vec<String>, [Vec<String>; 2])> {
        if self.style() == Style::Unseen
            || self.lowered.form == Form::Expression
            || !self.layout.is_short([yes, no])
        {
            return None;
        }
        let [Ok([taken]), Ok([other])] = [yes, no].map(|block| <[_; 1]>::try_from(self.batches(&[block])))
        else {
            return None;
        };
        let jumps = |block, batch: &Batch| !batch.steps.is_empty() && !self.layout.defines_integers(block);
        if jumps(yes, &taken) || jumps(no, &other) {
            return None;
        }
        let (mut bins, mut others) = (Bins::default(), Vec::new());
        let mut entries = [&other, &taken].map(|batch| self.entries(&batch.marks, &mut bins, &mut others));
        if !others.is_empty() || entries.iter().any(Entries::is_empty) {
            return None;
        }
        let (outcome, mut tests) = (self.local("e", yes), Vec::new());
        for (bin, value) in bins.values().into_iter().enumerate() {
            let [word, _] =
                entries.each_mut().map(|own| self.shared.words.add(own.remove(&bin).unwrap_or_default()));
            tests.push(self.style().test(word, Some(&outcome), value.as_deref()));
        }
        Some((outcome, tests, [taken.steps, other.steps]))
    }

    /// The condition under which the copy of a stretch may run, and the statements that it starts with.
    pub fn guard(&mut self, stretch: &Stretch) -> (String, String) {
        let (mut bins, mut entries) = (Bins::default(), Entries::from([(0, stretch.cells.clone())]));
        for (variable, own) in &stretch.entering {
            let bin = self.place(&mut bins, "", *variable).unwrap_or_default();
            entries.entry(bin).or_default().extend(own);
        }
        let values = bins.values();
        let mut terms = Vec::from_iter(
            entries
                .into_iter()
                .map(|(bin, own)| self.shared.words.guard(own, values[bin].as_deref().unwrap_or("1"))),
        );
        for &id in &stretch.uses {
            if self.gets_message[id] {
                let batch = self.local("m", self.layout.function.uses[id].variable);
                terms.push(format!("!({})", self.unlogged(id, &batch).0));
            }
        }
        let promise = |first: &u32| format!("if (!__vali_is_set({first})) __builtin_unreachable();");
        let condition = format!("__builtin_expect({}, 1)", terms.join(" && "));
        (self.at_run_time(&condition, "0"), stretch.leaves.values().map(promise).collect())
    }
}
