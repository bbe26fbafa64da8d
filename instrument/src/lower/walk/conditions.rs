//! Walks conditions, and the operators that evaluate an operand only sometimes. Each operand of `&&` and
//! `||` is a branch of its own, so `if (a && b)` has two tests and four outcomes.

use anyhow::{Result, bail};
use vali_front::tree::{Kind, Tree, Type, UnaryOp};
use vali_model::{BinaryOp, EdgeOutcome, Expr, Slot};

use super::builder::Builder;
use crate::ir::{Access, AccessKind, BlockId, ProbePoint};

/// The expression that decides a condition: what is inside parentheses, casts that keep its truth, and
/// `__builtin_expect`.
fn deciding(tree: &Tree) -> &Tree {
    let keeps_truth = |inner: &Tree| match (inner.ty, tree.ty) {
        (Type::Integer { bits: from, .. }, Type::Integer { bits, .. }) => from <= bits,
        (Type::Dependent, _) => tree.ty == Type::Dependent && inner.span.start == tree.span.start + 1,
        (Type::Other, _) | (_, Type::Other) => inner.ty == tree.ty && inner.span.start <= tree.span.start + 1,
        (from, to) => from == to || from == Type::Bool || to == Type::Bool,
    };
    match (&tree.kind, &tree.children[..]) {
        (Kind::Cast, [.., inner]) if keeps_truth(inner) => deciding(inner),
        (Kind::Call, [callee, inner, _]) => match &callee.bare().kind {
            Kind::Function(callee) if callee.name == "__builtin_expect" => deciding(inner),
            _ => tree,
        },
        _ => tree,
    }
}

/// Whether the operation at the top of `tree` changes nothing, and can neither crash nor throw.
fn is_safe(tree: &Tree) -> bool {
    match &tree.kind {
        _ if matches!(tree.ty, Type::Dependent | Type::Other) => false,
        Kind::Variable(variable) => !variable.reference,
        Kind::Binary(op) => !matches!(op, BinaryOp::Div | BinaryOp::Rem),
        Kind::Unary(op) => matches!(op, UnaryOp::Minus | UnaryOp::Complement | UnaryOp::Not),
        kind => matches!(kind, Kind::Integer(_) | Kind::Inert(_) | Kind::Cast),
    }
}

/// What gives `&&`, `||` or `?:` its value after one outcome of the condition.
enum Arm<'t> {
    /// An operand that is evaluated only then.
    Operand(&'t Tree),
    /// A value that needs no more code.
    Value(Expr),
}

