//! Plans the calls of a test: those that make its objects, and then the one to the function under test.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use vali_model::interface::{CType, Callable, Form, Named, Shape};

use super::fill::standard;
use super::{CAPTURE, Draft, Observation, Obstacle, PRINTED, Plan, Subject, UnmakeableParameter, ValueKind};
use crate::unit::infer::{self, Path, Usage, Value, Walker};

/// The names that tests use themselves.
const RESERVED: [&str; 19] = [
    "rank",
    "size",
    "i",
    "j",
    "k",
    "l",
    "e",
    "result",
    "threads",
    "team",
    "round",
    "order",
    "arrivals",
    "unbuffered",
    "agreement",
    "storage",
    "output",
    "room",
    "length",
];
const PRINTERS: [&str; 9] =
    ["printf", "puts", "putchar", "fprintf", "fputs", "fputc", "fwrite", "vprintf", "operator<<"];
/// Objects that makers need are made by makers too, this many levels down.
const MAKER_DEPTH: usize = 2;
const MAX_OBSERVATIONS: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Style {
    /// Structs come from the file's own functions that make them, where it has such. Of a class's
    /// constructors, it is the second.
    pub uses_makers: bool,
    /// The member of the object that is called first, by its position among those that can be.
    pub prepared_by: Option<usize>,
    /// Every buffer is longer than it seems to need.
    #[serde(rename = "is_roomy")]
    pub has_spare_capacity: bool,
    pub leaves_globals: bool,
    pub frees_nothing: bool,
}

/// A parameter of a call, or its object.
struct Slot<'a> {
    name: String,
    ty: CType,
    path: Path,
    maker: Option<(&'a Callable, Vec<Slot<'a>>)>,
}

/// Inside a test, the members of GoogleTest's own class hide a function of the same name.
fn callee(name: &str) -> String {
    const MEMBERS: [&str; 10] = [
        "Setup",
        "SetUp",
        "TearDown",
        "Run",
        "Test",
        "TestBody",
        "HasFailure",
        "IsSkipped",
        "RecordProperty",
        "HasFatalFailure",
    ];
    if MEMBERS.contains(&name) { format!("::{name}") } else { crate::unit::cxx::identifier(name) }
}

/// The type of the object that a parameter is, or points or refers to.
fn object_type(ty: &CType) -> &CType {
    match &ty.unreferenced().shape {
        Shape::Pointer(to) => to,
        _ => ty.unreferenced(),
    }
}

fn own_class(subject: Subject, arguments: &[Named]) -> Option<CType> {
    let name = subject.callable.owner.as_ref()?;
    let template = subject.interface.records.get(name).map_or(&[][..], |record| &record.template);
    Some(CType::new(
        name,
        Shape::Class(
            template
                .iter()
                .map(|own| CType::new(&own.name, Shape::Parameter).substituted(arguments))
                .collect(),
        ),
    ))
}

fn mutators<'a>(subject: Subject<'a>) -> impl Iterator<Item = &'a Callable> {
    let record = subject.callable.owner.as_ref().and_then(|owner| subject.interface.records.get(owner));
    let members = record.filter(|_| matches!(subject.callable.form, Form::Method | Form::ConstMethod));
    members.into_iter().flat_map(|record| &record.members).filter(move |own| {
        own.form == Form::Method
            && own.template.is_empty()
            && !own.name.starts_with("operator")
            && subject.code.get(&own.key).is_some()
    })
}

/// The styles worth a search of their own, the likeliest first.
pub fn styles(subject: Subject) -> Vec<Style> {
    let made = Style { uses_makers: true, ..Style::default() };
    let prepared = (0..mutators(subject).count().min(3))
        .map(|index| Style { prepared_by: Some(index), ..Style::default() });
    [Style::default(), made].into_iter().chain(prepared).collect()
}

/// For a template, its arguments with each type of number; otherwise one empty list.
pub fn instances(subject: Subject) -> Vec<Vec<Named>> {
    let owner = subject.callable.owner.as_ref().and_then(|owner| subject.interface.records.get(owner));
    let open =
        Vec::from_iter(owner.iter().flat_map(|record| &record.template).chain(&subject.callable.template));
    let real = |name, bits| CType::new(name, Shape::Float { bits });
    let types = [
        real("double", 64),
        real("float", 32),
        CType::new("std::complex", Shape::Class(vec![real("double", 64)])),
        CType::new("int", Shape::Integer { bits: 32, signed: true }),
    ];
    let instance = |ty: &CType| {
        let argument = |own: &&Named| match &own.ty.shape {
            Shape::Parameter => ty.clone(),
            Shape::Bool => CType::new("true", Shape::Other),
            Shape::Enum(names) => CType::new(names.first().map_or("0", String::as_str), Shape::Other),
            _ => CType::new("3", Shape::Other),
        };
        open.iter().map(|own| Named { name: own.name.clone(), ty: argument(own) }).collect()
    };
    let has_types = open.iter().any(|own| own.ty.shape == Shape::Parameter);
    types.iter().take(if has_types { usize::MAX } else { 1 }).map(instance).collect()
}

