//! Writes the statements that give an object of any type its contents, as far as the function uses them.

use vali_model::interface::{CType, Named, Shape};

use super::lengths::length_of;
use super::{Draft, Purpose};
use crate::unit::infer::{Release, Role};

/// How far an object that unseen code gets is filled in, in pointers and members.
const UNSEEN_DEPTH: usize = 3;
const COUNTERS: [&str; 4] = ["i", "j", "k", "l"];

pub fn counter(depth: usize) -> &'static str {
    COUNTERS[depth.min(COUNTERS.len() - 1)]
}

pub fn is_number(ty: &CType) -> bool {
    matches!(
        ty.shape,
        Shape::Bool | Shape::Char | Shape::Integer { .. } | Shape::Float { .. } | Shape::Enum(_)
    )
}

/// The name of a template of the standard library's, and its arguments.
pub fn standard(ty: &CType) -> Option<(&str, &[CType])> {
    Some((ty.name.strip_prefix("std::").filter(|_| matches!(ty.shape, Shape::Class(_)))?, ty.parts()))
}

impl Draft<'_> {
    /// The public fields of one of the user's structs, or of a pair.
    pub(super) fn fields(&self, ty: &CType) -> Option<Vec<Named>> {
        if let Some(("pair", parts)) = standard(ty) {
            return Some(
                ["first", "second"]
                    .iter()
                    .zip(parts)
                    .map(|(name, ty)| Named { name: name.to_string(), ty: ty.clone() })
                    .collect(),
            );
        }
        let record =
            self.subject.interface.records.get(&ty.name).filter(|_| matches!(ty.shape, Shape::Class(_)))?;
        let arguments = Vec::from_iter(
            record
                .template
                .iter()
                .zip(ty.parts())
                .map(|(own, ty)| Named { name: own.name.clone(), ty: ty.clone() }),
        );
        Some(
            record
                .fields
                .iter()
                .map(|own| Named { name: own.name.clone(), ty: own.ty.substituted(&arguments) })
                .collect(),
        )
    }

    /// How much further to fill in what is at `path` though no use of it is seen; `None` if it is not needed.
    fn need(&self, path: &str, unseen: usize) -> Option<usize> {
        let unseen = if self.usage.fact(path).escapes { UNSEEN_DEPTH } else { unseen };
        (unseen > 0 || self.usage.within(path).next().is_some()).then(|| unseen.saturating_sub(1))
    }

    /// The expression for a value that needs no statements.
    pub(super) fn simple(&mut self, lvalue: &str, ty: &CType, path: &str) -> Option<String> {
        let elements = format!("{path}[]");
        Some(match (&ty.shape, standard(ty)) {
            _ if is_number(ty) => self.number(lvalue, ty, path),
            (Shape::Mpi, _) => {
                self.shares_handles |= self.usage.fact(path).is_written || self.usage.fact(path).escapes;
                self.handle(lvalue, ty, path)
            }
            (_, Some(("complex", [part]))) => {
                let [real, imaginary] =
                    ["real", "imag"].map(|own| self.number(&format!("{lvalue}.{own}"), part, path));
                format!("{}({real}, {imaginary})", ty.without_const().declare(""))
            }
            (_, Some(("string" | "string_view", _))) => self.text(lvalue, path, &elements),
            (_, Some(("function", [signature]))) => stand_in(signature)?,
            (Shape::Pointer(to), _) if matches!(to.shape, Shape::Function(_)) => stand_in(to)?,
            (Shape::Pointer(to), _) if to.shape == Shape::File => {
                match self.usage.fact(path).roles.contains(&Role::Input) {
                    true => format!("vali::reading({})", self.text(lvalue, path, &elements)),
                    false => "stdout".into(),
                }
            }
            (Shape::Pointer(to) | Shape::Array(to, None), _)
                if to.is_const && self.is_text(to, &elements) =>
            {
                self.text(lvalue, path, &elements)
            }
            _ => return None,
        })
    }

    pub(super) fn is_text(&self, element: &CType, elements: &str) -> bool {
        let fact = self.usage.fact(elements);
        element.shape == Shape::Char
            && (fact.roles.contains(&Role::Text) || fact.is_unbounded || fact.extent.is_none())
    }

    /// Sets `lvalue`, which exists and holds zeros or default values.
    pub(super) fn fill(&mut self, lvalue: &str, ty: &CType, path: &str, unseen: usize) {
        let Some(unseen) = self.need(path, unseen).filter(|_| !ty.is_const) else { return };
        let elements = format!("{path}[]");
        if let Some(value) = self.simple(lvalue, ty, path) {
            return self.early(format!("{lvalue} = {value};"));
        }
        match (&ty.shape, standard(ty)) {
            (Shape::Pointer(to), _) => {
                if let Some(pointer) = self.pointer(lvalue, None, to, path, unseen) {
                    let pointer = self.or_null(lvalue, pointer, ty, path);
                    let statement = format!("{lvalue} = {pointer};");
                    if pointer.starts_with('&') { self.early(statement) } else { self.late(statement) }
                }
            }
            (Shape::Array(element, Some(length)), _) if self.is_text(element, &elements) => {
                let text = self.text(lvalue, path, &elements);
                self.early(format!("std::snprintf({lvalue}, {length}, \"%s\", {text});"));
            }
            (Shape::Array(element, Some(length)), _) => {
                self.fill_fixed(lvalue, element, &elements, *length, unseen)
            }
            (_, Some(("array", [element, length]))) => {
                let length = length.name.trim_end_matches(['U', 'L']).parse().unwrap_or(0);
                self.fill_fixed(lvalue, element, &elements, length, unseen);
            }
            (_, Some(("unique_ptr" | "shared_ptr", [to])))
                if self.loops.is_empty() && !matches!(to.shape, Shape::Array(..)) =>
            {
                self.early(format!("{lvalue}.reset(new {}());", to.without_const().declare("")));
                self.fill(&format!("(*{lvalue})"), to, &elements, unseen);
            }
            (_, Some((kind, parts))) if self.is_read(path) || unseen > 0 => {
                self.fill_container(lvalue, kind, parts, &elements)
            }
            _ => {
                let is_union =
                    self.subject.interface.records.get(&ty.name).is_some_and(|record| record.is_union);
                let fields = self.fields(ty).unwrap_or_default();
                for field in fields.iter().take(if is_union && unseen > 0 { 1 } else { usize::MAX }) {
                    let name = crate::unit::cxx::identifier(&field.name);
                    self.fill(
                        &format!("{lvalue}.{name}"),
                        &field.ty,
                        &format!("{path}.{}", field.name),
                        unseen,
                    );
                }
            }
        }
    }

    /// A container that is only added to starts empty.
    fn is_read(&self, container: &str) -> bool {
        let own = self.usage.fact(container);
        self.usage.within(container).count() > 1 || !own.is_written || own.escapes
    }

    fn fill_container(&mut self, lvalue: &str, kind: &str, parts: &[CType], elements: &str) {
        let i = counter(self.loops.len());
        match (kind, parts) {
            ("vector" | "deque" | "valarray", [element]) => {
                self.lengths.insert(elements.into(), None);
                self.late(format!("{lvalue}.resize({});", length_of(elements)));
                self.fill_elements(
                    lvalue,
                    element,
                    elements,
                    UNSEEN_DEPTH.min(1 + usize::from(self.usage.within(elements).count() <= 1)),
                );
            }
            ("list" | "set" | "multiset" | "unordered_set", [element]) => self.repeat(elements, |draft| {
                if let Some(value) = draft.simple(&format!("{lvalue}[{i}]"), element, elements) {
                    draft.late(format!("{lvalue}.insert({lvalue}.end(), {value});"));
                }
            }),
            ("map" | "unordered_map", [key, value]) => self.repeat(elements, |draft| {
                let key = if is_number(key) { i.into() } else { format!("std::to_string({i})") };
                draft.fill(&format!("{lvalue}[{key}]"), value, elements, 1);
            }),
            _ => {}
        }
    }

    fn fill_fixed(&mut self, lvalue: &str, element: &CType, elements: &str, length: u64, unseen: usize) {
        self.lengths.insert(elements.into(), Some(length));
        self.fill_elements(lvalue, element, elements, unseen);
    }

    fn fill_elements(&mut self, lvalue: &str, element: &CType, elements: &str, unseen: usize) {
        let own = format!("{lvalue}[{}]", counter(self.loops.len()));
        self.repeat(elements, |draft| draft.fill(&own, &element.without_const(), elements, unseen));
    }

    /// A loop over `elements`, unless `body` has nothing to put in it.
    fn repeat(&mut self, elements: &str, body: impl FnOnce(&mut Self)) {
        if self.loops.len() == COUNTERS.len() {
            return;
        }
        let (i, start) = (counter(self.loops.len()), self.buffers.len());
        self.lengths.entry(elements.into()).or_default();
        self.late(format!("for (int {i} = 0; {i} < {}; ++{i})", length_of(elements)));
        self.loops.push(elements.into());
        body(self);
        self.loops.pop();
        match self.buffers.len() - start {
            1 => self.buffers.truncate(start),
            2 => {
                let only = self.buffers.remove(start + 1);
                self.buffers[start] += &format!(" {}", only.trim_start());
            }
            _ => {
                self.buffers[start] += " {";
                self.late("}".into());
            }
        }
    }

    /// A pointer that decides a condition by itself may be tested for null.
    pub(super) fn or_null(&mut self, name: &str, pointer: String, ty: &CType, path: &str) -> String {
        let fact = self.usage.fact(path);
        if fact.decides.is_empty()
            || !self.loops.is_empty()
            || matches!(ty.shape, Shape::Array(..)) && pointer.starts_with('&')
        {
            return pointer;
        }
        let element = ty.parts().first().cloned().unwrap_or_default();
        let ty = CType::new("", Shape::Pointer(element.into())).declare("");
        // One that the function sets is most likely null before.
        let choices = if fact.is_written { ["nullptr".into(), pointer] } else { [pointer, "nullptr".into()] };
        self.knob(name, &ty, choices.into(), Purpose::Presence, path)
    }

    /// What a pointer points to, if `word` in its type tells.
    fn pointee_named(&self, word: &str) -> Option<CType> {
        let interface = self.subject.interface;
        let own = match (word, interface.aliases.get(word)) {
            ("char", _) => CType::new(word, Shape::Char),
            ("double" | "float", _) => CType::new(word, Shape::Float { bits: 64 }),
            ("long" | "int", _) => CType::new(word, Shape::Integer { bits: 32, signed: true }),
            (_, Some(CType { shape: Shape::Pointer(to), .. })) => to.without_const(),
            (_, Some(ty)) => ty.without_const(),
            _ => CType::new(word, Shape::Class(Vec::new())),
        };
        (is_number(&own)
            || interface
                .records
                .get(&own.name)
                .is_some_and(|record| !record.is_abstract && record.template.is_empty()))
        .then_some(own)
    }

    /// The type of what is stored behind a pointer to `to`, if a test can make one.
    pub(super) fn stored(&self, to: &CType, elements: &str) -> Option<CType> {
        let mut stored = to.without_const();
        match &mut stored.shape {
            Shape::Void => {
                let named =
                    self.usage.fact(elements).cast_to.iter().find_map(|word| self.pointee_named(word));
                return Some(named.unwrap_or(CType::new("int", Shape::Integer { bits: 32, signed: true })));
            }
            Shape::Array(element, Some(_)) => element.is_const = false,
            Shape::Class(_)
                if standard(to).is_some()
                    || self.subject.interface.records.get(&to.name).is_some_and(|own| !own.is_abstract) => {}
            Shape::Class(_)
            | Shape::Array(..)
            | Shape::Other
            | Shape::Parameter
            | Shape::Function(_)
            | Shape::File => return None,
            _ => {}
        }
        Some(stored)
    }

    /// Makes and fills what the pointer at `path` is to point to, and gives the pointer's value. It is in a
    /// variable called `name`, or else one named after `lvalue`. With `None`, `lvalue` has been set, or stays null.
    pub(super) fn pointer(
        &mut self,
        lvalue: &str,
        name: Option<&str>,
        to: &CType,
        path: &str,
        unseen: usize,
    ) -> Option<String> {
        let (elements, usage) = (format!("{path}[]"), self.usage);
        let (stored, fact) = (self.stored(to, &elements)?, usage.fact(&elements));
        let is_replaced = usage.fact(path).is_written && usage.within(&elements).next().is_none();
        if name.is_none()
            && (is_replaced || self.need(&elements, unseen).is_none() && usage.fact(path).decides.is_empty())
        {
            return None;
        }
        let is_text = self.is_text(&stored, &elements);
        let is_single = !is_text
            && self.is_single(&elements, self.fields(&stored).is_some() || stored.shape == Shape::Mpi)
            && (unseen == 0 || !is_number(&stored));
        self.lengths.insert(elements.clone(), if is_text { Some(256) } else { is_single.then_some(1) });
        let (spelled, length) = (stored.declare(""), length_of(&elements));
        let on_heap = fact.release.map(|release| match release {
            Release::Free => {
                format!("static_cast<{}>(std::calloc({length}, sizeof({spelled})))", stored.declare("*"))
            }
            Release::Delete => format!("new {spelled}()"),
            Release::DeleteArray => format!("new {spelled}[{length}]()"),
        });
        let in_storage = (!self.loops.is_empty()).then(|| format!("storage.make<{spelled}>({length})"));
        self.has_storage |= on_heap.is_none() && in_storage.is_some();
        let (own, value) = match (on_heap.or(in_storage), name) {
            (Some(made), None) if to.shape != Shape::Void && !to.is_const => {
                let statement = format!("{lvalue} = {made};");
                if is_single {
                    self.early(statement.replace(&length, "1"))
                } else {
                    self.late(statement)
                }
                (lvalue.to_owned(), None)
            }
            (Some(made), _) => {
                let own = name.map_or_else(|| self.fresh(lvalue), String::from);
                let statement = format!(
                    "{} = {made};",
                    CType::new("", Shape::Pointer(stored.clone().into())).declare(&own)
                );
                if is_single {
                    self.early(statement.replace(&length, "1"))
                } else {
                    self.late(statement)
                }
                (own.clone(), Some(own))
            }
            (None, _) if is_single => {
                let own = name.map_or_else(|| self.fresh(lvalue), String::from);
                self.declare(&own, &stored, &elements, unseen);
                return Some(format!("&{own}"));
            }
            (None, _) => {
                let own = name.map_or_else(|| self.fresh(lvalue), String::from);
                self.late(format!("vali::Buffer<{spelled}> {own}({length});"));
                (own.clone(), Some(format!("{own}.data()")))
            }
        };
        if is_text {
            let text = self.text(&own, path, &elements);
            self.late(format!("std::snprintf(&{own}[0], 256, \"%s\", {text});"));
        } else if is_single {
            self.fill(&format!("{own}[0]"), &stored, &elements, unseen);
        } else {
            self.fill_elements(&own, &stored, &elements, unseen);
        }
        value
    }

    /// Declares a variable, and fills it in.
    pub(super) fn declare(&mut self, name: &str, ty: &CType, path: &str, unseen: usize) {
        let own = ty.without_const();
        match self.simple(name, &own, path) {
            Some(value) if self.names.get(path).is_none_or(|known| known != name || value != name) => {
                self.early(format!("{} = {value};", ty.declare(name)))
            }
            Some(_) => {}
            None => {
                self.early(format!("{}{{}};", own.declare(name)));
                self.fill(name, &own, path, unseen);
            }
        }
    }
}

