//! The masks that make probes cheap. A probe has a 32-bit mask in the array `__vali_missing`, with a bit for
//! each def whose cells it has yet to set (see `def_bits`). It tests the mask against the bits of the latest
//! defs:
//!
//! ```c
//! if (__vali_missing[7] & latest_defs) __vali_miss(7, latest_defs);  /* sets the cells, clears the bits */
//! ```
//!
//! So once nothing new is covered, a probe is one test. It needs more masks and tests only where the bits of
//! its variables overlap. A table tells `__vali_miss` which cells each bit stands for.

use std::collections::{BTreeSet, HashMap};

/// Some bits of a mask, and the cell of the unit that they stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MaskEntry {
    pub bits: u32,
    pub cell: u32,
}

impl MaskEntry {
    /// The entry of a cell that is set whichever defs are the latest, such as a node's.
    pub fn always(cell: u32) -> MaskEntry {
        MaskEntry { bits: u32::MAX, cell }
    }
}

/// How probes are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeStyle {
    /// Two instructions, in which the compiler sees no branch, no call and no access to memory.
    Assembly,
    /// Plain C, for any compiler and processor.
    Portable,
    /// A call of a function that ThreadSanitizer doesn't watch. Threads race on masks and cells by design.
    HiddenFromSanitizer,
}

/// The masks of one unit.
#[derive(Default)]
pub struct Masks {
    /// The entries of each mask.
    entries: Vec<Vec<MaskEntry>>,
    /// The masks of the guards of fast paths, in order. A guard sets no cells. Its bits are cleared once
    /// probes have set the cells that they stand for.
    guards: Vec<usize>,
}

impl Masks {
    /// Adds a mask, and gives its index.
    pub fn add(&mut self, entries: Vec<MaskEntry>) -> usize {
        self.entries.push(entries);
        self.entries.len() - 1
    }

    /// Adds the mask of a fast path's guard. Gives the C condition that each of `entries` with a bit in
    /// `value` has its cell set.
    pub fn guard(&mut self, mut entries: Vec<MaskEntry>, value: &str) -> String {
        entries.sort_unstable();
        entries.dedup();
        let mask = self.add(entries);
        self.guards.push(mask);
        format!("!(*(volatile unsigned *)&__vali_missing[{mask}] & ({value}))")
    }

    /// The C arrays that `prelude/cells.h` reads. `__vali_entries` holds pairs of bits and a cell, and those
    /// of mask `m` start at `__vali_starts[m]`. A pair without bits names a guard that waits for one of those
    /// cells.
    pub fn tables(&self) -> String {
        let mut guards = HashMap::<u32, Vec<usize>>::new();
        for &guard in &self.guards {
            for entry in &self.entries[guard] {
                guards.entry(entry.cell).or_default().push(guard);
            }
        }
        let mut starts = String::from("0");
        let mut table = String::new();
        let mut count = 0;
        for (mask, entries) in self.entries.iter().enumerate() {
            let is_guard = self.guards.binary_search(&mask).is_ok();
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

impl ProbeStyle {
    /// The probe that tests `mask` against the C expression `value`, which is 1 if there is none. With an
    /// `offset`, which is 0 or 1 at run time, it tests the mask that much further on.
    pub fn test(self, mask: usize, offset: Option<&str>, value: Option<&str>) -> String {
        let index = offset.map_or(mask.to_string(), |offset| format!("{mask} + {offset}"));
        let bits = value.unwrap_or("1");
        match self {
            ProbeStyle::Assembly => assembly(mask, offset, value),
            ProbeStyle::Portable => format!(
                "(__builtin_expect(__vali_missing[{index}] & ({bits}), 0) ? __vali_miss({index}, {bits}) : (void)0)"
            ),
            ProbeStyle::HiddenFromSanitizer => format!("__vali_unseen({index}, {bits})"),
        }
    }
}

/// A test and a jump for x86-64. The slow path lies behind the section's other code. It steps over the red
/// zone, and calls `prelude/trampoline.h`, which keeps every register.
fn assembly(mask: usize, offset: Option<&str>, value: Option<&str>) -> String {
    let (test, bits, pushed) =
        if value.is_some() { ("testl", "%k[v]", "%q[v]") } else { ("testb", "$1", "$1") };
    let mut inputs = Vec::from_iter(value.map(|value| format!("[v]\"ri\"((int)({value}))")));
    let (test, index) = match offset {
        None => (format!("{test} {bits},__vali_missing+{}(%%rip)", 4 * mask), format!("push ${mask}")),
        Some(offset) => {
            inputs.push(format!("[o]\"r\"((unsigned long){offset})"));
            inputs.push("[m]\"r\"(__vali_missing)".into());
            (format!("{test} {bits},{}(%[m],%[o],4)", 4 * mask), format!("push %[o];addl ${mask},(%%rsp)"))
        }
    };
    format!(
        "({{__asm__ __volatile__ __inline__(\"{test};jnz 1f;2:.subsection 1;1:lea -128(%%rsp),%%rsp;\
         push {pushed};{index};call __vali_detour;jmp 2b;.previous\"::{});}})",
        inputs.join(",")
    )
}
