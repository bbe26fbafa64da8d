//! Turns clang's cursors into a [`Tree`]. This file has the syntax that C and C++ share; `cxx.rs` and
//! `cxx_calls.rs` add the rest. Syntax that vali doesn't know is an error, which leaves its function
//! unmeasured.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use anyhow::{Context, Result, bail, ensure};
use clang_sys::*;

use super::entities::{self, classify, is_variable, variable};
use super::libclang::{self, Cursor};
use super::operators::operator;
use super::shapes;
use crate::lexer::Span;
use crate::source::Source;
use crate::tree::{Callee, Kind, Storage, Tree, Type, UnaryOp};

/// The deepest tree that is converted. Each arm of an `else if` ladder, and each operand of a long sum, is a level.
const MAX_NESTING: usize = 5_000;

/// Converts the cursors at one depth of nesting.
#[derive(Clone, Copy)]
pub struct Converter<'a> {
    pub source: &'a Source,
    pub is_cxx: bool,
    depth: usize,
}

/// The children of a cursor that are code or declare a variable. Types, attributes and parameters are left
/// out.
pub fn parts(cursor: Cursor) -> Vec<Cursor> {
    let declares = |child: &Cursor| is_variable(*child) && child.kind() != CXCursor_ParmDecl;
    cursor.children().into_iter().filter(|child| child.is_code() || declares(child)).collect()
}

impl<'a> Converter<'a> {
    pub fn new(source: &'a Source, is_cxx: bool) -> Self {
        Converter { source, is_cxx, depth: 0 }
    }

    pub fn tree(self, cursor: Cursor) -> Result<Tree> {
        ensure!(self.depth < MAX_NESTING, "it is nested more than {MAX_NESTING} levels deep");
        let inner = Converter { depth: self.depth + 1, ..self };
        let ty = classify(cursor.ty());
        let span = match cursor.span() {
            // A default argument has no text at the call. It gets an empty span, and is dropped below.
            None if self.is_cxx => return Ok(Tree::new(Kind::Inert(None), ty, 0..0, Vec::new())),
            span => span.context("a part of it comes from a system header")?,
        };
        let special = if self.is_cxx { inner.cxx(cursor, &span)? } else { None };
        let (kind, children) = special.map_or_else(|| inner.common(cursor, &span), Ok)?;
        let mut tree = Tree::new(kind, ty, span, children);
        if self.is_cxx && matches!(tree.kind, Kind::Builtin | Kind::Operation | Kind::Call | Kind::List) {
            tree.children.retain(|child| child.span != (0..0));
        }
        tree.writable = self.is_cxx && !cursor.ty().unreferenced().is_const() && is_object(cursor, &tree);
        tree.shape = shapes::of(cursor, &tree, self.is_cxx);
        Ok(tree)
    }

    pub fn trees(self, cursors: &[Cursor]) -> Result<Vec<Tree>> {
        cursors.iter().map(|cursor| self.tree(*cursor)).collect()
    }

    /// Converts the syntax that C and C++ share.
    fn common(self, cursor: Cursor, span: &Span) -> Result<(Kind, Vec<Tree>)> {
        let mut parts = parts(cursor);
        // For GNU's `a ?: b`, clang lists `a` three times.
        let is_elvis = cursor.kind() == CXCursor_UnexposedExpr
            && matches!(&parts[..], [a, again, _, _] if a.span() == again.span());
        if is_elvis {
            parts.drain(1..3);
        }
        let children = self.trees(&parts)?;
        let kind = if is_elvis {
            Some(Kind::Elvis)
        } else {
            self.statement_kind(cursor, span, &children)
                .or_else(|| self.expression_kind(cursor, span, &children))
        };
        let Some(kind) = kind else {
            bail!("vali does not know the construct at line {}", self.source.place(span.start).1)
        };
        Ok((kind, children))
    }