struct Arranger<'a, 'w> {
    subject: Subject<'a>,
    style: Style,
    arguments: &'w [Named],
    walker: Walker<'a>,
}

impl<'a> Arranger<'a, '_> {
    /// The constructor or function that makes an object of type `ty`, if it isn't filled in field by field.
    fn maker(&self, ty: &CType, depth: usize) -> Option<&'a Callable> {
        let Subject { interface, callable, can_name, .. } = self.subject;
        let record = interface.records.get(&ty.name);
        let is_other = |own: &&Callable| {
            own.parameters.iter().all(|parameter| object_type(&parameter.ty).name != ty.name)
        };
        if !matches!(ty.shape, Shape::Class(_)) || standard(ty).is_some() || depth > MAKER_DEPTH {
            return None;
        }
        if let Some(record) = record.filter(|record| record.has_constructors) {
            let own =
                record.members.iter().filter(|own| own.form == Form::Constructor && own.template.is_empty());
            let mut all = Vec::from_iter(own.filter(is_other));
            all.sort_by_key(|own| usize::MAX - own.parameters.len());
            return all
                .get(usize::from(self.style.uses_makers))
                .or(all.first())
                .copied()
                .filter(|own| !own.parameters.is_empty());
        }
        let free = interface.functions.values().filter(|own| {
            own.key != callable.key
                && own.owner.is_none()
                && own.template.is_empty()
                && !own.is_variadic
                && can_name(&own.name)
        });
        let makes = |own: &&Callable| object_type(&own.result).name == ty.name && is_other(own);
        let initializes = |own: &&Callable| {
            let name = own.name.to_lowercase();
            own.parameters.first().is_some_and(|first| {
                first.ty != *object_type(&first.ty) && object_type(&first.ty).name == ty.name
            }) && ["init", "setup", "create", "alloc"].iter().any(|word| name.contains(word))
        };
        free.clone().find(makes).or_else(|| free.clone().find(initializes)).filter(|_| self.style.uses_makers)
    }

    /// The slot, and the value that a call gets for it.
    fn slot(&mut self, parameter: &Named, path: Path, depth: usize) -> (Slot<'a>, Value) {
        let ty = parameter.ty.substituted(self.arguments);
        let is_reference = ty.unreferenced() != &ty;
        let mut slot = Slot { name: parameter.name.clone(), ty, path, maker: None };
        let Some(maker) = self.maker(object_type(&slot.ty), depth) else {
            let value = if is_reference { Value::pointer_to(&slot.path) } else { Value::at(&slot.path) };
            return (slot, value);
        };
        let object = format!("%{}", slot.path);
        let initializes =
            maker.form != Form::Constructor && object_type(&maker.result).name != object_type(&slot.ty).name;
        let (slots, mut values) =
            self.slots(&maker.parameters[usize::from(initializes)..], &format!("{}~", slot.path), depth + 1);
        values.splice(0..0, initializes.then(|| Value::pointer_to(&object)));
        let made = self.walker.call(&maker.key, Value::pointer_to(&object), values).filter(|_| !initializes);
        slot.path = made.and_then(|made| made.target.or(made.input)).unwrap_or(object);
        slot.maker = Some((maker, slots));
        let is_copy = object_type(&slot.ty) == &slot.ty;
        let value = if is_copy { Value::at(&slot.path) } else { Value::pointer_to(&slot.path) };
        (slot, value)
    }

    fn slots(&mut self, parameters: &[Named], prefix: &str, depth: usize) -> (Vec<Slot<'a>>, Vec<Value>) {
        parameters
            .iter()
            .enumerate()
            .map(|(index, own)| self.slot(own, format!("{prefix}{index}:"), depth))
            .unzip()
    }
}

