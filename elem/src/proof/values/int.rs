//! The abstract integer of the proofs: an exact [`Form`] where there is one, and otherwise an interval.
//!
//! ```c
//! int right = rank + 1;   // exact: one more than the class's rank
//! int tag = input & 7;    // the interval from 0 to 7
//! ```

use vali_model::{BinaryOp, EdgeOutcome, Expr};

use super::{Constraints, Form, Truth};
use crate::ranks::AbstractValue;

/// What is known of an integer on every rank of one class (see `rank_classes.rs`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Int {
    Exact(Form),
    /// The least and the greatest value. A bound at either end of `i64` is no bound.
    Range(i64, i64),
}

/// Stands for a missing bound. It is beyond every C integer, and small enough to add.
const FAR: i128 = 1 << 100;

impl Int {
    pub const ANY: Int = Int::Range(i64::MIN, i64::MAX);

    pub fn of(value: impl Into<i128>) -> Int {
        let value = value.into();
        Int::between(value, value)
    }

    /// The numbers from `low` to `high`. A bound beyond the range of `i64` is clamped to that range.
    pub fn between(low: i128, high: i128) -> Int {
        let (least, most) = (i128::from(i64::MIN), i128::from(i64::MAX));
        match i32::try_from(low) {
            Ok(value) if low == high => Int::Exact(Form::of(value)),
            _ => Int::Range(low.clamp(least, most - 1) as i64, high.clamp(least + 1, most) as i64),
        }
    }

    pub fn bounds(self) -> (i128, i128) {
        match self {
            Int::Exact(form) => form.bounds(),
            Int::Range(low, high) => (
                if low == i64::MIN { -FAR } else { low.into() },
                if high == i64::MAX { FAR } else { high.into() },
            ),
        }
    }

    pub fn form(self) -> Option<Form> {
        if let Int::Exact(form) = self { Some(form) } else { None }
    }

    pub fn constant(self) -> Option<i64> {
        let (low, high) = self.bounds();
        (low == high).then_some(low as i64)
    }

    /// A value that covers both.
    pub fn hull(self, other: Int) -> Int {
        let (a, b) = (self.bounds(), other.bounds());
        if self == other { self } else { Int::between(a.0.min(b.0), a.1.max(b.1)) }
    }

    /// A hull in which an upper bound that has risen is dropped, and a lower bound that has fallen goes to 0,
    /// or is dropped if it has fallen below 0. So the analysis of a loop ends.
    pub fn widened(self, new: Int) -> Int {
        if self == new {
            return self;
        }
        let (old_low, old_high) = self.bounds();
        let (new_low, new_high) = new.bounds();
        let low = if new_low >= old_low {
            old_low
        } else if new_low >= 0 {
            0
        } else {
            -FAR
        };
        Int::between(low, if new_high > old_high { FAR } else { old_high })
    }

    /// Whether the bounds have a number in common. Unlike `equals`, this may compare values of two ranks.
    pub fn overlaps(self, other: Int) -> bool {
        let (a, b) = (self.bounds(), other.bounds());
        a.0 <= b.1 && b.0 <= a.1
    }

    /// Whether two values on the same rank are equal.
    pub fn equals(self, other: Int) -> Truth {
        match (self, other) {
            (Int::Exact(left), Int::Exact(right)) => Constraints::default().is_zero(left.plus(-1, right)),
            _ if self.overlaps(other) => Truth::Maybe,
            _ => Truth::No,
        }
    }

    pub fn binary(op: BinaryOp, left: Int, right: Int) -> Int {
        use BinaryOp::*;
        if let Some((left, right)) = left.constant().zip(right.constant()) {
            return op.apply(left.into(), right.into()).map_or(Int::ANY, Int::of);
        }
        if op.compares() {
            return Int::compared(op, left, right);
        }
        if let Some(form) =
            left.form().zip(right.form()).and_then(|(left, right)| exact_result(op, left, right))
        {
            return Int::Exact(form);
        }
        let (left_low, left_high) = left.bounds();
        let (right_low, right_high) = right.bounds();
        let power = right.constant().filter(|bits| (0..31).contains(bits)).map(|bits| Int::of(1 << bits));
        match (op, power) {
            (Add, _) => Int::between(left_low + right_low, left_high + right_high),
            (Sub, _) => Int::between(left_low - right_high, left_high - right_low),
            _ if left_low < 0 || right_low < 0 => Int::ANY,
            (Mul, _) => {
                Int::between(left_low.saturating_mul(right_low), left_high.saturating_mul(right_high))
            }
            (Div, _) if right_low > 0 => Int::between(
                left_low / right_high,
                if left_high == FAR { FAR } else { left_high / right_low },
            ),
            (Rem, _) if right_low > 0 => Int::between(0, left_high.min(right_high - 1)),
            (Shl, Some(power)) => Int::binary(Mul, left, power),
            (Shr, Some(power)) => Int::binary(Div, left, power),
            (And, _) => Int::between(0, left_high.min(right_high)),
            (Or | Xor, _) => Int::between(0, left_high + right_high),
            _ => Int::ANY,
        }
    }

    /// The value of a comparison: 0, 1, or either.
    fn compared(op: BinaryOp, left: Int, right: Int) -> Int {
        let difference = Int::binary(BinaryOp::Sub, left, right);
        let is_possible = |op: BinaryOp| match op {
            BinaryOp::Eq => left.equals(right) != Truth::No,
            op => difference.narrowed(op, Int::of(0)).is_some(),
        };
        Int::between((!is_possible(op.negated())).into(), is_possible(op).into())
    }

