//! What a call does to the variables that it is given.

use anyhow::Result;
use vali_model::mpi::{self, MpiFunction, Role};
use vali_model::{BinaryOp, Expr, Slot};

use super::Builder;
use super::blocks::{AccessKind, Buffers, Requests};
use super::expressions::constant;
use super::library::{self, Treatment};
use super::variables::Path;
use vali_front::tree::{Callee, Dispatch, Kind, Tree, Type, UnaryOp};

#[derive(Default)]
pub struct Argument {
    pub value: Expr,
    /// The variable that it points into, or is bound to.
    pub path: Option<Path>,
    /// The followed variable whose address it is.
    pub slot: Option<Slot>,
    pub written: bool,
}

/// What an MPI function does to an argument during the call. Buffers of messages are dealt with apart.
fn mpi_treatment(function: &MpiFunction, index: usize, operands: &[Tree]) -> Treatment {
    // `MPI_IN_PLACE` is a number other than 0.
    let is_in_place = |index: usize| constant(operands[index].bare()).is_some_and(|value| value != 0);
    match function.parameters[index].role {
        Role::SendBuffer | Role::ReceiveBuffer | Role::ReplaceBuffer => Treatment::Ignores,
        Role::Outcome if function.position(Role::Contribution).is_some_and(is_in_place) => {
            Treatment::ReadsAndWrites
        }
        Role::Out | Role::Makes | Role::Outcome | Role::Result | Role::NewRequest => Treatment::Writes,
        Role::InOut | Role::Requests | Role::Commits | Role::Frees => Treatment::ReadsAndWrites,
        _ => Treatment::Reads,
    }
}

/// `i` for `&v[i]` and `v + i`, and 0 for `v` and `&v`, where `i` is a literal and `v` has no subscript.
fn element_index(pointer: &Tree) -> Option<i64> {
    let plain = |tree: &Tree| {
        tree.all().all(|t| matches!(t.kind, Kind::Variable(_) | Kind::Member { .. } | Kind::Cast))
    };
    let tree = pointer.bare();
    match (&tree.kind, &tree.children[..]) {
        (Kind::Unary(UnaryOp::Address), [inner]) => element_index(inner),
        (Kind::Subscript | Kind::Binary(BinaryOp::Add), [base, index]) if plain(base) => constant(index),
        (Kind::Call, [method, rest @ ..]) if method.children.iter().all(plain) => {
            match (&*tree.callee()?.name, rest) {
                ("data", []) => Some(0),
                ("operator[]" | "at", [index]) => constant(index),
                _ => None,
            }
        }
        _ => plain(tree).then_some(0),
    }
}

/// For an iterator into a container, the expression that gives it, and whether it can change the container.
fn iterator(tree: &Tree) -> Option<(&Tree, bool)> {
    let (tree, callee) = (tree.bare(), tree.bare().callee()?);
    match (&*callee.name, &tree.children[..]) {
        ("begin" | "end" | "rbegin" | "rend", [method]) => Some((tree, method.children.first()?.writable)),
        ("begin" | "end", [_, container]) => Some((tree, container.writable)),
        ("operator+" | "operator-", [method, _]) => Some((tree, iterator(method.children.first()?)?.1)),
        (_, [method, copied]) if callee.dispatch != Dispatch::Direct && method.children.is_empty() => {
            iterator(copied)
        }
        _ => None,
    }
}

