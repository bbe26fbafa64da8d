//! A small language for the integers, communicators and pointers of a function. Lowering, the step of
//! `vali-cc` that turns a syntax tree into a [`crate::Function`], writes it. Rank inference and the proofs
//! interpret it. Whatever it can't express is [`Expr::Unknown`].
//!
//! ```text
//! next = rank + 1   is   Effect { slot: Local(1), value: Binary(Add, Read(Local(0)), Const(1)) }
//! ```

use serde::{Deserialize, Serialize};

/// An object in the program's memory whose value the analyses may follow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Slot {
    /// A parameter, local or temporary. Parameter `i` is slot `i`.
    Local(u32),
    /// An object of static storage, by its [`crate::Global::key`].
    Global(String),
    /// What a pointer points to.
    At(Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    And,
    Or,
    Xor,
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
}

impl BinaryOp {
    pub fn compares(self) -> bool {
        matches!(self, Self::Lt | Self::Le | Self::Gt | Self::Ge | Self::Eq | Self::Ne)
    }

    /// The comparison that holds when this one doesn't. The result means nothing unless [`Self::compares`].
    pub fn negated(self) -> BinaryOp {
        match self {
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
            Self::Eq => Self::Ne,
            _ => Self::Eq,
        }
    }

    /// The comparison that says the same of swapped operands.
    pub fn mirrored(self) -> BinaryOp {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            same => same,
        }
    }

    /// The result on operands that don't wrap. It is `None` for a division by zero, a shift outside `0..64`,
    /// or a result that doesn't fit in an `i128`.
    pub fn apply(self, a: i128, b: i128) -> Option<i128> {
        let shift = || u32::try_from(b).ok().filter(|bits| *bits < 64);
        match self {
            Self::Add => a.checked_add(b),
            Self::Sub => a.checked_sub(b),
            Self::Mul => a.checked_mul(b),
            Self::Div => a.checked_div(b),
            Self::Rem => a.checked_rem(b),
            Self::Shl => a.checked_mul(1 << shift()?),
            Self::Shr => Some(a >> shift()?),
            Self::And => Some(a & b),
            Self::Or => Some(a | b),
            Self::Xor => Some(a ^ b),
            Self::Lt => Some((a < b).into()),
            Self::Le => Some((a <= b).into()),
            Self::Gt => Some((a > b).into()),
            Self::Ge => Some((a >= b).into()),
            Self::Eq => Some((a == b).into()),
            Self::Ne => Some((a != b).into()),
        }
    }
}

/// An expression without side effects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Expr {
    #[default]
    Unknown,
    Const(i64),
    Read(Slot),
    CommWorld,
    CommSelf,
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// Conversion to an integer type, which wraps.
    Convert {
        bits: u8,
        signed: bool,
        value: Box<Expr>,
    },
    /// A pointer to a variable, or to its first element.
    Address(Slot),
    /// A pointer to the named field of the struct that a pointer points to. With an empty name, a pointer
    /// to the first element of the array that it points to.
    Field(Box<Expr>, String),
    /// A pointer, moved by this many elements.
    Offset(Box<Expr>, Box<Expr>),
    /// A pointer to the memory of an allocation. The number tells the function's allocations apart.
    Fresh(u32),
    /// The value of a whole struct, as when it is copied.
    Whole(Slot),
}

impl Slot {
    /// What `pointer` points to, or `None` if the pointer is unknown.
    pub fn at(pointer: Expr) -> Option<Slot> {
        match pointer {
            Expr::Unknown => None,
            Expr::Address(slot) => Some(slot),
            pointer => Some(Slot::At(Box::new(pointer))),
        }
    }

    /// A pointer to this object.
    pub fn address(self) -> Expr {
        if let Slot::At(pointer) = self { *pointer } else { Expr::Address(self) }
    }
}

impl Expr {
    /// Deeper expressions become [`Expr::Unknown`], which bounds every recursion over them.
    pub const MAX_DEPTH: usize = 16;

    /// `a op b`, folded if both are constants.
    pub fn binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
        match (&a, &b) {
            (Expr::Const(x), Expr::Const(y)) => Expr::exact(op.apply((*x).into(), (*y).into())),
            (Expr::Unknown, Expr::Unknown) => Expr::Unknown,
            _ if a.depth().max(b.depth()) >= Self::MAX_DEPTH => Expr::Unknown,
            _ => Expr::Binary(op, Box::new(a), Box::new(b)),
        }
    }

    /// This value converted to an integer type, folded if it is a constant.
    pub fn convert(self, bits: u8, signed: bool) -> Expr {
        match self {
            Expr::Const(value) => Expr::exact(Some(Expr::wrap(value.into(), bits, signed))),
            Expr::Unknown => Expr::Unknown,
            _ if self.depth() >= Self::MAX_DEPTH => Expr::Unknown,
            value => Expr::Convert { bits, signed, value: Box::new(value) },
        }
    }

    /// `value` as an integer type of at most 64 bits holds it.
    pub fn wrap(value: i128, bits: u8, signed: bool) -> i128 {
        let modulus = 1i128 << bits;
        let low = value.rem_euclid(modulus);
        if signed && low >= modulus / 2 { low - modulus } else { low }
    }

    /// Calls `visit` on this expression and everything in it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        match self {
            Expr::Binary(_, a, b) | Expr::Offset(a, b) => {
                a.walk(visit);
                b.walk(visit);
            }
            Expr::Convert { value, .. }
            | Expr::Field(value, _)
            | Expr::Read(Slot::At(value))
            | Expr::Whole(Slot::At(value)) => value.walk(visit),
            _ => {}
        }
    }

    fn exact(value: Option<i128>) -> Expr {
        value.and_then(|value| i64::try_from(value).ok()).map_or(Expr::Unknown, Expr::Const)
    }

    /// How deeply it nests. A constant or a variable has depth 0.
    pub fn depth(&self) -> usize {
        match self {
            Expr::Binary(_, a, b) | Expr::Offset(a, b) => 1 + a.depth().max(b.depth()),
            Expr::Convert { value, .. }
            | Expr::Field(value, _)
            | Expr::Read(Slot::At(value))
            | Expr::Whole(Slot::At(value)) => 1 + value.depth(),
            _ => 0,
        }
    }
}

/// An assignment that a node makes. It replaces all that the object held, including its fields and elements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effect {
    pub slot: Slot,
    pub value: Expr,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_fold_as_c_computes_them() {
        let fold = |op, a, b| Expr::binary(op, Expr::Const(a), Expr::Const(b));
        assert_eq!(fold(BinaryOp::Rem, -1, 3), Expr::Const(-1));
        assert_eq!(fold(BinaryOp::Div, 1, 0), Expr::Unknown);
        assert_eq!(fold(BinaryOp::Shl, 1, 200), Expr::Unknown);
        assert_eq!(Expr::Const(-1).convert(32, false), Expr::Const(4_294_967_295));
        assert_eq!(Expr::Const(200).convert(8, true), Expr::Const(-56));
    }
}
