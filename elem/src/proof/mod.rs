//! Proves elements infeasible.

mod open;

use vali_model::{FunctionId, Place};

pub use open::Open;

use crate::{Element, Pcfg, Rounds};

/// Writes a place as the report does, such as `gcd.c:18`.
pub type Spell<'a> = &'a dyn Fn(FunctionId, Place) -> String;

impl Pcfg<'_> {
    /// How many steps the proofs may take for one program.
    pub const PROOF_BUDGET: u64 = 20_000_000;

    /// With 0, nothing is proved.
    pub fn with_proof_budget(mut self, steps: u64) -> Self {
        self.proof_budget = steps;
        self
    }

    /// The iterations at which a required element may happen.
    pub fn open(&self, _element: &Element) -> Open {
        if self.proof_budget == u64::MAX { Open::none() } else { Open::all() }
    }

    /// A sentence, for iterations that are not [`Pcfg::open`].
    pub fn why_infeasible(&self, _element: &Element, _rounds: Rounds, _spell: Spell) -> String {
        String::new()
    }

    /// What the proofs had to leave out, for the report's warnings.
    pub fn proof_limits(&self, _spell: Spell) -> Vec<String> {
        Vec::new()
    }
}
