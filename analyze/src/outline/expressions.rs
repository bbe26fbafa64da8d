//! Turns expressions into the reads and writes that they make.

use vali_front::tree::{Kind, Tree, UnaryOp};

use super::statements::Builder;
use super::{Access, Action, Exit, Mode};
use crate::place::{Part, Place};

impl<'a> Builder<'a> {
    pub fn touch(&mut self, place: Option<Place<'a>>, mode: Mode, tree: &'a Tree) {
        self.change(place, mode, tree, None, None);
    }

    pub fn change(
        &mut self,
        place: Option<Place<'a>>,
        mode: Mode,
        tree: &'a Tree,
        value: Option<&'a Tree>,
        change: Option<&'a Tree>,
    ) {
        if let Some(place) = place {
            let access = Access { key: place.key(), place, mode, tree, value, change, by: None };
            self.push(tree.span.start, Action::Access(access));
        }
    }

    /// Evaluates what it takes to find `place`, or all of `tree` if it is none.
    pub fn locate(&mut self, place: Option<Place<'a>>, tree: &'a Tree) -> Option<Place<'a>> {
        match &place {
            Some(place) if !place.path.iter().any(|part| matches!(part, Part::Somewhere)) => {
                for part in &place.path {
                    if let Part::Index(index) = part {
                        self.expression(index);
                    }
                }
            }
            Some(_) => tree.bare().children.iter().for_each(|child| self.expression(child)),
            None => self.operate(tree.bare()),
        }
        place
    }

    pub fn expression(&mut self, tree: &'a Tree) {
        let place = self.locate(Place::of(tree), tree);
        self.touch(place, Mode::Read, tree);
    }

    fn operate(&mut self, tree: &'a Tree) {
        let acts = |operand: &Tree| {
            let is_step = |kind: &Kind| matches!(kind, Kind::Unary(UnaryOp::Step { .. }));
            operand
                .all()
                .any(|inner| matches!(inner.kind, Kind::Call | Kind::Assign(_)) || is_step(&inner.kind))
        };
        match (&tree.kind, &tree.children[..]) {
            (Kind::Assign(op), [target, value]) => {
                self.expression(value);
                let place = self.locate(Place::of(target), target);
                let mode = if op.is_some() { Mode::Update } else { Mode::Write };
                self.change(place, mode, target, Some(value), Some(tree));
            }
            (Kind::Unary(UnaryOp::Step { .. }), [target]) => {
                let place = self.locate(Place::of(target), target);
                self.change(place, Mode::Update, target, None, Some(tree));
            }
            (Kind::Unary(UnaryOp::Address), [object]) => {
                let place = self.locate(Place::of(object), object);
                self.touch(place, Mode::Lend, object);
            }
            (Kind::And, [test, rest]) if acts(rest) => self.choice(tree, test, [Some(rest), None]),
            (Kind::Or, [test, rest]) if acts(rest) => self.choice(tree, test, [None, Some(rest)]),
            (Kind::Conditional, [test, a, b]) if acts(a) || acts(b) => {
                self.choice(tree, test, [Some(a), Some(b)])
            }
            (Kind::Call, _) if tree.callee().is_some() => self.call(tree),
            (Kind::Call, [target, arguments @ ..]) => {
                arguments.iter().chain([target]).for_each(|child| self.expression(child));
                self.push(tree.span.start, Action::IndirectCall);
            }
            // Its body is a function of its own.
            (Kind::Lambda { by_reference }, _) => {
                for inner in tree.all().filter(|inner| matches!(inner.kind, Kind::Variable(_))) {
                    self.touch(Place::of(inner), if *by_reference { Mode::Lend } else { Mode::Read }, inner);
                }
            }
            (Kind::Statements | Kind::Declared, all) => all.iter().for_each(|child| self.statement(child)),
            (Kind::Throw, all) => {
                all.iter().for_each(|child| self.expression(child));
                self.push(tree.span.start, Action::Exit(Exit::Abort));
            }
            (Kind::Inert(_) | Kind::Integer(_), _) => {}
            (_, all) => all.iter().for_each(|child| self.expression(child)),
        }
    }
}
