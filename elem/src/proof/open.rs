//! The iterations of one element that no proof rules out, counted without listing them.

use crate::IterationPair;

/// The first iterations are told apart. The last of them stands for all later ones too.
pub const TOLD_APART: u32 = 64;

/// A set of iterations: bit `n - 1` for the `n`th.
pub type Ordinals = u64;

fn ordinal(iteration: u32) -> Ordinals {
    1 << (iteration.clamp(1, TOLD_APART) - 1)
}

/// Those for which `holds` is true. Its last item stands for all later ones too.
pub fn ordinals_of(holds: impl DoubleEndedIterator<Item = bool>) -> Ordinals {
    let mut holds = holds.rev().peekable();
    let later = if holds.peek() == Some(&true) { !0 } else { 0 };
    holds.fold(later, |later, holds| later << 1 | Ordinals::from(holds))
}

/// The iterations of one end, and the highest of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub ordinals: Ordinals,
    pub most: u32,
}

impl Times {
    pub const ANY: Times = Times { ordinals: !0, most: u32::MAX };

    pub fn or(self, other: Times) -> Times {
        Times { ordinals: self.ordinals | other.ordinals, most: self.most.max(other.most) }
    }
}

/// Pairs of a send's iteration `i` and a receive's `j`. An end that an element lacks is at 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IterationSet {
    /// For each `i`, its `j`s. The last row stands for all later ones.
    rows: Vec<Ordinals>,
    /// The highest `i` and `j`.
    most: (u32, u32),
    /// The least and the most that `j - i` can be.
    band: (i64, i64),
}

const FAR: i64 = 1 << 40;

impl IterationSet {
    pub fn all() -> IterationSet {
        IterationSet::of(vec![!0])
    }

    pub fn none() -> IterationSet {
        IterationSet { band: (FAR, -FAR), most: (0, 0), ..IterationSet::of(vec![0]) }
    }

    pub(crate) fn of(mut rows: Vec<Ordinals>) -> IterationSet {
        while matches!(rows[..], [.., a, b] if a == b) {
            rows.pop();
        }
        IterationSet { rows, most: (u32::MAX, u32::MAX), band: (-FAR, FAR) }
    }

    pub(crate) fn product(send: Times, receive: Times) -> IterationSet {
        // From here on all iterations are alike.
        let alike = TOLD_APART - send.ordinals.leading_zeros().max(send.ordinals.leading_ones()) + 1;
        let row = |i| if send.ordinals & ordinal(i) == 0 { 0 } else { receive.ordinals };
        IterationSet { most: (send.most, receive.most), ..IterationSet::of((1..=alike).map(row).collect()) }
    }

    /// Where `j - i` is from `least` to `most`.
    pub(crate) fn band(least: i64, most: i64) -> IterationSet {
        IterationSet { band: (least, most), ..IterationSet::all() }
    }

    fn combined(&self, other: &IterationSet, rows: impl Fn(Ordinals, Ordinals) -> Ordinals) -> IterationSet {
        let all = 1..=self.rows.len().max(other.rows.len()) as u32;
        IterationSet::of(all.map(|i| rows(self.row(i), other.row(i))).collect())
    }

    pub(crate) fn meet(&self, other: &IterationSet) -> IterationSet {
        let most = (self.most.0.min(other.most.0), self.most.1.min(other.most.1));
        let band = (self.band.0.max(other.band.0), self.band.1.min(other.band.1));
        IterationSet { most, band, ..self.combined(other, |a, b| a & b) }
    }

    /// All that either holds, and perhaps more among the iterations that are not told apart.
    pub(crate) fn join(&self, other: &IterationSet) -> IterationSet {
        if self.is_empty() || other.is_empty() {
            return if other.is_empty() { self } else { other }.clone();
        }
        let most = (self.most.0.max(other.most.0), self.most.1.max(other.most.1));
        let band = (self.band.0.min(other.band.0), self.band.1.max(other.band.1));
        IterationSet { most, band, ..self.combined(other, |a, b| a | b) }
    }

    pub fn is_empty(&self) -> bool {
        self.count_up_to(u32::MAX, u32::MAX) == 0
    }

    /// The `j`s that may go with `i`, or with any if that is 0.
    pub(crate) fn receives(&self, i: u32) -> Ordinals {
        if i == 0 { Ordinals::from(!self.is_empty()) } else { self.row(i) }
    }

    fn row(&self, i: u32) -> Ordinals {
        self.rows[(i as usize).min(self.rows.len()) - 1]
    }

