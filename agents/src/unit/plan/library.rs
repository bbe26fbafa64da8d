//! Makes objects whose struct belongs to a library, and which a test therefore can't fill in. They come from
//! their *maker*: the library's function that the user's code makes them with, which is found by its name and
//! its types.
//!
//! ```c
//! auto *u = N_VNew_Serial(entries, context);
//! for (int i = 0; i < entries; ++i) N_VGetArrayPointer(u)[i] = ...;
//! ```

use vali_model::access_path::{AccessPath, Root};
use vali_model::interface::{CType, Callable, Named, TypeShape};

use super::builder::{PlanBuilder, untracked};
use super::call_plan::{Observation, ValueKind};
use super::input::{Purpose, shared};
use super::types::{is_number, pointee};

/// Words in the name of a function that makes an object.
const MAKING: [&str; 3] = ["new", "create", "alloc"];
/// Words in the name of a function that gives a pointer to an object's numbers.
const ACCESSING: [&str; 3] = ["data", "array", "pointer"];
const LENGTHS: [u32; 6] = [6, 3, 1, 2, 64, 1024];
/// The objects that a maker needs are made too, this many levels down.
const MAX_DEPTH: usize = 2;

/// The path of the one length that all of a test's library objects have.
fn shared_length() -> AccessPath {
    AccessPath::new(Root::LibraryObject).length()
}

fn points_to(ty: &CType, class: &CType) -> bool {
    pointee(ty).is_some_and(|target| target.name == class.name)
}

/// Whether a function hands back a new `class` through this parameter.
fn hands_back(parameter: &Named, class: &CType) -> bool {
    pointee(&parameter.ty).is_some_and(|target| points_to(target, class))
}

/// Among the functions with one of `words` in their name, the function with the shortest name.
fn plainest<'a>(functions: impl Iterator<Item = &'a Callable>, words: &[&str]) -> Option<&'a Callable> {
    let named =
        functions.filter(|function| words.iter().any(|word| function.name.to_lowercase().contains(word)));
    named.min_by_key(|function| (function.name.len(), &function.name))
}

impl PlanBuilder<'_> {
    /// Makes a `class`, and returns the variable `name`, which points to it. If the library gives a pointer to
    /// the object's numbers, they are filled in and, with `is_observed`, observed. It is `None` if the object
    /// has no maker that a test can call.
    pub fn library_object(&mut self, name: &str, class: &CType, is_observed: bool) -> Option<String> {
        let name = self.make_library_object(name, class, 0)?;
        let exposes_numbers = |function: &&Callable| {
            matches!(&function.parameters[..], [only] if points_to(&only.ty, class))
                && pointee(&function.result).is_some_and(|element| is_number(element) && !element.is_const)
        };
        let functions = self.subject.interface.library.iter().map(|(function, _)| function);
        let accessor = plainest(functions.filter(exposes_numbers), &ACCESSING);
        let Some((accessor, length)) = accessor.zip(self.value_names.get(&shared_length()).cloned()) else {
            return Some(name);
        };
        self.loops.push(untracked());
        let value = self.number(&format!("{name}[i]"), pointee(&accessor.result)?, &untracked());
        self.loops.pop();
        let numbers = format!("{}({name})", accessor.name);
        self.late(format!("for (int i = 0; i < {length}; ++i) {numbers}[i] = {value};"));
        if is_observed {
            self.observations
                .push(Observation::new(format!("vali::slice({numbers}, {length})"), ValueKind::Numbers));
        }
        Some(name)
    }

    /// Calls the maker of a `class`, and returns the variable that points to the object. `depth` counts the makers
    /// that wait for it. An object that only makers need, such as a context, is made once for all of them.
    fn make_library_object(&mut self, wanted_name: &str, class: &CType, depth: usize) -> Option<String> {
        if let Some(existing) = self.library_objects.get(&class.name).filter(|_| depth > 0) {
            return Some(existing.clone());
        }
        if depth > MAX_DEPTH {
            return None;
        }
        let makes = |function: &&Callable| {
            let mut parameters = function.parameters.iter();
            let gives = points_to(&function.result, class)
                || parameters.clone().any(|parameter| hands_back(parameter, class));
            gives && !parameters.any(|parameter| points_to(&parameter.ty, class))
        };
        let library = self.subject.interface.library.iter();
        let used = library.filter(|(_, is_named_by_user)| *is_named_by_user).map(|(function, _)| function);
        let maker = plainest(used.filter(makes), &MAKING)?;

        let name = if depth == 0 { wanted_name.into() } else { self.fresh_name(wanted_name) };
        let mut arguments = Vec::new();
        for parameter in &maker.parameters {
            let is_result = hands_back(parameter, class);
            arguments.push(if is_result {
                format!("&{name}")
            } else {
                self.maker_argument(parameter, depth)?
            });
        }
        let call = format!("{}({})", maker.name, arguments.join(", "));
        if points_to(&maker.result, class) {
            self.late(format!("auto *{name} = {call};"));
        } else {
            self.late(format!("struct {} *{name} = nullptr;", class.name));
            self.late(call + ";");
        }
        self.library_objects.insert(class.name.clone(), name.clone());
        Some(name)
    }

    /// The maker's code is not known, so its arguments are guessed from the names and types of its parameters.
    fn maker_argument(&mut self, parameter: &Named, depth: usize) -> Option<String> {
        let name = parameter.name.to_lowercase();
        Some(match (&parameter.ty.shape, pointee(&parameter.ty)) {
            (TypeShape::Integer { .. }, _) if name.contains("thread") => "2".into(),
            (TypeShape::Integer { .. }, _) if name.contains("global") => {
                format!("{} * size", self.library_length())
            }
            (TypeShape::Integer { .. }, _) => self.library_length(),
            (_, Some(target)) if target.shape == TypeShape::Void => "nullptr".into(),
            (_, Some(target)) if matches!(target.shape, TypeShape::Class(_)) => {
                self.make_library_object(&parameter.name, target, depth + 1)?
            }
            _ => self.simple_value(&parameter.name, &parameter.ty, &untracked())?,
        })
    }

    /// The variable for the length of library objects, which is declared at its first use.
    fn library_length(&mut self) -> String {
        if let Some(name) = self.value_names.get(&shared_length()) {
            return name.clone();
        }
        let name = self.fresh_name("entries");
        let input = self.add_input(&name, "int", shared(LENGTHS), Purpose::Length, &untracked());
        self.early(format!("const int {name} = {input};"));
        self.value_names.insert(shared_length(), name.clone());
        name
    }
}