impl Plan {
    /// `arguments` are a template's. The error says why the function can't be called.
    pub fn new(subject: Subject, arguments: &[Named], style: Style) -> Result<Plan, UnmakeableParameter> {
        let callable = subject.callable;
        let mut arranger = Arranger { subject, style, arguments, walker: Walker::new(subject.code) };
        let class = own_class(subject, arguments);
        let object =
            class.clone().filter(|_| matches!(callable.form, Form::Method | Form::ConstMethod)).map(|ty| {
                let ty = CType::new("", Shape::Reference(ty.into()));
                arranger.slot(&Named { name: "object".into(), ty }, "this".into(), 0)
            });
        let this = object.as_ref().map_or(Value::pointer_to("%result"), |(_, value)| value.clone());
        let preparation = style.prepared_by.and_then(|index| mutators(subject).nth(index)).map(|method| {
            let (slots, values) = arranger.slots(&method.parameters, "first", 0);
            arranger.walker.call(&method.key, this.clone(), values);
            (method, slots)
        });
        let (slots, values) = arranger.slots(&callable.parameters, "p", 0);
        // What only a maker has set is not this function's doing.
        arranger
            .walker
            .usage
            .facts
            .iter_mut()
            .filter(|(path, _)| path.starts_with('%') && !path.ends_with("[]"))
            .for_each(|(_, fact)| fact.is_written = false);
        let returned = arranger.walker.call(&callable.key, this, values).unwrap_or_default();
        let mut usage = arranger.walker.usage;
        usage.join_twins();
        let result_path = returned.input.filter(|_| returned.target.is_none()).unwrap_or("%result".into());
        usage.pointers.extend(returned.target.map(|target| (result_path.clone(), target)));

        let mut draft = Draft::new(subject, &usage, style, arguments);
        draft.globals(Draft::set_global);
        let own = object.as_ref().map(|(slot, _)| draft.argument(slot, true)).transpose()?;
        if let Some(((method, slots), own)) = preparation.as_ref().zip(own.as_ref()) {
            let list = draft.arguments_of(slots, false)?;
            draft.late(format!("{own}.{}({list});", method.name));
        }
        let list = draft.arguments_of(&slots, true)?;
        let explicit = Vec::from_iter(
            callable
                .template
                .iter()
                .map(|own| CType::new(&own.name, Shape::Parameter).substituted(arguments).declare("")),
        );
        let name = if explicit.is_empty() {
            callable.name.clone()
        } else {
            format!("{}<{}>", callable.name, explicit.join(", "))
        };
        let mut result = callable.result.unreferenced().substituted(arguments);
        let call = match (own, class) {
            (Some(own), _) => format!("{own}.{name}({list})"),
            (_, Some(class)) if callable.form == Form::Constructor => {
                result = class.clone();
                format!("{}({list})", class.declare(""))
            }
            (_, Some(class)) => format!("{}::{name}({list})", class.declare("")),
            _ => format!("{}({list})", callee(&name)),
        };
        let declaration = match result.shape {
            Shape::Void => None,
            Shape::Class(_) | Shape::Other | Shape::Parameter => Some("const auto &result".into()),
            Shape::Pointer(_) => Some(result.without_const().declare("result")),
            _ => Some(CType { is_const: true, ..result.clone() }.declare("result")),
        };
        // The result is what a reader looks for first.
        let others = std::mem::take(&mut draft.observations);
        if matches!(result.shape, Shape::Other | Shape::Parameter) && !arguments.is_empty() {
            draft.observations.push(Observation { expression: "result".into(), kind: ValueKind::Numbers });
        } else if declaration.is_some() {
            draft.observe("result", &result, &result_path, true);
        }
        draft.observations.extend(others);
        if usage.pointers.get(&result_path).is_some_and(|target| target.starts_with('%')) {
            draft.release("result", &result);
        }
        draft.globals(|draft, name, ty, path| draft.observe(name, ty, path, false));
        draft.observations.truncate(MAX_OBSERVATIONS);
        draft.resolve_lengths();
        if usage.calls_any(&PRINTERS).is_some() {
            // It comes first, so that the messages of the other assertions are not taken in.
            draft.late(CAPTURE.into());
            draft.observations.insert(0, Observation { expression: PRINTED.into(), kind: ValueKind::Text });
        }

        let storage = draft.has_storage.then(|| "vali::Storage storage;".to_owned());
        Ok(Plan {
            template_argument: arguments
                .iter()
                .find(|own| own.ty.shape != Shape::Other)
                .map(|own| own.ty.declare("")),
            style,
            setup: storage.into_iter().chain(draft.scalars).chain(draft.buffers).collect(),
            inputs: draft.inputs,
            call,
            result: declaration,
            observations: draft.observations,
            teardown: draft.teardown,
            shares_handles: draft.shares_handles
                || !matches!(
                    result.shape,
                    Shape::Void | Shape::Bool | Shape::Integer { .. } | Shape::Float { .. }
                ),
            is_given_rank: draft.names.values().any(|name| name == "rank"),
            usage: usage.into(),
        })
    }
}

