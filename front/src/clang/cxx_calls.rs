//! Gives all of C++'s calls one form, a [`Kind::Call`] whose first child says what is called: functions, methods,
//! constructors, overloaded operators, and *open* calls, whose callee depends on a template's arguments.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use anyhow::{Context, Result};
use clang_sys::*;
use vali_model::mpi::is_mpi_name;

use super::convert::{Converter, parts};
use super::cxx::Converted;
use super::entities::classify;
use super::libclang::Cursor;
use super::operators::operator;
use crate::lexer::Span;
use crate::tree::{Callee, Dispatch, Kind, ObjectUse, Tree, Type};

/// What a method of this name does with its object in the standard library's containers and pointers, and in
/// types that are modelled on them.
fn conventional(name: &str, arguments: usize) -> Option<ObjectUse> {
    Some(match (name, arguments) {
        ("operator->" | "operator*" | "get", 0) => ObjectUse::Dereferences,
        ("operator[]" | "at" | "data" | "c_str" | "front" | "back" | "top" | "find" | "value", _)
        | ("begin" | "end" | "cbegin" | "cend" | "rbegin" | "rend", 0) => ObjectUse::Exposes,
        ("operator=" | "assign" | "clear" | "fill", _) => ObjectUse::Overwrites,
        ("size" | "empty" | "length" | "count" | "capacity", _) => ObjectUse::Reads,
        _ => return None,
    })
}

/// What a method does with its object, by its name, its result and whether it is `const`.
fn object_use(method: Cursor, name: &str, arguments: usize) -> ObjectUse {
    let result = method.result_type();
    let class = method.parent().ty();
    let gives_part = (result.kind() == CXType_LValueReference || result.kind() == CXType_Pointer)
        && result.pointee().spelling() != class.spelling();
    match conventional(name, arguments) {
        Some(known) if method.offset().is_none() || name == "operator=" => known,
        Some(ObjectUse::Dereferences) if gives_part => ObjectUse::Dereferences,
        Some(ObjectUse::Exposes) => ObjectUse::Exposes,
        _ if gives_part && !name.starts_with("emplace") => ObjectUse::Exposes,
        _ if method.may_change_its_object() => ObjectUse::Changes,
        _ => ObjectUse::Reads,
    }
}

/// For each position of an argument, whether one of `overloads` takes that argument by a reference or pointer
/// that isn't `const`.
fn changes(overloads: &[Cursor]) -> Vec<bool> {
    let mut changes = Vec::new();
    for function in overloads {
        let parameters = function.children().into_iter().filter(|child| child.kind() == CXCursor_ParmDecl);
        for (index, ty) in parameters.map(Cursor::ty).enumerate() {
            changes.resize(changes.len().max(index + 1), false);
            let is_pack = ty.spelling().ends_with("&...") && !ty.spelling().starts_with("const ");
            changes[index] |= is_pack
                || (ty.is_reference() && !ty.pointee().is_const())
                || classify(ty) == Type::Pointer { writable: true };
        }
    }
    changes
}

/// What is inside any parentheses and implicit conversions.
fn bare(cursor: Cursor) -> Cursor {
    match (cursor.kind(), &parts(cursor)[..]) {
        (CXCursor_ParenExpr, [inner]) => bare(*inner),
        (CXCursor_UnexposedExpr, [inner]) if inner.span() == cursor.span() => bare(*inner),
        _ => cursor,
    }
}

