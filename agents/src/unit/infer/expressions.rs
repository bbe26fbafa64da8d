//! Walks expressions: finds the object that an expression names or the value that it has, and notes each read
//! and write.

use vali_front::tree::{Kind, Tree, Type, UnaryOp};
use vali_model::BinaryOp;
use vali_model::access_path::{AccessPath, Root};

use super::bound::{Bounds, Polynomial};
use super::usage::{InputRole, RANK_COUNT};
use super::value::{Lvalue, SymbolicValue};
use super::walker::Walker;

impl<'a> Walker<'a> {
    /// The object that `tree` names. If it names none, it is still walked for its effects.
    pub(super) fn lvalue(&mut self, tree: &'a Tree) -> Option<Lvalue> {
        match (&tree.kind, &tree.children[..]) {
            (Kind::Variable(variable), _) if variable.name != "this" => {
                let bound =
                    self.frames.last()?.references.get(&variable.declared).filter(|_| variable.reference);
                Some(bound.cloned().unwrap_or_else(|| Lvalue::whole(self.path_of(variable))))
            }
            (Kind::Cast, [.., inner]) => self.lvalue(inner),
            (Kind::Member { name, .. }, [base]) => Some(Lvalue::whole(self.member_owner(base)?.field(name))),
            (Kind::Subscript, [base, index]) => {
                let pointer = self.value(base);
                let index = self.value(index);
                self.element(pointer, &index.bounds)
            }
            (Kind::Unary(UnaryOp::Deref), [base]) => {
                let pointer = self.value(base);
                self.element(pointer, &Bounds::constant(0))
            }
            (Kind::Call, [_, ..]) => self.value(tree).input.map(Lvalue::whole),
            _ => {
                self.value(tree);
                None
            }
        }
    }

    /// The object whose member is named in `base.member` or `base->member`. A copy stands for its original.
    pub(super) fn member_owner(&mut self, base: &'a Tree) -> Option<AccessPath> {
        // In a template the type of `base` may be unknown, so the arrow is looked for in the text too.
        let source = self.source();
        let is_arrow = source.token(source.token_from(base.span.end)) == b"-" && !base.span.is_empty();
        if base.ty.points() || is_arrow {
            let pointer = self.value(base);
            return Some(self.element(pointer, &Bounds::constant(0))?.path);
        }
        let path = self.lvalue(base)?.path;
        Some(self.values.get(&path).and_then(|copy| copy.input.clone()).unwrap_or(path))
    }

    pub(super) fn values_of(&mut self, trees: &'a [Tree]) -> Vec<SymbolicValue> {
        trees.iter().map(|tree| self.value(tree)).collect()
    }

    pub(super) fn value(&mut self, tree: &'a Tree) -> SymbolicValue {
        self.steps += 1;
        if let Some(constant) = self.constant(tree) {
            return constant;
        }
        match (&tree.kind, &tree.children[..]) {
            (Kind::Variable(variable), _) if variable.name == "this" => {
                self.frames.last().map(|frame| frame.this.clone()).unwrap_or_default()
            }
            (Kind::Variable(_), _)
            | (Kind::Subscript, [_, _])
            | (Kind::Member { .. } | Kind::Unary(UnaryOp::Deref), [_]) => self.read(tree),
            (Kind::Subscript | Kind::Member { .. } | Kind::Unary(UnaryOp::Deref), _) => {
                SymbolicValue::default()
            }
            (Kind::Cast, [.., inner]) => self.cast(tree, inner),
            (Kind::Unary(UnaryOp::Address), [object]) => {
                self.lvalue(object).map(Lvalue::address).unwrap_or_default()
            }
            (Kind::Unary(UnaryOp::Minus), [operand]) => self.negation(operand),
            (Kind::Unary(UnaryOp::Step { by, postfix }), [object]) => self.increment(object, *by, *postfix),
            (Kind::Assign(operator), [object, value]) => self.assignment(object, *operator, value),
            (Kind::Binary(operator), [left, right]) => {
                let left = self.value(left);
                let right = self.value(right);
                self.binary(*operator, left, right)
            }
            (Kind::Conditional, [test, if_true, if_false]) => {
                let test = self.condition(test);
                let [if_true, if_false] =
                    self.guarded(|walker| [walker.value(if_true), walker.value(if_false)]);
                let either = self.either(&if_true, &if_false);
                SymbolicValue { sources: &either.sources | &test.sources, ..either }
            }
            (Kind::And | Kind::Or, operands) => {
                let operands: Vec<_> = operands.iter().map(|operand| self.condition(operand)).collect();
                SymbolicValue { bounds: Bounds::up_to_constant(1), ..SymbolicValue::computed_from(&operands) }
            }
            (Kind::Comma | Kind::Declared, [first, last]) => {
                self.statement(first);
                self.value(last)
            }
            (Kind::List, [only]) => self.value(only),
            (Kind::Call, [function, arguments @ ..]) => match tree.callee() {
                Some(callee) => self.direct_call(callee, function, arguments),
                None => {
                    self.value(function);
                    self.unknown_call(arguments)
                }
            },
            (Kind::Throw, _) => {
                self.usage.throws = true;
                SymbolicValue::default()
            }
            (Kind::Operation, _) => self.new_or_delete(tree),
            (Kind::Lambda { .. } | Kind::Statements, statements) => {
                self.guarded(|walker| walker.statements(statements));
                SymbolicValue::default()
            }
            (_, operands) => SymbolicValue::computed_from(&self.values_of(operands)),
        }
    }