    fn statement_kind(self, cursor: Cursor, span: &Span, children: &[Tree]) -> Option<Kind> {
        Some(match cursor.kind() {
            CXCursor_CompoundStmt => Kind::Compound,
            CXCursor_IfStmt => Kind::If,
            CXCursor_WhileStmt => Kind::While,
            CXCursor_DoStmt => Kind::Do,
            CXCursor_ForStmt => {
                // `for (i = 0;;)` and `for (;; i = 0)` have the same children, so the tokens must tell.
                let header = self.source.header(span.start);
                let [init, test, step] =
                    [0, 1, 2].map(|i| header.get(i).is_some_and(|part| !part.is_empty()));
                Kind::For { init, test, step }
            }
            CXCursor_SwitchStmt => Kind::Switch,
            CXCursor_CaseStmt => Kind::Case,
            CXCursor_DefaultStmt => Kind::Default,
            CXCursor_LabelStmt => Kind::Label(cursor.name()),
            CXCursor_GotoStmt => Kind::Goto(label(cursor)),
            CXCursor_IndirectGotoStmt => Kind::ComputedGoto,
            CXCursor_BreakStmt => Kind::Break,
            CXCursor_ContinueStmt => Kind::Continue,
            CXCursor_ReturnStmt => Kind::Return,
            CXCursor_DeclStmt => Kind::Declarations,
            CXCursor_NullStmt => Kind::Null,
            CXCursor_AsmStmt | CXCursor_MSAsmStmt => Kind::Assembly,
            CXCursor_UnexposedStmt if children.len() == 1 => Kind::Attributed,
            CXCursor_VarDecl => {
                Kind::Declaration { variable: variable(cursor), initialized: cursor.initializer().is_some() }
            }
            _ => return None,
        })
    }

    fn expression_kind(self, cursor: Cursor, span: &Span, children: &[Tree]) -> Option<Kind> {
        let first_token = self.source.token(self.source.token_from(span.start));
        Some(match cursor.kind() {
            CXCursor_IntegerLiteral | CXCursor_CharacterLiteral => {
                cursor.integer().map_or(Kind::Inert(None), Kind::Integer)
            }
            CXCursor_UnaryExpr | CXCursor_CXXBoolLiteralExpr => Kind::Inert(cursor.integer()),
            CXCursor_FloatingLiteral | CXCursor_ImaginaryLiteral | CXCursor_CXXNullPtrLiteralExpr => {
                Kind::Inert(None)
            }
            CXCursor_StringLiteral => Kind::String,
            CXCursor_DeclRefExpr => self.reference(cursor, span),
            CXCursor_MemberRefExpr => Kind::Member {
                name: cursor.name(),
                in_union: cursor.referenced().parent().kind() == CXCursor_UnionDecl,
            },
            CXCursor_ArraySubscriptExpr => Kind::Subscript,
            CXCursor_UnaryOperator | CXCursor_BinaryOperator | CXCursor_CompoundAssignOperator => {
                operator(self.source, span, children)
            }
            CXCursor_ConditionalOperator => Kind::Conditional,
            CXCursor_CallExpr => Kind::Call,
            CXCursor_ParenExpr | CXCursor_CStyleCastExpr => Kind::Cast,
            CXCursor_InitListExpr => Kind::List,
            CXCursor_CompoundLiteralExpr => Kind::CompoundLiteral,
            CXCursor_StmtExpr => Kind::Statements,
            CXCursor_AddrLabelExpr => Kind::LabelAddress(label(cursor)),
            CXCursor_GenericSelectionExpr => Kind::Opaque,
            CXCursor_UnexposedExpr => match children {
                // An implicit conversion has its operand's extent, and a designated initializer has no type.
                [operand] if operand.span == *span => Kind::Cast,
                [.., _] if cursor.ty().kind() == CXType_Void && !first_token.starts_with(b"__") => Kind::Cast,
                _ if first_token == b"__builtin_choose_expr" => Kind::Opaque,
                _ if matches!(first_token, b"__builtin_offsetof" | b"__builtin_types_compatible_p") => {
                    Kind::Inert(cursor.integer())
                }
                _ => Kind::Builtin,
            },
            _ => return None,
        })
    }

