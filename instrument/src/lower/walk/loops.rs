//! Walks `while`, `for`, `do` and range-`for` loops, and notes which of them may have a fast path, a copy
//! with fewer probes (see `probes::fast_paths`). Loops under an OpenMP directive are in `openmp_loops`.

use anyhow::Result;
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree, Type};
use vali_model::Expr;

use super::builder::Builder;
use super::jump_targets::BreakTarget;
use crate::ir::{AccessKind, BlockId, NamedObject, ProbePoint};
use crate::lower::syntax::trees::is_loop;

impl Builder<'_> {
    /// Walks a `while` or `for` loop, after the `for`'s first clause.
    pub(super) fn tested_loop(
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
        self.loop_body(body, again, BreakTarget::plain(exit))?;
        if let Some(step) = step {
            self.start_before(step);
            self.discarded = step.bare().span.clone();
            self.value(step)?;
            self.split_if_may_throw(step.span.start);
            if !self.block().has_probe_point {
                self.start_after_value(step, Type::Void, false, None);
            }
        }
        self.link(self.current, head);
        self.current = exit;
        Ok(())
    }

    pub(super) fn do_while(&mut self, tree: &Tree, body: &Tree, test: &Tree) -> Result<()> {
        let [head, again, exit] =
            [tree.span.start, test.span.start, tree.span.end].map(|offset| self.junction(offset));
        self.fall_into(head);
        self.loop_body(body, again, BreakTarget::plain(exit))?;
        self.start_before(test);
        self.condition(test, head, exit)?;
        self.current = exit;
        Ok(())
    }

    /// Walks the body of a loop, and ends in `again`, the block to which `continue` leads.
    pub(super) fn loop_body(&mut self, body: &Tree, again: BlockId, exit: BreakTarget) -> Result<()> {
        // Even an empty body has a probe point, so that an endless loop has a place for its probe.
        let at = self.statement_start(body, false);
        self.start_block(body.span.start, |block| ProbePoint::Statement { at, in_compound: false, block });
        self.jumps.breaks.push(exit);
        self.jumps.continues.push(again);
        self.statement(body, false)?;
        self.jumps.breaks.pop();
        self.jumps.continues.pop();
        self.fall_into(again);
        Ok(())
    }

    /// A range-`for` has no condition to wrap. So the probe for "true" goes into its body, and the one for
    /// "false" after its end.
    pub(super) fn range_for(
        &mut self,
        tree: &Tree,
        declared: &Tree,
        range: &Tree,
        body: &Tree,
    ) -> Result<()> {
        let (start, end) = (tree.span.start, self.context.source.statement_end(tree));
        self.insert_text(self.statement_start(tree, false), " {");
        let elements = self.named(range)?.map(NamedObject::part);
        self.add_access(
            elements.as_ref().map(|elements| elements.path.clone()),
            AccessKind::Read,
            range.span.start,
        );
        self.add_line(start);
        self.may_throw = !range.ty.points();
        self.split_if_may_throw(start);

        let [head, again, exit] = [start, start, end].map(|offset| self.junction(offset));
        self.fall_into(head);
        let (inside, exhausted) = self.branch(Expr::Unknown, start);
        self.probe_points.push(ProbePoint::Statement {
            at: self.statement_start(body, false),
            in_compound: false,
            block: inside,
        });
        self.current = inside;
        self.take_element(declared, elements);
        self.loop_body(body, again, BreakTarget { exit, exhausted: Some(exhausted) })?;
        self.link(self.current, head);
        self.probe_points.push(ProbePoint::RangeExhausted { at: end, block: exhausted });
        self.insert_text(end, "}");
        self.link(exhausted, exit);
        self.current = exit;
        Ok(())
    }

    /// Gives the variable of a range-`for` one of `elements`.
    pub(super) fn take_element(&mut self, declared: &Tree, elements: Option<NamedObject>) {
        if matches!(&declared.kind, Kind::Declaration { variable, .. } if variable.reference) {
            return self.bind_reference(declared, elements);
        }
        self.add_access(elements.map(|elements| elements.path), AccessKind::Read, declared.span.start);
        self.declare_with_value(declared);
    }

    /// Calls `walk` for a statement that starts at `at`. If that is an innermost loop which may be written
    /// twice, its probe points are bracketed as a candidate for a fast path.
    pub(super) fn with_fast_path(
        &mut self,
        tree: &Tree,
        at: usize,
        walk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let body = if tree.kind == Kind::Do { tree.children.first() } else { tree.children.last() };
        let is_candidate = is_loop(tree)
            && tree.children.iter().all(|part| self.context.can_duplicate(part, &part.span))
            && body
                .is_some_and(|body| self.open_fast_path(body, at..self.context.source.statement_end(tree)));
        walk(self)?;
        self.close_fast_path(is_candidate);
        Ok(())
    }

    /// Starts a candidate for a fast path, if `span` may be written twice. Says whether it did.
    pub(super) fn open_fast_path(&mut self, body: &Tree, span: Span) -> bool {
        let is_candidate = self.context.can_duplicate(body, &span);
        if is_candidate {
            self.probe_points.push(ProbePoint::FastPathStart(span));
        }
        is_candidate
    }

    /// `is_open` is what [`Self::open_fast_path`] said.
    pub(super) fn close_fast_path(&mut self, is_open: bool) {
        if is_open {
            self.probe_points.push(ProbePoint::FastPathEnd);
        }
    }
}
