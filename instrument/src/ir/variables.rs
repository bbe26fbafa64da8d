//! The variables of one function. They are known in two ways: as *paths*, for defs and uses, and as
//! numbered *slots*, for the values that rank inference and proofs follow.

use std::collections::{BTreeSet, HashMap};

use vali_front::lexer::Span;
use vali_front::tree::{Kind, Storage, Tree, Type, Variable};

/// A variable as defs and uses count it: a declared one, or a path of fields from one. All of an array,
/// or of what a pointer points to, is one variable. So `s.a[i].b` and `s.a[j]` are both `s.a`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariablePath {
    /// Indexes [`Variables::roots`].
    pub root: usize,
    pub fields: Vec<String>,
}

/// The object that an expression names.
#[derive(Clone)]
pub struct NamedObject {
    pub path: VariablePath,
    /// It is an element or a union member of `path`, so its fields are not variables of their own.
    pub is_part: bool,
}

impl NamedObject {
    /// An element or other unnamed part of this object.
    pub fn part(self) -> NamedObject {
        NamedObject { is_part: true, ..self }
    }
}

/// A declared variable, or a thread's private copy of one.
pub struct RootVariable {
    pub name: String,
    /// It is no local, so the function's entry defines it.
    pub has_value_on_entry: bool,
    /// It may be, or lead to, storage outside the function's frame.
    pub is_outside: bool,
    /// The OpenMP construct that declares it, or makes the copy.
    pub region: Option<usize>,
}

/// A thread's copy of a variable that an OpenMP construct makes private.
pub struct PrivateCopy {
    pub name: String,
    /// Where the construct starts. A variable of this name that is declared later is another one.
    pub construct_start: usize,
    /// Indexes [`Variables::roots`].
    pub root: usize,
}

/// The variables that the walk has seen. The maps are keyed by the offset of a variable's declaration.
#[derive(Default)]
pub struct Variables {
    pub roots: Vec<RootVariable>,
    /// How many slots there are. The parameters come first.
    pub slots: u32,
    /// The slots that code out of the model's sight may change.
    pub escaped: BTreeSet<u32>,
    /// The parameters and locals in scope, for code of which only the tokens are known.
    pub visible: Vec<Tree>,
    /// The private copies of the OpenMP constructs that the walk is in, innermost last.
    pub copies: Vec<PrivateCopy>,
    /// A C++ reference counts as the object that it was bound to.
    pub aliases: HashMap<usize, NamedObject>,
    pub root_of: HashMap<usize, usize>,
    /// Each variable's slot and name.
    slot_of: HashMap<usize, (u32, String)>,
    /// The function's body, which declares its locals.
    pub body: Span,
}

/// The name by which the whole program knows a global. That of a `static` includes its `file`.
pub fn global_key(variable: &Variable, file: &str) -> String {
    let Variable { name, scope, .. } = variable;
    match variable.storage {
        Storage::Global { external: true } if scope.is_empty() => name.clone(),
        Storage::Global { external: true } => format!("{name}@{scope}"),
        _ => format!("{name}@{scope}{file}"),
    }
}

impl Variables {
    pub fn new(parameters: &[(Variable, Type)], body: &Span) -> Variables {
        let mut variables = Variables { body: body.clone(), ..Variables::default() };
        for (parameter, ty) in parameters {
            let slot = variables.new_slot();
            variables.slot_of.insert(parameter.declared, (slot, parameter.name.clone()));
            if !ty.is_followed() || parameter.reference {
                variables.escaped.insert(slot);
            }
            variables.make_visible(parameter, *ty);
        }
        variables
    }

    /// Brings a parameter or local into scope.
    pub fn make_visible(&mut self, variable: &Variable, ty: Type) {
        self.visible.push(Tree::new(Kind::Variable(variable.clone()), ty, 0..0, Vec::new()));
    }

    pub fn new_slot(&mut self) -> u32 {
        self.slots += 1;
        self.slots - 1
    }

    /// The slot of a parameter or local. A lambda's capture has none, since it may change between the
    /// lambda's statements.
    pub fn local_slot(&mut self, variable: &Variable) -> Option<u32> {
        let known = self.slot_of.get(&variable.declared).map(|(slot, _)| *slot);
        if known.is_some() || !self.body.contains(&variable.declared) {
            return known;
        }
        let slot = self.new_slot();
        self.slot_of.insert(variable.declared, (slot, variable.name.clone()));
        Some(slot)
    }

    /// The slots of the variables that have one of these names.
    pub fn slots_named(&self, names: &[String]) -> impl Iterator<Item = u32> {
        self.slot_of.values().filter(|(_, name)| names.contains(name)).map(|(slot, _)| *slot)
    }

    /// The name that reports show, such as `s.a`.
    pub fn name(&self, path: &VariablePath) -> String {
        path.fields.iter().fold(self.roots[path.root].name.clone(), |name, field| format!("{name}.{field}"))
    }

    /// The innermost parameter or local of this name.
    pub fn find(&self, name: &str) -> Option<Tree> {
        let has_name = |tree: &&Tree| matches!(&tree.kind, Kind::Variable(variable) if variable.name == name);
        self.visible.iter().rfind(has_name).cloned()
    }
}
