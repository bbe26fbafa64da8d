//! Tells the `const` variables of a template that its instances may use as constants.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use clang_sys::*;

use crate::clang::Cursor;
use crate::entities::{classify, is_variable};
use crate::tree::Type;

/// How many cursors are looked at before the answer is yes, which only costs some probes.
const EFFORT: usize = 2_000;

pub fn is_in_template(declaration: Cursor) -> bool {
    let around = std::iter::successors(Some(declaration.parent()), |inner| Some(inner.parent()));
    around.take_while(|outer| outer.is_declaration()).any(|outer| {
        let is_generic =
            || outer.arguments().into_iter().flatten().any(|own| classify(own.ty()) == Type::Dependent);
        matches!(
            outer.kind(),
            CXCursor_FunctionTemplate | CXCursor_ClassTemplate | CXCursor_ClassTemplatePartialSpecialization
        ) || is_generic()
    })
}

/// Whether `variable` is a `const` integer, as far as is known, that only constants and template arguments go into.
pub fn may_be_constant(variable: Cursor, initializer: Cursor) -> bool {
    let is_const_integer = |variable: Cursor| {
        variable.ty().is_const()
            && matches!(classify(variable.ty()), Type::Bool | Type::Integer { .. } | Type::Dependent)
    };
    let (mut stack, mut effort, mut is_open) = (vec![initializer], EFFORT, false);
    while let Some(cursor) = stack.pop().filter(|_| effort > 0) {
        let target = cursor.referenced();
        effort -= 1;
        match cursor.kind() {
            CXCursor_UnaryExpr | CXCursor_SizeOfPackExpr | CXCursor_TypeRef | CXCursor_TemplateRef => {
                is_open = true;
                continue;
            }
            CXCursor_CXXThisExpr | CXCursor_CXXNewExpr | CXCursor_LambdaExpr => return false,
            CXCursor_MemberRefExpr if target.kind() == CXCursor_FieldDecl || cursor.children().is_empty() => {
                return false;
            }
            CXCursor_DeclRefExpr if is_variable(target) => {
                if target.kind() != CXCursor_VarDecl || !target.ty().is_const() {
                    return false;
                }
                stack.extend(target.initializer());
            }
            CXCursor_DeclRefExpr => is_open |= !target.is_function(),
            _ => {}
        }
        stack.extend(cursor.children());
    }
    is_const_integer(variable) && (is_open || effort == 0)
}
