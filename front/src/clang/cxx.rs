//! Converts the statements and expressions that only C++ has, or that clang shows differently there. libclang
//! hides some of their parts, so the tokens often have to tell what is there.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use anyhow::{Context, Result, bail};
use clang_sys::*;

use super::constants;
use super::convert::{Converter, parts};
use super::entities::{classify, is_variable, variable};
use super::libclang::Cursor;
use crate::lexer::Span;
use crate::tree::{Kind, Tree, Type};

// These kinds are newer than the version of libclang whose names clang-sys is asked for.
const CONCEPT: CXCursorKind = 153;
const REQUIRES: CXCursorKind = 154;
const PARENTHESIZED_LIST: CXCursorKind = 155;

/// The kind and the children of a tree.
pub type Converted = (Kind, Vec<Tree>);

/// A tree that stands for no cursor, and so has no type.
fn untyped(kind: Kind, span: Span, children: Vec<Tree>) -> Tree {
    Tree::new(kind, Type::Other, span, children)
}

impl Converter<'_> {
    /// `None` leaves the cursor to the rules that C and C++ share. Expressions inside types and template
    /// arguments are dropped, since they never run.
    pub fn cxx(self, cursor: Cursor, span: &Span) -> Result<Option<Converted>> {
        let source = self.source;
        let first_token = source.token(source.token_from(span.start));
        let with_all_parts = |kind: Kind| Ok::<_, anyhow::Error>((kind, self.trees(&parts(cursor))?));
        let with_last_part =
            |kind: Kind| Ok::<_, anyhow::Error>((kind, self.trees(parts(cursor).pop().as_slice())?));
        Ok(Some(match cursor.kind() {
            CXCursor_IfStmt => self.conditional_statement(Kind::If, cursor, span)?,
            CXCursor_SwitchStmt => self.conditional_statement(Kind::Switch, cursor, span)?,
            CXCursor_WhileStmt => self.conditional_statement(Kind::While, cursor, span)?,
            CXCursor_CXXForRangeStmt => self.range_for(cursor, span)?,
            CXCursor_CXXTryStmt => with_all_parts(Kind::Try)?,
            CXCursor_CXXCatchStmt => {
                let convert =
                    |child: Cursor| if child.is_code() { self.tree(child) } else { self.bound(child) };
                (Kind::Catch, parts(cursor).into_iter().map(convert).collect::<Result<_>>()?)
            }
            CXCursor_CXXThrowExpr => with_all_parts(Kind::Throw)?,
            CXCursor_VarDecl | CXCursor_UnexposedDecl => self.declaration(cursor)?,

            CXCursor_CallExpr => self.call(cursor, span)?,
            CXCursor_DeclRefExpr => (self.reference(cursor, span), Vec::new()),
            CXCursor_MemberRefExpr => self.member(cursor, span)?,
            CXCursor_CXXThisExpr => (Tree::this(span.start).kind, Vec::new()),
            CXCursor_LambdaExpr => self.lambda(cursor, span)?,
            CXCursor_PackExpansionExpr => with_all_parts(Kind::Pack)?,
            CXCursor_CXXNewExpr => (Kind::Operation, self.outside_types(cursor, span)?),
            CXCursor_CXXDeleteExpr | CXCursor_CXXDynamicCastExpr => with_last_part(Kind::Operation)?,
            CXCursor_CXXStaticCastExpr
            | CXCursor_CXXReinterpretCastExpr
            | CXCursor_CXXConstCastExpr
            | CXCursor_CXXFunctionalCastExpr
            | CXCursor_BuiltinBitCastExpr => with_last_part(Kind::Cast)?,
            PARENTHESIZED_LIST => with_all_parts(Kind::List)?,
            CXCursor_CXXTypeidExpr | CXCursor_SizeOfPackExpr | CXCursor_GNUNullExpr | CONCEPT | REQUIRES => {
                (Kind::Inert(None), Vec::new())
            }
            CXCursor_UnaryExpr => (Kind::Inert(cursor.integer()), Vec::new()),
            CXCursor_UnexposedExpr => {
                let children = parts(cursor);
                match (first_token, &children[..]) {
                    (_, [only]) if only.span().as_ref() == Some(span) => return Ok(None),
                    (b"(", _) if source.is_fold(span) => with_all_parts(Kind::Pack)?,
                    // The arguments of a variable whose type a template leaves open.
                    (b"(", _) if cursor.ty().kind() == CXType_Invalid => with_all_parts(Kind::List)?,
                    (b"noexcept", _) => (Kind::Inert(None), Vec::new()),
                    (name, _) if name.starts_with(b"__is_") || name.starts_with(b"__has_") => {
                        (Kind::Inert(None), Vec::new())
                    }
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        }))
    }

    /// An `if`, `switch` or `while`, whose header may hold a statement and whose condition may be a declaration.
    /// clang lists the condition's variable first, then the header's statement if it shows that at all.
    fn conditional_statement(self, kind: Kind, cursor: Cursor, span: &Span) -> Result<Converted> {
        let source = self.source;
        let mut parts = parts(cursor);
        let second_token = source.token(source.token_from(span.start) + 1);
        if matches!(second_token, b"consteval" | b"!") {
            bail!("it holds `if consteval`");
        }
        let header = source.header(span.start);
        let declared = parts.first().is_some_and(|first| is_variable(*first)).then(|| parts.remove(0));
        let mut init = None;
        if let [statement, _] = &header[..] {
            let is_shown = parts
                .first()
                .and_then(|first| first.span())
                .is_some_and(|first| first.start <= statement.end);
            init = Some(if is_shown {
                self.tree(parts.remove(0))?
            } else {
                untyped(Kind::Hidden, statement.clone(), vec![])
            });
        }
        let (test, rest) = parts.split_first().context("clang shows a condition in part")?;
        let whole = header.last().cloned().unwrap_or_default();
        let test = match declared {
            _ if second_token == b"constexpr" => {
                untyped(Kind::Fixed(test.integer().map(|value| value != 0)), whole, vec![])
            }
            Some(declared) => untyped(Kind::Declared, whole, self.trees(&[declared, *test])?),
            None => self.tree(*test)?,
        };
        Ok(headed(init, kind, span, [vec![test], self.trees(rest)?].concat()))
    }

    fn range_for(self, cursor: Cursor, span: &Span) -> Result<Converted> {
        let [.., declared, range, body] = parts(cursor)[..] else {
            bail!("clang shows a `for` header in part")
        };
        let header = self.source.header(span.start);
        let init = (header.len() > 1).then(|| untyped(Kind::Hidden, header[0].clone(), Vec::new()));
        Ok(headed(
            init,
            Kind::RangeFor,
            span,
            vec![self.bound(declared)?, self.tree(range)?, self.tree(body)?],
        ))
    }

    /// The declaration of a variable that gets its value from no expression of the user's, as in `catch` or a
    /// range-`for`. Structured bindings are its children.
    fn bound(self, cursor: Cursor) -> Result<Tree> {
        let bindings = parts(cursor).into_iter().filter(|child| child.kind() == CXCursor_UnexposedDecl);
        let kind = Kind::Declaration { variable: variable(cursor), initialized: false };
        let children = bindings.map(|binding| self.bound(binding)).collect::<Result<_>>()?;
        Ok(Tree::new(kind, classify(cursor.ty()), cursor.span().unwrap_or_default(), children))
    }

    fn declaration(self, cursor: Cursor) -> Result<Converted> {
        let source = self.source;
        // Plain data without an initializer has a constructor call that does nothing, located at its name.
        let is_implicit = |init: &Cursor| {
            let end = init.span().map_or(0, |span| source.token_from(span.end));
            cursor.offset().is_some_and(|name| end == source.token_from(name) + 1)
                && cursor.ty().is_plain_data()
        };
        let initializer = cursor.initializer().filter(|init| !is_implicit(init));
        let is_size = |part: &&Cursor| {
            part.is_code()
                && part.span().is_some_and(|span| source.token(source.token_from(span.start) - 1) == b"[")
        };
        let mut children = self.bound(cursor)?.children;
        for part in parts(cursor).iter().filter(is_size).chain(&initializer) {
            children.push(self.tree(*part)?);
        }
        // The variable may be needed as a constant, which it no longer would be with a probe in its initializer.
        // So the initializer is wrapped in a tree that takes no probes.
        let is_constexpr = source.has_before(cursor.offset().unwrap_or(0), b"constexpr");
        if let Some((initializer, tree)) =
            initializer.zip(children.last_mut()).filter(|(_, tree)| tree.needs_probes())
        {
            let value = cursor.ty().is_const().then(|| cursor.integer()).flatten();
            let is_open =
                || constants::is_in_template(cursor) && constants::may_be_constant(cursor, initializer);
            if is_constexpr || value.is_some() || is_open() {
                let kind = value.map_or(Kind::Opaque, Kind::Integer);
                *tree = Tree::new(kind, classify(cursor.ty()), tree.span.clone(), vec![tree.clone()]);
            }
        }
        Ok((Kind::Declaration { variable: variable(cursor), initialized: initializer.is_some() }, children))
    }

    /// The object of a member: what the text gives, or `this`.
    pub fn object_of(self, member: Cursor, span: &Span) -> Result<Tree> {
        let base =
            parts(member).into_iter().find(|base| base.span().is_some_and(|text| text.start == span.start));
        base.map_or(Ok(Tree::this(span.start)), |base| self.tree(base))
    }

    fn member(self, cursor: Cursor, span: &Span) -> Result<Converted> {
        let member = cursor.referenced();
        // A static member or an enumerator needs no object, unless naming the object calls something.
        if matches!(member.kind(), CXCursor_VarDecl | CXCursor_EnumConstantDecl) {
            let kind = self.reference(cursor, span);
            let object = self.object_of(cursor, span)?;
            if !object.all().any(|tree| tree.kind == Kind::Call) {
                return Ok((kind, Vec::new()));
            }
        }
        let spelled = || String::from_utf8_lossy(self.source.text(self.source.last_name(span))).into_owned();
        let name = if member.is_declaration() { cursor.name() } else { spelled() };
        let in_union = member.parent().kind() == CXCursor_UnionDecl;
        Ok((Kind::Member { name, in_union }, vec![self.object_of(cursor, span)?]))
    }

    fn lambda(self, cursor: Cursor, span: &Span) -> Result<Converted> {
        let source = self.source;
        let body = self.tree(parts(cursor).pop().context("clang shows a lambda in part")?)?;
        // The tokens of the capture list, between `[` and `]`.
        let open = source.token_from(span.start);
        let inside = open + 1..source.closing(open);
        let has = |wanted: &[u8], from: usize| (from..inside.end).any(|index| source.token(index) == wanted);
        let is_initialized =
            has(b"=", inside.start + 1) || has(b"(", inside.start) || has(b"{", inside.start);
        let captures =
            is_initialized.then(|| untyped(Kind::Hidden, source.span_of(inside.clone()), Vec::new()));
        Ok((
            Kind::Lambda { by_reference: has(b"&", inside.start) },
            captures.into_iter().chain([body]).collect(),
        ))
    }

    /// The operands of `new`, or of a type that is called, without the expressions inside that type.
    pub fn outside_types(self, cursor: Cursor, span: &Span) -> Result<Vec<Tree>> {
        let source = self.source;
        let is_operand = |part: &Cursor| {
            let Some(operand) = part.span() else { return false };
            let first = source.token_from(operand.start);
            let next = source.token_from(operand.end);
            let is_size = source.token(first - 1) == b"[" && source.token(first - 2) != b"]";
            let mut depth = 0;
            // An argument is followed only by other arguments and the closing parenthesis.
            let closes_last = (next..source.token_from(span.end)).find(|index| {
                depth += source.nesting(*index);
                depth < 0
            });
            operand.end == span.end
                || is_size
                || closes_last.is_some_and(|index| source.tokens[index].end == span.end)
        };
        self.trees(&Vec::from_iter(parts(cursor).into_iter().filter(is_operand)))
    }
}

/// Wraps a statement in a [`Kind::Headed`] if its header holds the statement `init`.
fn headed(init: Option<Tree>, kind: Kind, span: &Span, children: Vec<Tree>) -> Converted {
    match init {
        Some(init) => (Kind::Headed, vec![init, untyped(kind, span.clone(), children)]),
        None => (kind, children),
    }
}