    /// The value after a cast to an integer type.
    pub fn converted(self, bits: u8, signed: bool) -> Int {
        let least = if signed { -(1 << (bits - 1)) } else { 0 };
        let most = least + (1 << bits) - 1;
        let (low, high) = self.bounds();
        match self.constant() {
            Some(value) => Int::of(Expr::wrap(value.into(), bits, signed)),
            None if least <= low && high <= most => self,
            None => Int::between(least, most),
        }
    }

    /// Whether a branch on this value can have `outcome`. `all` are the outcomes that the branch has.
    pub fn allows<'o>(self, outcome: &EdgeOutcome, all: impl Iterator<Item = &'o EdgeOutcome>) -> bool {
        let (low, high) = self.bounds();
        AbstractValue::between(low, high).allows(outcome, all)
    }

    /// This value, given that `self op other` holds. It is `None` if that can't hold.
    pub fn narrowed(self, op: BinaryOp, other: Int) -> Option<Int> {
        let (mut low, mut high) = self.bounds();
        let (other_low, other_high) = other.bounds();
        match op {
            BinaryOp::Lt => high = high.min(other_high - 1),
            BinaryOp::Le => high = high.min(other_high),
            BinaryOp::Gt => low = low.max(other_low + 1),
            BinaryOp::Ge => low = low.max(other_low),
            BinaryOp::Eq => (low, high) = (low.max(other_low), high.min(other_high)),
            _ if other_low == other_high => {
                low += i128::from(low == other_low);
                high -= i128::from(high == other_low);
            }
            _ => {}
        }
        (low <= high).then(|| match (self, other) {
            (Int::Exact(_), _) => self,
            (_, Int::Exact(_)) if op == BinaryOp::Eq => other,
            _ => Int::between(low, high),
        })
    }
}

/// The comparison that holds if `test` came out as `holds`, once from each side. If `a < b` is false, that
/// is `a >= b` and `b <= a`.
pub fn implied_comparisons(test: &Expr, holds: bool) -> [(BinaryOp, &Expr, &Expr); 2] {
    let (op, left, right) = match test {
        Expr::Binary(op, left, right) if op.compares() => (*op, &**left, &**right),
        _ => (BinaryOp::Ne, test, &Expr::Const(0)),
    };
    match (if holds { op } else { op.negated() }, left, right) {
        (op @ (BinaryOp::Eq | BinaryOp::Ne), Expr::Binary(inner, ..), Expr::Const(0)) if inner.compares() => {
            implied_comparisons(left, op == BinaryOp::Ne)
        }
        (op, ..) => [(op, left, right), (op.mirrored(), right, left)],
    }
}

/// The result of an arithmetic or bitwise operation, where it is a form too.
fn exact_result(op: BinaryOp, left: Form, right: Form) -> Option<Form> {
    let power = || Some(Form::of(1 << right.constant().filter(|bits| (0..31).contains(bits))?));
    match op {
        BinaryOp::Add => left.plus(1, right),
        BinaryOp::Sub => left.plus(-1, right),
        BinaryOp::Mul => left.times(right),
        BinaryOp::Div => Some(left.divided(right)?.0),
        BinaryOp::Rem => Some(left.divided(right)?.1),
        BinaryOp::Shl => left.times(power()?),
        BinaryOp::Shr => Some(left.divided(power()?)?.0),
        _ if right.constant().is_none() => left.constant().and_then(|_| exact_result(op, right, left)),
        // A mask acts on the low bits alone, and those may be known.
        _ => {
            let mask = right.constant().filter(|mask| (0..1 << 20).contains(mask))?;
            let low = left.divided(Form::of((mask as u32 + 1).next_power_of_two() as i32))?.1.constant()?;
            let bits = op.apply(low.into(), mask.into())? as i32;
            if op == BinaryOp::And { Some(Form::of(bits)) } else { left.plus(1, Form::of(bits - low)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::form::examples::{small_form, value_at};
    use super::*;

    #[test]
    fn results_hold_what_c_computes() {
        use BinaryOp::*;
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..10_000 {
            let point = [(); 3].map(|()| random.i128(0..5));
            let mut operand = || {
                let form = small_form(&mut random);
                let concrete = value_at(form, point);
                let mut slack = || [0, 1, 3, FAR][random.usize(..4)];
                let range = Int::between(concrete - slack(), concrete + slack());
                (concrete, if random.bool() { Int::Exact(form) } else { range })
            };
            let ((x, a), (y, b)) = (operand(), operand());
            let holds = |int: Int, concrete: i128| {
                int.form().map_or(int.overlaps(Int::of(concrete)), |form| value_at(form, point) == concrete)
            };
            for op in [Add, Sub, Mul, Div, Rem, Shl, Shr, And, Or, Xor, Lt, Le, Gt, Ge, Eq, Ne] {
                let (Some(concrete), result) = (op.apply(x, y), Int::binary(op, a, b)) else { continue };
                assert!(holds(result, concrete), "{a:?} {op:?} {b:?} at {point:?}");
                assert!(holds(result.converted(8, false), concrete.rem_euclid(256)));
                assert!(!op.compares() || concrete == 0 || holds(a.narrowed(op, b).unwrap(), x));
            }
            assert!(holds(a.widened(b), y) && holds(a.hull(b), x));
        }
    }
}
