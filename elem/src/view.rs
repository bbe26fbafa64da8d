//! The user's options that decide which elements are required: `-n`, `-k`, `--context`, roles and the like.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use vali_model::{Function, Rank};

use crate::Site;

#[derive(Clone, Debug)]
pub struct View {
    /// The job size whose ranks own the elements. `None` folds all ranks into one.
    pub ranks: Option<u32>,
    /// A site in `d` loops is required at iterations 1 to `k^d`.
    pub k: u32,
    /// The most loops that count towards a site's `d`.
    pub max_depth: u32,
    /// How many callers tell sites apart.
    pub context: usize,
    /// The user's statements of which ranks run which functions. They need `ranks`.
    pub roles: Vec<RankRole>,
    /// How many steps the proofs of infeasibility may take. With 0, nothing is proved.
    pub proof_budget: u64,
}

impl Default for View {
    fn default() -> Self {
        View {
            ranks: None,
            k: 2,
            max_depth: 3,
            context: 1,
            roles: Vec::new(),
            proof_budget: View::DEFAULT_PROOF_BUDGET,
        }
    }
}

impl View {
    pub const MAX_K: u32 = 1_000;
    pub const MAX_RANKS: u32 = 4_096;
    pub const DEFAULT_PROOF_BUDGET: u64 = 20_000_000;
    /// The most iterations that one site may be required at.
    pub const MAX_ITERATIONS: u32 = 1_000_000;

    /// Fails with a message for the user if an option is out of range.
    pub fn check(&self) -> Result<()> {
        ensure!((1..=Self::MAX_K).contains(&self.k), "-k must be from 1 to {}", Self::MAX_K);
        ensure!((1..=32).contains(&self.max_depth), "--max-depth must be from 1 to 32");
        ensure!(self.context <= Site::MAX_CONTEXT, "--context must be from 0 to {}", Site::MAX_CONTEXT);
        let ranks = self.ranks.unwrap_or(1);
        ensure!(
            (1..=Self::MAX_RANKS).contains(&ranks),
            "-n must be from 1 to {}; leave it out to fold ranks",
            Self::MAX_RANKS
        );
        for role in &self.roles {
            let ranks = self.ranks.with_context(|| format!("the role of {} needs -n", role.function))?;
            ensure!(
                role.ranks.iter().all(|rank| rank.0 < ranks),
                "the role of {} names a rank outside -n {ranks}",
                role.function
            );
        }
        Ok(())
    }

    /// The `rank` field of an element that this rank covers. It is `None` where ranks are folded.
    pub fn owner(&self, rank: Rank) -> Option<Rank> {
        self.ranks.map(|_| rank)
    }

    /// Whether a run with `size` ranks counts towards coverage.
    pub fn counts(&self, size: u32) -> bool {
        self.ranks.is_none_or(|ranks| ranks == size)
    }
}

/// The user's statement of which ranks run a function, written `worker(1,2)`. It overrides the inference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankRole {
    pub function: String,
    pub ranks: BTreeSet<Rank>,
}

impl RankRole {
    pub fn names(&self, function: &Function) -> bool {
        self.function == function.name || self.function == function.short_name()
    }
}

impl FromStr for RankRole {
    type Err = String;

    fn from_str(text: &str) -> Result<RankRole, String> {
        let parse = || {
            let (function, ranks) = text.trim().strip_suffix(')')?.split_once('(')?;
            let ranks =
                ranks.split(',').map(|rank| rank.trim().parse().ok().map(Rank)).collect::<Option<_>>()?;
            Some(RankRole { function: function.trim().into(), ranks })
        };
        parse().ok_or_else(|| "a role is a function and its ranks, such as \"worker(1,2)\"".into())
    }
}