impl Builder<'_> {
    /// Walks the condition `whole`, and leaves the current block for `yes` or `no`.
    pub(super) fn condition(&mut self, whole: &Tree, yes: BlockId, no: BlockId) -> Result<()> {
        let tree = deciding(whole);
        match (&tree.kind, &tree.children[..]) {
            (Kind::And | Kind::Or, [left, right]) => {
                let undecided = self.junction(right.span.start);
                let (left_yes, left_no) =
                    if tree.kind == Kind::And { (undecided, no) } else { (yes, undecided) };
                self.condition(left, left_yes, left_no)?;
                self.current = undecided;
                self.start_before(right);
                self.condition(right, yes, no)
            }
            (Kind::Unary(UnaryOp::Not), [inner])
                if matches!(deciding(inner).kind, Kind::And | Kind::Or | Kind::Unary(UnaryOp::Not)) =>
            {
                self.condition(inner, no, yes)
            }
            _ => self.simple_condition(whole, tree, yes, no),
        }
    }

    /// Walks a condition without `&&` or `||` at its top. `test` is the deciding part of `whole`. A literal,
    /// as in `while (1)`, makes no branch.
    fn simple_condition(&mut self, whole: &Tree, test: &Tree, yes: BlockId, no: BlockId) -> Result<()> {
        let start = test.span.start;
        match self.predicate_value(test)? {
            Expr::Const(value) if test.is_literal() => {
                self.leave(Some(if value != 0 { yes } else { no }), start)
            }
            _ if test.bare().kind == Kind::String => self.leave(Some(yes), start),
            value => {
                self.block().has_safe_test = test.all().all(is_safe);
                let (taken, not_taken) = self.branch(value, start);
                // The probe goes around `whole`, so that `__builtin_expect` still sees its own operand.
                self.probe_points.push(ProbePoint::Outcome {
                    span: whole.span.clone(),
                    yes: taken,
                    no: not_taken,
                });
                self.link(taken, yes);
                self.link(not_taken, no);
            }
        }
        Ok(())
    }

    /// Ends the current block in a branch, and gives the blocks of its two outcomes.
    pub(super) fn branch(&mut self, test: Expr, offset: usize) -> (BlockId, BlockId) {
        let yes = self.probed_block(offset);
        let no = self.probed_block(offset);
        let place = self.add_line(offset);
        self.block().test = Some(test);
        self.block().next = vec![(yes, EdgeOutcome::True, place), (no, EdgeOutcome::False, place)];
        (yes, no)
    }

    /// Walks the expression that a branch tests. Its reads become predicate uses, so they all move to the
    /// block in which it ends, even those from before a call in it.
    pub(super) fn predicate_value(&mut self, tree: &Tree) -> Result<Expr> {
        let outer = self.predicate.replace(Vec::new());
        let value = self.value(tree)?;
        self.split_if_may_throw(tree.span.start);
        let reads = std::mem::replace(&mut self.predicate, outer).unwrap_or_default();
        let last = self.current;
        let mut moved = Vec::<Access>::new();
        for (block, position) in reads.into_iter().filter(|(block, _)| *block != last) {
            moved.push(self.blocks[block].accesses[position].clone());
            self.blocks[block].accesses[position].kind = AccessKind::Moved;
        }
        self.block().accesses.splice(0..0, moved);
        Ok(value)
    }

    /// Calls `walk` for code whose reads are no predicate uses even inside a condition, such as arguments.
    pub(super) fn outside_predicate<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.predicate.take();
        let result = walk(self);
        self.predicate = outer;
        result
    }

    /// Walks a condition, and gives one block for true and one for false, both with a probe point.
    fn decide(&mut self, test: &Tree) -> Result<(BlockId, BlockId)> {
        let (yes, no) = (self.probed_block(test.span.start), self.probed_block(test.span.start));
        self.condition(test, yes, no)?;
        self.probe_points.push(ProbePoint::Outcome { span: test.span.clone(), yes, no });
        Ok((yes, no))
    }

    /// Walks `&&`, `||` or `?:` where its value is needed. Each arm stores its value in a new slot.
    /// No probe goes into an arm of `?:`, where it would turn a null pointer constant into an integer.
    pub(super) fn conditional_value(&mut self, tree: &Tree) -> Result<Expr> {
        let literals = self.compound_literals;
        let result = tree.ty.is_followed().then(|| Slot::Local(self.variables.new_slot()));
        let arms = match (&tree.kind, &tree.children[..]) {
            (Kind::Conditional, [test, a, b]) => {
                let (yes, no) = self.decide(test)?;
                [(yes, Arm::Operand(a)), (no, Arm::Operand(b))]
            }
            (Kind::Elvis, [test, other]) => {
                let value = self.predicate_value(test)?;
                let (yes, no) = self.branch(value, test.span.start);
                self.probe_points.push(ProbePoint::Elvis { span: test.span.clone(), yes, no });
                [(yes, Arm::Value(Expr::Unknown)), (no, Arm::Operand(other))]
            }
            (Kind::And | Kind::Or, [_, _]) => {
                let (yes, no) = self.decide(tree)?;
                [(yes, Arm::Value(Expr::Const(1))), (no, Arm::Value(Expr::Const(0)))]
            }
            _ => bail!("vali does not know the expression at line {}", self.place(tree.span.start).line),
        };
        let join = self.junction(tree.span.start);
        for (block, arm) in arms {
            self.current = block;
            let value = match arm {
                Arm::Operand(operand) => self.outside_predicate(|builder| builder.value(operand))?,
                Arm::Value(value) => value,
            };
            self.add_effect(result.clone(), value);
            self.split_if_may_throw(tree.span.start);
            self.link(self.current, join);
        }
        self.current = join;
        self.start_after(tree, literals, None);
        Ok(result.map_or(Expr::Unknown, Expr::Read))
    }
}
