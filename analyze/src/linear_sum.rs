//! An integer expression as a sum of multiples of terms, so that two subscripts can be compared.
//! `subscripts` builds these from the code of an OpenMP region.
//!
//! ```text
//! 2 * i + n + 1   is   2 * DividedCounter(0) + 1 * Opaque(n) + 1,   if the threads divide the loop over i
//! ```

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::BitOr;

use vali_front::tree::Tree;

/// What makes a value differ from one evaluation to the next within a region, as a set of flags.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Variation(u8);

impl Variation {
    /// The empty set: the value is the same for all threads and iterations.
    pub const FIXED: Variation = Variation(0);
    /// The counter of a loop whose iterations are divided among the threads.
    pub const DIVIDED_LOOP: Variation = Variation(1);
    /// The counter of a loop whose iterations one thread runs in turn.
    pub const SERIAL_LOOP: Variation = Variation(2);
    /// The thread's number.
    pub const THREAD: Variation = Variation(4);
    /// A table, a quotient or a remainder, which may give the same value for different inputs.
    pub const MANY_TO_ONE: Variation = Variation(8);
    /// Anything that is not followed, such as a call's result or a variable that the region changes.
    pub const UNKNOWN: Variation = Variation(16);

    /// Whether it has any of these flags.
    pub fn has(self, flags: Variation) -> bool {
        self.0 & flags.0 != 0
    }
}

impl BitOr for Variation {
    type Output = Variation;

    fn bitor(self, other: Variation) -> Variation {
        Variation(self.0 | other.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    /// The counter of a divided loop, by its depth among the divided loops. So the counters of two
    /// `omp for` loops are the same term, whatever their names.
    DividedCounter(usize),
    /// The counter of any other loop, by that loop's scope.
    SerialCounter(usize),
    ThreadNumber,
    /// Any other value. Equal texts stand for equal values.
    Opaque(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinearSum {
    /// The multiple of each term, which is never 0.
    pub terms: BTreeMap<Term, i64>,
    pub constant: i64,
    pub variation: Variation,
}

impl LinearSum {
    pub fn of(term: Term, variation: Variation) -> LinearSum {
        LinearSum { terms: [(term, 1)].into(), constant: 0, variation }
    }

    /// `self + factor * other`.
    pub fn plus(mut self, other: &LinearSum, factor: i64) -> LinearSum {
        for (term, multiple) in &other.terms {
            let total = self.terms.entry(term.clone()).or_default();
            *total = total.wrapping_add(multiple.wrapping_mul(factor));
        }
        self.terms.retain(|_, multiple| *multiple != 0);
        let constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        LinearSum { terms: self.terms, constant, variation: self.variation | other.variation }
    }

    pub fn times(&self, factor: i64) -> LinearSum {
        LinearSum::default().plus(self, factor)
    }

    /// `self - other`, if that is a constant.
    pub fn distance_from(&self, other: &LinearSum) -> Option<i64> {
        (self.terms == other.terms).then(|| self.constant.wrapping_sub(other.constant))
    }

    /// The multiple of the counter of the divided loop at this depth.
    pub fn multiple_of_counter(&self, depth: usize) -> Option<i64> {
        self.terms.get(&Term::DividedCounter(depth)).copied()
    }

    /// Whether it is the thread's number, plus any constant.
    pub fn is_thread_number(&self) -> bool {
        self.terms.len() == 1 && self.terms.get(&Term::ThreadNumber) == Some(&1)
    }
}

/// The sums that have been worked out. Generated loop bounds can be pages long, and are asked for often.
#[derive(Default)]
pub struct SumCache(RefCell<HashMap<SumKey, LinearSum>>);

#[derive(PartialEq, Eq, Hash)]
pub struct SumKey {
    pub expression: *const Tree,
    pub region_scope: usize,
    /// How many more variables may be replaced by their values.
    pub hops_left: usize,
}

impl SumCache {
    /// The sum for `key`. `compute` may use the cache too.
    pub fn get_or_compute(&self, key: SumKey, compute: impl FnOnce() -> LinearSum) -> LinearSum {
        if let Some(sum) = self.0.borrow().get(&key) {
            return sum.clone();
        }
        let sum = compute();
        self.0.borrow_mut().insert(key, sum.clone());
        sum
    }
}
