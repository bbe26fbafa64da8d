//! The values that a plan leaves open. Each has a list of *candidates*, which are C++ expressions, and a case
//! picks one candidate by its position.

use std::collections::{BTreeSet, HashSet};

/// The lengths for tests in which threads must overlap, the largest first. In the candidates of every length,
/// they come after those that the search tries.
pub const LARGE_LENGTHS: [&str; 3] = ["100000", "400", "40"];

/// For each input parameter of a plan, the position of the chosen candidate.
pub type ChoiceVector = Vec<usize>;

/// What an input parameter is for, which tells the search when to vary it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It bounds a loop, or counts the elements of a buffer or a message.
    Length,
    /// It is the destination or the source of a message.
    Peer,
    /// It is the length of all buffers whose needed length could not be inferred.
    UnknownCapacity,
    /// It gives the values in a buffer.
    Data,
    /// It says whether a pointer is null.
    Presence,
    Other,
}

/// A value worth trying, as a C++ expression.
#[derive(Clone)]
pub(super) struct Candidate {
    pub expression: String,
    differs_by_rank: bool,
}

impl Candidate {
    /// A candidate that is the same on all ranks.
    pub fn shared(expression: impl ToString) -> Candidate {
        Candidate { expression: expression.to_string(), differs_by_rank: false }
    }

    /// A candidate that is computed from `rank`.
    pub fn per_rank(expression: impl ToString) -> Candidate {
        Candidate { expression: expression.to_string(), differs_by_rank: true }
    }
}

pub(super) fn shared<E: ToString>(expressions: impl IntoIterator<Item = E>) -> Vec<Candidate> {
    expressions.into_iter().map(Candidate::shared).collect()
}

pub(super) fn per_rank<E: ToString>(expressions: impl IntoIterator<Item = E>) -> Vec<Candidate> {
    expressions.into_iter().map(Candidate::per_rank).collect()
}

#[derive(Clone, Debug)]
pub struct InputParameter {
    /// What it sets, such as `n` or `x[i]`. Recipes refer to it by this name.
    pub name: String,
    /// Its C++ type.
    pub ty: String,
    /// C++ expressions, which may use `rank`, `size` and the counters of loops. The first is the likeliest to be valid.
    pub candidates: Vec<String>,
    /// How many of the candidates the search tries. The rest are [`LARGE_LENGTHS`], or come from recipes.
    pub searched_count: usize,
    pub purpose: Purpose,
    /// The lines of the conditions that depend on it.
    pub decided_lines: BTreeSet<u32>,
    /// It sets every element of an array, in a loop, rather than a single value.
    pub is_element: bool,
    /// The positions of the candidates that are computed from `rank`.
    per_rank: BTreeSet<usize>,
}

impl InputParameter {
    /// A parameter for a single value that decides no condition. Repeated candidates are dropped.
    pub(super) fn new(
        name: &str,
        ty: &str,
        mut candidates: Vec<Candidate>,
        purpose: Purpose,
    ) -> InputParameter {
        let mut seen = HashSet::new();
        candidates.retain(|candidate| seen.insert(candidate.expression.clone()));
        let searched_count = candidates.len();
        if purpose == Purpose::Length {
            candidates.extend(shared(LARGE_LENGTHS));
        }
        InputParameter {
            name: name.into(),
            ty: ty.into(),
            per_rank: (0..searched_count).filter(|choice| candidates[*choice].differs_by_rank).collect(),
            candidates: candidates.into_iter().map(|candidate| candidate.expression).collect(),
            searched_count,
            purpose,
            decided_lines: BTreeSet::new(),
            is_element: false,
        }
    }

    /// Whether vali made the candidate at `choice` to give each rank a value of its own.
    pub fn differs_by_rank(&self, choice: usize) -> bool {
        self.per_rank.contains(&choice)
    }
}
