//! Writes the statements that give an object of any type its contents, as far as the function uses them.
//!
//! Members and elements that the function never touches stay zero. The exception is an object that escapes to
//! unknown code: `unseen_depth` says how many more levels of it to fill in, though no use of them is seen.

use vali_model::access_path::AccessPath;
use vali_model::interface::{CType, TypeShape};

use super::builder::{COUNTERS, PlanBuilder, counter};
use super::types::{fields, is_number, std_class};
use crate::unit::cxx::identifier;
use crate::unit::infer::InputRole;

/// How far an object that escapes is filled in, in pointers and members.
const ESCAPED_DEPTH: usize = 3;

impl PlanBuilder<'_> {
    /// Declares the variable `name`, and fills it in.
    pub fn declare(&mut self, name: &str, ty: &CType, path: &AccessPath, unseen_depth: usize) {
        let mutable = ty.without_const();
        match self.simple_value(name, &mutable, path) {
            Some(value) => self.early(format!("{} = {value};", ty.declare(name))),
            None => {
                self.early(format!("{}{{}};", mutable.declare(name)));
                self.fill(name, &mutable, path, unseen_depth);
            }
        }
    }

    /// The `unseen_depth` for the parts of the object at `path`, or `None` if that object needs no contents.
    pub fn depth_below(&self, path: &AccessPath, unseen_depth: usize) -> Option<usize> {
        let depth = if self.usage.fact(path).escapes { ESCAPED_DEPTH } else { unseen_depth };
        (depth > 0 || self.usage.touches(path)).then(|| depth.saturating_sub(1))
    }

    /// The expression for a value that needs no statements, such as a number, a string or a function.
    /// `lvalue` names the input parameter that it adds.
    pub fn simple_value(&mut self, lvalue: &str, ty: &CType, path: &AccessPath) -> Option<String> {
        let fact = self.usage.fact(path);
        Some(match (&ty.shape, std_class(ty)) {
            _ if is_number(ty) => self.number(lvalue, ty, path),
            (TypeShape::Mpi, _) => {
                self.shares_handles |= fact.may_change();
                self.mpi_handle(lvalue, ty, path)
            }
            (_, Some(("complex", [part]))) => {
                let real = self.number(&format!("{lvalue}.real"), part, path);
                let imaginary = self.number(&format!("{lvalue}.imag"), part, path);
                format!("{}({real}, {imaginary})", ty.without_const().declare(""))
            }
            (_, Some(("string" | "string_view", _))) => self.string(lvalue, path),
            (_, Some(("function", [signature]))) => callback(signature)?,
            (TypeShape::Pointer(target), _) if matches!(target.shape, TypeShape::Function(_)) => {
                callback(target)?
            }
            (TypeShape::Pointer(target), _) if target.shape == TypeShape::File => {
                if fact.has(InputRole::InputStream) {
                    format!("vali::reading({})", self.string(lvalue, path))
                } else {
                    "stdout".into()
                }
            }
            (TypeShape::Pointer(target) | TypeShape::Array(target, None), _)
                if target.is_const && self.is_text(target, &path.elements()) =>
            {
                self.string(lvalue, path)
            }
            _ => return None,
        })
    }

    /// Whether `elements` are a C string. Characters that are only indexed within known bounds are a plain array.
    pub fn is_text(&self, element: &CType, elements: &AccessPath) -> bool {
        let fact = self.usage.fact(elements);
        element.shape == TypeShape::Char
            && (fact.has(InputRole::Text) || fact.is_unbounded || fact.extent.is_none())
    }

    /// Sets `lvalue`, which exists and holds zeros or default values.
    pub fn fill(&mut self, lvalue: &str, ty: &CType, path: &AccessPath, unseen_depth: usize) {
        let Some(depth) = self.depth_below(path, unseen_depth).filter(|_| !ty.is_const) else { return };
        if let Some(value) = self.simple_value(lvalue, ty, path) {
            return self.early(format!("{lvalue} = {value};"));
        }
        let elements = path.elements();
        match (&ty.shape, std_class(ty)) {
            (TypeShape::Pointer(target), _) => self.fill_pointer(lvalue, target, path, depth),
            (TypeShape::Array(element, Some(length)), _) if self.is_text(element, &elements) => {
                let text = self.string(lvalue, path);
                self.early(format!("std::snprintf({lvalue}, {length}, \"%s\", {text});"));
            }
            (TypeShape::Array(element, Some(length)), _) => {
                self.buffers.insert(elements.clone(), Some(*length));
                self.fill_elements(lvalue, element, &elements, depth);
            }
            (_, Some(("array", [element, length]))) => {
                let length = length.name.trim_end_matches(['U', 'L']).parse().unwrap_or(0);
                self.buffers.insert(elements.clone(), Some(length));
                self.fill_elements(lvalue, element, &elements, depth);
            }
            (_, Some(("unique_ptr" | "shared_ptr", [target])))
                if !self.is_in_loop() && !matches!(target.shape, TypeShape::Array(..)) =>
            {
                self.early(format!("{lvalue}.reset(new {}());", target.without_const().declare("")));
                self.fill(&format!("(*{lvalue})"), target, &elements, depth);
            }
            (_, Some((container, arguments))) if depth > 0 || !self.is_only_added_to(path) => {
                self.fill_container(lvalue, container, arguments, &elements)
            }
            _ => self.fill_fields(lvalue, ty, path, depth),
        }
    }

    fn fill_fields(&mut self, lvalue: &str, ty: &CType, path: &AccessPath, unseen_depth: usize) {
        let interface = self.subject.interface;
        let mut fields = fields(interface, ty).unwrap_or_default();
        // Every field of an escaping union would be set, and each would overwrite the one before.
        if unseen_depth > 0 && interface.records.get(&ty.name).is_some_and(|record| record.is_union) {
            fields.truncate(1);
        }
        for field in fields {
            let member = format!("{lvalue}.{}", identifier(&field.name));
            self.fill(&member, &field.ty, &path.field(&field.name), unseen_depth);
        }
    }

    /// Whether the code changes a container without using its length or its elements. It then starts empty.
    fn is_only_added_to(&self, container: &AccessPath) -> bool {
        let fact = self.usage.fact(container);
        fact.is_written && !fact.escapes && self.usage.within(container).count() <= 1
    }

    /// Fills a `std::container<arguments>`. One that is not listed here stays empty.
    fn fill_container(&mut self, lvalue: &str, container: &str, arguments: &[CType], elements: &AccessPath) {
        let i = counter(self.loops.len());
        match (container, arguments) {
            ("vector" | "deque" | "valarray", [element]) => {
                self.buffers.insert(elements.clone(), None);
                let length = self.length_of(elements);
                self.late(format!("{lvalue}.resize({length});"));
                // Elements always get values. So do their members, if no use of any member is seen.
                let unseen_depth = if self.usage.within(elements).count() <= 1 { 2 } else { 1 };
                self.fill_elements(lvalue, element, elements, unseen_depth);
            }
            ("list" | "set" | "multiset" | "unordered_set", [element]) => {
                self.loop_over(elements, |builder| {
                    if let Some(value) = builder.simple_value(&format!("{lvalue}[{i}]"), element, elements) {
                        builder.late(format!("{lvalue}.insert({lvalue}.end(), {value});"));
                    }
                })
            }
            ("map" | "unordered_map", [key, value]) => self.loop_over(elements, |builder| {
                let key = if is_number(key) { i.into() } else { format!("std::to_string({i})") };
                builder.fill(&format!("{lvalue}[{key}]"), value, elements, 1);
            }),
            _ => {}
        }
    }

    pub fn fill_elements(
        &mut self,
        array: &str,
        element: &CType,
        elements: &AccessPath,
        unseen_depth: usize,
    ) {
        let lvalue = format!("{array}[{}]", counter(self.loops.len()));
        self.loop_over(elements, |builder| {
            builder.fill(&lvalue, &element.without_const(), elements, unseen_depth)
        });
    }

    /// Writes a loop over `elements` around the statements that `body` adds, if it adds any.
    fn loop_over(&mut self, elements: &AccessPath, body: impl FnOnce(&mut Self)) {
        if self.loops.len() == COUNTERS.len() {
            return;
        }
        self.buffers.entry(elements.clone()).or_default();
        let i = counter(self.loops.len());
        let length = self.length_of(elements);
        let head = self.late_statements.len();
        self.late(format!("for (int {i} = 0; {i} < {length}; ++{i})"));
        self.loops.push(elements.clone());
        body(self);
        self.loops.pop();
        match self.late_statements.len() - (head + 1) {
            0 => self.late_statements.truncate(head),
            1 => {
                let only = self.late_statements.remove(head + 1);
                self.late_statements[head] += &format!(" {}", only.trim_start());
            }
            _ => {
                self.late_statements[head] += " {";
                self.late("}".into());
            }
        }
    }
}

