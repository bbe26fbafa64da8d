//! Walks C++ conditions that no probe can wrap: declarations, and the condition of `if constexpr`.
//! The probes for the two outcomes go into the arms instead, and a missing `else` is added.
//!
//! ```c
//! if (auto *p = find()) { /* probe: true */ use(p); } else { /* probe: false */ }
//! ```

use anyhow::Result;
use vali_front::tree::{Kind, Tree};
use vali_model::Expr;

use super::builder::Builder;
use super::jump_targets::BreakTarget;
use crate::ir::{BlockId, ProbePoint};

impl Builder<'_> {
    /// Walks an `if` with such a condition. An `if constexpr` whose value is known has only one arm.
    pub(super) fn unwrappable_if(&mut self, tree: &Tree, test: &Tree, arms: &[Tree]) -> Result<()> {
        let value = match test.kind {
            Kind::Fixed(Some(holds)) => {
                return arms.get(usize::from(!holds)).map_or(Ok(()), |arm| self.statement(arm, false));
            }
            Kind::Fixed(None) => Expr::Unknown,
            _ => self.predicate_value(test)?,
        };
        let (yes, no) = self.branch(value, test.span.start);
        let join = self.junction(tree.span.end);
        let end = self.first_arm(&arms[0], yes, |builder| builder.statement(&arms[0], true))?;
        self.link(self.current, join);
        self.current = no;
        match arms.get(1) {
            Some(arm) => {
                self.probe_points.push(ProbePoint::Statement {
                    at: self.statement_start(arm, false),
                    in_compound: false,
                    block: no,
                });
                self.statement(arm, false)?;
            }
            None => self.added_else(end, no, "}"),
        }
        self.fall_into(join);
        Ok(())
    }

    /// Walks `while (DECLARATION) BODY`, which becomes `while (true) if (DECLARATION) BODY else break;`.
    pub(super) fn declaring_while(&mut self, tree: &Tree, test: &Tree, body: &Tree) -> Result<()> {
        let start = tree.span.start;
        let after_keyword = tree.span.start + "while".len();
        let [head, again, exit] = [start, start, tree.span.end].map(|offset| self.junction(offset));
        self.fall_into(head);
        self.insert_text(after_keyword, " (true) ");
        self.start_block(start, |block| ProbePoint::Statement {
            at: after_keyword,
            in_compound: false,
            block,
        });
        self.insert_text(after_keyword, " if ");
        let value = self.predicate_value(test)?;
        let (yes, no) = self.branch(value, test.span.start);
        let end =
            self.first_arm(body, yes, |builder| builder.loop_body(body, again, BreakTarget::plain(exit)))?;
        self.link(self.current, head);
        self.added_else(end, no, " break; }");
        self.link(no, exit);
        self.current = exit;
        Ok(())
    }

    /// Walks `arm` in braces, so that an `else` can follow it, with the probe of `block` first. Gives its
    /// end.
    fn first_arm(
        &mut self,
        arm: &Tree,
        block: BlockId,
        walk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<usize> {
        let (at, end) = (self.statement_start(arm, false), self.context.source.statement_end(arm));
        self.insert_text(at, " {");
        self.probe_points.push(ProbePoint::Statement { at, in_compound: true, block });
        self.earliest_insertion = at;
        self.current = block;
        walk(self)?;
        self.insert_text(end, "}");
        Ok(end)
    }

    /// Adds an `else` that holds the probe of `block`, followed by the text `closing`.
    fn added_else(&mut self, at: usize, block: BlockId, closing: &'static str) {
        self.insert_text(at, " else {");
        self.probe_points.push(ProbePoint::Statement { at, in_compound: true, block });
        self.insert_text(at, closing);
    }
}