impl Converter<'_> {
    pub fn call(self, cursor: Cursor, span: &Span) -> Result<Converted> {
        let Some(arguments) = cursor.arguments() else {
            return Ok((Kind::Operation, self.outside_types(cursor, span)?));
        };
        let parts = parts(cursor);
        let function = cursor.referenced();
        // The callee of a constructor or an operator has no text of its own.
        let nowhere = span.start..span.start;
        let implicit = |trivial: bool| {
            let dispatch = if trivial { Dispatch::Trivial } else { Dispatch::Implicit };
            Callee { dispatch, ..self.callee(function, &nowhere) }
        };
        let target = |kind: Kind, object: Option<Tree>| {
            Tree::new(kind, Type::Other, nowhere.clone(), Vec::from_iter(object))
        };
        let call = |target: Tree, arguments: &[Cursor]| {
            Ok((Kind::Call, [vec![target], self.trees(arguments)?].concat()))
        };

        if function.kind() == CXCursor_Constructor {
            return call(target(Kind::Function(implicit(cursor.ty().is_plain_data())), None), &arguments);
        }
        // A copy that may be elided names no constructor.
        if parts.len() <= arguments.len() {
            return Ok((Kind::Cast, self.trees(&arguments[..arguments.len().min(1)])?));
        }
        // An operator's first operand comes ahead of its name.
        let is_operator = arguments.first().is_some_and(|first| first.span() == parts[0].span());
        if !is_operator {
            return call(self.target(cursor, parts[0], &arguments)?, &arguments);
        }
        if !function.is_function() {
            // An operator on operands of a template's types. clang shows it as a call only if overloads are
            // declared, so it is made a plain operator either way.
            let is_step = bare(parts[1])
                .children()
                .iter()
                .any(|name| name.name().ends_with("++") || name.name().ends_with("--"));
            let operands = self.trees(&arguments[..if is_step { 1 } else { arguments.len() }])?;
            return Ok((operator(self.source, span, &operands), operands));
        }
        if function.kind() != CXCursor_CXXMethod {
            return call(target(Kind::Function(implicit(false)), None), &arguments);
        }
        let name = function.name();
        let mut callee = implicit(name == "operator=" && arguments[0].ty().is_plain_data());
        callee.object = object_use(function, &name, arguments.len() - 1);
        if function.is_virtual() {
            callee.dispatch = Dispatch::Virtual;
        } else if name == "operator()" {
            callee.dispatch = Dispatch::Direct;
        }
        call(target(Kind::Method(callee), Some(self.tree(arguments[0])?)), &arguments[1..])
    }

    /// The first child of a call that is written with parentheses. `written` is the expression before the
    /// `(`.
    fn target(self, call: Cursor, written: Cursor, arguments: &[Cursor]) -> Result<Tree> {
        let named = bare(written);
        let function = named.referenced();
        let is_member = named.kind() == CXCursor_MemberRefExpr;
        let is_open = !function.is_declaration() && (is_member || named.kind() == CXCursor_DeclRefExpr);
        if !(is_open || (is_member && function.is_function())) {
            return self.tree(written);
        }
        let span = named.span().context("clang shows a call in part")?;
        let mut callee =
            if is_open { self.open_callee(function, &span, arguments) } else { self.callee(function, &span) };
        let whole = written.span().unwrap_or(span.clone());
        if !is_member {
            return Ok(Tree::new(Kind::Function(callee), Type::Other, whole, Vec::new()));
        }
        if is_open {
            callee.object = conventional(&callee.name, arguments.len()).unwrap_or(ObjectUse::Unknown);
        } else {
            callee.object = object_use(function, &callee.name, arguments.len());
            if call.is_dynamic_call() {
                callee.dispatch = Dispatch::Virtual;
            } else if function.kind() != CXCursor_CXXMethod {
                callee.dispatch = Dispatch::Implicit;
            }
        }
        Ok(Tree::new(Kind::Method(callee), Type::Other, whole, vec![self.object_of(named, &span)?]))
    }

    /// The callee of a call that a template leaves open. See [`vali_model::Call::open_name`] for its key.
    fn open_callee(self, overloaded: Cursor, span: &Span, arguments: &[Cursor]) -> Callee {
        let token = self.source.last_name(span);
        let overloads = overloaded.overloads();
        let name = String::from_utf8_lossy(self.source.text(token.clone())).into_owned();
        let has_pack = arguments.iter().any(|argument| argument.kind() == CXCursor_PackExpansionExpr);
        // Unless the name is qualified or reserved, argument-dependent lookup may find functions of the user's.
        let is_qualified = token.start > span.start || is_mpi_name(&name) || name.starts_with("__builtin_");
        Callee {
            key: if has_pack { format!("{name}/") } else { format!("{name}/{}", arguments.len()) },
            foreign: is_qualified
                && !overloads.is_empty()
                && overloads.iter().all(|overload| overload.offset().is_none()),
            dispatch: Dispatch::Open,
            changes: changes(&overloads),
            name,
            token,
            ..Callee::default()
        }
    }
}