impl<'a> Draft<'a> {
    fn new(subject: Subject<'a>, usage: &'a Usage, style: Style, arguments: &'a [Named]) -> Draft<'a> {
        let interface = subject.interface;
        let functions =
            interface.functions.values().filter(|own| own.owner.is_none()).map(|own| own.name.clone());
        let outer =
            functions.chain(interface.globals.keys().cloned()).chain(interface.records.keys().cloned());
        let taken = HashSet::from_iter(RESERVED.map(String::from).into_iter().chain(outer));
        let (inputs, scalars, buffers, names, uppers, lengths, loops, observations) = Default::default();
        Draft {
            subject,
            usage,
            style,
            arguments,
            inputs,
            scalars,
            buffers,
            taken,
            names,
            uppers,
            lengths,
            loops,
            observations,
            teardown: Vec::new(),
            has_storage: false,
            shares_handles: false,
        }
    }

    /// Visits those that the function uses and a test can name.
    fn globals(&mut self, visit: impl Fn(&mut Self, &str, &CType, &str)) {
        let (subject, usage) = (self.subject, self.usage);
        for (name, global) in subject.interface.globals.iter().filter(|(name, _)| (subject.can_name)(name)) {
            let path = infer::global(name);
            if !self.style.leaves_globals && usage.within(&path).next().is_some() {
                // A test's own names hide a global's.
                let own = if RESERVED.contains(&&**name) {
                    path.clone()
                } else {
                    crate::unit::cxx::identifier(name)
                };
                self.names.extend(global.ty.is_const.then(|| (path.clone(), own.clone())));
                visit(self, &own, &global.ty, &path);
            }
        }
    }

    /// A table with an initializer stays as it is.
    fn set_global(&mut self, name: &str, ty: &CType, path: &str) {
        let is_table = self.subject.interface.globals.get(&path[2..]).is_some_and(|own| own.has_initializer)
            && !super::fill::is_number(ty)
            && !matches!(ty.shape, Shape::Pointer(_) | Shape::Mpi);
        if !is_table {
            self.fill(name, ty, path, 0);
        }
    }

    fn arguments_of(&mut self, slots: &[Slot], is_observed: bool) -> Result<String, UnmakeableParameter> {
        Ok(slots
            .iter()
            .map(|slot| self.argument(slot, is_observed))
            .collect::<Result<Vec<_>, _>>()?
            .join(", "))
    }

    /// Makes what goes into a slot, and gives the expression that passes it.
    fn argument(&mut self, slot: &Slot, is_observed: bool) -> Result<String, UnmakeableParameter> {
        let Slot { name, ty, path, maker } = slot;
        let (own, elements) = (ty.unreferenced(), format!("{path}[]"));
        let refusal = |obstacle| Err(UnmakeableParameter { declaration: ty.declare(name), obstacle });
        if let Some(standing) = self.standing(name, own, path).filter(|_| own == ty || own.is_const) {
            self.names.insert(path.clone(), standing.into());
            return Ok(standing.into());
        }
        if own.name == "MPI_Comm" && own == ty {
            return Ok("MPI_COMM_WORLD".into());
        }
        let name = &self.fresh(name);
        if let Some((maker, slots)) = maker {
            return self.made(name, slot, maker, slots, is_observed);
        }
        let is_changeable = own != ty && !own.is_const;
        match (&own.shape, standard(own)) {
            (Shape::Pointer(to) | Shape::Array(to, _), _)
                if own == ty
                    && !matches!(to.shape, Shape::Function(_) | Shape::File)
                    && !(to.is_const && self.is_text(to, &elements)) =>
            {
                let Some(pointer) = self.pointer(name, Some(name), to, path, 0) else {
                    let is_used = self.usage.within(&elements).next().is_some();
                    let made = if is_used {
                        self.library_object(name, to, is_observed && !to.is_const)
                    } else {
                        Some("nullptr".into())
                    };
                    return made.map_or_else(|| refusal(Obstacle::UnknownPointee), Ok);
                };
                let fact = self.usage.fact(&elements);
                if let Some(stored) = self
                    .stored(to, &elements)
                    .filter(|_| is_observed && (!to.is_const || fact.is_written) && fact.release.is_none())
                {
                    match pointer.strip_suffix(".data()") {
                        Some(_) if !self.is_text(&stored, &elements) => {
                            self.observations.extend(self.elements(name, &stored, &elements, false, 0))
                        }
                        _ if pointer.starts_with('&') => self.observe(name, &stored, &elements, false),
                        _ => self.observe(
                            &pointer,
                            &CType::new("", Shape::Pointer(stored.into())),
                            path,
                            false,
                        ),
                    }
                }
                if pointer.starts_with('&')
                    && self.usage.pointers.get(&elements).is_some_and(|target| target.starts_with('%'))
                {
                    self.release(name, to);
                }
                return Ok(self.or_null(&format!("{name} or null"), pointer, own, path));
            }
            (_, Some(("basic_ostream", _))) => return Ok("std::cout".into()),
            (_, Some(("span", [element]))) => {
                let pointer = self.pointer(name, Some(name), element, path, 1).unwrap_or_default();
                self.observations.extend(self.elements(name, element, &elements, false, 0));
                return Ok(format!("{}({pointer}, {name}.end())", own.without_const().declare("")));
            }
            (Shape::Class(_), None) => match self.subject.interface.records.get(&own.name) {
                None => return refusal(Obstacle::LibraryType),
                Some(record) if record.is_abstract => return refusal(Obstacle::AbstractType),
                Some(_) => {}
            },
            (Shape::Other | Shape::Parameter, _) => return refusal(Obstacle::UnknownType),
            _ => {}
        }
        let is_constant = !is_changeable && !matches!(own.shape, Shape::Pointer(_) | Shape::Array(..));
        let declared = match &own.shape {
            Shape::Array(to, None) => CType::new("", Shape::Pointer(to.clone())),
            _ => CType { is_const: is_constant, ..own.clone() },
        };
        // A container that is passed on unseen still needs contents.
        self.declare(name, &declared, path, usize::from(standard(own).is_some() && !is_changeable));
        if is_observed && (is_changeable || self.fields(own).is_some()) {
            self.observe(name, own, path, false);
        }
        let is_moved = matches!(ty.shape, Shape::Moved(_)) || own == ty && own.name == "std::unique_ptr";
        Ok(if is_moved { format!("std::move({name})") } else { name.clone() })
    }

    fn made(
        &mut self,
        name: &str,
        slot: &Slot,
        maker: &Callable,
        slots: &[Slot],
        is_observed: bool,
    ) -> Result<String, UnmakeableParameter> {
        let (class, list) = (object_type(&slot.ty).without_const(), self.arguments_of(slots, false)?);
        let is_pointer =
            matches!(maker.result.shape, Shape::Pointer(_)) && object_type(&maker.result).name == class.name;
        match maker.parameters.first().filter(|_| slots.len() < maker.parameters.len()) {
            _ if maker.form == Form::Constructor => self.late(format!("{}({list});", class.declare(name))),
            Some(first) => {
                let own = if matches!(first.ty.shape, Shape::Pointer(_)) {
                    format!("&{name}")
                } else {
                    name.into()
                };
                self.late(format!("{}{{}};", class.declare(name)));
                self.late(format!(
                    "{}({});",
                    callee(&maker.name),
                    if list.is_empty() { own } else { format!("{own}, {list}") }
                ));
            }
            None => self.late(format!("{} = {}({list});", maker.result.declare(name), callee(&maker.name))),
        }
        let object = if is_pointer { format!("(*{name})") } else { name.into() };
        if is_pointer && self.usage.fact(&slot.path).release.is_none() {
            self.release(name, &maker.result);
        }
        let may_change = !object_type(&slot.ty).is_const && self.subject.callable.form != Form::ConstMethod;
        if is_observed && may_change && self.usage.fact(&slot.path).release.is_none() {
            let first = self.observations.len();
            self.observe(&object, &class, &slot.path, true);
            let is_untouched = |own: &Observation| {
                let field = own
                    .expression
                    .strip_prefix(&object)
                    .and_then(|rest| rest.split(' ').next())
                    .filter(|rest| !rest.contains(['(', '[', '-']));
                field.is_some_and(|field| {
                    !self.usage.fact(&slot.path).escapes
                        && !self
                            .usage
                            .within(&format!("{}{field}", slot.path))
                            .any(|fact| fact.is_written || fact.escapes)
                })
            };
            let all = Vec::from_iter(self.observations.drain(first..));
            let touched = all.into_iter().filter(|own| !is_untouched(own));
            let touched = Vec::from_iter(touched.map(|own| Observation {
                expression: own.expression.replace(&format!("(*{name})."), &format!("{name}->")),
                ..own
            }));
            self.observations.extend(touched);
        }
        Ok(match (matches!(slot.ty.unreferenced().shape, Shape::Pointer(_)), is_pointer) {
            (true, false) => format!("&{name}"),
            (false, true) => format!("*{name}"),
            _ => name.into(),
        })
    }
}