/// A lambda to pass for a function of type `signature`. It computes something simple from the numbers that it gets.
fn callback(signature: &CType) -> Option<String> {
    let (result, parameters) = signature.parts().split_first()?;
    let mut declarations = Vec::new();
    let mut numbers = Vec::new();
    for (position, ty) in parameters.iter().enumerate() {
        if is_number(result)
            && matches!(ty.unreferenced().shape, TypeShape::Integer { .. } | TypeShape::Float { .. })
        {
            let name = format!("a{position}");
            declarations.push(ty.declare(&name));
            numbers.push(name);
        } else {
            declarations.push(ty.declare(""));
        }
    }
    let body = match (&result.shape, &numbers[..]) {
        (TypeShape::Void, _) => String::new(),
        (TypeShape::Bool, [only]) => format!(" return {only} > 2; "),
        (TypeShape::Bool, [first, second, ..]) => format!(" return {first} < {second}; "),
        (TypeShape::Integer { .. } | TypeShape::Float { .. }, [only]) => {
            format!(" return {only} * {only} + 1; ")
        }
        (TypeShape::Integer { .. } | TypeShape::Float { .. }, [_, ..]) => {
            format!(" return {}; ", numbers.join(" + "))
        }
        _ => " return {}; ".into(),
    };
    Some(format!("[]({}) -> {} {{{body}}}", declarations.join(", "), result.declare("")))
}
