//! Walks expressions in evaluation order, noting their reads and writes and working out their values.

use anyhow::{Result, bail};
use vali_model::{BinaryOp, Expr};

use super::Builder;
use super::blocks::{AccessKind, Way};
use super::variables::Path;
use vali_front::tree::{Kind, Storage, Tree, Type, UnaryOp};

const COMM_WORLD: usize = 3;
const COMM_SELF: usize = 4;

/// `value`, of type `from`, as type `to` holds it.
pub fn converted(value: Expr, from: Type, to: Type) -> Expr {
    match (from, to) {
        _ if from == to => value,
        (Type::Bool, Type::Integer { .. }) => value,
        (Type::Integer { .. }, Type::Bool) => Expr::binary(BinaryOp::Ne, value, Expr::Const(0)),
        (Type::Integer { bits: narrow, .. }, Type::Integer { bits, signed: true }) if narrow < bits => value,
        (Type::Integer { .. }, Type::Integer { bits, signed }) => value.convert(bits, signed),
        _ => Expr::Unknown,
    }
}

/// `a op b` with a result of type `ty`. Signed arithmetic at `int` or wider never wraps in a valid program.
pub fn arithmetic(op: BinaryOp, a: Expr, b: Expr, ty: Type) -> Expr {
    match ty {
        Type::Bool if op.compares() => Expr::binary(op, a, b),
        Type::Integer { bits: 32.., signed: true } if op != BinaryOp::Shl => Expr::binary(op, a, b),
        Type::Integer { bits, signed } => Expr::binary(op, a, b).convert(bits, signed),
        _ => Expr::Unknown,
    }
}

pub fn unary(op: UnaryOp, value: Expr, ty: Type) -> Expr {
    match op {
        UnaryOp::Minus => arithmetic(BinaryOp::Sub, Expr::Const(0), value, ty),
        UnaryOp::Complement => arithmetic(BinaryOp::Sub, Expr::Const(-1), value, ty),
        UnaryOp::Not => Expr::binary(BinaryOp::Eq, value, Expr::Const(0)),
        _ => Expr::Unknown,
    }
}

/// The value of an integer expression that is made of literals and arithmetic.
pub fn constant(tree: &Tree) -> Option<i64> {
    let operand = |tree: &Tree| constant(tree).map(Expr::Const);
    let value = match (&tree.kind, &tree.children[..]) {
        (Kind::Integer(value) | Kind::Inert(Some(value)), _) => Expr::Const(*value),
        (Kind::Cast, [.., inner]) => converted(operand(inner)?, inner.ty, tree.ty),
        (Kind::Unary(op), [inner]) => unary(*op, operand(inner)?, tree.ty),
        (Kind::Binary(op), [a, b]) => arithmetic(*op, operand(a)?, operand(b)?, tree.ty),
        _ => Expr::Unknown,
    };
    if let Expr::Const(value) = value { Some(value) } else { None }
}

