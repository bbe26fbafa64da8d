//! The abstract values of the rank inference: an interval for an integer, and a kind for a communicator.

use vali_model::{BinaryOp, EdgeOutcome, Expr};

/// A bound that is beyond every C integer, and so is no bound.
const FAR: i128 = 1 << 66;

/// Where a communicator comes from. [`CommKind::may_be`] says which kinds may be the same communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CommKind {
    Unknown,
    World,
    /// `MPI_COMM_SELF`.
    SelfOnly,
    /// A duplicate of the world, with its ranks.
    WorldCopy,
    /// A communicator made by a split or the like.
    Derived,
    /// A duplicate of some communicator.
    Copy,
}

impl CommKind {
    pub fn has_world_ranks(self) -> bool {
        matches!(self, CommKind::World | CommKind::WorldCopy)
    }

    /// Whether two communicators of these kinds may be the same one.
    pub fn may_be(self, other: CommKind) -> bool {
        let pair = (self.min(other), self.max(other));
        self == other || matches!(pair, (CommKind::Unknown, _) | (CommKind::WorldCopy, CommKind::Copy))
    }
}

/// What is known of a value: an integer from `low` to `high`, or a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AbstractValue {
    pub low: i128,
    pub high: i128,
    /// The value is one number that is computed from constants, the rank and the size alone. This is false
    /// for a range that a test has narrowed to one number.
    is_constant: bool,
    /// The value depends on the rank or the size. Only such values decide which ranks reach a node.
    pub depends_on_rank: bool,
    pub comm: CommKind,
}

impl AbstractValue {
    pub const UNKNOWN: AbstractValue = AbstractValue {
        low: -FAR,
        high: FAR,
        is_constant: false,
        depends_on_rank: false,
        comm: CommKind::Unknown,
    };

    pub fn exactly(value: i128) -> AbstractValue {
        AbstractValue { low: value, high: value, is_constant: true, ..AbstractValue::UNKNOWN }
    }

    pub fn at_least(low: i128) -> AbstractValue {
        AbstractValue { low, ..AbstractValue::UNKNOWN }
    }

    pub fn communicator(comm: CommKind) -> AbstractValue {
        AbstractValue { comm, ..AbstractValue::UNKNOWN }
    }

    pub fn between(low: i128, high: i128) -> AbstractValue {
        AbstractValue {
            low: low.clamp(-FAR, FAR - 1),
            high: high.clamp(1 - FAR, FAR),
            ..AbstractValue::UNKNOWN
        }
    }

    /// The same value, marked as depending on the rank if `depends` holds.
    pub fn depending_on_rank(self, depends: bool) -> AbstractValue {
        AbstractValue { depends_on_rank: self.depends_on_rank || depends, ..self }
    }

    pub fn constant(&self) -> Option<i128> {
        self.is_constant.then_some(self.low)
    }

