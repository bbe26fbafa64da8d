//! Walks a function's body and its statements, and links their blocks. Loops, jumps, exceptions and
//! OpenMP constructs are handed to the files of those names.

use anyhow::{Context, Result, ensure};
use vali_front::Definition;
use vali_front::tree::{Kind, Tree, Type};
use vali_model::{Expr, Place, Slot};

use super::builder::Builder;
use crate::ir::{BodyForm, ProbePoint};
use crate::lower::syntax::arithmetic::converted;
use crate::lower::syntax::tail_positions::tail_statement;

impl Builder<'_> {
    /// Walks a whole function. The entry is a node of its own, on the line `header`, which defines the
    /// parameters and globals.
    pub fn function_body(&mut self, header: Place, definition: &Definition, body: &Tree) -> Result<()> {
        self.current = self.probed_block(body.span.start);
        self.block().lines.push(header);
        self.block().sealed = true;
        if self.form == BodyForm::SingleReturn {
            return self.single_return(body);
        }
        // The handlers of a constructor's or destructor's `try` are a part of its declaration.
        ensure!(body.kind != Kind::Try || !definition.implicit, "its body is a `try` block");
        self.probe_points.push(ProbePoint::Entry(self.current));
        self.start_block(body.span.start, ProbePoint::Entry);
        self.prologue(definition)?;
        if body.kind == Kind::Try {
            self.plain_statement(body)?
        } else {
            self.statement(body, true)?
        }
        self.start_block(body.span.end - 1, ProbePoint::Exit);
        self.block().returns = Some(Expr::Unknown);
        Ok(())
    }

    /// Walks what happens ahead of a C++ function's body: conversions of parameters, and member initializers.
    fn prologue(&mut self, definition: &Definition) -> Result<()> {
        // A call in a template hands over its arguments unconverted.
        for (slot, (variable, ty)) in (0..).zip(&definition.parameters).filter(|_| self.context.is_cxx()) {
            if matches!(ty, Type::Bool | Type::Integer { signed: false, .. }) && !variable.reference {
                let given = Type::Integer { bits: 64, signed: true };
                self.add_effect(
                    Some(Slot::Local(slot)),
                    converted(Expr::Read(Slot::Local(slot)), given, *ty),
                );
            }
        }
        for initializer in &definition.initializers {
            self.add_line(initializer.span.start);
            self.escape_if_bindable(initializer);
            self.opaque_initializer(initializer)?;
            self.initialize_member(definition, initializer);
        }
        self.may_throw = false;
        Ok(())
    }

    /// Walks the body of a C++11 `constexpr` function, whose probes must all go into the returned expression.
    fn single_return(&mut self, body: &Tree) -> Result<()> {
        let returned = body
            .children
            .iter()
            .find(|item| item.kind == Kind::Return)
            .and_then(|item| item.children.first());
        let is_braced = |value: &&Tree| self.context.source.text(value.span.clone()).starts_with(b"{");
        let value =
            returned.filter(|value| !is_braced(value)).context("C++11 allows no probe in its body")?;
        self.probe_points.push(ProbePoint::Before { span: value.span.clone(), block: self.current });
        self.start_before(value);
        self.add_line(value.span.start);
        let result = self.returned(value)?;
        self.block().returns = Some(result);
        Ok(())
    }

    /// Walks the operand of a `return`, and gives the function's result.
    fn returned(&mut self, tree: &Tree) -> Result<Expr> {
        let value = self.value_as(tree, self.result_type)?;
        Ok(self.returned_value(tree, value))
    }

    /// Walks a statement with its OpenMP directives and labels, and gives it a probe point.
    /// `in_compound` says whether the grammar allows other statements beside it.
    pub(super) fn statement(&mut self, tree: &Tree, in_compound: bool) -> Result<()> {
        if self.openmp_statement(tree)? {
            return Ok(());
        }
        let start = tree.span.start;
        match (&tree.kind, &tree.children[..]) {
            (Kind::Compound, items) => {
                let outer = self.variables.visible.len();
                for item in items {
                    self.statement(item, true)?;
                }
                self.trailing_directives(tree)?;
                self.variables.visible.truncate(outer);
                return Ok(());
            }
            (Kind::Label(name), [inner]) => {
                ensure!(self.jumps.placed.insert(name.clone()), "it has two labels named {name}");
                let label = self.label(name, start);
                self.blocks[label].anchor = self.place(start);
                self.fall_into(label);
                return self.statement(inner, in_compound);
            }
            (Kind::Case | Kind::Default, [values @ .., inner]) => {
                self.case(tree, values, inner, in_compound)?;
                return self.statement(inner, in_compound);
            }
            // `[[fallthrough]];` must stand right before a label. With probes it no longer would, so it goes.
            (Kind::Attributed, [inner]) if inner.kind == Kind::Null => {
                self.probe_points
                    .push(ProbePoint::Remove(self.statement_start(tree, in_compound)..inner.span.start));
                return Ok(());
            }
            _ => {}
        }
        self.probed_statement(tree, in_compound)
    }

    /// Starts a block for a statement that is neither compound nor labelled, and walks it.
    fn probed_statement(&mut self, tree: &Tree, in_compound: bool) -> Result<()> {
        let start = tree.span.start;
        let at = self.statement_start(tree, in_compound);
        let first_point = self.probe_points.len();
        self.start_block(start, |block| ProbePoint::Statement { at, in_compound, block });
        if self.context.vector_loops.has(tree) {
            self.insert_text(at, " {");
            self.vector_loop(tree, at)?;
            // The loop's probes have all run before it starts, so they can't show that the code after it ran.
            self.block().sealed = true;
            let end = self.context.source.statement_end(tree);
            self.start_at(end, start);
            self.insert_text(end, "}");
            return Ok(());
        }
        if let Some(exit) = self.tail_positions.remove(&start)
            && let Some(tail) = tail_statement(self.context.source, tree, at, in_compound, exit)
            && self.context.can_duplicate(tree, &tail.span)
        {
            self.probe_points.push(ProbePoint::Tail(tail));
        }
        self.with_fast_path(tree, at, |builder| builder.plain_statement(tree))?;
        if std::mem::take(&mut self.may_throw) {
            self.split_after_call(start);
        }
        // The code after a C++ call has its first chance of a probe here, at the end of the statement.
        if self.context.is_cxx()
            && !self.block().has_probe_point
            && tree.is_simple()
            && self.value_statement != tree.span
        {
            let end = self.context.source.statement_end(tree);
            self.start_at(end, start);
            if !in_compound {
                self.probe_points.insert(first_point, ProbePoint::Text { at, text: " {" });
                self.insert_text(end, "}");
            }
        }
        Ok(())
    }

    /// The offset ahead of a statement and of its attributes and pragmas, which clang's extent may leave out.
    pub(super) fn statement_start(&self, tree: &Tree, in_compound: bool) -> usize {
        let source = self.context.source;
        let ends_statement = |index: usize| match source.token(index) {
            b":" => source
                .text(source.tokens[index].start.saturating_sub(1)..source.tokens[index].end + 1)
                .windows(2)
                .all(|pair| pair != b"::"),
            token => matches!(token, b";" | b"{" | b"}"),
        };
        let mut first = source.token_from(tree.span.start);
        while in_compound
            && first > 0
            && source.tokens[first - 1].start > self.earliest_insertion
            && !ends_statement(first - 1)
        {
            first -= 1;
        }
        source
            .before(source.tokens.get(first).map_or(tree.span.start, |token| token.start))
            .max(self.earliest_insertion)
    }

    /// Walks a statement in the current block, with no probe point of its own.
    pub(super) fn plain_statement(&mut self, tree: &Tree) -> Result<()> {
        let start = tree.span.start;
        match (&tree.kind, &tree.children[..]) {
            (Kind::Null, _) => {}
            (Kind::Attributed, [inner]) if inner.kind == Kind::Compound => self.statement(inner, true)?,
            (Kind::Attributed, [inner]) => self.plain_statement(inner)?,
            (Kind::Headed, [init, rest]) => {
                self.plain_statement(init)?;
                self.plain_statement(rest)?;
            }
            (Kind::Try, [body, catches @ ..]) => self.try_statement(tree, body, catches)?,
            (Kind::If, [test, arms @ ..]) if matches!(test.kind, Kind::Declared | Kind::Fixed(_)) => {
                self.unwrappable_if(tree, test, arms)?
            }
            (Kind::While, [test, body]) if test.kind == Kind::Declared => {
                self.declaring_while(tree, test, body)?
            }
            (Kind::RangeFor, [declared, range, body]) => self.range_for(tree, declared, range, body)?,
            (Kind::Declarations, items) => items.iter().try_for_each(|item| self.declaration(item))?,
            (Kind::If, [test, arms @ ..]) => self.if_statement(tree, test, arms)?,
            (Kind::While, [test, body]) => self.tested_loop(tree, Some(test), None, body)?,
            (Kind::For { init, test, step }, parts) => {
                let mut parts = parts.iter();
                let [init, test, step, body] = [*init, *test, *step, true]
                    .map(|is_present| if is_present { parts.next() } else { None });
                let body =
                    body.filter(|_| parts.next().is_none()).context("clang shows a `for` header in part")?;
                if let Some(init) = init {
                    self.plain_statement(init)?;
                }
                self.tested_loop(tree, test, step, body)?;
            }
            (Kind::Do, [body, test]) => self.do_while(tree, body, test)?,
            (Kind::Switch, [test, body]) => self.switch(tree, test, body)?,
            (Kind::Goto(name), _) => {
                let label = self.label(name, start);
                self.jump(Some(label), start);
            }
            (Kind::ComputedGoto, [address]) => self.computed_goto(address)?,
            (Kind::Break, _) => self.break_statement(start),
            (Kind::Continue, _) => self.jump(self.jumps.continues.last().copied(), start),
            (Kind::Return, value) => self.return_statement(start, value.first())?,
            (Kind::Assembly, _) => {
                self.add_line(start);
                self.opaque(tree)?;
            }
            _ => {
                // An expression statement that only reads, such as `(void)x;`, still counts as a line of
                // code.
                let block = self.current;
                let accesses = self.block().accesses.len();
                self.discarded = tree.bare().span.clone();
                self.value(tree)?;
                if self.current == block && self.block().accesses.len() > accesses {
                    self.add_line(start);
                }
            }
        }
        Ok(())
    }

    fn if_statement(&mut self, tree: &Tree, test: &Tree, arms: &[Tree]) -> Result<()> {
        let [yes, no, join] =
            [tree.span.start, tree.span.start, tree.span.end].map(|offset| self.junction(offset));
        self.condition(test, yes, no)?;
        for (index, block) in [yes, no].into_iter().enumerate() {
            self.current = block;
            if let Some(arm) = arms.get(index) {
                self.statement(arm, false)?;
            }
            self.link(self.current, join);
        }
        self.current = join;
        Ok(())
    }

    fn return_statement(&mut self, start: usize, operand: Option<&Tree>) -> Result<()> {
        // The line counts as run even if the operand throws.
        if self.context.is_cxx() {
            self.add_line(start);
        }
        let mut value = Expr::Unknown;
        if let Some(operand) = operand {
            self.escape_if_bindable(operand);
            value = self.returned(operand)?;
        }
        self.split_if_may_throw(start);
        self.block().returns = Some(value);
        self.jump(None, start);
        Ok(())
    }
}
