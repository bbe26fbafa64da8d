//! The values that a rehearsal knows.

use vali_model::BinaryOp;

use crate::constants::apply;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Unknown,
    Number(i64),
    /// A constant of MPI's.
    Named(&'static str),
    /// What a variable held at the start, by the hash of its key.
    Initial(u64),
}

impl Value {
    pub fn number(self) -> Option<i64> {
        if let Value::Number(number) = self { Some(number) } else { None }
    }

    pub fn truth(self) -> Option<bool> {
        self.number().map(|number| number != 0)
    }

    pub fn of(number: Option<impl Into<i64>>) -> Value {
        number.map_or(Value::Unknown, |number| Value::Number(number.into()))
    }

    /// Whether they are equal, if that is known.
    pub fn equals(self, other: Value) -> Option<bool> {
        self.combine(BinaryOp::Eq, other).truth()
    }

    pub fn combine(self, op: BinaryOp, other: Value) -> Value {
        let is_equality = matches!(op, BinaryOp::Eq | BinaryOp::Ne);
        Value::of(match (self, other) {
            (Value::Number(a), Value::Number(b)) => apply(op, a, b),
            (Value::Named(a), Value::Named(b)) if is_equality => apply(op, 0, (a != b).into()),
            (Value::Initial(a), Value::Initial(b)) if a == b && op.compares() => apply(op, 0, 0),
            // The constants that stand for ranks and tags are negative.
            (Value::Named(_), Value::Number(b @ 0..)) if op.compares() => apply(op, -1, b),
            (Value::Number(a @ 0..), Value::Named(_)) if op.compares() => apply(op, a, -1),
            _ => None,
        })
    }
}