    /// Whether the element can happen at these iterations, or at all if both are 0.
    pub fn contains(&self, rounds: IterationPair) -> bool {
        if rounds == IterationPair::default() {
            return !self.is_empty();
        }
        let (i, j) = (rounds.send.0.max(1), rounds.receive.0.max(1));
        self.row(i) & ordinal(j) != 0 && self.span(i, u32::MAX).contains(&j.into())
    }

    /// How many of `last.all()` it holds.
    pub fn count(&self, last: IterationPair) -> u64 {
        match last == IterationPair::default() {
            true => self.contains(last).into(),
            false => self.count_up_to(last.send.0.max(1), last.receive.0.max(1)),
        }
    }

    /// Those of `last.all()` that it holds, in the same order.
    pub fn within(&self, last: IterationPair) -> impl Iterator<Item = IterationPair> + '_ {
        let rows = if self.count(last) == 0 { 0 } else { last.send.0.max(1) };
        let at = move |i: u32, j: u32| IterationPair::new(i.min(last.send.0), j.min(last.receive.0));
        (1..=rows).flat_map(move |i| {
            let (first, mut end) = self.span(i, last.receive.0.max(1)).into_inner();
            if self.row(i) & ordinal(TOLD_APART) == 0 {
                end = end.min(TOLD_APART.into());
            }
            let (first, end) = if last == IterationPair::default() { (1, 1) } else { (first, end) };
            (first..=end).map(move |j| at(i, j as u32)).filter(|rounds| self.contains(*rounds))
        })
    }

    /// The `j`s up to `last` that the bounds leave for `i`.
    fn span(&self, i: u32, last: u32) -> std::ops::RangeInclusive<i64> {
        let end = if i > self.most.0 { 0 } else { last.min(self.most.1) };
        (i64::from(i) + self.band.0).max(1)..=(i64::from(i) + self.band.1).min(end.into())
    }

    fn count_up_to(&self, sends: u32, receives: u32) -> u64 {
        let (sends, receives) = (sends.min(self.most.0), receives.min(self.most.1));
        let mut count = 0;
        for (first, &row) in (1..=sends).zip(&self.rows) {
            let is = (first, if first as usize == self.rows.len() { sends } else { first });
            let mut rest = row;
            while rest != 0 {
                let low = rest.trailing_zeros();
                let high = low + (rest >> low).trailing_ones();
                let js = (low + 1, if high == TOLD_APART { receives } else { high.min(receives) });
                count += (up_to_gap(is, js, self.band.1) - up_to_gap(is, js, self.band.0 - 1)).max(0);
                rest = rest.checked_shr(high).map_or(0, |rest| rest << high);
            }
        }
        count.try_into().unwrap_or(u64::MAX)
    }
}

/// How many pairs of a rectangle have `j - i <= gap`.
fn up_to_gap(is: (u32, u32), js: (u32, u32), gap: i64) -> i128 {
    let triangle = |side: i128| side.max(0) * (side.max(0) + 1) / 2;
    let from = |j: i128| {
        let side = |i: i128| triangle(i + i128::from(gap) - j + 1);
        side(is.1.into()) - side(i128::from(is.0) - 1)
    };
    if js.0 > js.1 { 0 } else { from(js.0.into()) - from(i128::from(js.1) + 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_lists_agree_with_trying_every_pair() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut times =
                || Times { ordinals: random.u64(..) | !0 << random.u32(..64), most: random.u32(1..120) };
            let (a, b, c) = (times(), times(), times());
            let gap = random.i64(-9..9);
            let open = IterationSet::product(a, b).meet(&IterationSet::band(gap, gap + 20));
            let last = IterationPair::new(random.u32(1..80), random.u32(1..80));
            let has = |times: Times, own: u32| times.ordinals & ordinal(own) != 0 && own <= times.most;
            let holds = |IterationPair { send, receive }: &IterationPair| {
                has(a, send.0)
                    && has(b, receive.0)
                    && (gap..=gap + 20).contains(&(i64::from(receive.0) - i64::from(send.0)))
            };
            let expected = Vec::from_iter(last.all().filter(holds));
            assert_eq!(Vec::from_iter(open.within(last)), expected);
            assert_eq!(open.count(last), expected.len() as u64);
            let joined = open.join(&IterationSet::product(c, a));
            assert!(expected.iter().all(|rounds| joined.contains(*rounds)));
        }
    }
}