    pub fn may_be(&self, value: i128) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// Whether a branch on this value can have `outcome`. `all` are the outcomes that the branch has.
    pub fn allows<'o>(&self, outcome: &EdgeOutcome, mut all: impl Iterator<Item = &'o EdgeOutcome>) -> bool {
        let within = |(low, high): (i64, i64)| i128::from(low) <= self.low && self.high <= high.into();
        match *outcome {
            EdgeOutcome::True => !within((0, 0)),
            EdgeOutcome::False => self.may_be(0),
            EdgeOutcome::Case(Some((low, high))) => i128::from(low) <= self.high && self.low <= high.into(),
            EdgeOutcome::Default => {
                !all.any(|other| matches!(other, EdgeOutcome::Case(Some(range)) if within(*range)))
            }
            _ => true,
        }
    }

    pub fn is_unknown(&self) -> bool {
        AbstractValue { depends_on_rank: false, ..*self } == AbstractValue::UNKNOWN
    }

    /// A value that covers both. With `widen`, an upper bound that rises is dropped, and a lower bound that
    /// falls goes to 0, or is dropped if it falls below 0. So the analysis of a loop ends.
    pub fn join(&self, new: &AbstractValue, widen: bool) -> AbstractValue {
        let floor = if new.low >= 0 { 0 } else { -FAR };
        AbstractValue {
            low: if widen && new.low < self.low { floor } else { self.low.min(new.low) },
            high: if widen && new.high > self.high { FAR } else { self.high.max(new.high) },
            is_constant: self.is_constant && new.is_constant && self.low == new.low,
            depends_on_rank: self.depends_on_rank || new.depends_on_rank,
            comm: if self.comm == new.comm { self.comm } else { CommKind::Unknown },
        }
    }

    pub fn binary(op: BinaryOp, a: &AbstractValue, b: &AbstractValue) -> AbstractValue {
        let value = match (op, a.constant().zip(b.constant())) {
            (_, Some((a, b))) => op.apply(a, b).map_or(AbstractValue::UNKNOWN, AbstractValue::exactly),
            _ if op.compares() => match (a.narrowed(op, b), a.narrowed(op.negated(), b)) {
                (None, _) => AbstractValue::between(0, 0),
                (_, None) => AbstractValue::between(1, 1),
                _ => AbstractValue::between(0, 1),
            },
            (BinaryOp::Add, _) => {
                AbstractValue::between(a.low.saturating_add(b.low), a.high.saturating_add(b.high))
            }
            (BinaryOp::Sub, _) => {
                AbstractValue::between(a.low.saturating_sub(b.high), a.high.saturating_sub(b.low))
            }
            (BinaryOp::Mul, _) if a.low >= 0 && b.low >= 0 => {
                AbstractValue::between(a.low.saturating_mul(b.low), a.high.saturating_mul(b.high))
            }
            (BinaryOp::Div, _) if a.low >= 0 && b.low > 0 => {
                AbstractValue::between(a.low / b.high, a.high / b.low)
            }
            (BinaryOp::Rem, _) if a.low >= 0 && b.low > 0 => {
                AbstractValue::between(0, a.high.min(b.high - 1))
            }
            _ => AbstractValue::UNKNOWN,
        };
        AbstractValue { depends_on_rank: a.depends_on_rank || b.depends_on_rank, ..value }
    }

    /// The value after a cast to an integer type.
    pub fn convert(&self, bits: u8, signed: bool) -> AbstractValue {
        let low = if signed { -(1 << (bits - 1)) } else { 0 };
        let high = low + (1 << bits) - 1;
        let value = match self.constant() {
            Some(value) => AbstractValue::exactly(Expr::wrap(value, bits, signed)),
            None if low <= self.low && self.high <= high => *self,
            None => AbstractValue::between(low, high),
        };
        AbstractValue { depends_on_rank: self.depends_on_rank, ..value }
    }

    /// This value, given that `self op other` holds. It is `None` if that can't hold.
    pub fn narrowed(&self, op: BinaryOp, other: &AbstractValue) -> Option<AbstractValue> {
        let (mut low, mut high) = (self.low, self.high);
        match op {
            BinaryOp::Lt => high = high.min(other.high.saturating_sub(1)),
            BinaryOp::Le => high = high.min(other.high),
            BinaryOp::Gt => low = low.max(other.low.saturating_add(1)),
            BinaryOp::Ge => low = low.max(other.low),
            BinaryOp::Eq => (low, high) = (low.max(other.low), high.min(other.high)),
            BinaryOp::Ne if other.low == other.high => {
                low += i128::from(low == other.low);
                high -= i128::from(high == other.low);
            }
            _ => {}
        }
        (low <= high).then_some(AbstractValue { low, high, ..*self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_of_small_operands_lies_in_the_computed_range() {
        use BinaryOp::*;
        let ranges = Vec::from_iter(
            (-3..=3).flat_map(|low| (low..=3).map(move |high| AbstractValue::between(low, high))),
        );
        for op in [Add, Sub, Mul, Div, Rem, Shl, Shr, And, Or, Xor, Lt, Le, Gt, Ge, Eq, Ne] {
            for (a, b) in ranges.iter().flat_map(|a| ranges.iter().map(move |b| (a, b))) {
                let range = AbstractValue::binary(op, a, b);
                for result in
                    (a.low..=a.high).flat_map(|x| (b.low..=b.high).filter_map(move |y| op.apply(x, y)))
                {
                    assert!(range.may_be(result), "{a:?} {op:?} {b:?}");
                    assert!(range.convert(8, false).may_be(result.rem_euclid(256)));
                }
            }
        }
    }
}
