//! Tells which operator an expression has. libclang names operators only from version 17 on, so this reads the
//! tokens between or beside the operands.

use vali_model::BinaryOp;

use crate::lexer::Span;
use crate::source::Source;
use crate::tree::{Kind, Tree, UnaryOp};

/// The kind of the expression that spans `whole` and has these operands.
pub fn operator(source: &Source, whole: &Span, operands: &[Tree]) -> Kind {
    let spelled =
        |span: Span| Vec::from_iter(source.tokens_in(&span).flat_map(|token| source.token(token)).copied());
    match operands {
        [operand] if operand.span.end < whole.end => unary(&spelled(operand.span.end..whole.end), true),
        [operand] => unary(&spelled(whole.start..operand.span.start), false),
        [left, right] => match &spelled(left.span.end..right.span.start)[..] {
            b"&&" | b"and" => Kind::And,
            b"||" | b"or" => Kind::Or,
            b"," => Kind::Comma,
            b"=" => Kind::Assign(None),
            b"<=>" | b".*" | b"->*" => Kind::Builtin,
            text => match (binary(text), text.strip_suffix(b"=").and_then(binary)) {
                (Some(op), _) => Kind::Binary(op),
                (_, Some(op)) => Kind::Assign(Some(op)),
                _ => Kind::Opaque,
            },
        },
        _ => Kind::Opaque,
    }
}

fn unary(text: &[u8], postfix: bool) -> Kind {
    Kind::Unary(match text {
        b"++" => UnaryOp::Step { by: 1, postfix },
        b"--" => UnaryOp::Step { by: -1, postfix },
        b"&" => UnaryOp::Address,
        b"*" => UnaryOp::Deref,
        b"-" => UnaryOp::Minus,
        b"~" | b"compl" => UnaryOp::Complement,
        b"!" | b"not" => UnaryOp::Not,
        b"__real__" | b"__real" | b"__imag__" | b"__imag" => UnaryOp::Part,
        b"+" | b"__extension__" => return Kind::Cast,
        _ => return Kind::Opaque,
    })
}

fn binary(text: &[u8]) -> Option<BinaryOp> {
    Some(match text {
        b"+" => BinaryOp::Add,
        b"-" => BinaryOp::Sub,
        b"*" => BinaryOp::Mul,
        b"/" => BinaryOp::Div,
        b"%" => BinaryOp::Rem,
        b"<<" => BinaryOp::Shl,
        b">>" => BinaryOp::Shr,
        b"&" | b"bitand" => BinaryOp::And,
        b"|" | b"bitor" => BinaryOp::Or,
        b"^" | b"xor" => BinaryOp::Xor,
        b"<" => BinaryOp::Lt,
        b"<=" => BinaryOp::Le,
        b">" => BinaryOp::Gt,
        b">=" => BinaryOp::Ge,
        b"==" => BinaryOp::Eq,
        b"!=" | b"not_eq" => BinaryOp::Ne,
        _ => return None,
    })
}
