//! Conditions that can't be wrapped, so that the arms witness their outcomes: declarations, and `if constexpr`.

use anyhow::Result;
use vali_model::Expr;

use super::Builder;
use super::blocks::{BlockId, Hook};
use vali_front::tree::{Kind, Tree};

impl Builder<'_> {
    pub(super) fn headed_if(&mut self, tree: &Tree, test: &Tree, arms: &[Tree]) -> Result<()> {
        let value = match test.kind {
            Kind::Fixed(Some(holds)) => {
                return arms.get(usize::from(!holds)).map_or(Ok(()), |arm| self.statement(arm, false));
            }
            Kind::Fixed(None) => Expr::Unknown,
            _ => self.predicate_value(test)?,
        };
        let ((yes, no), join) = (self.two_ways(value, test.span.start), self.junction(tree.span.end));
        let end = self.first_arm(&arms[0], yes, |builder| builder.statement(&arms[0], true))?;
        self.link(self.current, join);
        self.current = no;
        match arms.get(1) {
            Some(arm) => {
                self.hooks.push(Hook::Statement { at: self.opening(arm, false), listed: false, block: no });
                self.statement(arm, false)?;
            }
            None => self.added_else(end, no, "}"),
        }
        self.fall_into(join);
        Ok(())
    }

    /// `while (DECLARATION) BODY` becomes `while (true) if (DECLARATION) BODY else break;`.
    pub(super) fn declared_while(&mut self, tree: &Tree, test: &Tree, body: &Tree) -> Result<()> {
        let (start, after_keyword) = (tree.span.start, tree.span.start + "while".len());
        let [head, again, exit] = [start, start, tree.span.end].map(|offset| self.junction(offset));
        self.fall_into(head);
        self.text(after_keyword, " (true) ");
        self.start(start, |block| Hook::Statement { at: after_keyword, listed: false, block });
        self.text(after_keyword, " if ");
        let value = self.predicate_value(test)?;
        let (yes, no) = self.two_ways(value, test.span.start);
        let end = self.first_arm(body, yes, |builder| builder.loop_body(body, again, (exit, None)))?;
        self.link(self.current, head);
        self.added_else(end, no, " break; }");
        self.link(no, exit);
        self.current = exit;
        Ok(())
    }

    /// Walks `arm` in braces, so that an `else` can follow it. Gives its end.
    fn first_arm(
        &mut self,
        arm: &Tree,
        block: BlockId,
        walk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<usize> {
        let (at, end) = (self.opening(arm, false), self.context.source.statement_end(arm));
        self.text(at, " {");
        self.hooks.push(Hook::Statement { at, listed: true, block });
        (self.floor, self.current) = (at, block);
        walk(self)?;
        self.text(end, "}");
        Ok(end)
    }

    fn added_else(&mut self, at: usize, block: BlockId, closing: &'static str) {
        self.text(at, " else {");
        self.hooks.push(Hook::Statement { at, listed: true, block });
        self.text(at, closing);
    }
}
