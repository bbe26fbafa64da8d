//! What is known of an integer on every rank of one class.

use vali_model::{BinaryOp, Expr, Outcome};

use super::{Facts, Form, Truth};
use crate::ranks::Value;

/// A bound at either end of `i64` is no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Int {
    Exact(Form),
    Range(i64, i64),
}

/// Beyond every C integer, and small enough to add.
const FAR: i128 = 1 << 100;

impl Int {
    pub const ANY: Int = Int::Range(i64::MIN, i64::MAX);

    pub fn of(value: impl Into<i128>) -> Int {
        let value = value.into();
        Int::between(value, value)
    }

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

    pub fn hull(self, other: Int) -> Int {
        let (a, b) = (self.bounds(), other.bounds());
        if self == other { self } else { Int::between(a.0.min(b.0), a.1.max(b.1)) }
    }

    /// A hull in which a bound that moves goes to 0, or else all the way, so that loops settle.
    pub fn widened(self, new: Int) -> Int {
        let (old, moved) = (self.bounds(), new.bounds());
        let low = if moved.0 >= old.0 {
            old.0
        } else if moved.0 >= 0 {
            0
        } else {
            -FAR
        };
        if self == new { self } else { Int::between(low, if moved.1 > old.1 { FAR } else { old.1 }) }
    }

    pub fn overlaps(self, other: Int) -> bool {
        let (a, b) = (self.bounds(), other.bounds());
        a.0 <= b.1 && b.0 <= a.1
    }

    /// For two values on one rank.
    pub fn equals(self, other: Int, facts: &Facts) -> Truth {
        match (self, other) {
            (Int::Exact(a), Int::Exact(b)) => facts.is_zero(a.plus(-1, b)),
            _ if self.overlaps(other) => Truth::Maybe,
            _ => Truth::No,
        }
    }

    pub fn binary(op: BinaryOp, a: Int, b: Int) -> Int {
        use BinaryOp::*;
        if let Some((a, b)) = a.constant().zip(b.constant()) {
            return op.apply(a.into(), b.into()).map_or(Int::ANY, Int::of);
        }
        if op.compares() {
            return Int::compared(op, a, b);
        }
        if let Some(exact) = a.form().zip(b.form()).and_then(|(a, b)| exact(op, a, b)) {
            return Int::Exact(exact);
        }
        let (x, y) = (a.bounds(), b.bounds());
        let power = b.constant().filter(|bits| (0..31).contains(bits)).map(|bits| Int::of(1 << bits));
        match (op, power) {
            (Add, _) => Int::between(x.0 + y.0, x.1 + y.1),
            (Sub, _) => Int::between(x.0 - y.1, x.1 - y.0),
            _ if x.0 < 0 || y.0 < 0 => Int::ANY,
            (Mul, _) => Int::between(x.0.saturating_mul(y.0), x.1.saturating_mul(y.1)),
            (Div, _) if y.0 > 0 => Int::between(x.0 / y.1, if x.1 == FAR { FAR } else { x.1 / y.0 }),
            (Rem, _) if y.0 > 0 => Int::between(0, x.1.min(y.1 - 1)),
            (Shl, Some(power)) => Int::binary(Mul, a, power),
            (Shr, Some(power)) => Int::binary(Div, a, power),
            (And, _) => Int::between(0, x.1.min(y.1)),
            (Or | Xor, _) => Int::between(0, x.1 + y.1),
            _ => Int::ANY,
        }
    }

    fn compared(op: BinaryOp, a: Int, b: Int) -> Int {
        let difference = Int::binary(BinaryOp::Sub, a, b);
        let is_possible = |op: BinaryOp| match op {
            BinaryOp::Eq => a.equals(b, &Facts::default()) != Truth::No,
            op => difference.narrowed(op, Int::of(0)).is_some(),
        };
        Int::between((!is_possible(op.negated())).into(), is_possible(op).into())
    }

    pub fn converted(self, bits: u8, signed: bool) -> Int {
        let least = if signed { -(1 << (bits - 1)) } else { 0 };
        let (most, (low, high)) = (least + (1 << bits) - 1, self.bounds());
        match self.constant() {
            Some(value) => Int::of(Expr::wrap(value.into(), bits, signed)),
            None if least <= low && high <= most => self,
            None => Int::between(least, most),
        }
    }

