//! How often something may have happened.

use super::Truth;
use super::form::gcd;

/// The numbers from `low` to `high` in steps of `step`, which is 0 for a single one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub low: i64,
    pub high: i64,
    step: i64,
}

impl Span {
    /// A bound that is this far is no bound.
    pub const FAR: i64 = 1 << 36;
    pub const ZERO: Span = Span { low: 0, high: 0, step: 0 };

    pub fn between(low: i64, high: i64) -> Span {
        Span { low, high, step: (low < high).into() }
    }

    /// 1 if it holds, and 0 if not.
    pub fn of(truth: Truth) -> Span {
        Span::between((truth == Truth::Yes).into(), (truth != Truth::No).into())
    }

    pub fn plus(self, other: Span) -> Span {
        let add = |a: i64, b: i64| if a.abs() == Span::FAR { a } else { a + b };
        Span {
            low: add(self.low, other.low),
            high: add(self.high, other.high),
            step: gcd(self.step, other.step),
        }
    }

    pub fn hull(self, other: Span) -> Span {
        let step = gcd(gcd(self.step, other.step), (self.low - other.low).abs());
        Span { low: self.low.min(other.low), high: self.high.max(other.high), step }
    }

    pub fn widened(self, new: Span) -> Span {
        let hull = self.hull(new);
        let high = if hull.high > self.high { Span::FAR } else { hull.high };
        if hull.low < self.low.min(0) { Span::between(-Span::FAR, high) } else { Span { high, ..hull } }
    }

    pub fn meets(self, other: Span) -> bool {
        let is_in_step =
            (self.low - other.low).checked_rem(gcd(self.step, other.step)).is_none_or(|rest| rest == 0);
        self.low <= other.high && other.low <= self.high && is_in_step
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_counts_never_meet_odd_ones() {
        let one = |count| Span::between(count, count);
        let even = Span::ZERO.widened(one(2));
        assert!(even.meets(one(1_000)) && even.plus(one(1)).meets(one(7).hull(one(8))));
        assert!(!even.meets(even.plus(one(1))) && !even.meets(one(-2)));
        assert!(even.plus(Span::of(Truth::Maybe)).meets(one(3)));
    }
}