    /// What a name stands for: a function, a variable or a constant.
    pub fn reference(self, cursor: Cursor, span: &Span) -> Kind {
        let target = cursor.referenced();
        if target.is_function() {
            return Kind::Function(self.callee(target, span));
        }
        if !is_variable(target) {
            return cursor.integer().map_or(Kind::Inert(None), Kind::Integer);
        }
        // In C++, constants at namespace scope are what macros are in C.
        let variable = variable(target);
        let is_global = matches!(variable.storage, Storage::Global { .. } | Storage::Foreign);
        let constant = (self.is_cxx && is_global).then(|| entities::constant_value(target)).flatten();
        constant.map_or(Kind::Variable(variable), Kind::Integer)
    }

    /// The callee for a call of `function`. `span` is the text that names it.
    pub fn callee(self, function: Cursor, span: &Span) -> Callee {
        let name = function.name();
        let foreign = function.offset().is_none();
        let is_open = |ty: libclang::Type| classify(ty) == Type::Dependent && !ty.is_reference();
        Callee {
            hides_references: self.is_cxx
                && !foreign
                && function.pattern().parameters().into_iter().map(Cursor::ty).any(is_open),
            key: if self.is_cxx && !foreign { entities::key(self.source, function) } else { name.clone() },
            token: self.source.last_name(span),
            no_return: function.ty().spelling().ends_with(") __attribute__((noreturn))")
                || self.is_marked_no_return(function),
            name,
            foreign,
            ..Callee::default()
        }
    }

    /// Whether the function has `[[noreturn]]`, which unlike GNU's attribute is no part of its type.
    fn is_marked_no_return(self, function: Cursor) -> bool {
        let is_mark = |child: &Cursor| {
            let token = child.offset().map(|at| self.source.token(self.source.token_from(at)));
            child.kind() == CXCursor_UnexposedAttr && token == Some(b"noreturn")
        };
        self.is_cxx && function.has_attributes() && function.children().iter().any(is_mark)
    }
}

/// The label that a `goto` or GNU's `&&label` names.
fn label(cursor: Cursor) -> String {
    let reference = cursor.children().into_iter().find(|child| child.kind() == CXCursor_LabelRef);
    reference.map(Cursor::name).unwrap_or_default()
}

/// Whether an expression is an object (an lvalue), rather than a value that was read from one.
fn is_object(cursor: Cursor, tree: &Tree) -> bool {
    match (&tree.kind, &tree.children[..]) {
        (Kind::Variable(variable), _) => variable.name != "this",
        (Kind::Member { .. }, [base]) if tree.ty == Type::Dependent => {
            base.writable || base.ty == Type::Pointer { writable: true }
        }
        (Kind::Subscript | Kind::Unary(UnaryOp::Deref), [base, ..]) if base.ty == Type::Dependent => {
            base.writable
        }
        (Kind::Member { .. } | Kind::Subscript | Kind::Assign(_), _) => true,
        (Kind::Unary(UnaryOp::Deref | UnaryOp::Step { postfix: false, .. }), _) => true,
        (Kind::Call, _) => {
            let function = cursor.referenced();
            function.is_function() && function.result_type().kind() == CXType_LValueReference
        }
        // An implicit conversion reads a scalar, but only adjusts the type of a class.
        (Kind::Cast, [.., inner]) if cursor.kind() == CXCursor_UnexposedExpr => {
            inner.writable && tree.ty == Type::Other
        }
        (Kind::Cast | Kind::Comma | Kind::Conditional | Kind::Pack, [.., inner]) => inner.writable,
        _ => false,
    }
}
