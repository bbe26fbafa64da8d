//! Measures a vectorised loop, which must stay as it is, with a *probe loop*: a copy of its header that runs
//! ahead of it, with the body's probes but not the body. Without branches in the body, the header alone
//! decides what the loop covers, and no iteration after the second covers anything new.
//!
//! ```c
//! for (int i = 0; i < n; i++) { /* probes */ if (done++) break; }
//! for (int i = 0; i < n; i++) sum += a[i];
//! ```

use anyhow::Result;
use vali_front::tree::{Kind, Tree, Type};

use super::builder::Builder;
use crate::ir::{ProbeLoop, ProbePoint};
use crate::lower::syntax::library;
use crate::lower::syntax::trees::{changes_only_floats, is_branch, variables_in};

/// Whether an expression in a header can be evaluated again, and gives a value that no float decides.
fn is_repeatable(part: &Tree) -> bool {
    part.all().all(|tree| match &tree.kind {
        _ if tree.ty == Type::Float || is_branch(tree) => false,
        Kind::Call => {
            tree.callee().is_some_and(|callee| callee.foreign && library::is_accessor(&callee.name))
        }
        Kind::Variable(variable) => !variable.volatile,
        Kind::Statements | Kind::Opaque | Kind::Builtin | Kind::Operation | Kind::Lambda { .. } => false,
        _ => true,
    })
}

/// The counter of a `for` loop whose header runs in the same way without the body.
fn independent_counter(tree: &Tree) -> Option<&Tree> {
    let (Kind::For { .. }, [init, test, step, body]) = (&tree.kind, &tree.children[..]) else { return None };
    let (counter, start) = match (&init.kind, &init.children[..]) {
        (Kind::Declarations, [declared]) => (declared, declared.children.last()?),
        (Kind::Assign(None), [target, value]) => (target.bare(), value),
        _ => return None,
    };
    let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &counter.kind else { return None };
    let is_counter = |target: &Tree| match &target.bare().kind {
        Kind::Variable(other) => other.declared == variable.declared,
        _ => false,
    };
    let in_header: Vec<_> = [init, test, step].into_iter().flat_map(variables_in).collect();
    let is_control = |part: &Tree| {
        let is_hidden = matches!(part.kind, Kind::Statements | Kind::Pack | Kind::Lambda { .. });
        is_hidden
            || is_branch(part)
            || !(part.is_simple() || matches!(part.kind, Kind::Compound | Kind::Null))
    };
    let is_independent = (counter.ty.is_followed() || counter.ty.points())
        && !variable.reference
        && [init, test, step].into_iter().all(is_repeatable)
        && matches!(test.bare().kind, Kind::Binary(_))
        && variables_in(start).all(|declared| declared != variable.declared)
        && [start, test].iter().all(|part| part.changed().next().is_none())
        && step.changed().all(is_counter)
        && !body.all().any(is_control)
        && changes_only_floats(body, |declared| !in_header.contains(&declared));
    is_independent.then_some(counter)
}

impl Builder<'_> {
    /// Walks a loop that must stay as it is. Its probe loop goes at `at`; if it can have none, it is reported
    /// as not measured.
    pub(super) fn vector_loop(&mut self, tree: &Tree, at: usize) -> Result<()> {
        let source = self.context.source;
        let is_simple = self.context.vector_loops.has_simple_callees(tree)
            && source.pragmas_in(tree.span.clone()).is_empty();
        let Some(counter) = independent_counter(tree).filter(|_| is_simple) else {
            self.left_out.push((tree.span.start, "probes in this loop could change how it rounds".into()));
            self.opaque_statement(tree);
            self.may_throw = false;
            return Ok(());
        };
        let keyword = source.token_from(tree.span.start);
        let mut probe_loop = ProbeLoop {
            at,
            header: source.span_of(keyword..source.closing(keyword + 1) + 1),
            counter: if let Kind::Variable(variable) = &counter.kind {
                Some(variable.name.clone())
            } else {
                None
            },
            ..ProbeLoop::default()
        };
        // Walk it like any loop, then move the probe points of that walk into the probe loop.
        let first_point = self.probe_points.len();
        self.plain_statement(tree)?;
        self.may_throw = false;
        for point in self.probe_points.split_off(first_point) {
            match point {
                ProbePoint::Outcome { yes, no, .. } => {
                    probe_loop.iteration.push(yes);
                    probe_loop.exit.push(no);
                }
                ProbePoint::Before { span, block } if span == tree.children[1].span => {
                    probe_loop.test.push(block)
                }
                ProbePoint::Statement { block, .. }
                | ProbePoint::Before { block, .. }
                | ProbePoint::After { block, .. } => {
                    // The test's outcome comes first in `iteration`, so what precedes it is the first clause.
                    if probe_loop.iteration.is_empty() {
                        probe_loop.entry.push(block);
                    } else {
                        probe_loop.iteration.push(block);
                    }
                }
                _ => {}
            }
        }
        self.probe_points.push(ProbePoint::ProbeLoop(probe_loop));
        Ok(())
    }
}
