//! Finds the statements that end their function with a call, which an optimising compiler turns into a jump.

use std::collections::HashSet;

use vali_model::BinaryOp;

use super::blocks::Hook;
use super::{Builder, stretches};
use vali_front::lexer::Span;
use vali_front::tree::{Dispatch, Kind, Tree, Type};
use vali_front::{Definition, Source};

/// A statement after which the function only returns.
#[derive(Clone, Debug)]
pub struct TailStatement {
    /// With its attributes.
    pub span: Span,
    /// Whether other statements may stand beside it.
    pub listed: bool,
    pub calls: Vec<TailCall>,
    /// The `return` that follows it, or nothing if it is one itself.
    pub exit: String,
    /// Its attributes, if they hold `musttail`.
    pub required_by: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct TailCall {
    pub span: Span,
    /// With the sums and products around it, which a compiler can work out ahead of the call.
    pub with_arithmetic: Span,
    /// The key of its function. There is none for a call that is virtual or by pointer.
    pub callee: Option<String>,
    /// Its scalar arguments that make calls themselves.
    pub calling_arguments: Vec<Span>,
}

/// What the function does once a statement is done.
#[derive(Clone, Copy)]
enum Next<'t> {
    /// More work.
    Other,
    /// It returns nothing, or this local variable.
    Return(Option<&'t Tree>),
}

/// Finds the starts of the statements that are followed by nothing but a `return`, each with its text.
pub struct Exits<'a> {
    source: &'a Source,
    body: &'a Tree,
    found: Vec<(usize, String)>,
}

impl<'a> Exits<'a> {
    pub fn find(source: &'a Source, definition: &Definition, body: &'a Tree) -> Vec<(usize, String)> {
        let mut exits = Exits { source, body, found: Vec::new() };
        let end = if definition.result == Type::Void { Next::Return(None) } else { Next::Other };
        exits.visit(body, end, Next::Other);
        exits.found
    }

    /// Whether a destructor or a clean-up function may change a local on the way to its `return`.
    fn may_change_later(&self, declared: usize) -> bool {
        let is_it =
            |tree: &Tree| matches!(&tree.kind, Kind::Variable(variable) if variable.declared == declared);
        let hands_it_on = |tree: &Tree| match tree.kind {
            Kind::Lambda { .. } | Kind::Hidden => true,
            Kind::Cast if !tree.writable => false,
            Kind::Assign(_) => tree.children[1..].iter().any(is_it),
            Kind::Return => false,
            _ => tree.children.iter().any(is_it),
        };
        let has_clean_up = self.source.names(&self.body.span).any(|name| name.trim_matches('_') == "cleanup");
        has_clean_up || (self.source.dialect.cxx > 0 && self.body.all().any(hands_it_on))
    }

    /// `after_break` is what follows the innermost loop or `switch`.
    fn visit<'t>(&mut self, tree: &'t Tree, mut next: Next<'t>, after_break: Next<'t>) {
        // The body of an OpenMP construct may not be left by `return`.
        if !self.source.pragmas_in(self.source.before(tree.span.start)..tree.span.start).is_empty() {
            next = Next::Other;
        }
        match (&tree.kind, &tree.children[..]) {
            (Kind::Compound, items) => {
                for item in items.iter().rev() {
                    self.visit(item, next, after_break);
                    next = starting_with(item, next, after_break);
                }
            }
            (Kind::If, [_, arms @ ..]) => arms.iter().for_each(|arm| self.visit(arm, next, after_break)),
            (Kind::Switch, [_, body]) => self.visit(body, next, next),
            (Kind::Label(_) | Kind::Case | Kind::Default | Kind::Headed, [.., inner]) => {
                self.visit(inner, next, after_break)
            }
            (Kind::Do, [body, test]) if test.bare().kind == Kind::Integer(0) => self.visit(body, next, next),
            (Kind::While | Kind::For { .. } | Kind::RangeFor, [.., body]) | (Kind::Do, [body, _]) => {
                self.visit(body, Next::Other, next)
            }
            (Kind::Attributed, [inner]) if inner.kind == Kind::Return => {
                self.found.push((tree.span.start, String::new()))
            }
            (Kind::Return, [_]) => self.found.push((tree.span.start, String::new())),
            _ if !tree.is_simple() => {}
            _ => match next {
                Next::Return(None) if tree.kind != Kind::Declarations => {
                    self.found.push((tree.span.start, "return;".into()))
                }
                Next::Return(Some(Tree { kind: Kind::Variable(result), .. }))
                    if assignment(tree).is_some_and(|(target, _)| target == result.declared)
                        && !self.may_change_later(result.declared) =>
                {
                    self.found.push((tree.span.start, format!("return {};", result.name)));
                }
                _ => {}
            },
        }
    }
}