    /// The value of a literal or of a constant expression; `None` for any other expression.
    fn constant(&self, tree: &Tree) -> Option<SymbolicValue> {
        let text = || String::from_utf8_lossy(self.source().text(tree.span.clone())).into_owned();
        let spelled = || SymbolicValue { literal: Some(text()), ..SymbolicValue::default() };
        match tree.kind {
            Kind::Integer(number) => {
                Some(SymbolicValue { literal: Some(number.to_string()), ..SymbolicValue::constant(number) })
            }
            Kind::Inert(Some(number)) => {
                let element_size = text().starts_with("sizeof").then_some(number);
                Some(SymbolicValue { element_size, ..SymbolicValue::constant(number) })
            }
            Kind::String => Some(spelled()),
            Kind::Inert(None) if tree.ty == Type::Float => Some(spelled()),
            _ => None,
        }
    }

    /// The value of the object that `tree` names.
    fn read(&mut self, tree: &'a Tree) -> SymbolicValue {
        let value = self.lvalue(tree).map(|object| self.load(&object.path)).unwrap_or_default();
        match tree.ty {
            Type::Pointer { .. } => value.into_pointer(),
            Type::Float => SymbolicValue { bounds: Bounds::default(), ..value },
            _ => value,
        }
    }

    fn cast(&mut self, cast: &'a Tree, operand: &'a Tree) -> SymbolicValue {
        let value = self.value(operand);
        if let Some(target) = value.target.as_ref().filter(|_| cast.ty.points()) {
            self.note_cast(target, cast.span.start..operand.span.start);
        }
        value
    }

    fn negation(&mut self, operand: &'a Tree) -> SymbolicValue {
        let operand = self.value(operand);
        SymbolicValue {
            bounds: Bounds::constant(0).apply(BinaryOp::Sub, &operand.bounds),
            literal: operand.literal.map(|text| format!("-{text}")),
            sources: operand.sources,
            ..SymbolicValue::default()
        }
    }

    /// `++` or `--`.
    fn increment(&mut self, object: &'a Tree, by: i64, is_postfix: bool) -> SymbolicValue {
        let Some(Lvalue { path, .. }) = self.lvalue(object) else { return SymbolicValue::default() };
        let (old, new) = self.update(object, &path, BinaryOp::Add, SymbolicValue::constant(by));
        if is_postfix { old } else { new }
    }

    /// `object = value`, or with an operator such as `+=`.
    fn assignment(&mut self, object: &'a Tree, operator: Option<BinaryOp>, value: &'a Tree) -> SymbolicValue {
        let value = self.value(value);
        let Some(Lvalue { path, .. }) = self.lvalue(object) else { return value };
        match operator {
            Some(operator) => self.update(object, &path, operator, value).1,
            None => {
                self.store(&path, value.clone());
                value
            }
        }
    }

    /// Applies `operator` in place to `object`, which is at `path`. Returns the old value and the new one.
    fn update(
        &mut self,
        object: &Tree,
        path: &AccessPath,
        operator: BinaryOp,
        operand: SymbolicValue,
    ) -> (SymbolicValue, SymbolicValue) {
        let old = self.load(path);
        let old = if object.ty.points() { old.into_pointer() } else { old };
        let new = self.binary(operator, old.clone(), operand);
        if self.guard_depth == 0 {
            self.store(path, new.clone());
        } else {
            // In a loop, the bounds were widened for all such updates when the loop was entered.
            self.fact(path).is_written = true;
            if let Some(held) = self.values.get_mut(path) {
                held.sources.extend(new.sources.iter().cloned());
            }
        }
        (old, new)
    }

    fn binary(&mut self, operator: BinaryOp, left: SymbolicValue, right: SymbolicValue) -> SymbolicValue {
        // A mask is as worth trying as a number that is compared with.
        if operator.compares() || operator == BinaryOp::And {
            let rank_count = Polynomial::symbol(AccessPath::new(Root::RankCount));
            for (operand, other) in [(&left, &right), (&right, &left)] {
                if let Some(literal) = &other.literal {
                    self.note_comparison(operand, literal);
                }
                if other.bounds.exact() == Some(&rank_count) {
                    self.note_comparison(operand, RANK_COUNT);
                }
            }
        }
        if matches!(operator, BinaryOp::Div | BinaryOp::Rem) {
            self.add_role(&right.input, InputRole::Divisor);
        }
        let is_pointer_difference = left.target.is_some() && right.target.is_some();
        let keeps_target = matches!(operator, BinaryOp::Add | BinaryOp::Sub) && !is_pointer_difference;
        SymbolicValue {
            bounds: left.bounds.apply(operator, &right.bounds),
            target: left.target.or(right.target).filter(|_| keeps_target),
            sources: &left.sources | &right.sources,
            element_size: left.element_size.or(right.element_size).filter(|_| operator == BinaryOp::Mul),
            ..SymbolicValue::default()
        }
    }
}
