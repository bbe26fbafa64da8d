//! The hash tables of the proofs. Their seed is fixed, since the order of iteration can decide where the
//! budget runs out, and a report must give the same verdicts every time.

use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;

pub type Map<K, V> = HashMap<K, V, FixedState>;
pub type Set<T> = HashSet<T, FixedState>;

/// Gives each distinct value a number, counting from 0 in the order of insertion.
pub type Interner<T> = indexmap::IndexSet<T, FixedState>;
