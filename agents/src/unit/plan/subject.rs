//! The function that a plan calls, with what planning needs to know of the code around it. In `plan`, this
//! function is the *subject*. In `build`, that word means the whole file under test.

use vali_model::interface::{CType, Callable, Form, Interface, Named, Record, TypeShape};

use crate::unit::infer::Definitions;

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub callable: &'a Callable,
    /// The types, functions and globals of its file.
    pub interface: &'a Interface,
    pub definitions: &'a Definitions<'a>,
    /// Whether a test can name a function or a global of the file.
    pub can_name: &'a (dyn Fn(&str) -> bool + Sync),
}

impl<'a> Subject<'a> {
    /// Whether it is called on an object.
    pub(super) fn is_method(self) -> bool {
        matches!(self.callable.form, Form::Method | Form::ConstMethod)
    }

    fn class_record(self) -> Option<&'a Record> {
        self.interface.records.get(self.callable.owner.as_ref()?)
    }

    /// The type of the class that it is a member of.
    pub(super) fn class_type(self, template_arguments: &[Named]) -> Option<CType> {
        let name = self.callable.owner.as_ref()?;
        let parameters = self.class_record().into_iter().flat_map(|record| &record.template);
        let arguments = parameters.map(|parameter| {
            CType::new(&parameter.name, TypeShape::Parameter).substituted(template_arguments)
        });
        Some(CType::new(name, TypeShape::Class(arguments.collect())))
    }

    /// For a method, the methods of its class that could put the object into another state before the call.
    pub(super) fn mutating_methods(self) -> impl Iterator<Item = &'a Callable> {
        let record = self.class_record().filter(|_| self.is_method());
        record.into_iter().flat_map(|record| &record.members).filter(move |member| {
            member.form == Form::Method
                && member.template.is_empty()
                && !member.name.starts_with("operator")
                && self.definitions.get(&member.key).is_some()
        })
    }

    /// The lists of template arguments to try: one for each type of number, which all type parameters then get.
    /// A function that is no template has one empty list.
    pub fn instances(self) -> Vec<Vec<Named>> {
        let of_class = self.class_record().into_iter().flat_map(|record| &record.template);
        let parameters: Vec<&Named> = of_class.chain(&self.callable.template).collect();
        let double = CType::new("double", TypeShape::Float { bits: 64 });
        let mut types = vec![double.clone()];
        if parameters.iter().any(|parameter| parameter.ty.shape == TypeShape::Parameter) {
            types.extend([
                CType::new("float", TypeShape::Float { bits: 32 }),
                CType::new("std::complex", TypeShape::Class(vec![double])),
                CType::new("int", TypeShape::Integer { bits: 32, signed: true }),
            ]);
        }
        let instance = |ty| parameters.iter().map(|parameter| template_argument(parameter, ty)).collect();
        types.iter().map(instance).collect()
    }
}

/// A template parameter that stands for a type gets `number_type`. A parameter that stands for a value gets a
/// fixed value.
fn template_argument(parameter: &Named, number_type: &CType) -> Named {
    let ty = match &parameter.ty.shape {
        TypeShape::Parameter => number_type.clone(),
        TypeShape::Bool => CType::new("true", TypeShape::Other),
        TypeShape::Enum(names) => CType::new(names.first().map_or("0", String::as_str), TypeShape::Other),
        _ => CType::new("3", TypeShape::Other),
    };
    Named { name: parameter.name.clone(), ty }
}
