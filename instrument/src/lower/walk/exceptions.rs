//! Walks `throw` and `try`, and adds the edges of exceptions. In C++ any call may end its function early,
//! or leave for a handler. No probe observes such an edge, but it carries defs.

use anyhow::Result;
use vali_front::tree::{Kind, Tree};

use super::builder::Builder;
use crate::ir::{ProbePoint, UnwatchedEdge};

impl Builder<'_> {
    /// Ends the current block in something that may not return, with an edge to each handler in reach.
    pub(super) fn end_in_call(&mut self) {
        let handlers: Vec<_> =
            self.handlers.iter().map(|handler| (*handler, UnwatchedEdge::Throws)).collect();
        self.block().ends_in_call = true;
        self.block().unwatched.extend(handlers);
        self.may_throw = false;
    }

    /// As [`Self::end_in_call`], and the walk goes on in a new block that has no probe point yet.
    pub(super) fn split_after_call(&mut self, offset: usize) {
        self.end_in_call();
        let next = self.junction(offset);
        self.fall_into(next);
    }

    /// Ends the block if the code so far may have thrown to a handler. This is for use ahead of a branch or
    /// a jump. Without a handler nothing is needed there, since the block ends anyway.
    pub(super) fn split_if_may_throw(&mut self, offset: usize) {
        if std::mem::take(&mut self.may_throw) && !self.handlers.is_empty() {
            self.split_after_call(offset);
        }
    }

    pub(super) fn throw(&mut self, tree: &Tree, operand: Option<&Tree>) -> Result<()> {
        if let Some(operand) = operand {
            self.outside_predicate(|builder| builder.value(operand))?;
        }
        self.add_line(tree.span.start);
        self.end_in_call();
        self.leave(None, tree.span.start);
        Ok(())
    }

    pub(super) fn try_statement(&mut self, tree: &Tree, body: &Tree, catches: &[Tree]) -> Result<()> {
        let catch_blocks: Vec<_> = catches.iter().map(|catch| self.probed_block(catch.span.start)).collect();
        // `catch (...)` has a body but no declaration. No exception gets past it to an outer handler.
        let catches_all = catches.iter().any(|catch| catch.children.len() == 1);
        let reached = [&catch_blocks[..], if catches_all { &[] } else { &self.handlers }].concat();
        let outer = std::mem::replace(&mut self.handlers, reached);
        let join = self.junction(tree.span.end);
        self.statement(body, true)?;
        self.handlers = outer;
        self.link(self.current, join);
        for (catch, block) in catches.iter().zip(catch_blocks) {
            let Some((body, declared)) = catch.children.split_last().filter(|_| catch.kind == Kind::Catch)
            else {
                continue;
            };
            self.probe_points.push(ProbePoint::Statement {
                at: body.span.start + 1,
                in_compound: true,
                block,
            });
            self.current = block;
            self.add_line(catch.span.start);
            for variable in declared {
                self.declare_with_value(variable);
            }
            self.statement(body, true)?;
            self.link(self.current, join);
        }
        self.current = join;
        Ok(())
    }
}
