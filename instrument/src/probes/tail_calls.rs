//! Keeps chains of tail calls from overflowing the stack.
//!
//! A probe after a call, or a site on the stack, stops the compiler from turning the call into a jump. So a
//! statement with such a call gets a copy without them, which runs once the statement is reached much deeper
//! in the stack than before. Its earlier executions set the cells that the copy skips, as they return.

use std::collections::{HashMap, HashSet};

use vali_model::{CallId, Unit};

use super::hooks::Writer;
use crate::lower::{Hook, Lowered, TailCall, TailStatement};
use vali_front::lexer::Span;

/// The tail calls of a unit that may be links in a chain of any length.
pub struct EndlessCalls {
    /// Where their statements start.
    statements: HashSet<usize>,
}

fn tail_statements(lowered: &Lowered) -> impl Iterator<Item = &TailStatement> {
    lowered.hooks.iter().filter_map(|hook| if let Hook::Tail(tail) = hook { Some(tail) } else { None })
}

impl EndlessCalls {
    /// Unless the compiler `optimizes`, it makes only the jumps that `musttail` asks for.
    pub fn new(unit: &Unit, lowered: &[&Lowered], optimizes: bool) -> EndlessCalls {
        let mut calls_of = HashMap::<&str, Vec<&TailCall>>::new();
        for function in lowered {
            let calls = tail_statements(function).flat_map(|tail| &tail.calls);
            calls_of.entry(function.function.key()).or_default().extend(calls);
        }
        // A chain is sure to end in a function of this unit whose own tail calls all end.
        let mut ending = HashSet::<&str>::new();
        let ends = |call: &TailCall, ending: &HashSet<&str>| {
            call.callee
                .as_ref()
                .is_some_and(|key| unit.resolve(key).iter().all(|key| ending.contains(&**key)))
        };
        loop {
            let known = ending.len();
            for (key, calls) in &calls_of {
                if calls.iter().all(|call| ends(call, &ending)) {
                    ending.insert(key);
                }
            }
            if ending.len() == known {
                break;
            }
        }
        let is_endless = |tail: &&TailStatement| {
            tail.required_by.is_some() || (optimizes && !tail.calls.iter().all(|call| ends(call, &ending)))
        };
        let all = lowered.iter().flat_map(|function| tail_statements(function));
        EndlessCalls { statements: all.filter(is_endless).map(|tail| tail.span.start).collect() }
    }

    pub fn are_in(&self, lowered: &Lowered) -> bool {
        tail_statements(lowered).any(|tail| self.statements.contains(&tail.span.start))
    }
}

