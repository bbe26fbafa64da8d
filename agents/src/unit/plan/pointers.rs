//! Makes the memory that a pointer is to point to: one variable, a `vali::Buffer` that crashes on an overrun,
//! or a block from the heap if the function will free it.

use std::fmt;

use vali_model::access_path::AccessPath;
use vali_model::interface::{CType, TypeShape};

use super::builder::PlanBuilder;
use super::input::{Purpose, shared};
use super::types::{fields, is_number, pointer_to, std_class};
use crate::unit::infer::Release;

/// The capacity of a buffer for a string that the function may change.
const TEXT_CAPACITY: u64 = 256;

/// The expression for a pointer to memory that the test has made, by the variable that holds the memory.
pub enum PointerValue {
    /// `&name`, of a single object.
    AddressOf(String),
    /// `name.data()`, of a `vali::Buffer`.
    BufferData(String),
    /// `name`, which is a pointer itself.
    Variable(String),
}

impl fmt::Display for PointerValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PointerValue::AddressOf(name) => write!(f, "&{name}"),
            PointerValue::BufferData(name) => write!(f, "{name}.data()"),
            PointerValue::Variable(name) => write!(f, "{name}"),
        }
    }
}

/// What the memory behind a pointer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Text,
    SingleObject,
    Array,
}

/// The memory that is to be made for one pointer.
struct Pointee<'p> {
    /// The path of the pointer.
    pointer: &'p AccessPath,
    /// The type of each element.
    ty: CType,
    contents: Contents,
    /// The expression that allocates it, unless a local variable can hold it.
    allocation: Option<String>,
    /// See the module `fill`.
    unseen_depth: usize,
}

