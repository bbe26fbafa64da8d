//! Keeps chains of tail calls from overflowing the stack.
//!
//! A probe after a call, or a site on the stack (see `call_chains`), stops the compiler from turning the call
//! into a jump. So a statement with such a call gets a copy with neither. The copy runs once the statement is
//! reached 16 KB deeper in the stack than before. As they return, the statement's earlier executions set the
//! cells that the copy skips.
//!
//! ```c
//! if (__vali_is_deep(0)) { return f(n - 1); } /* the original statement, with all its probes */
//! ```

use vali_front::lexer::Span;
use vali_model::CallId;

use super::rewriter::Rewriter;
use crate::ir::{ProbePoint, TailCall, TailStatement};

fn encloses(outer: &Span, inner: &Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// The span of the expression that a probe point belongs to, if it belongs to one.
fn expression(point: &ProbePoint) -> Option<&Span> {
    match point {
        ProbePoint::Before { span, .. }
        | ProbePoint::After { span, .. }
        | ProbePoint::Outcome { span, .. }
        | ProbePoint::Elvis { span, .. }
        | ProbePoint::CallSite { span, .. }
        | ProbePoint::MpiCall { name: span, .. } => Some(span),
        _ => None,
    }
}

/// Whether a probe point runs code after `call` has returned.
fn follows(point: &ProbePoint, call: &TailCall) -> bool {
    !matches!(point, ProbePoint::Before { .. })
        && expression(point).is_some_and(|span| encloses(span, &call.span))
}

/// Whether a probe point is the one that wraps `call` itself, rather than an expression around it.
fn wraps(point: &ProbePoint, call: &TailCall) -> bool {
    match point {
        ProbePoint::After { span, call: Some(_), .. } | ProbePoint::CallSite { span, .. } => {
            *span == call.span
        }
        _ => false,
    }
}

impl Rewriter<'_> {
    /// Puts the copy ahead of the statement. `later` are the probe points after the statement's own.
    pub(super) fn write_tail_statement(&mut self, tail: &TailStatement, later: &[ProbePoint]) {
        if !self.endless.has(tail) {
            return;
        }
        let inside =
            later.iter().take_while(|point| expression(point).is_some_and(|span| encloses(&tail.span, span)));
        let probe_points = Vec::from_iter(inside);
        let is_straight = probe_points
            .iter()
            .all(|point| matches!(point, ProbePoint::After { .. } | ProbePoint::CallSite { .. }));
        let mut preparation = Vec::new();
        let copy = self.edited(&tail.span, |writer| match &tail.calls[..] {
            // Under `musttail`, the call must stay as it is written.
            [call] if tail.musttail.is_some() || is_straight => {
                preparation = writer.prepare_jump(call, &probe_points);
                writer.add_outside(&tail.span, &probe_points, call);
            }
            calls => writer.add_jumps(calls, &probe_points),
        });
        let is_deep = self.is_deep();
        let line = self.line_marker(tail.span.start);
        let otherwise = if tail.in_compound { "" } else { "else " };
        let close = format!(" {} }}{line}{otherwise}", tail.exit);
        let open = format!(" if ({is_deep}) {{ ");
        let text = [open.as_bytes(), &preparation, line.as_bytes(), &copy, close.as_bytes()].concat();
        self.edits.insert(tail.span.start, text);
        // The original has probes after its call, with which `musttail` would not compile.
        if let Some(attributes) = &tail.musttail {
            self.write_point(&ProbePoint::Remove(attributes.clone()));
        }
    }

    /// A C condition that holds once it is tested much deeper in the stack than before.
    fn is_deep(&mut self) -> String {
        let number = self.code.shared.depth_tests;
        self.code.shared.depth_tests += 1;
        self.code.at_run_time(&format!("__vali_is_deep({number})"), "0")
    }

    /// Adds the edits of the probe points in `span`, apart from those that follow `call` and those in the
    /// arguments that [`Self::prepare_jump`] has moved ahead of it.
    fn add_outside(&mut self, span: &Span, probe_points: &[&ProbePoint], call: &TailCall) {
        let moved =
            if self.site_of(call, probe_points).is_some() { &call.calling_arguments[..] } else { &[] };
        for point in probe_points.iter().filter(|point| !follows(point, call)) {
            let Some(place) = expression(point).filter(|place| encloses(span, place)) else { continue };
            if *place != call.with_arithmetic && !moved.iter().any(|argument| encloses(argument, place)) {
                self.write_point(point);
            }
        }
    }

    /// Adds the edits for the copy of a statement with branches. One execution makes only one of its `calls`.
    /// So each call has a test of the depth to itself, which lets its earlier executions set the cells after
    /// it.
    fn add_jumps(&mut self, calls: &[TailCall], probe_points: &[&ProbePoint]) {
        for point in probe_points {
            if calls.iter().all(|call| !follows(point, call) || wraps(point, call)) {
                self.write_point(point);
            }
        }
        for call in calls {
            let mut preparation = Vec::new();
            let jump = self.edited(&call.with_arithmetic, |writer| {
                preparation = writer.prepare_jump(call, probe_points);
                writer.add_outside(&call.with_arithmetic, probe_points, call);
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

    /// The model's call for `call`, if that must leave its site.
    fn site_of(&self, call: &TailCall, probe_points: &[&ProbePoint]) -> Option<CallId> {
        let block = probe_points.iter().filter(|point| wraps(point, call)).find_map(|point| match point {
            ProbePoint::After { call, .. } => *call,
            ProbePoint::CallSite { call, .. } => Some(*call),
            _ => None,
        })?;
        let id = *self.lowered.calls.get(&block)?;
        self.chains.needs_site(&self.lowered.function.calls[id]).then_some(id)
    }

    /// The statements that leave the site of `call` for its callee. A thread has room for only one such
    /// site, so the arguments that make calls are evaluated first, and replaced by their values.
    fn prepare_jump(&mut self, call: &TailCall, probe_points: &[&ProbePoint]) -> Vec<u8> {
        let Some(site) = self.site_of(call, probe_points).and_then(|id| self.site(id)) else {
            return Vec::new();
        };
        let keyword = if self.code.shared.is_cxx { "auto" } else { "__auto_type" };
        let mut declarations = Vec::new();
        for (position, argument) in call.calling_arguments.iter().enumerate() {
            let value = self.edited(argument, |writer| {
                for point in probe_points
                    .iter()
                    .filter(|point| expression(point).is_some_and(|span| encloses(argument, span)))
                {
                    writer.write_point(point);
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
        [declarations.concat(), format!("__vali_hand_over({});", site.arguments).into_bytes()].concat()
    }
}
