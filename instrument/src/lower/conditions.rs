//! Branches: conditions, and the operators that evaluate an operand only sometimes.

use anyhow::{Result, bail};
use vali_model::{BinaryOp, Expr, Outcome, Slot};

use super::Builder;
use super::blocks::{Access, AccessKind, BlockId, Hook};
use vali_front::tree::{Kind, Tree, Type, UnaryOp};

/// What decides a condition: the inside of parentheses, and of casts and hints that keep its truth.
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

/// Whether an operation neither changes anything, nor can fault or throw.
fn is_safe(tree: &Tree) -> bool {
    match &tree.kind {
        _ if matches!(tree.ty, Type::Dependent | Type::Other) => false,
        Kind::Variable(variable) => !variable.reference,
        Kind::Binary(op) => !matches!(op, BinaryOp::Div | BinaryOp::Rem),
        Kind::Unary(op) => matches!(op, UnaryOp::Minus | UnaryOp::Complement | UnaryOp::Not),
        kind => matches!(kind, Kind::Integer(_) | Kind::Inert(_) | Kind::Cast),
    }
}

impl Builder<'_> {
    /// Leaves the current block for `yes` or `no`.
    pub(super) fn condition(&mut self, whole: &Tree, yes: BlockId, no: BlockId) -> Result<()> {
        let tree = deciding(whole);
        let start = tree.span.start;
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
            _ => {
                let known = match self.predicate_value(tree)? {
                    Expr::Const(value) if tree.is_literal() => Ok(value != 0),
                    _ if tree.bare().kind == Kind::String => Ok(true),
                    value => Err(value),
                };
                match known {
                    Ok(holds) => self.leave(Some(if holds { yes } else { no }), start),
                    Err(test) => {
                        self.block().has_safe_test = tree.all().all(is_safe);
                        let (taken, not_taken) = self.two_ways(test, start);
                        // Around `whole`, a hint such as `__builtin_expect` still sees its own operand.
                        self.hooks.push(Hook::Outcome {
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
        }
    }

    /// Ends the current block in a branch, and gives the blocks of its two outcomes.
    pub(super) fn two_ways(&mut self, test: Expr, offset: usize) -> (BlockId, BlockId) {
        let (yes, no, place) = (self.hooked(offset), self.hooked(offset), self.line(offset));
        self.block().test = Some(test);
        self.block().next = vec![(yes, Outcome::True, place), (no, Outcome::False, place)];
        (yes, no)
    }

    /// Walks the expression that a branch tests. Its reads belong to the block in which it ends.
    pub(super) fn predicate_value(&mut self, tree: &Tree) -> Result<Expr> {
        let outer = self.predicate.replace(Vec::new());
        let value = self.value(tree)?;
        self.settle(tree.span.start);
        let (reads, last) = (std::mem::replace(&mut self.predicate, outer).unwrap_or_default(), self.current);
        let mut moved = Vec::<Access>::new();
        for (block, position) in reads.into_iter().filter(|(block, _)| *block != last) {
            moved.push(self.blocks[block].accesses[position].clone());
            self.blocks[block].accesses[position].kind = AccessKind::Moved;
        }
        self.block().accesses.splice(0..0, moved);
        Ok(value)
    }

    pub(super) fn outside_predicate<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.predicate.take();
        let result = walk(self);
        self.predicate = outer;
        result
    }

    /// Walks a condition, and gives a block for each way that it can come out, both with a hook.
    fn decide(&mut self, test: &Tree) -> Result<(BlockId, BlockId)> {
        let (yes, no) = (self.hooked(test.span.start), self.hooked(test.span.start));
        self.condition(test, yes, no)?;
        self.hooks.push(Hook::Outcome { span: test.span.clone(), yes, no });
        Ok((yes, no))
    }

    /// `&&`, `||` or `?:` where its value is needed. No probe goes into an arm of `?:`, where it
    /// would turn a null pointer constant into an integer.
    pub(super) fn choice(&mut self, tree: &Tree) -> Result<Expr> {
        let literals = self.literals;
        let result = tree.ty.is_followed().then(|| Slot::Local(self.variables.new_slot()));
        let arms = match (&tree.kind, &tree.children[..]) {
            (Kind::Conditional, [test, a, b]) => {
                let (yes, no) = self.decide(test)?;
                [(yes, Ok(a)), (no, Ok(b))]
            }
            (Kind::Elvis, [test, other]) => {
                let value = self.predicate_value(test)?;
                let (yes, no) = self.two_ways(value, test.span.start);
                self.hooks.push(Hook::Elvis { span: test.span.clone(), yes, no });
                [(yes, Err(Expr::Unknown)), (no, Ok(other))]
            }
            (Kind::And | Kind::Or, [_, _]) => {
                let (yes, no) = self.decide(tree)?;
                [(yes, Err(Expr::Const(1))), (no, Err(Expr::Const(0)))]
            }
            _ => bail!("vali does not know the expression at line {}", self.place(tree.span.start).line),
        };
        let join = self.junction(tree.span.start);
        for (block, arm) in arms {
            self.current = block;
            let value = match arm {
                Ok(operand) => self.outside_predicate(|builder| builder.value(operand))?,
                Err(value) => value,
            };
            self.set(result.clone(), value);
            self.settle(tree.span.start);
            self.link(self.current, join);
        }
        self.current = join;
        self.start_after(tree, literals, None);
        Ok(result.map_or(Expr::Unknown, Expr::Read))
    }
}
