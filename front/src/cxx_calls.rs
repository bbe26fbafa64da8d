//! Gives C++'s calls one form: functions, methods, constructors, operators, and those that a template leaves open.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use anyhow::{Context, Result};
use clang_sys::*;

use crate::clang::Cursor;
use crate::convert::{Converter, parts};
use crate::cxx::Converted;
use crate::entities::classify;
use crate::lexer::Span;
use crate::operators::operator;
use crate::tree::{Callee, Dispatch, Kind, ObjectUse, Tree, Type};

/// What the standard library's containers and pointers, and types modelled on them, do under this name.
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

fn object_use(method: Cursor, name: &str, arguments: usize) -> ObjectUse {
    let (result, class) = (method.result_type(), method.parent().ty());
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

/// For each position, whether one of `overloads` takes it by a reference or pointer that isn't `const`.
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
        let (parts, function) = (parts(cursor), cursor.referenced());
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
            // Whether clang makes a call of an open operator depends on which others are in sight.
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

    /// What a call that is written as one calls.
    fn target(self, call: Cursor, written: Cursor, arguments: &[Cursor]) -> Result<Tree> {
        let named = bare(written);
        let (function, is_member) = (named.referenced(), named.kind() == CXCursor_MemberRefExpr);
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

    fn open_callee(self, overloaded: Cursor, span: &Span, arguments: &[Cursor]) -> Callee {
        let (token, overloads) = (self.source.last_name(span), overloaded.overloads());
        let name = String::from_utf8_lossy(self.source.text(token.clone())).into_owned();
        let has_pack = arguments.iter().any(|argument| argument.kind() == CXCursor_PackExpansionExpr);
        // Unless it is qualified, arguments may bring in functions of the user's.
        let is_qualified =
            token.start > span.start || name.starts_with("MPI_") || name.starts_with("__builtin_");
        Callee {
            key: if has_pack { format!("{name}/") } else { format!("{name}/{}", arguments.len()) },
            foreign: is_qualified
                && !overloads.is_empty()
                && overloads.iter().all(|one| one.offset().is_none()),
            dispatch: Dispatch::Open,
            changes: changes(&overloads),
            name,
            token,
            ..Callee::default()
        }
    }
}