/// A lambda for a parameter that is a function: a polynomial in its numbers.
fn stand_in(function: &CType) -> Option<String> {
    let (result, parameters) = function.parts().split_first()?;
    let is_used = |ty: &CType| {
        matches!(ty.unreferenced().shape, Shape::Integer { .. } | Shape::Float { .. }) && is_number(result)
    };
    let name = |(index, ty): (usize, &CType)| if is_used(ty) { format!("a{index}") } else { String::new() };
    let names = Vec::from_iter(parameters.iter().enumerate().map(name));
    let declared = Vec::from_iter(parameters.iter().zip(&names).map(|(ty, name)| ty.declare(name)));
    let used = Vec::from_iter(names.iter().filter(|name| !name.is_empty()).cloned());
    let body = match (&result.shape, &used[..]) {
        (Shape::Void, _) => String::new(),
        (Shape::Bool, [one]) => format!(" return {one} > 2; "),
        (Shape::Bool, [one, other, ..]) => format!(" return {one} < {other}; "),
        (Shape::Integer { .. } | Shape::Float { .. }, [one]) => format!(" return {one} * {one} + 1; "),
        (Shape::Integer { .. } | Shape::Float { .. }, [_, ..]) => format!(" return {}; ", used.join(" + ")),
        _ => " return {}; ".into(),
    };
    Some(format!("[]({}) -> {} {{{body}}}", declared.join(", "), result.declare("")))
}
