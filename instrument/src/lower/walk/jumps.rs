//! Walks the statements that jump to a label or out of a statement: `switch`, `break`, `goto`, and GNU's
//! computed `goto`.

use anyhow::{Result, bail};
use vali_front::tree::Tree;
use vali_model::{EdgeOutcome, Expr};

use super::builder::Builder;
use super::jump_targets::BreakTarget;
use crate::ir::{BlockId, ProbePoint};
use crate::lower::syntax::arithmetic::constant;

impl Builder<'_> {
    pub(super) fn break_statement(&mut self, start: usize) {
        let target = self.jumps.breaks.last().copied();
        if let Some(block) = target.and_then(|target| target.exhausted) {
            self.probe_points.push(ProbePoint::RangeBreak { at: start, block });
        }
        self.jump(target.map(|target| target.exit), start);
    }

    /// Ends the current block with the jump at `offset`. With no `target`, control leaves the function.
    pub(super) fn jump(&mut self, target: Option<BlockId>, offset: usize) {
        self.add_line(offset);
        self.leave(target, offset);
    }

    /// The block of a label. It is made at the label's definition or at its first use, whichever comes first.
    pub(super) fn label(&mut self, name: &str, offset: usize) -> BlockId {
        let known = self.jumps.labels.get(name).copied();
        let block = known.unwrap_or_else(|| self.junction(offset));
        *self.jumps.labels.entry(name.into()).or_insert(block)
    }

    /// The labels in `body` add their edges to the block of the test. Without `default`, an edge skips the
    /// body.
    pub(super) fn switch(&mut self, tree: &Tree, test: &Tree, body: &Tree) -> Result<()> {
        let value = self.predicate_value(test)?;
        let head = self.current;
        let place = self.add_line(tree.span.start);
        self.block().test = Some(value);
        let unmatched = self.probed_block(tree.span.start);
        let exit = self.junction(tree.span.end);
        self.probe_points
            .push(ProbePoint::NoCase { at: self.statement_start(body, false), block: unmatched });
        self.link(unmatched, exit);

        self.current = self.junction(body.span.start);
        self.jumps.breaks.push(BreakTarget::plain(exit));
        self.jumps.switches.push(head);
        self.statement(body, false)?;
        self.jumps.breaks.pop();
        self.jumps.switches.pop();
        self.fall_into(exit);
        if !self.blocks[head].next.iter().any(|(_, outcome, _)| *outcome == EdgeOutcome::Default) {
            self.blocks[head].next.push((unmatched, EdgeOutcome::Default, place));
        }
        Ok(())
    }

    /// Adds the edge for a `case` or `default` label. `values` has two items for GNU's `case 1 ... 5`, and
    /// `inner` is the labelled statement, which the caller walks.
    pub(super) fn case(
        &mut self,
        tree: &Tree,
        values: &[Tree],
        inner: &Tree,
        in_compound: bool,
    ) -> Result<()> {
        let Some(&head) = self.jumps.switches.last() else { bail!("it has a label outside any `switch`") };
        let outcome = match values.first().zip(values.last()) {
            Some((low, high)) => EdgeOutcome::Case(constant(low).zip(constant(high))),
            None => EdgeOutcome::Default,
        };
        let matched = self.probed_block(tree.span.start);
        let join = self.junction(tree.span.start);
        let span = self.statement_start(tree, in_compound)..self.statement_start(inner, true);
        self.probe_points.push(ProbePoint::Case { span, in_compound, block: matched });
        let place = self.place(tree.span.start);
        self.blocks[head].next.push((matched, outcome, place));
        self.link(matched, join);
        self.fall_into(join);
        Ok(())
    }

    pub(super) fn computed_goto(&mut self, address: &Tree) -> Result<()> {
        let start = address.span.start;
        self.value(address)?;
        self.probe_points.push(ProbePoint::ComputedGoto(address.span.clone()));
        let known = self.jumps.dispatch;
        let dispatch = known.unwrap_or_else(|| self.dispatch(start));
        self.jumps.dispatch = Some(dispatch);
        self.jump(Some(dispatch), start);
        Ok(())
    }

    /// Makes the block that branches to every label whose address the function takes.
    fn dispatch(&mut self, offset: usize) -> BlockId {
        let block = self.probed_block(offset);
        let place = self.place(offset);
        self.blocks[block].test = Some(Expr::Unknown);
        let mut labels = Vec::new();
        for name in self.jumps.addressed.clone() {
            let picked = self.probed_block(offset);
            let label = self.label(&name, offset);
            self.link(picked, label);
            self.blocks[block].next.push((picked, EdgeOutcome::Label(name.clone()), place));
            labels.push((name, picked));
        }
        self.probe_points.push(ProbePoint::Dispatch { block, labels });
        block
    }
}
