//! C++ exceptions: any call may end its function early, or leave for a handler.

use anyhow::Result;

use super::Builder;
use super::blocks::{Hook, Way};
use vali_front::tree::{Kind, Tree};

impl Builder<'_> {
    /// The current block ends in something that may not return.
    pub(super) fn end_in_call(&mut self) {
        let handlers = Vec::from_iter(self.handlers.iter().map(|handler| (*handler, Way::Throws)));
        self.block().calls = true;
        self.block().unwatched.extend(handlers);
        self.may_throw = false;
    }

    /// The same, and the walk goes on in a block that has no hook yet.
    pub(super) fn interrupt(&mut self, offset: usize) {
        self.end_in_call();
        let next = self.junction(offset);
        self.fall_into(next);
    }

    /// Ahead of a branch or a jump, which ends the block anyway.
    pub(super) fn settle(&mut self, offset: usize) {
        if std::mem::take(&mut self.may_throw) && !self.handlers.is_empty() {
            self.interrupt(offset);
        }
    }

    pub(super) fn throw(&mut self, tree: &Tree, operand: Option<&Tree>) -> Result<()> {
        operand.map(|operand| self.outside_predicate(|builder| builder.value(operand))).transpose()?;
        self.line(tree.span.start);
        self.end_in_call();
        self.leave(None, tree.span.start);
        Ok(())
    }

    pub(super) fn try_statement(&mut self, tree: &Tree, body: &Tree, catches: &[Tree]) -> Result<()> {
        let own = Vec::from_iter(catches.iter().map(|catch| self.hooked(catch.span.start)));
        let catches_all = catches.iter().any(|catch| catch.children.len() == 1);
        let reached = [&own[..], if catches_all { &[] } else { &self.handlers }].concat();
        let (outer, join) = (std::mem::replace(&mut self.handlers, reached), self.junction(tree.span.end));
        self.statement(body, true)?;
        self.handlers = outer;
        self.link(self.current, join);
        for (catch, block) in catches.iter().zip(own) {
            let Some((body, declared)) = catch.children.split_last().filter(|_| catch.kind == Kind::Catch)
            else {
                continue;
            };
            self.hooks.push(Hook::Statement { at: body.span.start + 1, listed: true, block });
            self.current = block;
            self.line(catch.span.start);
            declared.iter().for_each(|variable| self.give_value(variable));
            self.statement(body, true)?;
            self.link(self.current, join);
        }
        self.current = join;
        Ok(())
    }
}