    /// Whether a branch on this value can have `outcome`, one of `all`.
    pub fn allows<'o>(self, outcome: &Outcome, all: impl Iterator<Item = &'o Outcome>) -> bool {
        let (low, high) = self.bounds();
        Value::between(low, high).allows(outcome, all)
    }

    /// This value where `self op other` holds; `None` if it can't.
    pub fn narrowed(self, op: BinaryOp, other: Int) -> Option<Int> {
        let ((mut low, mut high), other_bounds) = (self.bounds(), other.bounds());
        match op {
            BinaryOp::Lt => high = high.min(other_bounds.1 - 1),
            BinaryOp::Le => high = high.min(other_bounds.1),
            BinaryOp::Gt => low = low.max(other_bounds.0 + 1),
            BinaryOp::Ge => low = low.max(other_bounds.0),
            BinaryOp::Eq => (low, high) = (low.max(other_bounds.0), high.min(other_bounds.1)),
            _ if other_bounds.0 == other_bounds.1 => {
                (low, high) =
                    (low + i128::from(low == other_bounds.0), high - i128::from(high == other_bounds.0))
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

/// The comparisons that hold if `test` came out as `holds`, each in both directions.
pub fn implied(test: &Expr, holds: bool) -> [(BinaryOp, &Expr, &Expr); 2] {
    let (op, a, b) = match test {
        Expr::Binary(op, a, b) if op.compares() => (*op, &**a, &**b),
        _ => (BinaryOp::Ne, test, &Expr::Const(0)),
    };
    match (if holds { op } else { op.negated() }, a, b) {
        (op @ (BinaryOp::Eq | BinaryOp::Ne), Expr::Binary(inner, ..), Expr::Const(0)) if inner.compares() => {
            implied(a, op == BinaryOp::Ne)
        }
        (op, ..) => [(op, a, b), (op.mirrored(), b, a)],
    }
}

fn exact(op: BinaryOp, a: Form, b: Form) -> Option<Form> {
    let power = || Some(Form::of(1 << b.constant().filter(|bits| (0..31).contains(bits))?));
    match op {
        BinaryOp::Add => a.plus(1, b),
        BinaryOp::Sub => a.plus(-1, b),
        BinaryOp::Mul => a.times(b),
        BinaryOp::Div => Some(a.divided(b)?.0),
        BinaryOp::Rem => Some(a.divided(b)?.1),
        BinaryOp::Shl => a.times(power()?),
        BinaryOp::Shr => Some(a.divided(power()?)?.0),
        _ if b.constant().is_none() => a.constant().and_then(|_| exact(op, b, a)),
        // A mask acts on the low bits alone, and those may be known.
        _ => {
            let mask = b.constant().filter(|mask| (0..1 << 20).contains(mask))?;
            let low = a.divided(Form::of((mask as u32 + 1).next_power_of_two() as i32))?.1.constant()?;
            let bits = op.apply(low.into(), mask.into())? as i32;
            if op == BinaryOp::And { Some(Form::of(bits)) } else { a.plus(1, Form::of(bits - low)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::form::tests::{small_form, value};
    use super::*;

    #[test]
    fn results_hold_what_c_computes() {
        use BinaryOp::*;
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..10_000 {
            let point = [(); 3].map(|()| random.i128(0..5));
            let mut operand = || {
                let form = small_form(&mut random);
                let (own, mut slack) = (value(form, point), || [0, 1, 3, FAR][random.usize(..4)]);
                let range = Int::between(own - slack(), own + slack());
                (own, if random.bool() { Int::Exact(form) } else { range })
            };
            let ((x, a), (y, b)) = (operand(), operand());
            let holds = |int: Int, own: i128| {
                int.form().map_or(int.overlaps(Int::of(own)), |form| value(form, point) == own)
            };
            for op in [Add, Sub, Mul, Div, Rem, Shl, Shr, And, Or, Xor, Lt, Le, Gt, Ge, Eq, Ne] {
                let (Some(own), result) = (op.apply(x, y), Int::binary(op, a, b)) else { continue };
                assert!(holds(result, own), "{a:?} {op:?} {b:?} at {point:?}");
                assert!(holds(result.converted(8, false), own.rem_euclid(256)));
                assert!(!op.compares() || own == 0 || holds(a.narrowed(op, b).unwrap(), x));
            }
            assert!(holds(a.widened(b), y) && holds(a.hull(b), x));
        }
    }
}
