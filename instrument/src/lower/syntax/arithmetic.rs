//! C's integer conversions and operators, as expressions of the model. Constants are folded, and
//! whatever is not an integer gives [`Expr::Unknown`].

use vali_front::tree::{Kind, Tree, Type, UnaryOp};
use vali_model::{BinaryOp, Expr};

/// Converts `value` from the type `from` to the type `to`.
pub fn converted(value: Expr, from: Type, to: Type) -> Expr {
    match (from, to) {
        _ if from == to => value,
        (Type::Bool, Type::Integer { .. }) => value,
        (Type::Integer { .. }, Type::Bool) => Expr::binary(BinaryOp::Ne, value, Expr::Const(0)),
        (Type::Integer { bits: narrow, .. }, Type::Integer { bits, signed: true }) if narrow < bits => value,
        (Type::Integer { .. }, Type::Integer { bits, signed }) => value.convert(bits, signed),
        _ => Expr::Unknown,
    }
}

/// `a op b` with a result of type `ty`. Signed arithmetic at `int` or wider never wraps in a valid program.
pub fn arithmetic(op: BinaryOp, a: Expr, b: Expr, ty: Type) -> Expr {
    match ty {
        Type::Bool if op.compares() => Expr::binary(op, a, b),
        Type::Integer { bits: 32.., signed: true } if op != BinaryOp::Shl => Expr::binary(op, a, b),
        Type::Integer { bits, signed } => Expr::binary(op, a, b).convert(bits, signed),
        _ => Expr::Unknown,
    }
}

/// `op value` with a result of type `ty`. The model has only binary operators.
pub fn unary(op: UnaryOp, value: Expr, ty: Type) -> Expr {
    match op {
        UnaryOp::Minus => arithmetic(BinaryOp::Sub, Expr::Const(0), value, ty),
        UnaryOp::Complement => arithmetic(BinaryOp::Sub, Expr::Const(-1), value, ty),
        UnaryOp::Not => Expr::binary(BinaryOp::Eq, value, Expr::Const(0)),
        _ => Expr::Unknown,
    }
}

/// The value of an integer expression that is made of literals and arithmetic.
pub fn constant(tree: &Tree) -> Option<i64> {
    let operand = |tree: &Tree| constant(tree).map(Expr::Const);
    let value = match (&tree.kind, &tree.children[..]) {
        (Kind::Integer(value) | Kind::Inert(Some(value)), _) => Expr::Const(*value),
        (Kind::Cast, [.., inner]) => converted(operand(inner)?, inner.ty, tree.ty),
        (Kind::Unary(op), [inner]) => unary(*op, operand(inner)?, tree.ty),
        (Kind::Binary(op), [a, b]) => arithmetic(*op, operand(a)?, operand(b)?, tree.ty),
        _ => Expr::Unknown,
    };
    if let Expr::Const(value) = value { Some(value) } else { None }
}
