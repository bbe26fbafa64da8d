//! Lists what a call may have changed: its result, and the buffers, fields and globals that it writes.

use vali_model::interface::{CType, Form, Shape};

use super::fill::{is_number, standard};
use super::lengths::length_of;
use super::{Draft, Observation, ValueKind};
use crate::unit::cxx::identifier;

const MAX_DEPTH: usize = 5;

/// Whether `vali::Numbers` takes it as it is.
fn is_numbers(ty: &CType) -> bool {
    match (&ty.shape, standard(ty)) {
        (Shape::Array(element, Some(_)), _) => is_numbers(element),
        (_, Some(("string", _))) => true,
        (_, Some(("array", [element, _]))) => is_numbers(element),
        (
            _,
            Some((
                "complex" | "vector" | "deque" | "list" | "set" | "multiset" | "map" | "pair" | "valarray",
                parts,
            )),
        ) => parts.iter().all(is_numbers),
        _ => is_number(ty),
    }
}

impl Draft<'_> {
    /// With `whole`, it is new, so that all of it is of interest.
    pub(super) fn observe(&mut self, expression: &str, ty: &CType, path: &str, whole: bool) {
        let found = self.parts(expression, ty, path, whole, 0);
        self.observations.extend(found);
    }

    fn parts(&self, own: &str, ty: &CType, path: &str, whole: bool, depth: usize) -> Vec<Observation> {
        let (usage, elements) = (self.usage, format!("{path}[]"));
        let whole = whole || usage.fact(path).escapes && !ty.is_const;
        if depth > MAX_DEPTH || !whole && !usage.within(path).any(|fact| fact.is_written || fact.escapes) {
            return Vec::new();
        }
        let one = |expression: String, kind| vec![Observation { expression, kind }];
        match (&ty.shape, standard(ty)) {
            (Shape::Bool, _) => one(own.into(), ValueKind::Bool),
            (Shape::Integer { signed: true, .. }, _) => one(own.into(), ValueKind::Integer),
            (Shape::Float { .. }, _) => one(own.into(), ValueKind::Real),
            (_, Some(("string", _))) => one(own.into(), ValueKind::Text),
            (Shape::Mpi, _) if ty.name == "MPI_Status" => ["SOURCE", "TAG"]
                .iter()
                .flat_map(|field| one(format!("{own}.MPI_{field}"), ValueKind::Integer))
                .collect(),
            (Shape::Mpi, _) => one(format!("{own} != {}_NULL", ty.name.to_uppercase()), ValueKind::Bool),
            (Shape::Array(element, Some(length)), _) if self.is_text(element, &elements) => {
                one(format!("vali::text({own}, {length})"), ValueKind::Text)
            }
            (Shape::Array(element, Some(length)), _) => {
                self.elements(&format!("vali::slice({own}, {length})"), element, &elements, whole, depth)
            }
            _ if is_numbers(ty) => one(own.into(), ValueKind::Numbers),
            (_, Some(("vector" | "deque" | "list" | "array", [element, ..]))) => {
                self.elements(own, element, &elements, true, depth)
            }
            (Shape::Pointer(to), _) => self.behind(own, to, path, whole, depth),
            _ => {
                let field = |field: &vali_model::interface::Named| {
                    self.parts(
                        &format!("{own}.{}", identifier(&field.name)),
                        &field.ty,
                        &format!("{path}.{}", field.name),
                        whole,
                        depth + 1,
                    )
                };
                let record = self.subject.interface.records.get(&ty.name);
                if record.is_some_and(|record| record.is_union) && whole {
                    return Vec::new();
                }
                // In a block that the code allocates, a field that it never sets holds anything.
                let is_raw = usage.fact(path).allocated.is_some()
                    && !usage.fact(path).is_written
                    && !record.is_some_and(|own| own.has_constructors);
                let is_set = |own: &&vali_model::interface::Named| {
                    !is_raw
                        || usage
                            .within(&format!("{path}.{}", own.name))
                            .any(|fact| fact.is_written || fact.escapes)
                };
                let mut found =
                    Vec::from_iter(self.fields(ty).iter().flatten().filter(is_set).flat_map(field));
                // A getter that is parallel code is for its own tests to judge.
                let is_serial = |key: &str| {
                    self.subject.code.get(key).is_some_and(|(file, own)| {
                        file.source.pragmas_in(own.span.clone()).is_empty()
                            && !file.source.names(&own.span).any(|name| name.starts_with("MPI_"))
                    })
                };
                let members = record.iter().flat_map(|record| &record.members).filter(|_| depth == 0);
                for getter in members.filter(|own| {
                    own.form == Form::ConstMethod && own.parameters.is_empty() && own.template.is_empty()
                }) {
                    let result = getter.result.unreferenced().substituted(self.arguments);
                    if is_numbers(&result)
                        && getter.key != self.subject.callable.key
                        && is_serial(&getter.key)
                    {
                        found.extend(self.parts(
                            &format!("{own}.{}()", getter.name),
                            &result,
                            "",
                            true,
                            depth + 1,
                        ));
                    }
                }
                found
            }
        }
    }

    /// What a pointer points to afterwards, which may be a block that the function has allocated.
    fn behind(&self, pointer: &str, to: &CType, path: &str, whole: bool, depth: usize) -> Vec<Observation> {
        let assigned = self.usage.pointers.get(path);
        let elements = assigned.cloned().unwrap_or(format!("{path}[]"));
        let fact = self.usage.fact(&elements);
        let is_new = assigned.is_some() || whole && !self.lengths.contains_key(&elements);
        let mut found = Vec::from_iter(
            is_new
                .then(|| Observation { expression: format!("{pointer} != nullptr"), kind: ValueKind::Bool }),
        );
        let Some(stored) =
            self.stored(to, &elements).filter(|_| fact.release.is_none() && (is_new || !to.is_const))
        else {
            return found;
        };
        let pointer = if to.shape == Shape::Void {
            format!("static_cast<const {} *>({pointer})", stored.name)
        } else {
            pointer.into()
        };
        let whole = is_new || whole;
        if self.is_text(&stored, &elements) {
            found.extend((whole || fact.is_written).then(|| Observation {
                expression: format!("vali::text({pointer})"),
                kind: ValueKind::Text,
            }));
        } else if fact.allocated.is_some() || self.lengths.contains_key(&elements) {
            found.extend(self.elements(
                &format!("vali::slice({pointer}, {})", length_of(&elements)),
                &stored,
                &elements,
                whole,
                depth,
            ));
        }
        found
    }

    /// Those of each element in `range`, gathered.
    pub(super) fn elements(
        &self,
        range: &str,
        element: &CType,
        elements: &str,
        whole: bool,
        depth: usize,
    ) -> Vec<Observation> {
        let own = format!("e{}", if depth > 0 { depth.to_string() } else { String::new() });
        let inner = self.parts(&own, element, elements, whole, depth + 1);
        if is_numbers(element) {
            return inner
                .first()
                .map(|_| Observation { expression: range.into(), kind: ValueKind::Numbers })
                .into_iter()
                .collect();
        }
        // A single struct reads better, and is as safe once its pointer is known not to be null.
        let is_one = self.lengths.get(elements) == Some(&Some(1))
            || self.usage.fact(elements).allocated.as_ref().and_then(|own| own.as_constant()) == Some(1);
        if let Some(pointer) = range
            .strip_prefix("vali::slice(")
            .and_then(|rest| rest.rsplit_once(", "))
            .filter(|_| is_one && self.fields(element).is_some())
        {
            let parts = self.parts(&format!("{}[0]", pointer.0), element, elements, whole, depth + 1);
            return parts
                .into_iter()
                .map(|own| Observation {
                    expression: own.expression.replacen(
                        &format!("{}[0].", pointer.0),
                        &format!("{}->", pointer.0),
                        1,
                    ),
                    ..own
                })
                .collect();
        }
        let parameter = CType::new("", Shape::Reference(CType { is_const: true, ..element.clone() }.into()))
            .declare(&own);
        let gathered = |inner: Observation| Observation {
            expression: format!("vali::each({range}, [&]({parameter}) {{ return {}; }})", inner.expression),
            kind: ValueKind::Numbers,
        };
        inner.into_iter().map(gathered).collect()
    }
}
