//! Finds the `const` variables of a template that its instances may use as constants, as in
//! `const int n = sizeof(T); char buffer[n];`. A probe in such an initializer would stop it from compiling.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use clang_sys::*;

use super::entities::{classify, is_variable};
use super::libclang::Cursor;
use crate::tree::Type;

/// After this many cursors, [`may_be_constant`] takes a `const` integer to be constant, which only costs some
/// probes.
const EFFORT: usize = 2_000;

/// Whether a declaration is inside a template, or inside a generic lambda.
pub fn is_in_template(declaration: Cursor) -> bool {
    let around = std::iter::successors(Some(declaration.parent()), |inner| Some(inner.parent()));
    around.take_while(|outer| outer.is_declaration()).any(|outer| {
        let is_generic = || {
            outer
                .arguments()
                .into_iter()
                .flatten()
                .any(|parameter| classify(parameter.ty()) == Type::Dependent)
        };
        matches!(
            outer.kind(),
            CXCursor_FunctionTemplate | CXCursor_ClassTemplate | CXCursor_ClassTemplatePartialSpecialization
        ) || is_generic()
    })
}

/// Whether `variable` is a `const` integer whose initializer depends on a template's arguments, and otherwise
/// only on constants.
pub fn may_be_constant(variable: Cursor, initializer: Cursor) -> bool {
    let is_const_integer = |variable: Cursor| {
        variable.ty().is_const()
            && matches!(classify(variable.ty()), Type::Bool | Type::Integer { .. } | Type::Dependent)
    };
    let mut stack = vec![initializer];
    let mut effort = EFFORT;
    let mut depends_on_template = false;
    while let Some(cursor) = stack.pop().filter(|_| effort > 0) {
        let target = cursor.referenced();
        effort -= 1;
        match cursor.kind() {
            CXCursor_UnaryExpr | CXCursor_SizeOfPackExpr | CXCursor_TypeRef | CXCursor_TemplateRef => {
                depends_on_template = true;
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
            CXCursor_DeclRefExpr => depends_on_template |= !target.is_function(),
            _ => {}
        }
        stack.extend(cursor.children());
    }
    is_const_integer(variable) && (depends_on_template || effort == 0)
}
