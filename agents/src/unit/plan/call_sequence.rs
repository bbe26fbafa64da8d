//! Decides which calls a test makes, and infers what they need. They are the calls that make its objects,
//! perhaps a call that prepares the object, and the call of the function under test. All are walked in that
//! order with one [`Walker`], so a length that is given to a constructor is known to bound a loop in the
//! method under test.

use std::sync::Arc;

use vali_model::access_path::{AccessPath, Root};
use vali_model::interface::{CType, Callable, Form, Named, Record, TypeShape};

use super::style::Style;
use super::subject::Subject;
use super::types::{object_type, reference_to, std_class};
use crate::unit::infer::{SymbolicValue, Usage, Walker};

/// The objects that a maker needs are made by makers too, this many levels down.
const MAX_MAKER_DEPTH: usize = 2;
/// A function with one of these in its name is taken to initialize the object that it is given first.
const INITIALIZING: [&str; 4] = ["init", "setup", "create", "alloc"];

/// What a test passes for one parameter, or the object that it calls a method on.
pub struct Argument<'a> {
    /// The parameter's name.
    pub name: String,
    /// The parameter's type, with a template's arguments in place.
    pub ty: CType,
    pub path: AccessPath,
    /// The call of the *maker*, which is the constructor or function that makes the object. Without one,
    /// the test sets the argument directly.
    pub maker: Option<Call<'a>>,
}

/// A call that comes before the one under test.
pub struct Call<'a> {
    pub callable: &'a Callable,
    /// For a maker that initializes its first argument, only the arguments after that one.
    pub arguments: Vec<Argument<'a>>,
}

pub struct CallSequence<'a> {
    /// The object, if the function under test is a method.
    pub object: Option<Argument<'a>>,
    /// The method that is called on the object first.
    pub preparation: Option<Call<'a>>,
    /// The arguments of the function under test.
    pub arguments: Vec<Argument<'a>>,
    /// The path under which `usage` knows the result.
    pub result: AccessPath,
    pub usage: Usage,
}

impl<'a> CallSequence<'a> {
    pub fn infer(subject: Subject<'a>, template_arguments: &[Named], style: Style) -> CallSequence<'a> {
        let mut sequencer =
            Sequencer { subject, style, template_arguments, walker: Walker::new(subject.definitions) };
        let new_object = AccessPath::new(Root::Result);
        let (object, this) = match subject.class_type(template_arguments).filter(|_| subject.is_method()) {
            Some(class) => {
                let parameter = Named { name: "object".into(), ty: reference_to(class) };
                let (object, this) = sequencer.argument(&parameter, Root::This, 0);
                (Some(object), this)
            }
            None => (None, SymbolicValue::pointer_to(&new_object)),
        };
        let mut preparation = None;
        if let Some(method) = style.prepared_by.and_then(|position| subject.mutating_methods().nth(position))
        {
            let (arguments, values) = sequencer.arguments(&method.parameters, &Root::PreparationParameter, 0);
            sequencer.walker.call(&method.key, this.clone(), values);
            preparation = Some(Call { callable: method, arguments });
        }
        let (arguments, values) = sequencer.arguments(&subject.callable.parameters, &Root::Parameter, 0);

        let mut walker = sequencer.walker;
        walker.forget_setup_writes();
        let returned = walker.call(&subject.callable.key, this, values).unwrap_or_default();
        let mut usage = walker.finish();
        let result = match returned.target {
            Some(target) => {
                usage.pointers.insert(new_object.clone(), target);
                new_object
            }
            None => returned.input.unwrap_or(new_object),
        };
        CallSequence { object, preparation, arguments, result, usage }
    }
}

/// Chooses a maker for each argument that has one, and walks the makers' calls.
struct Sequencer<'a, 't> {
    subject: Subject<'a>,
    style: Style,
    template_arguments: &'t [Named],
    walker: Walker<'a>,
}

impl<'a> Sequencer<'a, '_> {
    /// The arguments of a call, and the values that the callee gets for them. `root` gives the start of each
    /// argument's access path from its position.
    fn arguments(
        &mut self,
        parameters: &[Named],
        root: &dyn Fn(usize) -> Root,
        depth: usize,
    ) -> (Vec<Argument<'a>>, Vec<SymbolicValue>) {
        let numbered = parameters.iter().enumerate();
        numbered.map(|(position, parameter)| self.argument(parameter, root(position), depth)).unzip()
    }

