//! Objects whose struct belongs to a library. They come from the function that the user's own code makes them with.

use vali_model::interface::{CType, Callable, Named, Shape};

use super::fill::is_number;
use super::{Draft, Observation, Purpose, ValueKind};

const MAKING: [&str; 3] = ["new", "create", "alloc"];
const HOLDING: [&str; 3] = ["data", "array", "pointer"];
const LENGTHS: [&str; 6] = ["6", "3", "1", "2", "64", "1024"];
/// The objects that a maker needs are made too, this many levels down.
const MAX_DEPTH: usize = 2;
/// Stands among the draft's names for the length that all such objects share.
const LENGTH: &str = "library#";

fn pointee(ty: &CType) -> Option<&CType> {
    if let Shape::Pointer(to) = &ty.shape { Some(to) } else { None }
}

fn points_to(ty: &CType, class: &CType) -> bool {
    pointee(ty).is_some_and(|to| to.name == class.name)
}

fn hands_back(parameter: &Named, class: &CType) -> bool {
    pointee(&parameter.ty).is_some_and(|to| points_to(to, class))
}

impl<'a> Draft<'a> {
    /// The one with the shortest name, which is the plainest of its family.
    fn library_function(
        &self,
        words: &[&str],
        fits: impl Fn(&Callable, bool) -> bool,
    ) -> Option<&'a Callable> {
        let is_called = |own: &Callable| words.iter().any(|word| own.name.to_lowercase().contains(word));
        let all = self
            .subject
            .interface
            .library
            .iter()
            .filter(|(own, is_named)| is_called(own) && fits(own, *is_named));
        all.map(|(own, _)| own).min_by_key(|own| (own.name.len(), &own.name))
    }

    fn library_length(&mut self) -> String {
        if !self.names.contains_key(LENGTH) {
            let name = self.fresh("entries");
            let knob = self.knob(&name, "int", LENGTHS.map(String::from).into(), Purpose::Length, "");
            self.early(format!("const int {name} = {knob};"));
            self.names.insert(LENGTH.into(), name);
        }
        self.names[LENGTH].clone()
    }

    fn library_argument(&mut self, parameter: &Named, depth: usize) -> Option<String> {
        let (name, ty) = (parameter.name.to_lowercase(), &parameter.ty);
        Some(match (&ty.shape, pointee(ty)) {
            (Shape::Integer { .. }, _) if name.contains("thread") => "2".into(),
            (Shape::Integer { .. }, _) if name.contains("global") => {
                format!("{} * size", self.library_length())
            }
            (Shape::Integer { .. }, _) => self.library_length(),
            (_, Some(to)) if to.shape == Shape::Void => "nullptr".into(),
            (_, Some(to)) if matches!(to.shape, Shape::Class(_)) => {
                self.library_handle(&parameter.name, to, depth + 1)?
            }
            _ => self.simple(&parameter.name, ty, "")?,
        })
    }

    /// Makes one, and gives the variable that points to it. What only makers need, such as a context, is made once.
    fn library_handle(&mut self, wanted: &str, class: &CType, depth: usize) -> Option<String> {
        let shared = format!("library {}", class.name);
        if let Some(known) = self.names.get(&shared).filter(|_| depth > 0) {
            return Some(known.clone());
        }
        let makes = |own: &Callable, is_named: bool| {
            let gives = points_to(&own.result, class)
                || own.parameters.iter().any(|parameter| hands_back(parameter, class));
            is_named
                && gives
                && depth <= MAX_DEPTH
                && !own.parameters.iter().any(|parameter| points_to(&parameter.ty, class))
        };
        let (maker, name) = (
            self.library_function(&MAKING, makes)?,
            if depth == 0 { wanted.into() } else { self.fresh(wanted) },
        );
        let argument = |own| {
            if hands_back(own, class) { Some(format!("&{name}")) } else { self.library_argument(own, depth) }
        };
        let call = format!(
            "{}({})",
            maker.name,
            maker.parameters.iter().map(argument).collect::<Option<Vec<_>>>()?.join(", ")
        );
        if points_to(&maker.result, class) {
            self.late(format!("auto *{name} = {call};"));
        } else {
            self.late(format!("struct {} *{name} = nullptr;", class.name));
            self.late(call + ";");
        }
        self.names.insert(shared, name.clone());
        Some(name)
    }

    /// Makes an object in the variable `name`, and fills in its numbers if the library gives a pointer to them.
    pub(super) fn library_object(&mut self, name: &str, class: &CType, is_observed: bool) -> Option<String> {
        let name = self.library_handle(name, class, 0)?;
        let exposes = |own: &Callable, _| {
            matches!(&own.parameters[..], [only] if points_to(&only.ty, class))
                && pointee(&own.result).is_some_and(|to| is_number(to) && !to.is_const)
        };
        let Some((accessor, length)) =
            self.library_function(&HOLDING, exposes).zip(self.names.get(LENGTH).cloned())
        else {
            return Some(name);
        };
        self.loops.push(String::new());
        let value = self.number(&format!("{name}[i]"), pointee(&accessor.result)?, "");
        self.loops.pop();
        let numbers = format!("{}({name})", accessor.name);
        self.late(format!("for (int i = 0; i < {length}; ++i) {numbers}[i] = {value};"));
        self.observations.extend(is_observed.then(|| Observation {
            expression: format!("vali::slice({numbers}, {length})"),
            kind: ValueKind::Numbers,
        }));
        Some(name)
    }
}