impl Builder<'_> {
    pub(super) fn value(&mut self, tree: &Tree) -> Result<Expr> {
        let start = tree.span.start;
        self.may_throw |=
            tree.ty == Type::Dependent && matches!(tree.kind, Kind::Binary(_) | Kind::Assign(_));
        Ok(match (&tree.kind, &tree.children[..]) {
            (Kind::Integer(value) | Kind::Inert(Some(value)), _) => Expr::Const(*value),
            (Kind::Inert(None) | Kind::String | Kind::LabelAddress(_), _) => Expr::Unknown,
            (Kind::Function(callee), _) => {
                self.exposed.extend((!callee.foreign).then(|| callee.name.clone()));
                Expr::Unknown
            }
            (Kind::Cast, _) if self.context.is_handle(tree, COMM_WORLD) => Expr::CommWorld,
            (Kind::Cast, _) if self.context.is_handle(tree, COMM_SELF) => Expr::CommSelf,
            (Kind::Cast, [.., inner]) if tree.ty == Type::Void => self.item(inner).map(|()| Expr::Unknown)?,
            (Kind::Cast, [.., inner]) => converted(self.value(inner)?, inner.ty, tree.ty),
            (Kind::Variable(variable), _) => {
                let path = self.path(tree);
                self.access(path, AccessKind::Read, start);
                match variable.storage {
                    Storage::StaticLocal(Some(value)) => Expr::Const(value),
                    _ => self.read(tree),
                }
            }
            (Kind::Member { .. } | Kind::Subscript | Kind::Unary(UnaryOp::Deref), _) => {
                let path = self.object(tree)?;
                self.access(path, AccessKind::Read, start);
                self.read(tree)
            }
            (Kind::Unary(UnaryOp::Address), _) => self.object(tree).map(|_| Expr::Unknown)?,
            (Kind::Unary(UnaryOp::Step { .. }), [target]) => self.assignment(tree, target, None)?.1,
            (Kind::Assign(_), [target, operand]) => self.assignment(tree, target, Some(operand))?.1,
            (Kind::Unary(op), [inner]) => unary(*op, self.value(inner)?, tree.ty),
            (Kind::Binary(BinaryOp::Shr), [stream, target]) if is_extraction(tree) => {
                self.value(stream)?;
                self.escape(target);
                let path = self.object(target)?;
                self.access(path, AccessKind::Write, target.span.start);
                Expr::Unknown
            }
            (Kind::Binary(op), [a, b]) => {
                // An open operator may take a reference, as `>>` and an archive's `&` do.
                if matches!(op, BinaryOp::Shr | BinaryOp::And) && a.ty == Type::Dependent {
                    self.bind(b);
                }
                let mut values =
                    self.unsequenced(&tree.children, |builder, _, operand| builder.value(operand))?;
                let (b, a) = (values.pop().unwrap_or_default(), values.pop().unwrap_or_default());
                arithmetic(*op, a, b, tree.ty)
            }
            (Kind::Comma, [first, second]) => {
                self.outside_predicate(|builder| builder.value(first))?;
                self.start_before(second);
                self.value(second)?
            }
            // They may be overloaded, and yield no truth value.
            (Kind::And | Kind::Or, _) if tree.ty == Type::Dependent => {
                self.opaque(tree).map(|()| Expr::Unknown)?
            }
            (Kind::Elvis, _) if self.context.is_cxx() => self.opaque(tree).map(|()| Expr::Unknown)?,
            (Kind::And | Kind::Or | Kind::Conditional | Kind::Elvis, _) => self.choice(tree)?,
            (Kind::Call, _) => {
                let (value, part) = self.call(tree)?;
                self.access(part.map(|part| part.path), AccessKind::Read, start);
                value
            }
            (Kind::Operation, operands) => {
                operands.iter().for_each(|operand| self.bind(operand));
                let made = self.pointer_value(tree);
                self.expect_constructor(operands.last().filter(|_| operands.len() == 1), made);
                self.unsequenced(operands, |builder, _, operand| builder.value(operand))?;
                self.line(start);
                self.interrupt(start);
                Expr::Unknown
            }
            (Kind::Throw, operand) => self.throw(tree, operand.first()).map(|()| Expr::Unknown)?,
            (Kind::Pack, _) => self.pack(tree).map(|()| Expr::Unknown)?,
            (Kind::Declared, [declaration, test]) => {
                self.outside_predicate(|builder| builder.declaration(declaration))?;
                self.value(test)?
            }
            (Kind::Builtin, operands) => self.builtin(operands).map(|()| Expr::Unknown)?,
            (Kind::List, items) => {
                // A member may be a reference.
                items.iter().filter(|_| !tree.ty.points()).for_each(|item| self.bind(item));
                self.unsequenced(items, |builder, _, item| builder.item(item)).map(|_| Expr::Unknown)?
            }
            (Kind::CompoundLiteral, [.., list]) => {
                self.literals += usize::from(tree.ty.points());
                self.value(list)?
            }
            (Kind::Statements, [body]) => {
                self.valued = body.children.last().map_or(0..0, |last| last.span.clone());
                self.outside_predicate(|builder| builder.statement(body, true))?;
                self.start_after(tree, self.literals, None);
                Expr::Unknown
            }
            (Kind::Opaque | Kind::Lambda { .. } | Kind::Hidden | Kind::Method(_), _) => {
                self.opaque(tree).map(|()| Expr::Unknown)?
            }
            _ => bail!("vali does not know the expression at line {}", self.place(start).line),
        })
    }

    fn read(&mut self, tree: &Tree) -> Expr {
        if tree.ty.is_followed() { self.load(tree) } else { Expr::Unknown }
    }

    fn item(&mut self, tree: &Tree) -> Result<()> {
        self.value(tree).map(|value| self.pointers.remember(tree, value))
    }

    /// Walks operands that the compiler may evaluate in any order. If two of them hold probes, those
    /// may run in another order than the graph's, so no def may share the block that follows.
    pub(super) fn unsequenced<T>(
        &mut self,
        operands: &[Tree],
        mut walk: impl FnMut(&mut Self, usize, &Tree) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut results, mut with_probes) = (Vec::new(), 0);
        for (index, operand) in operands.iter().enumerate() {
            let before = self.probed;
            results.push(walk(self, index, operand)?);
            with_probes += usize::from(self.probed != before);
        }
        self.block().sealed |= with_probes > 1;
        Ok(results)
    }

    /// `=`, `op=`, `++` or `--`. Gives the variable that it defines, and its value.
    pub(super) fn assignment(
        &mut self,
        tree: &Tree,
        target: &Tree,
        operand: Option<&Tree>,
    ) -> Result<(Option<Path>, Expr)> {
        let (literals, start) = (self.literals, self.probed);
        let right = operand.map_or(Ok(Expr::Unknown), |operand| self.value_as(operand, target.ty))?;
        let middle = self.probed;
        let (path, slot) = (self.object(target)?, self.slot(target));
        let old = self.read(target);
        let new = match tree.kind {
            Kind::Assign(None) => right,
            Kind::Assign(Some(op)) if operand.is_some_and(|o| o.ty == target.ty) => {
                arithmetic(op, old.clone(), right, target.ty)
            }
            Kind::Unary(UnaryOp::Step { by, .. }) => {
                arithmetic(BinaryOp::Add, old.clone(), Expr::Const(by), target.ty)
            }
            _ => Expr::Unknown,
        };
        if tree.kind != Kind::Assign(None) {
            self.access(path.clone(), AccessKind::Read, target.span.start);
        }
        if self.block().sealed || (start != middle && middle != self.probed) {
            self.block().sealed = true;
            self.start_after(tree, literals, None);
        }
        self.line(tree.span.start);
        self.access(path.clone(), AccessKind::Write, target.span.start);
        match slot {
            Some(_) if self.region.is_none() => self.pointers.take(target),
            Some(_) => {}
            None => self.assign(tree, target, operand, new.clone()),
        }
        self.set(slot, new);
        if tree.kind == Kind::Assign(None) && self.predicate.is_some() {
            self.access(path.clone(), AccessKind::Read, target.span.start);
        }
        // An assignment may change where its own subscript points.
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

    /// A value that is converted to `ty`. For `bool`, that makes a branch of an open `&&` or `||`.
    pub(super) fn value_as(&mut self, tree: &Tree, ty: Type) -> Result<Expr> {
        match tree.bare() {
            open if ty == Type::Bool
                && open.ty == Type::Dependent
                && matches!(open.kind, Kind::And | Kind::Or) =>
            {
                self.choice(open)
            }
            _ => self.value(tree),
        }
    }

    /// Code that runs once for each member of a pack is a loop, which may not run at all.
    fn pack(&mut self, tree: &Tree) -> Result<()> {
        let is_call = |tree: &Tree| {
            tree.callee().is_some_and(|callee| !callee.foreign || callee.name.starts_with("MPI_"))
        };
        let (patterns, others): (Vec<&Tree>, _) =
            tree.children.iter().partition(|part| part.all().any(is_call));
        let [pattern] = patterns[..] else { return self.opaque(tree) };
        others.into_iter().try_for_each(|other| self.opaque(other))?;
        self.bind(pattern);
        let (start, before) = (tree.span.start, self.current);
        self.block().calls = true;
        self.start_before(pattern);
        let head = self.current;
        self.outside_predicate(|builder| builder.value(pattern))?;
        let exit = self.junction(start);
        self.blocks[before].unwatched.push((exit, Way::Plain));
        self.block().unwatched.extend([(head, Way::Plain), (exit, Way::Plain)]);
        self.current = exit;
        Ok(())
    }
}

/// Whether an open `>>` reads from a stream.
fn is_extraction(tree: &Tree) -> bool {
    let [stream, target] = &tree.children[..] else { return false };
    tree.kind == Kind::Binary(BinaryOp::Shr)
        && target.writable
        && (stream.ty == Type::Other || is_extraction(stream))
}
