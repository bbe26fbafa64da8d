//! Works out what a call does to the variables that it is given. The tables of MPI and libc functions say
//! it where they can. Otherwise a pointer or reference that is not `const` counts as a read and a write.

use anyhow::Result;
use vali_front::tree::{Callee, Dispatch, Kind, Tree, Type, UnaryOp};
use vali_model::libc::{self, Treatment};
use vali_model::mpi::{self, MpiFunction, Role};
use vali_model::{BinaryOp, Expr, Slot};

use super::builder::Builder;
use crate::ir::{AccessKind, Buffers, Requests, VariablePath};
use crate::lower::syntax::arithmetic::constant;
use crate::lower::syntax::library;

/// An argument of a call, once it has been walked.
#[derive(Default)]
pub struct LoweredArgument {
    /// Its value, if it is an integer or a handle.
    pub value: Expr,
    /// The variable that it points into, or is bound to.
    pub path: Option<VariablePath>,
    /// The slot of the integer or handle variable whose address it is.
    pub slot: Option<Slot>,
    /// The call defines `path`.
    pub written: bool,
}

/// What an MPI function does to an argument during the call. [`Builder::buffers`] deals with message buffers.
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

/// The index of the element that `pointer` points to: `i` for `&v[i]` and `v + i`, and 0 for `v` and `&v`.
/// It is known only if `i` is a constant and `v` has no subscript.
fn element_index(pointer: &Tree) -> Option<i64> {
    let plain = |tree: &Tree| {
        tree.all().all(|part| matches!(part.kind, Kind::Variable(_) | Kind::Member { .. } | Kind::Cast))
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
    let tree = tree.bare();
    let callee = tree.callee()?;
    match (&*callee.name, &tree.children[..]) {
        ("begin" | "end" | "rbegin" | "rend", [method]) => Some((tree, method.children.first()?.writable)),
        ("begin" | "end", [_, container]) => Some((tree, container.writable)),
        ("operator+" | "operator-", [method, _]) => Some((tree, iterator(method.children.first()?)?.1)),
        // An iterator's copy constructor.
        (_, [method, copied]) if callee.dispatch != Dispatch::Direct && method.children.is_empty() => {
            iterator(copied)
        }
        _ => None,
    }
}

impl Builder<'_> {
    /// Walks the argument at `index` of an MPI call.
    pub(super) fn mpi_argument(
        &mut self,
        function: &MpiFunction,
        index: usize,
        operands: &[Tree],
    ) -> Result<LoweredArgument> {
        if function.parameters[index].ty.is_pointer() {
            self.pointer_argument(&operands[index], mpi_treatment(function, index, operands), true)
        } else {
            Ok(LoweredArgument { value: self.value(&operands[index])?, ..LoweredArgument::default() })
        }
    }

    /// Walks `tree`, the argument at `index` of a call whose function is not in the table of MPI functions.
    pub(super) fn argument(&mut self, call: &Tree, index: usize, tree: &Tree) -> Result<LoweredArgument> {
        let callee = call.callee();
        let is_library = callee.is_some_and(|callee| callee.foreign);
        let is_free_function = call.children[0].bare().children.is_empty();
        let treatment = match callee {
            Some(callee) if is_library && is_free_function => libc::treatment(&callee.name, index),
            _ => Treatment::ByType,
        };
        // Where a template leaves the callee open, no conversion shows the parameter's type. The declarations
        // of that name may tell. Failing that, an object counts as changed if the call's result is dropped.
        let is_open =
            call.ty == Type::Dependent && callee.is_none_or(|callee| callee.dispatch == Dispatch::Open);
        let declared =
            callee.and_then(|Callee { changes, .. }| changes.get(index).or(changes.last()).copied());
        let may_change = !is_open || declared != Some(false);
        let is_value = tree.ty.is_followed() || tree.ty == Type::Float;
        let changes =
            may_change && (!is_open || declared.is_some() || (!is_value && self.discarded == call.span));

        if let Some((tree, writable)) = iterator(tree).filter(|_| !tree.ty.points()) {
            return self.pointer_argument(tree, treatment, writable && !is_library);
        }
        match tree.ty {
            Type::Pointer { writable } => self.pointer_argument(tree, treatment, writable && may_change),
            _ if tree.bare().kind == Kind::Unary(UnaryOp::Address) => {
                self.pointer_argument(tree, treatment, may_change)
            }
            _ if tree.writable && may_change && treatment != Treatment::Reads && tree.kind != Kind::Pack => {
                self.escape(tree);
                if is_value && !changes {
                    return Ok(LoweredArgument { value: self.value(tree)?, ..LoweredArgument::default() });
                }
                let only_forwards_it =
                    callee.is_some_and(|callee| is_library && library::only_forwards(&callee.name));
                self.pointer_argument(tree, treatment, changes && !only_forwards_it)
            }
            _ => Ok(LoweredArgument { value: self.value(tree)?, ..LoweredArgument::default() }),
        }
    }

    /// Walks the operands of a compiler builtin, which uses them like arguments but is no call.
    pub(super) fn builtin(&mut self, operands: &[Tree]) -> Result<()> {
        let arguments = self.unsequenced(operands, |builder, _, operand| match operand.ty {
            Type::Pointer { writable } => builder.pointer_argument(operand, Treatment::ByType, writable),
            _ => builder.value(operand).map(|_| LoweredArgument::default()),
        })?;
        self.define_arguments(&arguments, operands);
        Ok(())
    }

    /// Walks an argument through which the callee reaches a variable. `writable` is what its type allows.
    fn pointer_argument(
        &mut self,
        tree: &Tree,
        treatment: Treatment,
        writable: bool,
    ) -> Result<LoweredArgument> {
        // Taking an address lets a variable escape, unless the callee is known not to keep it.
        let (object, slot) = match (&tree.bare().kind, &tree.bare().children[..]) {
            (Kind::Unary(UnaryOp::Address), [inner]) if treatment != Treatment::ByType => {
                (inner, self.slot(inner))
            }
            _ => (tree, None),
        };
        let path = self.object(object)?;
        if !matches!(treatment, Treatment::Writes | Treatment::Ignores) {
            self.add_access(path.clone(), AccessKind::Read, tree.span.start);
        }
        let written = matches!(treatment, Treatment::Writes | Treatment::ReadsAndWrites)
            || (treatment == Treatment::ByType && writable);
        Ok(LoweredArgument { value: Expr::Unknown, path, slot, written })
    }

    /// Adds the defs of the arguments that a call writes.
    pub(super) fn define_arguments(&mut self, arguments: &[LoweredArgument], operands: &[Tree]) {
        for (argument, operand) in arguments.iter().zip(operands).filter(|(argument, _)| argument.written) {
            self.add_access(argument.path.clone(), AccessKind::Write, operand.span.start);
            self.add_effect(argument.slot.clone(), Expr::Unknown);
        }
    }

    /// Finds the buffers and requests among the arguments of an MPI call. A blocking receive defines its
    /// buffer here. `graph::dataflow` decides later where the other buffers are read or defined.
    pub(super) fn buffers(
        &mut self,
        function: &MpiFunction,
        arguments: &[LoweredArgument],
        operands: &[Tree],
    ) -> Buffers {
        let either = |role, other| function.position(role).or(function.position(other));
        let mut buffers = Buffers::default();
        let is_persistent = function.kind == mpi::Kind::Persistent;
        if let Some(index) = either(Role::SendBuffer, Role::ReplaceBuffer) {
            let buffer = if is_persistent { &mut buffers.persistent_send } else { &mut buffers.sent };
            *buffer = arguments[index].path.clone();
        }
        if function.is_collective() && function.makes_request() {
            buffers.collective_result =
                either(Role::Outcome, Role::InOut).and_then(|index| arguments[index].path.clone());
        }
        if let Some(index) = either(Role::ReceiveBuffer, Role::ReplaceBuffer) {
            let LoweredArgument { path, slot, .. } = &arguments[index];
            let operand = &operands[index];
            self.add_effect(slot.clone(), Expr::Unknown);
            // Each later start of the request writes the variable again.
            if is_persistent && let Some(variable) = operand.bare().children.first() {
                self.escape(variable);
            }
            if function.makes_request() {
                buffers.posted = path.clone();
            } else {
                self.add_access(path.clone(), AccessKind::Receive, operand.span.start);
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
