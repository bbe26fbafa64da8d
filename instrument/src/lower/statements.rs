//! Walks statements, linking their blocks.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use vali_model::{Expr, Outcome, Place, Slot};

use super::blocks::{BlockId, Hook};
use super::expressions::{constant, converted};
use super::{Builder, Form};
use vali_front::Definition;
use vali_front::tree::{Kind, Tree, Type};

/// Where the jumps of the current statement lead.
#[derive(Default)]
pub struct Jumps {
    /// Each target, and for a range-`for` the block of its [`Hook::Exhausted`].
    pub(super) breaks: Vec<(BlockId, Option<BlockId>)>,
    pub(super) continues: Vec<BlockId>,
    /// The block that each enclosing `switch` branches from.
    switches: Vec<BlockId>,
    labels: HashMap<String, BlockId>,
    /// The labels whose address is taken.
    addressed: BTreeSet<String>,
    dispatch: Option<BlockId>,
    /// The labels so far. GNU C allows several local labels of one name, which the tree does not tell apart.
    placed: BTreeSet<String>,
}

impl Jumps {
    pub fn new(body: &Tree) -> Jumps {
        let label =
            |tree: &Tree| if let Kind::LabelAddress(name) = &tree.kind { Some(name.clone()) } else { None };
        Jumps { addressed: body.all().filter_map(label).collect(), ..Jumps::default() }
    }
}

