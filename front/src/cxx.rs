//! The statements and expressions that only C++ has, or that clang shows differently there.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use anyhow::{Context, Result, bail};
use clang_sys::*;

use crate::clang::Cursor;
use crate::constants;
use crate::convert::{Converter, parts};
use crate::entities::{classify, is_variable, variable};
use crate::lexer::Span;
use crate::tree::{Kind, Tree, Type};

// Newer than the libclang whose names clang-sys is asked for.
const CONCEPT: CXCursorKind = 153;
const REQUIRES: CXCursorKind = 154;
const PARENTHESIZED_LIST: CXCursorKind = 155;

pub type Converted = (Kind, Vec<Tree>);

fn part(kind: Kind, span: Span, children: Vec<Tree>) -> Tree {
    Tree::new(kind, Type::Other, span, children)
}

impl Converter<'_> {
    /// `None` leaves it to the rules of C. Expressions inside types and template arguments are dropped,
    /// since they never run.
    pub fn cxx(self, cursor: Cursor, span: &Span) -> Result<Option<Converted>> {
        let source = self.source;
        let first_token = source.token(source.token_from(span.start));
        let all = |kind: Kind| Ok::<_, anyhow::Error>((kind, self.trees(&parts(cursor))?));
        let last = |kind: Kind| Ok::<_, anyhow::Error>((kind, self.trees(parts(cursor).pop().as_slice())?));
        Ok(Some(match cursor.kind() {
            CXCursor_IfStmt => self.selection(Kind::If, cursor, span)?,
            CXCursor_SwitchStmt => self.selection(Kind::Switch, cursor, span)?,
            CXCursor_WhileStmt => self.selection(Kind::While, cursor, span)?,
            CXCursor_CXXForRangeStmt => self.range_for(cursor, span)?,
            CXCursor_CXXTryStmt => all(Kind::Try)?,
            CXCursor_CXXCatchStmt => {
                let part = |child: Cursor| if child.is_code() { self.tree(child) } else { self.bound(child) };
                (Kind::Catch, parts(cursor).into_iter().map(part).collect::<Result<_>>()?)
            }
            CXCursor_CXXThrowExpr => all(Kind::Throw)?,
            CXCursor_VarDecl | CXCursor_UnexposedDecl => self.declaration(cursor)?,

            CXCursor_CallExpr => self.call(cursor, span)?,
            CXCursor_DeclRefExpr => (self.reference(cursor, span), Vec::new()),
            CXCursor_MemberRefExpr => self.member(cursor, span)?,
            CXCursor_CXXThisExpr => (self.this(span.start).kind, Vec::new()),
            CXCursor_LambdaExpr => self.lambda(cursor, span)?,
            CXCursor_PackExpansionExpr => all(Kind::Pack)?,
            CXCursor_CXXNewExpr => (Kind::Operation, self.outside_types(cursor, span)?),
            CXCursor_CXXDeleteExpr | CXCursor_CXXDynamicCastExpr => last(Kind::Operation)?,
            CXCursor_CXXStaticCastExpr
            | CXCursor_CXXReinterpretCastExpr
            | CXCursor_CXXConstCastExpr
            | CXCursor_CXXFunctionalCastExpr
            | CXCursor_BuiltinBitCastExpr => last(Kind::Cast)?,
            PARENTHESIZED_LIST => all(Kind::List)?,
            CXCursor_CXXTypeidExpr | CXCursor_SizeOfPackExpr | CXCursor_GNUNullExpr | CONCEPT | REQUIRES => {
                (Kind::Inert(None), Vec::new())
            }
            CXCursor_UnaryExpr => (Kind::Inert(cursor.integer()), Vec::new()),
            CXCursor_UnexposedExpr => {
                let children = parts(cursor);
                match (first_token, &children[..]) {
                    (_, [only]) if only.span().as_ref() == Some(span) => return Ok(None),
                    (b"(", _) if source.is_fold(span) => all(Kind::Pack)?,
                    // The arguments of a variable whose type a template leaves open.
                    (b"(", _) if cursor.ty().kind() == CXType_Invalid => all(Kind::List)?,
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

    /// clang lists a declared condition's variable first, then any statement in the header of an `if`.
    fn selection(self, kind: Kind, cursor: Cursor, span: &Span) -> Result<Converted> {
        let (source, mut parts) = (self.source, parts(cursor));
        let second_token = source.token(source.token_from(span.start) + 1);
        if matches!(second_token, b"consteval" | b"!") {
            bail!("it holds `if consteval`");
        }
        let header = source.header(span.start);
        let declared = parts.first().is_some_and(|first| is_variable(*first)).then(|| parts.remove(0));
        let mut init = None;
        if let [own, _] = &header[..] {
            let is_shown =
                parts.first().and_then(|first| first.span()).is_some_and(|first| first.start <= own.end);
            init = Some(if is_shown {
                self.tree(parts.remove(0))?
            } else {
                part(Kind::Hidden, own.clone(), vec![])
            });
        }
        let (test, rest) = parts.split_first().context("clang shows a condition in part")?;
        let whole = header.last().cloned().unwrap_or_default();
        let test = match declared {
            _ if second_token == b"constexpr" => {
                part(Kind::Fixed(test.integer().map(|value| value != 0)), whole, vec![])
            }
            Some(declared) => part(Kind::Declared, whole, self.trees(&[declared, *test])?),
            None => self.tree(*test)?,
        };
        Ok(headed(init, kind, span, [vec![test], self.trees(rest)?].concat()))
    }

    fn range_for(self, cursor: Cursor, span: &Span) -> Result<Converted> {
        let [.., declared, range, body] = parts(cursor)[..] else {
            bail!("clang shows a `for` header in part")
        };
        let header = self.source.header(span.start);
        let init = (header.len() > 1).then(|| part(Kind::Hidden, header[0].clone(), Vec::new()));
        Ok(headed(
            init,
            Kind::RangeFor,
            span,
            vec![self.bound(declared)?, self.tree(range)?, self.tree(body)?],
        ))
    }

    /// A variable that gets its value from no expression of the user's, with any bindings as children.
    fn bound(self, cursor: Cursor) -> Result<Tree> {
        let bindings = parts(cursor).into_iter().filter(|child| child.kind() == CXCursor_UnexposedDecl);
        let kind = Kind::Declaration { variable: variable(cursor), initialized: false };
        let children = bindings.map(|binding| self.bound(binding)).collect::<Result<_>>()?;
        Ok(Tree::new(kind, classify(cursor.ty()), cursor.span().unwrap_or_default(), children))
    }

    fn declaration(self, cursor: Cursor) -> Result<Converted> {
        let (source, all) = (self.source, parts(cursor));
        // Plain data without an initializer has a constructor call that does nothing, located at its name.
        let is_made_up = |init: &Cursor| {
            let end = init.span().map_or(0, |span| source.token_from(span.end));
            cursor.offset().is_some_and(|name| end == source.token_from(name) + 1)
                && cursor.ty().is_plain_data()
        };
        let initializer = cursor.initializer().filter(|init| !is_made_up(init));
        let is_size = |part: &&Cursor| {
            part.is_code()
                && part.span().is_some_and(|span| source.token(source.token_from(span.start) - 1) == b"[")
        };
        let mut children = self.bound(cursor)?.children;
        for part in all.iter().filter(is_size).chain(&initializer) {
            children.push(self.tree(*part)?);
        }
        // It may be needed as a constant, which it no longer would be with a probe in it.
        let is_marked = source.has_before(cursor.offset().unwrap_or(0), b"constexpr");
        if let Some((own, tree)) =
            initializer.zip(children.last_mut()).filter(|(_, tree)| tree.needs_probes())
        {
            let value = cursor.ty().is_const().then(|| cursor.integer()).flatten();
            let is_open = || constants::is_in_template(cursor) && constants::may_be_constant(cursor, own);
            if is_marked || value.is_some() || is_open() {
                let kind = value.map_or(Kind::Opaque, Kind::Integer);
                *tree = Tree::new(kind, classify(cursor.ty()), tree.span.clone(), vec![tree.clone()]);
            }
        }
        Ok((Kind::Declaration { variable: variable(cursor), initialized: initializer.is_some() }, children))
    }

    /// The object of a member: what the text gives, or `this`.
    pub fn object_of(self, member: Cursor, span: &Span) -> Result<Tree> {
        let base =
            parts(member).into_iter().find(|base| base.span().is_some_and(|own| own.start == span.start));
        base.map_or(Ok(self.this(span.start)), |base| self.tree(base))
    }

    fn member(self, cursor: Cursor, span: &Span) -> Result<Converted> {
        let member = cursor.referenced();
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
        let (open, body) = (source.token_from(span.start), parts(cursor).pop());
        let body = self.tree(body.context("clang shows a lambda in part")?)?;
        let inside = open + 1..source.closing(open);
        let has = |wanted: &[u8], from: usize| (from..inside.end).any(|index| source.token(index) == wanted);
        let is_initialized =
            has(b"=", inside.start + 1) || has(b"(", inside.start) || has(b"{", inside.start);
        let captures = is_initialized.then(|| part(Kind::Hidden, source.span_of(inside.clone()), Vec::new()));
        Ok((
            Kind::Lambda { by_reference: has(b"&", inside.start) },
            captures.into_iter().chain([body]).collect(),
        ))
    }

    /// The operands of `new`, or of a type that is called, without the expressions inside that type.
    pub fn outside_types(self, cursor: Cursor, span: &Span) -> Result<Vec<Tree>> {
        let source = self.source;
        let is_operand = |part: &Cursor| {
            let Some(own) = part.span() else { return false };
            let (first, next) = (source.token_from(own.start), source.token_from(own.end));
            let is_size = source.token(first - 1) == b"[" && source.token(first - 2) != b"]";
            let mut depth = 0;
            // An argument is followed only by other arguments and the closing parenthesis.
            let closes_last = (next..source.token_from(span.end)).find(|index| {
                depth += source.nesting(*index);
                depth < 0
            });
            own.end == span.end
                || is_size
                || closes_last.is_some_and(|index| source.tokens[index].end == span.end)
        };
        self.trees(&Vec::from_iter(parts(cursor).into_iter().filter(is_operand)))
    }
}

fn headed(init: Option<Tree>, kind: Kind, span: &Span, children: Vec<Tree>) -> Converted {
    match init {
        Some(init) => (Kind::Headed, vec![init, part(kind, span.clone(), children)]),
        None => (kind, children),
    }
}
