//! Gives each def of a variable one of 32 bits. At run time a local holds the bit of the variable's latest
//! def. Where the bits of several variables don't overlap, one test of a mask serves them all:
//!
//! ```text
//! a has 3 defs: bits 0 to 2     b has 2 defs: bits 3 and 4     mask & (latest_a | latest_b)
//! ```

use std::cmp::Reverse;

use vali_model::{DefId, Function, Table, VarId, Watch};

/// The bits of one variable's defs. They may wrap around from bit 31 to bit 0, and overlap with another
/// variable's.
#[derive(Clone, Copy, Debug)]
pub struct DefBits {
    /// The variable's first def. Its others follow in order.
    pub first: DefId,
    /// How many defs it has.
    defs: u32,
    /// The bit of the first def.
    shift: u32,
}

impl DefBits {
    /// The bit of `def`. Defs that are a multiple of 32 apart share one.
    pub fn of(self, def: DefId) -> u32 {
        1u32.rotate_left(def.0 - self.first.0 + self.shift)
    }

    /// A C expression for the bit of a def that is known only at run time.
    pub fn of_text(self, def: &str) -> String {
        format!("1u << (({def} - {}u + {}) & 31)", self.first, self.shift)
    }

    /// The bits of all the variable's defs.
    pub fn all(self) -> u32 {
        (u32::MAX >> u32::BITS.saturating_sub(self.defs)).rotate_left(self.shift)
    }
}

/// Assigns the bits. A variable gets none if no use has cells for it, or if 32 bits can't tell the defs of
/// one use apart. Variables in the deepest loops come first, so that they are the least likely to overlap.
pub fn assign(function: &Function) -> Table<VarId, Option<DefBits>> {
    // The first def of each variable, and how many it has. The model lists a variable's defs together.
    let mut defs = function.variables.filled((DefId::default(), 0));
    for (id, def) in function.defs.entries() {
        let (first, count) = &mut defs[def.variable];
        if *count == 0 {
            *first = id;
        }
        *count += 1;
    }
    let mut fits = function.variables.filled(true);
    // Any def of a variable that threads write may arrive at any use.
    for variable in &function.concurrent {
        fits[*variable] = defs[*variable].1 <= u32::BITS;
    }
    let mut uses = Vec::new();
    for used in function.uses.iter() {
        if let Watch::Cells { count, .. } = used.watch {
            fits[used.variable] &= count <= u32::BITS;
            uses.push(used);
        }
    }
    uses.sort_by_key(|used| Reverse(function.depth(used.node)));

    let mut bits = function.variables.filled(None);
    let mut shift = 0;
    for variable in uses.iter().map(|used| used.variable).filter(|variable| fits[*variable]) {
        let (first, defs) = defs[variable];
        if bits[variable].is_none() {
            bits[variable] = Some(DefBits { first, defs, shift });
            shift = (shift + defs.min(u32::BITS)) % u32::BITS;
        }
    }
    bits
}
