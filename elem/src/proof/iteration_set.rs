//! Sets of pairs `(i, j)` of a send's iteration and a receive's. A loop element may have a million pairs, so
//! a set is intersected, united and counted without being listed.
//!
//! ```text
//!        j=1 2 3 4
//! i=1      . x . .     "the i-th message goes to the (i+1)-th receive" is three rows of bits,
//! i=2      . . x .     or for long loops the band 1 <= j - i <= 1
//! i=3      . . . x
//! ```

use std::ops::RangeInclusive;

use crate::{End, Graph, IterationPair};

/// So many iterations have a bit each. The last bit stands for all later iterations too.
pub const TRACKED_ITERATIONS: u32 = 64;

/// A difference between iterations that is so large that it is no bound.
const UNBOUNDED: i64 = 1 << 40;

/// A set of iterations of one site: bit `n - 1` stands for the `n`th.
pub type IterationBits = u64;

fn bit_of(iteration: u32) -> IterationBits {
    1 << (iteration.clamp(1, TRACKED_ITERATIONS) - 1)
}

/// The iterations whose item is true. The last item stands for all later iterations too.
pub fn bits_where(items: impl DoubleEndedIterator<Item = bool>) -> IterationBits {
    let mut backwards = items.rev().peekable();
    let later = if backwards.peek() == Some(&true) { !0 } else { 0 };
    backwards.fold(later, |later, holds| later << 1 | IterationBits::from(holds))
}

/// How many iterations of a site the proofs tell apart: the required ones that fit into [`IterationBits`],
/// and one more that stands for all the rest.
pub fn counted_iterations(graph: &Graph, end: End) -> usize {
    graph.iterations(&end.site).clamp(1, TRACKED_ITERATIONS - 1) as usize + 1
}

/// Whether more iterations of a site are required than have a bit to themselves.
pub fn has_untracked_iterations(graph: &Graph, end: End) -> bool {
    graph.iterations(&end.site) >= TRACKED_ITERATIONS
}

/// The iterations at which one site may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SiteIterations {
    pub bits: IterationBits,
    /// No iteration is above this. It bounds those that the last bit stands for.
    pub highest: u32,
}

impl SiteIterations {
    pub const ANY: SiteIterations = SiteIterations { bits: !0, highest: u32::MAX };

    pub fn union(self, other: SiteIterations) -> SiteIterations {
        SiteIterations { bits: self.bits | other.bits, highest: self.highest.max(other.highest) }
    }
}

/// A set of pairs of a send's iteration `i` and a receive's `j`. A pair is in it if it passes all four
/// fields. For an element that lacks a send or a receive, that end is at iteration 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IterationSet {
    /// For each `i`, its `j`s. The last row stands for all later ones.
    rows: Vec<IterationBits>,
    highest_send: u32,
    highest_receive: u32,
    /// The least and the most that `j - i` can be.
    band: (i64, i64),
}

impl IterationSet {
    pub fn all() -> IterationSet {
        IterationSet::from_rows(vec![!0])
    }

    pub fn none() -> IterationSet {
        IterationSet { rows: vec![0], highest_send: 0, highest_receive: 0, band: (UNBOUNDED, -UNBOUNDED) }
    }

    pub(crate) fn from_rows(mut rows: Vec<IterationBits>) -> IterationSet {
        while matches!(rows[..], [.., before, last] if before == last) {
            rows.pop();
        }
        IterationSet {
            rows,
            highest_send: u32::MAX,
            highest_receive: u32::MAX,
            band: (-UNBOUNDED, UNBOUNDED),
        }
    }

    /// Every iteration of `send` with every iteration of `receive`.
    pub(crate) fn product(send: SiteIterations, receive: SiteIterations) -> IterationSet {
        // From this iteration on, all of the send's bits are equal.
        let last_row = TRACKED_ITERATIONS - send.bits.leading_zeros().max(send.bits.leading_ones()) + 1;
        let row = |i| if send.bits & bit_of(i) == 0 { 0 } else { receive.bits };
        IterationSet {
            highest_send: send.highest,
            highest_receive: receive.highest,
            ..IterationSet::from_rows((1..=last_row).map(row).collect())
        }
    }

    /// The pairs whose `j - i` is from `least` to `most`.
    pub(crate) fn band(least: i64, most: i64) -> IterationSet {
        IterationSet { band: (least, most), ..IterationSet::all() }
    }

    fn combine_rows(
        &self,
        other: &Self,
        combine: impl Fn(IterationBits, IterationBits) -> IterationBits,
    ) -> Self {
        let sends = 1..=self.rows.len().max(other.rows.len()) as u32;
        IterationSet::from_rows(sends.map(|i| combine(self.row(i), other.row(i))).collect())
    }

    pub(crate) fn intersection(&self, other: &IterationSet) -> IterationSet {
        IterationSet {
            highest_send: self.highest_send.min(other.highest_send),
            highest_receive: self.highest_receive.min(other.highest_receive),
            band: (self.band.0.max(other.band.0), self.band.1.min(other.band.1)),
            ..self.combine_rows(other, |left, right| left & right)
        }
    }

