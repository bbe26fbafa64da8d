//! The values that the simulation computes with. Most of a program's values are unknown to it, but peers,
//! tags and counts often come from the rank, the size and constants alone.

use vali_model::BinaryOp;

use crate::constants::apply;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SimValue {
    Unknown,
    Number(i64),
    /// One of MPI's constants, by name.
    Named(&'static str),
    /// The unknown value that a place held when the simulation started, by the hash of the place's key.
    /// It is taken to be the same on all ranks, so two ranks that pass a parameter `tag` agree on it.
    Initial(u64),
}

impl SimValue {
    pub fn number(self) -> Option<i64> {
        if let SimValue::Number(number) = self { Some(number) } else { None }
    }

    /// Its value as a condition, if that is known.
    pub fn truth(self) -> Option<bool> {
        self.number().map(|number| number != 0)
    }

    pub fn of(number: Option<impl Into<i64>>) -> SimValue {
        number.map_or(SimValue::Unknown, |number| SimValue::Number(number.into()))
    }

    /// Whether they are equal, if that is known.
    pub fn equals(self, other: SimValue) -> Option<bool> {
        self.combine(BinaryOp::Eq, other).truth()
    }

    /// `self op other`.
    pub fn combine(self, op: BinaryOp, other: SimValue) -> SimValue {
        let is_equality = matches!(op, BinaryOp::Eq | BinaryOp::Ne);
        SimValue::of(match (self, other) {
            (SimValue::Number(a), SimValue::Number(b)) => apply(op, a, b),
            (SimValue::Named(a), SimValue::Named(b)) if is_equality => apply(op, 0, (a != b).into()),
            (SimValue::Initial(a), SimValue::Initial(b)) if a == b && op.compares() => apply(op, 0, 0),
            // The constants that stand for ranks and tags are negative.
            (SimValue::Named(_), SimValue::Number(b @ 0..)) if op.compares() => apply(op, -1, b),
            (SimValue::Number(a @ 0..), SimValue::Named(_)) if op.compares() => apply(op, a, -1),
            _ => None,
        })
    }
}