/// What the function does from the start of `statement`, where `next` follows that.
fn starting_with<'t>(statement: &'t Tree, next: Next<'t>, after_break: Next<'t>) -> Next<'t> {
    match (&statement.kind, &statement.children[..]) {
        (Kind::Null, _) => next,
        (Kind::Break, _) => after_break,
        (Kind::Label(_) | Kind::Case | Kind::Default, [.., inner]) => starting_with(inner, next, after_break),
        (Kind::Return, []) => Next::Return(None),
        (Kind::Return, [value]) => {
            let is_scalar = value.ty.is_followed() || value.ty.points() || value.ty == Type::Float;
            let is_local = matches!(&value.bare().kind, Kind::Variable(variable) if variable.is_automatic());
            // The name alone stands for the value only if no cast is written around it.
            let is_name = value.span.len() <= value.bare().span.len() + 2;
            if is_scalar && is_local && is_name { Next::Return(Some(value.bare())) } else { Next::Other }
        }
        _ => Next::Other,
    }
}

/// For `v = value` and `T v = value`, where `v` is declared, and the value.
fn assignment(statement: &Tree) -> Option<(usize, &Tree)> {
    let (target, value) = match (&statement.kind, &statement.children[..]) {
        (Kind::Assign(None), [target, value]) => (target.bare(), value),
        (Kind::Declarations, [declared]) => (declared, declared.children.last()?),
        _ => return None,
    };
    match &target.kind {
        Kind::Variable(variable) | Kind::Declaration { variable, initialized: true } => {
            Some((variable.declared, value))
        }
        _ => None,
    }
}

fn has_call(tree: &Tree) -> bool {
    tree.all().any(|part| part.kind == Kind::Call)
}

/// Adds the calls in `value` after which nothing is left to do, or only what a compiler can do ahead of them.
fn add_calls(value: &Tree, calls: &mut Vec<TailCall>) {
    match (&value.kind, &value.children[..]) {
        (Kind::Cast | Kind::Comma | Kind::And | Kind::Or | Kind::Elvis | Kind::Return, [.., last]) => {
            add_calls(last, calls)
        }
        (Kind::Conditional, [_, arms @ ..]) => arms.iter().for_each(|arm| add_calls(arm, calls)),
        (Kind::Binary(BinaryOp::Add | BinaryOp::Mul | BinaryOp::Sub), [a, b])
            if has_call(a) != has_call(b) =>
        {
            let operand = if has_call(a) { a } else { b };
            add_calls(operand, calls);
            if let Some(call) = calls.last_mut().filter(|call| call.with_arithmetic == operand.bare().span) {
                call.with_arithmetic = value.span.clone();
            }
        }
        (Kind::Call, [_, arguments @ ..]) => {
            let callee = value.callee();
            let is_written =
                |dispatch| matches!(dispatch, Dispatch::Direct | Dispatch::Virtual | Dispatch::Open);
            if callee.is_some_and(|callee| callee.foreign || callee.no_return || !is_written(callee.dispatch))
            {
                return;
            }
            let is_scalar = |argument: &&Tree| {
                let ty = argument.ty;
                !argument.writable && (ty.is_followed() || ty.points() || ty == Type::Float)
            };
            // Moving an argument needs a block around the call, which would copy an object that it returns.
            let may_move = !value.writable && !matches!(value.ty, Type::Other | Type::Dependent);
            let calling =
                arguments.iter().filter(is_scalar).filter(|argument| may_move && has_call(argument));
            calls.push(TailCall {
                span: value.span.clone(),
                with_arithmetic: value.span.clone(),
                callee: callee
                    .filter(|callee| callee.dispatch != Dispatch::Virtual)
                    .map(|callee| callee.key.clone()),
                calling_arguments: calling.map(|argument| argument.span.clone()).collect(),
            });
        }
        _ => {}
    }
}

impl Builder<'_> {
    /// Adds a [`Hook::Tail`] if the statement, which starts at `at`, ends the function with a call.
    pub(super) fn note_tail_calls(&mut self, tree: &Tree, at: usize, listed: bool) {
        let Some(exit) = self.exits.remove(&tree.span.start) else { return };
        let source = self.context.source;
        let statement =
            if tree.kind == Kind::Attributed { tree.children.last().unwrap_or(tree) } else { tree };
        let mut calls = Vec::new();
        add_calls(assignment(statement).map_or(statement, |(_, value)| value), &mut calls);

        let span = at..source.statement_end(tree);
        let has_blocks = tree.all().any(|part| matches!(part.kind, Kind::Statements | Kind::CompoundLiteral));
        if calls.is_empty() || has_blocks || !stretches::may_repeat(self.context, tree, &span) {
            return;
        }
        let attributes = at..statement.span.start;
        let words = HashSet::<String>::from_iter(source.names(&attributes));
        let required_by =
            (words.contains("musttail") || words.contains("__musttail__")).then_some(attributes);
        self.hooks.push(Hook::Tail(TailStatement { span, listed, calls, exit, required_by }));
    }
}