impl PlanBuilder<'_> {
    /// Makes and fills the variable `name`, for the pointer at `path` to point to.
    /// It is `None` if a test can't make a `target`.
    pub fn pointee_variable(
        &mut self,
        name: &str,
        target: &CType,
        path: &AccessPath,
        unseen_depth: usize,
    ) -> Option<PointerValue> {
        let pointee = self.plan_pointee(target, path, unseen_depth)?;
        Some(self.declare_pointee(name, &pointee))
    }

    /// Sets `lvalue`, which is a pointer to `target`, unless the function has no use for what it points to.
    pub fn fill_pointer(&mut self, lvalue: &str, target: &CType, path: &AccessPath, unseen_depth: usize) {
        let fact = self.usage.fact(path);
        let elements = path.elements();
        let is_only_assigned = fact.is_written && !self.usage.touches(&elements);
        let is_unused = self.depth_below(&elements, unseen_depth).is_none() && !fact.decides_a_condition();
        if is_only_assigned || is_unused {
            return;
        }
        let Some(pointee) = self.plan_pointee(target, path, unseen_depth) else { return };
        // Through a pointer to `void` or to `const`, the memory could not be filled in.
        if let Some(allocation) = &pointee.allocation
            && target.shape != TypeShape::Void
            && !target.is_const
        {
            return self.allocate_pointee(lvalue, format!("{lvalue} = {allocation};"), &pointee);
        }
        let name = self.fresh_name(lvalue);
        let pointer = self.declare_pointee(&name, &pointee);
        match self.nullable(lvalue, &pointer, &pointer_to(target), path) {
            Some(input) => self.late(format!("{lvalue} = {input};")),
            None if matches!(pointer, PointerValue::AddressOf(_)) => {
                self.early(format!("{lvalue} = {pointer};"))
            }
            None => self.late(format!("{lvalue} = {pointer};")),
        }
    }

    fn plan_pointee<'p>(
        &mut self,
        target: &CType,
        pointer: &'p AccessPath,
        unseen_depth: usize,
    ) -> Option<Pointee<'p>> {
        let elements = pointer.elements();
        let ty = self.stored_type(target, &elements)?;
        let (contents, fixed_length) = if self.is_text(&ty, &elements) {
            (Contents::Text, Some(TEXT_CAPACITY))
        } else if self.is_single_object(&ty, &elements, unseen_depth) {
            (Contents::SingleObject, Some(1))
        } else {
            (Contents::Array, None)
        };
        self.buffers.insert(elements.clone(), fixed_length);

        let length = if contents == Contents::SingleObject { "1".into() } else { self.length_of(&elements) };
        let spelled = ty.declare("");
        let allocation = match self.usage.fact(&elements).release {
            Some(Release::Free) => {
                Some(format!("static_cast<{}>(std::calloc({length}, sizeof({spelled})))", ty.declare("*")))
            }
            Some(Release::Delete) => Some(format!("new {spelled}()")),
            Some(Release::DeleteArray) => Some(format!("new {spelled}[{length}]()")),
            // A variable inside a loop would end with its iteration.
            None if self.is_in_loop() => {
                self.needs_storage = true;
                Some(format!("storage.make<{spelled}>({length})"))
            }
            None => None,
        };
        Some(Pointee { pointer, ty, contents, allocation, unseen_depth })
    }

    /// Whether the code uses only the first of `elements`. Unknown code that gets a pointer to numbers
    /// may use more of them, but a pointer to a struct or a handle is taken to be to just one.
    fn is_single_object(&self, ty: &CType, elements: &AccessPath, unseen_depth: usize) -> bool {
        let fact = self.usage.fact(elements);
        let uses_one = !fact.is_unbounded
            && fact.extent.as_ref().is_none_or(|extent| extent.as_constant().is_some_and(|count| count <= 1));
        let is_record = fields(self.subject.interface, ty).is_some() || ty.shape == TypeShape::Mpi;
        uses_one && (is_record || !fact.escapes) && (unseen_depth == 0 || !is_number(ty))
    }

    /// Declares the variable `name` for the memory, and fills it in.
    fn declare_pointee(&mut self, name: &str, pointee: &Pointee) -> PointerValue {
        let elements = pointee.pointer.elements();
        if let Some(allocation) = &pointee.allocation {
            self.allocate_pointee(
                name,
                format!("{} = {allocation};", pointer_to(&pointee.ty).declare(name)),
                pointee,
            );
            PointerValue::Variable(name.into())
        } else if pointee.contents == Contents::SingleObject {
            self.declare(name, &pointee.ty, &elements, pointee.unseen_depth);
            PointerValue::AddressOf(name.into())
        } else {
            let length = self.length_of(&elements);
            self.allocate_pointee(
                name,
                format!("vali::Buffer<{}> {name}({length});", pointee.ty.declare("")),
                pointee,
            );
            PointerValue::BufferData(name.into())
        }
    }

    /// Adds `statement`, which gives `array` its memory, and then fills that in.
    fn allocate_pointee(&mut self, array: &str, statement: String, pointee: &Pointee) {
        let elements = pointee.pointer.elements();
        match pointee.contents {
            Contents::Text => {
                self.late(statement);
                let text = self.string(array, pointee.pointer);
                self.late(format!("std::snprintf(&{array}[0], {TEXT_CAPACITY}, \"%s\", {text});"));
            }
            Contents::SingleObject => {
                // The object's fields may be the lengths of buffers, so it must exist before those.
                self.early(statement);
                self.fill(&format!("{array}[0]"), &pointee.ty, &elements, pointee.unseen_depth);
            }
            Contents::Array => {
                self.late(statement);
                self.fill_elements(array, &pointee.ty, &elements, pointee.unseen_depth);
            }
        }
    }

    /// If a condition depends on the pointer at `path` itself, that is most likely a test for null. This then adds
    /// an input called `name` that chooses between `pointer` and null, and returns its placeholder.
    pub fn nullable(
        &mut self,
        name: &str,
        pointer: &PointerValue,
        ty: &CType,
        path: &AccessPath,
    ) -> Option<String> {
        let fact = self.usage.fact(path);
        let is_array_of_one =
            matches!((&ty.shape, pointer), (TypeShape::Array(..), PointerValue::AddressOf(_)));
        if !fact.decides_a_condition() || self.is_in_loop() || is_array_of_one {
            return None;
        }
        let mut candidates = shared([pointer.to_string(), "nullptr".into()]);
        // A pointer that the function sets is most likely null before.
        if fact.is_written {
            candidates.reverse();
        }
        let target = ty.parts().first().cloned().unwrap_or_default();
        Some(self.add_input(name, &pointer_to(&target).declare(""), candidates, Purpose::Presence, path))
    }

    /// The type of the objects to store behind a pointer to `target`, or `None` if a test can't make any.
    pub fn stored_type(&self, target: &CType, elements: &AccessPath) -> Option<CType> {
        let mut stored = target.without_const();
        match &mut stored.shape {
            TypeShape::Void => {
                let cast_to = self.usage.fact(elements).cast_to.iter().find_map(|word| self.type_named(word));
                return Some(
                    cast_to.unwrap_or(CType::new("int", TypeShape::Integer { bits: 32, signed: true })),
                );
            }
            TypeShape::Array(element, Some(_)) => element.is_const = false,
            TypeShape::Class(_) => {
                let record = self.subject.interface.records.get(&target.name);
                if std_class(target).is_none() && record.is_none_or(|record| record.is_abstract) {
                    return None;
                }
            }
            TypeShape::Array(..)
            | TypeShape::Other
            | TypeShape::Parameter
            | TypeShape::Function(_)
            | TypeShape::File => {
                return None;
            }
            _ => {}
        }
        Some(stored)
    }

    /// What a `void *` points to, if `word` from a cast of it names a type that a test can make.
    fn type_named(&self, word: &str) -> Option<CType> {
        let interface = self.subject.interface;
        let ty = match (word, interface.aliases.get(word)) {
            ("char", _) => CType::new(word, TypeShape::Char),
            ("double" | "float", _) => CType::new(word, TypeShape::Float { bits: 64 }),
            ("long" | "int", _) => CType::new(word, TypeShape::Integer { bits: 32, signed: true }),
            (_, Some(CType { shape: TypeShape::Pointer(target), .. })) => target.without_const(),
            (_, Some(alias)) => alias.without_const(),
            _ => CType::new(word, TypeShape::Class(Vec::new())),
        };
        let record = interface.records.get(&ty.name);
        let is_plain_struct = record.is_some_and(|record| !record.is_abstract && record.template.is_empty());
        (is_number(&ty) || is_plain_struct).then_some(ty)
    }
}
