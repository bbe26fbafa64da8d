//! The words that a unit's probes test, and the table that says which cells each stands for.
//!
//! A probe tests its word against the bits of the latest defs. A bit is set in the word until the cells
//! that it stands for are, so the program leaves its own code only for something new.

use std::collections::{BTreeSet, HashMap};

/// The bits of a word that stand for a cell of the unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub bits: u32,
    pub cell: u32,
}

impl Entry {
    pub fn always(cell: u32) -> Entry {
        Entry { bits: u32::MAX, cell }
    }
}

/// How probes are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Two instructions, in which the compiler sees no branch, no call and no access to memory.
    Assembly,
    Portable,
    /// Out of ThreadSanitizer's sight.
    Unseen,
}

#[derive(Default)]
pub struct Words {
    entries: Vec<Vec<Entry>>,
    /// The words that no probe clears: they follow the cells, and tell when a stretch has nothing left to set.
    guards: Vec<usize>,
}

impl Words {
    pub fn add(&mut self, entries: Vec<Entry>) -> usize {
        self.entries.push(entries);
        self.entries.len() - 1
    }

    /// Gives the condition that the cells of `entries` are set, as far as `value` has their bits.
    pub fn guard(&mut self, mut entries: Vec<Entry>, value: &str) -> String {
        entries.sort_unstable();
        entries.dedup();
        let word = self.add(entries);
        self.guards.push(word);
        format!("!(*(volatile unsigned *)&__vali_missing[{word}] & ({value}))")
    }

    /// The arrays that `marking.h` reads. An entry without bits names a guard that may have changed.
    pub fn tables(&self) -> String {
        let mut guards = HashMap::<u32, Vec<usize>>::new();
        for &guard in &self.guards {
            self.entries[guard].iter().for_each(|entry| guards.entry(entry.cell).or_default().push(guard));
        }
        let (mut starts, mut table, mut count) = (String::from("0"), String::new(), 0);
        for (word, entries) in self.entries.iter().enumerate() {
            let is_guard = self.guards.binary_search(&word).is_ok();
            let affected = entries.iter().filter(|_| !is_guard).filter_map(|entry| guards.get(&entry.cell));
            let affected = BTreeSet::from_iter(affected.flatten());
            table.extend(entries.iter().map(|entry| format!("{},{},", entry.bits as i32, entry.cell)));
            table.extend(affected.iter().map(|guard| format!("0,{guard},")));
            table.push('\n');
            count += 2 * (entries.len() + affected.len());
            starts += &format!(",{count}");
        }
        format!(
            "static int __vali_missing[] __asm__(\"__vali_missing\") __attribute__((__used__)) = {{{}0}};\n\
             static const int __vali_starts[] = {{{starts}}};\n\
             static const int __vali_entries[] = {{{table}0}};\n",
            "-1,".repeat(self.entries.len())
        )
    }
}

impl Style {
    /// The probe that tests `word` against `value`, which is 1 if there is none. With an `offset`, which
    /// is 0 or 1, it tests that much further on.
    pub fn test(self, word: usize, offset: Option<&str>, value: Option<&str>) -> String {
        let index = offset.map_or(word.to_string(), |offset| format!("{word} + {offset}"));
        let bits = value.unwrap_or("1");
        match self {
            Style::Assembly => assembly(word, offset, value),
            Style::Portable => format!(
                "(__builtin_expect(__vali_missing[{index}] & ({bits}), 0) ? __vali_miss({index}, {bits}) : (void)0)"
            ),
            Style::Unseen => format!("__vali_unseen({index}, {bits})"),
        }
    }
}

/// The detour lies behind the section's other code. It steps over the red zone, and keeps every register.
fn assembly(word: usize, offset: Option<&str>, value: Option<&str>) -> String {
    let (test, bits, pushed) =
        if value.is_some() { ("testl", "%k[v]", "%q[v]") } else { ("testb", "$1", "$1") };
    let mut inputs = Vec::from_iter(value.map(|value| format!("[v]\"ri\"((int)({value}))")));
    let (test, index) = match offset {
        None => (format!("{test} {bits},__vali_missing+{}(%%rip)", 4 * word), format!("push ${word}")),
        Some(offset) => {
            inputs.push(format!("[o]\"r\"((unsigned long){offset})"));
            inputs.push("[m]\"r\"(__vali_missing)".into());
            (format!("{test} {bits},{}(%[m],%[o],4)", 4 * word), format!("push %[o];addl ${word},(%%rsp)"))
        }
    };
    format!(
        "({{__asm__ __volatile__ __inline__(\"{test};jnz 1f;2:.subsection 1;1:lea -128(%%rsp),%%rsp;\
         push {pushed};{index};call __vali_detour;jmp 2b;.previous\"::{});}})",
        inputs.join(",")
    )
}
