//! Walks expressions in evaluation order. It notes their reads and writes in the current block, and gives
//! their values as expressions of the model, which are [`Expr::Unknown`] for all but integers and handles.

use anyhow::{Result, bail};
use vali_front::tree::{Kind, Storage, Tree, Type, UnaryOp};
use vali_model::{BinaryOp, Expr, mpi};

use super::builder::Builder;
use crate::ir::{AccessKind, UnwatchedEdge, VariablePath};
use crate::lower::syntax::arithmetic::{arithmetic, converted, unary};

impl Builder<'_> {
    /// Walks an expression whose value is read, and gives that value.
    pub(super) fn value(&mut self, tree: &Tree) -> Result<Expr> {
        let start = tree.span.start;
        self.may_throw |=
            tree.ty == Type::Dependent && matches!(tree.kind, Kind::Binary(_) | Kind::Assign(_));
        Ok(match (&tree.kind, &tree.children[..]) {
            (Kind::Integer(value) | Kind::Inert(Some(value)), _) => Expr::Const(*value),
            (Kind::Inert(None) | Kind::String | Kind::LabelAddress(_), _) => Expr::Unknown,
            (Kind::Function(callee), _) => {
                if !callee.foreign {
                    self.exposed.insert(callee.name.clone());
                }
                Expr::Unknown
            }
            (Kind::Cast, _) if self.context.is_handle(tree, "MPI_COMM_WORLD") => Expr::CommWorld,
            (Kind::Cast, _) if self.context.is_handle(tree, "MPI_COMM_SELF") => Expr::CommSelf,
            (Kind::Cast, [.., inner]) if tree.ty != Type::Void => {
                converted(self.value(inner)?, inner.ty, tree.ty)
            }
            (Kind::Variable(variable), _) => {
                let path = self.path(tree);
                self.add_access(path, AccessKind::Read, start);
                match variable.storage {
                    Storage::StaticLocal(Some(value)) => Expr::Const(value),
                    _ => self.read(tree),
                }
            }
            (Kind::Member { .. } | Kind::Subscript | Kind::Unary(UnaryOp::Deref), _) => {
                let path = self.object(tree)?;
                self.add_access(path, AccessKind::Read, start);
                self.read(tree)
            }
            (Kind::Unary(UnaryOp::Step { .. }), [target]) => self.assignment(tree, target, None)?.1,
            (Kind::Assign(_), [target, operand]) => self.assignment(tree, target, Some(operand))?.1,
            (Kind::Unary(op), [inner]) if *op != UnaryOp::Address => unary(*op, self.value(inner)?, tree.ty),
            (Kind::Binary(op), [_, _]) if !is_extraction(tree) => self.binary(tree, *op)?,
            (Kind::Comma, [first, second]) => {
                self.outside_predicate(|builder| builder.value(first))?;
                self.start_before(second);
                self.value(second)?
            }
            // In a template these may be overloaded, and yield no truth value.
            (Kind::And | Kind::Or, _) if tree.ty == Type::Dependent => self.opaque_value(tree)?,
            (Kind::Elvis, _) if self.context.is_cxx() => self.opaque_value(tree)?,
            (Kind::And | Kind::Or | Kind::Conditional | Kind::Elvis, _) => self.conditional_value(tree)?,
            (Kind::Call, _) => {
                let (value, part) = self.call(tree)?;
                self.add_access(part.map(|part| part.path), AccessKind::Read, start);
                value
            }
            (Kind::Declared, [declaration, test]) => {
                self.outside_predicate(|builder| builder.declaration(declaration))?;
                self.value(test)?
            }
            (Kind::CompoundLiteral, [.., list]) => {
                self.compound_literals += usize::from(tree.ty.points());
                self.value(list)?
            }
            _ => {
                self.expression_without_value(tree)?;
                Expr::Unknown
            }
        })
    }

    /// Walks the kinds of expression whose value the model never knows.
    fn expression_without_value(&mut self, tree: &Tree) -> Result<()> {
        let start = tree.span.start;
        match (&tree.kind, &tree.children[..]) {
            (Kind::Cast, [.., discarded]) => self.list_item(discarded)?,
            (Kind::Unary(UnaryOp::Address), _) => _ = self.object(tree)?,
            (Kind::Binary(BinaryOp::Shr), [stream, target]) => {
                self.value(stream)?;
                self.escape(target);
                let path = self.object(target)?;
                self.add_access(path, AccessKind::Write, target.span.start);
            }
            (Kind::Operation, operands) => {
                for operand in operands {
                    self.escape_if_bindable(operand);
                }
                let address = self.pointer_value(tree);
                self.expect_constructor(operands.last().filter(|_| operands.len() == 1), address);
                self.unsequenced(operands, |builder, _, operand| builder.value(operand))?;
                self.add_line(start);
                self.split_after_call(start);
            }
            (Kind::Throw, operand) => self.throw(tree, operand.first())?,
            (Kind::Pack, _) => self.pack(tree)?,
            (Kind::Builtin, operands) => self.builtin(operands)?,
            (Kind::List, items) => {
                // A member of a struct may be a reference.
                if !tree.ty.points() {
                    for item in items {
                        self.escape_if_bindable(item);
                    }
                }
                self.unsequenced(items, |builder, _, item| builder.list_item(item))?;
            }
            (Kind::Statements, [body]) => {
                self.value_statement = body.children.last().map_or(0..0, |last| last.span.clone());
                self.outside_predicate(|builder| builder.statement(body, true))?;
                self.start_after(tree, self.compound_literals, None);
            }
            (Kind::Opaque | Kind::Lambda { .. } | Kind::Hidden | Kind::Method(_), _) => self.opaque(tree)?,
            _ => bail!("vali does not know the expression at line {}", self.place(start).line),
        }
        Ok(())
    }

    fn opaque_value(&mut self, tree: &Tree) -> Result<Expr> {
        self.opaque(tree)?;
        Ok(Expr::Unknown)
    }

    /// Walks an arithmetic operator or a comparison, which has two children.
    fn binary(&mut self, tree: &Tree, op: BinaryOp) -> Result<Expr> {
        // In a template the operator may take a reference, as a stream's `>>` and an archive's `&` do.
        if matches!(op, BinaryOp::Shr | BinaryOp::And) && tree.children[0].ty == Type::Dependent {
            self.escape_if_bindable(&tree.children[1]);
        }
        let mut values = self.unsequenced(&tree.children, |builder, _, operand| builder.value(operand))?;
        let right = values.pop().unwrap_or_default();
        let left = values.pop().unwrap_or_default();
        Ok(arithmetic(op, left, right, tree.ty))
    }

    /// The value that the object `tree` holds, if the model follows its type.
    fn read(&mut self, tree: &Tree) -> Expr {
        if tree.ty.is_followed() { self.load(tree) } else { Expr::Unknown }
    }

    /// Walks an item of an initializer list, and keeps its value for the stores that the list makes.
    fn list_item(&mut self, tree: &Tree) -> Result<()> {
        let value = self.value(tree)?;
        self.pointers.remember(tree, value);
        Ok(())
    }

    /// Walks operands that the compiler may evaluate in any order. If two of them hold probes, those
    /// may run in another order than the graph's, so no def may share the block that follows.
    pub(super) fn unsequenced<T>(
        &mut self,
        operands: &[Tree],
        mut walk: impl FnMut(&mut Self, usize, &Tree) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        let mut with_probes = 0;
        for (index, operand) in operands.iter().enumerate() {
            let before = self.probed_blocks;
            results.push(walk(self, index, operand)?);
            with_probes += usize::from(self.probed_blocks != before);
        }
        self.block().sealed |= with_probes > 1;
        Ok(results)
    }

    /// Walks `=`, `op=`, `++` or `--`. Gives the variable that it defines, and the expression's value.
    pub(super) fn assignment(
        &mut self,
        tree: &Tree,
        target: &Tree,
        operand: Option<&Tree>,
    ) -> Result<(Option<VariablePath>, Expr)> {
        let literals = self.compound_literals;
        let probed_at_start = self.probed_blocks;
        let right = operand.map_or(Ok(Expr::Unknown), |operand| self.value_as(operand, target.ty))?;
        let probed_after_operand = self.probed_blocks;
        let path = self.object(target)?;
        let slot = self.slot(target);
        let old = self.read(target);
        let new = match tree.kind {
            Kind::Assign(None) => right,
            Kind::Assign(Some(op)) if operand.is_some_and(|operand| operand.ty == target.ty) => {
                arithmetic(op, old.clone(), right, target.ty)
            }
            Kind::Unary(UnaryOp::Step { by, .. }) => {
                arithmetic(BinaryOp::Add, old.clone(), Expr::Const(by), target.ty)
            }
            _ => Expr::Unknown,
        };
        if tree.kind != Kind::Assign(None) {
            self.add_access(path.clone(), AccessKind::Read, target.span.start);
        }
        // A def is recorded as its block starts. If both sides hold probes, those may run in either order,
        // so the def needs a new block after them.
        if self.block().sealed
            || (probed_at_start != probed_after_operand && probed_after_operand != self.probed_blocks)
        {
            self.block().sealed = true;
            self.start_after(tree, literals, None);
        }
        self.add_line(tree.span.start);
        self.add_access(path.clone(), AccessKind::Write, target.span.start);
        match slot {
            Some(_) if self.region.is_none() => self.pointers.account_for(target),
            Some(_) => {}
            None => self.assign(tree, target, operand, new.clone()),
        }
        self.add_effect(slot, new);
        // In `if ((a = b))`, the condition tests the new value of `a`.
        if tree.kind == Kind::Assign(None) && self.predicate.is_some() {
            self.add_access(path.clone(), AccessKind::Read, target.span.start);
        }
        // From here on, `old` reads the target's new value. But `a[a[0]] = 1` may change where its own
        // subscript points, so the value of an indexed target is unknown.
        let mut is_indexed = false;
        old.walk(&mut |part| is_indexed |= matches!(part, Expr::Offset(..)));
        let value = match tree.kind {
            _ if is_indexed => Expr::Unknown,
            Kind::Unary(UnaryOp::Step { by, postfix: true }) => {
                arithmetic(BinaryOp::Sub, old, Expr::Const(by), target.ty)
            }
            _ => old,
        };
        Ok((path, value))
    }

    /// Walks an expression that is converted to `ty`. A template's `&&` or `||` is a branch if that is
    /// `bool`.
    pub(super) fn value_as(&mut self, tree: &Tree, ty: Type) -> Result<Expr> {
        match tree.bare() {
            operator
                if ty == Type::Bool
                    && operator.ty == Type::Dependent
                    && matches!(operator.kind, Kind::And | Kind::Or) =>
            {
                self.conditional_value(operator)
            }
            _ => self.value(tree),
        }
    }

    /// Walks a fold or a pack expansion. If one part of it makes calls that the model shows, that part
    /// becomes a loop over the pack's members, which may not run at all. Any other pack gets no probes.
    fn pack(&mut self, tree: &Tree) -> Result<()> {
        let is_call = |tree: &Tree| {
            tree.callee().is_some_and(|callee| !callee.foreign || mpi::is_mpi_name(&callee.name))
        };
        let (patterns, others): (Vec<&Tree>, _) =
            tree.children.iter().partition(|part| part.all().any(is_call));
        let [pattern] = patterns[..] else { return self.opaque(tree) };
        for other in others {
            self.opaque(other)?;
        }
        self.escape_if_bindable(pattern);
        let start = tree.span.start;
        let before = self.current;
        self.block().ends_in_call = true;
        self.start_before(pattern);
        let head = self.current;
        self.outside_predicate(|builder| builder.value(pattern))?;
        let exit = self.junction(start);
        self.blocks[before].unwatched.push((exit, UnwatchedEdge::Pack));
        self.block().unwatched.extend([(head, UnwatchedEdge::Pack), (exit, UnwatchedEdge::Pack)]);
        self.current = exit;
        Ok(())
    }
}

/// Whether `tree` is a template's `stream >> target`, which writes the target.
fn is_extraction(tree: &Tree) -> bool {
    let [stream, target] = &tree.children[..] else { return false };
    tree.kind == Kind::Binary(BinaryOp::Shr)
        && target.writable
        && (stream.ty == Type::Other || is_extraction(stream))
}