    /// `depth` counts the makers that wait for this argument.
    fn argument(&mut self, parameter: &Named, root: Root, depth: usize) -> (Argument<'a>, SymbolicValue) {
        let ty = parameter.ty.substituted(self.template_arguments);
        let class = object_type(&ty);
        let (maker, path, is_by_address) = match self.maker(class, depth) {
            Some(maker) => {
                let (call, path) = self.walk_maker(maker, class, root, depth);
                (Some(call), path, *class != ty)
            }
            // A plain pointer is itself the input, and its elements are reached through it.
            None => (None, AccessPath::new(root), *ty.unreferenced() != ty),
        };
        let value =
            if is_by_address { SymbolicValue::pointer_to(&path) } else { SymbolicValue::initial(&path) };
        (Argument { name: parameter.name.clone(), ty, path, maker }, value)
    }

    /// Walks the call that makes the argument `root`, and returns it with the path of the object that it makes.
    fn walk_maker(
        &mut self,
        maker: &'a Callable,
        class: &CType,
        root: Root,
        depth: usize,
    ) -> (Call<'a>, AccessPath) {
        let root = Arc::new(root);
        let object = AccessPath::new(Root::Made(root.clone()));
        let initializes = maker.form != Form::Constructor && object_type(&maker.result).name != class.name;
        let parameters = &maker.parameters[usize::from(initializes)..];
        let (arguments, mut values) = self.arguments(
            parameters,
            &|position| Root::MakerParameter { of: root.clone(), position },
            depth + 1,
        );
        if initializes {
            values.insert(0, SymbolicValue::pointer_to(&object));
        }
        let returned = self.walker.call(&maker.key, SymbolicValue::pointer_to(&object), values);
        let made = returned.filter(|_| !initializes).and_then(|returned| returned.target.or(returned.input));
        (Call { callable: maker, arguments }, made.unwrap_or(object))
    }

    /// The constructor or function that makes an object of type `class`, unless it is to be filled in field by field.
    fn maker(&self, class: &CType, depth: usize) -> Option<&'a Callable> {
        if !matches!(class.shape, TypeShape::Class(_))
            || std_class(class).is_some()
            || depth > MAX_MAKER_DEPTH
        {
            return None;
        }
        match self.subject.interface.records.get(&class.name) {
            Some(record) if record.has_constructors => self.constructor(record, class),
            _ if self.style.uses_makers => self.making_function(class),
            _ => None,
        }
    }

    /// The constructor that the style asks for. A default constructor is no maker: its object is filled in afterwards.
    fn constructor(&self, record: &'a Record, class: &CType) -> Option<&'a Callable> {
        let is_usable = |member: &&Callable| {
            member.form == Form::Constructor && member.template.is_empty() && !takes(member, class)
        };
        let mut constructors: Vec<&Callable> = record.members.iter().filter(is_usable).collect();
        constructors.sort_by_key(|constructor| std::cmp::Reverse(constructor.parameters.len()));
        let chosen = constructors.get(usize::from(self.style.uses_makers)).or(constructors.first());
        chosen.copied().filter(|constructor| !constructor.parameters.is_empty())
    }

    /// A function of the file that returns a `class`, or else one that initializes one.
    fn making_function(&self, class: &CType) -> Option<&'a Callable> {
        let Subject { interface, callable: under_test, can_name, .. } = self.subject;
        let mut functions = interface.functions.values().filter(|function| {
            function.key != under_test.key
                && function.owner.is_none()
                && function.template.is_empty()
                && !function.is_variadic
                && can_name(&function.name)
        });
        let returns = |function: &&Callable| {
            object_type(&function.result).name == class.name && !takes(function, class)
        };
        let initializes = |function: &&Callable| {
            let takes_address = function.parameters.first().is_some_and(|first| {
                first.ty != *object_type(&first.ty) && object_type(&first.ty).name == class.name
            });
            takes_address && INITIALIZING.iter().any(|word| function.name.to_lowercase().contains(word))
        };
        functions.clone().find(returns).or_else(|| functions.find(initializes))
    }
}

/// Whether `function` needs an object of type `class`, and so can't make the first one.
fn takes(function: &Callable, class: &CType) -> bool {
    function.parameters.iter().any(|parameter| object_type(&parameter.ty).name == class.name)
}
