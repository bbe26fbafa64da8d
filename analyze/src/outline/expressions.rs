//! The part of the outline's builder that turns expressions into the reads and writes that they make, in
//! the order of evaluation: `a[i] = x` reads `x`, reads `i`, and writes `a[i]`.

use vali_front::tree::{Kind, Tree, UnaryOp};

use super::statements::Builder;
use super::{Access, AccessMode, Action, Exit};
use crate::place::{PathPart, Place};

/// Whether an expression has a call, an assignment, `++` or `--`.
fn has_side_effects(expression: &Tree) -> bool {
    expression
        .all()
        .any(|tree| matches!(tree.kind, Kind::Call | Kind::Assign(_) | Kind::Unary(UnaryOp::Step { .. })))
}

impl<'a> Builder<'a> {
    /// Adds the steps that compute an expression's value.
    pub fn expression(&mut self, tree: &'a Tree) {
        if let Some(place) = self.locate(Place::of(tree), tree) {
            self.push_access(Access::new(place, AccessMode::Read, tree));
        }
    }

    pub fn expressions(&mut self, trees: &'a [Tree]) {
        for tree in trees {
            self.expression(tree);
        }
    }

    /// Adds the steps that find `place`, such as reading its subscripts, and hands it back. If `tree`
    /// denotes no place, it adds the steps that evaluate all of `tree`.
    pub fn locate(&mut self, place: Option<Place<'a>>, tree: &'a Tree) -> Option<Place<'a>> {
        match &place {
            Some(place) if place.path.iter().any(|part| matches!(part, PathPart::UnknownElement)) => {
                self.expressions(&tree.bare().children);
            }
            Some(place) => {
                for part in &place.path {
                    if let PathPart::Index(index) = part {
                        self.expression(index);
                    }
                }
            }
            None => self.operation(tree.bare()),
        }
        place
    }

    /// Adds the steps of an expression that denotes no place.
    fn operation(&mut self, tree: &'a Tree) {
        match (&tree.kind, &tree.children[..]) {
            (Kind::Assign(op), [target, value]) => {
                self.expression(value);
                let mode = if op.is_some() { AccessMode::Update } else { AccessMode::Write };
                self.assign(tree, target, mode, Some(value));
            }
            (Kind::Unary(UnaryOp::Step { .. }), [target]) => {
                self.assign(tree, target, AccessMode::Update, None)
            }
            (Kind::Unary(UnaryOp::Address), [object]) => {
                if let Some(place) = self.locate(Place::of(object), object) {
                    self.push_access(Access::new(place, AccessMode::AddressTaken, object));
                }
            }
            (Kind::And, [test, rest]) if has_side_effects(rest) => {
                self.branch(tree, test, [Some(rest), None])
            }
            (Kind::Or, [test, rest]) if has_side_effects(rest) => self.branch(tree, test, [None, Some(rest)]),
            (Kind::Conditional, [test, a, b]) if has_side_effects(a) || has_side_effects(b) => {
                self.branch(tree, test, [Some(a), Some(b)]);
            }
            (Kind::Call, _) if tree.callee().is_some() => self.call(tree),
            (Kind::Call, [pointer, arguments @ ..]) => {
                self.expressions(arguments);
                self.expression(pointer);
                self.push(tree.span.start, Action::IndirectCall);
            }
            // A lambda's body is outlined as a separate function. Here it only captures variables.
            (Kind::Lambda { by_reference }, _) => {
                let mode = if *by_reference { AccessMode::AddressTaken } else { AccessMode::Read };
                for variable in tree.all().filter(|inner| matches!(inner.kind, Kind::Variable(_))) {
                    if let Some(place) = Place::of(variable) {
                        self.push_access(Access::new(place, mode, variable));
                    }
                }
            }
            (Kind::Statements | Kind::Declared, statements) => self.statements(statements),
            (Kind::Throw, operands) => {
                self.expressions(operands);
                self.push_exit(tree.span.start, Exit::Abort);
            }
            (Kind::Inert(_) | Kind::Integer(_), _) => {}
            (_, operands) => self.expressions(operands),
        }
    }

    fn assign(&mut self, assignment: &'a Tree, target: &'a Tree, mode: AccessMode, value: Option<&'a Tree>) {
        if let Some(place) = self.locate(Place::of(target), target) {
            self.push_access(Access {
                value,
                assignment: Some(assignment),
                ..Access::new(place, mode, target)
            });
        }
    }
}
