//! Turns a call into a step, followed by what it does to its arguments.

use vali_front::tree::{Callee, Kind, ObjectUse, Tree, Type, UnaryOp};
use vali_model::mpi::{self, Role};

use super::statements::Builder;
use super::{Access, Action, Call, Exit, Mode, OBJECT};
use crate::place::Place;

/// The methods that restructure a standard container.
const RESTRUCTURING: &str = "push_back emplace_back pop_back push_front pop_front insert emplace erase clear \
                             resize push pop append assign";

fn ends_the_job(callee: &Callee) -> bool {
    let known = ["exit", "_exit", "_Exit", "abort", "terminate", "MPI_Abort", "__builtin_trap"];
    callee.no_return || (callee.foreign && known.contains(&&*callee.name))
}

/// What the callee does to the memory that an argument points to, if it is a pointer.
fn treatment(callee: &Callee, position: usize, argument: &Tree) -> Option<Mode> {
    if let Some(parameter) = mpi::function(&callee.name).and_then(|own| own.parameters.get(position)) {
        return parameter.c_type.contains('*').then_some(match parameter.role {
            Role::ReplaceBuffer | Role::Requests | Role::Commits | Role::Frees => Mode::Update,
            Role::InOut => Mode::Lend,
            Role::In => Mode::Read,
            _ if parameter.c_type.starts_with("const") => Mode::Read,
            _ => Mode::Write,
        });
    }
    let is_address = argument.bare().kind == Kind::Unary(UnaryOp::Address);
    (argument.ty.points() || is_address).then_some(match (&*callee.name, position) {
        ("memset" | "memcpy" | "memmove" | "strcpy" | "strncpy" | "sprintf" | "snprintf" | "free", 0) => {
            Mode::Write
        }
        ("printf" | "fprintf" | "sprintf" | "snprintf", _) => Mode::Read,
        _ if argument.ty == (Type::Pointer { writable: false }) => Mode::Read,
        _ => Mode::Lend,
    })
}

impl<'a> Builder<'a> {
    pub fn call(&mut self, tree: &'a Tree) {
        let (Some(callee), [target, arguments @ ..]) = (tree.callee(), &tree.children[..]) else { return };
        let mut effects = Vec::new();
        if let (Kind::Method(_), [object]) = (&target.bare().kind, &target.bare().children[..]) {
            let mode = match callee.object {
                _ if callee.foreign && RESTRUCTURING.split_whitespace().any(|own| own == callee.name) => {
                    Mode::Update
                }
                ObjectUse::Reads => Mode::Read,
                _ => Mode::Lend,
            };
            effects.push((self.locate(Place::object(object), object), mode, object, OBJECT));
        }
        for (position, argument) in arguments.iter().enumerate() {
            let pointee = treatment(callee, position, argument)
                .and_then(|mode| Some((Place::pointee(argument)?, mode)));
            let is_read = callee.name.starts_with("MPI_") || (callee.foreign && callee.name != "operator>>");
            let (place, mode) = match pointee {
                Some((place, mode)) => (Some(place), mode),
                None if argument.writable && (!is_read || callee.name == "swap") => {
                    (Place::of(argument), Mode::Lend)
                }
                None => {
                    self.expression(argument);
                    continue;
                }
            };
            effects.push((self.locate(place, argument), mode, argument, position));
        }
        let at = if callee.token.is_empty() { tree.span.start } else { callee.token.start };
        let step = self.push(at, Action::Call(Call { tree, callee, arguments }));
        // What it reads comes first, since it may write the same variable.
        effects.sort_by_key(|(_, mode, ..)| *mode != Mode::Read);
        for (place, mode, tree, position) in effects {
            if let Some(place) = place {
                let (key, by) = (place.key(), Some((step, position)));
                self.push(
                    at,
                    Action::Access(Access { place, key, mode, tree, value: None, change: None, by }),
                );
            }
        }
        if ends_the_job(callee) {
            self.push(at, Action::Exit(Exit::Abort));
        }
    }
}
