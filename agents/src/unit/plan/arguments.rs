//! Writes the statements that make each argument of a call, and the expression that passes it.
//! An argument of the function under test is also *observed*: the test looks at what the call did to it.

use vali_model::access_path::AccessPath;
use vali_model::interface::{CType, Form, TypeShape};

use super::builder::PlanBuilder;
use super::call_sequence::{Argument, Call};
use super::pointers::PointerValue;
use super::types::{fields, object_type, pointee, pointer_to, std_class};
use super::unmakeable::{Obstacle, UnmakeableParameter};
use crate::unit::cxx::function_name;

impl PlanBuilder<'_> {
    /// Makes `arguments`, and returns them as they stand between a call's parentheses. `is_observed` is false
    /// for the calls that come before the call under test.
    pub fn argument_list(
        &mut self,
        arguments: &[Argument],
        is_observed: bool,
    ) -> Result<String, UnmakeableParameter> {
        let expressions: Result<Vec<String>, _> =
            arguments.iter().map(|argument| self.argument(argument, is_observed)).collect();
        Ok(expressions?.join(", "))
    }

    /// Makes an argument, and returns the expression that passes it.
    pub fn argument(
        &mut self,
        argument: &Argument,
        is_observed: bool,
    ) -> Result<String, UnmakeableParameter> {
        let Argument { ty: declared, path, .. } = argument;
        let ty = declared.unreferenced();
        let is_reference = ty != declared;
        if (!is_reference || ty.is_const)
            && let Some(variable) = self.rank_or_size(&argument.name, ty, path)
        {
            return Ok(variable.into());
        }
        if ty.name == "MPI_Comm" && !is_reference {
            return Ok("MPI_COMM_WORLD".into());
        }
        let name = &self.fresh_name(&argument.name);
        if let Some(maker) = &argument.maker {
            return self.made_argument(name, argument, maker, is_observed);
        }
        let unmakeable =
            |obstacle| UnmakeableParameter { declaration: declared.declare(&argument.name), obstacle };
        let elements = path.elements();
        match (&ty.shape, std_class(ty)) {
            (TypeShape::Pointer(target) | TypeShape::Array(target, _), _)
                if !is_reference && self.needs_memory(target, &elements) =>
            {
                let pointer = self.pointer_argument(name, argument, target, is_observed);
                pointer.ok_or_else(|| unmakeable(Obstacle::UnknownPointee))
            }
            (_, Some(("basic_ostream", _))) => Ok("std::cout".into()),
            (_, Some(("span", [element]))) => {
                let start = self.pointee_variable(name, element, path, 1).map(|pointer| pointer.to_string());
                self.observe_elements(name, element, &elements);
                Ok(format!("{}({}, {name}.end())", ty.without_const().declare(""), start.unwrap_or_default()))
            }
            (TypeShape::Class(_), None) => match self.subject.interface.records.get(&ty.name) {
                None => Err(unmakeable(Obstacle::LibraryType)),
                Some(record) if record.is_abstract => Err(unmakeable(Obstacle::AbstractType)),
                Some(_) => Ok(self.variable_argument(name, argument, is_observed)),
            },
            (TypeShape::Other | TypeShape::Parameter, _) => Err(unmakeable(Obstacle::UnknownType)),
            _ => Ok(self.variable_argument(name, argument, is_observed)),
        }
    }

    /// Whether a pointer to `target` needs memory made for it. A function, a stream or a constant string doesn't.
    fn needs_memory(&self, target: &CType, elements: &AccessPath) -> bool {
        let is_string_literal = target.is_const && self.is_text(target, elements);
        !is_string_literal && !matches!(target.shape, TypeShape::Function(_) | TypeShape::File)
    }

    /// An argument that is held in the variable `name`, and passed by value or by reference.
    fn variable_argument(&mut self, name: &str, argument: &Argument, is_observed: bool) -> String {
        let ty = argument.ty.unreferenced();
        let is_reference = *ty != argument.ty;
        let is_changeable = is_reference && !ty.is_const;
        let variable_type = match &ty.shape {
            TypeShape::Array(element, None) => pointer_to(element),
            TypeShape::Pointer(_) | TypeShape::Array(..) => ty.without_const(),
            _ => CType { is_const: !is_changeable, ..ty.clone() },
        };
        // A container that can only be read is of no use empty, even if no use of its elements was seen.
        let unseen_depth = usize::from(std_class(ty).is_some() && !is_changeable);
        self.declare(name, &variable_type, &argument.path, unseen_depth);
        // Even a copy of a struct may hold pointers, through which the call can write.
        if is_observed && (is_changeable || fields(self.subject.interface, ty).is_some()) {
            self.observe(name, ty, &argument.path, false);
        }
        let is_moved =
            matches!(argument.ty.shape, TypeShape::Moved(_)) || !is_reference && ty.name == "std::unique_ptr";
        if is_moved { format!("std::move({name})") } else { name.into() }
    }

    /// An argument that points to `target`, whose memory is the variable `name`. It is `None` if none can be made.
    fn pointer_argument(
        &mut self,
        name: &str,
        argument: &Argument,
        target: &CType,
        is_observed: bool,
    ) -> Option<String> {
        let path = &argument.path;
        let elements = path.elements();
        let Some(pointer) = self.pointee_variable(name, target, path, 0) else {
            if !self.usage.touches(&elements) {
                return Some("nullptr".into());
            }
            return self.library_object(name, target, is_observed && !target.is_const);
        };
        let fact = self.usage.fact(&elements);
        if is_observed
            && (!target.is_const || fact.is_written)
            && fact.release.is_none()
            && let Some(stored) = self.stored_type(target, &elements)
        {
            match pointer {
                PointerValue::BufferData(_) if !self.is_text(&stored, &elements) => {
                    self.observe_elements(name, &stored, &elements)
                }
                PointerValue::AddressOf(_) => self.observe(name, &stored, &elements, false),
                _ => self.observe(&pointer.to_string(), &pointer_to(&stored), path, false),
            }
        }
        // The function hands back a new object, as in `create(&grid)`.
        if matches!(pointer, PointerValue::AddressOf(_)) && self.usage.points_to_new_object(&elements) {
            self.release(name, target);
        }
        let nullable = self.nullable(&format!("{name} or null"), &pointer, &argument.ty, path);
        Some(nullable.unwrap_or_else(|| pointer.to_string()))
    }

    /// An argument whose object is made by a call of `maker` (see [`Argument::maker`]), into the variable
    /// `name`.
    fn made_argument(
        &mut self,
        name: &str,
        argument: &Argument,
        maker: &Call,
        is_observed: bool,
    ) -> Result<String, UnmakeableParameter> {
        let class = object_type(&argument.ty).without_const();
        self.call_maker(name, &class, maker)?;
        let holds_pointer = pointee(&maker.callable.result).is_some_and(|target| target.name == class.name);
        let is_freed_by_call = self.usage.fact(&argument.path).release.is_some();
        if holds_pointer && !is_freed_by_call {
            self.release(name, &maker.callable.result);
        }
        let may_change =
            !object_type(&argument.ty).is_const && self.subject.callable.form != Form::ConstMethod;
        if is_observed && may_change && !is_freed_by_call {
            self.observe_made_object(name, holds_pointer, &class, &argument.path);
        }
        let takes_pointer = pointee(argument.ty.unreferenced()).is_some();
        Ok(match (takes_pointer, holds_pointer) {
            (true, false) => format!("&{name}"),
            (false, true) => format!("*{name}"),
            _ => name.into(),
        })
    }

    /// Declares `name` as what `maker` constructs, initializes or returns.
    fn call_maker(&mut self, name: &str, class: &CType, maker: &Call) -> Result<(), UnmakeableParameter> {
        let Call { callable, arguments } = maker;
        let list = self.argument_list(arguments, false)?;
        let function = function_name(&callable.name);
        if callable.form == Form::Constructor {
            self.late(format!("{}({list});", class.declare(name)));
        } else if arguments.len() < callable.parameters.len() {
            let address = if pointee(&callable.parameters[0].ty).is_some() { "&" } else { "" };
            let comma = if list.is_empty() { "" } else { ", " };
            self.late(format!("{}{{}};", class.declare(name)));
            self.late(format!("{function}({address}{name}{comma}{list});"));
        } else {
            self.late(format!("{} = {function}({list});", callable.result.declare(name)));
        }
        Ok(())
    }
}
