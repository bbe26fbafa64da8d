//! Finds the statements that end their function with a call, which an optimising compiler turns into a jump.
//! `probes::tail_calls` keeps that possible. Each of these is such a statement:
//!
//! ```c
//! return n * f(n - 1);
//! result = f(n); return result;
//! if (n) f(n - 1);  /* at the end of a void function */
//! ```

use std::collections::HashMap;

use vali_front::tree::{Dispatch, Kind, Tree, Type};
use vali_front::{Definition, Source};
use vali_model::BinaryOp;

use crate::ir::{TailCall, TailStatement};

/// What the function does once a statement is done.
#[derive(Clone, Copy)]
enum Next<'t> {
    /// More work.
    Other,
    /// It returns nothing, or this local variable.
    Return(Option<&'t Tree>),
}

/// The start of each statement in tail position, with the text of the `return` that follows it. The text is
/// empty if the statement is a `return` itself.
pub fn find_tail_positions(source: &Source, definition: &Definition, body: &Tree) -> HashMap<usize, String> {
    let mut search = TailSearch { source, body, found: Vec::new() };
    let end = if definition.result == Type::Void { Next::Return(None) } else { Next::Other };
    search.visit(body, end, Next::Other);
    search.found.into_iter().collect()
}

struct TailSearch<'a> {
    source: &'a Source,
    body: &'a Tree,
    found: Vec<(usize, String)>,
}

impl TailSearch<'_> {
    /// Whether a destructor or a clean-up function may change a local on the way to its `return`.
    fn may_change_later(&self, declared: usize) -> bool {
        let is_the_local =
            |tree: &Tree| matches!(&tree.kind, Kind::Variable(variable) if variable.declared == declared);
        let hands_it_on = |tree: &Tree| match tree.kind {
            Kind::Lambda { .. } | Kind::Hidden => true,
            Kind::Cast if !tree.writable => false,
            Kind::Assign(_) => tree.children[1..].iter().any(is_the_local),
            Kind::Return => false,
            _ => tree.children.iter().any(is_the_local),
        };
        let has_clean_up = self.source.names(&self.body.span).any(|name| name.trim_matches('_') == "cleanup");
        has_clean_up || (self.source.dialect.cxx > 0 && self.body.all().any(hands_it_on))
    }

    /// Searches the statement `tree`, which `next` follows. `after_break` follows the innermost loop or
    /// `switch`.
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
            (Kind::If, [_, arms @ ..]) => {
                for arm in arms {
                    self.visit(arm, next, after_break);
                }
            }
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

/// What the function does from the start of `statement`, which `next` follows.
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

/// For `v = value` and `T v = value`: the offset at which `v` is declared, and the value.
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
        (Kind::Conditional, [_, arms @ ..]) => {
            for arm in arms {
                add_calls(arm, calls);
            }
        }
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

/// The statement `tree` as a tail statement, if it has tail calls. It is in tail position, and `exit` is the
/// `return` after it. `at` is the offset ahead of its attributes.
pub fn tail_statement(
    source: &Source,
    tree: &Tree,
    at: usize,
    in_compound: bool,
    exit: String,
) -> Option<TailStatement> {
    let statement = if tree.kind == Kind::Attributed { tree.children.last().unwrap_or(tree) } else { tree };
    let mut calls = Vec::new();
    add_calls(assignment(statement).map_or(statement, |(_, value)| value), &mut calls);
    let has_blocks = tree.all().any(|part| matches!(part.kind, Kind::Statements | Kind::CompoundLiteral));
    if calls.is_empty() || has_blocks {
        return None;
    }
    let attributes = at..statement.span.start;
    let has_musttail = source.names(&attributes).any(|name| name == "musttail" || name == "__musttail__");
    let span = at..source.statement_end(tree);
    Some(TailStatement { span, in_compound, calls, exit, musttail: has_musttail.then_some(attributes) })
}
