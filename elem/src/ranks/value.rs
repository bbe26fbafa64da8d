//! What is known of an integer or a communicator on one rank.

use vali_model::{BinaryOp, Expr, Outcome};

/// Beyond every C integer.
const FAR: i128 = 1 << 66;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Comm {
    Unknown,
    World,
    OwnRank,
    /// A duplicate of the world, with its ranks.
    WorldCopy,
    /// Made by a split or the like.
    Derived,
    /// A duplicate of some communicator.
    Copy,
}

impl Comm {
    pub fn has_world_ranks(self) -> bool {
        matches!(self, Comm::World | Comm::WorldCopy)
    }

    pub fn may_be(self, other: Comm) -> bool {
        let pair = (self.min(other), self.max(other));
        self == other || matches!(pair, (Comm::Unknown, _) | (Comm::WorldCopy, Comm::Copy))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value {
    pub low: i128,
    pub high: i128,
    /// It is computed from constants, the rank and the size alone, and is not just narrowed by a test.
    fixed: bool,
    /// It depends on the rank or the size. Only such values decide which ranks reach a node.
    pub ranked: bool,
    pub comm: Comm,
}

impl Value {
    pub const UNKNOWN: Value =
        Value { low: -FAR, high: FAR, fixed: false, ranked: false, comm: Comm::Unknown };

    pub fn exactly(value: i128) -> Value {
        Value { low: value, high: value, fixed: true, ..Value::UNKNOWN }
    }

    pub fn at_least(low: i128) -> Value {
        Value { low, ..Value::UNKNOWN }
    }

    pub fn communicator(comm: Comm) -> Value {
        Value { comm, ..Value::UNKNOWN }
    }

    pub fn between(low: i128, high: i128) -> Value {
        Value { low: low.clamp(-FAR, FAR - 1), high: high.clamp(1 - FAR, FAR), ..Value::UNKNOWN }
    }

    pub fn ranked_if(self, ranked: bool) -> Value {
        Value { ranked: self.ranked || ranked, ..self }
    }

    pub fn constant(&self) -> Option<i128> {
        self.fixed.then_some(self.low)
    }

    pub fn may_be(&self, value: i128) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// Whether a branch on this value can have `outcome`, one of `all`.
    pub fn allows<'o>(&self, outcome: &Outcome, mut all: impl Iterator<Item = &'o Outcome>) -> bool {
        let within = |(low, high): (i64, i64)| i128::from(low) <= self.low && self.high <= high.into();
        match *outcome {
            Outcome::True => !within((0, 0)),
            Outcome::False => self.may_be(0),
            Outcome::Case(Some((low, high))) => i128::from(low) <= self.high && self.low <= high.into(),
            Outcome::Default => {
                !all.any(|other| matches!(other, Outcome::Case(Some(range)) if within(*range)))
            }
            _ => true,
        }
    }

    pub fn says_nothing(&self) -> bool {
        Value { ranked: false, ..*self } == Value::UNKNOWN
    }

    /// With `widen`, a bound that moves goes at once as far as it can, so that loops settle.
    pub fn join(&self, new: &Value, widen: bool) -> Value {
        let floor = if new.low >= 0 { 0 } else { -FAR };
        Value {
            low: if widen && new.low < self.low { floor } else { self.low.min(new.low) },
            high: if widen && new.high > self.high { FAR } else { self.high.max(new.high) },
            fixed: self.fixed && new.fixed && self.low == new.low,
            ranked: self.ranked || new.ranked,
            comm: if self.comm == new.comm { self.comm } else { Comm::Unknown },
        }
    }

    pub fn binary(op: BinaryOp, a: &Value, b: &Value) -> Value {
        let value = match (op, a.constant().zip(b.constant())) {
            (_, Some((a, b))) => op.apply(a, b).map_or(Value::UNKNOWN, Value::exactly),
            _ if op.compares() => match (a.narrowed(op, b), a.narrowed(op.negated(), b)) {
                (None, _) => Value::between(0, 0),
                (_, None) => Value::between(1, 1),
                _ => Value::between(0, 1),
            },
            (BinaryOp::Add, _) => Value::between(a.low.saturating_add(b.low), a.high.saturating_add(b.high)),
            (BinaryOp::Sub, _) => Value::between(a.low.saturating_sub(b.high), a.high.saturating_sub(b.low)),
            (BinaryOp::Mul, _) if a.low >= 0 && b.low >= 0 => {
                Value::between(a.low.saturating_mul(b.low), a.high.saturating_mul(b.high))
            }
            (BinaryOp::Div, _) if a.low >= 0 && b.low > 0 => Value::between(a.low / b.high, a.high / b.low),
            (BinaryOp::Rem, _) if a.low >= 0 && b.low > 0 => Value::between(0, a.high.min(b.high - 1)),
            _ => Value::UNKNOWN,
        };
        Value { ranked: a.ranked || b.ranked, ..value }
    }

    pub fn convert(&self, bits: u8, signed: bool) -> Value {
        let low = if signed { -(1 << (bits - 1)) } else { 0 };
        let high = low + (1 << bits) - 1;
        let value = match self.constant() {
            Some(value) => Value::exactly(Expr::wrap(value, bits, signed)),
            None if low <= self.low && self.high <= high => *self,
            None => Value::between(low, high),
        };
        Value { ranked: self.ranked, ..value }
    }

    /// This value where `self op other` holds; `None` if it can't.
    pub fn narrowed(&self, op: BinaryOp, other: &Value) -> Option<Value> {
        let (mut low, mut high) = (self.low, self.high);
        match op {
            BinaryOp::Lt => high = high.min(other.high.saturating_sub(1)),
            BinaryOp::Le => high = high.min(other.high),
            BinaryOp::Gt => low = low.max(other.low.saturating_add(1)),
            BinaryOp::Ge => low = low.max(other.low),
            BinaryOp::Eq => (low, high) = (low.max(other.low), high.min(other.high)),
            BinaryOp::Ne if other.low == other.high => {
                (low, high) = (low + i128::from(low == other.low), high - i128::from(high == other.low));
            }
            _ => {}
        }
        (low <= high).then_some(Value { low, high, ..*self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_of_small_operands_lies_in_the_computed_range() {
        use BinaryOp::*;
        let ranges =
            Vec::from_iter((-3..=3).flat_map(|low| (low..=3).map(move |high| Value::between(low, high))));
        for op in [Add, Sub, Mul, Div, Rem, Shl, Shr, And, Or, Xor, Lt, Le, Gt, Ge, Eq, Ne] {
            for (a, b) in ranges.iter().flat_map(|a| ranges.iter().map(move |b| (a, b))) {
                let range = Value::binary(op, a, b);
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
