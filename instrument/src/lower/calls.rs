//! Calls: each ends its block, and an MPI call has a block of its own.

use anyhow::{Context, Result};
use vali_model::mpi::{self, MpiFunction, Role};
use vali_model::{Expr, Slot};

use super::arguments::Argument;
use super::blocks::{AccessKind, DirectCall, Hook};
use super::variables::Named;
use super::{Builder, Form, library};
use vali_front::tree::{Callee, Dispatch, Kind, ObjectUse, Tree, Type};

impl Builder<'_> {
    /// Gives the call's value, and the object that its result is a part of, which it has not read.
    pub(super) fn call(&mut self, tree: &Tree) -> Result<(Expr, Option<Named>)> {
        let (target, operands) = tree.children.split_first().context("clang shows a call in part")?;
        let (callee, is_cxx) = (tree.callee(), self.context.is_cxx());
        let name = callee.map_or("", |callee| &callee.name);
        let is_library = callee.is_some_and(|callee| callee.foreign);
        let ends = callee.is_some_and(|c| {
            c.no_return || (library::never_returns(name) && (c.foreign || library::is_builtin(name)))
        });
        if library::evaluates_nothing(name) {
            return Ok((Expr::Unknown, None));
        }
        if library::returns_twice(name) {
            (self.no_data_flow, self.returns_twice) = (Some(format!("it calls {name}")), true);
        } else if library::is_builtin(name) && !ends {
            return self.builtin(operands).map(|()| (Expr::Unknown, None));
        }
        let object = target.bare().children.first().filter(|_| matches!(target.bare().kind, Kind::Method(_)));
        if let (true, None, [only]) = (is_library && library::gives_its_argument(name), object, operands) {
            self.bind(only);
            return Ok((Expr::Unknown, self.named(only)?.map(Named::part)));
        }

        let is_mpi =
            self.context.source.has_mpi && is_library && name.starts_with("MPI_") && object.is_none();
        let is_mpi =
            is_mpi && callee.is_some_and(|c| matches!(c.dispatch, Dispatch::Direct | Dispatch::Open));
        let known = mpi::function(name).filter(|f| is_mpi && f.parameters.len() == operands.len());
        let (literals, made) =
            (self.literals, self.pointers.constructing.take_if(|(made, _)| std::ptr::eq(*made, tree)));
        if is_mpi {
            self.start_before(tree);
        }
        let mut receiver = None;
        let mut arguments = self.outside_predicate(|builder| {
            builder.unsequenced(&tree.children, |builder, index, operand| {
                match (index.checked_sub(1), known) {
                    (None, _) => {
                        match object {
                            Some(object) => receiver = builder.named(object)?,
                            None if callee.is_none() => _ = builder.value(operand)?,
                            None => {}
                        }
                        Ok(Argument::default())
                    }
                    (Some(index), Some(function)) => builder.mpi_argument(function, index, operands),
                    (Some(index), None) => builder.argument(tree, index, operand),
                }
            })
        })?;
        let (own, part) = self.object_use(tree, object, receiver);
        arguments[0] = own;

        let is_inert = callee.is_some_and(|callee| {
            callee.dispatch == Dispatch::Trivial
                || (is_library && object.is_some() && library::only_looks(name))
        });
        // An MPI node's defs are recorded once it returns. Other nodes record theirs as they start,
        // and what an exception cuts short is no def.
        let defines_later = (self.block().sealed || !self.handlers.is_empty()) && !is_mpi && !is_inert;
        if !defines_later {
            self.define(&arguments, &tree.children);
        }
        let named_at = callee.map(|callee| &callee.token).filter(|token| !token.is_empty());
        let (block, place) = (self.current, self.line(named_at.unwrap_or(&target.bare().span).start));
        if is_inert {
            return Ok((Expr::Unknown, part));
        }

        if is_library && object.is_none() && !is_mpi {
            self.pass_to_library(tree, name);
        }
        let mut result = None;
        if let Some(callee) =
            callee.filter(|callee| is_mpi || (!is_library && callee.dispatch != Dispatch::Virtual))
        {
            let arguments = &arguments[1..];
            let buffers =
                known.map(|function| self.buffers(function, arguments, operands)).unwrap_or_default();
            result = (!is_mpi && (tree.ty.is_followed() || tree.shape.target != 0))
                .then(|| Slot::Local(self.variables.new_slot()));
            let handed_back = known.and_then(|f| arguments[f.position(Role::Result)?].slot.clone());
            let placed = operands.iter().take_while(|operand| operand.kind != Kind::Pack).count();
            let unchained = callee.dispatch == Dispatch::Implicit || self.form == Form::Expression;
            // A call that doesn't fit the table is left to PMPI, like one from unmeasured code.
            if !is_mpi || known.is_some() || mpi::function(name).is_none() {
                let mut values =
                    Vec::from_iter(arguments[..placed].iter().map(|argument| argument.value.clone()));
                let moves_ints =
                    known.is_some_and(|function| self.pass_to_mpi(function, operands, &mut values));
                let is_bound = !is_mpi && callee.dispatch != Dispatch::Open;
                let object = is_bound.then(|| self.pass(tree, object, &mut values)).flatten();
                self.block().call = Some(DirectCall {
                    block,
                    place,
                    callee: if is_mpi { name.into() } else { callee.key.clone() },
                    mpi: is_mpi,
                    arguments: values,
                    object: object
                        .or(made.map(|(_, address)| address))
                        .filter(|object| *object != Expr::Unknown),
                    moves_ints,
                    result: result.clone().or(handed_back),
                    buffers,
                    unchained,
                });
                self.called.push(callee.token.start);
            }
            if is_cxx && !is_mpi && !unchained {
                self.hooks.push(Hook::Site { span: tree.span.clone(), call: block });
            }
        }
        if let Some(Callee { token, .. }) = callee.filter(|_| known.is_some_and(MpiFunction::is_wrapped)) {
            let source = self.context.source;
            let open = source.tokens[source.token_from(target.span.end)].end;
            self.hooks.push(Hook::MpiCall { name: token.clone(), open, call: block });
        }
        self.block().alone |= is_mpi;
        self.end_in_call();
        if ends {
            self.leave(None, tree.span.start);
        }
        // The defs of an MPI node are recorded after its call. A function with an output returns an `int`.
        let int = Type::Integer { bits: 32, signed: true };
        let has_defs = arguments.iter().any(|argument| argument.written)
            || (tree.ty == int && tree.changed().next().is_some());
        if is_cxx && (known.is_some() || (is_mpi && has_defs)) {
            self.start_after_value(tree, int, false, Some(block));
        } else {
            self.start_after(tree, literals, Some(block));
        }
        if defines_later {
            self.define(&arguments, &tree.children);
        }
        self.pointers.results.extend(result.map(|result| (tree as *const Tree, result)));
        Ok((self.integer(tree), part))
    }

    /// A method's object as an argument, or else as what its result is a part of.
    fn object_use(
        &mut self,
        call: &Tree,
        object: Option<&Tree>,
        named: Option<Named>,
    ) -> (Argument, Option<Named>) {
        let (Some(callee), Some(object), Some(named)) = (call.callee(), object, named) else {
            return Default::default();
        };
        let is_writable = object.writable || object.ty == Type::Pointer { writable: true };
        let usage = match callee.object {
            // A call whose result is dropped is there for its effect.
            ObjectUse::Unknown if self.discarded == call.span && is_writable => ObjectUse::Changes,
            ObjectUse::Unknown => ObjectUse::Exposes,
            _ if callee.foreign && matches!(&*callee.name, "operator+" | "operator-") => ObjectUse::Exposes,
            usage => usage,
        };
        match usage {
            ObjectUse::Exposes => return (Argument::default(), Some(named.part())),
            ObjectUse::Dereferences => return (Argument::default(), Some(named)),
            ObjectUse::Overwrites => {}
            _ => self.access(Some(named.path.clone()), AccessKind::Read, object.span.start),
        }
        (Argument { path: Some(named.path), written: usage != ObjectUse::Reads, ..Argument::default() }, None)
    }
}