impl Builder<'_> {
    pub(super) fn mpi_argument(
        &mut self,
        function: &MpiFunction,
        index: usize,
        operands: &[Tree],
    ) -> Result<Argument> {
        match function.parameters[index].c_type.ends_with('*') {
            true => self.pointer(&operands[index], mpi_treatment(function, index, operands), true),
            false => Ok(Argument { value: self.value(&operands[index])?, ..Argument::default() }),
        }
    }

    /// The argument at `index` of `call`, whose function is not MPI's.
    pub(super) fn argument(&mut self, call: &Tree, index: usize, tree: &Tree) -> Result<Argument> {
        let callee = call.callee();
        let is_library = callee.is_some_and(|callee| callee.foreign);
        let treatment = match callee {
            Some(callee) if is_library => {
                library::treatment(&callee.name, index, call.children[0].bare().children.is_empty())
            }
            _ => Treatment::ByType,
        };
        // Where a template leaves the function open, the argument is not converted to show its parameter.
        let is_open =
            call.ty == Type::Dependent && callee.is_none_or(|callee| callee.dispatch == Dispatch::Open);
        let declared =
            callee.and_then(|Callee { changes, .. }| changes.get(index).or(changes.last()).copied());
        let may_change = !is_open || declared != Some(false);
        let is_value = tree.ty.is_followed() || tree.ty == Type::Float;
        let changes =
            may_change && (!is_open || declared.is_some() || (!is_value && self.discarded == call.span));

        if let Some((tree, writable)) = iterator(tree).filter(|_| !tree.ty.points()) {
            return self.pointer(tree, treatment, writable && !is_library);
        }
        match tree.ty {
            Type::Pointer { writable } => self.pointer(tree, treatment, writable && may_change),
            _ if tree.bare().kind == Kind::Unary(UnaryOp::Address) => {
                self.pointer(tree, treatment, may_change)
            }
            _ if tree.writable && may_change && treatment != Treatment::Reads && tree.kind != Kind::Pack => {
                self.escape(tree);
                if is_value && !changes {
                    return Ok(Argument { value: self.value(tree)?, ..Argument::default() });
                }
                let keeps = callee.is_some_and(|callee| is_library && library::only_forwards(&callee.name));
                self.pointer(tree, treatment, changes && !keeps)
            }
            _ => Ok(Argument { value: self.value(tree)?, ..Argument::default() }),
        }
    }

    /// Operands that are used like arguments, by something that is no call.
    pub(super) fn builtin(&mut self, operands: &[Tree]) -> Result<()> {
        let arguments = self.unsequenced(operands, |builder, _, operand| match operand.ty {
            Type::Pointer { writable } => builder.pointer(operand, Treatment::ByType, writable),
            _ => builder.value(operand).map(|_| Argument::default()),
        })?;
        self.define(&arguments, operands);
        Ok(())
    }

    /// An argument through which the callee reaches a variable.
    fn pointer(&mut self, tree: &Tree, treatment: Treatment, writable: bool) -> Result<Argument> {
        // Taking an address lets a variable escape, unless the callee is known not to keep it.
        let (object, slot) = match (&tree.bare().kind, &tree.bare().children[..]) {
            (Kind::Unary(UnaryOp::Address), [inner]) if treatment != Treatment::ByType => {
                (inner, self.slot(inner))
            }
            _ => (tree, None),
        };
        let path = self.object(object)?;
        if !matches!(treatment, Treatment::Writes | Treatment::Ignores) {
            self.access(path.clone(), AccessKind::Read, tree.span.start);
        }
        let written = matches!(treatment, Treatment::Writes | Treatment::ReadsAndWrites)
            || (treatment == Treatment::ByType && writable);
        Ok(Argument { value: Expr::Unknown, path, slot, written })
    }

    pub(super) fn define(&mut self, arguments: &[Argument], operands: &[Tree]) {
        for (argument, operand) in arguments.iter().zip(operands).filter(|(argument, _)| argument.written) {
            self.access(argument.path.clone(), AccessKind::Write, operand.span.start);
            self.set(argument.slot.clone(), Expr::Unknown);
        }
    }

    pub(super) fn buffers(
        &mut self,
        function: &MpiFunction,
        arguments: &[Argument],
        operands: &[Tree],
    ) -> Buffers {
        let either = |role, other| function.position(role).or(function.position(other));
        let mut buffers = Buffers::default();
        let is_persistent = function.kind == mpi::Kind::Persistent;
        if let Some(index) = either(Role::SendBuffer, Role::ReplaceBuffer) {
            *(if is_persistent { &mut buffers.resent } else { &mut buffers.sent }) =
                arguments[index].path.clone();
        }
        if function.is_collective() && function.position(Role::NewRequest).is_some() {
            buffers.promised =
                either(Role::Outcome, Role::InOut).and_then(|index| arguments[index].path.clone());
        }
        if let Some(index) = either(Role::ReceiveBuffer, Role::ReplaceBuffer) {
            let (Argument { path, slot, .. }, operand) = (&arguments[index], &operands[index]);
            self.set(slot.clone(), Expr::Unknown);
            if let (true, Some(variable)) = (is_persistent, operand.bare().children.first()) {
                self.escape(variable);
            }
            match function.position(Role::NewRequest) {
                Some(_) => buffers.posted = path.clone(),
                None => self.access(path.clone(), AccessKind::Receive, operand.span.start),
            }
        }
        if let Some(index) = either(Role::NewRequest, Role::Requests) {
            let count =
                function.position(Role::RequestCount).map_or(Some(1), |count| constant(&operands[count]));
            let first = element_index(&operands[index]);
            buffers.requests = arguments[index].path.clone().map(|path| Requests { path, first, count });
        }
        buffers
    }
}