    /// All the pairs of either set. Beyond the tracked iterations it may hold more, which only proves less.
    pub(crate) fn union(&self, other: &IterationSet) -> IterationSet {
        if other.is_empty() {
            return self.clone();
        }
        if self.is_empty() {
            return other.clone();
        }
        IterationSet {
            highest_send: self.highest_send.max(other.highest_send),
            highest_receive: self.highest_receive.max(other.highest_receive),
            band: (self.band.0.min(other.band.0), self.band.1.max(other.band.1)),
            ..self.combine_rows(other, |left, right| left | right)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count_up_to(u32::MAX, u32::MAX) == 0
    }

    /// The receive's iterations that may go with the send's `i`th. If `i` is 0, which means no iteration in
    /// particular, the first bit says whether the set has any pair.
    pub(crate) fn receives(&self, i: u32) -> IterationBits {
        if i == 0 { IterationBits::from(!self.is_empty()) } else { self.row(i) }
    }

    fn row(&self, i: u32) -> IterationBits {
        self.rows[(i as usize).min(self.rows.len()) - 1]
    }

    /// Whether the set has this pair. If both iterations are 0, whether it has any.
    pub fn contains(&self, pair: IterationPair) -> bool {
        if pair == IterationPair::default() {
            return !self.is_empty();
        }
        let (i, j) = (pair.send.0.max(1), pair.receive.0.max(1));
        self.row(i) & bit_of(j) != 0 && self.receive_range(i, u32::MAX).contains(&j.into())
    }

    /// How many of `last.all()` the set has.
    pub fn count(&self, last: IterationPair) -> u64 {
        if last == IterationPair::default() {
            self.contains(last).into()
        } else {
            self.count_up_to(last.send.0.max(1), last.receive.0.max(1))
        }
    }

    /// The pairs of `last.all()` that the set has, in the same order.
    pub fn within(&self, last: IterationPair) -> impl Iterator<Item = IterationPair> + '_ {
        let rows = if self.count(last) == 0 { 0 } else { last.send.0.max(1) };
        // An end that the element lacks goes back to iteration 0.
        let pair_at = move |i: u32, j: u32| IterationPair::new(i.min(last.send.0), j.min(last.receive.0));
        (1..=rows).flat_map(move |i| {
            let (first, mut end) = self.receive_range(i, last.receive.0.max(1)).into_inner();
            if self.row(i) & bit_of(TRACKED_ITERATIONS) == 0 {
                end = end.min(TRACKED_ITERATIONS.into());
            }
            let receives = if last == IterationPair::default() { 1..=1 } else { first..=end };
            receives.map(move |j| pair_at(i, j as u32)).filter(|pair| self.contains(*pair))
        })
    }

    /// The `j`s up to `last` that the band and the highest iterations leave for `i`.
    fn receive_range(&self, i: u32, last: u32) -> RangeInclusive<i64> {
        let end = if i > self.highest_send { 0 } else { last.min(self.highest_receive) };
        (i64::from(i) + self.band.0).max(1)..=(i64::from(i) + self.band.1).min(end.into())
    }

    /// Each run of set bits in a row is a rectangle of pairs. This adds up their parts inside the band.
    fn count_up_to(&self, last_send: u32, last_receive: u32) -> u64 {
        let last_send = last_send.min(self.highest_send);
        let last_receive = last_receive.min(self.highest_receive);
        let mut count = 0;
        for (i, &row) in (1..=last_send).zip(&self.rows) {
            let sends = (i, if i as usize == self.rows.len() { last_send } else { i });
            let mut rest = row;
            while rest != 0 {
                let low = rest.trailing_zeros();
                let high = low + (rest >> low).trailing_ones();
                let receives =
                    (low + 1, if high == TRACKED_ITERATIONS { last_receive } else { high.min(last_receive) });
                let up_to = |gap| pairs_up_to_gap(sends, receives, gap);
                count += (up_to(self.band.1) - up_to(self.band.0 - 1)).max(0);
                rest = rest.checked_shr(high).map_or(0, |rest| rest << high);
            }
        }
        count.try_into().unwrap_or(u64::MAX)
    }
}

/// How many pairs of a rectangle have `j - i <= gap`. `sends` and `receives` are its first and last `i` and
/// `j`. The count is a signed sum of four triangles, one at each corner.
fn pairs_up_to_gap(sends: (u32, u32), receives: (u32, u32), gap: i64) -> i128 {
    if receives.0 > receives.1 {
        return 0;
    }
    let triangle = |i: i128, j: i128| {
        let side = (i + i128::from(gap) - j + 1).max(0);
        side * (side + 1) / 2
    };
    let from_receive = |j: i128| triangle(sends.1.into(), j) - triangle(i128::from(sends.0) - 1, j);
    from_receive(receives.0.into()) - from_receive(i128::from(receives.1) + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_lists_agree_with_trying_every_pair() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let [sends, receives, others] = [(); 3].map(|()| SiteIterations {
                bits: random.u64(..) | !0 << random.u32(..64),
                highest: random.u32(1..120),
            });
            let gap = random.i64(-9..9);
            let set = IterationSet::product(sends, receives).intersection(&IterationSet::band(gap, gap + 20));
            let last = IterationPair::new(random.u32(1..80), random.u32(1..80));
            let has = |site: SiteIterations, iteration: u32| {
                site.bits & bit_of(iteration) != 0 && iteration <= site.highest
            };
            let is_member = |IterationPair { send, receive }: &IterationPair| {
                has(sends, send.0)
                    && has(receives, receive.0)
                    && (gap..=gap + 20).contains(&(i64::from(receive.0) - i64::from(send.0)))
            };
            let expected = Vec::from_iter(last.all().filter(is_member));
            assert_eq!(Vec::from_iter(set.within(last)), expected);
            assert_eq!(set.count(last), expected.len() as u64);
            let union = set.union(&IterationSet::product(others, sends));
            assert!(expected.iter().all(|pair| union.contains(*pair)));
        }
    }
}