impl Builder<'_> {
    /// The entry is a node of its own, which defines the parameters and globals.
    pub(super) fn function_body(
        &mut self,
        header: Place,
        definition: &Definition,
        body: &Tree,
    ) -> Result<()> {
        self.current = self.hooked(body.span.start);
        self.block().lines.push(header);
        self.block().sealed = true;
        if self.form == Form::Expression {
            return self.single_return(body);
        }
        // There, the handlers are a part of the constructor's or destructor's declaration.
        ensure!(body.kind != Kind::Try || !definition.implicit, "its body is a `try` block");
        self.hooks.push(Hook::Entry(self.current));
        self.start(body.span.start, Hook::Entry);
        self.prologue(definition)?;
        if body.kind == Kind::Try {
            self.plain_statement(body)?
        } else {
            self.statement(body, true)?
        }
        self.start(body.span.end - 1, Hook::Exit);
        self.block().returns = Some(Expr::Unknown);
        Ok(())
    }

    /// What happens ahead of a C++ function's body.
    fn prologue(&mut self, definition: &Definition) -> Result<()> {
        // A call in a template hands over its arguments unconverted.
        for (slot, (variable, ty)) in (0..).zip(&definition.parameters).filter(|_| self.context.is_cxx()) {
            if matches!(ty, Type::Bool | Type::Integer { signed: false, .. }) && !variable.reference {
                let given = Type::Integer { bits: 64, signed: true };
                self.set(Some(Slot::Local(slot)), converted(Expr::Read(Slot::Local(slot)), given, *ty));
            }
        }
        for initializer in &definition.initializers {
            self.line(initializer.span.start);
            self.bind(initializer);
            self.opaque_initializer(initializer)?;
            self.initialize_member(definition, initializer);
        }
        self.may_throw = false;
        Ok(())
    }

    fn single_return(&mut self, body: &Tree) -> Result<()> {
        let returned = body
            .children
            .iter()
            .find(|item| item.kind == Kind::Return)
            .and_then(|item| item.children.first());
        let is_braced = |value: &&Tree| self.context.source.text(value.span.clone()).starts_with(b"{");
        let value =
            returned.filter(|value| !is_braced(value)).context("C++11 allows no probe in its body")?;
        self.hooks.push(Hook::Before { span: value.span.clone(), block: self.current });
        self.start_before(value);
        self.line(value.span.start);
        let result = self.returned(value)?;
        self.block().returns = Some(result);
        Ok(())
    }

    fn returned(&mut self, tree: &Tree) -> Result<Expr> {
        self.value_as(tree, self.result).map(|value| self.result(tree, value))
    }

    /// `listed` says whether other statements may stand beside it.
    pub(super) fn statement(&mut self, tree: &Tree, listed: bool) -> Result<()> {
        if self.openmp_statement(tree)? {
            return Ok(());
        }
        let start = tree.span.start;
        match (&tree.kind, &tree.children[..]) {
            (Kind::Compound, items) => {
                let outer = self.variables.visible.len();
                items.iter().try_for_each(|item| self.statement(item, true))?;
                self.last_directives(tree)?;
                self.variables.visible.truncate(outer);
                return Ok(());
            }
            (Kind::Label(name), [inner]) => {
                ensure!(self.jumps.placed.insert(name.clone()), "it has two labels named {name}");
                let label = self.label(name, start);
                self.blocks[label].anchor = self.place(start);
                self.fall_into(label);
                return self.statement(inner, listed);
            }
            (Kind::Case | Kind::Default, [values @ .., inner]) => {
                self.case(tree, values, inner, listed)?;
                return self.statement(inner, listed);
            }
            // `fallthrough` must stand right before a label, which it no longer would.
            (Kind::Attributed, [inner]) if inner.kind == Kind::Null => {
                self.hooks.push(Hook::Remove(self.opening(tree, listed)..inner.span.start));
                return Ok(());
            }
            _ => {}
        }
        let (at, first_hook) = (self.opening(tree, listed), self.hooks.len());
        self.start(start, |block| Hook::Statement { at, listed, block });
        if self.context.vector_loops.has(tree) {
            self.text(at, " {");
            self.vector_loop(tree, at)?;
            // The loop's probes have all run before it starts, so they can't witness what follows it.
            self.block().sealed = true;
            let end = self.context.source.statement_end(tree);
            self.start_at(end, start);
            self.text(end, "}");
            return Ok(());
        }
        self.note_tail_calls(tree, at, listed);
        self.stretch(tree, at, |builder| builder.plain_statement(tree))?;
        if std::mem::take(&mut self.may_throw) {
            self.interrupt(start);
        }
        // What follows a C++ call has its first chance of a probe here.
        if self.context.is_cxx() && !self.block().hooked && tree.is_simple() && self.valued != tree.span {
            let end = self.context.source.statement_end(tree);
            self.start_at(end, start);
            if !listed {
                self.hooks.insert(first_hook, Hook::Text { at, text: " {" });
                self.text(end, "}");
            }
        }
        Ok(())
    }

    /// The offset ahead of a statement and of its attributes and pragmas, which its extent may leave out.
    pub(super) fn opening(&self, tree: &Tree, listed: bool) -> usize {
        let source = self.context.source;
        let ends_one = |index: usize| match source.token(index) {
            b":" => source
                .text(source.tokens[index].start.saturating_sub(1)..source.tokens[index].end + 1)
                .windows(2)
                .all(|pair| pair != b"::"),
            token => matches!(token, b";" | b"{" | b"}"),
        };
        let mut first = source.token_from(tree.span.start);
        while listed && first > 0 && source.tokens[first - 1].start > self.floor && !ends_one(first - 1) {
            first -= 1;
        }
        source.before(source.tokens.get(first).map_or(tree.span.start, |token| token.start)).max(self.floor)
    }

    pub(super) fn plain_statement(&mut self, tree: &Tree) -> Result<()> {
        let (start, end) = (tree.span.start, tree.span.end);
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
                self.headed_if(tree, test, arms)?
            }
            (Kind::While, [test, body]) if test.kind == Kind::Declared => {
                self.declared_while(tree, test, body)?
            }
            (Kind::RangeFor, [declared, range, body]) => self.range_for(tree, declared, range, body)?,
            (Kind::Declarations, items) => items.iter().try_for_each(|item| self.declaration(item))?,
            (Kind::If, [test, arms @ ..]) => {
                let (ways, join) = ([self.junction(start), self.junction(start)], self.junction(end));
                self.condition(test, ways[0], ways[1])?;
                for (index, way) in ways.into_iter().enumerate() {
                    self.current = way;
                    arms.get(index).map_or(Ok(()), |arm| self.statement(arm, false))?;
                    self.link(self.current, join);
                }
                self.current = join;
            }
            (Kind::While, [test, body]) => self.repeat(tree, Some(test), None, body)?,
            (Kind::For { init, test, step }, parts) => {
                let mut parts = parts.iter();
                let [init, test, step, body] =
                    [*init, *test, *step, true].map(|there| if there { parts.next() } else { None });
                let body =
                    body.filter(|_| parts.next().is_none()).context("clang shows a `for` header in part")?;
                init.map_or(Ok(()), |init| self.plain_statement(init))?;
                self.repeat(tree, test, step, body)?;
            }
            (Kind::Do, [body, test]) => {
                let [head, again, exit] = [start, test.span.start, end].map(|offset| self.junction(offset));
                self.fall_into(head);
                self.loop_body(body, again, (exit, None))?;
                self.start_before(test);
                self.condition(test, head, exit)?;
                self.current = exit;
            }
            (Kind::Switch, [test, body]) => self.switch(tree, test, body)?,
            (Kind::Goto(name), _) => {
                let label = self.label(name, start);
                self.jump(Some(label), start);
            }
            (Kind::ComputedGoto, [address]) => self.computed_goto(address)?,
            (Kind::Break, _) => {
                let target = self.jumps.breaks.last().copied();
                self.hooks
                    .extend(target.and_then(|(_, block)| Some(Hook::Break { at: start, block: block? })));
                self.jump(target.map(|(exit, _)| exit), start);
            }
            (Kind::Continue, _) => self.jump(self.jumps.continues.last().copied(), start),
            (Kind::Return, value) => {
                // An exception from its value leaves the line run.
                if self.context.is_cxx() {
                    self.line(start);
                }
                value.iter().for_each(|value| self.bind(value));
                let value = value.first().map_or(Ok(Expr::Unknown), |value| self.returned(value))?;
                self.settle(start);
                self.block().returns = Some(value);
                self.jump(None, start);
            }
            (Kind::Assembly, _) => {
                self.line(start);
                self.opaque(tree)?;
            }
            _ => {
                let (block, accesses) = (self.current, self.block().accesses.len());
                self.discarded = tree.bare().span.clone();
                self.value(tree)?;
                if self.current == block && self.block().accesses.len() > accesses {
                    self.line(start);
                }
            }
        }
        Ok(())
    }

    fn jump(&mut self, target: Option<BlockId>, offset: usize) {
        self.line(offset);
        self.leave(target, offset);
    }

    fn label(&mut self, name: &str, offset: usize) -> BlockId {
        let known = self.jumps.labels.get(name).copied();
        let block = known.unwrap_or_else(|| self.junction(offset));
        *self.jumps.labels.entry(name.into()).or_insert(block)
    }

    fn switch(&mut self, tree: &Tree, test: &Tree, body: &Tree) -> Result<()> {
        let value = self.predicate_value(test)?;
        let (head, place) = (self.current, self.line(tree.span.start));
        self.block().test = Some(value);
        let (unmatched, exit) = (self.hooked(tree.span.start), self.junction(tree.span.end));
        self.hooks.push(Hook::NoCase { at: self.opening(body, false), block: unmatched });
        self.link(unmatched, exit);

        self.current = self.junction(body.span.start);
        self.jumps.breaks.push((exit, None));
        self.jumps.switches.push(head);
        self.statement(body, false)?;
        self.jumps.breaks.pop();
        self.jumps.switches.pop();
        self.fall_into(exit);
        if !self.blocks[head].next.iter().any(|(_, outcome, _)| *outcome == Outcome::Default) {
            self.blocks[head].next.push((unmatched, Outcome::Default, place));
        }
        Ok(())
    }

    fn case(&mut self, tree: &Tree, values: &[Tree], inner: &Tree, listed: bool) -> Result<()> {
        let Some(&head) = self.jumps.switches.last() else { bail!("it has a label outside any `switch`") };
        let outcome = match values.first().zip(values.last()) {
            Some((low, high)) => Outcome::Case(constant(low).zip(constant(high))),
            None => Outcome::Default,
        };
        let (matched, join) = (self.hooked(tree.span.start), self.junction(tree.span.start));
        let span = self.opening(tree, listed)..self.opening(inner, true);
        self.hooks.push(Hook::Case { span, listed, block: matched });
        let place = self.place(tree.span.start);
        self.blocks[head].next.push((matched, outcome, place));
        self.link(matched, join);
        self.fall_into(join);
        Ok(())
    }

    fn computed_goto(&mut self, address: &Tree) -> Result<()> {
        let start = address.span.start;
        self.value(address)?;
        self.hooks.push(Hook::ComputedGoto(address.span.clone()));
        let known = self.jumps.dispatch;
        let dispatch = known.unwrap_or_else(|| self.dispatch(start));
        self.jumps.dispatch = Some(dispatch);
        self.jump(Some(dispatch), start);
        Ok(())
    }

    fn dispatch(&mut self, offset: usize) -> BlockId {
        let (block, place) = (self.hooked(offset), self.place(offset));
        self.blocks[block].test = Some(Expr::Unknown);
        let mut labels = Vec::new();
        for name in self.jumps.addressed.clone() {
            let (picked, label) = (self.hooked(offset), self.label(&name, offset));
            self.link(picked, label);
            self.blocks[block].next.push((picked, Outcome::Label(name.clone()), place));
            labels.push((name, picked));
        }
        self.hooks.push(Hook::Dispatch { block, labels });
        block
    }
}
