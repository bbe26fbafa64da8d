//! Loops, as each language writes them.

use anyhow::Result;
use vali_model::Expr;

use super::Builder;
use super::blocks::{AccessKind, BlockId, Hook};
use super::variables::Named;
use vali_front::tree::{Kind, Tree, Type};

impl Builder<'_> {
    pub(super) fn repeat(
        &mut self,
        tree: &Tree,
        test: Option<&Tree>,
        step: Option<&Tree>,
        body: &Tree,
    ) -> Result<()> {
        let [head, inside, again] = [(); 3].map(|()| self.junction(tree.span.start));
        let exit = self.junction(tree.span.end);
        self.fall_into(head);
        match test {
            Some(test) => {
                self.start_before(test);
                self.condition(test, inside, exit)?;
            }
            None => self.link(head, inside),
        }
        self.current = inside;
        self.loop_body(body, again, (exit, None))?;
        if let Some(step) = step {
            self.start_before(step);
            self.discarded = step.bare().span.clone();
            self.value(step)?;
            self.settle(step.span.start);
            if !self.block().hooked {
                self.start_after_value(step, Type::Void, false, None);
            }
        }
        self.link(self.current, head);
        self.current = exit;
        Ok(())
    }

    /// `exit` is an entry for [`super::statements::Jumps::breaks`].
    pub(super) fn loop_body(
        &mut self,
        body: &Tree,
        again: BlockId,
        exit: (BlockId, Option<BlockId>),
    ) -> Result<()> {
        // Even an empty body has a hook, so that an endless loop has a place for its probe.
        let at = self.opening(body, false);
        self.start(body.span.start, |block| Hook::Statement { at, listed: false, block });
        self.jumps.breaks.push(exit);
        self.jumps.continues.push(again);
        self.statement(body, false)?;
        self.jumps.breaks.pop();
        self.jumps.continues.pop();
        self.fall_into(again);
        Ok(())
    }

    /// It has no condition to probe, so its body and its end witness the two outcomes.
    pub(super) fn range_for(
        &mut self,
        tree: &Tree,
        declared: &Tree,
        range: &Tree,
        body: &Tree,
    ) -> Result<()> {
        let (start, end) = (tree.span.start, self.context.source.statement_end(tree));
        self.text(self.opening(tree, false), " {");
        let elements = self.named(range)?.map(Named::part);
        self.access(
            elements.as_ref().map(|elements| elements.path.clone()),
            AccessKind::Read,
            range.span.start,
        );
        self.line(start);
        self.may_throw = !range.ty.points();
        self.settle(start);

        let [head, again, exit] = [start, start, end].map(|offset| self.junction(offset));
        self.fall_into(head);
        let (inside, exhausted) = self.two_ways(Expr::Unknown, start);
        self.hooks.push(Hook::Statement { at: self.opening(body, false), listed: false, block: inside });
        self.current = inside;
        self.take_element(declared, elements);
        self.loop_body(body, again, (exit, Some(exhausted)))?;
        self.link(self.current, head);
        self.hooks.push(Hook::Exhausted { at: end, block: exhausted });
        self.text(end, "}");
        self.link(exhausted, exit);
        self.current = exit;
        Ok(())
    }

    /// Gives the variable of a range-`for` one of `elements`.
    pub(super) fn take_element(&mut self, declared: &Tree, elements: Option<Named>) {
        if matches!(&declared.kind, Kind::Declaration { variable, .. } if variable.reference) {
            return self.refer(declared, elements);
        }
        self.access(elements.map(|elements| elements.path), AccessKind::Read, declared.span.start);
        self.give_value(declared);
    }
}