fn encloses(outer: &Span, inner: &Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// The text of the expression that a hook belongs to.
fn expression(hook: &Hook) -> Option<&Span> {
    match hook {
        Hook::Before { span, .. }
        | Hook::After { span, .. }
        | Hook::Outcome { span, .. }
        | Hook::Elvis { span, .. }
        | Hook::Site { span, .. }
        | Hook::MpiCall { name: span, .. } => Some(span),
        _ => None,
    }
}

/// Whether a hook runs code after `call` has returned.
fn follows(hook: &Hook, call: &TailCall) -> bool {
    !matches!(hook, Hook::Before { .. }) && expression(hook).is_some_and(|span| encloses(span, &call.span))
}

/// Whether a hook is the one that wraps `call` itself, rather than an expression around it.
fn wraps(hook: &Hook, call: &TailCall) -> bool {
    matches!(hook, Hook::After { span, call: Some(_), .. } | Hook::Site { span, .. } if *span == call.span)
}

impl Writer<'_> {
    /// Puts the copy ahead of the statement. `later` are the hooks after the statement's [`Hook::Tail`].
    pub(super) fn tail_statement(&mut self, tail: &TailStatement, later: &[Hook]) {
        if !self.endless.statements.contains(&tail.span.start) {
            return;
        }
        let inside =
            later.iter().take_while(|hook| expression(hook).is_some_and(|span| encloses(&tail.span, span)));
        let hooks = Vec::from_iter(inside);
        let is_straight = hooks.iter().all(|hook| matches!(hook, Hook::After { .. } | Hook::Site { .. }));
        let mut preparation = Vec::new();
        let copy = self.edited(&tail.span, |writer| match &tail.calls[..] {
            // Under `musttail`, the call must stay as it is written.
            [call] if tail.required_by.is_some() || is_straight => {
                preparation = writer.prepare_jump(call, &hooks);
                writer.add_outside(&tail.span, &hooks, call);
            }
            calls => writer.add_jumps(calls, &hooks),
        });
        let is_deep = self.is_deep();
        let line = self.line_marker(tail.span.start);
        let otherwise = if tail.listed { "" } else { "else " };
        let close = format!(" {} }}{line}{otherwise}", tail.exit);
        let open = format!(" if ({is_deep}) {{ ");
        let text = [open.as_bytes(), &preparation, line.as_bytes(), &copy, close.as_bytes()].concat();
        self.edits.insert(tail.span.start, text);
        if let Some(attributes) = &tail.required_by {
            self.hook(&Hook::Remove(attributes.clone()));
        }
    }

    /// A condition that holds once it is tested much deeper in the stack than before.
    fn is_deep(&mut self) -> String {
        let number = self.actions.shared.depth_tests;
        self.actions.shared.depth_tests += 1;
        self.actions.at_run_time(&format!("__vali_is_deep({number})"), "0")
    }

    /// Adds the edits of the hooks in `span`, apart from those that follow `call` or have been moved ahead of it.
    fn add_outside(&mut self, span: &Span, hooks: &[&Hook], call: &TailCall) {
        let moved = if self.site_of(call, hooks).is_some() { &call.calling_arguments[..] } else { &[] };
        for hook in hooks.iter().filter(|hook| !follows(hook, call)) {
            let Some(place) = expression(hook).filter(|place| encloses(span, place)) else { continue };
            if *place != call.with_arithmetic && !moved.iter().any(|argument| encloses(argument, place)) {
                self.hook(hook);
            }
        }
    }

    /// Adds the edits for the copy of a statement. One execution makes only one of its `calls`, so each has
    /// its own test of the depth, and its own earlier executions to set the cells after it.
    fn add_jumps(&mut self, calls: &[TailCall], hooks: &[&Hook]) {
        for hook in hooks {
            if calls.iter().all(|call| !follows(hook, call) || wraps(hook, call)) {
                self.hook(hook);
            }
        }
        for call in calls {
            let mut preparation = Vec::new();
            let jump = self.edited(&call.with_arithmetic, |writer| {
                preparation = writer.prepare_jump(call, hooks);
                writer.add_outside(&call.with_arithmetic, hooks, call);
            });
            // A comma keeps a reference that the call returns, which a block would not.
            let (open, close) = if preparation.is_empty() {
                (b"(".to_vec(), ")")
            } else if call.calling_arguments.is_empty() {
                ([b"(({", &preparation[..], b"}), "].concat(), ")")
            } else {
                ([b"({", &preparation[..]].concat(), ";})")
            };
            let choice = format!("({} ? ", self.is_deep());
            let rest = format!("{close} :{}", self.line_marker(call.with_arithmetic.start));
            self.edits.wrap(
                &call.with_arithmetic,
                [choice.as_bytes(), &open, &jump, rest.as_bytes()].concat(),
                ")".into(),
            );
        }
    }

    fn site_of(&self, call: &TailCall, hooks: &[&Hook]) -> Option<CallId> {
        let block = hooks.iter().filter(|hook| wraps(hook, call)).find_map(|hook| match hook {
            Hook::After { call, .. } => *call,
            Hook::Site { call, .. } => Some(*call),
            _ => None,
        })?;
        let id = *self.lowered.calls.get(&block)?;
        self.chains.needs_site(&self.lowered.function.calls[id]).then_some(id)
    }

    /// The statements that leave the site of `call` for its callee. A thread has room for only one such
    /// site, so the arguments that make calls are evaluated first, and replaced by their values.
    fn prepare_jump(&mut self, call: &TailCall, hooks: &[&Hook]) -> Vec<u8> {
        let Some(site) = self.site_of(call, hooks).and_then(|id| self.site(id)) else { return Vec::new() };
        let keyword = if self.actions.shared.is_cxx { "auto" } else { "__auto_type" };
        let mut declarations = Vec::new();
        for (position, argument) in call.calling_arguments.iter().enumerate() {
            let value = self.edited(argument, |writer| {
                for hook in
                    hooks.iter().filter(|hook| expression(hook).is_some_and(|span| encloses(argument, span)))
                {
                    writer.hook(hook);
                }
            });
            let name = format!("__vali_a{position}");
            declarations.push([format!("{keyword} {name} = (").as_bytes(), &value, b");"].concat());
            self.edits.replace(argument.clone(), name);
        }
        // gcc evaluates arguments from the last to the first.
        if !self.source.dialect.is_clang {
            declarations.reverse();
        }
        [declarations.concat(), format!("__vali_hand_over({site});").into_bytes()].concat()
    }
}
