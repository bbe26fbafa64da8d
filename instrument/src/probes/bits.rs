//! Gives each def of a variable a bit, so that one word can hold the latest defs of several variables.

use std::cmp::Reverse;

use vali_model::{DefId, Function, Id, Table, VarId, Watch};

/// The bits of one variable. They may wrap around the word, and overlap with another variable's.
#[derive(Clone, Copy, Debug)]
pub struct Bits {
    pub first: DefId,
    defs: u32,
    shift: u32,
}

impl Bits {
    /// With more defs than a word has bits, those that are far apart share one.
    pub fn of(self, def: DefId) -> u32 {
        1u32.rotate_left(def.0 - self.first.0 + self.shift)
    }

    /// The same as C, for a def that is known only at run time.
    pub fn of_text(self, def: &str) -> String {
        format!("1u << (({def} - {}u + {}) & 31)", self.first, self.shift)
    }

    pub fn all(self) -> u32 {
        (u32::MAX >> u32::BITS.saturating_sub(self.defs)).rotate_left(self.shift)
    }
}

/// A variable has none if no use has cells for it, or if bits can't tell the defs of one use apart.
/// Those of the deepest loops come first, so that they are the least likely to overlap.
pub fn assign(function: &Function) -> Table<VarId, Option<Bits>> {
    let mut defs = function.variables.filled((DefId::default(), 0));
    for (id, def) in function.defs.entries() {
        let (first, count) = &mut defs[def.variable];
        (*first, *count) = (DefId::at(id.index() - *count as usize), *count + 1);
    }
    let mut fits = function.variables.filled(true);
    // Any def of a variable that threads write may arrive at any use.
    function.concurrent.iter().for_each(|variable| fits[*variable] = defs[*variable].1 <= u32::BITS);
    let mut uses = Vec::new();
    for used in function.uses.iter() {
        if let Watch::Cells { count, .. } = used.watch {
            fits[used.variable] &= count <= u32::BITS;
            uses.push(used);
        }
    }
    uses.sort_by_key(|used| Reverse(function.depth(used.node)));

    let (mut bits, mut shift) = (function.variables.filled(None), 0);
    for variable in uses.iter().map(|used| used.variable).filter(|variable| fits[*variable]) {
        let (first, defs) = defs[variable];
        if bits[variable].is_none() {
            bits[variable] = Some(Bits { first, defs, shift });
            shift = (shift + defs.min(u32::BITS)) % u32::BITS;
        }
    }
    bits
}
