//! The groups of ranks that the rank inference analyses one at a time. With `-n`, each rank is a group.

use vali_model::Rank;

use super::value::AbstractValue;
use crate::View;

/// The folded view analyses each of these first ranks alone, and all later ones together.
const SEPARATE_RANKS: u32 = 8;

/// Ranks that are analysed together.
#[derive(Clone, Copy)]
pub struct RankGroup {
    /// The rank that the group's elements belong to. It is `None` where ranks are folded.
    pub owner: Option<Rank>,
    /// What `MPI_Comm_rank` and `MPI_Comm_size` give for the world.
    pub rank: AbstractValue,
    pub size: AbstractValue,
}

impl RankGroup {
    fn new(owner: Option<Rank>, rank: AbstractValue, size: AbstractValue) -> RankGroup {
        RankGroup { owner, rank: rank.depending_on_rank(true), size: size.depending_on_rank(true) }
    }

    /// Groups that together hold every rank of every job that the view counts.
    pub fn all(view: &View) -> Vec<RankGroup> {
        let fixed = |rank: u32, size: u32| {
            RankGroup::new(
                Some(Rank(rank)),
                AbstractValue::exactly(rank.into()),
                AbstractValue::exactly(size.into()),
            )
        };
        let folded = |first: u32| {
            let rank = if first < SEPARATE_RANKS { AbstractValue::exactly } else { AbstractValue::at_least };
            RankGroup::new(None, rank(first.into()), AbstractValue::at_least(i128::from(first) + 1))
        };
        match view.ranks {
            Some(size) => (0..size).map(|rank| fixed(rank, size)).collect(),
            None => (0..=SEPARATE_RANKS).map(folded).collect(),
        }
    }
}
