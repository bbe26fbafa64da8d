//! Strided intervals, which count how many messages or collectives may have come before a point.
//!
//! A loop that sends twice in each iteration has sent `0, 2, 4, ...` messages at its top. The stride keeps
//! that count apart from `1, 3, 5, ...`, so the first send never goes to the second of two receives.

use super::Truth;
use super::form::gcd;

/// The numbers from `low` to `high` in steps of `stride`, which is 0 for a single number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedInterval {
    pub low: i64,
    pub high: i64,
    stride: i64,
}

impl StridedInterval {
    /// A bound of this size is no bound.
    const UNBOUNDED: i64 = 1 << 36;
    pub const ZERO: Self = Self { low: 0, high: 0, stride: 0 };

    pub fn between(low: i64, high: i64) -> Self {
        Self { low, high, stride: (low < high).into() }
    }

    /// 1 if something holds, 0 if it doesn't, and either if it may.
    pub fn one_if(truth: Truth) -> Self {
        Self::between((truth == Truth::Yes).into(), (truth != Truth::No).into())
    }

    pub fn plus(self, other: Self) -> Self {
        let add = |bound: i64, more: i64| if bound.abs() == Self::UNBOUNDED { bound } else { bound + more };
        Self {
            low: add(self.low, other.low),
            high: add(self.high, other.high),
            stride: gcd(self.stride, other.stride),
        }
    }

    /// The smallest strided interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        let stride = gcd(gcd(self.stride, other.stride), (self.low - other.low).abs());
        Self { low: self.low.min(other.low), high: self.high.max(other.high), stride }
    }

    /// A hull that drops an upper bound which has risen, and a lower bound which has fallen below 0, so that
    /// the analysis of a loop ends.
    pub fn widened(self, new: Self) -> Self {
        let hull = self.hull(new);
        let high = if hull.high > self.high { Self::UNBOUNDED } else { hull.high };
        if hull.low < self.low.min(0) { Self::between(-Self::UNBOUNDED, high) } else { Self { high, ..hull } }
    }

    /// Whether the two may have a number in common.
    pub fn overlaps(self, other: Self) -> bool {
        let is_congruent =
            (self.low - other.low).checked_rem(gcd(self.stride, other.stride)).is_none_or(|rest| rest == 0);
        self.low <= other.high && other.low <= self.high && is_congruent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_counts_never_overlap_odd_ones() {
        let only = |count| StridedInterval::between(count, count);
        let even = StridedInterval::ZERO.widened(only(2));
        assert!(even.overlaps(only(1_000)) && even.plus(only(1)).overlaps(only(7).hull(only(8))));
        assert!(!even.overlaps(even.plus(only(1))) && !even.overlaps(only(-2)));
        assert!(even.plus(StridedInterval::one_if(Truth::Maybe)).overlaps(only(3)));
    }
}
